"""The analytic method's learner and snapshot. Its update is an addition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch

from streamvcl._networks.one_hot import OneHot
from streamvcl._networks.random_features import RandomFeatures
from streamvcl._posteriors.sums import Solution, Sums
from streamvcl._shared.devices import moved
from streamvcl._shared.matrices import Matrix, with_width
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import Rows, as_wide_as

WIDTH = 4096
MOST_WIDTH = 16_384  # the sums then take a gigabyte, and a solve four more
ROWS_AT_ONCE = 2048


class ExactPredictor(NamedTuple):
    network: RandomFeatures
    has_variance: bool


@dataclass(frozen=True)
class ExactSnapshot:
    """It solves when it is first asked, so learning alone never does."""

    predictor: ExactPredictor
    likelihood: OneHot
    sums: Sums
    features: int  # how many slots it has met
    updates: int
    seen: int

    def predict(self, x: Matrix, outputs: int) -> np.ndarray:
        """Rows by `outputs` twice: the logits, and the weights' share of the outputs' variance."""
        centre, weights, means, probes, explained = self._solution
        f = self.predictor.network(with_width(x, self.features), centre.device)
        f = f[:, : len(centre)] - centre
        scores, totals = (f @ weights + means).cpu().numpy(), self.totals
        logits = OneHot.logits(as_wide_as(scores, outputs), as_wide_as(totals, outputs), explained)
        variance = (f @ probes).square().sum(1, keepdim=True).cpu().numpy() + 1 / totals.sum()
        share = variance / (1 + variance) * self.predictor.has_variance
        return np.stack(np.broadcast_arrays(logits, share))

    @property
    def totals(self) -> np.ndarray:
        """The weight of each output's rows."""
        return self.sums.targets.cpu().numpy()

    @property
    def extent(self) -> tuple[int, int]:
        """No weights that take steps, and rows whose width does not matter."""
        return 0, 0

    def discounted(self, share: float) -> Self:
        return replace(self, sums=self.sums.times(share))

    @cached_property
    def _solution(self) -> Solution:
        return self.sums.solved(rng_for(self.predictor.network.seed, Purpose.PREDICTION, 0))


@dataclass(frozen=True)
class ExactLearner:
    network: RandomFeatures
    likelihood: OneHot  # as it is before the first row
    heads: Sequence[int]
    samples: int | None
    seed: int
    device_for: Callable[[int], torch.device]

    def learn(self, last: ExactSnapshot | None, chunk: Rows) -> ExactSnapshot:
        for start in range(0, len(chunk), ROWS_AT_ONCE):
            rows = chunk[start : start + ROWS_AT_ONCE]
            f = self.network(rows.x, self._device)
            y = rows.y[:, None] == np.arange(rows.y.max() + 1)
            sums = Sums.of(f, *(torch.from_numpy(each).to(f) for each in (y, rows.w)))
            last = self.added(last, sums, rows.x.shape[1], len(rows))
        assert last is not None
        return last

    def added(
        self, last: ExactSnapshot | None, sums: Sums, features: int, seen: int
    ) -> ExactSnapshot:
        """With the `sums` of so many more rows, from a chunk or from another model."""
        sums = moved(sums, self._device)
        if last:
            sums, features = last.sums.plus(sums), max(last.features, features)
        likelihood = OneHot(max(self.likelihood.outputs, len(sums.targets)))
        updates, seen = (last.updates + 1, last.seen + seen) if last else (1, seen)
        return ExactSnapshot(self.predictor, likelihood, sums, features, updates, seen)

    def totals(self, last: ExactSnapshot | None) -> np.ndarray:
        return last.totals if last else np.zeros(0)

    def novelty(self, last: ExactSnapshot, rows: Rows) -> float:
        """No rows need more effort than others."""
        return 0.0

    def sharing(self, rows: int) -> Self:
        return self

    @property
    def predictor(self) -> ExactPredictor:
        return ExactPredictor(self.network, self.samples != 0)

    def placed(self, snapshot: ExactSnapshot) -> ExactSnapshot:
        return replace(snapshot, sums=moved(snapshot.sums, self._device))

    @property
    def _device(self) -> torch.device:
        return self.device_for(self.network.width**2)
