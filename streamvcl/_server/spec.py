"""What the OpenAPI page says of the routes."""

from collections.abc import Hashable, Mapping
from typing import Any

from pydantic import BaseModel

from streamvcl._server.bodies import (
    MOST_BYTES,
    MOST_ROWS,
    Answer,
    Label,
    Problem,
    Question,
    Receipt,
)
from streamvcl._server.names import WIDEST

CELL = {"type": ["number", "string", "boolean", "null"]}
USUAL: dict[str, dict[str, Any]] = {  # other forms, such as "$4.50", are read as in a file
    "number": {"type": ["number", "null"]},
    "time": {"type": ["string", "null"], "format": "date-time"},
}
EXAMPLES = {"number": 0, "time": "2025-03-01T09:30:00Z"}
REFUSALS = {
    401: "The token is missing or wrong",
    403: "The request came from a web page, or for another host",
    404: "An id is unknown or has expired",
    413: f"The body has more than {MOST_BYTES:,} bytes or {MOST_ROWS:,} items",
    415: "The body is not declared as JSON",
    422: "A row or a target is bad. Nothing was changed",
    503: "The queue or the disk is full. Send it again later",
    507: "The labels were learned, but may not be on disk",
}

Columns = Mapping[Hashable, str]


def of_predict(columns: Columns) -> dict[str, Any]:
    flag = {"name": "uncertainty", "in": "query", "schema": {"type": "boolean", "default": False}}
    return {
        "response_model": Answer | list[Answer],
        "responses": refusals(413, 415, 422),
        "openapi_extra": _request(Question, columns, {}) | {"parameters": [flag]},
    }


def of_learn(columns: Columns) -> dict[str, Any]:
    return {
        "response_model": Receipt,
        "responses": refusals(404, 413, 415, 422, 507),
        "openapi_extra": _request(Label, columns, {"target": ""}),
    }


def refusals(*more: int) -> dict[int | str, dict[str, Any]]:
    statuses = sorted([401, 403, 503, *more])
    content = {"application/json": {"schema": Problem.model_json_schema()}}
    return {each: {"description": REFUSALS[each], "content": content} for each in statuses}


def require_token(spec: dict[str, Any]) -> None:
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]


def _request(kind: type[BaseModel], columns: Columns, more: dict[str, Any]) -> dict[str, Any]:
    """The example's target is blank, so that a click on the page teaches the model nothing."""
    columns = columns if len(columns) <= WIDEST else {}
    named = {
        str(name): CELL | USUAL.get(held, {}) | {"description": held}
        for name, held in columns.items()
    }
    one = kind.model_json_schema()
    one["properties"]["features"] = {
        "type": "object",
        "properties": named,
        "additionalProperties": CELL,
        **({"anyOf": [{"required": [name]} for name in named]} if named else {}),
    }
    schema = {"anyOf": [one, {"type": "array", "items": one, "maxItems": MOST_ROWS}]}
    row = {str(name): EXAMPLES.get(held, "") for name, held in columns.items()}
    example = {"features": row, **more}
    content = {"application/json": {"schema": schema, "example": example}}
    return {"requestBody": {"required": True, "content": content}}
