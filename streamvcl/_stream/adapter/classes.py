"""The adapter for classes:  p(class) = softmax(stacking weights . scores)."""

from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.special import logsumexp

from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.predictive import CategoricalPredictive, softmax
from streamvcl._shared.rows import Rows, as_wide_as, resized
from streamvcl._stream.adapter import loops
from streamvcl._stream.adapter.base import MOST_ROWS, Adapter, AdapterState, Described
from streamvcl._variational.likelihoods.categorical import Categorical

HALF_LIFE = 2000  # rows
PRIOR_PRECISION = 0.5
SMOOTHING = 0.1
LABEL_NOISE = 0.02


class OnlineLogistic(NamedTuple):
    """It chooses among options by a weighted sum of their scores."""

    weights: np.ndarray
    precision: np.ndarray = np.zeros((0, 0))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.weights @ scores)

    def fitted(
        self, scores: np.ndarray, chosen: np.ndarray, w: np.ndarray, smoothing: float
    ) -> Self:
        """Two Newton steps on rows by scores by options."""
        rows, count, options = scores.shape
        start = weights = self.weights
        past = resized(self.precision, count, count) * 0.5 ** (w.sum() / HALF_LIFE)
        anchor = past + PRIOR_PRECISION * np.eye(count)
        scores = np.ascontiguousarray(scores.transpose(1, 2, 0))  # NumPy is slow on short last axes
        observed = scores[:, chosen, np.arange(rows)] @ w
        for _ in range(2):
            p = softmax(np.tensordot(weights, scores, 1), axis=0)
            gradient = observed - np.tensordot(scores, p * w)
            p = (1 - smoothing) * p + smoothing / options  # which keeps the steps short
            spread = (scores - (p * scores).sum(1, keepdims=True)) * np.sqrt(p * w)
            curvature = (flat := spread.reshape(count, -1)) @ flat.T
            pull = anchor @ (weights - start)
            weights = weights + np.linalg.solve(anchor + curvature, gradient - pull)
        return type(self)(weights, past + curvature)


FIRST = OnlineLogistic(np.array([1.0, 0, 0, 0, 2, 0, 0]))
# With a delay, the network answers alone until there is good evidence for more.
FIRST_DELAYED = OnlineLogistic(np.eye(loops.SCORES)[loops.NETWORK], 5 * np.eye(loops.SCORES))


class ClassStacking(NamedTuple):
    logistic: OnlineLogistic | None = None  # until it is fitted

    def adapter(self, state: AdapterState, *given: Any) -> Adapter:
        return ClassAdapter(state, *given)

    def followed(self, rows: Rows) -> Rows:
        return rows


class ClassAdapter(Adapter):
    def predict(self, x: Matrix, newer: Rows) -> CategoricalPredictive:
        y, w = newer.output, newer.w
        inputs, embeddings = self._encoder.read(stack((newer.x, x)) if len(y) else x)
        sampled = as_wide_as(self.snapshot.ensemble(inputs[len(y) :]), self.outputs)
        logits = self._likelihood.tempered(sampled).astype(float, order="C")
        described = self._described(inputs, embeddings, len(y))
        own = logits if self._absent is None else logits.copy()
        loops.blend(self._arrays, *described, y, w, self._logistic.weights, logits)
        if self._absent is None:
            return CategoricalPredictive(logits)
        self._absent[y] = False
        return CategoricalPredictive(_sparing(self._absent, own, logits))

    def refitted(self, scores: np.ndarray, rows: Rows, most: int) -> ClassStacking:
        """Rows that look mislabelled count for little, or a glitch would discredit the network.

        Noise is shared out as the labels are, or a rare class would pass for it.
        """
        right = self._logistic.probabilities(scores)[np.arange(len(rows)), rows.output]
        genuine = right / (right + LABEL_NOISE * np.bincount(rows.output)[rows.output] / len(rows))
        w = genuine * rows.w / max(rows.w.mean(), 1)
        w /= self.state.delay or 1  # forecasts that overlap share their errors
        # Where more rows are followed the steps can be longer, as a rare class's odds need.
        smoothing = SMOOTHING * (MOST_ROWS / most) ** 2
        return ClassStacking(self._logistic.fitted(scores, rows.output, w, smoothing))

    def misses(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        return 1.0 * (self._logistic.probabilities(scores).argmax(1) != rows.output)

    def _scored(self, x: Matrix, rows: Rows) -> np.ndarray:
        described = self._described(*self._encoder.read(x))
        return loops.describe(self._arrays, *described, rows.output, rows.w, loops.NO_NUMBERS)

    def _described(self, inputs: Matrix, embeddings: np.ndarray, singly: int = 0) -> Described:
        described = super()._described(inputs, embeddings, singly)
        return described._replace(means=self._likelihood.tempered(described.means))

    @cached_property
    def _likelihood(self) -> Categorical:
        return cast(Categorical, self.snapshot.likelihood)

    @cached_property
    def _absent(self) -> np.ndarray | None:
        """Marks a trained module's classes that no row has had."""
        absent = self._likelihood.absent
        return None if absent is None else resized(absent.cpu().numpy(), self.outputs)

    @cached_property
    def _logistic(self) -> OnlineLogistic:
        return self.state.stacking.logistic or (FIRST_DELAYED if self.state.delay else FIRST)


def _sparing(absent: np.ndarray, own: np.ndarray, blended: np.ndarray) -> np.ndarray:
    """The stream is no evidence on `absent` classes, so they keep the network's `own` odds."""
    before, after = (logsumexp(each[..., ~absent], -1, keepdims=True) for each in (own, blended))
    return np.where(absent, own, blended + before - after)
