"""The range of each feature so far, to tell a value that lies far outside it.

A ReLU network grows surer as it leaves its data, and so do the networks that are drawn around it.
As in linear regression, such a row's variance should instead grow with the square of its distance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from streamvcl._shared import matrices
from streamvcl._shared.compiled import compiled
from streamvcl._shared.matrices import Lines, Matrix
from streamvcl._shared.rows import Kind, resized

DEPTH = 8  # ranges, one inside the other. So many like rows make a value familiar, and one does not
ROWS_PER_RANGE = 16
MARGIN = 0.5  # of a range's width, within which a new record is usual
MANY = 64  # features, such as pixels, among which one that has hardly varied is judged as the rest
FARTHEST = 10.0  # margins. Beyond that, a value is likelier a glitch than a larger cause


@dataclass(frozen=True)
class Extremes:
    # Features by sides by rank: the greatest values, and those of their negatives.
    values: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, DEPTH)))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def plus(self, x: Matrix, kinds: Sequence[Kind]) -> Self:
        """Only numbers count: a level has no size, and a time is always new."""
        is_number = np.equal(kinds[: x.shape[1]], Kind.NUMBER)
        new = self._widened(np.flatnonzero(is_number).max(initial=-1) + 1)
        _insert(matrices.lines(x, float), is_number, new.values, new.counts)
        return new

    def including(self, other: Self, slots: np.ndarray) -> Self:
        """With another model's, whose features have these slots."""
        new = self._widened((slots := slots[: len(other.counts)]).max(initial=-1) + 1)
        both = np.concatenate([new.values[slots], other.values], 2)
        new.values[slots] = -np.sort(-both)[..., :DEPTH]
        new.counts[slots] += other.counts
        return new

    def novelty(self, x: Matrix) -> np.ndarray:
        """For each row, from 0 to 1: the share of its variance that its farthest value adds."""
        return _novelty(matrices.lines(x, float), len(x), self.values, self._margins)

    def _widened(self, features: int) -> Self:
        blank = np.full((max(features - len(self.counts), 0), 2, DEPTH), -np.inf)
        values = np.concatenate([self.values, blank])
        return type(self)(values, resized(self.counts, len(values)))

    @cached_property
    def _margins(self) -> np.ndarray:
        """Features by rank. It is 0 where too few values, or equal ones, show no scale."""
        is_known = np.arange(DEPTH) < self.counts[:, None] // ROWS_PER_RANGE
        widths = np.where(is_known, self.values.sum(1), 0)
        if len(known := widths[is_known[:, 0], 0]) >= MANY:
            widths = is_known * np.maximum(widths, np.median(known))
        return MARGIN * widths


@compiled
def _insert(x: Lines, is_number: np.ndarray, extremes: np.ndarray, counts: np.ndarray) -> None:
    (_, columns, values), is_sparse = x, len(x[0]) > 0
    for row in values:
        for at, value in enumerate(row):
            if is_number[slot := columns[at] if is_sparse else at] and value == value:
                counts[slot] += 1
                for side in range(2):
                    signed, rank = -value if side else value, DEPTH - 1
                    if signed > extremes[slot, side, rank]:
                        while rank and signed > extremes[slot, side, rank - 1]:
                            extremes[slot, side, rank] = extremes[slot, side, rank - 1]
                            rank -= 1
                        extremes[slot, side, rank] = signed


@compiled
def _novelty(x: Lines, rows: int, extremes: np.ndarray, margins: np.ndarray) -> np.ndarray:
    (starts, columns, values), is_sparse, novelty = x, len(x[0]) > 0, np.zeros(rows)
    for i in range(rows):
        row, start, end = (0, starts[i], starts[i + 1]) if is_sparse else (i, 0, values.shape[1])
        for at in range(start, end):
            slot, value, total, ranges = columns[at] if is_sparse else at, values[row, at], 0.0, 0
            if slot >= len(margins) or value != value:
                continue
            for rank in range(DEPTH):
                if margins[slot, rank] <= 0:
                    break
                excess = max(value - extremes[slot, 0, rank], -value - extremes[slot, 1, rank])
                distance = min(max(excess / margins[slot, rank] - 1, 0), FARTHEST)
                total, ranges = total + distance**2 / (1 + distance**2), ranges + 1
            novelty[i] = max(novelty[i], total / max(ranges, 1))
    return novelty
