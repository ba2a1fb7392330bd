"""Files that are replaced whole, or not at all."""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]
PAUSES = (0.01, 0.1, 0.5, 1.0, 2.0)  # seconds


def write_atomically(
    path: FilePath, write: Callable[[BinaryIO], object], mode: int = 0o666
) -> None:
    """`write` fills a file beside it, which is then renamed. A crash leaves the old one whole.

    It is called again if another writer ends first. A new file gets `mode`, less the umask, and
    one that exists keeps its own.
    """
    check_writable(path)
    path = Path(path).resolve()
    with suppress(FileNotFoundError):
        mode = path.stat().st_mode & 0o777
    while not _replaced(path, write, mode):
        pass
    for stale in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):  # it may be another user's
            stale.unlink()


def check_writable(path: FilePath) -> None:
    folder = Path(path).resolve().parent
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file")
    if not folder.is_dir():
        raise FileNotFoundError(f"{path} cannot be written: its folder does not exist")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{path} cannot be written: its folder is read-only")


def _replaced(path: Path, write: Callable[[BinaryIO], object], mode: int) -> bool:
    """False if another writer finished first, and cleared this one's file as a crash's."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(FileNotFoundError):  # the umask may have narrowed it
                shutil.copymode(path, partial)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        try:
            _replace(partial, path)
        except FileNotFoundError:
            return False
    finally:
        partial.unlink(missing_ok=True)
    return True


def _replace(new: Path, path: Path) -> None:
    """Windows refuses while a reader has the file open. If that lasts, both files are kept."""
    for pause in PAUSES:
        with suppress(PermissionError):
            new.replace(path)
            return
        time.sleep(pause)
    new.rename(spare := path.with_stem(f"{path.stem}-{secrets.token_hex(4)}"))
    raise PermissionError(f"{path} is in use or protected, so the new file was kept as {spare}")
