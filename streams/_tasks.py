"""A stream made of tasks."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, Self, get_args

import numpy as np
from river.datasets import base

Change = Literal["abrupt", "gradual", "recurring"]
Batch = tuple[Any, ...]  # (X, y), or (X, y, {"task": ids}) where each task has its own head

BLUR = 0.2  # the deviation of a row's place in a gradual stream, in tasks
ROUNDS = 3  # of a recurring stream


@dataclass(frozen=True)
class Task:
    """Some rows of shared inputs. Nothing is copied until it is read."""

    inputs: np.ndarray
    rows: np.ndarray
    labels: np.ndarray  # of `rows`
    order: np.ndarray | None = None  # of the features

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, part: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        X = self.inputs[self.rows[part]]
        if self.order is not None:
            X = X.reshape(len(X), -1).take(self.order, axis=1).reshape(X.shape)
        return X, self.labels[part]


def scaled(X: np.ndarray) -> np.ndarray:
    return np.divide(X, 255, dtype=np.float32) if X.dtype == np.uint8 else X


class TaskStream(base.Dataset):
    """The training rows of several tasks, with held-out rows for each."""

    n_samples: int
    _prepare: Callable[[np.ndarray], np.ndarray] = staticmethod(scaled)

    def __init__(
        self,
        train: Sequence[Task],
        test: Sequence[Task],
        change: Change,
        rng: np.random.Generator,
        *,
        heads: bool = False,
    ) -> None:
        self._train, self._test, self._heads = train, test, heads
        self._task_of, self._row_of = _schedule([len(task) for task in train], change, rng)
        ends = [*(np.flatnonzero(np.diff(self._task_of)) + 1).tolist(), len(self._task_of)]
        self._boundaries = () if change == "gradual" else tuple(ends)
        classes = len(np.unique(np.concatenate([task.labels for task in train])))
        super().__init__(
            task=base.BINARY_CLF if classes == 2 else base.MULTI_CLF,
            n_features=train[0].inputs[0].size,
            n_samples=len(self._task_of),
            n_classes=classes,
        )

    @property
    def boundaries(self) -> tuple[int, ...]:
        """The row counts at which a learner may be told that a task has ended."""
        return self._boundaries

    @property
    def task_ends(self) -> tuple[int, ...]:
        """The row count by which each task has been seen whole: for scoring, not for learners."""
        tasks = range(len(self._train))
        return tuple(int(np.flatnonzero(self._task_of == task)[-1]) + 1 for task in tasks)

    def without_boundaries(self) -> Self:
        """The same rows, with nothing to mark where a task ends."""
        stream = copy.copy(self)
        stream._boundaries = ()
        return stream

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for X, y, *heads in self.iter_batches(256):
            for i, (row, label) in enumerate(zip(X.reshape(len(X), -1), y.tolist(), strict=True)):
                keywords = ({"task": int(head["task"][i])} for head in heads)
                yield dict(enumerate(row.tolist())), label, *keywords

    def iter_batches(self, size: int) -> Iterator[Batch]:
        """Yield the rows as arrays `(X, y)`. A batch ends early at each of `boundaries`.

        Where each task has its own head, `{"task": ids}` follows as a third item.
        """
        if size < 1:
            raise ValueError(f"size must be at least 1, not {size}")
        for first, last in pairwise(sorted({0, *self.boundaries, len(self._task_of)})):
            for start in range(first, last, size):
                yield self._read(slice(start, min(start + size, last)))

    def iter_test_sets(self) -> Iterator[Batch]:
        """Yield each task's held-out rows as one batch, in the order of the tasks."""
        for number, task in enumerate(self._test):
            yield self._batch(*task.read(slice(None)), np.full(len(task), number))

    def _read(self, part: slice) -> Batch:
        tasks, rows = self._task_of[part], self._row_of[part]
        parts = [self._train[task].read(rows[tasks == task]) for task in np.unique(tasks)]
        back = np.argsort(np.argsort(tasks, kind="stable"))
        X, y = (np.concatenate(arrays)[back] for arrays in zip(*parts, strict=True))
        return self._batch(X, y, tasks.copy())

    def _batch(self, X: np.ndarray, y: np.ndarray, tasks: np.ndarray) -> Batch:
        batch = self._prepare(X), y.copy()
        return (*batch, {"task": tasks}) if self._heads else batch


def _schedule(
    sizes: list[int], change: Change, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The task of each row of the stream, and its place within that task."""
    if change not in get_args(Change):
        raise ValueError(f"change must be one of {', '.join(get_args(Change))}, not {change!r}")
    tasks = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    rows = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
    if change == "abrupt":
        return tasks, rows
    progress = rows / np.array(sizes)[tasks]
    if change == "gradual":
        times = tasks + progress + BLUR * rng.normal(size=len(tasks))
    else:
        times = np.floor(progress * ROUNDS) * len(sizes) + tasks
    order = np.argsort(times, kind="stable")
    return tasks[order], rows[order]
