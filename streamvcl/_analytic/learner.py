"""The analytic method's learner and snapshot. Its update is an addition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
import torch

from streamvcl._analytic.classes import ClassSums
from streamvcl._analytic.numbers import NumberSums
from streamvcl._analytic.random_features import RandomFeatures
from streamvcl._shared.devices import moved
from streamvcl._shared.matrices import Matrix, with_width
from streamvcl._shared.predictive import Predictive
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import Kind, Rows

WIDTH = 4096
MOST_WIDTH = 16_384  # the sums then take a gigabyte, and a solve four more
ROWS_AT_ONCE = 2048

Evidence = ClassSums | NumberSums


class AnalyticRuntime(NamedTuple):
    network: RandomFeatures
    has_variance: bool
    device: Callable[[], torch.device]


@dataclass(frozen=True)
class AnalyticSnapshot:
    """It solves when it is first asked, so learning alone never does."""

    runtime: AnalyticRuntime
    evidence: Evidence
    features: int  # how many slots it has met
    updates: int
    seen: int
    widening = 1.0  # it is exact

    def predict(self, x: Matrix, outputs: int) -> Predictive:
        network, has_variance, device = self.runtime
        return self._answers(network(with_width(x, self.features), device()), outputs, has_variance)

    def plug_in(self, rows: Rows, outputs: int) -> Predictive:
        return self.predict(rows.x, outputs)

    @cached_property
    def outputs(self) -> int:
        return len(self.evidence.totals)

    @property
    def extent(self) -> tuple[int, int]:
        """No weights that take steps, and rows whose width does not matter."""
        return 0, 0

    def unseen(self, x: Matrix) -> list[int]:
        return []  # its sums do not tell levels apart

    def discounted(self, share: float) -> Self:
        return replace(self, evidence=self.evidence.times(share))

    def joined(self, count: int, places: np.ndarray) -> Self:
        """With its outputs at these `places`, among `count`."""
        return replace(
            self,
            evidence=ClassSums(cast(ClassSums, self.evidence).sums.with_outputs(count, places)),
        )

    @cached_property
    def _answers(self) -> Callable[[torch.Tensor, int, bool], Predictive]:
        """From rows' features, a number of outputs, and whether the weights have a variance."""
        return self.evidence.solved(rng_for(self.runtime.network.seed, Purpose.PREDICTION, 0))


@dataclass(frozen=True)
class AnalyticLearner:
    network: RandomFeatures
    evidence: Evidence  # as it is before the first row
    heads: Sequence[int]
    samples: int | None
    seed: int
    device_for: Callable[[int], torch.device]
    adaptive = None  # or its answers would depend on the order of the rows

    def learn(self, last: AnalyticSnapshot | None, chunk: Rows) -> AnalyticSnapshot:
        for start in range(0, len(chunk), ROWS_AT_ONCE):
            rows = chunk[start : start + ROWS_AT_ONCE]
            evidence = (last or self).evidence.learning(self.network(rows.x, self._device()), rows)
            last = self._after(last, evidence, rows.x.shape[1], len(rows))
        assert last is not None
        return last

    def including(
        self,
        last: AnalyticSnapshot | None,
        other: AnalyticSnapshot,
        places: np.ndarray,
        shape: tuple[int, int],
    ) -> AnalyticSnapshot:
        """With another model's rows. Its outputs have these `places`, and `shape` counts the
        features and outputs of both."""
        theirs = self.placed(other).evidence
        evidence = (last or self).evidence.including(theirs, shape[1], places)  # type: ignore[arg-type]
        return self._after(last, evidence, shape[0], other.seen)

    def _after(
        self, last: AnalyticSnapshot | None, evidence: Evidence, features: int, seen: int
    ) -> AnalyticSnapshot:
        if last is None:
            return AnalyticSnapshot(self.runtime, evidence, features, 1, seen)
        features, updates = max(last.features, features), last.updates + 1
        return AnalyticSnapshot(self.runtime, evidence, features, updates, last.seen + seen)

    def totals(self, last: AnalyticSnapshot) -> np.ndarray:
        return last.evidence.totals

    def test(self, snapshot: AnalyticSnapshot, chunk: Rows) -> None:
        """It would have to solve."""

    def diagnose(self, snapshot: AnalyticSnapshot, chunk: Rows) -> list[str]:
        """An addition cannot stall."""
        return []

    @property
    def kinds(self) -> Sequence[Kind]:
        return self.network.kinds

    @property
    def runtime(self) -> AnalyticRuntime:
        return AnalyticRuntime(self.network, self.samples != 0, self._device)

    def placed(self, snapshot: AnalyticSnapshot) -> AnalyticSnapshot:
        return replace(snapshot, evidence=moved(snapshot.evidence, self._device()))

    def _device(self) -> torch.device:
        return self.device_for(self.network.width**2)
