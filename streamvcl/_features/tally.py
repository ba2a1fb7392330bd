"""What a column's values say of its type, taken as a whole."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum
from itertools import combinations
from typing import Any

from streamvcl._features import cells, notation, readings, words
from streamvcl._features.notation import STYLES
from streamvcl._features.readings import LEVELS, TEXTS, Reading
from streamvcl._shared.rows import Kind

MOST_LEVELS = 10_000  # that are remembered
SLIPS = 0.02  # the share of values that may be slips. More of them mean something
VARIETY = 4  # different numbers for each different word, if the words are only placeholders
NAME, SENTENCE = 2, 5  # their usual lengths, in words
TEXT_EVIDENCE, MANY_WORDS = 20, 150  # in words beyond a name's
HAS_A_DIGIT = re.compile(r"\d")


@dataclass
class Tally:
    values: int = 0
    fits: Counter[str] = field(default_factory=Counter)  # the values that each style can read
    units: Counter[str] = field(default_factory=Counter)
    disputes: dict[str, str] = field(default_factory=dict)  # a value on which two styles differ
    disputed: int = 0  # how many values they differ on
    has_fractions: bool = False
    is_plain: bool = True  # all are numbers as programs write them
    # By their codes: for a level that has come once, its words beyond a name's.
    levels: dict[str, int] = field(default_factory=dict)
    placeholders: Counter[str] = field(default_factory=Counter)  # the levels that have no digit
    text_evidence: float = 0.0
    words: int = 0  # beyond a name's, in all its levels
    is_coded: bool = False  # it has had an `Enum`

    def __post_init__(self) -> None:
        """It shares nothing, so `replace` makes a copy. Counters are stored as dicts."""
        self.disputes, self.levels = dict(self.disputes), dict(self.levels)
        self.fits, self.units = Counter(self.fits), Counter(self.units)
        self.placeholders = Counter(self.placeholders)

    def add(self, name: Hashable, cell: Any, times: int = 1) -> None:
        """A cell that is not missing."""
        kind, values, unit = notation.written(name, cell)
        code, text = repr(readings.level(cell)), cells.as_text(cell) or ""
        self.values += times
        self.is_plain &= cells.plain_number(name, cell) is not None
        self.has_fractions |= all(value % 1 for value in values.values()) and kind == Kind.NUMBER
        for style in values:
            self.fits[style] += times
        if unit:
            self.units[unit] += times
        self.disputed += times * (len({*values.values()}) > 1)
        for one, other in combinations(values, 2):
            if values[one] != values[other]:
                self.disputes.setdefault(f"{one} {other}", text)
        if not (values or HAS_A_DIGIT.search(text)) and len(self.placeholders) < MOST_LEVELS:
            self.placeholders[code] += times
        if len(self.levels) < MOST_LEVELS:
            self._weigh_as_text(code, 0 if values else max(words.count(text) - NAME, 0), times)
        self.is_coded |= isinstance(cell, Enum)

    def _weigh_as_text(self, code: str, excess: int, times: int) -> None:
        """By Good and Turing, the levels that came once stand for those that are yet to come.

        So their words are evidence of text, and each row is half a word against it.
        """
        self.words += excess * (code not in self.levels)
        excess *= code not in self.levels and times == 1
        self.text_evidence += excess - self.levels.get(code, 0) - times / 2
        self.levels[code] = excess

    @property
    def _is_text(self) -> bool:
        """Or it has many different sentences, however often they come."""
        are_sentences = self.words >= (SENTENCE - NAME) * len(self.levels) >= MANY_WORDS
        return self.text_evidence >= TEXT_EVIDENCE or are_sentences

    @property
    def reading(self) -> Reading:
        """Numbers or times, unless too many values are neither. In doubt, it has no style."""
        if self.is_coded:
            return LEVELS
        kind = max(STYLES, key=self._readable)
        readable, placeholders = self._readable(kind), self.placeholders.total()
        others, slips = self.values - readable - placeholders, SLIPS * self.values
        are_codes = kind == Kind.NUMBER and not self.has_fractions and others >= slips
        is_varied = len(self.levels) >= (1 + VARIETY) * len(self.placeholders)
        if readable <= others or are_codes or not (is_varied or placeholders < slips):
            return TEXTS if self._is_text else LEVELS
        return self.reading_as(kind)

    def reading_as(self, kind: Kind) -> Reading:
        styles, unit = self.styles(kind), max(self.units, key=self.units.__getitem__, default="")
        if kind == Kind.TIME:
            unit = notation.CLOCK_ALONE * (
                2 * self.units[notation.CLOCK_ALONE] >= self.fits[styles[0]] > 0
            )
        missing = tuple(sorted(map(float, self.placeholders)))
        return Reading(kind, styles[0] * (len(styles) == 1), unit, "", missing)

    def styles(self, kind: Kind) -> list[str]:
        """Those that read the most values."""
        most = max(self.fits[style] for style in STYLES[kind])
        return [style for style in STYLES[kind] if self.fits[style] == most]

    def doubt(self, kind: Kind) -> str | None:
        """A value that those read differently."""
        pairs = map(" ".join, combinations(self.styles(kind), 2))
        return next((self.disputes[pair] for pair in pairs if pair in self.disputes), None)

    def _readable(self, kind: Kind) -> int:
        in_other_units = self.units.total() - max(self.units.values(), default=0)
        return self.fits[self.styles(kind)[0]] - in_other_units * (kind == Kind.NUMBER)
