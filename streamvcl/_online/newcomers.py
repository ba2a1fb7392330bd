"""A class that has just been taught should not have to wait for its chunk to fill.

Predictions come from a preview: an update on the pending rows up to the last milestone, which is
never committed. Milestones follow from the rows alone, so asking still changes nothing.
"""

from collections import Counter

import numpy as np

from streamvcl._online.chunks import Pending
from streamvcl._training.lessons import RUN

# So many new rows of a chunk may each be a milestone. Later ones must be in a lesson, or a long
# tail of rare classes would cost an update each.
FIRST = 4


class Newcomers:
    """Follows one chunk. A row is new if most of its class is pending, and may be a milestone if
    it doubles that class's pending rows."""

    def __init__(self, totals: np.ndarray) -> None:
        self.totals, self.counts = totals.tolist(), Counter[int]()
        self.followed = self.new = self.run = self.last = 0

    def milestone(self, pending: Pending) -> int:
        """How many of the pending rows a preview should learn."""
        for y in pending.labels_since(self.followed):
            count = self.counts[y] = self.counts[y] + 1
            self.followed += 1
            if y < len(self.totals) and count <= self.totals[y]:
                self.run = 0
                continue
            self.new, self.run = self.new + 1, self.run + 1
            if count.bit_count() == 1 and (self.new <= FIRST or self.run >= RUN):
                self.last = self.followed
        return self.last
