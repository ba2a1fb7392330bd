"""Holds rows until a chunk is full. Cuts depend on row counts and the seed alone."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import Rows, widen, zero_missing


def chunk_length(mean: int, seed: int, update: int) -> int:
    """Uniform on 0.5 to 1.5 times the mean."""
    rng = rng_for(seed, Purpose.CHUNK_LENGTH, update)
    return int(rng.integers(mean - mean // 2, mean + mean // 2, endpoint=True))


def default_chunk_size(weights: int, features: int, rows_learned: float) -> int:
    """Short at first, so that the first rows are learned at once; then as the network's size."""
    by_size = min(max(weights // 48, 256), 2048)
    by_memory = max(2**24 // max(features, 1), 16)
    return min(by_size, by_memory, 4 + math.ceil(rows_learned / 16))


class Pending:
    """Rows in order of arrival, with NaN where a value is missing."""

    def __init__(self, blocks: list[Rows]) -> None:
        self.blocks = [block for block in blocks if len(block)]
        self.size = sum(map(len, self.blocks))

    def add(self, rows: Rows) -> None:
        self.blocks.append(rows)
        self.size += len(rows)

    def cut(self, length: int, features: int) -> tuple[Rows, Self]:
        """The first rows, and the rest. The chunk has the features that exist by its last row."""
        ends = np.cumsum([len(block.y) for block in self.blocks])
        last = int(np.searchsorted(ends, length))
        block, at = self.blocks[last], length - (ends[last - 1] if last else 0)
        chunk = Rows.join([*self.blocks[:last], block[:at]], missing=np.nan)
        rest = [block[at:], *self.blocks[last + 1 :]]

        missing = np.isnan(chunk.x)
        newcomers = np.flatnonzero(~missing[:, features:].all(0))
        width = features + int(newcomers.max(initial=-1)) + 1
        chunk.x[missing] = 0
        x = np.ascontiguousarray(widen(chunk.x[:, :width], width))
        return replace(chunk, x=x), type(self)(rest)

    def last(self, count: int) -> Rows:
        """Up to `count` of the newest rows, with 0 where a value is missing."""
        rows = self.blocks[-1]
        if len(rows.y) != count:
            rows = Rows.join([block[-count:] for block in self.blocks[-count:]])[-count:]
        return Rows(zero_missing(rows.x), rows.y, rows.w)

    def compacted(self) -> Self:
        """A copy, so that the tail of a large batch does not keep the whole batch alive."""
        return type(self)([Rows.join(self.blocks, missing=np.nan)] if self.blocks else [])

    def joined(self) -> Rows | None:
        return Rows.join(self.blocks, missing=np.nan) if self.blocks else None
