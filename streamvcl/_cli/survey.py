"""Decides how each column of a file is read, from all of its cells, before any is used."""

import datetime as dt
import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.messages import flag, listed
from streamvcl._cli.reading import File
from streamvcl._features import cells, notation
from streamvcl._features.inference import OPENING
from streamvcl._features.notation import STYLES
from streamvcl._features.readings import AS_NUMBERS, Reading, level
from streamvcl._features.tally import MOST_LEVELS, Tally
from streamvcl._shared.errors import InputError
from streamvcl._shared.rows import Kind

NAMES_A_DATE = re.compile(r"(?<![a-z])(?i:date|datum|fecha|timestamp)(?![a-z])|[a-z]Date")


class Hints(NamedTuple):
    """The flags that settle what a column leaves open."""

    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()

    @classmethod
    def checked(cls, decimal: str | None, date_format: str | None, missing: list[str]) -> Self:
        if decimal not in (None, *STYLES[Kind.NUMBER]):
            raise ValueError(f"--decimal must be . or , and not {decimal!r}")
        if date_format is not None and "%" not in date_format:
            raise ValueError(
                f"--date-format must be a pattern such as %d/%m/%Y, not {date_format!r}"
            )
        return cls(decimal, date_format, tuple(missing))

    def over(self, earlier: Self) -> Self:
        missing = tuple(dict.fromkeys([*earlier.missing, *self.missing]))
        return type(self)(
            self.decimal or earlier.decimal, self.date_format or earlier.date_format, missing
        )

    def applied(self, reading: Reading) -> Reading:
        return reading._replace(
            missing=tuple(sorted({*reading.missing, *map(level, self.missing)}))
        )


class Evidence:
    """What one column's cells have shown."""

    def __init__(self, name: str, hints: Hints) -> None:
        self.name, self.tally, self.missing = name, Tally(), {*map(level, hints.missing)}
        self.first: list[Any] = []  # cells
        self.placeholders: list[Any] = []

    def add(self, array: pa.Array) -> None:
        array, tally = array.drop_null(), self.tally
        opening = max(OPENING - tally.values, 0)  # one by one, as a stream would have them
        self._count((cell, 1) for cell in array[:opening].to_pylist())
        array, reading = array[opening:], tally.reading
        if tally.settled is not None or (len(tally.levels) >= MOST_LEVELS and not tally.fits):
            return
        if len(tally.levels) >= OPENING and (found := columns.cast(array, reading)) is not None:
            if len(found := found[~np.isnan(found)]):  # they say no more than one of them does
                telling = found[np.argmax(found % 1)].item()
                tally.add(
                    self.name,
                    np.datetime64(int(telling), "s") if reading.kind == Kind.TIME else telling,
                    len(found),
                )
            return
        self._count(columns.counted(array))

    def _count(self, counted: Iterable[tuple[Any, int]]) -> None:
        for cell, times in counted:
            if _is_blank(cell) or level(cell) in self.missing:
                continue
            known = len(self.tally.placeholders)
            self.tally.add(self.name, cell, times)
            self.first += [cell] * (len(self.first) < OPENING)
            self.placeholders += [cell] * (len(self.tally.placeholders) > known)

    def fits(self, pattern: str) -> float:
        """The share of its first cells that are dates in this pattern."""
        reading = Reading(Kind.TIME, pattern=pattern)
        return float(np.mean([reading.by_pattern(cell) is not None for cell in self.first]))


class Survey:
    """`known` has the model's reading of a column, or None. A file may have another style."""

    def __init__(
        self,
        file: File,
        known: dict[str, Reading | None],
        flags: Hints,
        remembered: Hints,
        can_declare: bool,
    ) -> None:
        self.file, self.known, self.flags, self.hints = file, known, flags, flags.over(remembered)
        self.can_declare, self.problems = can_declare, list[str]()
        self.readings = {name: self.hints.applied(each) for name, each in known.items() if each}
        self._refuse_unreadable_types()
        # If one column's style has changed, so may those in which that does not show.
        changed = {self.readings[name].kind for name in self._misfits(self.readings)}
        changed |= {kind for kind, given in zip(STYLES, flags, strict=False) if given}
        self.evidence = gathered(
            file, [n for n, each in known.items() if not each or each.kind in changed], self.hints
        )
        decided = {name: self._decided(each) for name, each in self.evidence.items() if each.first}
        self.readings |= {name: self.hints.applied(each) for name, each in decided.items() if each}
        for name, misfit in self._misfits(
            {
                n: self.readings[n]
                for n in self.evidence
                if n in self.readings and decided.get(n, True)
            }
        ).items():
            self.problems.append(self._refusal(name, *misfit))
        if self.problems:
            raise ValueError(f"{file.path}, " + f"\n{file.path}, ".join(self.problems))
        for name, each in self.evidence.items():
            if each.placeholders and not known[name] and self.readings[name].kind in STYLES:
                warnings.warn(
                    f"column {name!r} has {listed(each.placeholders, 5)} among its numbers or "
                    "dates: taken as missing",
                    stacklevel=1,
                )

    def _refuse_unreadable_types(self) -> None:
        for name in self.known:
            kind = self.file.schema.field(name).type
            if pa.types.is_nested(kind) or "binary" in str(kind):
                remedy = f"pass {flag('ignore', name)}" if self.can_declare else "remove it"
                raise ValueError(f"column {name!r} holds lists, records or bytes: {remedy}")

    def _misfits(self, readings: dict[str, Reading]) -> dict[str, tuple[int, InputError]]:
        """The first in each column, with the number of its row."""
        found, above = {}, 0
        checked = {name: each for name, each in readings.items() if each.kind in STYLES}
        for table in self.file if checked else ():
            for name, reading in checked.items():
                if name not in found and (
                    bad := columns.misfit(name, columns.plain(table[name]), reading)
                ):
                    found[name] = above + bad[0] + 1, bad[1]
            above += len(table)
        return found

    def _decided(self, evidence: Evidence) -> Reading | None:
        """None, if it is in doubt."""
        name, tally, known = evidence.name, evidence.tally, self.known[evidence.name]
        reading = tally.reading
        if known:
            reading = tally.reading_as(known.kind)._replace(
                missing=known.missing, pattern=known.pattern
            )
            if known.unit or reading.unit == "%":  # then another would change their meaning
                reading = reading._replace(unit=known.unit)
        is_evident = (
            reading.kind == Kind.TIME
            and tally.fits[tally.styles(Kind.TIME)[0]]
            and not tally.doubt(Kind.TIME)
        )
        if not is_evident and (not known or known.kind == Kind.TIME):
            missing = known.missing if known else tally.reading_as(Kind.TIME).missing
            if (pattern := self.hints.date_format) and evidence.fits(pattern) > 1 / 2:
                return Reading(Kind.TIME, notation.order_of(pattern), "", pattern, missing)
            if (known or NAMES_A_DATE.search(name)) and evidence.fits(AS_NUMBERS) == 1:
                return Reading(Kind.TIME, known.style if known else "", "", AS_NUMBERS, missing)
        if reading.kind not in STYLES:
            return reading
        styles, doubt = tally.styles(reading.kind), tally.doubt(reading.kind)
        if len(styles) == 1 or not (doubt or (known and known.style)):
            return reading
        for style in self._preferred(reading.kind, known, tally):
            if style in styles:
                return reading._replace(style=style)
        if not doubt:
            return reading
        self.problems.append(self._question(name, doubt, styles))
        return None

    def _preferred(self, kind: Kind, known: Reading | None, tally: Tally) -> Iterable[str | None]:
        """The styles that settle a doubt, by rank."""
        shown = {
            styles[0]
            for each in self.evidence.values()
            if each.tally.reading.kind == kind
            and len(styles := each.tally.styles(kind)) == 1
            and "string" in str(self.file.schema.field(each.name).type)
        }
        given, remembered = (
            each.decimal if kind == Kind.NUMBER else notation.order_of(each.date_format or "")
            for each in (self.flags, self.hints)
        )
        yield given
        for style in (known and known.style, remembered):
            yield style if not shown or style in shown else None
        if kind == Kind.NUMBER and shown == {","}:
            yield ","
        # Beside 845, 1.421 may well be whole. Programs that write decimal commas use semicolons.
        is_grouped = "." in (tally.doubt(kind) or "") and tally.disputed < tally.fits["."]
        has_semicolons = self.file.layout and self.file.layout.separator == ";"
        if kind == Kind.NUMBER and not (
            is_grouped or "," in shown or (has_semicolons and not shown)
        ):
            yield "."

    def _question(self, name: str, cell: str, styles: list[str]) -> str:
        kind, values, _ = notation.written(name, cell)
        spacer, ways = re.findall(r"\d(\D)", cell)[0], []
        for style in filter(values.__contains__, styles):
            if kind == Kind.NUMBER:
                ways.append(f"{values[style]:g} ({flag('decimal', style)})")
                continue
            date = cells.EPOCH + dt.timedelta(seconds=values[style])
            pattern = spacer.join(f"%{part}" for part in style)
            pattern = pattern.replace("y", "Y") if str(date.year) in cell else pattern
            ways.append(f"{date:%d %B %Y} ({flag('date-format', pattern)})")
        return f"column {name!r} has {cell!r}, which may be {' or '.join(ways)}{self._codes(name)}"

    def _refusal(self, name: str, row: int, error: InputError) -> str:
        problem = error.problem.removeprefix(f"feature {name!r} is")
        remedy = f"Correct it, or pass {flag('missing', error.value)} to take it as missing"
        if self.readings[name].kind == Kind.TIME:
            remedy += ". For dates in another form there is --date-format"
        return f"row {row}: column {name!r} has{problem}. {remedy}{self._codes(name)}"

    def _codes(self, name: str) -> str:
        is_open = self.can_declare and not self.known[name]
        return f". If the column holds codes, pass {flag('categorical', name)}" * is_open


def gathered(file: File, names: list[str], hints: Hints) -> dict[str, Evidence]:
    evidence = {name: Evidence(name, hints) for name in names}
    for table in file if names else ():
        for name, each in evidence.items():
            each.add(columns.plain(table[name]))
    return evidence


def _is_blank(cell: Any) -> bool:
    """Or infinite, which is refused in its own row."""
    if isinstance(cell, float):
        return not abs(cell) <= cells.LARGEST
    return (number := cells.plain_number("", cell)) != number
