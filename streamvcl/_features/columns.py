"""Feature names to slots. Slots are given out in row order, so delivery cannot affect them."""

import math
import numbers
import re
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.tables import Table
from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.rows import Kind, Part

MAX_FEATURES = 100_000


class Placement(NamedTuple):
    """Where a table's columns go."""

    slots: np.ndarray  # of each column; -1 if it has none
    unknown: np.ndarray  # those columns
    known: np.ndarray  # the others, in the order of their slots
    is_identity: bool


class Changes(NamedTuple):
    """What learning some rows would add."""

    names: list[Hashable]
    kinds: Mapping[Hashable, Kind] = {}  # of those that are neither numbers nor parts of texts
    is_past_limit: bool = False


class Columns:
    """Methods that take `is_fixed` are told whether the network is a module, which cannot grow.

    Slots are only added, and all else is replaced. So a shallow copy goes on predicting from its
    own `width` of them, while another thread learns.
    """

    def __init__(
        self,
        names: Iterable[Hashable] = (),
        row_shape: tuple[int, ...] | None = None,
        unusual: Iterable[tuple[Hashable, int]] = (),
        dtype: str = "float32",
    ) -> None:
        self.dtype = dtype  # of the first rows
        self.slots: dict[Hashable, int] = {}
        self.names: list[Hashable] = []  # of each slot
        self.kinds: list[Kind] = []  # likewise
        self._placed: tuple[object, Placement] | None = None
        self._has_warned = False
        self.add(Changes(list(names), {name: Kind(kind) for name, kind in unusual}), row_shape)

    @property
    def unusual(self) -> list[tuple[Hashable, int]]:
        """The categories and the times."""
        kinds = zip(self.names[: self.width], self.kinds, strict=False)
        return [(name, int(kind)) for name, kind in kinds if kind in (Kind.CATEGORY, Kind.TIME)]

    def __contains__(self, name: object) -> bool:
        return self.slots.get(name, self.width) < self.width

    def kind_of(self, name: Hashable) -> Kind | None:
        slot = self.slots.get(name, self.width)
        return self.kinds[slot] if slot < self.width else None

    def add(self, changes: Changes, row_shape: tuple[int, ...] | None) -> None:
        self.row_shape = row_shape  # of the first array, or a module's rows
        for name in changes.names:
            is_a_term = isinstance(name, Part) and isinstance(name.part, int)
            self.kinds.append(changes.kinds.get(name, Kind.TEXT if is_a_term else Kind.NUMBER))
            self.slots[name] = len(self.slots)
            self.names.append(name)
        self.width = len(self.slots)
        if changes.is_past_limit and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"the model has reached its limit of {MAX_FEATURES:,} features, and ignores new "
                "ones. If an id is being one-hot encoded, pass it as it is",
                stacklevel=5,
            )

    def include(self, other: Self) -> None:
        """Add another model's features."""
        shapes = [shape for shape in (self.row_shape, other.row_shape) if shape]
        if len({*map(math.prod, shapes)}) > 1:
            raise ValueError(
                f"they learned from arrays with rows of shapes {shapes[0]} and {shapes[1]}"
            )
        kinds = self._named_here(other)
        names = [name for name in kinds if name not in self.slots]
        if len(self.slots) + len(names) > MAX_FEATURES:
            raise ValueError(f"together they pass the limit of {MAX_FEATURES:,} features")
        self.add(Changes(names, kinds), self.row_shape or other.row_shape)

    def slots_of(self, other: Self) -> np.ndarray:
        """Where the features of a model that it includes now are."""
        return np.array([self.slots[name] for name in self._named_here(other)], np.int64)

    def _named_here(self, other: Self) -> dict[Hashable, Kind]:
        """A column that began as another type here is a `Part`."""
        return {
            name if self.kind_of(name) in (None, kind) else Part(name, kind.name): kind
            for name, kind in zip(other.names, other.kinds, strict=True)
        }

    def as_presented(self, slots: int) -> tuple[np.ndarray, tuple[int, ...]]:
        """How the first `slots` lie in a user's row: each cell's slot or -1, and the row's shape.

        Cells keep their places in an array, and named ones come in the order of their names.
        """
        known = dict(zip(self.names, range(slots), strict=False))
        cells = range(math.prod(self.row_shape or [0]))
        if self.row_shape and all(name in cells for name in known):
            return np.array([known.get(cell, -1) for cell in cells]), self.row_shape
        order = [known[name] for name in sorted(known, key=_natural_order)]
        return np.array(order, np.int64), (len(order),)

    def to_predict(self, table: Table, is_fixed: bool) -> Matrix:
        """Rows to predict from. Unknown features are dropped."""
        if table.row_shape or self.row_shape:
            self._check_shape(table, is_fixed)
        is_batch = len(table.values) > 1  # one row may well have only new words
        if is_batch and table.names and (mismatch := self._mismatch(table)):
            warnings.warn(mismatch, stacklevel=6)
        return self.arrange(table)

    def is_routine(self, table: Table) -> bool:
        """Most calls: a dict with nothing new in it."""
        is_a_row = not table.row_shape and len(table.values) == 1
        return is_a_row and not len(self._placement(table.names).unknown)

    def arrange(self, table: Table) -> Matrix:
        """A copy of the values, with a column for each slot."""
        values, width = table.values, self.width
        if isinstance(values, Sparse):
            used, of_values = np.unique(values.columns, return_inverse=True)
            slots = self._placement([table.names[j] for j in used.tolist()]).slots[of_values]
            given = values.rows, slots, np.where(slots < 0, np.nan, values.values)
            return matrices.packed(Sparse.of_cells(*given, (len(values), width)))
        slots, _, known, is_identity = self._placement(table.names)
        x = np.array(values, order="C") if is_identity else values.take(known, 1)
        if len(known) == width:
            return x
        if len(x) == 1 and matrices.is_mostly_missing(len(known), 1, width):  # a text, in short
            known = known[x[0] == x[0]]
            starts = np.array([0, len(known)])
            return Sparse(starts, slots[known], values[0][known].astype(float), width)
        rows, columns, present = matrices.cells(x)
        given = rows, slots[known][columns], present
        return matrices.packed(Sparse.of_cells(*given, (len(x), width)))

    def changes(self, table: Table, is_fixed: bool) -> Changes:
        """It raises if the rows cannot be added."""
        self._check_shape(table, is_fixed)
        is_first = is_fixed and not self.slots  # then they are fixed now, missing or not
        names = sorted(table.names, key=_natural_order) if is_first else self._arrivals(table)
        if names and is_fixed and not is_first:
            raise ValueError(
                f"feature {names[0]!r} is new, and a module cannot grow: give every feature in "
                "the first row (None if it is missing), or use the built-in network"
            )
        room = MAX_FEATURES - len(self.slots)
        is_an_image = table.row_shape and not isinstance(table.values, Sparse)
        if len(names) > room and (is_fixed or is_an_image):
            raise ValueError(f"X has rows of more than the limit of {MAX_FEATURES:,} features")
        return Changes(names[:room], table.kinds, len(names) > room)

    def _arrivals(self, table: Table) -> list[Hashable]:
        """The new features, in the order of their first values."""
        if isinstance(table.values, Sparse):
            columns, firsts = np.unique(table.values.columns, return_index=True)
            rows = table.values.rows[firsts]
        elif len(table.values) == 1:  # most calls, in short
            row = zip(table.names, table.values[0].tolist(), strict=True)
            new = [name for name, value in row if value == value and name not in self.slots]
            return sorted(new, key=_natural_order) if len(new) > 1 else new
        else:
            columns = self._placement(table.names).unknown
            is_present = ~np.isnan(table.values[:, columns])
            exists = is_present.any(0)
            columns, rows = columns[exists], is_present.argmax(0)[exists]
        first_rows = dict(zip(map(table.names.__getitem__, columns), rows.tolist(), strict=True))
        new = [name for name in first_rows if name not in self.slots]
        return sorted(new, key=lambda name: (first_rows[name], _natural_order(name)))

    def _placement(self, names: Sequence[Hashable]) -> Placement:
        """Remembered, since one call's columns are nearly always the next one's."""
        key, placed = (names, width := self.width), self._placed
        if placed is None or placed[0] != key:
            listed = [s if (s := self.slots.get(name, -1)) < width else -1 for name in names]
            slots, unknown = np.array(listed, np.int32), listed.count(-1)
            order, is_identity = slots.argsort(), not unknown and listed == sorted(listed)
            placed = key, Placement(slots, order[:unknown], order[unknown:], is_identity)
            self._placed = placed
        return placed[1]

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
        elif shape and not self.row_shape and not self._are_among(table.names):
            raise ValueError(
                f"the model knows its {self.width} features by name, and an array of width "
                f"{width} has no names: pass a frame or dicts"
            )
        elif not (shape and self.row_shape) and (mismatch := self._mismatch(table)):
            raise ValueError(
                f"{mismatch}. An array's columns are named 0, 1, ...: keep to arrays, or to names"
            )

    def _are_among(self, names: Sequence[Hashable]) -> bool:
        return all(name in names for name in self.names[: self.width])

    def _mismatch(self, table: Table) -> str | None:
        if self.width and self.slots.keys().isdisjoint(table.names):
            return f"no column matches the model's features, such as {self.names[0]!r}"
        return None


def _natural_order(name: Hashable) -> tuple[int, object, str]:
    """Numbers first, then text with "x2" before "x10", then the parts of columns."""
    if isinstance(name, numbers.Real):
        return 0, name, ""
    if isinstance(name, Part):
        return 2, [str(name.column), str(name.part)], ""
    pieces = re.split(r"(\d+)", str(name))
    key = [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
    return 1, key, f"{name} {isinstance(name, str)}"
