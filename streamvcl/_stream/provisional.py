"""Pending rows that would change the answers much should not wait for their chunk to fill.

Predictions then come from a provisional update on the first pending rows, which is never
committed. How many rows it takes follows from the rows alone, so asking still changes nothing.
"""

from collections import Counter

import numpy as np

from streamvcl._shared.runs import BURST
from streamvcl._stream.chunks import Pending
from streamvcl._stream.learner import Snapshot

# So many new rows of a chunk may each call for an update. Later ones must be in a burst, or a long
# tail of rare classes would cost an update each.
FIRST = 4

# Surprise is measured in blocks, and calls for an update at a nat for each row of one. The more
# has been learned, the more it takes to change the answers.
BLOCK_SHARE, SHORTEST, LONGEST = 1 / 300, 16, 128
MOST_SURPRISE = 5.0  # nats of one row, which may be an outlier
ALLOWANCE = 0.5  # nats a row, so that a stream which merely wanders has few updates


class ProvisionalSchedule:
    """Follows one chunk, behind the `snapshot`. It has learned `totals` of each class."""

    def __init__(self, snapshot: Snapshot | None, totals: np.ndarray) -> None:
        self.snapshot, self.totals = snapshot, totals.tolist()
        self.counts = Counter[int]()
        self.followed = self.new = self.run = self.last_new = 0
        self.tested = self.last_surprise = 0
        seen = snapshot.seen if snapshot else 0
        self.block = self.limit = min(max(int(BLOCK_SHARE * seen), SHORTEST), LONGEST)
        self.surprise = 0.0

    def latest(self, pending: Pending) -> int:
        """How many of the pending rows a provisional update should learn."""
        self._count(pending)
        while self.snapshot and self.tested + self.block <= pending.size:
            self._test(self.snapshot, pending)
        return max(self.last_new, self.last_surprise)

    def _count(self, pending: Pending) -> None:
        """A row is new if most of its class is pending, and calls for an update if it doubles that
        class's pending rows."""
        for y in pending.labels_since(self.followed):
            count = self.counts[y] = self.counts[y] + 1
            self.followed += 1
            if y < len(self.totals) and count <= self.totals[y]:
                self.run = 0
                continue
            self.new, self.run = self.new + 1, self.run + 1
            if count.bit_count() == 1 and (self.new <= FIRST or self.run >= BURST):
                self.last_new = self.followed

    def _test(self, snapshot: Snapshot, pending: Pending) -> None:
        """A CUSUM of the log loss beyond what the snapshot itself expects."""
        rows = pending.read(self.tested, end := self.tested + self.block, snapshot.features)
        outputs = max(snapshot.outputs, rows.output.max() + 1)
        surprises = snapshot.plug_in(rows, outputs).surprises(rows)
        surprises = np.minimum(surprises, MOST_SURPRISE) - ALLOWANCE
        self.surprise = max(self.surprise + surprises @ rows.counts, 0)
        self.tested = end
        if self.surprise > self.limit:  # it rises, so that a chunk's updates stay few
            self.surprise, self.limit, self.last_surprise = 0.0, self.limit + self.block, end
