"""The likelihood of a target given the network's outputs. An estimator passes one in."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from torch import Tensor

from streamvcl._shared.predictive import Predictive
from streamvcl._shared.rows import Rows


class Outputs(NamedTuple):
    """What a snapshot makes of some rows."""

    sampled: np.ndarray  # samples by rows by outputs
    variance_features: Callable[[], np.ndarray]  # on demand


class Kept(NamedTuple):
    """A uniform sample of each output's rows."""

    rows: Rows
    is_held_out: np.ndarray  # from replay
    totals: np.ndarray  # the weight that it stands for, by output


class Likelihood(Protocol):
    """An immutable value. It trains on tensors, and predicts from sampled outputs."""

    @property
    def outputs(self) -> int:
        """How many network outputs it reads. A module may have some to spare."""

    @property
    def has_heads(self) -> bool:
        """Whether those belong to tasks."""

    def covering(self, y: np.ndarray, heads: Sequence[int] = ()) -> Self:
        """Grown to take these targets. `heads` has each output's task, if there are tasks."""

    def adapted(
        self, chunk: Rows, held: Rows, test: Callable[[Rows], Outputs] | None
    ) -> tuple[Self, np.ndarray | None]:
        """With its own parameters moved to suit a chunk.

        It may `test` the last snapshot, on the chunk and on the rows `held` for replay.
        If that changed the outputs' units, also the factors that they need to mean what they did.
        """

    def calibrated(self, chunk: Rows, kept: Kept, test: Callable[[Rows], Outputs]) -> Self:
        """Made to hold for the whole stream. It may `test` the snapshot that learned the chunk."""

    @property
    def surprise(self) -> float:
        """From 0 to 1: how much of that chunk was new, if the outputs' counts cannot tell."""

    def restarted(self) -> Self:
        """With those parameters open again."""

    # For an update.

    def targets(self, rows: Rows) -> np.ndarray:
        """The `y` of the next three."""

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """-log p(y | outputs) of each row."""

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The loss's gradient in the outputs."""

    def curvature_root(
        self, outputs: Tensor, y: Tensor, smoothing: float, rng: np.random.Generator
    ) -> Tensor:
        """A random g per row, with mean zero and the loss's Hessian as its covariance."""

    # For predictions.

    @property
    def epistemic_scale(self) -> float:
        """The factor that its `predictive` has on the networks' variance."""

    def predictive(self, outputs: Outputs, count: int) -> Predictive:
        """For `count` outputs, of which those that it lacks are blank."""

    def plug_in(self, outputs: np.ndarray, rows: Rows, count: int) -> Predictive:
        """The same from one network's outputs, for each row's own task."""

    def tolerance(self, forecast: Predictive) -> np.ndarray | float:
        """To the drift detector, a row's error counts if it is larger."""
