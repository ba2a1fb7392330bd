"""Short-term evidence: what the newest rows say, before the network has learned them.

The logits become a weighted sum of five scores per class: the network's logit, and four votes of
the newest rows (the last label, a fast and a slow average of labels, and the nearest rows).
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from streamvcl._networks.likelihoods import softmax
from streamvcl._shared.rows import Rows

MOST_ROWS = 128
FITTED_ROWS = 64  # of each chunk
FADING = np.array([0.0, 0.7, 0.98])[:, None] ** np.arange(MOST_ROWS)[::-1]  # the newest is last
FIRST_WEIGHTS = np.array([1.0, 0.0, 0.0, 0.0, 2.0])
HALF_LIFE = 2000  # rows, for the evidence on the five weights
PRIOR_PRECISION = 1.0
RAREST = 0.02


def reach(features: int) -> int:
    """How many rows vote. Fewer do when rows are very wide."""
    return min(MOST_ROWS, 2**20 // max(features, 1))


def newest(earlier: Rows | None, rows: Rows, count: int) -> Rows | None:
    """A copy of the last `count` of `earlier` followed by `rows`."""
    if not count:
        return None
    parts = [rows[-count:]]
    if earlier and len(rows) < count:
        parts.insert(0, earlier[len(rows) - count :])
    return Rows.join(parts)


class Voters:
    """The newest rows, in a buffer with room to spare, since most arrive one at a time."""

    def __init__(self, rows: Rows, classes: int) -> None:
        self.shape, self._reach = (rows.x.shape[1], classes), reach(rows.x.shape[1])
        self._refill(rows.x[-self._reach :], _ballots(rows[-self._reach :], classes))

    def add(self, row: Rows) -> None:
        if self._end == len(self._x):
            self._refill(self.x, self.ballots)
        self._x[self._end], self._ballots[self._end, row.y[0]] = row.x[0], row.w[0]
        self._show(self._end + 1)

    def _refill(self, x: np.ndarray, ballots: np.ndarray) -> None:
        self._x, self._ballots = (np.zeros((2 * self._reach, width)) for width in self.shape)
        self._x[: len(x)], self._ballots[: len(x)] = x, ballots
        self._show(len(x))

    def _show(self, end: int) -> None:
        self._end, part = end, slice(max(end - self._reach, 0), end)
        self.x, self.ballots = self._x[part], self._ballots[part]


class ShortTerm(NamedTuple):
    weights: np.ndarray = FIRST_WEIGHTS
    precision: np.ndarray = np.zeros((5, 5))
    voters: Rows | None = None  # the last rows already learned; they count towards `replay`

    def blend(self, logits: np.ndarray, x: np.ndarray, voters: Voters) -> np.ndarray:
        """Adjust `logits`, samples by rows by classes, for rows that come after all `voters`."""
        votes = np.empty((len(x), 4, logits.shape[2]))
        votes[:, :3] = FADING[:, -len(voters.x) :].dot(voters.ballots)
        votes[:, 3] = _closeness(x, voters.x).dot(voters.ballots)
        return self.weights[0] * logits + self.weights[1:] @ _scores(votes)

    def fitted(self, logits: np.ndarray, chunk: Rows, keep: int) -> Self:
        """Refit the weights on the chunk's last rows, given their logits from before the update."""
        span = reach(chunk.x.shape[1])
        logits = logits[-FITTED_ROWS:]
        rows, classes = chunk[-len(logits) :], logits.shape[1]
        voters = newest(self.voters, chunk, len(rows) + span)
        assert voters is not None
        by_age, ballots = _fading_votes(len(rows), len(voters), span), _ballots(voters, classes)
        by_distance = _closeness(rows.x, voters.x) * (by_age[:, -1] > 0)
        votes = _scores(np.concatenate([by_age @ ballots, by_distance[:, None] @ ballots], 1))
        scores = np.concatenate([logits[:, None], votes], 1)  # rows, five, classes

        past = self.precision * 0.5 ** (len(rows) / HALF_LIFE)
        anchor = past + PRIOR_PRECISION * np.eye(5)
        weights, observed = self.weights, scores[np.arange(len(rows)), :, rows.y]
        for _ in range(2):  # Newton steps; the smoothed curvature keeps them short
            p = softmax(weights @ scores)[:, None]
            gradient = (observed - (p * scores).sum(2)).sum(0)
            p = 0.9 * p + 0.1 / classes
            spread = (scores - (p * scores).sum(2, keepdims=True)) * np.sqrt(p)
            curvature = (spread @ spread.mT).sum(0)
            pull = anchor @ (weights - self.weights)
            weights = weights + np.linalg.solve(anchor + curvature, gradient - pull)
        kept = newest(None, voters, min(keep, span))
        return type(self)(weights, past + curvature, kept)


def _scores(votes: np.ndarray) -> np.ndarray:
    """The slow average is a prior over the classes, and so belongs with logits as a logarithm."""
    shares = _shares(votes)
    slow = shares[:, 2]
    np.log(slow + RAREST, out=slow)
    return shares


def _shares(votes: np.ndarray) -> np.ndarray:
    return votes / np.add.reduce(votes, -1, keepdims=True, initial=1e-300)


@lru_cache(maxsize=2)
def _fading_votes(rows: int, voters: int, span: int) -> np.ndarray:
    """`FADING` for each of the last `rows` voters, over the `span` voters that came before it."""
    ages = np.arange(voters - rows, voters)[:, None] - 1 - np.arange(voters)
    fading = FADING[:, -1 - ages.clip(0, span - 1)] * ((ages >= 0) & (ages < span))
    return np.ascontiguousarray(fading.swapaxes(0, 1))


def _closeness(x: np.ndarray, past: np.ndarray) -> np.ndarray:
    if len(x) == 1:  # cdist would spend longer on checking it
        offsets = past - x.astype(float)
        squares = np.vecdot(offsets, offsets)[None]
    else:
        squares = cdist(x, past, "sqeuclidean")
    squares += 1e-4
    return 1 / (squares * squares * squares)


def _ballots(rows: Rows, classes: int) -> np.ndarray:
    return (rows.y[:, None] == np.arange(classes)) * rows.w[:, None]
