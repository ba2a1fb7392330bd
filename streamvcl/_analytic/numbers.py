"""Least squares on numbers, which leaves out outliers whatever the order of the rows."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._analytic.sums import PROBES, Solution, Sums
from streamvcl._shared import forecasts
from streamvcl._shared.predictive import RealPredictive
from streamvcl._shared.rows import MOST_OUTLIERS, Rows

EXTREMES = 2 * MOST_OUTLIERS  # on each side


class Regression(NamedTuple):
    """One head's. Its most extreme rows wait outside the sums, so that an outlier can be left out
    of a solution, whatever the order in which the rows came."""

    sums: Sums  # of the targets less the origin, since an offset would cost them their digits
    origin: float
    f: Tensor
    y: np.ndarray
    w: np.ndarray

    @classmethod
    def empty(cls, f: Tensor) -> Self:
        none = np.zeros(0)
        return cls(Sums.of(f[:0], f[:0, :1], f[:0, 0]), 0.0, f[:0].clone(), none, none)

    def learning(self, f: Tensor, y: np.ndarray, w: np.ndarray) -> Self:
        pool = self._replace(
            f=torch.cat([self.f, f]), y=np.append(self.y, y), w=np.append(self.w, w)
        )
        order = np.argsort(pool.y, kind="stable")
        usual = order[EXTREMES:-EXTREMES]
        kept, summed = np.setdiff1d(order, usual), pool._summing(usual)
        return summed._replace(f=pool.f[kept], y=pool.y[kept], w=pool.w[kept])

    def including(self, other: Self) -> Self:
        origin = self.origin if self.sums.rows else other.origin
        sums = self.sums.plus(other.sums.shifted(other.origin - origin))
        return self._replace(sums=sums, origin=origin).learning(other.f, other.y, other.w)

    def times(self, share: float) -> Self:
        return self._replace(sums=self.sums.times(share), w=share * self.w)

    def solved(self, rng: np.random.Generator) -> tuple[Solution, float, np.ndarray]:
        """With the origin of its outputs, and the extreme targets that count."""
        spared = min(MOST_OUTLIERS, len(self.y) // 4)
        low, high = np.sort(self.y)[[spared, -1 - spared]]
        margin = (high - low) * (1 + 30 / (self.sums.rows + len(self.y)))
        counted = np.flatnonzero((low - margin <= self.y) & (self.y <= high + margin))
        whole = self._summing(counted)
        return whole.sums.solved(rng), whole.origin, self.y[counted]

    def _summing(self, places: np.ndarray) -> Self:
        if not len(places):
            return self
        origin = self.origin if self.sums.rows else float(np.median(self.y[places]))
        y, w = (torch.from_numpy(a[places]).to(self.f) for a in (self.y - origin, self.w))
        sums = self.sums.plus(Sums.of(self.f[places], y[:, None], w))
        return self._replace(sums=sums, origin=origin)


class NumberSums(NamedTuple):
    """A linear model for each head, with one level of noise."""

    heads: tuple[Regression | None, ...] = ()

    @property
    def totals(self) -> np.ndarray:
        return np.array([float(h.sums.weight) + h.w.sum() if h else 0.0 for h in self.heads])

    def learning(self, f: Tensor, rows: Rows) -> Self:
        heads = self._padded(int(rows.output.max()) + 1)
        for head in np.unique(rows.output).tolist():
            own, past = np.flatnonzero(rows.output == head), heads[head] or Regression.empty(f)
            heads[head] = past.learning(f[own], rows.numbers[own], rows.w[own])
        return type(self)(tuple(heads))

    def including(self, other: Self, count: int, places: np.ndarray) -> Self:
        heads = self._padded(count)
        for place, theirs in zip(places.tolist(), other.heads, strict=False):
            ours = heads[place]
            heads[place] = ours.including(theirs) if ours and theirs else ours or theirs
        return type(self)(tuple(heads))

    def times(self, share: float) -> Self:
        return type(self)(tuple(head and head.times(share) for head in self.heads))

    def solved(self, rng: np.random.Generator) -> Callable[[Tensor, int, bool], RealPredictive]:
        solutions = {at: h.solved(copy.deepcopy(rng)) for at, h in enumerate(self.heads) if h}

        def answers(f: Tensor, count: int, has_variance: bool) -> RealPredictive:
            known: list[np.ndarray | None] = [None] * len(self.heads)
            draws = np.zeros((1 + PROBES, len(f), len(self.heads)))
            for at, (solution, origin, y) in solutions.items():
                mean, probes = solution.predict(f)
                epistemic = solution.noise * np.square(probes).sum(1) if has_variance else 0
                fields = forecasts.of(origin + mean[:, 0], solution.noise, epistemic)
                known[at], draws[..., at] = forecasts.signed(fields, y.min(), y.max()), probes.T
            return RealPredictive.of(known, draws, count)

        return answers

    def _padded(self, count: int) -> list[Regression | None]:
        return [*self.heads, *[None] * (count - len(self.heads))]
