"""Short-term evidence of numbers:

    forecast = the network's + its recent mean residual + the mix's weights . scores

Beside the shared scores are those of the last residuals. If targets come at once, the mix is
learned row by row, and so are the size of its errors and a factor that keeps the intervals'
coverage. If they are delayed, it is a ridge regression that corrects the posterior's forecast.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from streamvcl._networks import forecasts
from streamvcl._networks.forecasts import ALEATORIC, EPISTEMIC, MEAN, QUANTILES
from streamvcl._networks.gaussian import Gaussian
from streamvcl._networks.noise import Noise, with_level
from streamvcl._online import kernel, number_kernel
from streamvcl._online.layer import Described, Layer
from streamvcl._online.number_kernel import (
    COVERAGE,
    LEVEL,
    MIX_LIFE,
    MIX_VARIANCE,
    RATES,
    RESIDUALS,
    ROWS,
    SLOW,
    STEADY,
)
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import LIGHT, Rows, resized
from streamvcl._training.snapshot import Snapshot, traits

SCORES = kernel.SCORES + RESIDUALS
# With a delay, the recent mean residual is the score that most often helps.
PENALTIES = np.where(np.arange(SCORES) == kernel.NETWORK, 1.0, 1 / MIX_VARIANCE)
PRIOR_ODDS = 8.0  # that the correction helps, over the delay
LARGEST = 1e9  # scales; float32 must hold the filters' sums


class Tracker(NamedTuple):
    """The next row's mix. It is the state of `number_kernel.mix`, `widen` and `retract`."""

    weights: np.ndarray = np.zeros(SCORES)
    covariance: np.ndarray = MIX_VARIANCE * np.eye(SCORES)
    sizes: np.ndarray = np.ones(len(RATES))
    followed: np.ndarray = np.zeros(1)
    widening: np.ndarray = np.array([0, 1 - COVERAGE])
    retraction: np.ndarray = np.zeros(2)


class NumberMix(NamedTuple):
    tracker: Tracker = Tracker()
    noise: Noise = Noise()  # in the rows' `Scored.unit`
    scale: float = 0.0  # of the snapshot in whose units the tracker and the filters are
    ridge: Ridge = Ridge()  # for delayed targets, as is the next
    squares: np.ndarray = np.ones(2)  # of the errors with the ridge's correction, and without

    def layer(self, state: Any, *given: Any) -> Layer:
        return (DelayedLayer if state.delay else PromptLayer)(state, *given)

    def followed(self, rows: Rows) -> Rows:
        """A row that hardly counts must not widen the intervals."""
        return rows[rows.w >= LIGHT] if rows and rows.w.min() < LIGHT else rows


class Scored(NamedTuple):
    """Some rows, in the network's units."""

    mean: np.ndarray
    traits: np.ndarray  # of its noise; among them, whether errors have been growing
    unit: np.ndarray  # their steady size, widened
    network: np.ndarray  # the snapshot's own forecasts
    forecast: np.ndarray


class NumberLayer(Layer):
    """The scores, which the two subclasses mix."""

    def __init__(self, state: Any, snapshot: Snapshot, outputs: int) -> None:
        assert isinstance(snapshot.likelihood, Gaussian)
        self._likelihood, self._ensemble = snapshot.likelihood, snapshot.ensemble
        self._target = units = snapshot.likelihood.units[0]
        if not units.is_like(state.mix.scale):
            state = state.restarted()._replace(voters=state.voters)
        self._trail, self._spikes = np.zeros(number_kernel.TRAIL), units.spikes
        super().__init__(state, snapshot, outputs)
        self._change = state.mix.scale / units.scale or units.noise  # a new tracker starts from it
        self.recent.weights[:] *= self._change

    def _scores(self, described: Described, rows: Rows) -> tuple[np.ndarray, ...]:
        """Each row's base, which is the network's output and its recent mean residual. Then its
        scores and any target, less that base."""
        outputs = described.means[:, 0].astype(float)
        trails, tame = self._traced(outputs, rows)
        trails, after = trails[:-1], trails[1 : len(rows) + 1, LEVEL]
        base = outputs + trails[:, SLOW]
        above = (base - trails[:, LEVEL])[:, None]
        given = *described[:2], above.astype(np.float32), rows.y, rows.w, tame
        shared = kernel.describe(self._arrays, *given)
        shared[:, :-1] -= above[..., None]  # the last filter gives what the base misses
        shared[:, kernel.NETWORK, 0] = -trails[:, SLOW]
        scores = np.concatenate([shared[..., 0], trails[:, :RESIDUALS] - trails[:, SLOW, None]], 1)
        scores *= trails[:, ROWS, None] > 0  # no row, no vote
        return base, scores, tame + after - base[: len(tame)]

    def _ring_of_numbers(self, voters: Rows, room: int) -> np.ndarray:
        """It also lays the trail anew, since the residuals are those of a new network."""
        if not voters:
            return np.zeros(room)
        outputs = self._described(*self._coordinates.read(voters.x)).means[:, 0].astype(float)
        _, tame = self._traced(outputs, voters)
        return resized(tame, room)

    def _traced(self, outputs: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return number_kernel.trace(self._trail, outputs, self._standardised(rows), self._spikes)

    def _standardised(self, rows: Rows) -> np.ndarray:
        if not rows:
            return kernel.NO_NUMBERS
        z = (rows.numbers - self._target.centre) / self._target.scale
        return np.minimum(np.maximum(z, -LARGEST), LARGEST)


class PromptLayer(NumberLayer):
    def __init__(self, state: Any, snapshot: Snapshot, outputs: int) -> None:
        super().__init__(state, snapshot, outputs)
        self._tracker = Tracker(*map(np.copy, self.state.mix.tracker))
        self._tracker.sizes[:] *= self._change
        self._variances = self.recent.moments[1] + number_kernel.SMALLEST

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        count = len(newer := self.state.mix.followed(newer))
        scored = self._scored(stack((newer.x, x)) if count else x, newer, singly=count)
        return scored.forecast[:, count:, None]

    def refitted(self, scores: Scored, rows: Rows, most: int) -> NumberMix:
        noise: Noise = self.state.mix.noise
        if self.state.mix.scale:  # a new tracker's unit is still far from its errors' size
            errors = (self._standardised(rows) - scores.mean) / scores.unit
            variance = noise.variance(scores.traits) * (1 + forecasts.doubt(scores.network))
            noise = noise.fitted(scores.traits, errors).calibrated(errors / np.sqrt(variance))
        return NumberMix(self._tracker, noise, self._target.scale)

    def misses(self, scores: Scored, rows: Rows) -> np.ndarray:
        return np.square(scores.forecast[MEAN] - rows.numbers)

    def _scored(self, x: Matrix, rows: Rows, singly: int = 0) -> Scored:
        inputs, outlines = self._coordinates.read(x)
        described, count = self._described(inputs, outlines, singly), len(rows)
        remoteness = self._remoteness(described.outlines)
        base, scores, targets = self._scores(described, rows)
        weights, covariance, sizes, followed, widening, retraction = self._tracker
        mixed, sizes = number_kernel.mix(
            weights, covariance, sizes, followed, scores, targets, rows.w, self._spikes
        )
        doubtful = remoteness * (base + mixed - described.means[:, 0])
        mixed -= number_kernel.retract(retraction, doubtful, mixed[:count] - targets)
        own, parts = traits(described.hidden, described.outlines), (inputs[:count], inputs[count:])
        sampled = np.concatenate([self._ensemble(part) for part in parts if len(part)], 1)
        network = self._likelihood.forecast(sampled, own, 0)

        mean, unit = base + mixed, sizes[:, STEADY]
        own = with_level(mean, np.log(sizes[:, :STEADY] / unit[:, None]), own)
        fields = self._forecast(mean, own, unit, network)
        needed = forecasts.needed(fields[:, :count], rows.numbers, COVERAGE) if rows else base[:0]
        factors = number_kernel.widen(widening, needed, len(base))
        fields[ALEATORIC:QUANTILES] *= factors**2
        return Scored(mean, own, factors * unit, network, fields)

    def _remoteness(self, outlines: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far each row is from the one before it. Any two rows give about half."""
        last = self.recent.x[:, (self.recent.counts[0] - 1) % len(self.recent.y)]
        steps = (outlines - np.vstack([last, outlines[:-1]]))[:, : len(self._variances)]
        squares = (steps * steps / self._variances).sum(1) / (2 * len(self._variances) or 1)
        return 1 - 1 / (1 + squares * squares)

    def _forecast(
        self, mean: np.ndarray, own: np.ndarray, unit: np.ndarray, network: np.ndarray
    ) -> np.ndarray:
        centre, scale, *_ = self._target
        noise: Noise = self.state.mix.noise
        variance = noise.variance(own) * (scale * unit) ** 2
        fields = noise.forecast(
            centre + scale * mean, variance, variance * forecasts.doubt(network)
        )
        # Just after a jump, errors that were thousands of units would be counted in the new ones.
        most = (scale * 10 * (1 + unit)) ** 2 + network[EPISTEMIC]
        np.minimum(fields[ALEATORIC:QUANTILES], most, out=fields[ALEATORIC:QUANTILES])
        return fields


class DelayedLayer(NumberLayer):
    """With no evidence that the newest rows help, it answers as the posterior does."""

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        count = len(newer := self.state.mix.followed(newer))
        scores = self._scored(stack((newer.x, x)) if count else x, newer, singly=count)[count:]
        fields, (corrected, plain) = self.snapshot.predict(x, 1), self.state.mix.squares
        fields[MEAN, :, 0] += self._trust * self._correction(scores)
        # The root is a margin, since large errors gain less than the usual ones that were summed.
        fields[ALEATORIC:QUANTILES] *= 1 - self._trust * (1 - (corrected / plain) ** 0.5)
        return fields

    def refitted(self, scores: np.ndarray, rows: Rows, most: int) -> NumberMix:
        mix, scale = self.state.mix, self._target.scale
        errors = self._errors(rows) / scale
        left = errors - self._correction(scores) / scale
        usual = np.median(np.abs(left)) + self._spikes + number_kernel.SMALLEST
        w = np.minimum(rows.w, 1) / (usual**2 + (left / 8) ** 2)  # a wild one counts for nothing
        w /= self.state.delay  # forecasts that overlap share their errors
        kept = np.exp(-len(rows) / MIX_LIFE)
        squares = np.square([left, errors]) @ w
        ridge = mix.ridge.plus(scores, errors, w, kept)
        return NumberMix(scale=scale, ridge=ridge, squares=kept * mix.squares + squares)

    def misses(self, scores: np.ndarray, rows: Rows) -> np.ndarray:
        return np.square(self._errors(rows) - self._trust * self._correction(scores))

    def _scored(self, x: Matrix, rows: Rows, singly: int = 0) -> np.ndarray:
        return self._scores(self._described(*self._coordinates.read(x), singly), rows)[1]

    def _errors(self, rows: Rows) -> np.ndarray:
        """The posterior's."""
        errors: np.ndarray = rows.numbers - self.snapshot.predict(rows.x, 1)[MEAN, :, 0]
        return errors

    def _correction(self, scores: np.ndarray) -> np.ndarray:
        return self._target.scale * np.vecdot(scores, self._weights)

    @cached_property
    def _trust(self) -> float:
        """The probability that the correction helps, from its errors so far (model averaging)."""
        corrected, plain = self.state.mix.squares  # in squared medians, of which a variance has two
        return float(expit((plain - corrected) / 4 + np.log(PRIOR_ODDS / self.state.delay)))

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.state.mix.ridge.solved(PENALTIES)
