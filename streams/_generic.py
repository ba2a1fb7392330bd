"""Streams made from anyone's data."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streams._tasks import Change, Task, TaskStream

Arrays = tuple[np.ndarray, np.ndarray]


class Permuted(TaskStream):
    """All the rows in every task, each time with the features in another order.

    The first task keeps the natural order. One copy of the data is held, however many tasks there
    are. Rows keep their shape, and `uint8` inputs are taken for pixels and scaled to [0, 1].

    Parameters
    ----------
    train
        A pair `(X, y)` of arrays or tensors, or a torch data set of `(x, y)`, which is read once.
    test
        The same for the held-out rows. By default a sixth of `train` is held out.
    n_tasks
        The number of permutations.
    change
        "abrupt": task after task. "gradual": each task fades into the next. "recurring": the
        tasks take turns, three times over.
    seed
        Fixes the permutations and the order of the rows.

    Examples
    --------
    >>> X, y = np.random.default_rng(0).random((600, 8)), np.arange(600) % 3
    >>> Permuted((X, y), n_tasks=2).boundaries
    (500, 1000)

    """

    def __init__(
        self,
        train: Any,
        test: Any = None,
        *,
        n_tasks: int = 10,
        change: Change = "abrupt",
        seed: int = 0,
    ) -> None:
        if n_tasks < 1:
            raise ValueError(f"n_tasks must be at least 1, not {n_tasks}")
        (X, y), (X_test, y_test) = _train_and_test(train, test)
        rng = np.random.default_rng(seed)
        orders = [None, *(rng.permutation(X[0].size) for _ in range(n_tasks - 1))]
        shuffles = [rng.permutation(len(y)) for _ in orders]
        super().__init__(
            [Task(X, rows, y[rows], order) for rows, order in zip(shuffles, orders, strict=True)],
            [Task(X_test, np.arange(len(y_test)), y_test, order) for order in orders],
            change,
            rng,
        )


class Split(TaskStream):
    """A task for each group of classes. A row's label is its class's position in the group.

    Parameters
    ----------
    groups
        The classes of each task, such as `[(0, 1), (2, 3)]`.
    heads
        Whether each row comes with its task, so that the tasks need not share their outputs.
    train, test, change, seed
        As for `Permuted`.

    """

    def __init__(
        self,
        train: Any,
        test: Any = None,
        *,
        groups: Sequence[Sequence[Hashable]],
        heads: bool = False,
        change: Change = "abrupt",
        seed: int = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        tasks = (_grouped(part, groups, rng, relabel=True) for part in _train_and_test(train, test))
        super().__init__(next(tasks), next(tasks), change, rng, heads=heads)


class ClassIncremental(TaskStream):
    """A task for each group of classes, which keep their own labels. Arguments as for `Split`."""

    def __init__(
        self,
        train: Any,
        test: Any = None,
        *,
        groups: Sequence[Sequence[Hashable]],
        change: Change = "abrupt",
        seed: int = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        tasks = (
            _grouped(part, groups, rng, relabel=False) for part in _train_and_test(train, test)
        )
        super().__init__(next(tasks), next(tasks), change, rng)


def hold_out(data: Arrays) -> tuple[Arrays, Arrays]:
    """Five sixths and a sixth: every sixth row of each class, however the rows are sorted."""
    X, y = data
    is_held_out = np.zeros(len(y), bool)
    is_held_out[np.argsort(y, kind="stable")[5::6]] = True
    return (X[~is_held_out], y[~is_held_out]), (X[is_held_out], y[is_held_out])


def _train_and_test(train: Any, test: Any) -> tuple[Arrays, Arrays]:
    if test is None:
        return hold_out(_arrays(train, "train"))
    train, test = _arrays(train, "train"), _arrays(test, "test")
    if (shape := train[0].shape[1:]) != (test_shape := test[0].shape[1:]):
        raise ValueError(f"train has rows of shape {shape}, and test of shape {test_shape}")
    return train, test


def _arrays(data: Any, name: str) -> Arrays:
    if isinstance(data, tuple | list) and len(data) == 2:
        X, y = map(np.asarray, data)
    else:
        rows = [data[i] for i in range(len(data))] if hasattr(data, "__len__") else list(data)
        if any(len(row) != 2 for row in rows):
            raise ValueError(f"{name} must be a pair (X, y), or a data set of pairs (x, y)")
        X, y = (np.array([np.asarray(row[side]) for row in rows]) for side in (0, 1))
    if X.ndim < 2 or y.shape != (len(X),) or not len(X):
        raise ValueError(f"{name} needs rows with a label each, not shapes {X.shape} and {y.shape}")
    return X, y


def _grouped(
    data: Arrays, groups: Sequence[Sequence[Hashable]], rng: np.random.Generator, *, relabel: bool
) -> list[Task]:
    (X, y), tasks = data, []
    if not len(groups) or any(np.isscalar(group) for group in groups):
        raise ValueError("groups must list the classes of each task, such as [(0, 1), (2, 3)]")
    for group in groups:
        matches = np.stack([y == label for label in group], 1)
        if absent := [
            label for label, rows in zip(group, matches.T, strict=True) if not rows.any()
        ]:
            raise ValueError(f"class {absent[0]!r} in groups has no training or no held-out rows")
        rows = rng.permutation(np.flatnonzero(matches.any(1)))
        tasks.append(Task(X, rows, matches[rows].argmax(1) if relabel else y[rows]))
    return tasks
