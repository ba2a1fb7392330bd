"""What the stream has left behind, and how one more chunk changes that."""

from typing import Any, NamedTuple, Self

from streamvcl._shared.rows import Rows
from streamvcl._stream.adapter.base import AdapterState
from streamvcl._stream.chunks import Pending
from streamvcl._stream.drift.concepts import DriftState
from streamvcl._stream.extremes import Extremes
from streamvcl._stream.learner import Learner, Snapshot

LOOK = 128  # pending rows are examined this many at a time, and may end the chunk early
WARY_LOOK = 64  # in a warning period, or once the pool has a model
RECENT_ROWS, MOST_TESTS = 1000, 32  # the rows that the score stands for, or as many chunks
MOST_KEPT = 100  # tests, and changes of concept, for an operator to look at


class Options(NamedTuple):
    chunk_size: int | None
    short_term: bool
    delay: int
    adapter_rows: int  # the part of the replay budget that the short-term adapter holds
    pool_rows: int  # the most of it that the model pool may hold
    detect_drift: bool
    half_life: float | None
    usual_chunk_size: int  # of a small network, if none is given


class History(NamedTuple):
    """For `status` and `streamvcl inspect`. Learning never reads them."""

    rows: int = 0  # that are no longer pending
    updates: int = 0
    concept_changes: int = 0
    failed_updates: int = 0
    tests: tuple[tuple[int, float], ...] = ()  # the last chunks' rows, and their mean miss
    changes: tuple[
        tuple[int, bool], ...
    ] = ()  # the last ones' rows, and if a pooled model returned
    ahead: int = 0  # pending rows that the model before a change has been tested on

    @property
    def recent_miss(self) -> float | None:
        rows, missed = 0, 0.0
        for count, miss in reversed(self.tests[-MOST_TESTS:]):
            if rows < RECENT_ROWS:
                rows, missed = rows + count, missed + count * miss
        return missed / rows if rows else None

    def plus(self, **counts: int) -> Self:
        changed: dict[str, Any] = {name: getattr(self, name) + n for name, n in counts.items()}
        return self._replace(**changed)

    def tested(self, rows: int, miss: float | None) -> Self:
        tests = self.tests if miss is None or not rows else (*self.tests, (rows, miss))
        return self._replace(tests=tests[-MOST_KEPT:])

    def changed(self, ahead: int, is_a_return: bool) -> Self:
        changes = (*self.changes, (self.rows + ahead, is_a_return))[-MOST_KEPT:]
        return self.plus(concept_changes=1)._replace(changes=changes, ahead=ahead)

    def after(self, rows: int, miss: float | None) -> Self:
        """A chunk's update."""
        done = min(self.ahead, rows)
        return self.plus(rows=rows, updates=1, ahead=-done).tested(rows - done, miss)


class State(NamedTuple):
    """All that the rows so far have left behind. It is replaced whole, or not at all."""

    snapshot: Any = None  # the learner's own kind
    short_term: AdapterState = AdapterState()
    drift: DriftState = DriftState()
    examined: int = 0  # of the pending rows
    failures: int = 0
    weight: float = 0.0  # of all the rows learned
    history: History = History()
    extremes: Extremes = Extremes()

    @property
    def next_look(self) -> int:
        return self.examined + (WARY_LOOK if self.drift.warning or self.drift.pool else LOOK)

    def placed(self, learner: Learner) -> Self:
        """With each snapshot on its device."""
        snapshot = self.snapshot and learner.placed(self.snapshot)
        return self._replace(snapshot=snapshot, drift=self.drift.mapped(learner.placed))

    def counting(self, **counts: int) -> Self:
        return self._replace(history=self.history.plus(**counts))

    def after(self, chunk: Rows, learner: Learner, options: Options) -> Self:
        """Test on the chunk, then let the active model and any background model learn it."""
        snapshot, short_term, drift, miss = self.snapshot, self.short_term, self.drift, None
        if (adaptive := learner.adaptive) and options.short_term:
            short_term, miss = short_term.fitted(snapshot, chunk, options.adapter_rows)
        else:
            short_term = short_term.cleared()  # its rows' room goes to the reservoir
        if snapshot and miss is None and (untested := chunk[self.history.ahead :]):
            miss = learner.test(snapshot, untested)

        def learned(learner: Learner, last: Snapshot | None) -> Any:
            if last and options.half_life:
                last = last.discounted(0.5 ** (len(chunk) / options.half_life))
            return learner.learn(last, chunk)

        if adaptive and (warning := drift.warning) and warning.background:
            background = learned(adaptive.for_background(), warning.background)
            drift = drift._replace(warning=warning._replace(background=background))
        return type(self)(
            learned(adaptive.sharing(drift.held_rows) if adaptive else learner, snapshot),
            short_term,
            drift,
            weight=self.weight + float(chunk.w.sum()),
            history=self.history.after(len(chunk), miss),
            extremes=self.extremes.plus(chunk.x, learner.kinds),
        )

    def ahead(self, pending: Pending, count: int, learner: Learner, options: Options) -> Self:
        """What it would be if the chunk ended after `count` rows, with no warning period."""
        state = self._replace(drift=DriftState())
        if not count:
            return state
        chunk = pending.read(0, count, state.snapshot.features if state.snapshot else 0)
        return state.after(chunk, learner, options)
