"""Short-term evidence: what the newest rows say, before the network has learned them.

Each class gets seven scores: the network's, four votes of the newest rows, and two Kalman filters'
on the last hidden layer. How far to trust each depends on the kind of row that is asked about: the
next of the stream, a later one whose labels lag, or an unrelated one. So each kind has its own mix
of the scores, and a gate tells the kinds apart:

    p(class) = sum_kinds p(kind | the row's cues) softmax(the kind's mix . scores)

The votes and filters follow every row. The mixes and the gate are fitted at each cut.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamvcl._networks.perceptron import compress
from streamvcl._online import kernel
from streamvcl._online.choice import HALF_LIFE, Choice
from streamvcl._shared.rows import NO_ROWS, Rows, as_wide_as, resized
from streamvcl._training.snapshot import Snapshot

MOST_ROWS = 128  # that vote, and as many older ones to compare with
MOST_COLUMNS = 64  # wider rows, such as pixels, reach the filters through the hidden layer alone
MOST_UNITS = 128
FOLLOWED_ROWS = 256  # the last of each chunk, so that bulk learning does not pay for every row
EXAMPLES = 64  # of late and of unrelated rows, at each cut
LEAST_LAG = 16

NEXT, LATE, UNRELATED = range(3)
PRIOR = np.log([0.6, 0.3, 0.1])
CAUTION = 2.2  # times the contrast, added to the log odds that a row is unrelated
MOST_CAUTION = 30  # as odds, for each class
FIRST_MIX = Choice(np.array([1.0, 0, 0, 0, 2, 0, 0]))
NETWORK_ALONE = np.eye(kernel.SCORES)[kernel.NETWORK]


class Filters(NamedTuple):
    """The lasting parts of `kernel.Recent`."""

    rows: int = 0
    moments: np.ndarray = np.zeros((2, 0))
    weights: np.ndarray = np.zeros((2, 0, 0), np.float32)
    covariances: np.ndarray = np.zeros((2, 0, 0), np.float32)


class ShortTerm(NamedTuple):
    mixes: tuple[Choice, ...] = (FIRST_MIX,) * 2
    gate: Choice | None = None  # until it is fitted, every row is taken for the next
    contrast: float = 0.0  # the log odds by which the stream's own rows are told from unrelated
    voters: Rows | None = None  # the last rows already learned; they count towards `replay`
    filters: Filters = Filters()

    def cleared(self) -> Self:
        """With no trace of the newest rows, but knowing how far to trust those to come."""
        return self._replace(voters=None, filters=Filters())

    def fitted(self, snapshot: Snapshot | None, chunk: Rows, keep: int) -> Self:
        """Follow the chunk's last rows, beside the `snapshot` that has not yet learned them."""
        voters = _newest(self.voters, chunk, min(keep, _reach(chunk.x.shape[1])))
        if snapshot is None:
            return self._replace(voters=voters)
        rows = chunk[-FOLLOWED_ROWS:]
        start = self._replace(voters=_newest(self.voters, chunk[:-FOLLOWED_ROWS], MOST_ROWS))
        layer = Layer(start, snapshot, snapshot.features, snapshot.likelihood.covering(chunk.y).outputs)

        # Asked before the layer follows them, the chunk's own rows are examples of late ones.
        late = _spaced(rows[min(LEAST_LAG, len(rows) // 2) :], EXAMPLES)
        old = _spaced(_held(snapshot)[1::2], min(EXAMPLES, len(rows)))
        examples = {LATE: (late, *layer.ask(late.x)), NEXT: (rows, *layer.test_and_follow(rows))}
        mixes = list(self.mixes)
        for kind, (some, scores, _) in examples.items():
            mixes[kind] = mixes[kind].fitted(scores, some.y, some.w / max(some.w.mean(), 1))
        if old:
            examples[UNRELATED] = (old, *layer.ask(old.x))
        gate, contrast = self._fitted_gate({kind: each[2] for kind, each in examples.items()})
        return type(self)(tuple(mixes), gate, contrast, voters, layer.filters)

    def _fitted_gate(self, cues: dict[int, np.ndarray]) -> tuple[Choice, float]:
        """The kinds weigh the same, so that the gate's odds are ratios of likelihoods."""
        kinds = np.concatenate([np.full(len(rows), kind) for kind, rows in cues.items()])
        rows, each = len(cues[NEXT]), np.concatenate([*cues.values()])
        scores = np.zeros((*each.shape, 2, 3))  # each cue has a weight for NEXT and one for LATE
        scores[..., NEXT, NEXT] = scores[..., LATE, LATE] = each
        gate = (self.gate or Choice(np.zeros(0))).fitted(
            scores.reshape(len(each), -1, 3), kinds, rows / 3 / np.bincount(kinds)[kinds]
        )
        odds = np.logaddexp(*(cues[NEXT] @ gate.weights.reshape(-1, 2)).T) - math.log(2)
        rate = min(rows / (HALF_LIFE / 4), 1)
        return gate, self.contrast + rate * (max(float(odds.mean()), 0) - self.contrast)


class Layer:
    """A working copy of short-term evidence, which follows rows and answers for others."""

    def __init__(self, state: ShortTerm, snapshot: Snapshot | None, width: int, classes: int):
        self.state, self.snapshot, self.shape = state, snapshot, (width, classes)
        room, columns = _reach(width), width if width <= MOST_COLUMNS else 0
        voters = (state.voters or NO_ROWS)[-room:]
        older = _spaced(_held(snapshot)[::2], room)
        d = 1 + self._read(np.zeros((1, width), np.float32))[1].shape[1] + columns
        covariances = resized(state.filters.covariances, 2, d, d)
        new = np.arange(state.filters.covariances.shape[1], d)
        covariances[:, new, new] = np.array(kernel.VARIANCES)[:, None] / d
        self.recent = kernel.Recent(
            compress(np.hstack([resized(voters.x.T, width, room), resized(older.x.T, width, len(older))])),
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

    def ask(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores and cues of rows, as if each came now."""
        return kernel.describe(self._arrays, *self._read(x), NO_ROWS.y, NO_ROWS.w)

    def test_and_follow(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The scores and cues that each row had just before it was followed."""
        return kernel.describe(self._arrays, *self._read(rows.x), rows.y, rows.w)

    def blend(self, logits: np.ndarray, x: np.ndarray, newer: Rows) -> None:
        """Follow the `newer` rows. Then adjust `logits`, samples by rows by classes, in place."""
        width = self.shape[0]
        x = np.concatenate((as_wide_as(newer.x, width), as_wide_as(x, width)))
        read = self._read(x, singly=len(newer.y))  # or earlier predictions would change the bits
        kernel.blend(self._arrays, *read, newer.y, newer.w, *self._weights, logits)

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        state, cues = self.state, kernel.CUES + self.recent.moments.shape[1]
        mixes = np.stack([resized(mix.weights, kernel.SCORES) for mix in state.mixes])
        if state.gate is None:
            return mixes[:1], np.zeros((1, cues))
        gate = resized(state.gate.weights.reshape(-1, 2).T, 3, cues)
        # A stream with many distinct contexts is at one of them, and most other rows are not.
        gate[:, kernel.BIAS] += PRIOR
        most = math.log(MOST_CAUTION * self.shape[1])
        gate[UNRELATED, kernel.BIAS] += min(CAUTION * state.contrast, most)
        return np.vstack([mixes, NETWORK_ALONE]), gate

    def _read(self, x: np.ndarray, singly: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, their last hidden layer and the mean network's logits, as the kernel wants."""
        width, classes = self.shape
        x = as_wide_as(x, width)
        if self.snapshot is None:
            return compress(x), x[:, :0].copy(), np.zeros((len(x), classes), np.float32)
        hidden, logits = self.snapshot.mean_network.with_hidden(x, singly)
        if hidden.shape[1] > MOST_UNITS:
            hidden = hidden[:, :: math.ceil(hidden.shape[1] / MOST_UNITS)].copy()
        return compress(x), hidden, as_wide_as(logits, classes)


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


def _spaced(rows: Rows, most: int) -> Rows:
    return rows[np.arange(0, len(rows), max(math.ceil(len(rows) / most), 1))]
