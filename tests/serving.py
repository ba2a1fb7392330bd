"""For tests of the server, whose model is `m`. It runs in the test's process, with no socket."""

import asyncio
import json
from pathlib import Path
from typing import Any, NamedTuple

from helpers import small

from streamvcl import ContinualClassifier
from streamvcl._cli.serve import load
from streamvcl._estimators import either
from streamvcl._server.app import application
from streamvcl._server.service import Service

ROWS = [{"city": ["Oslo", "Lima"][i % 2], "amount": 1.5 * i} for i in range(120)]
LABELS = [["no", "yes"][i % 2] for i in range(120)]
HEADERS = {"host": "127.0.0.1:8000", "content-type": "application/json"}


def saved(estimator=ContinualClassifier, y=LABELS, **changes):
    model = small(estimator, **changes)
    model.learn_many(ROWS, y)
    model.save("m")
    return model


def labels(start, stop):
    return [{"id": i, "features": ROWS[i], "target": LABELS[i]} for i in range(start, stop)]


class Reply(NamedTuple):
    status: int
    body: Any
    headers: dict


class Server:
    def __init__(self, token="", target="y", ignored=("order",)):
        self.service = Service(
            Path("m").resolve(), lambda path: load(path)._replace(target=target, ignored=ignored)
        )
        self.app = application(self.service, token)

    def __call__(self, path, body=None, **headers):
        return asyncio.run(self.request(path, body, **headers))

    async def request(self, path, body=None, method=None, **headers):
        """Bytes are sent as they are, and a tuple of them in parts."""
        headers = HEADERS | {name.replace("_", "-"): value for name, value in headers.items()}
        content = body if isinstance(body, bytes | tuple) else json.dumps(body).encode()
        self.unread, sent = [*content] if isinstance(content, tuple) else [content], []

        async def receive(parts=self.unread):
            return {"type": "http.request", "body": parts.pop(0), "more_body": bool(parts)}

        async def send(message):
            sent.append(message)

        path, _, query = path.partition("?")
        scope = {
            "type": "http",
            "method": method or ("GET" if body is None else "POST"),
            "path": path,
            "query_string": query.encode(),
            "headers": [(k.encode(), v.encode()) for k, v in headers.items() if v is not None],
        }
        await self.app(scope, receive, send)
        text = b"".join(each["body"] for each in sent[1:]).decode()
        given = {name.decode(): value.decode() for name, value in sent[0]["headers"]}
        is_json = given.get("content-type") == "application/json"
        return Reply(sent[0]["status"], json.loads(text) if is_json else text, given)

    @property
    def rows_seen(self):
        return self("/status").body["rows_seen"]

    @property
    def model(self):
        """Once its queue is empty."""
        self.service.model.save("copy")
        return either.load("copy")

    def save(self):
        return asyncio.run(self.service.save())

    def restarted(self, **arguments):
        """As after a kill: nothing is saved."""
        self.service.journal.close()
        return Server(**arguments)
