"""Labels to the network's outputs, which are given out in row order."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from streamvcl._data import vectors
from streamvcl._data.heads import MAX_OUTPUTS, Heads

MAX_FRACTIONAL_CLASSES = 100
USUAL_WHOLE_CLASSES = 100


class Labels:
    """A classifier's `Targets`."""

    def __init__(self, classes: Sequence[Hashable], heads: Heads) -> None:
        self.positions: dict[Hashable, int] = {}
        self._check_classes(classes, None)
        self.positions, self.heads = self._with(classes), heads

    @property
    def classes(self) -> list[Hashable]:
        return list(self.positions)

    @property
    def outputs(self) -> int:
        return len(self.heads.positions or self.positions)

    def read_one(self, y: Any) -> Hashable:
        return vectors.read_label(y)

    def read(self, y: Any, rows: int) -> list[Hashable]:
        return vectors.read_labels(y, rows)

    def encode(
        self, values: list[Hashable], tasks: Sequence[Hashable] | None, limit: int | None
    ) -> tuple[np.ndarray, None]:
        positions = self.positions
        is_routine = len(values) == 1 and values[0] in positions
        if is_routine and tasks is None and (limit is None or len(positions) <= limit):
            return np.array([positions[values[0]]]), None
        new = [label for label in dict.fromkeys(values) if label not in positions]
        self._check_classes(new, limit)
        positions = self._with(new) if new else positions
        y = [positions[label] for label in values]
        if new and self._whole(self.positions) <= USUAL_WHOLE_CLASSES < self._whole(positions):
            warnings.warn(
                f"more than {USUAL_WHOLE_CLASSES} labels are whole numbers, and each is a class. "
                "A count or an amount needs a regressor, ContinualRegressor. If they are classes, "
                "declare classes=",
                stacklevel=5,
            )
        outputs = np.array(y, np.int64) if tasks is None else self.heads.encode(tasks, y, limit)
        self.positions = positions
        return outputs, None

    def include(self, other: Self) -> np.ndarray:
        """Add another model's classes and heads. It returns where each of its outputs now is."""
        classes, outputs = other.classes, other.heads.outputs
        if not outputs:
            return self.encode(classes, None, None)[0]
        return self.encode([classes[i] for _, i in outputs], [t for t, _ in outputs], None)[0]

    def select(self, outputs: np.ndarray, tasks: Sequence[Hashable]) -> np.ndarray:
        return self.heads.select(outputs, tasks, len(self.positions))

    def _whole(self, positions: dict[Hashable, int]) -> int:
        """How many undeclared labels are written as whole numbers."""
        labels = list(positions)[self.heads.declared :]
        return sum(str(label).removesuffix(".0").lstrip("-").isdigit() for label in labels)

    def _with(self, new: Sequence[Hashable]) -> dict[Hashable, int]:
        return self.positions | {label: i for i, label in enumerate(new, len(self.positions))}

    def _check_classes(self, new: Sequence[Hashable], outputs: int | None) -> None:
        count = len(self.positions) + len(new)
        if outputs is not None and count > outputs:
            raise ValueError(
                f"label {[*self.positions, *new][outputs]!r} makes {outputs + 1} classes, but the "
                f"network has {outputs} outputs and a module cannot grow"
            )
        if count > MAX_OUTPUTS:
            raise ValueError(
                f"label {new[-1]!r} passes the limit of {MAX_OUTPUTS:,} classes. "
                "Is the label an id or a continuous target?"
            )
        if any(map(_is_fractional, new)) and (
            sum(map(_is_fractional, [*self.positions, *new])) > MAX_FRACTIONAL_CLASSES
        ):
            raise ValueError(
                f"label {new[-1]!r} passes the limit of {MAX_FRACTIONAL_CLASSES} classes that are "
                "fractional numbers. A continuous target needs a regressor, ContinualRegressor"
            )


def _is_fractional(label: Hashable) -> bool:
    return isinstance(label, float) and not label.is_integer()
