"""Answers from one state, and from the rows that are pending behind it."""

import numpy as np

from streamvcl._online.chunks import Pending
from streamvcl._online.layer import Layer
from streamvcl._online.short_term import FOLLOWED_ROWS
from streamvcl._online.state import Options, State
from streamvcl._shared.matrices import Matrix
from streamvcl._training.learner import Learner

MOST_FOLLOWED = 2048  # a prediction follows no more pending rows than about this


class Outlook:
    def __init__(self, options: Options, learner: Learner, state: State, learned: int = 0) -> None:
        """The state of a preview has `learned` some of the pending rows."""
        self.options, self.learner, self.state, self.learned = options, learner, state, learned
        self._layer: Layer | None = None
        self._followed = 0, 0  # the pending rows that it has taken in

    def predict(self, x: Matrix, outputs: int, pending: Pending) -> np.ndarray:
        """The likelihood's answers. Between calls, rows may only be added to `pending`."""
        snapshot, has_rows = self.state.snapshot, pending.size or self.state.short_term.voters
        can_blend = has_rows and (snapshot or not self.options.needs_snapshot)
        if self.options.short_term and can_blend and not self.learner.heads:
            return self._blended(x, (0 if snapshot else x.shape[1], outputs), pending)
        if snapshot:
            return snapshot.predict(x, outputs)
        return self.learner.likelihood.blank(len(x), outputs)

    def _blended(self, x: Matrix, shape: tuple[int, int], pending: Pending) -> np.ndarray:
        """The layer catches up when a prediction needs it, so that learning never pays for it."""
        layer, (first, last), count = self._layer, self._followed, pending.size
        start = max(count - count % MOST_FOLLOWED - FOLLOWED_ROWS, self.learned)
        if layer is None or layer.shape != shape or first != start:
            layer, last = self.state.short_term.layer(self.state.snapshot, *shape), start
        self._layer = None  # in case of an interrupt
        values = layer.predict(x, pending.since(last))
        self._layer, self._followed = layer, (start, count)
        return values
