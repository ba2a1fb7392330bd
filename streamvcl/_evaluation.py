"""Held-out accuracy along a stream."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel


class Stream(Protocol):
    n_samples: int

    @property
    def boundaries(self) -> tuple[int, ...]: ...

    def iter_batches(self, size: int) -> Any: ...

    def iter_test_sets(self) -> Any: ...


class Trajectory(BaseModel):
    rows: list[int]  # how many had been delivered at each test
    accuracy: list[list[float]]  # tests by tasks
    train_seconds: float

    @property
    def final(self) -> float:
        return float(np.mean(self.accuracy[-1]))


BATCH_SIZE = 1000
ROWS_ALONG_THE_WAY = 1000  # of each test set; the last test uses them all


def follow(
    model: Any, stream: Stream, tests: int, advance: Callable[[int], object] = lambda rows: None
) -> Trajectory:
    """Train on `stream` and test on every task `tests` times, evenly spaced.

    The model is flushed only at the boundaries that the stream reveals, and at its end.
    """
    glimpses = [
        (X[:ROWS_ALONG_THE_WAY].copy(), y[:ROWS_ALONG_THE_WAY]) for X, y in stream.iter_test_sets()
    ]
    result, seen = Trajectory(rows=[], accuracy=[], train_seconds=0), 0
    for X, y in stream.iter_batches(min(BATCH_SIZE, max(stream.n_samples // tests, 1))):
        seen += len(y)
        is_last = seen == stream.n_samples
        started = time.perf_counter()
        model.learn_many(X, y)
        if is_last or seen in stream.boundaries:
            model.flush()
        result.train_seconds += time.perf_counter() - started
        if seen * tests >= (len(result.rows) + 1) * stream.n_samples:
            test_sets = stream.iter_test_sets() if is_last else glimpses
            result.rows.append(seen)
            result.accuracy.append(
                [float(np.mean(model.predict_many(X) == y)) for X, y in test_sets]
            )
        advance(len(y))
    return result
