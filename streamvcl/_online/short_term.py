"""Short-term evidence: what the newest rows say, before the network has learned them.

Each output gets seven scores: the network's, four votes of the newest rows, and two Kalman filters'
on the last hidden layer. How far to trust each depends on the kind of row that is asked about. The
stream's next row has one mix of the scores, a later one whose targets lag has another, and an
unrelated row gets the network's score alone. A gate tells the kinds apart.

The votes and filters follow every row. The mixes and the gate are fitted at each cut.
`class_layer` has the mixes for classes, and `number_layer` those for numbers.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._online.class_layer import ClassMixes
from streamvcl._online.gate import Gate
from streamvcl._online.layer import MOST_ROWS, Filters, Layer, reach
from streamvcl._shared.rows import Rows
from streamvcl._training.snapshot import MOST_COLUMNS, Snapshot

FOLLOWED_ROWS = 384  # the last of each chunk, so that bulk learning does not pay for every row
LEAST_LAG = 48


class ShortTerm(NamedTuple):
    mixes: Any = ClassMixes()  # or `NumberMixes`
    gate: Gate | None = None  # until it is fitted, every row is taken for the next
    voters: Rows | None = None  # the last rows already learned; they count towards `replay`
    filters: Filters = Filters()

    def cleared(self) -> Self:
        """With no trace of the newest rows, but knowing how far to trust those to come."""
        return type(self)(self.mixes, self.gate)

    def restarted(self) -> Self:
        """For a new concept, whose inputs are like the old one's."""
        return type(self)(type(self.mixes)(), self.gate)

    def layer(self, snapshot: Snapshot | None, features: int, outputs: int) -> Layer:
        layer: Layer = self.mixes.layer(self, snapshot, features, outputs)
        return layer

    def fitted(
        self, snapshot: Snapshot | None, chunk: Rows, keep: int
    ) -> tuple[Self, float | None]:
        """Follow the chunk's last rows, beside the `snapshot` that has not yet learned them.

        It also returns the mean of their misses.
        """
        if not (chunk := self.mixes.followed(chunk)):
            return self, None
        width = snapshot.coordinates.outline_width if snapshot else 0
        voters = _newest(self.voters, chunk, min(keep, reach(width)))
        if snapshot is None:
            return self._replace(voters=voters), None
        count = FOLLOWED_ROWS if width <= MOST_COLUMNS else FOLLOWED_ROWS // 3
        rows, outputs = chunk[-count:], snapshot.likelihood.covering(chunk.y).outputs
        start = self._replace(voters=_newest(self.voters, chunk[:-count], MOST_ROWS))
        layer = start.layer(snapshot, 0, outputs)

        # Asked before the layer follows them, the chunk's own rows are examples of late ones.
        late = rows[min(LEAST_LAG, len(rows) // 2) :].spaced(count // 4)
        late_scores, late_cues = layer.ask(late.x)
        scores, cues = layer.test_and_follow(rows)
        old = snapshot.held[1::2].spaced(min(count // 4, len(rows)))
        _, old_cues = layer.ask(old.x) if old else layer.ask(late.x, out_of_place=True)

        mixes = layer.refitted((scores, rows), (late_scores, late), count)
        gate = (self.gate or Gate()).fitted(cues, late_cues, old_cues)
        miss = float(np.average(layer.misses(scores, rows), weights=rows.w))
        return type(self)(mixes, gate, voters, layer.filters), miss


def _newest(earlier: Rows | None, rows: Rows, count: int) -> Rows | None:
    """A copy of the last `count` of `earlier` followed by `rows`."""
    if not count:
        return None
    parts = [rows[-count:]]
    if earlier and len(rows) < count:
        parts.insert(0, earlier[len(rows) - count :])
    return Rows.join(parts)
