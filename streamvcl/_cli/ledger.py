"""Which files a model has learned, and how far. It knows them by content, not by name."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from streamvcl._cli.delimited import decompressed

BLOCK = 2**20  # bytes


class Entry(NamedTuple):
    size: int  # in bytes, once it is decompressed
    digest: str
    rows: int = 0  # that have been learned, from the first on
    is_finished: bool = False
    name: str = ""  # without its folder, as it was last learned


def looked_up(path: Path, ledger: list[Entry]) -> tuple[Entry, Entry | None]:
    """This file's own, and that of the longest file which it begins with, as a grown log does."""
    digest, size, known, found = hashlib.sha256(), 0, {each[:2]: each for each in ledger}, None
    with decompressed(path) as stream:
        for end in [*sorted({each.size for each in ledger}), 2**63]:
            while size < end and (block := stream.read(min(BLOCK, end - size))):
                digest.update(block)
                size += len(block)
            found = known.get((size, digest.hexdigest()), found)
    return Entry(size, digest.hexdigest()), found
