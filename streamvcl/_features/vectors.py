"""What comes once for each row: labels, numbers, tasks and weights. Nothing here has state."""

import math
import numbers
from collections.abc import Hashable, Iterable, Set
from typing import Any

import narwhals as nw
import numpy as np
import torch

from streamvcl._features import cells
from streamvcl._features.tables import as_array, as_frame
from streamvcl._shared.errors import InputError, Remedy

HEAVIEST = 1e12
PLAIN_LABELS = {int, str, bool}


def read_label(y: Any, what: str = "label") -> Hashable:
    if type(y) in PLAIN_LABELS:
        return y
    is_wrapped = isinstance(y, np.ndarray | torch.Tensor) and not y.ndim
    if is_wrapped or isinstance(y, np.number | np.bool_ | np.str_):
        y = y.item()
    if not isinstance(y, Hashable) or isinstance(y, torch.Tensor):
        raise TypeError(f"a {what} must be one hashable value, not {y!r}")
    if cells.is_missing(y):
        raise ValueError(f"a {what} is missing ({y!r}): drop such rows")
    return y


def read_number(y: Any) -> float:
    if type(y) is float and abs(y) <= cells.LARGEST:  # most calls, in short
        return y
    if not isinstance(y, np.timedelta64):  # as a label, one in nanoseconds becomes their count
        y = read_label(y, "target")
    try:
        number = cells.plain_number("", y)
    except ValueError:
        number = None
    if number is not None and math.isnan(number):
        raise ValueError(f"a target is missing ({y!r}): drop such rows")
    if number is None:
        problem = f"a target must be a finite number within +-{cells.LARGEST:.1e}, not {y!r}"
        raise InputError(problem, Remedy.DROP_ROW, Remedy.CLASSIFIER, value=y)
    return number


def read_numbers(y: Any, rows: int) -> list[float]:
    if isinstance(y, np.ndarray) and y.dtype.kind == "m":
        y = y / np.timedelta64(1, "s")
    return [*map(read_number, _column(y, "y", rows))]


def read_classes(classes: Iterable[Any]) -> list[Hashable]:
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise ValueError(f"classes must be a list of labels, not {classes!r}")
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
    """From a series, list or array, or a table of one column."""
    if (frame := as_frame(values)) is not None and len(frame.columns) == 1:
        column = next(frame.iter_columns()).to_list()
    elif nw.dependencies.is_into_series(values):
        column = nw.from_native(values, series_only=True).to_list()
    elif isinstance(values, list | tuple | range):
        column = [item[0] if type(item) is list and len(item) == 1 else item for item in values]
    elif (array := as_array(values)).ndim and array.shape[1:] in ((), (1,)):
        column = array.ravel().tolist()
    else:
        raise ValueError(f"{name} must hold one value per row, but its shape is {array.shape}")
    if len(column) != rows:
        raise ValueError(f"X and {name} differ in length: {rows} rows and {len(column)} values")
    return column
