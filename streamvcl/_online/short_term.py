"""Short-term evidence: what the newest rows say, before the network has learned them.

Each class gets seven scores: the network's, four votes of the newest rows, and two Kalman filters'
on the last hidden layer. How far to trust each depends on the kind of row that is asked about. The
stream's next row has one mix of the scores, a later one whose labels lag has another, and an
unrelated row gets the network's score alone. A gate tells the kinds apart:

    p(class) = sum_kinds p(kind | the row's cues) softmax(the kind's mix . scores)

The votes and filters follow every row. The mixes and the gate are fitted at each cut.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamvcl._coordinates.coordinates import Coordinates
from streamvcl._networks.perceptron import compress
from streamvcl._online import kernel
from streamvcl._online.choice import SMOOTHING, Choice
from streamvcl._online.gate import Gate
from streamvcl._shared.matrices import Matrix, Sparse, stack
from streamvcl._shared.rows import NO_ROWS, Rows, as_wide_as, resized
from streamvcl._training.snapshot import Snapshot

MOST_ROWS = 128  # that vote, and as many older ones to compare with
MOST_COLUMNS = 64  # wider rows, such as pixels, reach the filters through the hidden layer alone
MOST_UNITS = 128
MOST_UNLEARNED = 4096  # features by which rows are compared before the first update
FOLLOWED_ROWS = 384  # the last of each chunk, so that bulk learning does not pay for every row
LEAST_LAG = 48
LABEL_NOISE = 0.02

FIRST_MIX = Choice(np.array([1.0, 0, 0, 0, 2, 0, 0]))
NETWORK_ALONE = np.eye(kernel.SCORES)[kernel.NETWORK]


class Filters(NamedTuple):
    """The lasting parts of `kernel.Recent`."""

    rows: int = 0
    moments: np.ndarray = np.zeros((2, 0))
    weights: np.ndarray = np.zeros((2, 0, 0), np.float32)
    covariances: np.ndarray = np.zeros((2, 0, 0), np.float32)


class ShortTerm(NamedTuple):
    mixes: tuple[Choice, ...] = (FIRST_MIX, FIRST_MIX)  # for the next row, and for a late one
    gate: Gate | None = None  # until it is fitted, every row is taken for the next
    voters: Rows | None = None  # the last rows already learned; they count towards `replay`
    filters: Filters = Filters()

    def cleared(self) -> Self:
        """With no trace of the newest rows, but knowing how far to trust those to come."""
        return self._replace(voters=None, filters=Filters())

    def fitted(self, snapshot: Snapshot | None, chunk: Rows, keep: int) -> Self:
        """Follow the chunk's last rows, beside the `snapshot` that has not yet learned them."""
        width = snapshot.coordinates.outline_width if snapshot else 0
        voters = _newest(self.voters, chunk, min(keep, _reach(width)))
        if snapshot is None:
            return self._replace(voters=voters)
        count = FOLLOWED_ROWS if width <= MOST_COLUMNS else FOLLOWED_ROWS // 3
        rows, classes = chunk[-count:], snapshot.likelihood.covering(chunk.y).outputs
        start = self._replace(voters=_newest(self.voters, chunk[:-count], MOST_ROWS))
        layer = Layer(start, snapshot, 0, classes)

        # Asked before the layer follows them, the chunk's own rows are examples of late ones.
        late = rows[min(LEAST_LAG, len(rows) // 2) :].spaced(count // 4)
        late_scores, late_cues = layer.ask(late.x)
        scores, cues = layer.test_and_follow(rows)
        old = _held(snapshot)[1::2].spaced(min(count // 4, len(rows)))
        _, old_cues = layer.ask(old.x) if old else layer.ask(late.x, out_of_place=True)

        # Where more rows are followed the steps can be longer, as a rare class's odds need.
        smoothing = SMOOTHING * (MOST_ROWS / count) ** 2
        examples = zip(self.mixes, (scores, late_scores), (rows, late), strict=True)
        mixes = tuple(_refit(*each, smoothing) for each in examples)
        gate = (self.gate or Gate()).fitted(cues, late_cues, old_cues)
        return type(self)(mixes, gate, voters, layer.filters)


class Layer:
    """A working copy of short-term evidence, which follows rows and answers for others."""

    def __init__(self, state: ShortTerm, snapshot: Snapshot | None, features: int, classes: int):
        """Without a snapshot, the first `features` are compared as they are."""
        self.state, self.snapshot, self.shape = state, snapshot, (features, classes)
        self._coordinates = (
            snapshot.coordinates
            if snapshot
            else Coordinates.as_given(min(features, MOST_UNLEARNED))
        )
        width = self._coordinates.outline_width
        room, columns = _reach(width), width if width <= MOST_COLUMNS else 0
        voters, older = (state.voters or NO_ROWS)[-room:], _held(snapshot)[::2].spaced(room)
        probe = self._coordinates.read(np.zeros((1, 0), np.float32))[0]
        units = snapshot.mean_network.with_hidden(probe)[0].shape[1] if snapshot else 0
        self._stride = max(math.ceil(units / MOST_UNITS), 1)
        self._units = math.ceil(units / self._stride)
        d = 1 + self._units + columns
        covariances = resized(state.filters.covariances, 2, d, d)
        new = np.arange(state.filters.covariances.shape[1], d)
        covariances[:, new, new] = np.array(kernel.VARIANCES)[:, None] / d
        newest, oldest = (self._coordinates.read(rows.x)[1].T for rows in (voters, older))
        self.recent = kernel.Recent(
            compress(np.hstack([resized(newest, width, room), resized(oldest, *oldest.shape)])),
            resized(voters.y, room),
            resized(voters.w, room),
            np.array([len(voters), state.filters.rows]),
            resized(state.filters.moments, 2, columns),
            resized(state.filters.weights, 2, classes, d),
            covariances,
        )
        self._arrays = tuple(self.recent)

    @property
    def filters(self) -> Filters:
        return Filters(int(self.recent.counts[1]), *self.recent[-3:])

    def ask(self, x: Matrix, *, out_of_place: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The scores and cues of rows, as if each came now.

        With no replayed rows, features that are moved `out_of_place` stand in for unrelated ones.
        """
        inputs, outlines = self._coordinates.read(x)
        if out_of_place:
            outlines = _rolled(outlines)
            inputs = inputs if isinstance(inputs, Sparse) else _rolled(inputs)
        described = self._described(inputs, outlines)
        return kernel.describe(self._arrays, *described, NO_ROWS.y, NO_ROWS.w)

    def test_and_follow(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The scores and cues that each row had just before it was followed."""
        described = self._described(*self._coordinates.read(rows.x))
        return kernel.describe(self._arrays, *described, rows.y, rows.w)

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        """Follow the `newer` rows. Then give samples by rows by classes, as the snapshot would."""
        y, w, classes = newer.y, newer.w, self.shape[1]
        inputs, outlines = self._coordinates.read(stack((newer.x, x)) if len(y) else x)
        if self.snapshot:
            logits = self.snapshot.outputs(inputs[len(y) :], classes)
        else:
            logits = np.zeros((1, len(x), classes))
        described = self._described(
            inputs, outlines, len(y)
        )  # singly, or earlier calls would matter
        kernel.blend(self._arrays, *described, y, w, *self._weights, logits)
        return logits

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        state, cues = self.state, kernel.CUES + self.recent.moments.shape[1]
        mixes = np.stack([resized(mix.weights, kernel.SCORES) for mix in state.mixes])
        if state.gate is None:
            return mixes[:1], np.zeros((1, cues))
        return np.vstack([mixes, NETWORK_ALONE]), state.gate.weights(cues, self.shape[1])

    def _described(
        self, inputs: Matrix, outlines: np.ndarray, singly: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' outlines, last hidden layer and mean logits, as the kernel wants them."""
        rows, classes = len(outlines), self.shape[1]
        outlines = compress(outlines)
        if self.snapshot is None:
            return outlines, outlines[:, :0].copy(), np.zeros((rows, classes), np.float32)
        hidden, logits = self.snapshot.mean_network.with_hidden(inputs, singly)
        if hidden.shape[1] != self._units:  # the kernel checks no bounds
            hidden = resized(hidden[:, :: self._stride], rows, self._units)
        return outlines, hidden, as_wide_as(logits, classes)


def _refit(mix: Choice, scores: np.ndarray, rows: Rows, smoothing: float) -> Choice:
    """Rows that look mislabelled count for little, or a glitch would discredit the network.

    Noise is shared out as the labels are, or a rare class would pass for it.
    """
    right = mix.probabilities(scores)[np.arange(len(rows)), rows.y]
    genuine = right / (right + LABEL_NOISE * np.bincount(rows.y)[rows.y] / len(rows))
    return mix.fitted(scores, rows.y, genuine * rows.w / max(rows.w.mean(), 1), smoothing)


def _reach(features: int) -> int:
    """How many rows vote. Fewer do when rows are very wide."""
    return min(MOST_ROWS, 2**20 // max(features, 1))


def _newest(earlier: Rows | None, rows: Rows, count: int) -> Rows | None:
    """A copy of the last `count` of `earlier` followed by `rows`."""
    if not count:
        return None
    parts = [rows[-count:]]
    if earlier and len(rows) < count:
        parts.insert(0, earlier[len(rows) - count :])
    return Rows.join(parts)


def _held(snapshot: Snapshot | None) -> Rows:
    return snapshot.buffer.rows if snapshot and snapshot.buffer else NO_ROWS


def _rolled(x: np.ndarray) -> np.ndarray:
    return np.roll(x, x.shape[1] // 2, 1)
