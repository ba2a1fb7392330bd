"""A regressor's targets. Each task has one output, and a stream without tasks has just one."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from streamvcl._features import vectors
from streamvcl._features.heads import Heads
from streamvcl._shared.rows import OutputCapacity


class Numbers:
    """A regressor's `Targets`."""

    KIND: ClassVar[str] = "number"

    def __init__(self, heads: Heads) -> None:
        self.heads = heads

    @property
    def outputs(self) -> int:
        return len(self.heads.positions) or 1

    @property
    def output_folds(self) -> dict[int, int | None]:
        return {}

    def read_one(self, y: Any) -> float:
        return vectors.read_number(y)

    def read(self, y: Any, rows: int) -> list[float]:
        return vectors.read_numbers(y, rows)

    def encode(
        self, values: list[float], tasks: Sequence[Hashable] | None, capacity: OutputCapacity | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if tasks is None:
            return np.zeros(len(values), np.int64), np.array(values)
        return self.heads.encode(tasks, [0] * len(tasks), capacity), np.array(values)

    def include(self, other: Self) -> np.ndarray:
        tasks = [*other.heads.tasks]
        return self.encode([0.0] * other.outputs, tasks or None, None)[0]

    def select(self, outputs: np.ndarray, tasks: Sequence[Hashable] | None) -> np.ndarray:
        """A task never seen reads the last output, which the caller has left spare."""
        if tasks is None:
            return outputs
        heads = np.array([self.heads.tasks.get(task, -1) for task in tasks], np.int64)
        return np.take_along_axis(outputs, heads[None, :, None], 2)
