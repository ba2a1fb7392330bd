"""One writer for each model. A save replaces the model's file, so the locks are on others."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

import filelock

MOMENT = 0.5  # seconds, which outlast another command's look at a lock


@contextmanager
def locked(path: Path, to_serve: bool = False) -> Iterator[None]:
    """It waits for a `learn`, which will end, and never for a server."""
    with ExitStack() as held:
        if to_serve:
            held.enter_context(_unserved(path))
        for attempt in count():
            with suppress(filelock.Timeout):
                held.enter_context(_lock(path, "lock").acquire(timeout=MOMENT if attempt else 0))
                break
            with nullcontext() if to_serve else _unserved(path):
                if not attempt:
                    print(f"Waiting for another streamvcl learn to finish with {path}.", flush=True)
        yield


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
