"""Short-term evidence of numbers:

    forecast = the network's + its recent mean residual + the kind's mix . scores

Beside the shared scores are those of the last residuals. The next row's mix is learned row by row,
and so are the size of its errors and a factor that keeps the intervals' coverage.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamvcl._networks import forecasts
from streamvcl._networks.forecasts import ALEATORIC, EPISTEMIC, QUANTILES
from streamvcl._networks.gaussian import Gaussian
from streamvcl._networks.noise import Noise, with_level
from streamvcl._online import kernel, number_kernel
from streamvcl._online.gate import LATE, NEXT
from streamvcl._online.layer import Described, Examples, Layer
from streamvcl._online.number_kernel import (
    COVERAGE,
    LEVEL,
    MIX_VARIANCE,
    RATES,
    RESIDUALS,
    ROWS,
    SLOW,
    SPREAD,
    STEADY,
    SWING,
    USUAL,
)
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import LIGHT, Rows, resized
from streamvcl._training.snapshot import Snapshot, traits

SCORES = kernel.SCORES + RESIDUALS
LARGEST = 1e9  # scales; float32 must hold the filters' sums
# A chunk's late examples all share one state, so only the base's own correction is left free.
LATE_PENALTIES = np.where(np.arange(SCORES) == kernel.NETWORK, 1.0, 1000.0)
LATE_HALF_LIFE = 1000  # examples
USUAL_RISE = 2.0  # of the errors' size within a chunk, which late intervals allow for

# Log odds, added to the gate's.
RELATED, MOST_AT_STAKE = 1.5, 4.0
PROMPT, PROMPT_WITHOUT_CUES = 0.5, 3.0


class Tracker(NamedTuple):
    """The next row's mix. It is the state of `number_kernel.mix`, and then of `widen`."""

    weights: np.ndarray = np.zeros(SCORES)
    covariance: np.ndarray = MIX_VARIANCE * np.eye(SCORES)
    sizes: np.ndarray = np.ones(len(RATES))
    followed: np.ndarray = np.zeros(1)
    widening: np.ndarray = np.array([0, 1 - COVERAGE])


class NumberMixes(NamedTuple):
    prompt: Tracker = Tracker()
    late: Ridge = Ridge()
    noises: tuple[Noise, ...] = (Noise(), Noise())  # of each, in the rows' `Scored.unit`
    scale: float = 0.0  # of the snapshot in whose units the tracker and the filters are

    def layer(self, *given: Any) -> Layer:
        return NumberLayer(*given)

    def followed(self, rows: Rows) -> Rows:
        """A row that hardly counts must not widen the intervals."""
        return rows[rows.w >= LIGHT] if rows and rows.w.min() < LIGHT else rows


class Scored(NamedTuple):
    """Some rows, in the network's units."""

    base: np.ndarray  # the network's output and its recent mean residual
    scores: np.ndarray  # less the base
    prompt: np.ndarray  # the tracker's mix of them
    sizes: np.ndarray  # of its errors
    unit: np.ndarray  # their steady size, widened
    traits: np.ndarray
    network: np.ndarray  # the snapshot's own forecasts
    forecast: Any = None  # and those for the next row, once they are made

    def noise_traits(self, mean: np.ndarray) -> np.ndarray:
        """Among them, whether errors have been growing."""
        return with_level(
            mean, np.log(self.sizes[:, :STEADY] / self.sizes[:, STEADY:]), self.traits
        )


class NumberLayer(Layer):
    def __init__(self, state: Any, snapshot: Snapshot, features: int, outputs: int) -> None:
        assert isinstance(snapshot.likelihood, Gaussian)
        self._likelihood, self._ensemble = snapshot.likelihood, snapshot.ensemble
        self._target = units = snapshot.likelihood.units[0]
        if not units.is_like(state.mixes.scale):
            state = state.restarted()._replace(voters=state.voters)
        self._trail, self._spikes = np.zeros(number_kernel.TRAIL), units.spikes
        super().__init__(state, snapshot, features, outputs)
        self._tracker = Tracker(*map(np.copy, state.mixes.prompt))
        change = state.mixes.scale / units.scale or units.noise  # which a new tracker starts from
        self._tracker.sizes[:] *= change
        self.recent.weights[:] *= change

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        count = len(newer := self.state.mixes.followed(newer))
        inputs, outlines = self._coordinates.read(stack((newer.x, x)) if count else x)
        scored, cues = self._scored(inputs, self._described(inputs, outlines, count), newer)
        shares = self._shares(cues[count:], scored.base[count:])
        kinds = np.flatnonzero(shares.any(0))
        late = self._forecast(scored, LATE) if LATE in kinds else scored.network
        each = [(scored.forecast, late, scored.network)[kind][:, count:] for kind in kinds]
        return (forecasts.mixed(each, shares[:, kinds]) if len(each) > 1 else each[0])[..., None]

    def refitted(self, prompt: Examples, late: Examples, most: int) -> NumberMixes:
        scored, rows = late
        # Late rows were asked in the unit of before the chunk, so a rise since would count twice.
        unit = np.maximum(scored.unit, prompt[0].unit[-1] / USUAL_RISE)
        noises = self._tested(NEXT, *prompt), self._tested(LATE, scored._replace(unit=unit), rows)
        targets = self._standardised(rows) - scored.base
        usual = np.median(np.abs(targets)) + self._spikes + number_kernel.SMALLEST
        w = np.minimum(rows.w, 1) / (usual**2 + (targets / 8) ** 2)  # a wild one counts for nothing
        kept = 0.5 ** (len(rows) / LATE_HALF_LIFE)
        ridge = self.state.mixes.late.plus(scored.scores, targets, w, kept)
        return NumberMixes(self._tracker, ridge, noises, self._target.scale)

    def misses(self, scores: Scored, rows: Rows) -> np.ndarray:
        return np.square(scores.forecast[forecasts.MEAN] - rows.numbers)

    def _shares(self, cues: np.ndarray, base: np.ndarray) -> np.ndarray:
        """Rows by kinds.

        A wrong kind's share moves a mean by that share of the whole gap, so the gate's odds are
        made decisive. They lean to the stream's own rows, the more so the more the mix has been
        gaining on the network, and to the next row where the cues tell little.
        """
        if (gate := self.state.gate) is None:
            return np.tile([1.0, 0, 0], (len(cues), 1))
        prompt, late, unrelated = gate.weights(cues.shape[1], 1) @ cues.T
        gain = (abs(self._trail[SLOW]) + self._trail[SPREAD]) / self._tracker.sizes[USUAL]
        stake = min(2 * math.log(max(gain, 1)), MOST_AT_STAKE)
        related = np.logaddexp(prompt, late) - unrelated + RELATED + stake
        is_related = _decided(related - self._remoteness(cues, base), within=1)
        leaning = PROMPT + PROMPT_WITHOUT_CUES * math.exp(-2 * gate.contrast)
        is_next = _decided(prompt - late + leaning, within=2.5)
        return np.array([is_related * is_next, is_related * (1 - is_next), 1 - is_related]).T

    def _remoteness(self, cues: np.ndarray, base: np.ndarray) -> np.ndarray:
        """Log odds that the gate, which saturates, leaves out: for a row that lies outside the
        newest and among older ones, or whose forecast is far from any of theirs."""
        to_any, to_older, trail = cues[:, kernel.TO_ANY], cues[:, kernel.TO_OLDER], self._trail
        by_inputs = 10 * np.minimum(to_any + 1.5, to_any - to_older - 2)
        usual = trail[SWING] + trail[SPREAD] + abs(trail[SLOW]) + number_kernel.SMALLEST
        by_forecast = (np.abs(base - trail[LEVEL]) / usual - 4) * (trail[ROWS] > 8)
        remoteness: np.ndarray = np.maximum(np.maximum(by_inputs, by_forecast), 0)
        return remoteness

    def _mean(self, scored: Scored, kind: int) -> np.ndarray:
        return scored.base + (
            scored.prompt if kind == NEXT else np.vecdot(scored.scores, self._late_weights)
        )

    def _forecast(self, scored: Scored, kind: int) -> np.ndarray:
        (centre, scale, *_), mean = self._target, self._mean(scored, kind)
        noise: Noise = self.state.mixes.noises[kind]
        variance = noise.variance(scored.noise_traits(mean)) * (scale * scored.unit) ** 2
        epistemic = variance * forecasts.doubt(scored.network)
        fields = noise.forecast(centre + scale * mean, variance, epistemic)
        # Just after a jump, errors that were thousands of units would be counted in the new ones.
        most = (scale * 10 * (1 + scored.unit)) ** 2 + scored.network[EPISTEMIC]
        np.minimum(fields[ALEATORIC:QUANTILES], most, out=fields[ALEATORIC:QUANTILES])
        return fields

    def _tested(self, kind: int, scored: Scored, rows: Rows) -> Noise:
        mean = self._mean(scored, kind)
        noise: Noise = self.state.mixes.noises[kind]
        errors = (self._standardised(rows) - mean) / scored.unit
        own = scored.noise_traits(mean)
        variance = noise.variance(own) * (1 + forecasts.doubt(scored.network))
        return noise.fitted(own, errors).calibrated(errors / np.sqrt(variance))

    def _scored(self, inputs: Matrix, described: Described, rows: Rows) -> tuple[Any, np.ndarray]:
        base, scores, prompt, sizes, cues = self._mixed(described, rows)
        own = traits(described.hidden, described.outlines)
        count, parts = len(rows), (inputs[: len(rows)], inputs[len(rows) :])
        sampled = np.concatenate([self._ensemble(part) for part in parts if len(part)], 1)
        network = self._likelihood.forecast(sampled, own, 0)
        scored = Scored(base, scores, prompt, sizes, sizes[:, STEADY], own, network)
        fields = self._forecast(scored, NEXT)
        needed = forecasts.needed(fields[:, :count], rows.numbers, COVERAGE) if rows else base[:0]
        factors = number_kernel.widen(self._tracker.widening, needed, len(base))
        fields[ALEATORIC:QUANTILES] *= factors**2
        return scored._replace(unit=factors * scored.unit, forecast=fields), cues

    def _mixed(self, described: Described, rows: Rows) -> tuple[np.ndarray, ...]:
        """The first four parts of `Scored`, and the cues."""
        outputs = described.means[:, 0].astype(float)
        trails, tame = self._traced(outputs, rows)
        trails, after = trails[:-1], trails[1 : len(rows) + 1, LEVEL]
        base = outputs + trails[:, SLOW]
        above = (base - trails[:, LEVEL])[:, None]
        given = *described[:2], above.astype(np.float32), rows.y, rows.w, tame
        shared, cues = kernel.describe(self._arrays, *given)
        shared[:, :-1] -= above[..., None]  # the last filter gives what the base misses
        shared[:, kernel.NETWORK, 0] = -trails[:, SLOW]
        scores = np.concatenate([shared[..., 0], trails[:, :RESIDUALS] - trails[:, SLOW, None]], 1)
        scores *= trails[:, ROWS, None] > 0  # no row, no vote
        targets = tame + after - base[: len(tame)]
        weights, covariance, sizes, followed, _ = self._tracker
        mixed = number_kernel.mix(
            weights, covariance, sizes, followed, scores, targets, rows.w, self._spikes
        )
        return base, scores, *mixed, cues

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

    @cached_property
    def _late_weights(self) -> np.ndarray:
        return self.state.mixes.late.solved(LATE_PENALTIES)


def _decided(log_odds: np.ndarray, within: float) -> np.ndarray:
    """A probability that reaches 0 and 1."""
    return np.minimum(np.maximum((1 + log_odds / within) / 2, 0), 1)
