"""From a network's output to the mean target:  mean = knee sinh((centre + scale output) / knee).

That is linear below the knee and exponential above it, for either sign. So one output serves small
and large targets. Beyond the largest target it goes on along its tangent.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamvcl._variational.likelihoods import outliers

IDENTITY = 2.0**400  # a knee that no target comes near
YOUTH = 256  # rows in which the link is set anew at each update
RARE = 0.02  # the least share of small targets that lowers the knee
UPHEAVAL = 10.0  # a factor on the targets' size, after which the past is no guide
FARTHEST = 8.0  # scales from the centre


class Link(NamedTuple):
    knee: float = IDENTITY
    centre: float = 0.0
    scale: float = 0.0  # until it has rows
    low: float = 0.0  # the least target that counts, or 0
    high: float = 0.0  # the greatest, or 0
    rows: float = 0.0
    sample: np.ndarray = np.zeros(0)  # its youth's targets, sorted so that no row is kept

    @property
    def top(self) -> float:
        """The argument of sinh at which the tangent takes over."""
        return math.asinh(max(-self.low, self.high) / self.knee)

    @property
    def usual(self) -> float:
        """The mean for an output of 0."""
        return self.knee * math.sinh(self.centre / self.knee)

    @property
    def spread(self) -> float:
        """The slope there."""
        return self.scale * math.cosh(self.centre / self.knee)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        z, top = (self.centre + self.scale * outputs.astype(float)) / self.knee, self.top
        near = np.minimum(np.maximum(z, -top), top)
        return self.knee * (np.sinh(near) + np.cosh(near) * (z - near))

    def size(self, means: np.ndarray) -> np.ndarray:
        """The slope at these means, over that at the centre."""
        return np.hypot(means, self.knee) / math.hypot(self.usual, self.knee)

    def unit(self) -> float:
        """The scale that the identity link would need."""
        ends = self.mean(np.array([-FARTHEST, FARTHEST])).clip(self.low, self.high)
        return max(self.spread, float(np.abs(ends - self.usual).max()) / FARTHEST)

    def set_anew(self, targets: np.ndarray) -> Self:
        """In its youth, errors are measured from the median. Zeros alone do not end that."""
        pool = np.sort(np.append(self.sample, targets))
        bound = outliers.bound(pool - (median := pool[(len(pool) - 1) // 2]), pool)
        bounded = pool.clip(median - bound, median + bound)
        is_blind = len(pool) < 8 and not np.ptp(bounded)  # so few rows show no spread, nor any bend
        knee = IDENTITY if self.knee == IDENTITY else _knee(bounded) * (100 if is_blind else 1)
        centre = knee * math.asinh(bounded.mean() / knee)
        rows = self.rows + len(targets) if pool.any() else min(len(pool), YOUTH // 2)
        link = type(self)(knee, centre, is_blind * (abs(centre) or 1.0), rows=rows)
        link = link._covering(bounded, pool[outliers.is_counted(pool - median, bound)])
        return link._replace(sample=pool[: int(rows) if rows < YOUTH else 0].copy())

    def following(
        self, targets: np.ndarray, means: np.ndarray, bounds: np.ndarray, new: int
    ) -> Self:
        """Given the forecasts of so many `new` rows, and then of kept ones.

        Now the scale only grows, which the network can follow by shrinking its last layer. The knee
        may fall, once targets far below it are kept. The centre keeps its mean and its slope.
        """
        bounded = targets.clip(means - bounds, means + bounds)
        link, past = self._replace(rows=self.rows + new), bounded[new if len(means) > new else 0 :]
        if past.any() and (knee := _knee(past)) * 3 * UPHEAVAL < self.knee < IDENTITY:
            z = math.asinh(self.usual / knee)
            link = link._replace(knee=knee, centre=knee * z, scale=self.spread / math.cosh(z))
        return link._covering(bounded, targets[outliers.is_counted(targets - means, bounds)])

    def _covering(self, bounded: np.ndarray, counted: np.ndarray) -> Self:
        distances = np.abs(self.knee * np.arcsinh(bounded / self.knee) - self.centre)
        scale = max(np.sqrt(np.mean(distances**2)), distances.max() / FARTHEST, self.scale)
        return self._replace(
            scale=float(max(scale, 1e-14 * abs(self.centre), 1e-100)),
            low=float(counted.min(initial=self.low)),
            high=float(counted.max(initial=self.high)),
        )


def are_alike(size: float, other: float) -> bool:
    return size / UPHEAVAL < other < size * UPHEAVAL


def _knee(targets: np.ndarray) -> float:
    """About the largest size, if sizes are spread evenly from 0. The more they crowd near 0, the
    lower it is. But the link stays nearly linear as far as both signs reach."""
    if not len(sizes := np.sort(np.abs(targets[targets != 0]))):
        return 1.0
    shares = np.arange(1, len(sizes) + 1) / len(sizes)
    # Where the sizes would end, if they were all as dense as they are near 0.
    even = (sizes / shares)[shares >= min(RARE + 2 / len(sizes), 1)].min()
    both_signs = min(-targets.min(), targets.max())
    return float(max(even * (even / sizes[-1]) ** 0.5, 3 * both_signs, 1e-100))
