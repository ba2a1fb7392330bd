"""A file's target column: whether it has classes or amounts, and what naive guesses score on it."""

import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol, TypeVar

from river import stats

from streamvcl._commands.reading import listed
from streamvcl._data import cells, vectors

MOST_CLASSES = 20  # that whole numbers are taken for
ENOUGH = 1000  # distinct values to judge by
NO_LABEL = cells.BLANKS - {"none"}  # which is a usual class
CODE = re.compile(r"0\d+")
Y = TypeVar("Y")


class Targets(Protocol[Y]):
    def read(self, cell: Any) -> Y: ...

    def follow(self, y: Y) -> None:
        """Score the naive guesses on it, unless it is the first."""

    @property
    def baseline(self) -> tuple[str, float]:
        """The better guess, and its accuracy or RMSE."""

    @property
    def description(self) -> str: ...


def is_missing(cell: Any) -> bool:
    return cell.strip().casefold() in NO_LABEL if isinstance(cell, str) else cells.is_missing(cell)


def has_amounts(column: Iterable[Any]) -> tuple[bool, str]:
    """And why. A few words among numbers are slips, which are refused at their own rows."""
    values: set[str] = set()
    for cell in column:
        values.add(_key(cell))
        if len(values) >= ENOUGH:
            break
    forms = {text: cells.read_cell("", text) for text in values if not CODE.fullmatch(text)}
    numbers = [value for value, form in forms.values() if form in (cells.NUMBER, cells.MARKED)]
    if 2 * len(numbers) <= len(values):
        return False, "it has labels"
    if len(numbers) > MOST_CLASSES:
        return True, f"it has more than {MOST_CLASSES} different numbers"
    if any(number % 1 for number in numbers):
        return True, "it has fractions"
    return False, f"it has only {len(numbers)} different whole numbers"


class Labels:
    """Each keeps the form in which it first came: a CSV's "1" is a Parquet file's 1."""

    def __init__(self, known: Iterable[Hashable]) -> None:
        self.known = {_key(label): label for label in known}
        self._counts, self._hits = Counter[Hashable](), Counter[str]()
        self._last: Hashable = None
        self._commonest: Hashable = None

    def read(self, cell: Any) -> Hashable:
        label = cell.strip() if isinstance(cell, str) else vectors.read_label(cell)
        if (key := _key(label)) not in self.known:
            if alike := [known for known in self.known if known.casefold() == key.casefold()]:
                warnings.warn(f"labels {alike[0]!r} and {key!r} are two classes", stacklevel=1)
            self.known[key] = label if isinstance(label, int | float) else str(label)
        return self.known[key]

    def follow(self, label: Hashable) -> None:
        self._hits["the commonest label so far"] += label == self._commonest
        self._hits["the previous label"] += label == self._last
        self._counts[label] += 1
        if self._counts[label] > self._counts[self._commonest]:
            self._commonest = label
        self._last = label

    @property
    def baseline(self) -> tuple[str, float]:
        name, hits = self._hits.most_common(1)[0]
        return name, hits / (self._counts.total() - 1)

    @property
    def description(self) -> str:
        return listed([*self.known.values()])


class Amounts:
    description = "numbers"

    def __init__(self, with_point: Callable[[Any], Any]) -> None:
        self._with_point, self._mean, self._last = with_point, stats.Mean(), 0.0
        self._squares = {"the mean so far": 0.0, "the previous value": 0.0}

    def read(self, cell: Any) -> float:
        return vectors.read_number(self._with_point(cell))

    def follow(self, number: float) -> None:
        for name, guess in zip(self._squares, (self._mean.get(), self._last), strict=True):
            self._squares[name] += (number - guess) ** 2 if self._mean.n else 0
        self._mean.update(number)
        self._last = number

    @property
    def baseline(self) -> tuple[str, float]:
        name = min(self._squares, key=self._squares.__getitem__)
        return name, math.sqrt(self._squares[name] / (self._mean.n - 1))


def _key(label: Any) -> str:
    """Without what programs change as they write it."""
    text = unicodedata.normalize("NFC", str(label)).strip()
    if text.casefold() in ("true", "false"):
        return text.casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)
