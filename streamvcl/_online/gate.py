"""Tells from a row's cues whether it is the stream's next, a later one, or unrelated to it."""

import math
from typing import NamedTuple, Self

import numpy as np

from streamvcl._online.choice import Choice
from streamvcl._online.kernel import BIAS
from streamvcl._shared.rows import resized

KINDS = NEXT, LATE, UNRELATED = range(3)
PRIOR = np.log([0.4, 0.2, 0.4])
CONTEXTS = 8  # the most for each class that the prior allows for
CONTRAST_ROWS = 500


class Gate(NamedTuple):
    choice: Choice = Choice(np.zeros(0))  # each cue has a weight for NEXT and one for LATE
    contrast: float = 0.0  # the log odds by which the stream's own rows are told from unrelated

    def fitted(self, *cues: np.ndarray) -> Self:
        """On each kind's examples. Kinds weigh the same, so the odds are ratios of likelihoods."""
        counts, every = np.array([len(rows) for rows in cues]), np.concatenate(cues)
        kinds = np.repeat(KINDS, counts)
        scores = np.zeros((*every.shape, 2, len(KINDS)))
        scores[..., NEXT, NEXT] = scores[..., LATE, LATE] = every
        w = counts[NEXT] / len(KINDS) / counts[kinds]
        choice = self.choice.fitted(scores.reshape(len(every), -1, len(KINDS)), kinds, w)

        odds = np.logaddexp(*(cues[NEXT] @ choice.weights.reshape(-1, 2)).T) - math.log(2)
        change = max(float(odds.mean()), 0) - self.contrast
        return type(self)(choice, self.contrast + min(len(odds) / CONTRAST_ROWS, 1) * change)

    def weights(self, cues: int, classes: int) -> np.ndarray:
        """Kinds by cues: p(kind) = softmax(weights . cues).

        The stream has about exp(contrast) contexts. An unrelated row may happen to resemble the
        present one, so it must look that much more like the newest rows to pass for one of them.
        """
        weights = resized(self.choice.weights.reshape(-1, 2).T, len(KINDS), cues)
        weights[:, BIAS] += PRIOR
        weights[UNRELATED, BIAS] += min(self.contrast, math.log(CONTEXTS * classes))
        return weights
