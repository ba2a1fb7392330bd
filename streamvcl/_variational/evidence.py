"""The weight of the prior, learned from the evidence (MacKay, 1992).

The marginal likelihood is largest where tau |mean - the prior's mean|^2, in the prior's precision,
equals the number of directions that the data determine. The curvature's eigenvalues give that
number, so no row is needed.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from streamvcl._shared.layout import join, split
from streamvcl._variational.posteriors.curvature import scaled
from streamvcl._variational.posteriors.posterior import Eigenbasis, Posterior

DETERMINED = 0.8  # Kronecker factors spread the curvature over more directions than it has
# Weights that have had few rows are near the prior for that reason alone, and a strong prior would
# keep them there. So tau has a ceiling, which rises with the rows for each output.
MOST_TAU, TAU_PER_ROW = 0.35, 2e-4
MOST_CHANGE = 2.0  # of tau, in one update

Window = tuple[Posterior, ...]


class LearnedPrior(NamedTuple):
    mean: Tensor  # the first weights
    tau: float

    def updated(
        self,
        window: Window,
        eigenbasis: Eigenbasis,
        precisions: Sequence[float],
        least: float,
        rows: float,
    ) -> tuple[Self, Window]:
        """With a tau from `least` up, and the posteriors as they would be under it.

        The `eigenbasis` is the newest posterior's, and the `precisions` are the prior's, by block.
        """
        mean, curvature = window[0]
        blocks = zip(split(mean, eigenbasis.layout), precisions, strict=True)
        prior = join([torch.full_like(block, precision) for block, precision in blocks])
        undetermined = prior / eigenbasis.precision(curvature, precisions)
        distance = float(prior @ (mean - self.mean).square())
        best = DETERMINED * float((1 - undetermined).sum()) / (distance + 1e-30)
        ceiling = min(MOST_TAU, TAU_PER_ROW * rows / eigenbasis.layout[-1].rows)
        tau = max(min(max(best, self.tau / MOST_CHANGE), self.tau * MOST_CHANGE, ceiling), least)
        if tau == self.tau:
            return self, window

        # A stronger prior draws the means in. Under a weaker one, later rows can move them out.
        shrinkage = 1 / (1 + undetermined * max(tau / self.tau - 1, 0))
        return type(self)(self.mean, tau), tuple(
            Posterior(
                self.mean + eigenbasis.unrotate(shrinkage * eigenbasis.rotate(q.mean - self.mean)),
                scaled(q.curvature, self.tau / tau),
            )
            for q in window
        )
