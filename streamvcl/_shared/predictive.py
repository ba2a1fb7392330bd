"""Predictive distributions: what a snapshot says of some rows, whichever learner made it."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import entr

from streamvcl._shared import forecasts
from streamvcl._shared.compiled import compiled
from streamvcl._shared.forecasts import ALEATORIC, EPISTEMIC, MEAN
from streamvcl._shared.rows import Rows


class Uncertainty(NamedTuple):
    """One per row: total = aleatoric + epistemic.

    A classifier's are entropies in nats, and a regressor's are variances.
    """

    total: np.ndarray
    aleatoric: np.ndarray  # what remains if the weights are known
    epistemic: np.ndarray  # what more data could remove


class Predictive(Protocol):
    @classmethod
    def blank(cls, rows: int, outputs: int) -> Self:
        """Before anything is learned."""

    def selected(self, select: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With the outputs that answer each row, which `select` picks along a last axis."""

    def mean(self) -> np.ndarray:
        """Each row's probabilities, or its expected number."""

    def uncertainty(self, is_unknown: np.ndarray) -> np.ndarray:
        """Rows by the parts of `Uncertainty`. Nothing is learned of a task that `is_unknown`."""

    def errors(self, rows: Rows, shift: np.ndarray | float = 0.0) -> np.ndarray:
        """1 for each wrong label, once `shift` is added to the logits; or each absolute error."""

    def surprises(self, rows: Rows) -> np.ndarray:
        """Each row's log loss, less what it was expected to be."""


class CategoricalPredictive(NamedTuple):
    """The mean of several softmaxes, one for each sampled network."""

    logits: np.ndarray  # samples by rows by outputs, in float64
    epistemic_share: np.ndarray | None = None  # of each row's entropy, if it is known without them

    @classmethod
    def blank(cls, rows: int, outputs: int) -> Self:
        return cls(np.zeros((1, rows, outputs)))

    def selected(self, select: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)(select(self.logits), self.epistemic_share)

    def mean(self) -> np.ndarray:
        return _mean_softmax(np.ascontiguousarray(self.logits))

    def uncertainty(self, is_unknown: np.ndarray) -> np.ndarray:
        if self.epistemic_share is None:  # it is then the mutual information
            p = softmax(self.logits)
            total = entr(p.mean(0)).sum(-1)
            aleatoric = np.minimum(entr(p).sum(-1).mean(0), total)
            parts = np.stack([total, aleatoric, total - aleatoric], 1)
        else:
            total = entr(self.mean()).sum(-1)
            epistemic = total * self.epistemic_share
            parts = np.stack([total, total - epistemic, epistemic], 1)
        ignorance = np.maximum(total, math.log(2))  # at least a choice between two labels
        parts[is_unknown] = np.outer(ignorance[is_unknown], [1, 0, 1])
        return parts

    def errors(self, rows: Rows, shift: np.ndarray | float = 0.0) -> np.ndarray:
        return 1.0 * ((self.logits.mean(0) + shift).argmax(1) != rows.output)

    def surprises(self, rows: Rows) -> np.ndarray:
        p = self.mean()
        return -np.log(p[np.arange(len(rows)), rows.output] + 1e-300) - entr(p).sum(1)


class RealPredictive(NamedTuple):
    """A mean, two variances and the errors' quantiles. Its methods read the first output."""

    fields: np.ndarray  # those of `forecasts`, by rows by outputs

    @classmethod
    def of(cls, known: list[np.ndarray | None], rows: int, outputs: int) -> Self:
        """From each output's fields. Of one that is None or left out, nothing is known."""
        each = [*known, *[None] * (outputs - len(known))]
        fields = [forecasts.of(np.zeros(rows), 0, np.inf) if f is None else f for f in each]
        return cls(np.stack(fields, 2))

    @classmethod
    def blank(cls, rows: int, outputs: int) -> Self:
        return cls.of([], rows, outputs)

    def selected(self, select: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)(select(self.fields))

    def mean(self) -> np.ndarray:
        return forecasts.clipped(self.fields[MEAN], self.fields)[:, 0]

    def interval(self, coverage: float) -> np.ndarray:
        """Rows by the lower and the upper end."""
        return forecasts.interval(self.fields[..., 0], coverage)

    def uncertainty(self, is_unknown: np.ndarray | None = None) -> np.ndarray:
        """An unknown task's variance is infinite already."""
        aleatoric, epistemic = self.fields[ALEATORIC : EPISTEMIC + 1, :, 0]
        return np.stack([aleatoric + epistemic, aleatoric, epistemic], 1)

    def errors(self, rows: Rows, shift: np.ndarray | float = 0.0) -> np.ndarray:
        return np.abs(rows.numbers - self.mean())

    def surprises(self, rows: Rows) -> np.ndarray:
        return (np.square(self.errors(rows)) / (self.fields[ALEATORIC, :, 0] + 1e-200) - 1) / 2


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    odds = np.exp(logits - np.maximum.reduce(logits, axis, keepdims=True, initial=-np.inf))
    return odds / np.add.reduce(odds, axis, keepdims=True)


@compiled
def _mean_softmax(logits: np.ndarray) -> np.ndarray:
    """For one row, the overhead of NumPy's calls would be most of the cost."""
    samples, rows, classes = logits.shape
    mean, odds = np.zeros((rows, classes)), np.zeros(classes)
    for i in range(rows):
        for sample in range(samples):
            top, total = -math.inf, 0.0
            for c in range(classes):
                top = max(top, logits[sample, i, c])
            for c in range(classes):
                odds[c] = math.exp(logits[sample, i, c] - top)
                total += odds[c]
            for c in range(classes):
                mean[i, c] += odds[c] / (total * samples)
    return mean
