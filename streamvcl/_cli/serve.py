"""A model's file to the server."""

import logging
import os
import sqlite3
import warnings
from pathlib import Path

from streamvcl._cli.locks import locked
from streamvcl._estimators import either
from streamvcl._server import app, guard
from streamvcl._server.service import Service
from streamvcl._shared.atomic import check_writable


def serve_model(path: Path, host: str, port: int) -> bool:
    """Whether every label was saved in the end."""
    token = os.environ.get(guard.TOKEN, "").strip()
    check_writable(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. streamvcl learn makes a model")
    # Python would remember each different warning, and clients decide what those say.
    warnings.simplefilter("always", UserWarning)
    warnings.filterwarnings("ignore", "X lacks|no column matches|feature .* has only levels")
    with locked(path, to_serve=True), guard.listening(host, port, token) as listener:
        notes = either.notes(either.load(path))
        try:
            service = Service(
                path.resolve(), either.load, notes.get("target"), notes.get("ignored", ())
            )
        except sqlite3.Error as error:
            raise OSError(f"{path}.journal cannot be used: {error}") from None
        if unsaved := service.journal.unsaved_rows:
            print(f"Labels that were recovered from the journal: {unsaved:,}.")
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("streamvcl").setLevel(logging.INFO)
        name, port = listener.getsockname()[:2]
        address = f"http://{f'[{name}]' if ':' in name else name}:{port}"
        greeting = f"Serving {path} at {address} until Ctrl-C. Its calls are at {address}/docs"
        app.run(app.application(service, token), listener, lambda: print(greeting, flush=True))
        service.journal.close()
    if service.journal.unsaved_rows:
        return False
    print(f"Stopped. {path} has every label.")
    return True
