"""A request's body to its items. FastAPI's own parsing has no bound, and takes longer."""

from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from streamvcl._server.bodies import JSON, LONGEST_ID, MOST_BYTES, MOST_ROWS, Refusal

WANTED: dict[int | str, str] = {
    "": 'it must be an object with "features", or a label with an "id"',
    "features": '"features" must be an object of columns and their values',
    "id": f'"id" must be a whole number, or a string of 1 to {LONGEST_ID} characters',
    "target": '"target" must be a string, a finite number or a boolean, and is for /learn',
}

Body = TypeVar("Body", bound=BaseModel)


async def read(request: Request, kind: type[Body]) -> tuple[list[Body], bool]:
    """The items, and whether there was one and no list."""
    # A browser sends this type to another origin only if the server agrees, which it never does.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise Refusal(415, f"the request needs the header Content-Type: {JSON}")
    try:
        given = from_json(await _body(request))
    except ValueError as error:
        raise Refusal(422, f"the body is not JSON: {error}") from None
    items: list[Any] = given if (is_a_list := isinstance(given, list)) else [given]
    if len(items) > MOST_ROWS:
        raise Refusal(413, f"the list has more than {MOST_ROWS:,} items: send it in parts")
    found: list[Body] = []
    try:
        found.extend(map(kind.model_validate, items))
    except ValidationError as error:
        raise Refusal(422, f"item {len(found)}: " * is_a_list + _worded(error)) from None
    return found, not is_a_list


async def _body(request: Request) -> bytes:
    body = bytearray()
    _check_size(int(request.headers.get("content-length", 0)))
    try:
        async for part in request.stream():
            body += part
            _check_size(len(body))
    except ClientDisconnect:
        raise Refusal(400, "the body was cut short") from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Refusal(413, f"the body has more than {MOST_BYTES:,} bytes: send it in parts")


def _worded(error: ValidationError) -> str:
    """Pydantic has a problem for each member of a union, and names our classes."""
    fields = dict.fromkeys(each["loc"][0] if each["loc"] else "" for each in error.errors())
    wanted = [WANTED[field] for field in fields if field in WANTED]
    if others := [repr(field) for field in fields if field not in WANTED]:
        wanted.append(f'columns belong in "features", and there is no field {", ".join(others)}')
    return "; ".join(wanted)
