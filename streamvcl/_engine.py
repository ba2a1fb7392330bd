"""Encoded rows in, probabilities out: cuts chunks, has them learned and commits the result."""

import warnings
from dataclasses import dataclass

import numpy as np

from streamvcl._chunker import Pending, chunk_length, default_chunk_size
from streamvcl._learner import Knowledge, Learner
from streamvcl._predictive import Predictive
from streamvcl._rows import Rows
from streamvcl._settings import Settings
from streamvcl._update import DivergedError

ATTEMPTS = 3  # rows that spoil this many updates in a row are dropped, or they would block the rest
UNSCALED = 100.0


@dataclass(eq=False)
class Engine:
    settings: Settings
    learner: Learner
    declared_classes: int
    pending: Pending
    known: Knowledge | None = None
    failures: int = 0

    def __post_init__(self) -> None:
        self._predictive: Predictive | None = None
        self._length = self._next_length()

    def add(self, rows: Rows) -> None:
        self.pending.add(rows)
        if self.pending.size >= self._length:
            while self.pending.size >= self._length:
                self._learn(self._length)
            self.pending = self.pending.compacted()

    def flush(self) -> None:
        if self.pending.size:
            self._learn(self.pending.size)

    def sample_probabilities(self, x: np.ndarray, classes: int) -> np.ndarray:
        if self.known is None or not classes:
            return np.ones((1, len(x), classes)) / classes
        if self._predictive is None or self._predictive.known is not self.known:
            self._predictive = Predictive(self.learner, self.known, self.settings.samples)
        return self._predictive.sample_probabilities(x, classes)

    def _next_length(self) -> int:
        known, mean = self.known, self.settings.chunk_size
        if mean is None:
            shape = (len(known.window[0].mean), known.features, known.rows) if known else (0, 0, 0)
            mean = default_chunk_size(*shape)
        length = chunk_length(mean, self.settings.seed, known.updates if known else 0)
        return length * (1 + self.failures)

    def _learn(self, length: int) -> None:
        chunk, rest = self.pending.cut(length, self.known.features if self.known else 0)
        try:
            known = self.learner.learn(self.known, chunk, self.declared_classes)
        except DivergedError:
            self._recover(length, rest)
            return
        except BaseException as error:
            error.add_note(
                f"streamvcl kept its last posterior and {self.pending.size} pending rows."
            )
            raise
        self.known, self.pending, self.failures = known, rest, 0
        self._length = self._next_length()
        if _looks_unscaled(chunk.x):
            warnings.warn(
                f"a feature is mostly beyond +-{UNSCALED:g}, and networks learn badly without "
                "scaling: put preprocessing.StandardScaler() in front, or scale pixels to [0, 1]",
                stacklevel=4,
            )

    def _recover(self, length: int, rest: Pending) -> None:
        self.failures = (self.failures + 1) % ATTEMPTS
        if self.failures:
            fate = f"its {length} rows stay pending and will be tried again"
        else:
            self.pending = rest
            fate = f"its {length} rows were dropped after {ATTEMPTS} attempts"
        self._length = self._next_length()
        message = f"an update diverged at every rate. The last posterior stays, and {fate}"
        warnings.warn(message, RuntimeWarning, stacklevel=5)


def _looks_unscaled(x: np.ndarray) -> bool:
    head = x[:64]
    return len(head) >= 4 and bool(((np.abs(head) > UNSCALED).mean(0) > 0.5).any())
