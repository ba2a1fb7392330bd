"""Decides how each column of a file is read, before any row is used.

A column's style is that of the flags, or else the stored one, unless its cells rule that out. Then
it is the one that they show. If they leave a doubt, the user is asked.
"""

import datetime as dt
import re
import warnings
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.evidence import Evidence, gathered
from streamvcl._cli.hints import Hints
from streamvcl._cli.messages import flag, listed
from streamvcl._cli.reading import File
from streamvcl._features import cells, notation
from streamvcl._features.notation import STYLES
from streamvcl._features.readings import LEVELS, Reading
from streamvcl._shared.errors import InputError
from streamvcl._shared.rows import Kind

STYLE_NAMES = {
    ".": "with a decimal point",
    ",": "with a decimal comma",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
}


class Survey:
    def __init__(self, file: File, flags: Hints, remembered: Hints, target: str | None) -> None:
        """With no `target` it is for `predict`, which cannot give a column another type."""
        self.file, self.flags, self.hints, self.target = file, flags, flags.over(remembered), target
        self.stored: Mapping[str, Reading | None] = {}
        self.evidence: dict[str, Evidence] = {}
        self._problems: dict[str, str] = {}

    def readings(
        self, stored: Mapping[str, Reading | None], earlier: Mapping[str, Any]
    ) -> dict[str, Reading]:
        """Of the columns with values. One with no `stored` reading may have an `earlier` cell.

        It raises with every column's problem.
        """
        self.stored = stored
        self._refuse_nested()
        readings = {name: self.hints.applied(each) for name, each in stored.items() if each}
        # Where one column's style has changed, so may that of others in which it does not show.
        changed = {readings[name].kind for name in self._misfits(readings)}
        changed |= {Kind.NUMBER} if self.flags.decimal else set()
        changed |= {Kind.TIME} if self.flags.date_formats else set()
        for name, reading in stored.items():
            if not reading or reading.kind in changed:
                self.evidence[name] = Evidence(name, self.hints)
                self.evidence[name].count([(earlier.get(name), 1)])
        gathered(self.file, self.evidence)
        decided = {name: self._decided(each) for name, each in self.evidence.items() if each.first}
        decided = {name: self.hints.applied(each) for name, each in decided.items()}
        readings |= decided
        unchecked = {
            n: r for n, r in readings.items() if n in self.evidence and n not in self._problems
        }
        for name, (row, error) in self._misfits(unchecked).items():
            self._problems[name] = self._refusal(name, readings[name], row, error)
        for name in self.file.mixed & {n for n, each in readings.items() if each.style == ","}:
            self._problems[name] = (
                f"column {name!r} has both JSON numbers and strings with a decimal comma. Write "
                "them all in one way"
            )
        if self._problems:
            raise ValueError("\n".join(f"{self.file.path}, {p}" for p in self._problems.values()))
        self._warn(decided)
        return readings

    def _decided(self, evidence: Evidence) -> Reading:
        name, tally, stored = evidence.name, evidence.tally, self.stored[evidence.name]
        if not stored and pa.types.is_dictionary(self.file.schema.field(name).type):
            return LEVELS
        reading = evidence.reading(stored)
        if (kind := reading.kind) not in STYLES or reading.pattern:
            return reading
        usual = (stored and stored.style) or self.hints.style(kind)
        is_suspect = bool(usual and tally.disputed and self._has_left(kind, usual))
        style = self.flags.style(kind) or ("" if is_suspect else usual)
        if style and evidence.allows(kind, style):
            return reading._replace(style=style)
        if kind == Kind.TIME:
            if doubt := tally.doubt(kind):
                self._ask(name, doubt, tally.styles(kind))
        elif tally.disputed and all(evidence.allows(kind, each, False) for each in STYLES[kind]):
            if reading.style != "," and not (is_suspect or self._may_be_grouped(evidence)):
                return reading._replace(style=".")
            self._ask(name, tally.disputes[". ,"], [*STYLES[kind]])
        return reading

    def _has_left(self, kind: Kind, style: str) -> bool:
        """Whether a column that the model knows in this style has another here."""
        return any(
            (stored := self.stored[name])
            and stored[:2] == (kind, style)
            and not each.allows(kind, style)
            for name, each in self.evidence.items()
        )

    def _may_be_grouped(self, evidence: Evidence) -> bool:
        """Whether a file casts doubt on the usual reading of 1.421 or 1,421."""
        tally, layout = evidence.tally, self.file.layout
        has_whole_numbers = "." in tally.disputes[". ,"] and tally.disputed < tally.fits["."]
        shown = {each.tally.reading[:2] for each in self.evidence.values()}
        # Programs that write decimal commas put semicolons between cells.
        has_semicolons = layout and layout.separator == ";" and (Kind.NUMBER, ".") not in shown
        return bool(has_whole_numbers or has_semicolons or (Kind.NUMBER, ",") in shown)

    def _misfits(self, readings: dict[str, Reading]) -> dict[str, tuple[int, InputError]]:
        """The first in each column, with the number of its row."""
        found, above = {}, 0
        checked = {name: each for name, each in readings.items() if each.kind in STYLES}
        for table in self.file if checked else ():
            for name in (name for name in checked if name not in found):
                if bad := columns.misfit(name, columns.plain(table[name]), checked[name]):
                    found[name] = above + bad[0] + 1, bad[1]
            above += len(table)
        return found

    def _refuse_nested(self) -> None:
        for name in self.stored:
            kind = self.file.schema.field(name).type
            if pa.types.is_nested(kind) or "binary" in str(kind):
                remedy = f"pass {flag('ignore', name)}" if self.target else "remove it"
                raise ValueError(f"column {name!r} holds lists, records or bytes: {remedy}")

    def _ask(self, name: str, cell: str, styles: list[str]) -> None:
        ways = " or ".join(_ways(cell, styles))
        self._problems[name] = (
            f"column {name!r} has {cell!r}, which may be {ways}{self._codes(name)}"
        )

    def _refusal(self, name: str, reading: Reading, row: int, error: InputError) -> str:
        problem = error.problem.removeprefix(f"feature {name!r} is")
        remedy = "Correct it"
        if not _is_a_plain_number(error.value):  # which --missing would take from other columns too
            remedy += f", or pass {flag('missing', error.value)} to take it as missing"
        if reading.kind == Kind.TIME:
            remedy += ". For dates in another form there is --date-format"
        return f"row {row}: column {name!r} has{problem}. {remedy}{self._codes(name)}"

    def _codes(self, name: str) -> str:
        if not self.target or self.stored[name]:
            return ""
        remedy = "--classification" if name == self.target else flag("categorical", name)
        return f". If the column holds codes, pass {remedy}"

    def _warn(self, decided: dict[str, Reading]) -> None:
        problems = []
        for name, reading in decided.items():
            stored, words = self.stored[name], listed(self.evidence[name].placeholders, 5)
            if reading.kind not in STYLES:
                continue
            if words and not stored:
                problems.append(f"column {name!r} has {words} among its values: taken as missing")
            usual = self.flags.style(reading.kind) or (stored and stored.style)
            if usual and reading.style not in ("", usual):
                problems.append(
                    f"column {name!r} is read {STYLE_NAMES[reading.style]}, as its cells show"
                )
        if self.flags.date_formats and not any(r.kind == Kind.TIME for r in decided.values()):
            problems.append("no column fits --date-format")
        for problem in problems:
            warnings.warn(problem, stacklevel=1)


def _is_a_plain_number(cell: Any) -> bool:
    return (
        abs(cell) <= cells.LARGEST
        if isinstance(cell, float)
        else cells.plain_number("", cell) is not None
    )


def _ways(cell: str, styles: list[str]) -> list[str]:
    """Each reading, with the flag that chooses it."""
    kind, values, _ = notation.written("", cell)
    spacer, ways = re.findall(r"\d(\D)", cell)[0], []
    for style in filter(values.__contains__, styles):
        if kind == Kind.NUMBER:
            ways.append(f"{values[style]:g} ({flag('decimal', style)})")
            continue
        date = cells.EPOCH + dt.timedelta(seconds=values[style])
        pattern = spacer.join(f"%{part}" for part in style)
        pattern = pattern.replace("y", "Y") if str(date.year) in cell else pattern
        ways.append(f"{date:%d %B %Y} ({flag('date-format', pattern)})")
    return ways
