"""Short-term evidence of numbers:

    forecast = the network's + its recent mean residual + the kind's mix . scores

Beside the shared scores are those of the last residuals. The next row's mix is learned row by row,
and so is the size of its errors, by which the intervals follow the stream.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._networks import forecasts
from streamvcl._networks.gaussian import Gaussian
from streamvcl._networks.noise import Noise, with_level
from streamvcl._online import kernel, number_kernel
from streamvcl._online.gate import NEXT, UNRELATED
from streamvcl._online.layer import Examples, Layer
from streamvcl._online.number_kernel import MIX_VARIANCE, SLOW, SPREAD
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import NO_ROWS, Rows, resized
from streamvcl._training.snapshot import Snapshot, traits

SCORES = 10
FARTHEST = 1e9  # scales; float32 must hold the filters' sums
LATE_PENALTY = 30.0
LATE_HALF_LIFE = 1000  # examples
MOST_STAKE = 4.0  # log odds


class Tracker(NamedTuple):
    """The next row's mix. It is the state of `number_kernel.mix`."""

    weights: np.ndarray = np.zeros(SCORES)
    covariance: np.ndarray = MIX_VARIANCE * np.eye(SCORES)
    sizes: np.ndarray = np.ones(3)
    followed: np.ndarray = np.zeros(1)


class NumberMixes(NamedTuple):
    prompt: Tracker = Tracker()
    late: Ridge = Ridge()
    noises: tuple[Noise, ...] = (Noise(), Noise())  # of each, over the size of the tracker's errors
    scale: float = 0.0  # of the snapshot in whose units the tracker and the filters are

    def layer(self, *given: Any) -> Layer:
        return NumberLayer(*given)


class Scored(NamedTuple):
    """Some rows, in the network's units."""

    base: np.ndarray
    scores: np.ndarray  # less the base
    prompt: np.ndarray  # the tracker's mix of them
    sizes: np.ndarray
    traits: np.ndarray
    network: np.ndarray  # the snapshot's own forecasts


class NumberLayer(Layer):
    snapshot: Snapshot

    def __init__(self, state: Any, snapshot: Snapshot, features: int, outputs: int) -> None:
        assert isinstance(snapshot.likelihood, Gaussian)
        units, self._trail = snapshot.likelihood.units[0], np.zeros(number_kernel.TRAIL)
        if not units.is_like(state.mixes.scale):
            state = state.restarted()._replace(voters=state.voters)
        self._centre, self._scale = units.centre, units.scale
        super().__init__(state, snapshot, features, outputs)
        self._tracker = Tracker(*map(np.copy, state.mixes.prompt))
        change = state.mixes.scale / units.scale or units.noise  # which a new tracker starts from
        self._tracker.sizes[:] *= change
        self.recent.weights[:] *= change

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        count = len(newer)
        inputs, outlines = self._coordinates.read(stack((newer.x, x)) if count else x)
        described = self._described(inputs, outlines, count)
        if count:
            self._follow(*(each[:count] for each in described), newer)
        scored, cues = self._scored_as(inputs[count:], *(each[count:] for each in described), NO_ROWS)
        shares = self._shares(cues)
        kinds = np.flatnonzero(shares.any(0))
        each = [self._forecast(scored, kind) for kind in kinds.tolist()]
        return (forecasts.mixed(each, shares[:, kinds]) if len(each) > 1 else each[0])[..., None]

    def _shares(self, cues: np.ndarray) -> np.ndarray:
        """Rows by kinds. A wrong kind's share moves a mean by that share of the whole gap, so the
        gate's odds are made decisive. They lean to the stream's own rows, the more so the more the
        mix has been gaining on the network, and to the next row where the cues tell little."""
        if (gate := self.state.gate) is None:
            return np.tile([1.0, 0, 0], (len(cues), 1))
        prompt, late, unrelated = self._gate @ cues.T
        gain = (abs(self._trail[SLOW]) + self._trail[SPREAD]) / self._tracker.sizes[0]
        stake = min(2 * math.log(max(gain, 1)), MOST_STAKE)
        is_related = _decided(np.logaddexp(prompt, late) - unrelated + 1.5 + stake)
        is_next = _decided(prompt - late + 3 * math.exp(-2 * gate.contrast) - 0.7)
        return np.array([is_related * is_next, is_related * (1 - is_next), 1 - is_related]).T

    def refitted(self, prompt: Examples, late: Examples, most: int) -> NumberMixes:
        noises = []
        for kind, (scored, rows) in enumerate((prompt, late)):
            mean, noise = self._mean(scored, kind), self.state.mixes.noises[kind]
            errors = (self._standardised(rows) - mean) / scored.sizes[:, 0]
            noises.append(noise.tested(_traits(scored, mean), errors, forecasts.doubt(scored.network)))

        # Each example counts for less the larger its error may be, and a wild one for nothing.
        targets = self._standardised(rows) - scored.base
        usual = np.median(np.abs(targets)) + number_kernel.SMALLEST
        w = np.minimum(rows.w, 1) / (usual**2 + (targets / 8) ** 2)
        ridge = self.state.mixes.late.plus(scored.scores, targets, w, 0.5 ** (len(w) / LATE_HALF_LIFE))
        return NumberMixes(self._tracker, ridge, tuple(noises), self._scale)

    def _mean(self, scored: Scored, kind: int) -> np.ndarray:
        return scored.base + (scored.prompt if kind == NEXT else scored.scores @ self._late_weights)

    def _forecast(self, scored: Scored, kind: int) -> np.ndarray:
        if kind == UNRELATED:
            return scored.network
        mean, noise = self._mean(scored, kind), self.state.mixes.noises[kind]
        variance = noise.variance(_traits(scored, mean)) * (self._scale * scored.sizes[:, 0]) ** 2
        epistemic = variance * forecasts.doubt(scored.network)
        return noise.forecast(self._centre + self._scale * mean, variance, epistemic)

    def _scored(self, inputs: Matrix, outlines: np.ndarray, rows: Rows) -> tuple[Scored, np.ndarray]:
        return self._scored_as(inputs, *self._described(inputs, outlines), rows)

    def _scored_as(self, inputs: Matrix, x: np.ndarray, hidden: np.ndarray, means: np.ndarray, rows: Rows) -> tuple[Scored, np.ndarray]:
        *mixed, cues = self._follow(x, hidden, means, rows)
        own, snapshot = traits(hidden, x), self.snapshot
        network = snapshot.likelihood.forecast(snapshot.ensemble(inputs), own, 0)
        return Scored(*mixed, own, network), cues

    def _follow(self, x: np.ndarray, hidden: np.ndarray, means: np.ndarray, rows: Rows) -> tuple[np.ndarray, ...]:
        """The first four parts of `Scored`, and the cues. Without `rows` it only scores."""
        outputs = means[:, 0].astype(float)
        trails, tame = number_kernel.trace(self._trail, outputs, self._standardised(rows))
        base = outputs + trails[:, SLOW]
        bases = base[:, None].astype(np.float32)
        shared, cues = kernel.describe(self._arrays, x, hidden, bases, rows.y, rows.w, tame)
        shared[:, kernel.NETWORK, 0] = outputs
        shared[:, kernel.FILTERS + 1, 0] += base  # that filter gives a residual
        # Before any row is followed there is no vote.
        shared = np.where(trails[:, number_kernel.ROWS :], shared[..., 0], base[:, None])
        scores = np.concatenate([shared, outputs[:, None] + trails[:, :SLOW]], 1) - base[:, None]
        targets = tame - base[: len(tame)]
        return base, scores, *number_kernel.mix(*self._tracker, scores, targets, rows.w), cues

    def _ring_of_numbers(self, voters: Rows, room: int) -> np.ndarray:
        """It also lays the trail anew, since the residuals are those of a new network."""
        if not voters:
            return np.zeros(room)
        outputs = self._described(*self._coordinates.read(voters.x))[2][:, 0].astype(float)
        return resized(number_kernel.trace(self._trail, outputs, self._standardised(voters))[1], room)

    def _standardised(self, rows: Rows) -> np.ndarray:
        if not rows:
            return kernel.NO_NUMBERS
        return np.minimum(np.maximum((rows.numbers - self._centre) / self._scale, -FARTHEST), FARTHEST)

    @cached_property
    def _late_weights(self) -> np.ndarray:
        return self.state.mixes.late.solved(np.full(SCORES, LATE_PENALTY))

    @cached_property
    def _gate(self) -> np.ndarray:
        return self.state.gate.weights(kernel.CUES + self.recent.moments.shape[1], 1)


def _traits(scored: Scored, mean: np.ndarray) -> np.ndarray:
    """The row's own, its forecast, and whether errors have been growing."""
    growth = np.log(scored.sizes[:, 1:] / scored.sizes[:, :1])
    return with_level(mean, growth, scored.traits)


def _decided(log_odds: np.ndarray) -> np.ndarray:
    """A probability, which reaches 0 and 1."""
    return np.minimum(np.maximum(0.5 + log_odds / 2, 0), 1)
