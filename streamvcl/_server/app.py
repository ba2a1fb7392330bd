"""The routes, and the server that runs them."""

import asyncio
import signal
import socket
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from streamvcl._server import guard, parsing, spec
from streamvcl._server.bodies import (
    JSON,
    Health,
    Label,
    Question,
    Refusal,
)
from streamvcl._server.service import LOG, Service, dumped

MOST_CONNECTIONS = 1000
GRACE = 5  # seconds for open requests, once it is told to stop
FAILURES = Refusal, sqlite3.Error, OSError
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def application(service: Service, token: str) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        maintaining = asyncio.create_task(service.maintain(stopping := asyncio.Event()))
        yield
        stopping.set()
        await maintaining

    app = FastAPI(
        title="streamvcl", version=version("streamvcl"), lifespan=lifespan, redoc_url=None
    )
    # The spec is open to all, so with a token it does not name the columns.
    columns = {} if token else service.model.schema.columns

    @app.post("/predict", **spec.of_predict(columns))
    async def predict(request: Request) -> Response:
        """Answer for one row, or for a list of them."""
        guard.check(request, token)
        questions, is_alone = await parsing.read(request, Question)
        wanted = request.query_params.get("uncertainty") if request.scope["query_string"] else None
        if wanted not in (None, "true", "false"):
            raise Refusal(422, "uncertainty must be true or false")
        found = service.predict(questions, is_alone, wanted == "true")
        return Response(dumped(found[0] if is_alone else found), media_type=JSON)

    @app.post("/learn", **spec.of_learn(columns))
    async def learn(request: Request) -> Response:
        """Learn one label, or a list of them: all of it or none. They are then safe on disk."""
        guard.check(request, token)
        receipt = await service.learn((await parsing.read(request, Label))[0])
        return Response(receipt.model_dump_json(exclude_defaults=True), media_type=JSON)

    @app.get("/status", response_model_exclude_unset=True, responses=spec.refusals())
    async def status(request: Request) -> Health:
        """How the model is doing."""
        guard.check(request, token)
        return await service.health()

    @app.get("/metrics", response_class=PlainTextResponse, responses=spec.refusals())
    async def metrics(request: Request) -> Response:
        """The same for Prometheus."""
        return Response((await status(request)).exposed(), media_type="text/plain; version=0.0.4")

    app.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
    for kind in FAILURES:
        app.add_exception_handler(kind, _refused)
    if token:
        spec.require_token(app.openapi())

    async def directly(scope: Scope, receive: Receive, send: Send) -> None:
        """FastAPI's layers take as long as a prediction, and these two routes need none of them."""
        endpoint = {"/predict": predict, "/learn": learn}.get(scope.get("path", ""))
        if not (endpoint and scope.get("method") == "POST"):
            return await app(scope, receive, send)
        try:
            response = await endpoint(request := Request(scope, receive))
        except FAILURES as error:
            response = await _refused(request, error)
        await response(scope, receive, send)

    return directly


def run(app: ASGIApp, listener: socket.socket, greet: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=GRACE,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again as it ends
        signal.signal(number, server.handle_exit)
    greet()
    server.run([listener])


async def _refused(request: Request, error: Exception) -> Response:
    if not isinstance(error, Refusal):
        LOG.error("the journal failed: %s", error)
        error = Refusal(503, "the journal cannot be used: see the server's log")
    body = error.problem.model_dump_json(exclude_none=True)
    return Response(body, error.status, HEADERS.get(error.status), JSON)
