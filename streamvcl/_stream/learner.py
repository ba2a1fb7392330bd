"""What the stream needs from a learner. The variational and the analytic one both give it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from streamvcl._shared.matrices import Matrix
from streamvcl._shared.predictive import Predictive
from streamvcl._shared.rows import Kind, Rows


class Snapshot(Protocol):
    """All that has been learned, as an immutable value that can predict."""

    def predict(self, x: Matrix, outputs: int) -> Predictive:
        """Features that came after it are ignored, and outputs that it lacks are blank."""

    def plug_in(self, rows: Rows, outputs: int) -> Predictive:
        """The same from its mean weights alone, which is cheaper, to be compared with `rows`."""

    def unseen(self, x: Matrix) -> list[int]:
        """The categories in which these rows have only new levels, as far as it knows."""

    def discounted(self, share: float) -> Self:
        """As if only `share` of the past rows had been seen."""

    @property
    def widening(self) -> float:
        """The factor that puts its predictions' epistemic variance on the scale of the error."""

    @property
    def features(self) -> int: ...

    @property
    def outputs(self) -> int: ...

    @property
    def updates(self) -> int: ...

    @property
    def seen(self) -> int:
        """How many rows it has learned, however far they have faded."""

    @property
    def extent(self) -> tuple[int, int]:
        """The weights, and the numbers in a row, by which chunks get their length."""


class Learner(Protocol):
    """Each takes the kind of snapshot that it makes."""

    def learn(self, last: Any, chunk: Rows) -> Snapshot:
        """`last` is None at first. If it raises, nothing has changed."""

    def test(self, snapshot: Any, chunk: Rows) -> float | None:
        """The mean squared error, or share of wrong labels, if that is cheap to find."""

    def diagnose(self, snapshot: Any, chunk: Rows) -> list[str]:
        """Warnings, for a snapshot that has just learned the chunk."""

    def totals(self, snapshot: Any) -> np.ndarray | None:
        """The weight that has been learned of each output, if that is known."""

    def placed(self, snapshot: Any) -> Any:
        """On the device that suits its size."""

    @property
    def heads(self) -> Sequence[int]:
        """Each output's task, if there are tasks."""

    @property
    def kinds(self) -> Sequence[Kind]:
        """Of each feature."""

    @property
    def seed(self) -> int: ...

    @property
    def runtime(self) -> object:
        """What its snapshots hold that is not stored."""

    @property
    def adaptive(self) -> "AdaptiveLearner | None":
        """Itself, if it may follow the order of the rows: detect drift, and have an adapter."""


class AdaptiveLearner(Learner, Protocol):
    """Its snapshots have a network and kept rows, which `drift` and `adapter` read."""

    @property
    def folds(self) -> Mapping[int, int | None]:
        """The outputs whose classes were merged or retired."""

    def assigned(self, snapshot: Any, rows: Rows) -> Rows:
        """With each row of a merged class at one of that class's outputs."""

    def sharing(self, rows: int) -> Learner:
        """One that leaves `rows` of the replay budget to the model pool."""

    def for_background(self) -> Learner:
        """For a snapshot that starts again. The active one keeps the whole replay budget."""

    def inheriting(self, shared: int) -> Learner:
        """For the rows that a successor takes over, which may all be new to it."""
