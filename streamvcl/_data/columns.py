"""Feature names to slots. Slots are given out in row order, so delivery cannot affect them."""

import math
import numbers
import re
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamvcl._data.tables import Table
from streamvcl._shared.rows import widen, zero_missing

MAX_FEATURES = 100_000


class Plan(NamedTuple):
    columns: np.ndarray  # of the table, for each slot; -1 where the table lacks the feature
    is_identity: bool
    is_complete: bool
    unknown: list[int]  # columns that have no slot


class Columns:
    """Methods that take `is_fixed` are told whether the network is a module, which cannot grow."""

    def __init__(
        self, names: Iterable[Hashable] = (), row_shape: tuple[int, ...] | None = None
    ) -> None:
        self.slots = {name: slot for slot, name in enumerate(names)}
        self.row_shape = row_shape  # of the first array, or a module's rows
        self._planned_for: object = None

    @property
    def names(self) -> list[Hashable]:
        return list(self.slots)

    def add(self, names: list[Hashable], row_shape: tuple[int, ...] | None) -> None:
        self.row_shape = row_shape
        for name in names:
            self.slots[name] = len(self.slots)

    def inputs(self, table: Table, is_fixed: bool) -> np.ndarray:
        """Rows to predict from. Unknown features are dropped, and missing values are 0."""
        if (x := self.routine(table)) is not None:
            return x
        self._check_shape(table, is_fixed)
        is_batch = len(table.values) > 1  # one row may well have only new words
        if is_batch and table.names and (mismatch := self._mismatch(table)):
            warnings.warn(mismatch, stacklevel=4)
        return zero_missing(self.arrange(table))

    def routine(self, table: Table) -> np.ndarray | None:
        """Most calls, in short: a dict's values by slot, if it has just the known features."""
        if table.is_complete and self.slots:
            plan = self._plan(table.names)
            if plan.is_complete and not plan.unknown:
                return table.values.take(plan.columns, 1)
        return None

    def arrange(self, table: Table) -> np.ndarray:
        """A copy of the values with a column per slot. Missing values stay NaN."""
        columns, is_identity, is_complete, _ = self._plan(table.names)
        if is_identity:
            return np.array(table.values, order="C")
        values = table.values if table.names else widen(table.values, 1)
        x = values.take(columns, axis=1)
        if not is_complete:
            x[:, columns < 0] = np.nan
        return x

    def new_names(self, table: Table, is_fixed: bool) -> list[Hashable]:
        """The features that these rows would add, in order. It raises if they cannot be added."""
        self._check_shape(table, is_fixed)
        new = self._plan(table.names).unknown
        if not new:
            return []
        if is_fixed and not self.slots:
            return sorted(table.names, key=_natural_order)  # fixed now, missing or not
        present = ~np.isnan(table.values[:, new])
        arrivals = zip(present.argmax(0).tolist(), new, present.any(0), strict=True)
        first_rows = {table.names[j]: row for row, j, exists in arrivals if exists}
        names = sorted(first_rows, key=lambda name: (first_rows[name], _natural_order(name)))
        if names and is_fixed:
            raise ValueError(
                f"feature {names[0]!r} is new, and a module cannot grow: give every feature in "
                "the first row (None if it is missing), or use the built-in network"
            )
        if len(self.slots) + len(names) > MAX_FEATURES:
            raise ValueError(
                f"feature {names[-1]!r} passes the limit of {MAX_FEATURES:,} features. Is an id "
                "being one-hot encoded? Drop it, or use preprocessing.FeatureHasher"
            )
        return names

    def _plan(self, names: Sequence[Hashable]) -> Plan:
        """Remembered, since one call's columns are nearly always the next one's."""
        key = names, len(self.slots)
        if key != self._planned_for:
            slots = np.array([self.slots.get(name, -1) for name in names], np.int64)
            columns = np.full(len(self.slots) + 1, -1)
            columns[slots] = np.arange(len(slots))
            columns = columns[:-1]
            is_identity = np.array_equal(slots, np.arange(len(columns)))
            unknown = np.flatnonzero(slots < 0).tolist()
            self._last_plan = Plan(columns, is_identity, bool((columns >= 0).all()), unknown)
            self._planned_for = key
        return self._last_plan

    def _check_shape(self, table: Table, is_fixed: bool) -> None:
        """An array's columns have no names, so it must agree with what came before."""
        shape, width = table.row_shape, len(table.names)
        if shape is None and (self.row_shape is None or width != math.prod(self.row_shape)):
            return
        if shape and self.row_shape and shape != self.row_shape:
            if is_fixed or width != math.prod(self.row_shape):
                raise ValueError(
                    f"X has rows of width {width} and shape {shape}, but the model learned from "
                    f"rows of shape {self.row_shape}"
                )
        elif shape and not self.row_shape and not self.slots.keys() <= set(table.names):
            raise ValueError(
                f"an array of width {width} does not match the {len(self.slots)} features "
                "that the model knows by name: pass a frame or dicts"
            )
        elif mismatch := self._mismatch(table):
            raise ValueError(
                f"{mismatch}. An array's columns are named 0, 1, ...: keep to arrays, or to names"
            )

    def _mismatch(self, table: Table) -> str | None:
        if self.slots and self.slots.keys().isdisjoint(table.names):
            return f"no column matches the model's features, such as {next(iter(self.slots))!r}"
        return None


def _natural_order(name: Hashable) -> tuple[int, object, str]:
    """Numbers first, then text with "x2" before "x10"."""
    if isinstance(name, numbers.Real):
        return 0, name, ""
    pieces = re.split(r"(\d+)", str(name))
    key = [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
    return 1, key, f"{name} {isinstance(name, str)}"
