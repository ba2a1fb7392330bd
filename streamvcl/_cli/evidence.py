"""What all the cells of a file's column say of how it is read."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.hints import Hints
from streamvcl._features import cells, notation
from streamvcl._features.inference import OPENING
from streamvcl._features.notation import STYLES
from streamvcl._features.readings import AS_NUMBERS, Reading, level
from streamvcl._features.tally import MOST_LEVELS, SLIPS, Tally
from streamvcl._shared.rows import Kind

NAMES_A_DATE = re.compile(
    r"(?<![a-z])(?<!to[ _])(?i:date|datum|fecha|timestamp)(?![a-z])|[a-z](?<!To)Date"
)


class Evidence:
    def __init__(self, name: str, hints: Hints) -> None:
        self.name, self.hints, self.tally = name, hints, Tally()
        self.first: list[Any] = []  # different cells
        self.placeholders: list[Any] = []

    def add(self, array: pa.Array) -> None:
        tally, reading = self.tally, self.tally.reading
        if len(tally.levels) >= MOST_LEVELS and reading.kind not in STYLES:
            return
        if not tally.values and len(array) > MOST_LEVELS:  # its style first, to cast the rest
            self.count(columns.counted(array[:MOST_LEVELS]))
            array, reading = array[MOST_LEVELS:], tally.reading
        found = columns.cast(array, reading) if len(tally.levels) >= OPENING else None
        if found is None:
            self.count(columns.counted(array))
        elif len(found := found[~np.isnan(found)]):  # they say no more than one of them does
            one = found[np.argmax(found % 1)].item()
            is_a_time = reading.kind == Kind.TIME
            tally.add(self.name, np.datetime64(int(one), "s") if is_a_time else one, len(found))

    def count(self, counted: Iterable[tuple[Any, int]]) -> None:
        missing = self.hints.missing_levels
        for cell, times in counted:
            if not (_is_blank(cell) or level(cell) in missing):
                before = len(self.tally.placeholders)
                self.tally.add(self.name, cell, times)
                self.first += [cell] * (len(self.first) < OPENING)
                self.placeholders += [cell] * (len(self.tally.placeholders) > before)

    def reading(self, stored: Reading | None) -> Reading:
        """By these cells alone, within the type that the model has `stored` for the column."""
        tally, reading = self.tally, self.tally.reading
        if stored:
            reading = tally.reading_as(stored.kind)._replace(missing=stored.missing)
            if stored.unit or reading.unit in ("%", notation.CLOCK_ALONE):  # or meanings change
                reading = reading._replace(unit=stored.unit)
        if stored and stored.kind != Kind.TIME:
            return reading
        dates = reading if stored else tally.reading_as(Kind.TIME)
        patterns = [*self.hints.date_formats]
        if stored or NAMES_A_DATE.search(self.name):
            patterns.append(AS_NUMBERS)
        for pattern in patterns if tally.reading.kind != Kind.TIME else ():
            by_pattern = dates._replace(pattern=pattern, style=notation.order_of(pattern))
            fits = [by_pattern.by_pattern(cell) is not None for cell in self.first]
            if all(fits) or (tally.reading.kind != Kind.NUMBER and np.mean(fits) > 1 / 2):
                return by_pattern
        return reading

    def allows(self, kind: Kind, style: str, is_usual: bool = True) -> bool:
        """Whether the cells that only another style can read may be slips.

        Where no cell's value is at stake they are not. One never overturns the usual style.
        """
        tally = self.tally
        against = tally.fits[tally.styles(kind)[0]] - tally.fits[style]
        return against <= max(is_usual * bool(tally.disputed), SLIPS * tally.disputed)


def gathered(tables: Iterable[pa.Table], evidence: dict[str, Evidence]) -> dict[str, Evidence]:
    for table in tables if evidence else ():
        for name, each in evidence.items():
            each.add(columns.plain(table[name]))
    return evidence


def _is_blank(cell: Any) -> bool:
    """Or infinite, which is refused in its own row."""
    if isinstance(cell, float):
        return not abs(cell) <= cells.LARGEST
    return (number := cells.plain_number("", cell)) != number
