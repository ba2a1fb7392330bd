"""How one column's values are read, once its type has been decided."""

import datetime as dt
import math
import re
import zlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from streamvcl._features import cells, notation
from streamvcl._shared.errors import InputError, Remedy
from streamvcl._shared.rows import Kind

USUAL_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?")
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d")
# The styles of a category in formats 1 and 2, whose levels "007" and 7, or True and 1, were one.
NUMBERS_BY_VALUE, BOOLS_TOO = "numbers by value", "numbers and bools by value"
# Dates that are written as numbers: a spreadsheet's days and Unix time, from 1973 to 2064.
SERIAL_DATES = [(26_700, 60_000, 25_569, 86_400), (1e8, 3e9, 0, 1), (1e11, 3e12, 0, 1e-3)]
AS_NUMBERS = "number"  # the pattern of a column that has them
SECOND = np.timedelta64(1, "s")


class Reading(NamedTuple):
    kind: Kind
    style: str = ""  # as in `notation`. Without one, a value must show no preference
    unit: str = ""  # that its values may have
    pattern: str = ""  # of its times, for `strptime`
    missing: tuple[float, ...] = ()  # the levels, such as "-", that stand for a missing value

    def read(self, name: Hashable, cell: Any) -> float:
        """A number, a level's code or a time's seconds. It raises at a cell that does not fit."""
        if type(cell) is str and self.kind == Kind.CATEGORY and not self.missing:
            return _level_of_text(cell, self.style)  # most cells, in short
        if (number := cells.plain_number(name, cell)) is not None and math.isnan(number):
            return number
        if self.missing and level(cell) in self.missing:
            return math.nan
        if self.kind in (Kind.CATEGORY, Kind.TEXT):
            return level(cell, self.style)
        value = self._value(name, cell, number)
        if value is None or not math.isfinite(value):
            raise self._refusal(name, cell)
        return math.nan if value in self.missing else value

    def _value(self, name: Hashable, cell: Any, number: float | None) -> float | None:
        if self.pattern and (seconds := self.by_pattern(cell)) is not None:
            return seconds
        if self.kind == Kind.NUMBER and number is not None:
            if self.unit == "%" and abs(number) > 1:  # it may have lost its sign
                return None
            if self.style == "." or not isinstance(cell, str):
                return number
        kind, values, unit = notation.written(name, cell)
        if kind != self.kind or unit not in ("", self.unit or notation.SECONDS):
            return None
        if self.style:
            return values.get(self.style)
        found = {*values.values()}
        return found.pop() if len(found) == 1 < len(values) else None

    def read_all(self, name: Hashable, column: Any) -> Sequence[float] | np.ndarray:
        dtype = column.dtype.kind if isinstance(column, np.ndarray) else None
        is_typed = dtype == ("M" if self.kind == Kind.TIME else "f")
        if is_typed and self.unit != "%":  # most cells, in short
            values = np.floor((column - np.datetime64(0, "s")) / SECOND) if dtype == "M" else column
            return np.where(np.isin(values, self.missing), np.nan, values)
        return each_once(partial(self.read, name), column)

    def by_pattern(self, cell: Any) -> float | None:
        """Its seconds, if it is a time in the column's `pattern`."""
        pattern, number = self.pattern, cells.plain_number("", cell)
        text = str(cell).strip().removesuffix(".0")
        if pattern == AS_NUMBERS:
            for low, high, origin, seconds in SERIAL_DATES:
                if number is not None and low < number < high:
                    return round((number - origin) * seconds)
            pattern = "%Y%m%d"
        with suppress(ValueError, re.error):
            when = dt.datetime.strptime(text, pattern)
            if number is None or len(when.strftime(pattern)) == len(text):  # it takes 1 for 01
                return cells.seconds(when)
        return None

    def _refusal(self, name: Hashable, cell: Any) -> InputError:
        kind, _, unit = notation.written(name, cell)
        is_spelled = cells.PLAIN_NUMBER.fullmatch(str(cell).strip().casefold())
        if self.kind == Kind.NUMBER and is_spelled and cells.plain_number(name, cell) is None:
            return cells.refusal(name, cell, cells.TOO_LARGE, Remedy.CLIP)
        if self.kind == Kind.TIME:
            holds = f"dates in the order {self.style or 'of 2025-03-01'}"
            holds = "dates" if unit == notation.CLOCK_ALONE else holds
            holds = holds if kind == Kind.TIME else "dates or times"
        elif kind != Kind.NUMBER:
            holds = "numbers"
        elif unit not in ("", self.unit) or (self.unit == "%" and not unit):
            holds = f"numbers in {self.unit}" if self.unit else "numbers with no unit"
        else:
            holds = f"numbers with a decimal {'comma' if self.style == ',' else 'point'}"
        why = f"but that column holds {holds}"
        return cells.refusal(name, cell, why, Remedy.MISSING, Remedy.CATEGORICAL)


NUMBERS, LEVELS, TEXTS = Reading(Kind.NUMBER, "."), Reading(Kind.CATEGORY), Reading(Kind.TEXT)


def each_once(function: Callable[[Any], Any], column: Sequence[Any]) -> list[Any]:
    """Of each cell, with one call for a text however often it comes."""
    if len(column) == 1 or not {*map(type, column)} <= {str, float, type(None)}:
        return [*map(function, column)]
    found = {cell: function(cell) for cell in dict.fromkeys(column)}
    return [*map(found.__getitem__, column)]


def level(cell: Any, style: str = "") -> float:
    """A category's code. A number, or its usual spelling, is its own."""
    if (text := cells.as_text(cell)) is not None:
        return _level_of_text(text, style)
    if isinstance(cell, bool | np.bool_) and style != BOOLS_TOO:
        return _level_of_text(str(cell), style)
    if (number := cells.plain_number("", cell)) is None:
        return cells.seconds(cell)
    is_long = isinstance(cell, int | np.integer) and number > 2**53 and not style
    return _level_of_text(str(cell), style) if is_long else number


@lru_cache(4096)
def _level_of_text(given: str, style: str) -> float:
    if (text := cells.folded(given)) in cells.BLANKS:
        return math.nan
    word = text if style else " ".join(text.split()).removesuffix(".")
    digest = zlib.crc32(word.encode(errors="replace"))
    if cells.PLAIN_NUMBER.fullmatch(text) and abs(number := float(text)) <= cells.LARGEST:
        if style or USUAL_NUMBER.fullmatch(text) or text == repr(number):
            is_long = text.isdigit() and number > 2**53  # its last digits still tell ids apart
            return number * (1 + is_long * digest / 2**62)
    elif iso := ISO_TIME.match(text):
        with suppress(ValueError):
            parse: Any = dt.time if ":" in iso[0] else dt.datetime
            return cells.seconds(parse.fromisoformat("0" * (5 - iso.end()) + text.upper()))
    return 2**32 + digest + 0.5  # which no whole number is
