"""A piecewise-linear encoding of a number, whose knots are only ever appended.

A new knot's input is a tent, which peaks at the knot and is 0 from its neighbours on. So it refines
the inputs before it, and changes none. Its height makes independent weights a Brownian motion over
the column's ranks, in whatever order the knots came (Levy's construction).
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.inputs import TENT, Inputs
from streamvcl._features.encoders.samples import effective_size
from streamvcl._features.encoders.sketch import HALF_LIFE

POINTS = 256
GOLDEN = 0.618034
VARIANCE = 2.0  # of that motion, from a column's least value to its greatest
NEAREST = 0.6  # to another knot, in even spacings
SPARE = 3  # times as many knots as cells, for a column that moves. Each needs more room


class QuantileSketch(NamedTuple):
    """Values at evenly spaced ranks of a column. The oldest rows fade."""

    points: np.ndarray = np.zeros(0)
    rows: int = 0  # that they stand for
    effective: float = 0.0  # the sample size of all rows so far, given their autocorrelation

    def plus(self, values: np.ndarray) -> Self:
        both, rows = np.append(self.points, values), self.rows + len(values)
        order, count = np.argsort(both), min(len(both), POINTS)
        weights = np.where(order < len(self.points), self.rows / max(len(self.points), 1), 1)
        # The ranks shift each time, or rounding would keep out the values of small chunks.
        shift = (rows + values.argmin()) * GOLDEN % 1
        at = np.searchsorted(weights.cumsum()[:-1], (np.arange(count) + shift) * (rows / count))
        effective = self.effective + effective_size(values)
        return type(self)(both[order[at]], min(rows, HALF_LIFE), effective)

    def share_known(self, values: np.ndarray) -> float:
        """The share of the values that are among its points."""
        nearest = self.points.take(np.searchsorted(self.points, values), mode="clip")
        return np.count_nonzero(nearest == values) / len(values)

    def ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """Of its distinct values, from 0 to 1: half among the rows, and half among those values."""
        values, counts = np.unique(self.points, return_counts=True)
        mass = (counts / len(self.points) + 1 / len(values)) / 2
        return values, mass.cumsum() - mass / 2


def tents(slot: int, knots: np.ndarray, sketch: QuantileSketch, most: int) -> Iterator[Inputs]:
    """The inputs that a column with these `knots` needs, to be cut into at `most` so many cells.

    The cells grow with the effective sample size. So a column that creeps, as a clock does, gets
    none with which the network could memorise stretches of time.
    """
    (values, ranks), knots = sketch.ranks(), np.sort(knots)
    cells = min(most, int(sketch.effective**0.5 / 2))
    while len(knots) < SPARE * cells:
        at = np.searchsorted(knots, values)
        edges = np.concatenate([[-np.inf], np.interp(knots, values, ranks), [np.inf]])
        below, above = ranks - edges[at], edges[at + 1] - ranks
        room = np.minimum(below, above)
        if room[best := room.argmax()] * cells < NEAREST * max(len(knots) / cells, 1):
            return
        knot, (low, high) = values[best], np.r_[-np.inf, knots, np.inf][at[best] + np.arange(2)]
        height = np.sqrt(VARIANCE / (1 / below[best] + 1 / above[best]))
        yield Inputs.of(slot, TENT, knot, knot - low, height, high - knot)
        knots = np.insert(knots, at[best], knot)
