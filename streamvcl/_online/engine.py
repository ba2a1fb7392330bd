"""Encoded rows in, outputs out: cuts chunks, has them learned and commits the result."""

import logging
import warnings
from typing import NamedTuple

import numpy as np

from streamvcl._networks.likelihoods import Likelihood
from streamvcl._online.chunks import Pending, chunk_length, default_chunk_size
from streamvcl._online.drift import DriftDetector
from streamvcl._online.short_term import ShortTerm, Voters, newest, reach
from streamvcl._shared.layout import size
from streamvcl._shared.rows import Rows
from streamvcl._training.learner import Learner
from streamvcl._training.objective import DivergedError
from streamvcl._training.snapshot import Snapshot

ATTEMPTS = 3  # rows that spoil this many updates in a row are dropped, or they would block the rest
TESTED_ROWS = 768  # the last rows of a chunk are predicted before it is learned
UNSCALED = 100.0


class Options(NamedTuple):
    chunk_size: int | None
    short_term: bool
    voters: int  # the part of the replay budget that short-term evidence holds
    detect_drift: bool
    half_life: float | None


class State(NamedTuple):
    """All that the chunks so far have left behind. It is replaced whole, or not at all."""

    snapshot: Snapshot | None = None
    short_term: ShortTerm = ShortTerm()
    drift: DriftDetector = DriftDetector()
    failures: int = 0


class Engine:
    state: State
    pending: Pending
    _length: int  # of the chunk being filled
    _voters: Voters | None
    _voters_read: int  # how many of the pending rows they have taken in

    def __init__(self, options: Options, learner: Learner, state: State, pending: Pending) -> None:
        self.options, self.learner = options, learner
        self._commit(state, pending)

    @property
    def likelihood(self) -> Likelihood:
        return (self.state.snapshot or self.learner).likelihood

    def add(self, rows: Rows) -> None:
        self.pending.add(rows)
        if self.pending.size >= self._length:
            while self.pending.size >= self._length:
                self._learn(self._length)
            self.pending = self.pending.compacted()

    def flush(self) -> None:
        if self.pending.size:
            self._learn(self.pending.size)
        cleared = self.state.short_term._replace(voters=None)
        self._commit(self.state._replace(short_term=cleared), self.pending)

    def predict(self, x: np.ndarray, outputs: int) -> np.ndarray:
        """Samples by rows by `outputs`, in float64."""
        snapshot = self.state.snapshot
        if snapshot is None or not len(x):
            values = np.zeros((1, len(x), outputs))
        else:
            values = snapshot.predict(x, outputs)
        has_votes = self.options.short_term and not self.learner.heads
        if has_votes and (voters := self._newest_rows(x.shape[1], outputs)):
            values = self.state.short_term.blend(values, x, voters)
        return values

    def _newest_rows(self, features: int, classes: int) -> Voters | None:
        """Brought up to date when a prediction needs them, so that learning never pays for it."""
        voters, pending = self._voters, self.pending
        unread, self._voters_read = pending.size - self._voters_read, pending.size
        if voters and unread == 1 and voters.shape == (features, classes):
            voters.add(pending.last(1))
        elif unread or not voters:
            rows = self.state.short_term.voters
            if pending.size:
                count = reach(features)
                rows = newest(rows, pending.last(count), count)
            self._voters = Voters(rows, classes) if rows else None
        return self._voters

    def _commit(self, state: State, pending: Pending) -> None:
        snapshot, mean = state.snapshot, self.options.chunk_size
        if mean is None and snapshot:
            mean = default_chunk_size(size(snapshot.layout), snapshot.features, snapshot.rows)
        elif mean is None:
            mean = default_chunk_size(0, 0, 0)
        length = chunk_length(mean, self.learner.seed, snapshot.updates if snapshot else 0)
        self.state, self.pending = state, pending
        self._length = length * (1 + state.failures)
        self._voters, self._voters_read = None, 0

    def _learn(self, length: int) -> None:
        snapshot = self.state.snapshot
        chunk, rest = self.pending.cut(length, snapshot.features if snapshot else 0)
        try:
            self._commit(self._after(chunk), rest)
        except DivergedError:
            self._recover(length, rest)
        except BaseException as error:
            error.add_note(f"The last posterior and {self.pending.size} pending rows were kept.")
            raise
        if _looks_unscaled(chunk.x):
            warnings.warn(
                f"a feature is mostly beyond +-{UNSCALED:g}, and networks learn badly without "
                "scaling: put preprocessing.StandardScaler() in front, or scale pixels to [0, 1]",
                stacklevel=5,
            )

    def _after(self, chunk: Rows) -> State:
        """Test on the chunk, forget what must go, then learn it."""
        options, (snapshot, short_term, drift, _) = self.options, self.state
        if self.learner.heads:
            pass  # votes and error rates would mix up the tasks
        elif snapshot is None:
            short_term = short_term._replace(voters=newest(None, chunk, options.voters))
        elif options.short_term or options.detect_drift:
            tested, classes = chunk[-TESTED_ROWS:], snapshot.likelihood.covering(chunk.y).outputs
            logits = snapshot.predict(tested.x, classes, at_mean=True)[0]
            if not np.isfinite(logits).all():
                raise DivergedError
            if options.short_term:
                short_term = short_term.fitted(logits, chunk, options.voters)
            if options.detect_drift:
                past = snapshot.buffer.rows if snapshot.buffer else None
                drift, changed_by = drift.observe(tested, logits, past)
                if classes > snapshot.likelihood.outputs:
                    drift = DriftDetector()  # a new class's errors say nothing about the old ones
                elif changed_by is not None:
                    logging.getLogger("streamvcl").info(
                        "the concept changed: dropping the evidence of %d rows", snapshot.rows
                    )
                    snapshot = snapshot.discounted(0.0)
                    if len(tested) == len(chunk):  # else it may have changed long before
                        chunk = chunk[changed_by:]
        if snapshot and options.half_life:
            snapshot = snapshot.discounted(0.5 ** (len(chunk) / options.half_life))
        return State(self.learner.learn(snapshot, chunk), short_term, drift)

    def _recover(self, length: int, rest: Pending) -> None:
        failures = (self.state.failures + 1) % ATTEMPTS
        self._commit(self.state._replace(failures=failures), self.pending if failures else rest)
        fate = "stay pending" if failures else f"were dropped after {ATTEMPTS} attempts"
        warnings.warn(
            f"an update diverged. The last posterior stays; {length} rows {fate}",
            RuntimeWarning,
            stacklevel=6,
        )


def _looks_unscaled(x: np.ndarray) -> bool:
    head = x[:64]
    return len(head) >= 4 and bool(((np.abs(head) > UNSCALED).mean(0) > 0.5).any())
