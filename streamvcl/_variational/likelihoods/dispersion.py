"""The noise that a fit assumes, and the loading that keeps its mean right.

The variance is proportional to the forecast's size, as Poisson's is. That would leave the smallest
forecasts no say, so below a crossover it is the deviation that is proportional, as a gamma's is.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamvcl._shared.rows import Rows
from streamvcl._variational.likelihoods import outliers
from streamvcl._variational.likelihoods.link import Link

LEAST_NOISE = 0.003  # in outputs
STANDARD_ERRORS = 3.0  # by which a chunk's errors may exceed the noise by chance


class Dispersion(NamedTuple):
    noise: float = 0.0  # Poisson's deviation, at size 1
    crossover: float = 0.5  # a size
    reach: float = 3.0  # deviations: the largest error that counts in full
    excess: float = 1.0  # the last chunk's errors, over the noise
    tail: float = 0.0  # the mean of what the reach cuts off, at size 1
    loading: float = 0.0  # what is added to the network's forecasts, likewise
    mean: float | None = None  # of all the targets that the kept rows stand for

    @property
    def spikes(self) -> float:
        """The size of rare errors that dwarf the others, as claims among zeros do; or 0."""
        return self.noise * max(self.reach - 2 * outliers.BOUND * max(self.excess, 1), 0)

    def deviation(self, link: Link, means: np.ndarray) -> np.ndarray:
        sizes = link.size(means)
        own = self.noise * np.sqrt(sizes * np.minimum(sizes / self.crossover, 1))
        return np.maximum(own, LEAST_NOISE * link.spread * sizes)

    def tested(self, link: Link, targets: np.ndarray, means: np.ndarray, new: int) -> Self:
        """Given the forecasts of so many `new` rows, and then of kept ones.

        New rows may be of a new kind, whose errors are not noise. So they move the noise only as
        far as the kept rows bear them out.
        """
        deviations, sizes = self.deviation(link, means), link.size(means)
        errors = (targets - means) / deviations
        bound = outliers.bound(errors, targets)
        bounded, rate = errors.clip(-bound, bound), new / (new + link.rows / 3)  # the first fade
        cut = (errors - bounded) * deviations * outliers.is_counted(errors, bound)
        tail = self.tail + rate * float(cut[:new].sum() / sizes[:new].sum() - self.tail)

        own, kept = np.split(bounded**2 + 1e-12, [new])
        excess, known = max(own.mean() ** 0.5, 1 / 8), kept.mean() ** 0.5 if len(kept) else 0
        chance = math.exp(STANDARD_ERRORS * np.linalg.norm(own / own.sum()))
        rise = float(np.clip(excess, min(known, 1), chance * max(known, 1))) ** rate

        # The two laws, each fitted to the kept rows' errors, would meet at this size.
        relative = (bounded * deviations / (link.spread * sizes)) ** 2 + 1e-100
        past = slice(new if len(kept) else 0, None)
        meeting = float(np.average(sizes[past], weights=relative[past]))
        noise = max(self.noise * rise, LEAST_NOISE**2 * link.spread)
        crossover, reach = (self.crossover * meeting / 2) ** 0.5, max(bound / rise, outliers.BOUND)
        return self._replace(
            noise=noise, crossover=crossover, reach=reach, excess=float(excess / rise), tail=tail
        )

    def balanced(
        self, link: Link, chunk: Rows, kept: Rows, means: np.ndarray, total: float
    ) -> Self:
        """With a loading between the tail, and the gap from the mean forecast to the mean target.

        An update leans towards its chunk, so the gap matters where the noise or the tail is large.
        Elsewhere it is mostly the error in the mean of so few `kept` rows' forecasts.
        """
        rows, weight = (kept, kept.w.sum()) if self.mean is None else (chunk, total)
        mean, size = link.usual if self.mean is None else self.mean, link.size(means).mean()
        is_counted = (link.low <= rows.numbers) & (rows.numbers <= link.high)
        mean += float((rows.w * is_counted) @ (rows.numbers - mean) / weight)
        gap = (mean - np.average(means, weights=kept.w)) / size
        unsteady = np.mean(self.deviation(link, means) ** 2) + len(means) * (self.tail * size) ** 2
        trust = unsteady / (unsteady + means.var())
        return self._replace(loading=float(self.tail + trust * (gap - self.tail)), mean=mean)
