"""Dicts, frames, arrays and sparse matrices to one form. Nothing here has state."""

import math
from collections.abc import Callable, Collection, Container, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import scipy.sparse
import torch
from river.utils import dataframe

from streamvcl._features import zeros
from streamvcl._features.cells import LARGEST, plain_number, refusal, rounded
from streamvcl._features.readings import each_once
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.rows import EXACT_FROM, Kind

FLOAT, NUMBERS, FLOAT32 = frozenset([float]), frozenset([float, int, bool]), np.dtype(np.float32)
FOR_TEXT = 'Give a text a column, as in {"text": "..."}'
ODD = 1.0  # stands for a cell that is no plain number, until its column's reading is applied
Written = Callable[[Any], Sequence[Any]]


class Table(NamedTuple):
    names: Sequence[Hashable]
    values: Matrix  # rows by names; may be the caller's memory
    odd: Collection[Hashable]  # the columns that have more than plain numbers
    written: Written  # a column's cells as they came, given its name
    row_shape: tuple[int, ...] | None = None  # of an array, whose columns are named by position
    coded: Collection[Hashable] = ()  # the columns whose dtype says that they are categories
    kinds: Mapping[Hashable, Kind] = {}  # once it is parsed, of those that are not plain numbers

    @property
    def dtype(self) -> str:
        """What torch would take an array's cells for: bytes, ids or real numbers."""
        given = (
            getattr(self.written(0), "dtype", FLOAT32) if self.row_shape and self.names else FLOAT32
        )
        return "uint8" if given == np.uint8 else "int64" if given.kind in "iu" else "float32"

    def only(self, rows: np.ndarray) -> Self:
        def written(name: Hashable) -> Any:
            cells = self.written(name)
            return cells[rows] if isinstance(cells, np.ndarray) else [cells[i] for i in rows]

        return self._replace(values=self.values[rows], written=written)


def read_row(x: Mapping[Hashable, Any]) -> Table:
    if not isinstance(x, (dict, Mapping)):
        advice = FOR_TEXT if isinstance(x, str) else "For a batch, call a method that ends in _many"
        raise TypeError(f"x must be a dict of features, not {type(x).__name__}. {advice}")
    values, odd = [*x.values()], []
    if not FLOAT.issuperset(map(type, values)) or not (size := math.hypot(*values)) <= LARGEST:
        size = 0
        for j, (name, value) in enumerate(x.items()):
            if type(value) not in NUMBERS or not -EXACT_FROM < value < EXACT_FROM:
                if (number := plain_number(name, value)) is None:
                    odd.append(name)
                values[j] = ODD if number is None else number
                size = max(size, abs(values[j]))
    row = np.array([values], FLOAT32) if size < EXACT_FROM else rounded(np.array([values], float))
    return Table(tuple(x), zeros.thinned(row), odd, lambda name: [x[name]])


def read_rows(X: Any) -> Table:
    if (frame := as_frame(X)) is not None:
        return _read_frame(frame)
    if isinstance(X, torch.Tensor) and X.layout != torch.strided and X.ndim == 2:
        cells = X.detach().cpu().to_sparse_coo().coalesce()
        X = scipy.sparse.coo_array((as_array(cells.values()), cells.indices().numpy()), X.shape)
    if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
        return _read_dicts(X)
    if not isinstance(X, np.ndarray | torch.Tensor | list | tuple) and not scipy.sparse.issparse(X):
        advice = "For one row, pass [x]" if isinstance(X, Mapping) else FOR_TEXT
        raise TypeError(
            "X must be a pandas, polars or pyarrow frame, a list of dicts, a NumPy array, a SciPy "
            f"sparse matrix or a tensor, not {type(X).__name__}. {advice}"
        )
    array: Any = X if scipy.sparse.issparse(X) else as_array(X)
    if array.ndim < 2:
        raise ValueError(f"X must have a row per example, but its shape is {array.shape}")
    rows, names = array.shape[0], range(math.prod(array.shape[1:]))
    flat = array.reshape(rows, len(names))
    if scipy.sparse.issparse(X):
        return _read_sparse(names, flat)._replace(row_shape=array.shape[1:])
    if flat.dtype.kind in "biuf":
        return Table(names, _numbers(names, flat), (), lambda j: flat[:, j], array.shape[1:])
    return _read_columns(names, list(flat.T), rows)._replace(row_shape=array.shape[1:])


def only_numbers(table: Table, read: Container[Hashable]) -> Table:
    """For a module, which raises unless the columns that it will `read` are plain numbers."""
    for name in filter(read.__contains__, table.odd):
        for cell in table.written(name):
            if plain_number(name, cell) is None:
                why = "and a module reads numbers alone: encode it, or use the built-in network"
                raise refusal(name, cell, why)
    return table


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    try:
        return nw.from_native(X, eager_only=True) if nw.dependencies.is_into_dataframe(X) else None
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has duplicate column names. {error}") from None


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().to_dense()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def _read_dicts(X: Sequence[Any]) -> Table:
    places: dict[Hashable, int] = {}
    tables = [read_row(x) for x in X]
    columns = [places.setdefault(name, len(places)) for table in tables for name in table.names]
    odd = {name for table in tables for name in table.odd}
    rows = np.repeat(np.arange(len(X)), [len(table.names) for table in tables])
    cells = np.concatenate([np.zeros((1, 0)), *(table.values for table in tables)], 1)[0]
    values = Sparse.of_cells(rows, np.array(columns, np.int64), cells, (len(X), len(places)))
    return Table(list(places), values, odd, lambda name: [x.get(name) for x in X])


def _read_sparse(names: range, X: Any) -> Table:
    cells = X.tocoo(copy=True)
    cells.sum_duplicates()
    _check_sizes(lambda at: int(cells.col[at]), cells.data)
    given = cells.row, cells.col, rounded(cells.data)
    values = zeros.of_cells(*given, X.shape[0], np.ones(len(names), bool))
    return Table(names, values, (), lambda j: cells.tocsc()[:, [j]].toarray()[:, 0])


def _read_frame(frame: Any) -> Table:
    names, native = frame.columns, frame.to_native()
    columns: Any
    if frame.implementation.is_pandas_like():
        # Asking narwhals for the schema would cost more than the rows themselves on wide frames.
        dtypes = list(native.dtypes)
        is_number = [d.kind in "biuf" and not hasattr(d, "fill_value") for d in dtypes]
        is_coded = [str(dtype).startswith(("category", "dictionary")) for dtype in dtypes]
        columns = (_of_pandas(column) for _, column in native.items())
    else:
        dtypes = frame.schema.dtypes()
        is_number = [dtype.is_float() or dtype.is_integer() for dtype in dtypes]
        is_coded = [dtype in (nw.Categorical, nw.Enum) for dtype in dtypes]
        columns = map(_of_narwhals, frame.iter_columns())
    coded = [name for name, is_so in zip(names, is_coded, strict=True) if is_so]
    if all(is_number) and names:
        values = _numbers(names, dataframe.to_numpy(frame))
        return Table(names, values, (), lambda name: frame.get_column(name).to_list())
    table = _read_columns(names, list(columns), len(frame))
    return table._replace(odd={*table.odd, *coded}, coded=coded)


def _of_pandas(column: Any) -> Any:
    if str(column.dtype).startswith("datetime64"):
        return column.dt.tz_localize(None).to_numpy()
    is_an_array = column.dtype.kind in "biuf" or hasattr(column.dtype, "fill_value")
    return column.array if is_an_array else column.tolist()


def _of_narwhals(column: Any) -> Any:
    if column.dtype == nw.Datetime:
        return column.dt.replace_time_zone(None).to_numpy()
    is_exact = column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count())
    return column.to_numpy() if is_exact else column.to_list()


def _read_columns(names: Sequence[Hashable], columns: list[Any], count: int) -> Table:
    """Each is a list or an array. One of pandas' sparse arrays is read without its zeros."""
    numbers, odd, is_sparse = [], [], []
    for name, column in zip(names, columns, strict=True):
        fill = getattr(column, "fill_value", None)
        is_sparse.append(hasattr(column, "sp_index") and (fill != fill or fill == 0))
        values, is_odd = _read_column(name, column.sp_values if is_sparse[-1] else column)
        numbers.append(values)
        odd += [name] * is_odd
    if any(is_sparse):
        pairs = [*zip(columns, is_sparse, strict=True)]
        rows = [column.sp_index.indices if is_so else np.arange(count) for column, is_so in pairs]
        places = np.repeat(np.arange(len(names)), [*map(len, rows)])
        omits_zeros = np.array([is_so and column.fill_value == 0 for column, is_so in pairs])
        given = np.concatenate(rows), places, rounded(np.concatenate(numbers, dtype=float))
        matrix: Matrix = zeros.of_cells(*given, count, omits_zeros)
    else:
        by_column = np.array(numbers, float).reshape(len(names), count)
        matrix = zeros.thinned(rounded(by_column.T.copy()))
    return Table(names, matrix, odd, lambda name: columns[names.index(name)])


def _read_column(name: Hashable, cells: Any) -> tuple[np.ndarray, bool]:
    """Its numbers, and whether it is odd."""
    kind = getattr(cells, "dtype", np.dtype(object)).kind
    if kind in "biuf":
        if not isinstance(cells, np.ndarray):
            cells = cells.to_numpy(float, na_value=np.nan)
        _check_sizes(lambda at: name, cells)
        return cells, False
    if kind == "M" and isinstance(cells, np.ndarray):
        return np.where(np.isnat(cells), np.nan, ODD), not np.isnat(cells).all()
    numbers = each_once(partial(plain_number, name), cells)
    return np.array([ODD if each is None else each for each in numbers], float), None in numbers


def _numbers(names: Sequence[Hashable], cells: np.ndarray) -> np.ndarray:
    _check_sizes(lambda at: names[at % len(names)], cells)
    return zeros.thinned(rounded(cells))


def _check_sizes(name_at: Callable[[int], Hashable], cells: np.ndarray) -> None:
    if cells.dtype.kind == "f" and cells.size:
        ends = np.fmin.reduce(cells, None), np.fmax.reduce(cells, None)
        if max(map(abs, map(float, ends))) > LARGEST:
            at = int(np.argmax(np.abs(cells, dtype=float) > LARGEST))
            plain_number(name_at(at), float(cells.flat[at]))  # which raises
