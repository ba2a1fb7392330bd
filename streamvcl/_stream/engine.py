"""Encoded rows in, outputs out: cuts chunks, has them learned and commits the result."""

import logging
import warnings
from contextlib import suppress

import numpy as np

from streamvcl._shared.errors import DivergedError
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.predictive import Predictive
from streamvcl._shared.rows import LIGHT, Rows
from streamvcl._shared.runs import has_runs
from streamvcl._stream.chunks import Pending, chunk_length, default_chunk_size
from streamvcl._stream.learner import Learner, Snapshot
from streamvcl._stream.predictor import CachedPredictor
from streamvcl._stream.provisional import ProvisionalSchedule
from streamvcl._stream.state import Options, State

ATTEMPTS = 3  # after which the rows that spoil a chunk's update are dropped, lest they block all
MOST_SPLITS = 32  # of a chunk, to find them

TOO_LIGHT = (
    f"the mean sample weight so far is below {LIGHT:g}. A weight counts rows, so at this scale "
    "little is learned: scale the weights to a mean of about 1, not a sum of 1"
)
LOG = logging.getLogger("streamvcl")


class Engine:
    state: State
    pending: Pending
    predictor: CachedPredictor  # each update makes a new one, a provisional one too
    _length: int  # of the chunk being filled
    _next_stop: int  # the number of pending rows at which there is next something to do
    _schedule: ProvisionalSchedule | None
    _has_advised = False

    def __init__(self, options: Options, learner: Learner, state: State, pending: Pending) -> None:
        self.options, self.learner = options, learner
        self._commit(state._replace(short_term=state.short_term.delayed(options.delay)), pending)

    @property
    def progress(self) -> tuple[State, Pending]:
        return self.state, self.pending

    @property
    def answering(self) -> Snapshot | None:
        """The last snapshot, or a provisional one."""
        return self.provisional().state.snapshot

    def add(self, rows: Rows) -> None:
        if not ((learner := self.learner.adaptive) and learner.folds):
            return self._add(rows)
        try:
            while rows:  # by the snapshot that each would have met alone
                room = max(self._next_stop - self.pending.size, 1)
                some, rows = learner.assigned(self.state.snapshot, rows[:room]), rows[room:]
                self._add(Rows.join([some]))
        finally:
            if rows:
                self.pending.add(rows)

    def _add(self, rows: Rows) -> None:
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

    def adopt(self, snapshot: Snapshot, other: State, slots: np.ndarray) -> None:
        """Go on from a snapshot that also has the `other`'s rows, whose features have these
        `slots`. No row may be pending."""
        history = self.state.history.plus(rows=other.history.rows, updates=other.history.updates)
        weight, extremes = self.state.weight + other.weight, self.state.extremes
        extremes = extremes.including(other.extremes, slots)
        state = State(snapshot, weight=weight, history=history, extremes=extremes)
        self._commit(state, self.pending)

    def relabel(self, learner: Learner, snapshot: Snapshot | None) -> None:
        self.learner = learner
        self._commit(self.state._replace(snapshot=snapshot), self.pending)

    def predict(self, x: Matrix, outputs: int, is_alone: bool) -> Predictive | None:
        return self.provisional().predict(x, outputs, is_alone, self.pending, self.pending.size)

    def provisional(self) -> CachedPredictor:
        """The predictor, once it has learned the pending rows that would change it much."""
        schedule = None if self.learner.heads else self._schedule
        end = schedule.latest(self.pending) if schedule else 0
        if end != self.predictor.learned:
            state = self.state
            with suppress(DivergedError):  # the chunk's own update will report it
                state = state.ahead(self.pending, end, self.learner, self.options)
            self.predictor = CachedPredictor(self.options, self.learner, state, end)
        return self.predictor

    def _commit(self, state: State, pending: Pending) -> None:
        updates = state.snapshot.updates if state.snapshot else 0
        length = chunk_length(self._mean_length(state), self.learner.seed, updates)
        self._length = max(length * (1 + state.failures), state.examined)
        self.predictor, self.pending = CachedPredictor(self.options, self.learner, state), pending
        # Without a reservoir, a few rows would cost a provisional update much of what it knows.
        totals: np.ndarray | None = np.zeros(0)
        if state.snapshot:
            totals = None if self.options.chunk_size else self.learner.totals(state.snapshot)
        self._schedule = None if totals is None else ProvisionalSchedule(state.snapshot, totals)
        self._move_on(state)

    def _move_on(self, state: State) -> None:
        """Within a chunk."""
        self.state, self._next_stop = state, min(state.next_look, self._length)

    def _mean_length(self, state: State) -> int:
        given, background = self.options.chunk_size, state.drift.background
        usual = self.options.usual_chunk_size
        youngest: Snapshot | None = background or state.snapshot
        if youngest is None:
            return given or default_chunk_size(0, 0, 0, usual)
        mean = default_chunk_size(*youngest.extent, youngest.seen, usual)
        # A background model must learn within the warning period, however long the chunks are.
        return min(given or mean, mean) if background else given or mean

    def _advance(self, end: int) -> None:
        """Examine the next rows of a chunk that ends at `end`, or learn it if none is left."""
        state, snapshot = self.state, self.state.snapshot
        if state.examined >= end:
            return self._learn(state, end)
        stop = min(state.next_look, end)
        if snapshot is None or not (
            self.options.detect_drift and (learner := self.learner.adaptive)
        ):
            return self._move_on(state._replace(examined=stop))

        rows = self.pending.read(state.examined, stop, snapshot.features)
        decision = state.drift.observe(
            snapshot, learner.totals(snapshot), rows, self.options.pool_rows
        )
        drift, successor, onset, inherited = decision
        if onset is not None and state.examined + onset > 0 and not state.failures:
            return self._learn(state, state.examined + onset)  # the rest are examined again

        after = state._replace(drift=drift, examined=stop)
        if successor:
            if inherited:
                with suppress(DivergedError):  # it then takes over without them
                    heir = learner.inheriting(drift.held_rows)
                    successor = heir.learn(successor, Rows.join([inherited, rows]))
            after = after._replace(snapshot=successor, short_term=state.short_term.restarted())
            answered = self.pending.read(
                min(state.history.ahead, stop - 1), stop, snapshot.features
            )
            history = state.history.tested(len(answered), learner.test(snapshot, answered))
            history = history.changed(stop, onset is not None)
            self._commit(after._replace(history=history), self.pending)
            return LOG.info(
                "the concept changed by row %d: %s answers now, and the last one goes to the pool",
                history.rows + stop,
                "a new posterior" if onset is None else "an earlier posterior",
            )
        if drift.background and not state.drift.background and not state.failures:
            return self._learn(after, stop)
        return self._move_on(after)

    def _learn(self, state: State, length: int) -> None:
        chunk, rest = self.pending.cut(length, state.snapshot.features if state.snapshot else 0)
        try:
            self._commit(state.after(chunk, self.learner, self.options), rest)
        except DivergedError:
            self._recover(state, chunk, rest)
        except BaseException as error:
            if isinstance(error, Exception):  # an interrupt is no failure
                self.state = self.state.counting(failed_updates=1)
                LOG.exception("an update raised. The last posterior and its rows stay")
            error.add_note(f"The last posterior and {self.pending.size} pending rows were kept.")
            raise
        else:
            self._warn(chunk)
            self._advise(chunk)

    def _warn(self, chunk: Rows) -> None:
        snapshot = self.state.snapshot
        is_light = snapshot.seen >= 16 and self.state.weight < LIGHT * snapshot.seen
        for message in [TOO_LIGHT] if is_light else self.learner.diagnose(snapshot, chunk):
            warnings.warn(message, stacklevel=6)

    def _advise(self, chunk: Rows) -> None:
        could_help = self.learner.adaptive and not (self.options.short_term or self._has_advised)
        if could_help and has_runs(chunk):
            self._has_advised = True
            LOG.info(
                "the targets come in runs. If you ask about each row just before you learn it, "
                "short_term=True would help"
            )

    def _recover(self, state: State, chunk: Rows, rest: Pending) -> None:
        state = state.counting(failed_updates=1)
        if failures := (state.failures + 1) % ATTEMPTS:
            self._commit(state._replace(failures=failures), self.pending)
            fate = f"The last posterior stays; {len(chunk)} rows stay pending"
        else:
            state, dropped = self._salvaged(state._replace(failures=0, examined=0), chunk)
            self._commit(state.counting(rows=dropped), rest)
            fate = f"Of its {len(chunk)} rows, {dropped} were dropped after {ATTEMPTS} attempts"
        LOG.warning(message := f"an update diverged. {fate}")
        warnings.warn(message, RuntimeWarning, stacklevel=6)

    def _salvaged(self, state: State, chunk: Rows) -> tuple[State, int]:
        """Bisect the chunk, learn the parts that do not diverge, and count the other rows."""
        parts, splits, dropped = [chunk], 0, 0
        while parts:
            try:
                state = state.after(part := parts.pop(), self.learner, self.options)
            except DivergedError:
                if (half := len(part) // 2) and (splits := splits + 1) <= MOST_SPLITS:
                    parts += part[half:], part[:half]
                else:
                    dropped += len(part)
        return state, dropped
