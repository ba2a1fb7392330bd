"""A stream made of tasks that follow each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from river.datasets import base

Batch = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class View:
    """Some rows of shared images, with their pixels reordered. Nothing is copied until read."""

    images: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    pixels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> Batch:
        rows = self.rows[part]
        images = self.images[rows].take(self.pixels, axis=1)
        return np.divide(images, 255, dtype=np.float32), self.labels[rows]


def permuted(train: Batch, test: Batch, n_tasks: int, seed: int) -> tuple[list[View], list[View]]:
    """Every row in each task. The first task keeps the natural order of the pixels."""
    if n_tasks < 1:
        raise ValueError(f"n_tasks must be at least 1, not {n_tasks}")
    rng, (rows, width) = np.random.default_rng(seed), train[0].shape
    orders = [np.arange(width), *(rng.permutation(width) for _ in range(n_tasks - 1))]
    return (
        [View(*train, rng.permutation(rows), pixels) for pixels in orders],
        [View(*test, np.arange(len(test[1])), pixels) for pixels in orders],
    )


def by_classes(
    train: Batch, test: Batch, groups: Sequence[Sequence[int]], seed: int
) -> tuple[list[View], list[View]]:
    """A task for each group of labels."""
    rng, pixels = np.random.default_rng(seed), np.arange(train[0].shape[1])

    def views(part: Batch) -> list[View]:
        members = [np.flatnonzero(np.isin(part[1], group)) for group in groups]
        return [View(*part, rng.permutation(rows), pixels) for rows in members]

    return views(train), views(test)


class TaskStream(base.Dataset):
    """Training rows task after task, with held-out rows for each task."""

    _reveals_boundaries = True

    def __init__(self, train: Sequence[View], test: Sequence[View]) -> None:
        self._train, self._test = train, test
        self._edges = [0, *accumulate(map(len, train))]
        super().__init__(
            task=base.MULTI_CLF,
            n_features=len(train[0].pixels),
            n_samples=self._edges[-1],
            n_classes=len(np.unique(train[0].labels)),
        )

    @property
    def boundaries(self) -> tuple[int, ...]:
        """The row counts at which a learner may be told that a task has ended."""
        return tuple(self._edges[1:]) if self._reveals_boundaries else ()

    def __iter__(self) -> Iterator[tuple[dict[int, float], int]]:
        for X, y in self.iter_batches(256):
            for row, label in zip(X.tolist(), y.tolist(), strict=True):
                yield dict(enumerate(row)), label

    def iter_batches(self, size: int) -> Iterator[Batch]:
        """Yield the rows as arrays `(X, y)`. A batch ends early at each of `boundaries`."""
        if size < 1:
            raise ValueError(f"size must be at least 1, not {size}")
        for first, last in pairwise(sorted({0, *self.boundaries, self._edges[-1]})):
            for start in range(first, last, size):
                yield self._read(start, min(start + size, last))

    def iter_test_sets(self) -> Iterator[Batch]:
        """Yield each task's held-out `(X, y)`, in the order of the tasks."""
        return (view[:] for view in self._test)

    def _read(self, start: int, stop: int) -> Batch:
        parts = [
            view[max(start - first, 0) : stop - first]
            for view, (first, last) in zip(self._train, pairwise(self._edges), strict=True)
            if first < stop and start < last
        ]
        X, y = zip(*parts, strict=True)
        return np.concatenate(X), np.concatenate(y)
