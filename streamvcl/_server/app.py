"""The routes, and the server that runs them."""

import asyncio
import signal
import socket
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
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
from streamvcl._server.learner import LOG
from streamvcl._server.service import Service, dumped

MOST_REQUESTS = 1000  # at once, since each holds a body
GRACE = 5  # seconds for open requests, once it is told to stop
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

Endpoint = Callable[[Request], Awaitable[Response]]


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
        questions, is_alone = await parsing.read(request, Question)
        wanted = request.query_params.get("uncertainty") if request.scope["query_string"] else None
        if wanted not in (None, "true", "false"):
            raise Refusal(422, "uncertainty must be true or false")
        found = service.predict(questions, is_alone, wanted == "true")
        return Response(dumped(found[0] if is_alone else found), media_type=JSON)

    @app.post("/learn", **spec.of_learn(columns))
    async def learn(request: Request) -> Response:
        """Learn one label, or a list of them: all of it or none. They are then safe on disk."""
        receipt = await service.learn((await parsing.read(request, Label))[0])
        return Response(receipt.model_dump_json(exclude_defaults=True), media_type=JSON)

    @app.get("/status", response_model_exclude_unset=True, responses=spec.refusals())
    async def status() -> Health:
        """How the model is doing."""
        return await service.health()

    @app.get("/metrics", response_class=PlainTextResponse, responses=spec.refusals())
    async def metrics() -> Response:
        """The same for Prometheus."""
        return Response((await status()).exposed(), media_type="text/plain; version=0.0.4")

    app.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
    app.add_exception_handler(sqlite3.Error, lambda request, error: _refused(error))
    if token:
        spec.require_token(app.openapi())
    return _guarded(app, {"/predict": predict, "/learn": learn}, token)


def _guarded(app: FastAPI, posts: dict[str, Endpoint], token: str) -> ASGIApp:
    """It calls the `posts` itself, since FastAPI's layers take as long as a prediction."""
    room = asyncio.Semaphore(MOST_REQUESTS)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        respond: ASGIApp = app
        try:
            if scope["type"] == "http":
                guard.check(request := Request(scope, receive), token)
                if request.method == "POST" and (endpoint := posts.get(scope["path"])):
                    if room.locked():
                        raise Refusal(503, "too many requests are open: send it again")
                    async with room:
                        respond = await endpoint(request)
        except asyncio.CancelledError:
            respond = _refused(Refusal(503, "the server is stopping"))
        except Exception as error:
            respond = _refused(error)
        await respond(scope, receive, send)

    return guarded


def _refused(error: Exception) -> Response:
    if not isinstance(error, Refusal):
        LOG.error("a request failed: %r", error, exc_info=not isinstance(error, sqlite3.Error))
        error = Refusal(503, "the request could not be carried out: see the server's log")
    body = error.problem.model_dump_json(exclude_none=True)
    return Response(body, error.status, HEADERS.get(error.status), JSON)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: object) -> None:
        """Uvicorn's own would skip the last save at a second signal, and end by the first."""
        self.should_exit = True


def run(app: ASGIApp, listener: socket.socket, greet: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=GRACE,
    )
    server = _Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # from the greeting on
        signal.signal(number, server.handle_exit)
    greet()
    server.run([listener])
