"""Holds rows until a chunk is full. The engine may end it before its drawn length."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import Self

import numpy as np

from streamvcl._shared.matrices import counts, packed, with_width
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import NO_ROWS, Rows


def chunk_length(mean: int, seed: int, update: int) -> int:
    """Uniform on 0.5 to 1.5 times the mean."""
    rng = rng_for(seed, Purpose.CHUNK_LENGTH, update)
    return int(rng.integers(mean - mean // 2, mean + mean // 2, endpoint=True))


def default_chunk_size(weights: int, features: int, rows_learned: float, usual: int) -> int:
    """Short at first, so that the first rows are learned at once; then as the network's size."""
    by_age = 4 + math.ceil(2 * math.sqrt(rows_learned) + usual * rows_learned / 8192)
    by_size = min(max(weights // 48, usual), 2048)
    by_memory = max(2**24 // max(features, 1), 16)
    return min(by_age, by_size, by_memory)


class Pending:
    """Rows in order of arrival. They are only added to, so any thread may read the first."""

    def __init__(self, blocks: list[Rows]) -> None:
        self.blocks = [block for block in blocks if len(block)]
        self.starts = [0, *accumulate(map(len, self.blocks))]
        self.size = self.starts[-1]

    def add(self, rows: Rows) -> None:
        self.size += len(rows.output)
        self.blocks.append(rows)
        self.starts.append(self.size)

    def first(self, count: int) -> Self:
        return type(self)(self._parts(0, count))

    def cut(self, length: int, features: int) -> tuple[Rows, Self]:
        """The first rows, and the rest."""
        return self.read(0, length, features), type(self)(self._parts(length, self.size))

    def read(self, start: int, stop: int, features: int) -> Rows:
        """A copy, with the features that exist by its last row."""
        rows = Rows.join(self._parts(start, stop))
        width = features
        if rows.x.shape[1] > features:
            width = max(features, np.flatnonzero(counts(rows.x)).max(initial=-1) + 1)
        return replace(rows, x=packed(with_width(rows.x, int(width))))

    def between(self, start: int, stop: int) -> Rows:
        """They may be a view."""
        if start == stop:
            return NO_ROWS
        at = bisect_left(self.starts, start)
        if self.starts[at : at + 2] == [start, stop]:  # most calls, in short
            return self.blocks[at]
        return Rows.join(self._parts(start, stop))

    def labels_since(self, start: int) -> list[int]:
        if start == self.starts[-2 if self.blocks else -1]:  # most calls, in short
            return self.blocks[-1].output.tolist() if self.blocks else []
        return [y for part in self._parts(start, self.size) for y in part.output.tolist()]

    def compacted(self) -> Self:
        """A copy, so that the tail of a large batch does not keep the whole batch alive."""
        return type(self)([self.joined() or NO_ROWS])

    def joined(self) -> Rows | None:
        return self.read(0, self.size, 0) if self.blocks else None

    def _parts(self, start: int, stop: int) -> list[Rows]:
        first, end = bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop)
        if parts := self.blocks[first:end]:
            parts[-1] = parts[-1][: stop - self.starts[end - 1]]
            parts[0] = parts[0][start - self.starts[first] :]
        return parts
