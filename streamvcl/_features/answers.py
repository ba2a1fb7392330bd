"""Predictions in the container that the rows came in."""

from collections.abc import Hashable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
from river.utils import dataframe

from streamvcl._features.tables import as_frame


def label_array(labels: list[Hashable]) -> np.ndarray:
    """NumPy would turn mixed labels into strings, or True into 1."""
    if set(map(type, labels)) in ({bool}, {int}, {float}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def as_probability_frame(probabilities: np.ndarray, labels: list[Hashable], X: Any) -> Any:
    frame: Any = as_frame(X)
    if frame is None:
        return probabilities
    if frame.implementation.is_pandas_like():
        return dataframe.to_native_frame(probabilities, like=frame, columns=labels)
    if len(set(map(str, labels))) < len(labels):
        raise ValueError(
            f"{frame.implementation} names columns with strings, and some of the labels {labels} "
            "read alike: use predict_proba with classes_"
        )
    return dataframe.to_native_frame(dict(zip(labels, probabilities.T, strict=True)), like=frame)


def as_records(values: np.ndarray, names: list[Hashable], X: Any) -> Any:
    """Rows by named columns. Dicts give dicts."""
    if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
        return [dict(zip(names, row, strict=True)) for row in values.tolist()]
    frame: Any = as_frame(X)
    return values if frame is None else dataframe.to_native_frame(values, like=frame, columns=names)


def as_column(values: np.ndarray, X: Any) -> Any:
    frame: Any = as_frame(X)
    if frame is None:
        return values
    name = None if frame.implementation.is_pandas_like() else ""
    return dataframe.to_native_series(values, name=name, like=frame)


def as_label_column(probabilities: np.ndarray, labels: list[Hashable], X: Any) -> Any:
    if labels:
        best = label_array(labels)[probabilities.argmax(1)]
    else:
        best = np.full(len(probabilities), None)
    frame: Any = as_frame(X)
    if frame is None or frame.implementation.is_pandas_like() or best.dtype != object:
        return as_column(best, X)
    is_mixed = not set(map(type, labels)) <= {str}
    if is_mixed and frame.implementation.is_pyarrow():
        raise ValueError(f"a pyarrow column cannot hold the labels {labels}: pass another frame")
    dtype = nw.Object if is_mixed else nw.String
    return nw.new_series("", best.tolist(), dtype, backend=frame.implementation).to_native()
