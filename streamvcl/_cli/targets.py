"""A file's target column: whether it has classes or numbers, and naive guesses at the next ones."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import takewhile
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.evidence import Evidence
from streamvcl._cli.hints import Hints
from streamvcl._cli.messages import flag, listed
from streamvcl._features import cells
from streamvcl._features.labels import spelling
from streamvcl._features.readings import Reading, level
from streamvcl._shared.rows import Kind

MOST_CLASSES = 20  # that whole numbers are taken for
NO_LABEL = cells.BLANKS - {"none"}  # which is a usual class
CODE = re.compile(r"0\d+")
FEW = 3  # rows
USUAL_GAPS = 0.1  # the share of rows beyond which a word for a missing label may be a class


class TargetColumn(Protocol):
    past: dict[str, Any]  # the "rows" so far and what the guesses need, as a model's notes keep it

    def read(self, array: pa.Array) -> list[Any]:
        """With None for a row that has no target."""

    def examine(self, arrays: Iterable[pa.Array]) -> Counter[Any]:
        """A file's cells that are no target, with their counts. It raises if they are in doubt."""

    def follow(self, y: list[Any]) -> None:
        """Add them to the past."""

    @property
    def guesses(self) -> dict[str, Any]:
        """By name, once there is a past."""

    @property
    def description(self) -> str: ...


def has_numbers(evidence: Evidence) -> tuple[bool, str]:
    """And why. A few words among numbers are slips."""
    tally = evidence.tally
    codes = sum(bool(CODE.fullmatch(str(cell).strip())) for cell in evidence.first)
    if tally.reading.kind != Kind.NUMBER or 2 * codes > len(evidence.first):
        return False, "it has labels"
    if (numbers := len(tally.levels) - len(tally.placeholders)) > MOST_CLASSES:
        return True, f"it has more than {MOST_CLASSES} different numbers"
    if tally.has_fractions or tally.disputed:
        return True, "it has fractions" if tally.has_fractions else "it has amounts"
    return False, f"it has only {numbers} different whole numbers"


class LabelColumn:
    """Each keeps the form in which it first came: a CSV's "1" is a Parquet file's 1."""

    def __init__(
        self,
        known: Iterable[Hashable],
        exact: Iterable[str],
        hints: Hints,
        past: dict[str, Any] | None,
    ) -> None:
        """The `exact` labels are never missing, nor another's spelling."""
        self.known = {spelling(label): label for label in known}
        self.exact = {*map(spelling, exact)}
        self.alike = {cells.folded(key): key for key in reversed(self.known)}
        self.missing = hints.missing_levels
        self.past: dict[str, Any] = past or {"rows": 0, "counts": {}, "last": None, "run": 0}

    def read(self, array: pa.Array) -> list[Any]:
        different, places = columns.distinct(array)
        return [*map([*map(self.label, different)].__getitem__, places.tolist())]

    def label(self, cell: Any) -> Hashable:
        if cells.is_missing(cell) or level(cell) in self.missing:
            return None
        if (key := spelling(cell)) in self.known:
            return self.known[key]
        if key not in self.exact:
            if key.casefold() in NO_LABEL:
                return None
            if (alike := self.alike.get(cells.folded(key))) and len(key) > 1:
                if alike not in self.exact:
                    problem = f"label {key!r} is taken for {alike!r}"
                    warnings.warn(f"{problem}, unless you pass {flag('label', key)}", stacklevel=1)
                    return self.known[alike]
            elif alike:  # letters may well be the classes
                warnings.warn(f"labels {alike!r} and {key!r} are two classes", stacklevel=1)
        self.alike.setdefault(cells.folded(key), key)
        return self.known.setdefault(
            key, cell if isinstance(cell, int | float) else str(cell).strip()
        )

    def examine(self, arrays: Iterable[pa.Array]) -> Counter[Any]:
        counts, last, before = Counter[Any](), None, {*self.known, *self.exact}
        for array in filter(len, arrays):
            counts.update(dict(columns.counted(array)))
            last = array[-1].as_py()
        left_out = Counter({cell: n for cell, n in counts.items() if self.label(cell) is None})
        self._refuse_doubtful_gaps(left_out, counts.total())
        is_new = counts[last] == 1 and (key := spelling(last)) in self.known.keys() - before
        if is_new and counts.total() > MOST_CLASSES and not key.isdigit():
            for whole in (each for each in self.known if each != key and each.startswith(key)):
                raise ValueError(
                    f"the last label, {key!r}, may be {whole!r} in a file that was cut short. If "
                    f"it is a class, pass {flag('label', key)}"
                )
        return left_out

    def _refuse_doubtful_gaps(self, left_out: Counter[Any], rows: int) -> None:
        are_words = any(cells.plain_number("", str(label)) is None for label in self.known)
        for cell, count in left_out.items() if are_words else ():
            is_a_word = isinstance(cell, str) and cell.strip() and level(cell) not in self.missing
            if is_a_word and (cell.strip() == "NA" or count > max(USUAL_GAPS * rows, FEW)):
                raise ValueError(
                    f"the target is {cell!r} in {count:,} of {rows:,} rows. If that is a class, "
                    f"pass {flag('label', cell)}. If it means none, pass {flag('missing', cell)}"
                )

    def follow(self, y: list[Any]) -> None:
        counts = self.past["counts"]
        for label, count in Counter(y).items():
            counts[spelling(label)] = counts.get(spelling(label), 0) + count
        _follow(self.past, [*map({label: spelling(label) for label in {*y}}.get, y)])

    @property
    def guesses(self) -> dict[str, Hashable]:
        counts = self.past["counts"]
        return {
            "the commonest label": self.known[max(counts, key=counts.get)],
            "the last label": self.known[self.past["last"]],
        }

    @property
    def description(self) -> str:
        return listed(self.known.values())


class NumberColumn:
    description = "numbers"

    def __init__(self, reading: Reading, past: dict[str, Any] | None) -> None:
        self.reading = reading
        self.past: dict[str, Any] = past or {"rows": 0, "sum": 0.0, "last": None, "run": 0}

    def read(self, array: pa.Array) -> list[Any]:
        numbers = columns.values("", array, self.reading)
        return [each if each == each else None for each in numbers.tolist()]

    def examine(self, arrays: Iterable[pa.Array]) -> Counter[Any]:
        left_out, rows, total, largest, last = Counter[Any](), 0, 0.0, 0.0, 0.0
        for array in arrays:
            numbers = columns.values("", array, self.reading)
            left_out.update(array.filter(np.isnan(numbers)).to_pylist())
            if len(given := numbers[np.abs(numbers) > 0]):
                rows, total = rows + len(given), total + given.sum()
                largest = max(largest, abs(last), np.abs(given[:-1]).max(initial=0))
                last = given[-1]
        if (
            rows > MOST_CLASSES
            and abs(last) > largest
            and math.isclose(total, 2 * last, rel_tol=1e-6)
        ):
            raise ValueError(
                f"the last target, {last:g}, is the sum of the others: remove that row"
            )
        return left_out

    def follow(self, y: list[Any]) -> None:
        self.past["sum"] = sum(y, self.past["sum"])
        _follow(self.past, y)

    @property
    def guesses(self) -> dict[str, float]:
        mean = self.past["sum"] / self.past["rows"]
        return {"the mean": mean, "the last value": self.past["last"]}


def _follow(past: dict[str, Any], y: list[Any]) -> None:
    run = sum(1 for _ in takewhile(lambda each: each == y[-1], reversed(y)))
    run += past["run"] * (run == len(y) and past["last"] == y[-1])
    past.update(rows=past["rows"] + len(y), last=y[-1], run=run)
