"""The model's file and its journal, which between them hold each label exactly once.

A save is a two-phase commit. The model is written to a staged file, the journal notes which labels
that has, and a rename commits both. After a crash the staged file is either still there, or it is
the model. That holds whatever else has learned into the model's file since.
"""

import asyncio
import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from streamvcl import Background
from streamvcl._server.journal import Journal


class Checkpoints:
    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self.journal = path, journal
        self.staged = path.with_name(f".{path.name}.staged")
        self._digest = _digest(path)
        self._settle()

    async def save(self, model: Background) -> None:
        """No label may be added meanwhile."""
        self._settle()
        try:
            await asyncio.to_thread(self._write, model)
            self.journal.stage()
            await asyncio.to_thread(self._commit)
        finally:
            self._settle()

    @property
    def is_replaced(self) -> bool:
        """By a program that does not take the lock, such as `cp`."""
        return self.path.exists() and _digest(self.path) != self._digest

    def _write(self, model: Background) -> None:
        model.save(self.staged)
        with suppress(FileNotFoundError):
            shutil.copymode(self.path, self.staged)
        _sync_folder(self.path)

    def _commit(self) -> None:
        self.journal.sync()
        if self.is_replaced:
            raise FileExistsError("another program has replaced it. Restart the server to serve it")
        digest = _digest(self.staged)
        self.staged.replace(self.path)
        self._digest = digest
        _sync_folder(self.path)

    def _settle(self) -> None:
        self.journal.settle(is_saved=not self.staged.exists())
        self.journal.sync()
        self.staged.unlink(missing_ok=True)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _sync_folder(path: Path) -> None:
    with suppress(PermissionError):  # Windows cannot open a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
