"""Tables and targets to encoded rows. A refused batch registers nothing."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from streamvcl._data import tables
from streamvcl._data.backbone import Backbone
from streamvcl._data.columns import Columns
from streamvcl._data.heads import Heads
from streamvcl._data.tables import Table
from streamvcl._shared.rows import Rows

# Tries a user's module on rows of a shape, and counts its outputs. The perceptron needs none.
OutputCounter = Callable[[tuple[int, ...]], int]


class Targets(Protocol):
    """How an estimator reads what it is to predict."""

    heads: Heads

    @property
    def outputs(self) -> int:
        """How many the targets so far need."""

    def read_one(self, y: Any) -> Any: ...

    def read(self, y: Any, rows: int) -> list[Any]: ...

    def encode(
        self, values: list[Any], tasks: Sequence[Hashable] | None, limit: int | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The `y` and `numbers` of `Rows`.

        It registers what is new, within a module's `limit` of outputs, or raises and does not.
        """

    def include(self, other: Self) -> np.ndarray:
        """Register another model's targets. It returns where each of its outputs now is."""

    def select(self, outputs: np.ndarray, tasks: Sequence[Hashable]) -> np.ndarray:
        """Of all heads' outputs, those of each row's own."""


T = TypeVar("T", bound=Targets)


class Encoding(Generic[T]):
    def __init__(
        self,
        columns: Columns,
        targets: T,
        count_outputs: OutputCounter | None,
        has_rows: bool = False,
        backbone: Backbone | None = None,
    ) -> None:
        self.columns, self.targets, self.has_rows = columns, targets, has_rows
        self.is_fixed, self._count_outputs = count_outputs is not None, count_outputs
        self.backbone, shape = backbone, columns.row_shape
        self._limit = count_outputs(shape) if count_outputs and shape else None

    def read_row(self, x: Any, to_learn: bool = False) -> Table:
        return self.read_rows([x], to_learn) if self.backbone else tables.read_row(x)

    def read_rows(self, X: Any, to_learn: bool = False) -> Table:
        if self.backbone:
            return self.backbone.read(X, self.has_rows, to_learn)
        return tables.read_rows(X)

    def read_either(self, X: Any) -> Table:
        return self.read_row(X) if self.is_row(X) else self.read_rows(X)

    def is_row(self, X: Any) -> bool:
        return self.backbone.is_row(X) if self.backbone else isinstance(X, Mapping)

    def include(self, other: Self) -> np.ndarray:
        """Register all that another model has, or raise. It returns where its outputs now are."""
        if self.has_rows and bool(self.targets.heads.tasks) != bool(other.targets.heads.tasks):
            raise ValueError(
                "one has a head for each task, and another learned rows without a task"
            )
        if self.backbone and other.backbone:
            self.backbone.include(other.backbone, self.has_rows)
        self.columns.include(other.columns)
        self.has_rows = True
        return self.targets.include(other.targets)

    def encode(
        self, table: Table, values: list[Any], weights: np.ndarray, tasks: Sequence[Hashable] | None
    ) -> Rows:
        self.check_tasks(tasks)
        columns, limit = self.columns, self._limit
        if self.has_rows and columns.is_routine(table, self.is_fixed):
            y, numbers = self.targets.encode(values, tasks, limit)
            return Rows(columns.arrange(table), y, weights, numbers)
        changes = columns.changes(table, self.is_fixed)
        row_shape = columns.row_shape or table.row_shape
        if self._count_outputs and limit is None:
            row_shape = row_shape or (len(changes.names),)
            limit = self._count_outputs(row_shape)
        y, numbers = self.targets.encode(values, tasks, limit)  # the last step that may refuse
        columns.add(changes, row_shape)
        self._limit, self.has_rows = limit, True
        return Rows(columns.arrange(table), y, weights, numbers)

    def check_tasks(self, tasks: Sequence[Hashable] | None) -> None:
        if tasks is None and self.targets.heads.tasks:
            raise ValueError("the model has a head for each task, so every call needs task=")
        if tasks is not None and self.has_rows and not self.targets.heads.tasks:
            raise ValueError("the model has learned rows without a task, so it takes no task=")
