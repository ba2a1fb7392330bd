"""Least squares on one-hot targets, and how its scores become probabilities."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._analytic.sums import Sums
from streamvcl._shared.predictive import CategoricalPredictive
from streamvcl._shared.rows import Rows, as_wide_as

# Chosen on the validation rows of twelve data sets, each also small, and with noisy labels.
SHARPNESS, GROWTH = 3.5, 0.2
HALF_LEARNED = 8.0  # rows; the prior shrinks the scores of a class of so few by about half
UNSEEN = 0.01  # the share of the rarest class's weight that one with no rows is taken to have


class ClassSums(NamedTuple):
    """One linear model of one-hot targets."""

    sums: Any = None

    @property
    def totals(self) -> np.ndarray:
        """The weight of each output's rows."""
        return self.sums.targets.cpu().numpy()

    def learning(self, f: Tensor, rows: Rows) -> Self:
        y = rows.output[:, None] == np.arange(rows.output.max() + 1)
        return self._plus(Sums.of(f, *(torch.from_numpy(each).to(f) for each in (y, rows.w))))

    def including(self, other: Self, count: int, places: np.ndarray) -> Self:
        """The other's outputs have these `places`, among `count`."""
        return self._plus(other.sums.with_outputs(count, places))

    def times(self, share: float) -> Self:
        return type(self)(self.sums.times(share))

    def solved(
        self, rng: np.random.Generator
    ) -> Callable[[Tensor, int, bool], CategoricalPredictive]:
        solution, totals = self.sums.solved(rng), self.totals

        def answers(f: Tensor, count: int, has_variance: bool) -> CategoricalPredictive:
            scores, probes = solution.predict(f)
            scores, counts = as_wide_as(scores, count), as_wide_as(totals, count)
            logits = _logits(scores, counts, solution.explained)
            return CategoricalPredictive(logits[None], probes * has_variance)

        return answers

    def _plus(self, sums: Sums) -> Self:
        return type(self)(self.sums.plus(sums) if self.sums else sums)


def _logits(scores: np.ndarray, totals: np.ndarray, explained: float) -> np.ndarray:
    """log p_c + gamma log(softplus(s_c / sqrt(p_c)) / softplus(sqrt(p_c))), for shares p.

    A score s estimates a probability, with an error of about sqrt(p). Where it is just p, so is
    the answer. The fewer mistakes the fit makes, the more of a score's variance is its error.
    """
    counts = np.maximum(totals, UNSEEN * totals[totals > 0].min())
    p, usual = counts / counts.sum(), counts @ counts / counts.sum()
    unshrunk = (1 + HALF_LEARNED / (1 + counts)) / (1 + HALF_LEARNED / (1 + usual))
    scores = np.where(totals > 0, p + (scores - p) * unshrunk, 0)
    gamma = SHARPNESS / (1 - min(max(explained, 0), 0.97)) ** GROWTH
    return np.log(p) + gamma * (_log_softplus(scores / p**0.5) - _log_softplus(p**0.5))


def _log_softplus(z: np.ndarray) -> np.ndarray:
    return np.log(np.logaddexp(0, np.maximum(z, -30)))
