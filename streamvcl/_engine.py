"""Encoded rows in, logits out: cuts chunks, has them learned and commits the result."""

import logging
import warnings
from typing import NamedTuple

import numpy as np

from streamvcl._chunker import Pending, chunk_length, default_chunk_size
from streamvcl._drift import Watch
from streamvcl._knowledge import Knowledge
from streamvcl._learner import Learner
from streamvcl._objective import DivergedError
from streamvcl._predictive import Predictive
from streamvcl._rows import Rows
from streamvcl._settings import Settings
from streamvcl._short_term import ShortTerm, Voters, newest, reach

ATTEMPTS = 3  # rows that spoil this many updates in a row are dropped, or they would block the rest
TESTED_ROWS = 768  # the last rows of a chunk are predicted before it is learned
UNSCALED = 100.0


class Progress(NamedTuple):
    """All that the chunks so far have left behind. It is replaced whole, or not at all."""

    known: Knowledge | None = None
    short_term: ShortTerm = ShortTerm()
    watch: Watch = Watch()
    failures: int = 0


class Engine:
    progress: Progress
    pending: Pending
    _length: int  # of the chunk being filled
    _voters: Voters | None
    _voters_read: int  # how many of the pending rows they have taken in

    def __init__(
        self, settings: Settings, learner: Learner, progress: Progress, pending: Pending
    ) -> None:
        self.settings, self.learner = settings, learner
        self._predictive: Predictive | None = None
        self._commit(progress, pending)

    def add(self, rows: Rows) -> None:
        self.pending.add(rows)
        if self.pending.size >= self._length:
            while self.pending.size >= self._length:
                self._learn(self._length)
            self.pending = self.pending.compacted()

    def flush(self) -> None:
        if self.pending.size:
            self._learn(self.pending.size)
        cleared = self.progress.short_term._replace(voters=None)
        self._commit(self.progress._replace(short_term=cleared), self.pending)

    def logits(self, x: np.ndarray, classes: int) -> np.ndarray:
        """Samples by rows by classes, in float64."""
        known = self.progress.known
        if known is None or not len(x):
            logits = np.zeros((1, len(x), classes))
        else:
            if self._predictive is None or self._predictive.known is not known:
                self._predictive = Predictive(self.learner, known, self.settings.samples)
            logits = self._predictive.logits(x, classes)
        has_votes = self.settings.short_term and not self.learner.heads.tasks
        if has_votes and (voters := self._newest_rows(classes)):
            logits = self.progress.short_term.blend(logits, x, voters)
        return logits

    def _newest_rows(self, classes: int) -> Voters | None:
        """Brought up to date when a prediction needs them, so that learning never pays for it."""
        voters, pending = self._voters, self.pending
        unread, self._voters_read = pending.size - self._voters_read, pending.size
        if voters and unread == 1 and voters.shape == (pending.features, classes):
            voters.add(pending.last(1))
        elif unread or not voters:
            rows = self.progress.short_term.voters
            if pending.size:
                count = reach(pending.features)
                rows = newest(rows, pending.last(count), count)
            self._voters = Voters(rows, classes) if rows else None
        return self._voters

    def _commit(self, progress: Progress, pending: Pending) -> None:
        known, mean = progress.known, self.settings.chunk_size
        if mean is None:
            shape = (len(known.window[0].mean), known.features, known.rows) if known else (0, 0, 0)
            mean = default_chunk_size(*shape)
        length = chunk_length(mean, self.settings.seed, known.updates if known else 0)
        self.progress, self.pending = progress, pending
        self._length = length * (1 + progress.failures)
        self._voters, self._voters_read = None, 0

    def _learn(self, length: int) -> None:
        known = self.progress.known
        chunk, rest = self.pending.cut(length, known.features if known else 0)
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

    def _after(self, chunk: Rows) -> Progress:
        """Test on the chunk, forget what must go, then learn it."""
        settings, (known, short_term, watch, _) = self.settings, self.progress
        if self.learner.heads.tasks:
            pass  # votes and error rates would mix up the tasks
        elif known is None:
            short_term = short_term._replace(voters=newest(None, chunk, settings.voters))
        elif settings.short_term or settings.detect_drift:
            tested, classes = chunk[-TESTED_ROWS:], self.learner.classes(known, chunk)
            logits = Predictive(self.learner, known, 0).logits(tested.x, classes)[0]
            if not np.isfinite(logits).all():
                raise DivergedError
            if settings.short_term:
                short_term = short_term.fitted(logits, chunk, settings.voters)
            if settings.detect_drift:
                past = known.memory.rows if known.memory else None
                watch, changed_by = watch.observe(tested, logits, past)
                if classes > known.classes:  # its errors would say nothing about the old ones
                    watch = Watch()
                elif changed_by is not None:
                    logging.getLogger("streamvcl").info(
                        "the concept changed: dropping the evidence of %d rows", known.rows
                    )
                    known = known.faded(0.0)
                    if len(tested) == len(chunk):  # else it may have changed long before
                        chunk = chunk[changed_by:]
        if known and settings.half_life:
            known = known.faded(0.5 ** (len(chunk) / settings.half_life))
        return Progress(self.learner.learn(known, chunk), short_term, watch)

    def _recover(self, length: int, rest: Pending) -> None:
        failures = (self.progress.failures + 1) % ATTEMPTS
        self._commit(self.progress._replace(failures=failures), self.pending if failures else rest)
        fate = "stay pending" if failures else f"were dropped after {ATTEMPTS} attempts"
        warnings.warn(
            f"an update diverged. The last posterior stays; {length} rows {fate}",
            RuntimeWarning,
            stacklevel=6,
        )


def _looks_unscaled(x: np.ndarray) -> bool:
    head = x[:64]
    return len(head) >= 4 and bool(((np.abs(head) > UNSCALED).mean(0) > 0.5).any())
