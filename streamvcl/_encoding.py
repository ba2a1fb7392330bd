"""Feature names to slots and labels to positions. A refused batch changes neither."""

import math
import numbers
import re
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamvcl._heads import Heads, Output
from streamvcl._module import ModuleNetwork
from streamvcl._rows import Rows, widen, zero_missing
from streamvcl._tables import Table

MAX_FEATURES = 100_000
MAX_CLASSES = 4096
MAX_FRACTIONAL_CLASSES = 100


class Plan(NamedTuple):
    columns: np.ndarray  # of the table, for each slot; -1 where the table lacks the feature
    is_identity: bool
    is_complete: bool
    unknown: list[int]  # columns that have no slot


class Encoding:
    """Slots and positions are given out in row order, so delivery cannot affect them."""

    def __init__(self, module: ModuleNetwork | None, heads: Heads) -> None:
        self.module, self.heads = module, heads
        self.has_rows = False
        self.features: dict[Hashable, int] = {}
        self.classes: dict[Hashable, int] = {}
        self.row_shape: tuple[int, ...] | None = None  # of the first array, or a module's rows
        self.module_outputs: int | None = None
        self._planned_for: object = None

    def encode(
        self,
        table: Table,
        labels: Sequence[Hashable],
        weights: np.ndarray,
        tasks: Sequence[Hashable] | None,
    ) -> Rows:
        """Register what is new, or raise and register nothing. Missing values stay NaN."""
        self.check_tasks(tasks)
        self._check_shape(table)
        is_routine = len(labels) == 1 and labels[0] in self.classes and self.has_rows
        if is_routine and tasks is None and not self._plan(table.names).unknown:
            self.row_shape = self.row_shape or table.row_shape
            return Rows(self._arrange(table), np.array([self.classes[labels[0]]]), weights)
        features = self._new_features(table)
        classes = [label for label in dict.fromkeys(labels) if label not in self.classes]
        row_shape, outputs = self.row_shape or table.row_shape, self.module_outputs
        if self.module and outputs is None:
            row_shape = row_shape or (len(features),)
            outputs = self.module.count_outputs(row_shape)
        self._check_classes(classes, outputs)
        positions = self.classes
        if classes:
            positions = positions | {label: i for i, label in enumerate(classes, len(positions))}
        y = [positions[label] for label in labels]
        if tasks is not None:
            self._add_outputs(self.heads.missing(tasks, y), outputs)
            y = [self.heads.outputs[output] for output in zip(tasks, y, strict=True)]

        self.row_shape, self.module_outputs, self.has_rows = row_shape, outputs, True
        self.classes = positions
        _append(self.features, features)
        return Rows(self._arrange(table), np.array(y, np.int64), weights)

    def check_tasks(self, tasks: Sequence[Hashable] | None) -> None:
        if tasks is None and self.heads.tasks:
            raise ValueError("the model has a head for each task, so every call needs task=")
        if tasks is not None and self.has_rows and not self.heads.tasks:
            raise ValueError("the model has learned rows without a task, so it takes no task=")

    def declare(self, classes: Sequence[Hashable]) -> None:
        self._check_classes(classes, None)
        _append(self.classes, dict.fromkeys(classes))

    def inputs(self, table: Table) -> np.ndarray:
        """Rows to predict from. Unknown features are dropped, and missing values are 0."""
        self._check_shape(table)
        if table.is_complete and self._plan(table.names).is_identity:
            return table.values
        is_batch = len(table.values) > 1  # one row may well have only new words
        if (
            is_batch
            and self.features
            and table.names
            and self.features.keys().isdisjoint(table.names)
        ):
            warnings.warn(
                f"no column matches the model's features, such as {next(iter(self.features))!r}",
                stacklevel=4,
            )
        return zero_missing(self._arrange(table))

    def state(self) -> dict[str, Any]:
        return {
            "features": list(self.features),
            "classes": list(self.classes),
            "heads": list(self.heads.outputs),
            "has_rows": self.has_rows,
            "row_shape": self.row_shape,
            "module": dict(self.module.module.state_dict()) if self.module else None,
        }

    def restore(
        self,
        features: list[Hashable],
        classes: list[Hashable],
        heads: list[Output],
        has_rows: bool,
        row_shape: tuple[int, ...] | None,
        module: dict[str, Any],
    ) -> None:
        _append(self.features, features)
        _append(self.classes, classes)
        self.heads.add(heads)
        self.row_shape, self.has_rows = row_shape, has_rows
        if self.module:
            self.module.restore(module)
            self.module_outputs = self.module.count_outputs(row_shape) if row_shape else None

    def _arrange(self, table: Table) -> np.ndarray:
        """A copy of the values with a column per slot."""
        columns, is_identity, is_complete, _ = self._plan(table.names)
        if is_identity:
            return np.array(table.values, order="C")
        values = table.values if table.names else widen(table.values, 1)
        x = values.take(columns, axis=1)
        if not is_complete:
            x[:, columns < 0] = np.nan
        return x

    def _plan(self, names: Sequence[Hashable]) -> Plan:
        """Remembered, since one call's columns are nearly always the next one's."""
        key = names, len(self.features)
        if key != self._planned_for:
            slots = np.array([self.features.get(name, -1) for name in names], np.int64)
            columns = np.full(len(self.features) + 1, -1)
            columns[slots] = np.arange(len(slots))
            columns = columns[:-1]
            is_identity = np.array_equal(slots, np.arange(len(columns)))
            unknown = np.flatnonzero(slots < 0).tolist()
            self._last_plan = Plan(columns, is_identity, bool((columns >= 0).all()), unknown)
            self._planned_for = key
        return self._last_plan

    def _new_features(self, table: Table) -> list[Hashable]:
        new = self._plan(table.names).unknown
        if not new:
            return []
        if self.module and not self.features:
            return sorted(table.names, key=_natural_order)  # fixed now, missing or not
        present = ~np.isnan(table.values[:, new])
        arrivals = zip(present.argmax(0).tolist(), new, present.any(0), strict=True)
        first_rows = {table.names[j]: row for row, j, exists in arrivals if exists}
        names = sorted(first_rows, key=lambda name: (first_rows[name], _natural_order(name)))
        if names and self.module:
            raise ValueError(
                f"feature {names[0]!r} is new, and a module cannot grow: give every feature in "
                "the first row (None if it is missing), or use the built-in network"
            )
        if len(self.features) + len(names) > MAX_FEATURES:
            raise ValueError(
                f"feature {names[-1]!r} passes the limit of {MAX_FEATURES:,} features. Is an id "
                "being one-hot encoded? Drop it, or use preprocessing.FeatureHasher"
            )
        return names

    def _check_shape(self, table: Table) -> None:
        """An array's columns have no names, so it must agree with what came before."""
        shape, width = table.row_shape, len(table.names)
        if shape is None and (self.row_shape is None or width != math.prod(self.row_shape)):
            return
        if shape and self.row_shape and shape != self.row_shape:
            if self.module or width != math.prod(self.row_shape):
                raise ValueError(
                    f"X has rows of width {width} and shape {shape}, but the model learned from "
                    f"rows of shape {self.row_shape}"
                )
        elif shape and not self.row_shape and not self.features.keys() <= set(table.names):
            raise ValueError(
                f"an array of width {width} does not match the {len(self.features)} features "
                "that the model knows by name: pass a frame or dicts"
            )
        elif self.features and self.features.keys().isdisjoint(table.names):
            raise ValueError(
                f"no column matches the model's features, such as {next(iter(self.features))!r}. "
                "An array's columns are named 0, 1, ...: keep to arrays, or to names"
            )

    def _add_outputs(self, new: list[Output], module_outputs: int | None) -> None:
        count, limit = len(self.heads.outputs) + len(new), module_outputs or MAX_CLASSES
        if count > limit:
            raise ValueError(
                f"task {new[-1][0]!r} brings the heads to {count:,} outputs, one for each class "
                f"of each task, but the network's limit is {limit:,}"
            )
        self.heads.add(new)

    def _check_classes(self, new: Sequence[Hashable], outputs: int | None) -> None:
        count = len(self.classes) + len(new)
        if outputs is not None and count > outputs:
            raise ValueError(
                f"label {[*self.classes, *new][outputs]!r} makes {outputs + 1} classes, but the "
                f"network has {outputs} outputs and a module cannot grow"
            )
        if count > MAX_CLASSES:
            raise ValueError(
                f"label {new[-1]!r} passes the limit of {MAX_CLASSES:,} classes. "
                "Is the label an id or a continuous target?"
            )
        if any(map(_is_fractional, new)) and (
            sum(map(_is_fractional, [*self.classes, *new])) > MAX_FRACTIONAL_CLASSES
        ):
            raise ValueError(
                f"label {new[-1]!r} passes the limit of {MAX_FRACTIONAL_CLASSES} classes that are "
                "fractional numbers. A continuous target needs a regressor"
            )


def _append(positions: dict[Hashable, int], new: Iterable[Hashable]) -> None:
    for key in new:
        positions[key] = len(positions)


def _is_fractional(label: Hashable) -> bool:
    return isinstance(label, float) and not label.is_integer()


def _natural_order(name: Hashable) -> tuple[int, object, str]:
    """Numbers first, then text with "x2" before "x10"."""
    if isinstance(name, numbers.Real):
        return 0, name, ""
    pieces = re.split(r"(\d+)", str(name))
    key = [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
    return 1, key, f"{name} {isinstance(name, str)}"
