"""Temperature scaling (Guo et al., 2017), fitted on each chunk before it is learned.

It scales what the logits say beyond the base rates, so a network that knows nothing gives those.
A network memorises the few rows of a rare class, and expects too few new ones. So such a class also
gets an offset.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from streamvcl._shared.predictive import softmax
from streamvcl._shared.rows import Rows, as_wide_as, resized

TESTED_ROWS = 256  # of a chunk
HALF_LIFE = 5000  # rows
LEAST = 0.2  # of the sharpness. Above 1 it would raise the classes that no row has had
RARE = 0.08  # of the largest class's rows. A class of this size is corrected half as much
CHANCE = 3  # rows, by which a class's count in a chunk is smoothed
STEP = 0.5  # of the way to the offsets that a chunk asks for


@dataclass(frozen=True)
class Temperature:
    sharpness: float = 1.0  # its inverse
    precision: float = 0.0  # of that estimate
    totals: np.ndarray = field(default_factory=lambda: np.zeros(0))  # each class's weight so far
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def log_rates(self) -> np.ndarray:
        """Relative to a usual class's."""
        usual = self.totals.sum() / max(len(self.totals), 1)
        rates: np.ndarray = np.log((self.totals + 0.5) / (usual + 0.5))
        return rates

    @cached_property
    def shift(self) -> np.ndarray:
        """What is added to the logits, once they are multiplied by the sharpness."""
        return ((1 - self.sharpness) * self.log_rates + self.offsets).astype(np.float32)

    def applied(self, logits: np.ndarray) -> np.ndarray:
        return self.sharpness * logits + as_wide_as(self.shift, logits.shape[-1])

    def given(self, totals: np.ndarray) -> Self:
        return replace(self, totals=totals, offsets=resized(self.offsets, len(totals)))

    def fitted(self, logits: np.ndarray, rows: Rows, elapsed: int) -> Self:
        """On the rows' own classes, less any that are new. So sorted rows are no evidence."""
        counts = np.bincount(rows.output, rows.counts, logits.shape[1])
        is_known = (counts <= resized(self.totals, len(counts)))[rows.output] & (rows.w > 0)
        classes, y = np.unique(rows.output[is_known], return_inverse=True)
        if len(classes) < 2:
            return self
        w, fading = rows.counts[is_known].astype(float), 0.5 ** (elapsed / HALF_LIFE)
        evidence = logits[is_known][:, classes] - self.log_rates[classes]
        new = self._sharpened(evidence, y, w, fading)

        # At the stream's base rates, the mean forecast should lie between those and the rows' own.
        shares = self.totals[classes] / self.totals[classes].sum()
        p = softmax(new.sharpness * evidence + (self.log_rates + self.offsets)[classes])
        expected = w * (shares / counts[classes])[y] @ p
        gaps = np.log(shares / (expected + 1e-300))
        surge = np.log((counts[classes] + CHANCE) / (w.sum() * shares + CHANCE))
        gaps = np.median([0 * gaps, gaps, gaps + surge], 0).clip(-1, 1)
        rarity, offsets = 1 / (1 + (shares / shares.max() / RARE) ** 2), self.offsets.copy()
        offsets[classes] += (rarity * (offsets[classes] + gaps) - offsets[classes]) * STEP
        return replace(new, offsets=offsets)

    def _sharpened(self, evidence: np.ndarray, y: np.ndarray, w: np.ndarray, fading: float) -> Self:
        """By Newton's method, beside intercepts that match the rows' own class rates."""
        counts, right = np.bincount(y, w), evidence[np.arange(len(y)), y]
        own = np.log(counts)
        sharpness, past = self.sharpness, 1 + fading * self.precision
        for _ in range(5):
            own += np.log(counts / (w @ softmax(own + sharpness * evidence) + 1e-300))
            p = softmax(own + sharpness * evidence)
            mean = np.vecdot(p, evidence)
            slope = w @ (mean - right) + past * (sharpness - self.sharpness)
            precision = w @ np.vecdot(p, (evidence - mean[:, None]) ** 2) + past
            sharpness = float(np.clip(sharpness - slope / precision, LEAST, 1))
        return replace(self, sharpness=sharpness, precision=float(precision))
