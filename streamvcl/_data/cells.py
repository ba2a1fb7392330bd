"""One value to a number, and the form that it was written in."""

import datetime as dt
import math
import numbers
import re
import zlib
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID

import narwhals as nw
import numpy as np

# The forms. They are bits, so that a column can note all that it has.
BLANK, NUMBER, WORD, TIME, UNCLEAR = 0, 1, 2, 4, 8
CODED = 16  # of a column whose type says that it is categorical

LARGEST = float(np.finfo(np.float32).max)
EXACT_FROM = 2.0**16  # larger values keep their digits, since they may be codes or have an offset
EPOCH = dt.datetime(1970, 1, 1)

BLANKS = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
ISO_DATE, ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d\d:\d\d")
MARKED_NUMBER = re.compile(
    r"[+-]?([$€£] ?)?[+-]?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?(e[+-]?\d+)?\s?[%$€£]?"
)


def read_cell(name: Any, value: Any) -> tuple[float, int]:
    """A word becomes a code, and a time its seconds. What is missing is NaN."""
    if isinstance(value, Enum):
        text = value.value if isinstance(value.value, str) else value.name
        return _read_text(text)[0], WORD | CODED
    if isinstance(value, str):
        number, form = _read_text(value)
        if abs(number) <= LARGEST or form == BLANK:
            return number, form
    elif is_missing(value):
        return math.nan, BLANK
    elif isinstance(value, dt.date | dt.time | np.datetime64):
        return _seconds(value), TIME
    elif isinstance(value, dt.timedelta | np.timedelta64):
        return float(np.timedelta64(value, "us") / np.timedelta64(1, "s")), NUMBER
    elif isinstance(value, UUID):
        return _read_text(str(value))
    elif not isinstance(value, (float, int, numbers.Real, np.bool_, Decimal)):
        raise ValueError(
            f"feature {name!r} is {value!r}, a {type(value).__name__}: pass a number, a string, "
            "a date or a time"
        )
    elif -LARGEST <= value <= LARGEST:  # type: ignore[operator]
        return float(value), NUMBER
    raise ValueError(
        f"feature {name!r} is {value}, which is infinite or too large for float32: "
        "clip it, or pass None for a missing value"
    )


def rounded(values: np.ndarray) -> np.ndarray:
    """To float32, so that the precision of a container does not matter. Large ones stay exact."""
    single = values.astype(np.float32, copy=False)
    if single is values or not np.count_nonzero(is_large := np.abs(single) >= EXACT_FROM):
        return single
    return np.where(is_large, values.astype(float, copy=False), single)


def is_missing(value: Any) -> bool:
    pandas = nw.dependencies.get_pandas()
    if value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    return isinstance(value, float | np.floating | Decimal) and math.isnan(value)


@lru_cache(4096)
def _read_text(written: str) -> tuple[float, int]:
    text = written.strip().casefold()
    if text in BLANKS:
        return math.nan, BLANK
    if PLAIN_NUMBER.fullmatch(text):
        return float(text), NUMBER
    if ISO_DATE.match(text) or ISO_TIME.match(text):
        kind = dt.datetime if ISO_DATE.match(text) else dt.time
        try:
            return _seconds(kind.fromisoformat(text.upper())), TIME
        except ValueError:
            pass
    code = 2**32 + zlib.crc32(text.encode(errors="replace")) + 0.5  # which no whole number is
    return code, UNCLEAR if MARKED_NUMBER.fullmatch(text) else WORD


def _seconds(when: dt.date | dt.time | np.datetime64) -> float:
    if isinstance(when, np.datetime64):
        return float(when.astype("datetime64[s]").astype(np.int64))
    clock = when if isinstance(when, dt.datetime | dt.time) else dt.time()
    days = when.toordinal() - EPOCH.toordinal() if isinstance(when, dt.date) else 0
    return days * 86_400.0 + clock.hour * 3600 + clock.minute * 60 + clock.second
