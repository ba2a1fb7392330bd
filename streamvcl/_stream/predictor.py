"""Answers from one state, and from the rows that are pending behind it."""

import threading

from streamvcl._shared.matrices import Matrix
from streamvcl._shared.predictive import Doubt, Predictive
from streamvcl._stream.adapter.base import FOLLOWED_ROWS, Adapter
from streamvcl._stream.chunks import Pending
from streamvcl._stream.learner import Learner
from streamvcl._stream.state import Options, State

MOST_FOLLOWED = 2048  # a prediction follows no more pending rows than about this


class CachedPredictor:
    """Any number of threads may ask it."""

    def __init__(self, options: Options, learner: Learner, state: State, learned: int = 0) -> None:
        """A provisional state has `learned` some of the pending rows."""
        self.options, self.learner, self.state, self.learned = options, learner, state, learned
        self.was_alone: bool | None = None  # its last question, if it has had one
        self._lock = threading.RLock()  # for the next two
        self._adapter: Adapter | None = None
        self._followed = 0, 0  # the pending rows that it has taken in

    def predict(
        self, x: Matrix, outputs: int, is_alone: bool, pending: Pending, count: int
    ) -> Predictive | None:
        """After the first `count` pending rows. None, if there is nothing to ask or to answer."""
        if (snapshot := self.state.snapshot) is None or not len(x):
            return None
        self.was_alone = is_alone
        is_next = is_alone and self.options.short_term and self.learner.adaptive
        if is_next and (count or self.state.short_term.recent_rows):
            with self._lock:
                return self._adapted(x, outputs, pending, count)
        answer: Predictive = snapshot.predict(x, outputs)
        return answer

    def doubt(self, x: Matrix) -> Doubt:
        snapshot = self.state.snapshot
        return Doubt(snapshot.widening if snapshot else 1.0, self.state.extremes.novelty(x))

    def _adapted(self, x: Matrix, outputs: int, pending: Pending, count: int) -> Predictive:
        """The adapter catches up when a prediction needs it, so that learning never pays for it."""
        adapter, (first, last) = self._adapter, self._followed
        if adapter and adapter.outputs == outputs:
            count = max(count, last)  # another thread may have asked after more rows
        start = max(count - count % MOST_FOLLOWED - FOLLOWED_ROWS, self.learned)
        if adapter is None or adapter.outputs != outputs or first != start:
            adapter, last = self.state.short_term.adapter(self.state.snapshot, outputs), start
        self._adapter = None  # in case of an interrupt
        answer = adapter.predict(x, pending.between(last, count))
        self._adapter, self._followed = adapter, (start, count)
        return answer
