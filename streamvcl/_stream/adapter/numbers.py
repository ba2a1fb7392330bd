"""The adapter for numbers:

    forecast = the network's + its recent mean residual + stacking weights . scores

Beside the shared scores are those of the last residuals. If targets come at once, the weights are
learned row by row, and so is the size of the errors. If they are delayed, a ridge regression
corrects the posterior's forecast.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from streamvcl._shared import forecasts
from streamvcl._shared.forecasts import ALEATORIC, MEAN, QUANTILES
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.predictive import RealPredictive
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import LIGHT, Rows, resized
from streamvcl._stream.adapter import loops, number_loops
from streamvcl._stream.adapter.base import Adapter, AdapterState, Described
from streamvcl._stream.adapter.number_loops import (
    LEVEL,
    RATES,
    RESIDUALS,
    ROWS,
    SLOW,
    STACKING_LIFE,
    STACKING_VARIANCE,
    STEADY,
)
from streamvcl._variational.likelihoods.calibrator import Calibrator, with_level
from streamvcl._variational.likelihoods.link import are_alike
from streamvcl._variational.likelihoods.quasi import QuasiLikelihood
from streamvcl._variational.snapshot import VariationalSnapshot, variance_features

SCORES = loops.SCORES + RESIDUALS
# With a delay, the recent mean residual is the score that most often helps.
PENALTIES = np.where(np.arange(SCORES) == loops.NETWORK, 1.0, 1 / STACKING_VARIANCE)
PRIOR_ODDS = 8.0  # that the correction helps, over the delay
LARGEST = 1e9  # scales; float32 must hold the filters' sums


class RecursiveStacking(NamedTuple):
    """The state of `number_loops.stacking` and `retract`."""

    weights: np.ndarray = np.zeros(SCORES)
    covariance: np.ndarray = STACKING_VARIANCE * np.eye(SCORES)
    sizes: np.ndarray = np.ones(len(RATES))
    followed: np.ndarray = np.zeros(1)
    retraction: np.ndarray = np.zeros(2)


class NumberStacking(NamedTuple):
    recursive: RecursiveStacking = RecursiveStacking()
    noise: Calibrator = Calibrator()  # in the rows' `Scored.unit`
    scale: float = 0.0  # of the snapshot in whose units the stacking and the filters are
    ridge: Ridge = Ridge()  # for delayed targets, as is the next
    squares: np.ndarray = np.ones(2)  # of the errors with the ridge's correction, and without

    def adapter(self, state: AdapterState, *given: Any) -> Adapter:
        return (DelayedAdapter if state.delay else PromptAdapter)(state, *given)

    def followed(self, rows: Rows) -> Rows:
        """A row that hardly counts must not widen the intervals."""
        return rows[rows.w >= LIGHT] if rows and rows.w.min() < LIGHT else rows


class Scored(NamedTuple):
    """Some rows, in the network's units."""

    mean: np.ndarray
    variance_features: np.ndarray  # of its noise; among them, whether errors have been growing
    unit: np.ndarray  # their steady size
    network: np.ndarray  # the snapshot's own forecasts
    forecast: np.ndarray


class NumberAdapter(Adapter):
    """The scores, which the two subclasses stack."""

    def __init__(self, state: AdapterState, snapshot: VariationalSnapshot, outputs: int) -> None:
        assert isinstance(snapshot.likelihood, QuasiLikelihood)
        self._likelihood, self._ensemble = snapshot.likelihood, snapshot.ensemble
        self._head = snapshot.likelihood.heads[0]
        link, dispersion, _ = self._head
        self._centre, self._scale = link.usual, link.unit()
        if not are_alike(self._scale, state.stacking.scale):
            state = state.restarted()._replace(recent_rows=state.recent_rows)
        self._averages, self._range = np.zeros(number_loops.AVERAGES), (link.low, link.high)
        self._spikes = dispersion.spikes / self._scale
        super().__init__(state, snapshot, outputs)
        self._change = (state.stacking.scale or dispersion.noise) / self._scale  # of the unit
        self.recent.weights[:] *= self._change

    def _scores(self, described: Described, rows: Rows) -> tuple[np.ndarray, ...]:
        """Each row's base, which is the network's output and its recent mean residual. Then its
        scores and any target, less that base."""
        outputs = described.means[:, 0].astype(float)
        history, clipped = self._traced(outputs, rows)
        history, after = history[:-1], history[1 : len(rows) + 1, LEVEL]
        base = outputs + history[:, SLOW]
        above = (base - history[:, LEVEL])[:, None]
        given = *described[:2], above.astype(np.float32), rows.output, rows.w, clipped
        shared = loops.describe(self._arrays, *given)
        shared[:, :-1] -= above[..., None]  # the last filter gives what the base misses
        shared[:, loops.NETWORK, 0] = -history[:, SLOW]
        scores = np.concatenate(
            [shared[..., 0], history[:, :RESIDUALS] - history[:, SLOW, None]], 1
        )
        scores *= history[:, ROWS, None] > 0  # before any row, they say nothing
        return base, scores, clipped + after - base[: len(clipped)]

    def _ring_of_numbers(self, recent_rows: Rows, room: int) -> np.ndarray:
        """It also restarts the averages, since the residuals are those of a new network."""
        if not recent_rows:
            return np.zeros(room)
        outputs = self._described(*self._encoder.read(recent_rows.x)).means[:, 0].astype(float)
        _, clipped = self._traced(outputs, recent_rows)
        return resized(clipped, room)

    def _described(self, inputs: Matrix, embeddings: np.ndarray, singly: int = 0) -> Described:
        """The adapter is linear in the targets, whatever the link."""
        described = super()._described(inputs, embeddings, singly)
        means = (self._head.link.mean(described.means) - self._centre) / self._scale
        return described._replace(means=means.clip(-LARGEST, LARGEST).astype(np.float32))

    def _traced(self, outputs: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        if rows:  # a series may cross zero before the network has followed it
            ends = [*self._range, *rows.numbers.tolist()]
            self._range = min(ends), max(ends)
        return number_loops.trace(self._averages, outputs, self._standardised(rows), self._spikes)

    def _standardised(self, rows: Rows) -> np.ndarray:
        if not rows:
            return loops.NO_NUMBERS
        z = (rows.numbers - self._centre) / self._scale
        return np.minimum(np.maximum(z, -LARGEST), LARGEST)


class PromptAdapter(NumberAdapter):
    def __init__(self, state: AdapterState, snapshot: VariationalSnapshot, outputs: int) -> None:
        super().__init__(state, snapshot, outputs)
        self._recursive = RecursiveStacking(*map(np.copy, self.state.stacking.recursive))
        self._recursive.sizes[:] *= self._change
        self._variances = self.recent.moments[1] + number_loops.SMALLEST

    def predict(self, x: Matrix, newer: Rows) -> RealPredictive:
        count = len(newer := self.state.stacking.followed(newer))
        scored = self._scored(stack((newer.x, x)) if count else x, newer, singly=count)
        return RealPredictive(forecasts.signed(scored.forecast[:, count:, None], *self._range))

    def refitted(self, scores: Scored, rows: Rows, most: int) -> NumberStacking:
        noise: Calibrator = self.state.stacking.noise
        if self.state.stacking.scale:  # at first the unit is still far from its errors' size
            errors = (self._standardised(rows) - scores.mean) / scores.unit
            variance = noise.variance(scores.variance_features) * (
                1 + forecasts.epistemic_ratio(scores.network)
            )
            noise = noise.fitted(scores.variance_features, errors).with_latest(
                errors / np.sqrt(variance), scores.forecast[MEAN]
            )
        return NumberStacking(self._recursive, noise, self._scale)

    def misses(self, scores: Scored, rows: Rows) -> np.ndarray:
        return np.square(scores.forecast[MEAN] - rows.numbers)

    def _scored(self, x: Matrix, rows: Rows, singly: int = 0) -> Scored:
        inputs, embeddings = self._encoder.read(x)
        described, count = self._described(inputs, embeddings, singly), len(rows)
        remoteness = self._remoteness(described.embeddings)
        base, scores, targets = self._scores(described, rows)
        weights, covariance, sizes, followed, retraction = self._recursive
        stacked, sizes = number_loops.stacking(
            weights, covariance, sizes, followed, scores, targets, rows.w, self._spikes
        )
        corrections = remoteness * (base + stacked - described.means[:, 0])
        stacked -= number_loops.retract(retraction, corrections, stacked[:count] - targets)
        own = variance_features(described.hidden, described.embeddings)
        parts = inputs[:count], inputs[count:]
        sampled = np.concatenate([self._ensemble(part) for part in parts if len(part)], 1)
        network = self._head.forecast(sampled[..., 0], own)

        mean, unit = base + stacked, sizes[:, STEADY]
        own = with_level(mean, np.log(sizes[:, :STEADY] / unit[:, None]), own)
        return Scored(mean, own, unit, network, self._forecast(mean, own, unit, network))

    def _remoteness(self, embeddings: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far each row is from the one before it. Any two rows give about half."""
        last = self.recent.x[:, (self.recent.counts[0] - 1) % len(self.recent.y)]
        steps = (embeddings - np.vstack([last, embeddings[:-1]]))[:, : len(self._variances)]
        squares = (steps * steps / self._variances).sum(1) / (2 * len(self._variances) or 1)
        return 1 - 1 / (1 + squares * squares)

    def _forecast(
        self, mean: np.ndarray, own: np.ndarray, unit: np.ndarray, network: np.ndarray
    ) -> np.ndarray:
        centre, scale = self._centre, self._scale
        noise: Calibrator = self.state.stacking.noise
        variance = noise.variance(own) * (scale * unit) ** 2
        epistemic = variance * forecasts.epistemic_ratio(network)
        return noise.forecast(centre + scale * mean, variance, epistemic)


class DelayedAdapter(NumberAdapter):
    """With no evidence that the newest rows help, it answers as the posterior does."""

    def predict(self, x: Matrix, newer: Rows) -> RealPredictive:
        count = len(newer := self.state.stacking.followed(newer))
        scores = self._scored(stack((newer.x, x)) if count else x, newer, singly=count)[count:]
        fields, (corrected, plain) = self._posterior(x).fields, self.state.stacking.squares
        fields[MEAN, :, 0] += self._trust * self._correction(scores)
        # The root is a margin, since large errors gain less than the usual ones that were summed.
        fields[ALEATORIC:QUANTILES] *= 1 - self._trust * (1 - (corrected / plain) ** 0.5)
        return RealPredictive(forecasts.signed(fields, *self._range))

    def refitted(self, scores: np.ndarray, rows: Rows, most: int) -> NumberStacking:
        stacking, scale = self.state.stacking, self._scale
        errors = self._errors(rows) / scale
        left = errors - self._correction(scores) / scale
        usual = np.median(np.abs(left)) + self._spikes + number_loops.SMALLEST
        w = rows.counts / (usual**2 + (left / 8) ** 2)  # an outlier counts for nothing
        w /= self.state.delay  # forecasts that overlap share their errors
        kept = np.exp(-len(rows) / STACKING_LIFE)
        squares = np.square([left, errors]) @ w
        ridge = stacking.ridge.plus(scores, errors, w, kept)
        return NumberStacking(scale=scale, ridge=ridge, squares=kept * stacking.squares + squares)

    def misses(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        return np.square(self._errors(rows) - self._trust * self._correction(scores))

    def _scored(self, x: Matrix, rows: Rows, singly: int = 0) -> np.ndarray:
        return self._scores(self._described(*self._encoder.read(x), singly), rows)[1]

    def _posterior(self, x: Matrix) -> RealPredictive:
        return self._likelihood.predictive(self.snapshot.sampled(*self._encoder.read(x)), 1)

    def _errors(self, rows: Rows) -> np.ndarray:
        errors: np.ndarray = rows.numbers - self._posterior(rows.x).mean()
        return errors

    def _correction(self, scores: np.ndarray) -> np.ndarray:
        return self._scale * np.vecdot(scores, self._weights)

    @cached_property
    def _trust(self) -> float:
        """The probability that the correction helps, from its errors so far (model averaging)."""
        # They are in squared medians, of which a variance has two.
        corrected, plain = self.state.stacking.squares
        return float(expit((plain - corrected) / 4 + np.log(PRIOR_ODDS / self.state.delay)))

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.state.stacking.ridge.solved(PENALTIES)
