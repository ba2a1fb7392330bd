"""Short-term evidence: what the newest rows say, before the network has learned them.

The logits become a weighted sum of five scores per class: the network's logit, and four votes of
the newest rows (the last label, a fast and a slow average of labels, and the nearest rows).
"""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._mlp import compress
from streamvcl._rows import Rows, widen

MOST_ROWS = 128
FADING = np.array([0.0, 0.7, 0.95])[:, None] ** np.arange(MOST_ROWS)  # votes by age
FIRST_WEIGHTS = np.array([1.0, 0.0, 0.0, 0.0, 2.0])
HALF_LIFE = 2000  # rows, for the evidence on the five weights
PRIOR_PRECISION = 1.0


def reach(features: int) -> int:
    """How many rows vote. Fewer do when rows are very wide."""
    return min(MOST_ROWS, 2**20 // max(features, 1))


def newest(earlier: Rows | None, rows: Rows, count: int) -> Rows | None:
    """The last `count` of `earlier` followed by `rows`."""
    if not count:
        return None
    joined = Rows.join([earlier, rows[-count:]] if earlier else [rows[-count:]])
    joined.x[joined.x != joined.x] = 0
    return joined[-count:]


class ShortTerm(NamedTuple):
    weights: np.ndarray = FIRST_WEIGHTS
    precision: np.ndarray = np.zeros((5, 5))
    voters: Rows | None = None  # the last rows already learned; they count towards `replay`

    def blend(self, logits: np.ndarray, x: np.ndarray, voters: Rows) -> np.ndarray:
        """Adjust `logits`, samples by rows by classes, for rows that come after all `voters`."""
        ages = np.arange(len(voters) - 1, -1, -1)[None]
        by_age, by_distance = _ballots(x, voters, ages)
        ballots = self.weights[1:4] @ by_age[0] + self.weights[4] * by_distance
        return self.weights[0] * logits + ballots @ _one_hot(voters.y, logits.shape[2])

    def fitted(self, logits: np.ndarray, chunk: Rows, keep: int) -> Self:
        """Refit the weights on the chunk's last rows, given their logits from before the update."""
        span = reach(chunk.x.shape[1])
        rows, classes = chunk[-len(logits) :], logits.shape[1]
        voters = newest(self.voters, chunk, len(rows) + span)
        assert voters is not None
        ages = np.arange(len(voters) - len(rows), len(voters))[:, None] - 1 - np.arange(len(voters))
        by_age, by_distance = _ballots(rows.x, voters, np.where(ages < span, ages, -1))
        votes = np.concatenate([by_age, by_distance[:, None]], 1) @ _one_hot(voters.y, classes)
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


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def _ballots(x: np.ndarray, voters: Rows, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voter's share in each row's votes. A voter of negative age has not arrived yet."""
    arrived = (ages >= 0) * voters.w
    by_age = FADING[:, ages].swapaxes(0, 1) * arrived[:, None]
    x, past = compress(x).astype(float), compress(widen(voters.x, x.shape[1])).astype(float)
    distances = np.square(x).sum(1)[:, None] + np.square(past).sum(1) - 2 * (x @ past.T)
    by_distance = arrived / (np.abs(distances) + 1e-4) ** 3
    return _shares(by_age), _shares(by_distance)


def _shares(ballots: np.ndarray) -> np.ndarray:
    return ballots / (ballots.sum(-1, keepdims=True) + 1e-300)


def _one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    return (y[:, None] == np.arange(classes)).astype(float)
