"""A file's columns to the values that they mean."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamvcl._features import cells
from streamvcl._features.readings import Reading
from streamvcl._shared.errors import InputError
from streamvcl._shared.rows import Kind


def plain(column: pa.ChunkedArray) -> pa.Array:
    """In a type that Python has too. A time keeps its own clock."""
    array, types = column.combine_chunks(), pa.types
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if types.is_timestamp(array.type):
        return pc.floor_temporal(pc.local_timestamp(array), unit="second").cast(pa.timestamp("s"))
    for is_so, kind in (
        (types.is_duration, pa.duration("us")),
        (types.is_time, pa.time64("us")),
        (types.is_float16, pa.float32()),
        (types.is_null, pa.string()),
        (types.is_large_string, pa.string()),
        (types.is_string_view, pa.string()),
    ):
        if is_so(array.type):
            return array.cast(kind, safe=False)
    return (
        pa.array([each and str(each) for each in array.to_pylist()])
        if isinstance(array.type, pa.BaseExtensionType)
        else array
    )


def distinct(array: pa.Array) -> tuple[list[Any], np.ndarray]:
    """Its different cells in the order in which they come, and each row's place among them."""
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def counted(array: pa.Array) -> Iterator[tuple[Any, int]]:
    different, places = distinct(array)
    return zip(different, np.bincount(places).tolist(), strict=True)


def values(name: Hashable, array: pa.Array, reading: Reading) -> np.ndarray:
    """Numbers, or times in seconds. It raises at the first cell that does not fit."""
    if (found := cast(array, reading)) is not None:
        return found
    different, places = distinct(array)
    return np.array([reading.read(name, cell) for cell in different], float)[places]


def cast(array: pa.Array, reading: Reading) -> np.ndarray | None:
    """The same at once, if all the cells are written as programs write them."""
    is_text, kind = pa.types.is_string(array.type), None
    if reading.kind == Kind.TIME and (is_text or pa.types.is_timestamp(array.type)):
        kind = None if reading.pattern and is_text else pa.timestamp("s")
    elif reading.kind == Kind.NUMBER and is_text:
        kind = pa.float64() if reading.style == "." else pa.int64()
    elif reading.kind == Kind.NUMBER and (
        pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    ):
        kind = array.type
    with suppress(pa.ArrowInvalid):
        if kind and reading.unit != "%":
            array = array.cast(kind)
            array = array.cast(pa.int64()) if reading.kind == Kind.TIME else array
            found = array.to_numpy(zero_copy_only=False).astype(float)
            if not (np.abs(found) > cells.LARGEST).any():
                return np.where(np.isin(found, reading.missing), np.nan, found)
    return None


def for_the_model(name: Hashable, column: pa.ChunkedArray, reading: Reading) -> pa.Array:
    if reading.kind in (Kind.CATEGORY, Kind.TEXT):
        return plain(column)
    array = pa.array(values(name, plain(column), reading), from_pandas=True)
    return array.cast(pa.int64()).cast(pa.timestamp("s")) if reading.kind == Kind.TIME else array


def misfit(name: Hashable, array: pa.Array, reading: Reading) -> tuple[int, InputError] | None:
    """The first row that cannot be read, and why."""
    try:
        values(name, array, reading)
    except InputError as error:
        return array.to_pylist().index(error.value), error
    return None
