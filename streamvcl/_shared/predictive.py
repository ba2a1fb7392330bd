"""Predictive distributions: what a snapshot says of some rows, whichever learner made it."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import entr

from streamvcl._shared import forecasts
from streamvcl._shared.compiled import compiled
from streamvcl._shared.forecasts import ALEATORIC, EPISTEMIC, MEAN
from streamvcl._shared.rows import Rows, as_wide_as

# On a linear model's deviations. The mutual information of two even classes then has its share.
PROBE_SCALE = 2 * math.sqrt(math.log(2))
WIDEST = 1e300  # stands for an infinite variance


class Uncertainty(NamedTuple):
    """One per row: total = aleatoric + epistemic.

    A classifier's are entropies in nats, and a regressor's are variances.
    """

    total: np.ndarray
    aleatoric: np.ndarray  # what remains if the weights are known
    epistemic: np.ndarray  # what more data could remove


class Doubt(NamedTuple):
    """What the sampled networks leave out of the epistemic uncertainty."""

    widening: float  # on their variance, to put it on the scale of the error
    novelty: np.ndarray  # of each row: 1 where nothing like it has been learned


class Predictive(Protocol):
    @classmethod
    def blank(cls, rows: int, outputs: int) -> Self:
        """Before anything is learned."""

    def selected(self, select: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With the outputs that answer each row, which `select` picks along a last axis."""

    def mean(self) -> np.ndarray:
        """Each row's probabilities, or its expected number."""

    def uncertainty(self, doubt: Doubt) -> np.ndarray:
        """Rows by the parts of `Uncertainty`."""

    def sample(self, doubt: Doubt, rng: np.random.Generator) -> np.ndarray:
        """As `mean`, for one function from the posterior. Any rows draw the same from `rng`."""

    def errors(self, rows: Rows, shift: np.ndarray | float = 0.0) -> np.ndarray:
        """1 for each wrong label, once `shift` is added to the logits; or each absolute error."""

    def surprises(self, rows: Rows) -> np.ndarray:
        """Each row's log loss, less what it was expected to be."""


class CategoricalPredictive(NamedTuple):
    """The mean of several softmaxes, one for each sampled network."""

    logits: np.ndarray  # samples by rows by outputs, in float64
    # In place of samples, rows by probes: a linear model's deviations, over those of its noise.
    probes: np.ndarray | None = None

    @classmethod
    def blank(cls, rows: int, outputs: int) -> Self:
        return cls(np.zeros((1, rows, outputs)))

    def selected(self, select: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)(select(self.logits), self.probes)

    def mean(self) -> np.ndarray:
        return _mean_softmax(np.ascontiguousarray(self.logits))

    def uncertainty(self, doubt: Doubt) -> np.ndarray:
        """The epistemic share of the entropy is the mutual information's."""
        total = entr(self.mean()).sum(-1)
        if self.probes is None:
            deviations, variance = self._deviations(doubt)
            p = softmax(self._moderated(variance) + deviations)
            noise = entr(p).sum(-1).mean(0) + 1e-300
            share = np.maximum(1 - noise / (entr(p.mean(0)).sum(-1) + 1e-300), 0)
        else:
            share = 1 - 1 / (1 + np.square(self.probes).sum(1))
        # There are at least two labels, so a model that has met one knows nothing yet.
        novelty = np.maximum(doubt.novelty, np.isfinite(self.logits[0]).sum(1) < 2)
        aleatoric = (1 - novelty) * (1 - share) * total
        total = total + novelty * np.maximum(math.log(2) - total, 0)
        return np.stack([total, aleatoric, total - aleatoric], 1)

    def sample(self, doubt: Doubt, rng: np.random.Generator) -> np.ndarray:
        """A row's novelty is the chance that it gets a random label."""
        samples, _, classes = self.logits.shape
        threshold, guess = rng.random(), rng.permutation(classes) == 0
        if self.probes is None:
            deviations, variance = self._deviations(doubt)
            drawn = np.tensordot(rng.normal(size=samples), deviations, 1) / samples**0.5
        else:
            variance = 2 * PROBE_SCALE**2 * np.square(self.probes).sum(1, keepdims=True)
            drawn = PROBE_SCALE * self.probes @ rng.normal(size=(self.probes.shape[1], classes))
        p = softmax(self._moderated(variance) + drawn)
        return np.where(doubt.novelty[:, None] > threshold, guess, p)

    def _deviations(self, doubt: Doubt) -> tuple[np.ndarray, np.ndarray]:
        """Of the logits, and a column with the variance between the two likeliest classes."""
        logits = np.nan_to_num(self.logits, neginf=-1e4)  # a class that the task lacks
        deviations = (logits - (centre := logits.mean(0))) * doubt.widening**0.5
        rivals = np.take_along_axis(deviations, np.argsort(-centre)[None, :, :2], 2)
        return deviations, np.square(np.diff(rivals)).mean(0).sum(1, keepdims=True)

    def _moderated(self, variance: np.ndarray) -> np.ndarray:
        """The logits around which draws average to the `mean`, by the probit approximation."""
        with np.errstate(divide="ignore"):
            return np.log(self.mean()) * np.sqrt(1 + math.pi / 8 * variance)

    def errors(self, rows: Rows, shift: np.ndarray | float = 0.0) -> np.ndarray:
        return 1.0 * ((self.logits.mean(0) + shift).argmax(1) != rows.output)

    def surprises(self, rows: Rows) -> np.ndarray:
        p = self.mean()
        return -np.log(p[np.arange(len(rows)), rows.output] + 1e-300) - entr(p).sum(1)


class RealPredictive(NamedTuple):
    """A mean, two variances and the errors' quantiles. Its methods read the first output."""

    fields: np.ndarray  # those of `forecasts`, by rows by outputs
    draws: np.ndarray | None = None  # from the posterior, by rows by outputs, in any units

    @classmethod
    def of(cls, known: list[np.ndarray | None], draws: np.ndarray, outputs: int) -> Self:
        """From each output's fields. Of one that is None or left out, nothing is known."""
        each, rows = [*known, *[None] * (outputs - len(known))], draws.shape[1]
        fields = [forecasts.of(np.zeros(rows), 0, np.inf) if f is None else f for f in each]
        return cls(np.stack(fields, 2), as_wide_as(draws, outputs))

    @classmethod
    def blank(cls, rows: int, outputs: int) -> Self:
        return cls.of([], np.zeros((1, rows, 0)), outputs)

    def selected(self, select: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)(select(self.fields), None if self.draws is None else select(self.draws))

    def mean(self) -> np.ndarray:
        return forecasts.clipped(self.fields[MEAN], self.fields)[:, 0]

    def interval(self, coverage: float, doubt: Doubt) -> np.ndarray:
        """Rows by the lower and the upper end."""
        fields = self.fields[..., 0].copy()
        fields[EPISTEMIC] += self._variances(doubt)[2]
        return forecasts.interval(fields, coverage)

    def uncertainty(self, doubt: Doubt) -> np.ndarray:
        aleatoric, near, far = self._variances(doubt)
        return np.stack([aleatoric + (near + far), aleatoric, near + far], 1)

    def sample(self, doubt: Doubt, rng: np.random.Generator) -> np.ndarray:
        assert self.draws is not None
        (_, near, far), deviations = self._variances(doubt), self.draws[..., 0].astype(float)
        deviations -= deviations.mean(0)
        deviations /= np.linalg.norm(deviations, axis=0) + 1e-300
        drawn = near**0.5 * (rng.normal(size=len(deviations)) @ deviations)
        drawn += np.minimum(far, WIDEST) ** 0.5 * rng.normal()
        return forecasts.clipped(self.mean() + drawn, self.fields[..., 0])

    def _variances(self, doubt: Doubt) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The noise's, the weights', and novelty's. The first two have a calibrated sum."""
        aleatoric, epistemic = self.fields[ALEATORIC : EPISTEMIC + 1, :, 0]
        is_known = np.isfinite(aleatoric + epistemic)
        aleatoric, epistemic, novelty = np.where(
            is_known, np.broadcast_arrays(aleatoric, epistemic, doubt.novelty), 0
        )
        total, widened = aleatoric + epistemic, doubt.widening * epistemic
        factor = total / (aleatoric + widened + 1e-300)
        far = np.where(is_known, total * novelty / (1 - novelty), np.inf)
        return factor * aleatoric, factor * widened, far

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
