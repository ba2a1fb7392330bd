"""Tells new labels for the same inputs from new kinds of input.

Both raise the error. But a learner only improves on a stream that stays the same, so if the error
rises while the inputs do not change, their labels have changed, and old evidence is wrong. Where
the inputs change too, the labels have changed if the replayed rows nearest to them disagree.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch

from streamvcl._networks.perceptron import compress
from streamvcl._shared.rows import Rows, widen

ALARM = 14.0  # log-likelihood ratio of a raised error rate to the usual one
USUAL_ROWS = 1000  # about how many of the last rows define "usual"
SUSPECT_ROWS = 100  # rows examined after an alarm
SHIFTED = 0.5  # deviations by which some feature's mean must move for inputs to be new
OUTLYING = 4.0  # or the mean squared z-score of the rows that were wrong
CONTRADICTED = 0.3  # by which neighbours' labels must disagree more often than they used to
MOST_NEIGHBOURS = 2000


class Moments(NamedTuple):
    """Sums over some rows."""

    rows: float
    errors: float
    features: np.ndarray  # sums of x and of x^2, over all rows and then over the wrong ones

    @classmethod
    def of(cls, x: np.ndarray, wrong: np.ndarray) -> Self:
        sums = [np.stack([part.sum(0), np.square(part).sum(0)]) for part in (x, x[wrong])]
        return cls(len(x), int(wrong.sum()), np.concatenate(sums))

    def after(self, earlier: Self | None, share: float = 1.0) -> Self:
        if earlier is None:
            return self
        features = widen(earlier.features, self.features.shape[1])
        return type(self)(
            self.rows + share * earlier.rows,
            self.errors + share * earlier.errors,
            self.features + share * features,
        )


class DriftDetector(NamedTuple):
    usual: Moments | None = None
    alarm: float = 0.0  # a CUSUM of the errors
    suspect: Moments | None = None  # the rows since the alarm went off
    labels: np.ndarray = np.zeros(0)  # how many of the usual rows had each
    wary: int = 0  # for how many more rows to look for contradictions, after new inputs came

    def observe(self, rows: Rows, logits: np.ndarray, past: Rows | None) -> tuple[Self, int | None]:
        """Take in rows and their predictions. If the concept has changed, say by which row."""
        labels = np.bincount(rows.y, minlength=logits.shape[1]).astype(float)
        labels[: len(self.labels)] += self.labels * math.exp(-len(rows) / USUAL_ROWS)
        # To predict a class that has been absent for long is to remember it, and no sign of change.
        wrong = np.where(labels > 0.5, logits, -np.inf).argmax(1) != rows.y
        x, usual, alarm, calm = compress(rows.x).astype(float), self.usual, self.alarm, 0
        if self.suspect is None:
            path = _cusum(alarm, wrong, usual)
            alarm, calm = float(path[-1]), int(np.argmax(np.append(path, math.inf) > ALARM))
        usual = Moments.of(x[:calm], wrong[:calm]).after(usual, math.exp(-calm / USUAL_ROWS))
        if calm == len(x):
            detector = type(self)(usual, alarm, None, labels, max(self.wary - len(x), 0))
            is_wary, calm = self.wary > 0, 0
        else:
            suspect = Moments.of(x[calm:], wrong[calm:]).after(self.suspect)
            if suspect.rows < SUSPECT_ROWS:
                return type(self)(usual, alarm, suspect, labels), None
            if not _inputs_are_new(usual, suspect):
                return type(self)(), calm
            detector, is_wary = type(self)(wary=USUAL_ROWS), True
        if is_wary and past and _contradict(rows[-SUSPECT_ROWS:], past):
            return type(self)(), calm
        return detector, None


def _cusum(start: float, wrong: np.ndarray, usual: Moments | None) -> np.ndarray:
    if usual is None or usual.rows < SUSPECT_ROWS:
        return np.zeros(len(wrong))
    low = (usual.errors + 1) / (usual.rows + 2)
    high = low + (1 - low) * (0.04 + 0.3 * low)
    steps = np.where(wrong, math.log(high / low), math.log((1 - high) / (1 - low)))
    walk = start + steps.cumsum()
    return walk - np.minimum.accumulate(np.minimum(walk, 0))


def _inputs_are_new(usual: Moments, suspect: Moments) -> bool:
    (mean, square), (new_mean, new_square) = (m.features[:2] / m.rows for m in (usual, suspect))
    variance, new_variance = square - mean**2, new_square - new_mean**2
    floor = 0.01 * variance.mean() + 1e-12 if len(mean) else 0
    shifts = (new_mean - mean) ** 2 / ((variance + new_variance) / 2 + floor)
    # New inputs that come mixed with the usual ones hardly move a mean, but they are the errors.
    wrong_sum, wrong_square = suspect.features[2:]
    z2 = (wrong_square - 2 * mean * wrong_sum + suspect.errors * mean**2) / (variance + floor)
    return bool((shifts > SHIFTED**2).any() or z2.sum() > OUTLYING * suspect.errors * len(z2))


def _contradict(rows: Rows, past: Rows) -> bool:
    """Whether many `rows` lie among `past` rows, and with other labels than those have."""
    past = past[:: math.ceil(len(past) / MOST_NEIGHBOURS)]
    x = torch.tensor(compress(Rows.join([past, rows]).x))

    def nearest(members: np.ndarray, among: int) -> np.ndarray:
        distances = torch.cdist(x[members], x[:among]).numpy()
        distances[np.arange(len(members)), members] = np.inf
        return distances.argmin(1)

    neighbours = nearest(np.arange(len(past), len(x)), len(x))
    is_familiar = neighbours < len(past)  # a new kind of input is nearest to its own kind
    if is_familiar.sum() < SUSPECT_ROWS / 2:
        return False
    neighbours = neighbours[is_familiar]
    now = np.mean(rows.y[is_familiar] != past.y[neighbours])
    before = np.mean(past.y[nearest(neighbours, len(past))] != past.y[neighbours])
    return bool(now > before + CONTRADICTED)
