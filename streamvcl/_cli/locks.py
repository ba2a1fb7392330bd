"""One writer for each model. A save replaces the model's file, so the locks are on others."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import filelock

MOMENT = 0.5  # seconds, which outlast another command's look at a lock


@contextmanager
def locked(path: Path, to_serve: bool = False) -> Iterator[None]:
    """It waits for a `learn`, which will end, and never for a server."""
    with _unserved(path) if to_serve else nullcontext():
        lock, has_said = _lock(path, "lock"), False
        while not lock.is_locked:
            with suppress(filelock.Timeout):
                lock.acquire(timeout=MOMENT * has_said)
            if not (lock.is_locked or to_serve):
                with _unserved(path):
                    pass
            if not (lock.is_locked or has_said):
                print(f"Waiting for another streamvcl learn to finish with {path}.", flush=True)
                has_said = True
        try:
            yield
        finally:
            lock.release()


def _unserved(path: Path) -> filelock.AcquireReturnProxy:
    try:
        return _lock(path, "served").acquire(timeout=MOMENT)
    except filelock.Timeout:
        raise ValueError(
            f"{path} is being served. Send rows to the server's /learn, or stop it first"
        ) from None


def _lock(path: Path, ending: str) -> filelock.BaseFileLock:
    """Any user may take it."""
    real = path.resolve()
    return filelock.FileLock(real.with_name(f".{real.name}.{ending}"), mode=0o666)
