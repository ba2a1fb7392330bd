"""Decides each column's type from a stream's first values, while those are being learned.

A column is open until it has had `OPENING` values, and its type is what they say so far. That
depends on the rows alone, never on how they are split between calls.
"""

import math
import warnings
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._features import cells, notation, words
from streamvcl._features.readings import LEVELS, NUMBERS, TEXTS, Reading, level
from streamvcl._features.tables import Table
from streamvcl._features.tally import NAME, Tally
from streamvcl._shared import matrices
from streamvcl._shared.errors import InputError, InputWarning, Remedy
from streamvcl._shared.rows import Kind

OPENING = 100
WIDEST = 256  # values in a row of a table. Wider ones, such as images, are simply numbers

Revisions = dict[Hashable, dict[int, Reading]]  # by column, from each of these rows on


class ColumnTypes:
    """One that has been handed out is never changed."""

    def __init__(
        self,
        declared: Iterable[tuple[Hashable, Reading]] = (),
        readings: Iterable[tuple[Hashable, Reading]] = (),
        tallies: Iterable[tuple[Hashable, Tally]] = (),
        rows: int = 0,
    ) -> None:
        self.declared = [*declared]  # by the user, who may have typed a name in another case
        self.known = dict(readings)  # of the columns that are not plain numbers
        self.open = dict(tallies)
        self.rows = rows  # so far, up to `OPENING`

    @classmethod
    def declaring(cls, categorical: Iterable[Hashable], text: Iterable[Hashable]) -> Self:
        return cls([*((name, LEVELS) for name in categorical), *((name, TEXTS) for name in text)])

    @property
    def readings(self) -> list[tuple[Hashable, Reading]]:
        return sorted(self.known.items(), key=lambda item: repr(item[0]))

    @property
    def tallies(self) -> list[tuple[Hashable, Tally]]:
        return sorted(self.open.items(), key=lambda item: repr(item[0]))

    def settling(self, readings: dict[Hashable, Reading]) -> Self:
        """With these decided for good, as by a whole file."""
        known = self.known | {n: r for n, r in readings.items() if r != NUMBERS or n in self.known}
        tallies = [(name, tally) for name, tally in self.open.items() if name not in readings]
        return type(self)(self.declared, known.items(), tallies, OPENING)

    def including(
        self, other: Self, ours: Container[Hashable], theirs: Container[Hashable]
    ) -> Self:
        """With another model's readings, given the columns of each. It raises if they differ."""
        known = other.known | self.known
        for name in [*known, *(name for name, _ in self.declared + other.declared)]:
            both = self._reading(name, ours), other._reading(name, theirs)
            kinds = {Kind(each.kind) for each in both if each}
            if kinds == {Kind.CATEGORY, Kind.TEXT}:
                known[name] = TEXTS
            elif len(kinds) > 1:
                one, another = (kind.name.lower() for kind in sorted(kinds))
                problem = f"feature {name!r} is a {one} in one and a {another} in another"
                raise InputError(problem, Remedy.CATEGORICAL, column=name)
        return type(self)(self.declared, known.items(), (), OPENING)

    def _reading(self, name: Hashable, slots: Container[Hashable]) -> Reading | None:
        usual = NUMBERS if name in slots else None
        return self.known.get(name) or self._declaration(name) or usual

    def after(
        self, table: Table, slots: Container[Hashable], expects_text: bool
    ) -> tuple[Self, Revisions]:
        """With these rows counted. Columns that have `slots` have had values before."""
        if self.rows == OPENING and not (table.odd or self.open or self.declared):
            return self, {}  # most calls, in short
        young = min(OPENING - self.rows, len(table.values))
        new = [name for name in table.odd if name not in self.known and name not in slots]
        if self.declared:
            unread = [n for n in table.names if n not in self.known and n not in slots]
            new = [*{*new, *filter(self._declaration, unread)}]
        if not (young or new or (self.open and not self.open.keys().isdisjoint(table.names))):
            return self, {}
        types = type(self)(self.declared, self.known.items(), self.open.items(), self.rows + young)
        sizes = np.bincount(matrices.cells(table.values[:young])[0], minlength=young)
        is_narrow = (sizes <= WIDEST).tolist()
        columns = matrices.cells(table.values[np.flatnonzero(is_narrow)])[1].tolist()
        names = {*new, *self.open, *(table.names[j] for j in {*columns})}
        revisions = {}
        for j, name in enumerate(table.names):
            if name in names and (name in self.open or not (name in slots or name in self.known)):
                reading = self._declaration(name) or (LEVELS if name in table.coded else None)
                steps = types._follow(name, table, j, reading, is_narrow, expects_text)
                if found := dict(steps):
                    revisions[name] = found
        if types.rows == OPENING:
            types.open = {name: tally for name, tally in types.open.items() if not tally.is_plain}
        if types.rows == OPENING > self.rows:
            types._warn_of_absent()
        return types, revisions

    def _warn_of_absent(self) -> None:
        found = {*map(key, self.known)}
        for name in (name for name, _ in self.declared if key(name) not in found):
            problem = f"{name!r} is named in categorical or text, but no row has had that column"
            warnings.warn(InputWarning(problem, column=name), stacklevel=6)

    def _declaration(self, name: Hashable) -> Reading | None:
        alike = {each: reading for each, reading in self.declared if key(each) == key(name)}
        return alike.get(name) or next(iter(alike.values()), None)

    def _follow(
        self,
        name: Hashable,
        table: Table,
        j: int,
        given: Reading | None,
        is_narrow: list[bool],
        expects_text: bool,
    ) -> Iterator[tuple[int, Reading]]:
        """Count one column's values while it is open, and give each change of its reading."""
        tally, last = self.open.pop(name, None), self.known.get(name, NUMBERS)
        is_plain = name not in table.odd and not given and (not tally or tally.is_plain)
        values = table.values[: len(is_narrow)] if is_plain else table.values
        column = matrices.picked(values, np.array([j]))[:, 0]
        written = column.tolist() if is_plain else table.written(name)
        tally = replace(tally) if tally else Tally()
        for row in np.flatnonzero(column == column).tolist():
            cell = written[row]
            if expects_text and not given and words.count(cells.as_text(cell) or "") > NAME:
                given = TEXTS
            if given:
                self.known[name] = given
                yield row, given
                return
            is_early = row < len(is_narrow) and is_narrow[row]
            if tally.is_plain and tally.values and not is_early:
                return
            if tally.is_plain and cells.plain_number(name, cell) is not None:
                tally.add(name, float(column[row]))  # the same, however it was written
                if not is_early:
                    return
                continue
            tally.add(name, cell)
            reading, is_in_doubt = _provisional(name, tally, cell)
            reading = TEXTS if (last, reading) == (TEXTS, LEVELS) else reading  # which it includes
            if reading != last:
                self.known[name] = last = reading
                yield row, reading
            if tally.is_coded or (tally.values >= OPENING and not is_in_doubt):
                return
        if tally.values:
            self.open[name] = tally


class Lenient(NamedTuple):
    """An open column's reading. What does not fit may yet turn out to be a category."""

    reading: Reading

    def read(self, name: Hashable, cell: Any) -> float:
        try:
            return self.reading.read(name, cell)
        except InputError as error:
            if Remedy.CATEGORICAL not in error.remedies:
                raise
            _warn(name, cell, self.reading)
            return math.nan


def key(name: Hashable) -> Hashable:
    """The same for names that differ only in case or spacing."""
    return cells.folded(name) if isinstance(name, str) else name


def _provisional(name: Hashable, tally: Tally, cell: Any) -> tuple[Reading, bool]:
    """The reading once this cell has been counted, and whether it waits for a date to settle it."""
    reading = tally.reading
    if reading.kind == Kind.TIME and (date := tally.doubt(Kind.TIME)):
        problem = (
            f"feature {name!r} is {date!r}, and is read as a category until a date shows the order "
            "of day and month. Parse it, or write it as YYYY-MM-DD"
        )
        if date == cell:
            warnings.warn(InputWarning(problem, column=name, value=date), stacklevel=7)
        return LEVELS, True
    if reading.kind == Kind.NUMBER:
        reading = reading._replace(style=reading.style or ".")
        if not tally.has_fractions and not notation.written(name, cell).values:
            reading = reading._replace(missing=tuple(sorted({*reading.missing, level(cell)})))
    if level(cell) in reading.missing:
        _warn(name, cell, reading)
    is_half_shown = len(tally.styles(Kind.TIME)) == 2  # as by 1/1/2025
    return reading, reading.kind == Kind.TIME and is_half_shown


def _warn(name: Hashable, cell: Any, reading: Reading) -> None:
    holds = "numbers" if reading.kind == Kind.NUMBER else "dates or times"
    problem = f"feature {name!r} is {cell!r}, which counts as missing: that column holds {holds}"
    warnings.warn(InputWarning(problem, Remedy.CATEGORICAL, column=name, value=cell), stacklevel=8)
