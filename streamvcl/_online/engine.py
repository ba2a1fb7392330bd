"""Encoded rows in, outputs out: cuts chunks, has them learned and commits the result."""

import logging
import warnings
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from streamvcl._networks.likelihoods import Likelihood
from streamvcl._online.chunks import Pending, chunk_length, default_chunk_size
from streamvcl._online.concepts import Concepts
from streamvcl._online.short_term import FOLLOWED_ROWS, Layer, ShortTerm
from streamvcl._shared.layout import size
from streamvcl._shared.rows import Rows
from streamvcl._training.learner import Learner
from streamvcl._training.objective import DivergedError
from streamvcl._training.snapshot import Snapshot

ATTEMPTS = 3  # rows that spoil this many updates in a row are dropped, or they would block the rest
WARY_LOOK = 64
LOOK = 128  # pending rows are examined this many at a time, and may end the chunk early
SHORTEST_CUT = 8
NOVEL = 0.5
TRIAL_CHUNK = 128
MOST_FOLLOWED = 2048
UNSCALED = 100.0
LIGHT = 0.05


class Options(NamedTuple):
    chunk_size: int | None
    short_term: bool
    voters: int  # the part of the replay budget that short-term evidence holds
    shelved: int  # the most of it that retired concepts may hold
    detect_drift: bool
    half_life: float | None


class State(NamedTuple):
    """All that the rows so far have left behind. It is replaced whole, or not at all."""

    snapshot: Snapshot | None = None
    short_term: ShortTerm = ShortTerm()
    concepts: Concepts = Concepts()
    examined: int = 0  # of the pending rows
    failures: int = 0
    heaviest: float = 0.0  # of the weights so far

    def placed(self, learner: Learner) -> Self:
        """With each snapshot on its device."""
        snapshot = self.snapshot and learner.placed(self.snapshot)
        return self._replace(snapshot=snapshot, concepts=self.concepts.mapped(learner.placed))


class Engine:
    state: State
    pending: Pending
    _length: int  # of the chunk being filled
    _layer: Layer | None
    _followed: tuple[int, int]  # the pending rows that it has taken in

    def __init__(self, options: Options, learner: Learner, state: State, pending: Pending) -> None:
        self.options, self.learner = options, learner
        self._commit(state, pending)

    @property
    def likelihood(self) -> Likelihood:
        return (self.state.snapshot or self.learner).likelihood

    def add(self, rows: Rows) -> None:
        self.pending.add(rows)
        if self.pending.size >= self._stop:
            pending = self.pending
            while self.pending.size >= self._next_stop:
                self._advance(self._length)
            if self.pending is not pending:
                self.pending = self.pending.compacted()
            self._stop = self._next_stop

    def flush(self) -> None:
        failures = self.state.failures
        while self.pending.size and self.state.failures <= failures:
            failures = self.state.failures
            self._advance(self.pending.size)
        self._commit(self.state._replace(short_term=self.state.short_term.cleared()), self.pending)

    def predict(self, x: np.ndarray, outputs: int) -> np.ndarray:
        """Samples by rows by `outputs`, in float64."""
        snapshot = self.state.snapshot
        if snapshot is None or not len(x):
            values = np.zeros((1, len(x), outputs))
        else:
            values = snapshot.predict(x, outputs)
        has_rows = self.pending.size or self.state.short_term.voters
        if self.options.short_term and has_rows and len(x) and not self.learner.heads:
            self._blend(values, x, (snapshot.features if snapshot else x.shape[1], outputs))
        return values

    def _blend(self, values: np.ndarray, x: np.ndarray, shape: tuple[int, int]) -> None:
        """The layer catches up when a prediction needs it, so that learning never pays for it."""
        layer, (first, last), count = self._layer, self._followed, self.pending.size
        start = max(count - count % MOST_FOLLOWED - FOLLOWED_ROWS, 0)
        if layer is None or layer.shape != shape or first != start:
            layer, last = Layer(self.state.short_term, self.state.snapshot, *shape), start
        self._layer = None  # in case of an interrupt
        layer.blend(values, x, self.pending.since(last))
        self._layer, self._followed = layer, (start, count)

    @property
    def _next_stop(self) -> int:
        return min(self.state.examined + self._look, self._length)

    @property
    def _look(self) -> int:
        concepts = self.state.concepts
        return WARY_LOOK if concepts.trial or concepts.shelf else LOOK

    def _commit(self, state: State, pending: Pending) -> None:
        snapshot, mean = state.snapshot, self.options.chunk_size
        if mean is None and snapshot:
            seen = (state.concepts.challenger or snapshot).seen
            mean = default_chunk_size(size(snapshot.layout), snapshot.features, seen)
            if state.concepts.challenger or state.concepts.shelf:
                mean = max(mean, TRIAL_CHUNK)
        elif mean is None:
            mean = default_chunk_size(0, 0, 0)
        length = chunk_length(mean, self.learner.seed, snapshot.updates if snapshot else 0)
        self.state, self.pending = state, pending
        self._length = max(length * (1 + state.failures), state.examined)
        self._layer, self._followed, self._stop = None, (0, 0), 0

    def _advance(self, end: int) -> None:
        """Examine the next rows of a chunk that ends at `end`, or learn it if none is left."""
        state = self.state
        if state.examined >= end:
            return self._learn(end)
        stop, snapshot = min(state.examined + self._look, end), state.snapshot
        if snapshot is None or self.learner.heads:  # error rates would mix up the tasks
            self.state = state._replace(examined=stop)
            return
        rows = self.pending.read(state.examined, stop, snapshot.features)
        concepts, successor, onset = state.concepts, None, None
        if self.options.detect_drift:
            concepts, successor, onset = concepts.observe(snapshot, rows, self.options.shelved)
        if onset is not None and state.examined + onset >= SHORTEST_CUT and not state.failures:
            return self._learn(state.examined + onset)  # and then the same rows are examined again
        is_challenged = concepts.challenger and not state.concepts.challenger
        self.state = state._replace(concepts=concepts, examined=stop)
        if successor:
            logging.getLogger("streamvcl").info("the concept changed")
            fresh = ShortTerm(gate=state.short_term.gate, contrast=state.short_term.contrast)
            self._commit(self.state._replace(snapshot=successor, short_term=fresh), self.pending)
        elif self.options.chunk_size is None and not state.failures:
            scaled = replace(rows, w=rows.w * (stop / len(rows)))
            if is_challenged or self.learner.novelty(snapshot, scaled) > NOVEL:
                self._learn(stop)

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
                stacklevel=6,
            )

    def _after(self, chunk: Rows) -> State:
        options, (snapshot, short_term, concepts, _, _, heaviest) = self.options, self.state
        if options.short_term and not self.learner.heads:
            short_term = short_term.fitted(snapshot, chunk, options.voters)

        def learned(learner: Learner, last: Snapshot | None) -> Snapshot:
            if last and options.half_life:
                last = last.discounted(0.5 ** (len(chunk) / options.half_life))
            return learner.learn(last, chunk)

        if (trial := concepts.trial) and trial.challenger:
            challenger = learned(self.learner.without_replay(), trial.challenger)
            concepts = concepts._replace(trial=trial._replace(challenger=challenger))
        snapshot = learned(self.learner.sharing(concepts.held_rows), snapshot)
        return State(snapshot, short_term, concepts, heaviest=max(heaviest, float(chunk.w.max())))

    def _recover(self, length: int, rest: Pending) -> None:
        failures = (self.state.failures + 1) % ATTEMPTS
        state = self.state._replace(failures=failures)
        self._commit(*(state, self.pending) if failures else (state._replace(examined=0), rest))
        fate = "stay pending" if failures else f"were dropped after {ATTEMPTS} attempts"
        warnings.warn(
            f"an update diverged. The last posterior stays; {length} rows {fate}",
            RuntimeWarning,
            stacklevel=6,
        )


def _looks_unscaled(x: np.ndarray) -> bool:
    head = x[:64]
    return len(head) >= 4 and bool(((np.abs(head) > UNSCALED).mean(0) > 0.5).any())
