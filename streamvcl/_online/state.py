"""What the stream has left behind, and how one more chunk changes that."""

from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._online.chunks import Pending
from streamvcl._online.concepts import Concepts
from streamvcl._online.short_term import ShortTerm
from streamvcl._shared.rows import Rows
from streamvcl._training.learner import Learner
from streamvcl._training.snapshot import Snapshot

LOOK = 128  # pending rows are examined this many at a time, and may end the chunk early
WARY_LOOK = 64  # while a concept is on trial or on the shelf
RECENT_ROWS, MOST_TESTS = 1000, 32  # the rows that the score stands for, or as many chunks
TESTED_ROWS = 256  # of a chunk, where short-term evidence does not test it anyway


class Options(NamedTuple):
    chunk_size: int | None
    short_term: bool
    delay: int
    voter_rows: int  # the part of the replay budget that short-term evidence holds
    shelf_rows: int  # the most of it that retired concepts may hold
    detect_drift: bool
    half_life: float | None


class History(NamedTuple):
    """Counts for `status`. Learning never reads them."""

    rows: int = 0  # that are no longer pending
    updates: int = 0
    concept_changes: int = 0
    failed_updates: int = 0
    tests: tuple[tuple[int, float], ...] = ()  # the last chunks' rows, and their mean miss

    @property
    def recent_miss(self) -> float | None:
        rows = sum(count for count, _ in self.tests)
        return sum(count * miss for count, miss in self.tests) / rows if rows else None

    def plus(self, **counts: int) -> Self:
        changed: dict[str, Any] = {name: getattr(self, name) + n for name, n in counts.items()}
        return self._replace(**changed)

    def tested(self, rows: int, miss: float | None) -> Self:
        tests = self.tests if miss is None else (*self.tests, (rows, miss))
        while len(tests) > MOST_TESTS or sum(count for count, _ in tests[1:]) >= RECENT_ROWS:
            tests = tests[1:]
        return self._replace(tests=tests)


class State(NamedTuple):
    """All that the rows so far have left behind. It is replaced whole, or not at all."""

    snapshot: Snapshot | None = None
    short_term: ShortTerm = ShortTerm()
    concepts: Concepts = Concepts()
    examined: int = 0  # of the pending rows
    failures: int = 0
    weight: float = 0.0  # of all the rows learned
    history: History = History()

    @property
    def next_look(self) -> int:
        return self.examined + (WARY_LOOK if self.concepts.trial or self.concepts.shelf else LOOK)

    def placed(self, learner: Learner) -> Self:
        """With each snapshot on its device."""
        snapshot = self.snapshot and learner.placed(self.snapshot)
        return self._replace(snapshot=snapshot, concepts=self.concepts.mapped(learner.placed))

    def counting(self, **counts: int) -> Self:
        return self._replace(history=self.history.plus(**counts))

    def after(self, chunk: Rows, learner: Learner, options: Options) -> Self:
        """Test on the chunk, then let the incumbent and any challenger learn it."""
        snapshot, short_term, concepts, miss = self.snapshot, self.short_term, self.concepts, None
        if options.short_term and not learner.heads:
            short_term, miss = short_term.fitted(snapshot, chunk, options.voter_rows)
        else:
            short_term = short_term.cleared()  # its rows' room goes to the reservoir
        if miss is None and isinstance(snapshot, Snapshot):  # an exact one would have to solve
            rows = chunk.spaced(TESTED_ROWS)
            misses = snapshot.likelihood.misses(snapshot.at_mean(rows.x), rows)
            miss = float(np.average(misses, weights=rows.w))

        def learned(learner: Learner, last: Snapshot | None) -> Snapshot:
            if last and options.half_life:
                last = last.discounted(0.5 ** (len(chunk) / options.half_life))
            return learner.learn(last, chunk)

        if (trial := concepts.trial) and trial.challenger:
            challenger = learned(learner.challenging(), trial.challenger)
            concepts = concepts._replace(trial=trial._replace(challenger=challenger))
        return type(self)(
            learned(learner.sharing(concepts.held_rows), snapshot),
            short_term,
            concepts,
            weight=self.weight + float(chunk.w.sum()),
            history=self.history.plus(rows=len(chunk), updates=1).tested(len(chunk), miss),
        )

    def ahead(self, pending: Pending, count: int, learner: Learner, options: Options) -> Self:
        """What it would be if the chunk ended after `count` rows, with no concept on trial."""
        state = self._replace(concepts=Concepts())
        if not count:
            return state
        chunk = pending.read(0, count, state.snapshot.features if state.snapshot else 0)
        return state.after(chunk, learner, options)
