"""Short-term evidence: what the newest rows say of the next, before the network has learned them.

Each output gets seven scores: the network's, four votes of the newest rows, and two Kalman filters'
on the last hidden layer. The votes and filters follow every row. The weights that mix the scores
are fitted at each cut: `class_layer` has those for classes, and `number_layer` those for numbers.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._online.class_layer import ClassMix
from streamvcl._online.layer import MOST_ROWS, Filters, Layer, reach
from streamvcl._shared.rows import Rows
from streamvcl._training.snapshot import MOST_COLUMNS, Snapshot

FOLLOWED_ROWS = 384  # the last of each chunk, so that bulk learning does not pay for every row


class ShortTerm(NamedTuple):
    mix: Any = ClassMix()  # or a `NumberMix`
    delay: int = 0  # the rows that are asked about before a target comes
    voters: Rows | None = None  # the last rows already learned; they count towards `replay`
    filters: Filters = Filters()

    def cleared(self) -> Self:
        """With no trace of the newest rows, but knowing how far to trust those to come."""
        return type(self)(self.mix, self.delay)

    def restarted(self) -> Self:
        return type(self)(type(self.mix)(), self.delay)

    def delayed(self, delay: int) -> Self:
        """A mix holds only for the delay that it was fitted for."""
        return self if delay == self.delay else self._replace(mix=type(self.mix)(), delay=delay)

    def layer(self, snapshot: Snapshot, outputs: int) -> Layer:
        layer: Layer = self.mix.layer(self, snapshot, outputs)
        return layer

    def fitted(
        self, snapshot: Snapshot | None, chunk: Rows, keep: int
    ) -> tuple[Self, float | None]:
        """Follow the chunk's last rows, beside the `snapshot` that has not yet learned them.

        It also returns the mean of their misses.
        """
        if not (chunk := self.mix.followed(chunk)):
            return self, None
        width = snapshot.coordinates.outline_width if snapshot else 0
        voters = _newest(self.voters, chunk, min(keep, reach(width)))
        if snapshot is None:
            return self._replace(voters=voters), None
        most = FOLLOWED_ROWS if width <= MOST_COLUMNS else FOLLOWED_ROWS // 3
        count, outputs = most + self.delay, snapshot.likelihood.covering(chunk.y).outputs
        start = self._replace(voters=_newest(self.voters, chunk[:-count], MOST_ROWS))
        layer, rows = start.layer(snapshot, outputs), chunk[-count:]
        scores, tested = layer.test_and_follow(rows), rows[self.delay :]
        after = self._replace(voters=voters, filters=layer.filters)
        if not tested:
            return after, None
        miss = float(np.average(layer.misses(scores, tested), weights=tested.w))
        return after._replace(mix=layer.refitted(scores, tested, most)), miss


def _newest(earlier: Rows | None, rows: Rows, count: int) -> Rows | None:
    """A copy of the last `count` of `earlier` followed by `rows`."""
    if not count:
        return None
    parts = [rows[-count:]]
    if earlier and len(rows) < count:
        parts.insert(0, earlier[len(rows) - count :])
    return Rows.join(parts)
