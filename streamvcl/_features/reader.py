"""Tables and targets to encoded rows. A refused batch registers nothing."""

import copy
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from streamvcl._features import tables, words
from streamvcl._features.attendance import Attendance
from streamvcl._features.backbone import Backbone
from streamvcl._features.columns import Columns
from streamvcl._features.heads import Heads
from streamvcl._features.inference import ColumnTypes, Revisions
from streamvcl._features.parsing import parsed
from streamvcl._features.readings import NUMBERS, Reading
from streamvcl._features.screening import Module, screened
from streamvcl._features.tables import Table
from streamvcl._shared.errors import InputWarning
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Kind, OutputCapacity, Part, Rows, column_of


@dataclass(frozen=True)
class Schema:
    """How a model reads its rows.

    Attributes
    ----------
    columns
        "number", "category", "time" or "text", for each column that has had a value.
    target
        "class" or "number".

    """

    columns: dict[Hashable, str]
    target: str


class Targets(Protocol):
    """How an estimator reads what it is to predict. Its attributes are replaced, never changed."""

    KIND: ClassVar[str]  # as a `Schema` has it
    heads: Heads

    @property
    def outputs(self) -> int:
        """How many the targets so far need."""

    @property
    def output_folds(self) -> dict[int, int | None]:
        """For each output whose class was merged, the one that now answers for it. None if it was
        retired."""

    def read_one(self, y: Any) -> Any: ...

    def read(self, y: Any, rows: int) -> list[Any]: ...

    def encode(
        self, values: list[Any], tasks: Sequence[Hashable] | None, capacity: OutputCapacity | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The `output` and `numbers` of `Rows`.

        It registers what is new, within a module's `capacity`, or raises and does not.
        """

    def include(self, other: Self) -> np.ndarray:
        """Register another model's targets. It returns where each of its outputs now is."""

    def select(self, outputs: np.ndarray, tasks: Sequence[Hashable] | None) -> np.ndarray:
        """Of all outputs, those that answer: with `tasks`, those of each row's own head."""


T = TypeVar("T", bound=Targets)


class Reader(Generic[T]):
    def __init__(
        self,
        columns: Columns,
        targets: T,
        module: Module | None,
        has_rows: bool = False,
        backbone: Backbone | None = None,
        types: ColumnTypes | None = None,
        attendance: Attendance | None = None,
    ) -> None:
        self.types, self.attendance = types or ColumnTypes(), attendance or Attendance()
        self.columns, self.targets, self.has_rows = columns, targets, has_rows
        self.module, self.is_fixed, self.backbone = module, module is not None, backbone

    def frozen(self) -> Self:
        """A copy to predict with, which the rows that this one reads later do not change."""
        twin = copy.copy(self)
        twin.columns, twin.targets = copy.copy(self.columns), copy.copy(self.targets)
        twin.targets.heads, twin.backbone = copy.copy(self.targets.heads), copy.copy(self.backbone)
        return twin

    @property
    def readings(self) -> dict[Hashable, Reading]:
        """Of the user's columns that have had a value."""
        columns = self.columns
        if self.backbone and not self.backbone.is_for_texts:
            columns = self.backbone.columns or Columns()
        names = columns.names[: columns.width * self.has_rows]
        return {n: self.types.known.get(n, NUMBERS) for n in names if not isinstance(n, Part)}

    @property
    def schema(self) -> Schema:
        kinds = {name: Kind(reading.kind).name.lower() for name, reading in self.readings.items()}
        return Schema(kinds, self.targets.KIND)

    @property
    def _is_for_rows(self) -> bool:
        """Whether a backbone reads whole rows, and not just a table's texts."""
        return self.backbone is not None and not self.backbone.is_for_texts

    @property
    def outputs(self) -> int:
        """That a prediction needs. With heads, one is left blank for a task that is not known."""
        return self.targets.outputs + bool(self.targets.heads.tasks)

    def members(self, task: Hashable) -> np.ndarray:
        """A task's answers by the outputs, with a mark on those that each is made of."""
        alone = np.where(np.eye(self.outputs, dtype=bool), 0.0, -np.inf)
        tasks = None if task is None else [task] * self.outputs
        return np.isfinite(self.targets.select(alone[None], tasks)[0]).T

    def read_row(self, x: Any, to_learn: bool = False) -> Table:
        if self.backbone:
            return self.read_rows([x], to_learn)
        return self.attendance.matched(tables.read_row(x), self.columns)

    def read_rows(self, X: Any, to_learn: bool = False) -> Table:
        if (backbone := self.backbone) and not self.has_rows:
            backbone.is_for_texts = bool(self.types.declared) or backbone.suits_texts_of(X)
        if backbone and not backbone.is_for_texts:
            return backbone.read(X, self.has_rows, to_learn)
        return self.attendance.matched(tables.read_rows(X), self.columns)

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
        self.types = self.types.including(other.types, self.columns, other.columns)
        self.attendance = Attendance(rows=max(self.attendance.rows, other.attendance.rows, 1))
        self.columns.include(other.columns)
        self.has_rows = True
        return self.targets.include(other.targets)

    def encode(
        self, table: Table, values: list[Any], weights: np.ndarray, tasks: Sequence[Hashable] | None
    ) -> Rows:
        """For a module, the rows must be `usable`."""
        self.check_tasks(tasks)
        columns, capacity = self.columns, self.module.capacity if self.module else None
        types, revisions = self.types, Revisions()
        attendance = self.attendance if self._is_for_rows else self.attendance.after(table)
        if not (self.is_fixed or self._is_for_rows):
            types, revisions = types.after(table, columns, expects_text=bool(self.backbone))
        table = self._parsed(table, revisions)
        changes = None
        if not (self.has_rows and columns.is_routine(table)):
            changes = columns.changes(table, self.is_fixed)
        y, numbers = self.targets.encode(values, tasks, capacity)  # the last step that may refuse
        self.types, self.attendance = types, attendance
        if changes:
            row_shape = columns.row_shape or table.row_shape
            columns.add(changes, row_shape or ((len(changes.names),) if self.module else None))
        if not self.has_rows:
            columns.dtype, self.has_rows = table.dtype, True
        return Rows(columns.arrange(table), y, weights, numbers)

    def to_predict(self, table: Table) -> Matrix:
        """Unknown columns are dropped."""
        absent = self.attendance.absent(table) if len(table.values) > 1 else []
        if absent and any(name in self.columns for name in table.names):
            problem = (
                f"X lacks {', '.join(map(repr, absent))}, which every row that was learned had: "
                "the answers may be poor"
            )
            warnings.warn(InputWarning(problem, column=absent[0]), stacklevel=5)
        return self.columns.to_predict(self._parsed(table, None), self.is_fixed)

    def warn_of_unseen(self, slots: list[int]) -> None:
        for name in (column_of(self.columns.names[slot]) for slot in slots):
            if self.types.known[name].kind == Kind.CATEGORY:
                problem = f"feature {name!r} has only levels that the model has not learned"
                warnings.warn(InputWarning(problem, column=name), stacklevel=5)

    def _parsed(self, table: Table, revisions: Revisions | None) -> Table:
        if self.is_fixed:
            return tables.only_numbers(table, self.columns)
        encode = partial(self.encode_texts, to_learn=revisions is not None)
        return parsed(table, self.types, revisions, self.columns, encode)

    def encode_texts(self, texts: list[str], to_learn: bool = False) -> Matrix:
        return self.backbone.embedded(texts, to_learn) if self.backbone else words.hashed(texts)

    def usable(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Those of these rows that can be learned."""
        if not (self.module and len(rows)):
            return rows
        table = table if len(rows) == len(table.values) else table.only(rows)
        table = tables.only_numbers(table, table.names)
        return rows[screened(self.module, self.columns, table, is_first=not self.has_rows)]

    def check_tasks(self, tasks: Sequence[Hashable] | None) -> None:
        if tasks is None and self.targets.heads.tasks:
            raise ValueError("the model has a head for each task, so every call needs task=")
        if tasks is not None and self.has_rows and not self.targets.heads.tasks:
            raise ValueError("the model has learned rows without a task, so it takes no task=")
