"""Answers from one state, and from the rows that are pending behind it."""

import numpy as np

from streamvcl._online.chunks import Pending
from streamvcl._online.layer import Layer
from streamvcl._online.short_term import FOLLOWED_ROWS
from streamvcl._online.state import Options, State
from streamvcl._shared.matrices import Matrix
from streamvcl._training.learner import Learner
from streamvcl._training.snapshot import Snapshot

MOST_FOLLOWED = 2048  # a prediction follows no more pending rows than about this


class Outlook:
    def __init__(self, options: Options, learner: Learner, state: State, learned: int = 0) -> None:
        """The state of a preview has `learned` some of the pending rows."""
        self.options, self.learner, self.state, self.learned = options, learner, state, learned
        self._layer: Layer | None = None
        self._followed = 0, 0  # the pending rows that it has taken in

    def predict(self, x: Matrix, outputs: int, is_alone: bool, pending: Pending) -> np.ndarray:
        """The likelihood's answers. Between calls, rows may only be added to `pending`."""
        if (snapshot := self.state.snapshot) is None:
            return self.learner.likelihood.blank(len(x), outputs)
        is_next = is_alone and self.options.short_term and not self.learner.heads
        if is_next and (pending.size or self.state.short_term.voters):
            return self._blended(snapshot, x, outputs, pending)
        return snapshot.predict(x, outputs)

    def _blended(self, snapshot: Snapshot, x: Matrix, outputs: int, pending: Pending) -> np.ndarray:
        """The layer catches up when a prediction needs it, so that learning never pays for it."""
        layer, (first, last), count = self._layer, self._followed, pending.size
        start = max(count - count % MOST_FOLLOWED - FOLLOWED_ROWS, self.learned)
        if layer is None or layer.outputs != outputs or first != start:
            layer, last = self.state.short_term.layer(snapshot, outputs), start
        self._layer = None  # in case of an interrupt
        values = layer.predict(x, pending.since(last))
        self._layer, self._followed = layer, (start, count)
        return values
