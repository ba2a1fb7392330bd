"""Dicts, frames, arrays and tensors to checked numbers. Nothing here has state."""

import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import torch
from river.utils import dataframe

LARGEST = float(np.finfo(np.float32).max)
HEAVIEST = 1e12
FLOAT, FLOAT32 = frozenset([float]), np.dtype(np.float32)
PLAIN_LABELS = {int, str, bool}


class Table(NamedTuple):
    names: Sequence[Hashable]
    values: np.ndarray  # rows by names, float32, NaN where missing; may be the caller's memory
    row_shape: tuple[int, ...] | None = None  # of an array, whose columns are named by position
    is_complete: bool = False  # true if it is known that no value is missing


def read_row(x: Mapping[Hashable, Any]) -> Table:
    if not isinstance(x, (dict, Mapping)):
        raise TypeError(f"x must be a dict of features, not {type(x).__name__}")
    values = [*x.values()]
    is_plain = FLOAT.issuperset(map(type, values)) and math.hypot(*values) <= LARGEST  # not if NaN
    if not is_plain:
        values = [_number(name, value) for name, value in x.items()]
    return Table(tuple(x), np.array([values], FLOAT32), None, is_plain)


def read_rows(X: Any) -> Table:
    if (frame := as_frame(X)) is not None:
        return _read_frame(frame)
    if not isinstance(X, np.ndarray | torch.Tensor | list | tuple):
        raise TypeError(
            "X must be a pandas, polars or pyarrow frame, a NumPy array or a tensor, "
            f"not {type(X).__name__}"
        )
    array = _as_array(X)
    if array.ndim < 2:
        raise ValueError(f"X must have a row per example, but its shape is {array.shape}")
    names = range(math.prod(array.shape[1:]))
    return Table(names, _floats(names, array.reshape(len(array), len(names))), array.shape[1:])


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    try:
        return nw.from_native(X, eager_only=True) if nw.dependencies.is_into_dataframe(X) else None
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X has duplicate column names. {error}") from None


def read_label(y: Any, what: str = "label") -> Hashable:
    if type(y) in PLAIN_LABELS:
        return y
    is_wrapped = isinstance(y, np.ndarray | torch.Tensor) and not y.ndim
    if is_wrapped or isinstance(y, np.number | np.bool_ | np.str_):
        y = y.item()
    if not isinstance(y, Hashable) or isinstance(y, torch.Tensor):
        raise TypeError(f"a {what} must be one hashable value, not {y!r}")
    if _is_missing(y):
        raise ValueError(f"a {what} is missing ({y!r}): drop such rows")
    return y


def read_classes(classes: Iterable[Any]) -> list[Hashable]:
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list of labels, not {classes!r}")
    values = classes.tolist() if isinstance(classes, np.ndarray | torch.Tensor) else classes
    labels = list(dict.fromkeys(map(read_label, values)))
    return sorted(labels, key=repr) if isinstance(classes, Set) else labels  # sets have no order


def read_labels(y: Any, rows: int, name: str = "y", what: str = "label") -> list[Hashable]:
    labels = _column(y, name, rows)
    is_plain = set(map(type, labels)) <= PLAIN_LABELS
    return labels if is_plain else [read_label(label, what) for label in labels]


def read_tasks(task: Any, rows: int) -> list[Hashable] | None:
    """From one task for all rows, or one for each."""
    if task is None:
        return None
    if isinstance(task, tuple):
        raise TypeError("task is a tuple: pass one string or number, or a list with one per row")
    if isinstance(task, str) or np.ndim(task) == 0:
        return [read_label(task, "task")] * rows
    return read_labels(task, rows, "task", "task")


def read_weights(w: Any, rows: int) -> np.ndarray:
    if type(w) is float and 0 <= w <= HEAVIEST:
        return np.array([w] * rows, np.float32)
    is_single = np.ndim(w) == 0
    weights = [w.item() if hasattr(w, "item") else w] if is_single else _column(w, "w", rows)
    for weight in weights:
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) <= HEAVIEST:
            raise ValueError(f"a weight must be a non-negative number up to 1e12, not {weight!r}")
    return np.array(weights * rows if is_single else weights, np.float32)


def _column(values: Any, name: str, rows: int) -> list[Any]:
    if nw.dependencies.is_into_series(values):
        column = nw.from_native(values, series_only=True).to_list()
    elif isinstance(values, list | tuple | range):
        column = list(values)
    elif (array := _as_array(values)).ndim == 1:
        column = array.tolist()
    else:
        raise ValueError(f"{name} must hold one value per row, but its shape is {array.shape}")
    if len(column) != rows:
        raise ValueError(f"X and {name} differ in length: {rows} rows and {len(column)} values")
    return column


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().to_dense()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def _read_frame(frame: Any) -> Table:
    names = frame.columns
    if frame.implementation.is_pandas_like():
        # Asking narwhals for the schema would cost more than the rows themselves on wide frames.
        is_numeric = all(dtype.kind in "biuf" for dtype in frame.to_native().dtypes)
    else:
        is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.values())
    if is_numeric and names:
        return Table(names, _floats(names, dataframe.to_numpy(frame)))
    cells = np.empty(frame.shape, object)
    for j, column in enumerate(frame.iter_columns()):
        cells[:, j] = np.fromiter(column.to_list(), object, len(cells))
    return Table(names, _floats(names, cells))


def _floats(names: Sequence[Hashable], cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            values = cells.astype(np.float32, copy=False)
        if not np.isinf(values).any():
            return values
        cells = cells[np.isinf(values).any(1)]  # the slow way names the first of them
    rows = [[_number(name, cell) for name, cell in zip(names, row, strict=True)] for row in cells]
    return np.array(rows, np.float32).reshape(cells.shape)


def _number(name: Hashable, value: Any) -> float:
    is_number = isinstance(value, (float, int, numbers.Real, np.bool_, Decimal))
    if is_number and not isinstance(value, np.timedelta64):
        if value == value and abs(value) > LARGEST:
            raise ValueError(
                f"feature {name!r} is {value}, which is infinite or too large for float32: "
                "clip it, or pass None for a missing value"
            )
        return float(value)
    if _is_missing(value):
        return math.nan
    raise ValueError(
        f"feature {name!r} is {value!r}, a {type(value).__name__}, not a number: convert it "
        "(stream.iter_csv takes converters), or encode categories with preprocessing.OneHotEncoder"
    )


def _is_missing(value: Any) -> bool:
    pandas = nw.dependencies.get_pandas()
    if value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    return isinstance(value, float | Decimal) and math.isnan(value)
