"""Matrices whose cells may be missing: an array that has NaN there, or `Sparse`, which omits them.

Both forms hold the same, and whatever reads them gives the same result for either.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamvcl._shared.compiled import compiled

NARROW = 256  # columns that are never worth storing sparsely
DENSE_SHARE = 1 / 8


@dataclass(slots=True)
class Sparse:
    """Compressed rows. SciPy's take longer to construct than a row takes to learn."""

    starts: np.ndarray  # int64: where each row's values begin, and where the last one's end
    columns: np.ndarray  # int32; those of raw rows ascend within each
    values: np.ndarray
    width: int

    @classmethod
    def of_cells(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        order = np.argsort(rows.astype(np.int64) * shape[1] + columns, kind="stable")
        order = order[~np.isnan(values[order])]
        starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
        return cls(starts, columns[order].astype(np.int32), values[order].astype(float), shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def rows(self) -> np.ndarray:
        """Of each value."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        if isinstance(rows, slice) and rows.step is None:
            first, end, _ = rows.indices(len(self))
            starts = self.starts[first : max(first, end) + 1]
            part = slice(starts[0], starts[-1])
            return type(self)(starts - starts[0], self.columns[part], self.values[part], self.width)
        firsts = self.starts[:-1][rows]
        counts = self.starts[1:][rows] - firsts
        starts = np.concatenate([[0], counts.cumsum()])
        at = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)
        return type(self)(starts, self.columns[at], self.values[at], self.width)


Matrix = np.ndarray | Sparse
Lines = tuple[np.ndarray, np.ndarray, np.ndarray]
_NO_STARTS, _NO_COLUMNS = np.zeros(0, np.int64), np.zeros(0, np.int32)


def cells(x: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, column and value of each cell that is present, row by row."""
    if isinstance(x, Sparse):
        return x.rows, x.columns, x.values
    rows, columns = np.nonzero(~np.isnan(x))
    return rows, columns, x[rows, columns]


def counts(x: Matrix) -> np.ndarray:
    """How many values each column has."""
    if isinstance(x, Sparse):
        return np.bincount(x.columns, minlength=x.width)
    return _counts(np.ascontiguousarray(x))


@compiled
def _counts(x: np.ndarray) -> np.ndarray:
    counts = np.zeros(x.shape[1], np.int64)
    for i in range(len(x)):
        for j in range(x.shape[1]):
            counts[j] += x[i, j] == x[i, j]
    return counts


def nbytes(x: Matrix) -> int:
    return x.columns.nbytes + x.values.nbytes if isinstance(x, Sparse) else x.nbytes


def dense(x: Matrix, missing: float = np.nan) -> np.ndarray:
    if not isinstance(x, Sparse):
        return x
    array = np.full(x.shape, missing, x.values.dtype)
    array[x.rows, x.columns] = x.values
    return array


def sparse(x: Matrix) -> Sparse:
    return x if isinstance(x, Sparse) else Sparse.of_cells(*cells(x), (len(x), x.shape[1]))


def is_mostly_missing(values: int, rows: int, width: int) -> bool:
    return width > NARROW and values < DENSE_SHARE * rows * width


def packed(x: Matrix) -> Matrix:
    """In the smallest form that loses nothing, whichever it came in."""
    if x.shape[1] > NARROW:
        values = len(x.values) if isinstance(x, Sparse) else counts(x).sum()
        if is_mostly_missing(int(values), *x.shape):
            return sparse(x)
    x = dense(x)
    single = x.astype(np.float32, copy=False)
    return single if single is x or np.array_equal(single, x, equal_nan=True) else x


def picked(x: Matrix, columns: np.ndarray) -> np.ndarray:
    """Some columns, as an array of float64. Those past its width are missing."""
    if not isinstance(x, Sparse):
        with suppress(IndexError):
            return x.take(columns, 1).astype(float, copy=False)  # most calls, in short
    result, has = np.full((len(x), len(columns)), np.nan), columns < x.shape[1]
    if not isinstance(x, Sparse):
        result[:, has] = x[:, columns[has]]
        return result
    places = np.full(x.width, -1)
    places[columns[has]] = np.flatnonzero(has)
    kept = places[x.columns] >= 0
    result[x.rows[kept], places[x.columns[kept]]] = x.values[kept]
    result[:, has] = result[:, places[columns[has]]]  # one may be asked for twice
    return result


def with_width(x: Matrix, width: int) -> Matrix:
    """Cut, or padded with missing cells."""
    if x.shape[1] == width:
        return x
    if not isinstance(x, Sparse):
        result = np.full((len(x), width), np.nan, x.dtype)
        result[:, : x.shape[1]] = x[:, :width]
        return result
    if width > x.width:
        return Sparse(x.starts, x.columns, x.values, width)
    kept = x.columns < width
    return Sparse(np.append(0, kept.cumsum())[x.starts], x.columns[kept], x.values[kept], width)


def plus_columns(x: Sparse, columns: np.ndarray, values: np.ndarray) -> Sparse:
    """With a value in each row for each of these columns, which it lacks."""
    ends = np.repeat(x.starts[1:], len(columns))
    return Sparse(
        x.starts + len(columns) * np.arange(len(x) + 1),
        np.insert(x.columns, ends, np.tile(columns, len(x))),
        np.insert(x.values, ends, values.ravel()),
        x.width,
    )


def stack(blocks: Sequence[Matrix]) -> Matrix:
    """A copy, as wide as the widest."""
    width = max(widths := [block.shape[1] for block in blocks])
    if Sparse not in map(type, blocks):
        even = blocks if min(widths) == width else [with_width(block, width) for block in blocks]
        return np.concatenate(even)  # type: ignore[arg-type]
    parts, starts, end = [*map(sparse, blocks)], [np.zeros(1, np.int64)], 0
    for part in parts:
        starts.append(part.starts[1:] + end)
        end += len(part.values)
    columns, values = [part.columns for part in parts], [part.values for part in parts]
    return Sparse(np.concatenate(starts), np.concatenate(columns), np.concatenate(values), width)


def lines(x: Matrix, dtype: type) -> Lines:
    """For compiled loops: starts, columns and values, of which an array needs only the last."""
    if isinstance(x, Sparse):
        return x.starts, x.columns, x.values.astype(dtype, copy=False)[None]
    return _NO_STARTS, _NO_COLUMNS, x.astype(dtype, "C", copy=False)
