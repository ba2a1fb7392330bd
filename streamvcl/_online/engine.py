"""Encoded rows in, outputs out: cuts chunks, has them learned and commits the result."""

import logging
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from streamvcl._networks.likelihoods import Likelihood
from streamvcl._online.chunks import Pending, chunk_length, default_chunk_size
from streamvcl._online.concepts import Concepts, Verdict
from streamvcl._online.layer import Layer
from streamvcl._online.newcomers import Newcomers
from streamvcl._online.short_term import FOLLOWED_ROWS, ShortTerm
from streamvcl._online.symptoms import scale_warnings, stall_warnings
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Rows
from streamvcl._training.learner import Learner
from streamvcl._training.objective import DivergedError
from streamvcl._training.snapshot import Snapshot

ATTEMPTS = 3  # rows that spoil this many updates in a row are dropped, or they would block the rest
LOOK = 128  # pending rows are examined this many at a time, and may end the chunk early
WARY_LOOK = 64  # while a concept is on trial or on the shelf
SHORTEST_CUT = 8
NOVEL = 0.5  # a chunk ends early once it holds this share of what is known of its classes
TRIAL_CHUNK = 128
MOST_FOLLOWED = 2048  # a prediction follows no more pending rows than about this


class Options(NamedTuple):
    chunk_size: int | None
    short_term: bool
    voter_rows: int  # the part of the replay budget that short-term evidence holds
    shelf_rows: int  # the most of it that retired concepts may hold
    detect_drift: bool
    half_life: float | None
    needs_snapshot: bool  # votes alone cannot answer, so the first chunk is previewed


class State(NamedTuple):
    """All that the rows so far have left behind. It is replaced whole, or not at all."""

    snapshot: Snapshot | None = None
    short_term: ShortTerm = ShortTerm()
    concepts: Concepts = Concepts()
    examined: int = 0  # of the pending rows
    failures: int = 0
    weight: float = 0.0  # of all the rows learned

    @property
    def next_look(self) -> int:
        return self.examined + (WARY_LOOK if self.concepts.trial or self.concepts.shelf else LOOK)

    def placed(self, learner: Learner) -> Self:
        """With each snapshot on its device."""
        snapshot = self.snapshot and learner.placed(self.snapshot)
        return self._replace(snapshot=snapshot, concepts=self.concepts.mapped(learner.placed))


class Engine:
    state: State
    pending: Pending
    _length: int  # of the chunk being filled
    _next_stop: int  # the number of pending rows at which there is next something to do
    _layer: Layer | None
    _followed: tuple[int, int]  # the pending rows that it has taken in
    _newcomers: Newcomers | None
    _preview: tuple[State, int]  # what answers, and how many pending rows it has learned

    def __init__(self, options: Options, learner: Learner, state: State, pending: Pending) -> None:
        self.options, self.learner = options, learner
        self._commit(state, pending)

    @property
    def likelihood(self) -> Likelihood:
        return (self.state.snapshot or self.learner).likelihood

    @property
    def answering(self) -> Snapshot | None:
        """The last snapshot, or a preview of the next."""
        return self._previewed()[0].snapshot

    def add(self, rows: Rows) -> None:
        self.pending.add(rows)
        if self.pending.size >= self._next_stop:
            pending = self.pending
            while self.pending.size >= self._next_stop:
                self._advance(self._length)
            if self.pending is not pending:
                self.pending = self.pending.compacted()

    def flush(self) -> None:
        """It stops at an update that fails, whose rows stay pending."""
        failures = self.state.failures
        while self.pending.size and self.state.failures <= failures:
            failures = self.state.failures
            self._advance(self.pending.size)
        self._commit(self.state._replace(short_term=self.state.short_term.cleared()), self.pending)

    def adopt(self, snapshot: Snapshot, weight: float) -> None:
        """Go on from a snapshot that was made elsewhere. No row may be pending."""
        self._commit(State(snapshot, weight=weight), self.pending)

    def ahead(self, count: int) -> State:
        """What the state would be if the chunk ended after `count` rows. Nothing is committed."""
        state = self.state._replace(concepts=Concepts())
        if count:
            chunk = self.pending.read(0, count, state.snapshot.features if state.snapshot else 0)
            return self._after(state, chunk)
        return state

    def predict(self, x: Matrix, outputs: int) -> np.ndarray:
        """The likelihood's answers."""
        if not len(x):
            return self.likelihood.blank(0, outputs)
        state, learned = self._previewed()
        snapshot, has_rows = state.snapshot, self.pending.size or state.short_term.voters
        can_blend = has_rows and (snapshot or not self.options.needs_snapshot)
        if self.options.short_term and can_blend and not self.learner.heads:
            return self._blended(x, (0 if snapshot else x.shape[1], outputs), state, learned)
        return snapshot.predict(x, outputs) if snapshot else self.likelihood.blank(len(x), outputs)

    def _previewed(self) -> tuple[State, int]:
        newcomers = None if self.learner.heads else self._newcomers
        end = newcomers.milestone(self.pending) if newcomers else 0
        if end != self._preview[1]:
            state, self._layer = self.state, None
            with suppress(DivergedError):  # the chunk's own update will report it
                state = self.ahead(end)
            self._preview = state, end
        return self._preview

    def _blended(self, x: Matrix, shape: tuple[int, int], state: State, learned: int) -> np.ndarray:
        """The layer catches up when a prediction needs it, so that learning never pays for it."""
        layer, (first, last), count = self._layer, self._followed, self.pending.size
        start = max(count - count % MOST_FOLLOWED - FOLLOWED_ROWS, learned)
        if layer is None or layer.shape != shape or first != start:
            layer, last = state.short_term.layer(state.snapshot, *shape), start
        self._layer = None  # in case of an interrupt
        values = layer.predict(x, self.pending.since(last))
        self._layer, self._followed = layer, (start, count)
        return values

    def _commit(self, state: State, pending: Pending) -> None:
        updates = state.snapshot.updates if state.snapshot else 0
        length = chunk_length(self._mean_length(state), self.learner.seed, updates)
        self._length = max(length * (1 + state.failures), state.examined)
        self._layer, self._followed, self.pending = None, (0, 0), pending
        totals = None if self.options.chunk_size else self.learner.totals(state.snapshot)
        if self.options.needs_snapshot and not state.snapshot:
            totals = np.zeros(0)
        self._newcomers, self._preview = None if totals is None else Newcomers(totals), (state, 0)
        self._move_on(state)

    def _move_on(self, state: State) -> None:
        """Within a chunk."""
        self.state, self._next_stop = state, min(state.next_look, self._length)

    def _mean_length(self, state: State) -> int:
        given, challenger = self.options.chunk_size, state.concepts.challenger
        if (youngest := challenger or state.snapshot) is None:
            return given or default_chunk_size(0, 0, 0)
        mean = default_chunk_size(*youngest.extent, youngest.seen)
        if challenger or state.concepts.shelf:
            mean = max(mean, TRIAL_CHUNK)
        # A challenger must learn while its trial lasts, however long the given chunks are.
        return min(given or mean, mean) if challenger else given or mean

    def _advance(self, end: int) -> None:
        """Examine the next rows of a chunk that ends at `end`, or learn it if none is left."""
        state, snapshot = self.state, self.state.snapshot
        if state.examined >= end:
            return self._learn(state, end)
        stop = min(state.next_look, end)
        if snapshot is None or self.learner.heads:  # error rates would mix up the tasks
            return self._move_on(state._replace(examined=stop))

        rows = self.pending.read(state.examined, stop, snapshot.features)
        concepts, successor, onset = Verdict(state.concepts)
        if self.options.detect_drift:
            concepts, successor, onset = concepts.observe(snapshot, rows, self.options.shelf_rows)
        if onset is not None and state.examined + onset >= SHORTEST_CUT and not state.failures:
            return self._learn(state, state.examined + onset)  # the rest are examined again

        after = state._replace(concepts=concepts, examined=stop)
        if successor:
            logging.getLogger("streamvcl").info(
                "the concept changed: %s answers now, and the last posterior is shelved",
                "a challenger" if onset is None else "an earlier one",
            )
            fresh = state.short_term.restarted()
            return self._commit(after._replace(snapshot=successor, short_term=fresh), self.pending)
        is_challenged = concepts.challenger and not state.concepts.challenger
        if (is_challenged or self._is_novel(snapshot, rows, stop)) and not state.failures:
            return self._learn(after, stop)
        return self._move_on(after)

    def _is_novel(self, snapshot: Snapshot, newest: Rows, count: int) -> bool:
        """Whether `count` rows like the `newest` should not wait for a default chunk to fill."""
        rows = replace(newest, w=newest.w * (count / len(newest)))
        return not self.options.chunk_size and self.learner.novelty(snapshot, rows) > NOVEL

    def _learn(self, state: State, length: int) -> None:
        chunk, rest = self.pending.cut(length, state.snapshot.features if state.snapshot else 0)
        try:
            self._commit(self._after(state, chunk), rest)
        except DivergedError:
            self._recover(state, length, rest)
        except BaseException as error:
            error.add_note(f"The last posterior and {self.pending.size} pending rows were kept.")
            raise
        else:
            self._warn(chunk)

    def _warn(self, chunk: Rows) -> None:
        snapshot, weight = self.state.snapshot, self.state.weight
        as_given = chunk.x if self.learner.network.minds_scale else chunk.x[:0]
        messages = [*scale_warnings(as_given, weight, snapshot.seen if snapshot else 0)]
        if isinstance(snapshot, Snapshot) and not messages:  # those would be the cause
            messages += stall_warnings(snapshot, chunk)
        for message in messages:
            warnings.warn(message, stacklevel=6)

    def _after(self, state: State, chunk: Rows) -> State:
        """Test on the chunk, then let the incumbent and any challenger learn it."""
        options, (snapshot, short_term, concepts, _, _, weight) = self.options, state
        if options.short_term and not self.learner.heads:
            short_term = short_term.fitted(snapshot, chunk, options.voter_rows)

        def learned(learner: Learner, last: Snapshot | None) -> Snapshot:
            if last and options.half_life:
                last = last.discounted(0.5 ** (len(chunk) / options.half_life))
            return learner.learn(last, chunk)

        if (trial := concepts.trial) and trial.challenger:
            challenger = learned(self.learner.challenging(), trial.challenger)
            concepts = concepts._replace(trial=trial._replace(challenger=challenger))
        snapshot = learned(self.learner.sharing(concepts.held_rows), snapshot)
        return State(snapshot, short_term, concepts, weight=weight + float(chunk.w.sum()))

    def _recover(self, state: State, length: int, rest: Pending) -> None:
        if failures := (state.failures + 1) % ATTEMPTS:
            self._commit(state._replace(failures=failures), self.pending)
        else:
            self._commit(state._replace(failures=0, examined=0), rest)
        fate = "stay pending" if failures else f"were dropped after {ATTEMPTS} attempts"
        warnings.warn(
            f"an update diverged. The last posterior stays; {length} rows {fate}",
            RuntimeWarning,
            stacklevel=6,
        )
