"""Short-term evidence of classes:  p(class) = softmax(the mix's weights . scores)."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from streamvcl._online import kernel
from streamvcl._online.choice import SMOOTHING, Choice
from streamvcl._online.layer import MOST_ROWS, Layer
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.rows import Rows, resized

LABEL_NOISE = 0.02
FIRST = Choice(np.array([1.0, 0, 0, 0, 2, 0, 0]))
# With a delay, the network answers alone until there is good evidence for more.
FIRST_DELAYED = Choice(np.eye(kernel.SCORES)[kernel.NETWORK], 5 * np.eye(kernel.SCORES))


class ClassMix(NamedTuple):
    choice: Choice | None = None  # until it is fitted

    def layer(self, *given: Any) -> Layer:
        return ClassLayer(*given)

    def followed(self, rows: Rows) -> Rows:
        return rows


class ClassLayer(Layer):
    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        y, w = newer.y, newer.w
        inputs, outlines = self._coordinates.read(stack((newer.x, x)) if len(y) else x)
        logits = self.snapshot.answers(inputs[len(y) :], outlines[len(y) :], self.outputs)
        described = self._described(inputs, outlines, len(y))
        own = logits if self._absent is None else logits.copy()
        kernel.blend(self._arrays, *described, y, w, self._choice.weights, logits)
        if self._absent is None:
            return logits
        self._absent[y] = False
        return _sparing(self._absent, own, logits)

    def refitted(self, scores: np.ndarray, rows: Rows, most: int) -> ClassMix:
        """Rows that look mislabelled count for little, or a glitch would discredit the network.

        Noise is shared out as the labels are, or a rare class would pass for it.
        """
        right = self._choice.probabilities(scores)[np.arange(len(rows)), rows.y]
        genuine = right / (right + LABEL_NOISE * np.bincount(rows.y)[rows.y] / len(rows))
        w = genuine * rows.w / max(rows.w.mean(), 1)
        w /= self.state.delay or 1  # forecasts that overlap share their errors
        # Where more rows are followed the steps can be longer, as a rare class's odds need.
        smoothing = SMOOTHING * (MOST_ROWS / most) ** 2
        return ClassMix(self._choice.fitted(scores, rows.y, w, smoothing))

    def misses(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        return 1.0 * (self._choice.probabilities(scores).argmax(1) != rows.y)

    def _scored(self, x: Matrix, rows: Rows) -> np.ndarray:
        described = self._described(*self._coordinates.read(x))
        return kernel.describe(self._arrays, *described, rows.y, rows.w, kernel.NO_NUMBERS)

    @cached_property
    def _absent(self) -> np.ndarray | None:
        """Marks a trained module's classes that no row has had."""
        absent = getattr(self.snapshot.likelihood, "absent", None)
        return None if absent is None else resized(absent.cpu().numpy(), self.outputs)

    @cached_property
    def _choice(self) -> Choice:
        choice: Choice = self.state.mix.choice or (FIRST_DELAYED if self.state.delay else FIRST)
        return choice._replace(weights=resized(choice.weights, kernel.SCORES))


def _sparing(absent: np.ndarray, own: np.ndarray, blended: np.ndarray) -> np.ndarray:
    """The stream is no evidence on `absent` classes, so they keep the network's `own` odds."""
    before, after = (logsumexp(each[..., ~absent], -1, keepdims=True) for each in (own, blended))
    return np.where(absent, own, blended + before - after)
