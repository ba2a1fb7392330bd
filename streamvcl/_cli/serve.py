"""A model's file to the server."""

import logging
import os
import sqlite3
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from streamvcl._cli.hints import Hints
from streamvcl._cli.locks import locked
from streamvcl._cli.targets import LabelColumn
from streamvcl._estimators import either
from streamvcl._features.readings import NUMBERS, Reading
from streamvcl._server import app, guard
from streamvcl._server.learner import Stored
from streamvcl._server.service import Service
from streamvcl._shared.atomic import check_writable
from streamvcl._shared.errors import InputError


def serve_model(path: Path, host: str, port: int) -> None:
    token = os.environ.get(guard.TOKEN, "").strip()
    check_writable(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. streamvcl learn makes a model")
    # Python would remember each different warning, and clients decide what those say.
    warnings.simplefilter("always", UserWarning)
    warnings.filterwarnings(
        "ignore", "X lacks|no column matches|feature .* has only levels|labels? '"
    )
    with locked(path, to_serve=True), guard.listening(host, port, token) as listener:
        try:
            service = Service(path.resolve(), load)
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
    if unsaved := service.journal.unsaved_rows:
        raise OSError(f"{path} was not saved. Labels that its next server will add: {unsaved:,}")
    print(f"Stopped. {path} has every label.")


def load(path: Path) -> Stored:
    notes = either.notes(model := either.load(path))
    hints = Hints(*notes.get("hints", ()))
    reading = hints.applied(Reading(*notes.get("reading", NUMBERS)))
    reading = reading._replace(style=reading.style or ".")

    def read_targets(targets: list[Any], classes: list[Any] | None) -> list[Any]:
        """As `learn` reads a file's."""
        known = {label: label for label in classes or ()}
        if {*targets} <= known.keys() and not hints.missing:
            return [known[target] for target in targets]  # most calls, in short
        labels = LabelColumn(known, notes.get("labels", ()), hints, None)
        read = partial(reading.read, "") if classes is None else labels.label
        y = [_or_none(read, target) for target in targets]
        if None in y:
            wanted = "a number, as the model reads them" if classes is None else "a label"
            raise ValueError(
                f"the target {targets[y.index(None)]!r} is missing, or is not {wanted}"
            )
        return y

    return Stored(model, notes.get("target"), notes.get("ignored", ()), read_targets)


def _or_none(read: Callable[[Any], Any], target: Any) -> Any:
    with suppress(InputError):
        return value if (value := read(target)) == value else None
