"""What a value is, whatever its column holds: missing, a plain number, a time or a text."""

import datetime as dt
import math
import numbers
import re
import unicodedata
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID

import narwhals as nw
import numpy as np

from streamvcl._shared.errors import InputError, Remedy
from streamvcl._shared.rows import EXACT_FROM

LARGEST = float(np.finfo(np.float32).max)
TOO_LARGE = "which is infinite or too large for float32"
EPOCH = dt.datetime(1970, 1, 1)

BLANKS = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
BOOLS = {"false": 0.0, "true": 1.0}
PLAIN_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
POWER = re.compile(r"\d[¹²³⁰⁴-⁹]")  # which `folded` would make a digit

Time = dt.date | dt.time | np.datetime64


def plain_number(name: Any, value: Any) -> float | None:
    """NaN if it is missing, and None if only its column can say what it means."""
    if type(value) is str or (isinstance(value, str) and not isinstance(value, Enum)):
        return _spelled_number(value)
    if isinstance(value, dt.date) and value == value:  # NaT is a date too
        return None
    if is_missing(value):
        return math.nan
    if isinstance(value, dt.timedelta | np.timedelta64):
        return float(np.timedelta64(value, "us") / np.timedelta64(1, "s"))
    if isinstance(value, Time) or as_text(value) is not None:
        return None
    if not isinstance(value, (float, int, numbers.Real, np.bool_, Decimal)):
        raise refusal(name, value, f"a {type(value).__name__}", Remedy.PLAIN_VALUE)
    if not -LARGEST <= value <= LARGEST:  # type: ignore[operator]
        raise refusal(name, value, TOO_LARGE, Remedy.CLIP)
    return float(value)


@lru_cache(4096)
def _spelled_number(written: str) -> float | None:
    if (text := folded(written)) in BLANKS:
        return math.nan
    if PLAIN_NUMBER.fullmatch(text) and abs(number := float(text)) <= LARGEST:
        return None if POWER.search(written) else number
    return BOOLS.get(text)


def as_text(value: Any) -> str | None:
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    is_an_interval = hasattr(value, "closed_left")  # from pandas.cut
    return str(value) if isinstance(value, str | UUID) or is_an_interval else None


def seconds(when: Time) -> float:
    """Since 1970, by its own clock."""
    if isinstance(when, np.datetime64):
        return float(when.astype("datetime64[s]").astype(np.int64))
    clock = when if isinstance(when, dt.datetime | dt.time) else dt.time()
    days = when.toordinal() - EPOCH.toordinal() if isinstance(when, dt.date) else 0
    return days * 86_400.0 + clock.hour * 3600 + clock.minute * 60 + clock.second


def refusal(name: Any, value: Any, why: str, *remedies: Remedy) -> InputError:
    value = value.item() if isinstance(value, np.generic) else value
    return InputError(f"feature {name!r} is {value!r}, {why}", *remedies, column=name, value=value)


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


def folded(text: str) -> str:
    """The same for all the ways in which one word may be typed or encoded."""
    return unicodedata.normalize("NFKC", text).strip().casefold().replace("\N{MINUS SIGN}", "-")
