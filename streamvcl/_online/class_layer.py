"""Short-term evidence of classes:

p(class) = sum_kinds p(kind | the row's cues) softmax(the kind's mix . scores)
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from streamvcl._online import kernel
from streamvcl._online.choice import SMOOTHING, Choice
from streamvcl._online.layer import MOST_ROWS, Described, Examples, Layer
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.rows import Rows, resized

LABEL_NOISE = 0.02
FIRST_MIX = Choice(np.array([1.0, 0, 0, 0, 2, 0, 0]))
NETWORK_ALONE = np.eye(kernel.SCORES)[kernel.NETWORK]


class ClassMixes(NamedTuple):
    prompt: Choice = FIRST_MIX  # for the stream's next row
    late: Choice = FIRST_MIX

    def layer(self, *given: Any) -> Layer:
        return ClassLayer(*given)

    def followed(self, rows: Rows) -> Rows:
        return rows


class ClassLayer(Layer):
    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        y, w, classes, snapshot = newer.y, newer.w, self.shape[1], self.snapshot
        inputs, outlines = self._coordinates.read(stack((newer.x, x)) if len(y) else x)
        if snapshot:
            logits = snapshot.answers(inputs[len(y) :], outlines[len(y) :], classes)
        else:
            logits = np.zeros((1, len(x), classes))
        described = self._described(inputs, outlines, len(y))
        own = logits if self._absent is None else logits.copy()
        kernel.blend(self._arrays, *described, y, w, *self._weights, logits)
        if self._absent is None:
            return logits
        self._absent[y] = False
        return _sparing(self._absent, own, logits)

    def refitted(self, prompt: Examples, late: Examples, most: int) -> ClassMixes:
        # Where more rows are followed the steps can be longer, as a rare class's odds need.
        smoothing, mixes = SMOOTHING * (MOST_ROWS / most) ** 2, self.state.mixes
        return ClassMixes(
            _refit(mixes.prompt, *prompt, smoothing), _refit(mixes.late, *late, smoothing)
        )

    def misses(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        return 1.0 * (self.state.mixes.prompt.probabilities(scores).argmax(1) != rows.y)

    def _scored(self, inputs: Matrix, described: Described, rows: Rows) -> tuple[Any, np.ndarray]:
        return kernel.describe(self._arrays, *described, rows.y, rows.w, kernel.NO_NUMBERS)

    @cached_property
    def _absent(self) -> np.ndarray | None:
        """Marks a trained module's classes that no row has had."""
        absent = getattr(self.snapshot and self.snapshot.likelihood, "absent", None)
        return None if absent is None else resized(absent.cpu().numpy(), self.shape[1])

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        state, cues = self.state, kernel.CUES + self.recent.moments.shape[1]
        mixes = np.stack([resized(mix.weights, kernel.SCORES) for mix in state.mixes])
        if state.gate is None:
            return mixes[:1], np.zeros((1, cues))
        return np.vstack([mixes, NETWORK_ALONE]), state.gate.weights(cues, self.shape[1])


def _sparing(absent: np.ndarray, own: np.ndarray, blended: np.ndarray) -> np.ndarray:
    """The stream is no evidence on `absent` classes, so they keep the network's `own` odds."""
    before, after = (logsumexp(each[..., ~absent], -1, keepdims=True) for each in (own, blended))
    return np.where(absent, own, blended + before - after)


def _refit(mix: Choice, scores: np.ndarray, rows: Rows, smoothing: float) -> Choice:
    """Rows that look mislabelled count for little, or a glitch would discredit the network.

    Noise is shared out as the labels are, or a rare class would pass for it.
    """
    right = mix.probabilities(scores)[np.arange(len(rows)), rows.y]
    genuine = right / (right + LABEL_NOISE * np.bincount(rows.y)[rows.y] / len(rows))
    return mix.fitted(scores, rows.y, genuine * rows.w / max(rows.w.mean(), 1), smoothing)
