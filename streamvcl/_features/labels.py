"""Labels to the network's outputs, which are given out in row order.

With a module, labels that are numbers of its outputs keep those. The outputs between them are then
held by spare labels, which no row has had. Only a trained module answers for those.
"""

import re
import reprlib
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from streamvcl._features import vectors
from streamvcl._features.cells import BOOLS
from streamvcl._features.heads import MAX_OUTPUTS, Heads
from streamvcl._shared.errors import InputError, InputWarning, Remedy
from streamvcl._shared.rows import OutputCapacity

MAX_FRACTIONAL_CLASSES = 100
USUAL_WHOLE_CLASSES = 100


@dataclass(frozen=True)
class Former:
    """Holds the place of a class that was merged `into` the one at that place, or else retired."""

    number: int
    into: int | None


class Labels:
    """A classifier's `Targets`."""

    KIND: ClassVar[str] = "class"

    def __init__(
        self,
        classes: Sequence[Hashable],
        heads: Heads,
        spare: Sequence[Hashable] | None = None,
        hidden: Sequence[int] = (),
    ) -> None:
        self.positions: dict[Hashable, int] = {}
        self._check_classes(classes, None)
        self.positions, self.heads = self._with(classes), heads
        self.spare = spare  # None unless labels are numbered
        self.hidden = hidden  # the outputs that are left out of answers
        self._has_warned = False
        self.refolded()

    def refolded(self) -> Self:
        classes = enumerate(self.positions)
        self.folds = {at: label.into for at, label in classes if isinstance(label, Former)}
        return self

    @property
    def classes(self) -> list[Hashable]:
        return list(self.positions)

    @property
    def shown(self) -> list[Hashable]:
        """The classes that answers have."""
        hidden = {*self.hidden, *self.folds}
        return [label for label, output in self.positions.items() if output not in hidden]

    @property
    def outputs(self) -> int:
        return len(self.heads.positions or self.positions)

    @property
    def output_folds(self) -> dict[int, int | None]:
        """With heads, a merged class's new rows simply go to one output."""
        if not self.heads.tasks:
            return self.folds
        retired = {at for at, into in self.folds.items() if into is None}
        return {output: None for (_, at), output in self.heads.positions.items() if at in retired}

    def place(self, label: Any) -> int:
        """Among those that are `shown`."""
        if (label := vectors.read_label(label)) not in (shown := self.shown):
            raise ValueError(f"the model has no class {label!r}: it has {reprlib.repr(shown)}")
        return shown.index(label)

    def read_one(self, y: Any) -> Hashable:
        return vectors.read_label(y)

    def read(self, y: Any, rows: int) -> list[Hashable]:
        return vectors.read_labels(y, rows)

    def encode(
        self,
        values: list[Hashable],
        tasks: Sequence[Hashable] | None,
        capacity: OutputCapacity | None,
    ) -> tuple[np.ndarray, None]:
        positions = self.positions
        if len(values) == 1 and values[0] in positions and tasks is None and capacity is None:
            return np.array([positions[values[0]]]), None
        if capacity and tasks is None and self._is_numbered(values[0], capacity):
            return self._numbered(values, capacity, self.spare or []), None
        new = [label for label in dict.fromkeys(values) if label not in positions]
        self._check_classes(new, capacity)
        self.check_spellings(new)
        if capacity and tasks is None and self.heads.declared < capacity.outputs:
            self._warn_if_trained(capacity, [*positions, *new][0])
        positions = self._with(new) if new else positions
        y = [positions[label] for label in values]
        if new and self._whole(self.positions) <= USUAL_WHOLE_CLASSES < self._whole(positions):
            problem = f"more than {USUAL_WHOLE_CLASSES} labels are whole numbers, each a class"
            warnings.warn(InputWarning(problem, Remedy.REGRESSOR, Remedy.CLASSES), stacklevel=5)
        outputs = np.array(y, np.int64) if tasks is None else self.heads.encode(tasks, y, capacity)
        self.positions = positions
        return outputs, None

    def include(self, other: Self) -> np.ndarray:
        """Add another model's classes and heads. It returns where each of its outputs now is."""
        places = self.placed(other.classes, other.heads)
        self.refolded()
        return places

    def placed(self, classes: list[Hashable], heads: Heads) -> np.ndarray:
        if not (outputs := heads.outputs):
            return self.encode(classes, None, None)[0]
        return self.encode([classes[i] for _, i in outputs], [t for t, _ in outputs], None)[0]

    def select(self, outputs: np.ndarray, tasks: Sequence[Hashable] | None) -> np.ndarray:
        if tasks is not None:
            outputs = self.heads.select(outputs, tasks, len(self.positions))
        if not (self.hidden or self.folds):
            return outputs
        outputs = outputs.copy()
        for at, into in self.folds.items():
            if into is not None:
                outputs[..., into] = np.logaddexp(outputs[..., into], outputs[..., at])
        return np.delete(outputs, [*self.hidden, *self.folds], -1)

    def _is_numbered(self, label: Hashable, capacity: OutputCapacity) -> bool:
        """The first label decides, unless some were declared."""
        if self.spare is not None:
            return True
        if not self.positions:
            return _number(label, capacity) is not None
        return capacity.are_trained and all(
            _number(c, capacity) == i for c, i in self.positions.items()
        )

    def _numbered(
        self, values: list[Hashable], capacity: OutputCapacity, spare: Sequence[Hashable]
    ) -> np.ndarray:
        """A label that is no free output's number takes the first that is free."""
        classes, free = self.classes, [self.positions[label] for label in spare]
        for label in dict.fromkeys(values):
            if label in self.positions and label not in spare:
                continue
            if (number := _number(label, capacity)) is not None:
                end = capacity.outputs if capacity.are_trained else number + 1
                free += range(len(classes), end)
                classes += [_typed_like(label, i) for i in range(len(classes), end)]
            if not free:
                self._check_capacity([*classes, label], capacity)
                free, classes = [len(classes)], [*classes, label]
            output = number if number in free else free[0]
            if output != number:
                self._warn_if_trained(capacity, label)
            classes[output] = label
            free.remove(output)
        self.positions = {label: i for i, label in enumerate(classes)}
        self.spare, self.hidden = [classes[i] for i in free], [] if capacity.are_trained else free
        self.refolded()
        return np.array([self.positions[label] for label in values], np.int64)

    def _warn_if_trained(self, capacity: OutputCapacity, label: Hashable) -> None:
        if capacity.are_trained and not self._has_warned:
            warnings.warn(
                f"network's last layer seems trained, but label {label!r} is not at an output of "
                "that number, and takes the first that is free. To keep what the layer knows, "
                "declare classes= with a label for each of its outputs, in their order",
                stacklevel=6,
            )
            self._has_warned = True

    def _whole(self, positions: dict[Hashable, int]) -> int:
        """How many undeclared labels are written as whole numbers."""
        labels = list(positions)[self.heads.declared :]
        return sum(str(label).removesuffix(".0").lstrip("-").isdigit() for label in labels)

    def _with(self, new: Sequence[Hashable]) -> dict[Hashable, int]:
        return self.positions | {label: i for i, label in enumerate(new, len(self.positions))}

    def check_spellings(self, new: Sequence[Hashable]) -> None:
        """To join "1" and 1 would answer one of their senders with labels that it never uses."""
        spelled = {spelling(label): label for label in self.positions} if new else {}
        for label in new:
            known = spelled.setdefault(spelling(label), label)
            if isinstance(known, str) != isinstance(label, str):
                raise InputError(
                    f"label {label!r} would be another class than {known!r}, which is spelled "
                    f"alike. Pass {known!r}",
                    value=label,
                )

    def _check_capacity(self, classes: Sequence[Hashable], capacity: OutputCapacity | None) -> None:
        if capacity and len(classes) > capacity.outputs:
            raise ValueError(
                f"label {classes[capacity.outputs]!r} makes {capacity.outputs + 1} classes, but "
                f"the network has {capacity.outputs} outputs and a module cannot grow"
            )

    def _check_classes(self, new: Sequence[Hashable], capacity: OutputCapacity | None) -> None:
        self._check_capacity([*self.positions, *new], capacity)
        count = len(self.positions) + len(new)
        if count > MAX_OUTPUTS:
            raise ValueError(
                f"label {new[-1]!r} passes the limit of {MAX_OUTPUTS:,} classes. "
                "Is the label an id or a continuous target?"
            )
        if any(map(_is_fractional, new)) and (
            sum(map(_is_fractional, [*self.positions, *new])) > MAX_FRACTIONAL_CLASSES
        ):
            raise InputError(
                f"label {new[-1]!r} passes the limit of {MAX_FRACTIONAL_CLASSES} classes that are "
                "fractional numbers",
                Remedy.REGRESSOR,
                value=new[-1],
            )


def spelling(label: Hashable) -> str:
    """Without what programs change as they write it."""
    text = unicodedata.normalize("NFC", str(label)).strip()
    if text.casefold() in BOOLS:
        return f"{BOOLS[text.casefold()]:.0f}"
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def _is_fractional(label: Hashable) -> bool:
    return isinstance(label, float) and not label.is_integer()


def _number(label: Any, capacity: OutputCapacity) -> int | None:
    """That of the output which it names, if it does."""
    is_whole = isinstance(label, int | float) and not _is_fractional(label)
    return int(label) if is_whole and 0 <= label < capacity.outputs else None


def _typed_like(label: Any, number: int) -> Hashable:
    return typed if (typed := type(label)(number)) == number else number  # a bool may not hold it
