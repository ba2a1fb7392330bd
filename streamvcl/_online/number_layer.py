"""Short-term evidence of numbers:

    forecast = the network's + its recent mean residual + the kind's mix . scores

Beside the shared scores are those of the last residuals. The next row's mix is learned row by row,
and so is the size of its errors, by which the intervals follow the stream.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._networks import forecasts
from streamvcl._networks.gaussian import Gaussian
from streamvcl._networks.likelihoods import softmax
from streamvcl._networks.noise import Noise
from streamvcl._online import kernel, number_kernel
from streamvcl._online.layer import Described, Examples, Layer
from streamvcl._online.number_kernel import BEFORE_LAST, LAST_OUTPUT, MIX_VARIANCE, SLOW
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import NO_ROWS, Rows, resized
from streamvcl._training.snapshot import Snapshot

SCORES = 10
FARTHEST = 1e9  # scales; float32 must hold the filters' sums
LATE_PENALTY = 30.0
LATE_HALF_LIFE = 1000  # examples
# A share of a wrong kind moves a mean by that share of the whole gap, so the gate must be decided.
# It leans to the next row: one that looks like the newest rows is best taken for one of them.
LEANING, SHARPNESS = np.array([2.0, 1.0, 0.0]), 3.0


class Tracker(NamedTuple):
    """The next row's mix. It is the state of `number_kernel.mix`."""

    weights: np.ndarray = np.zeros(SCORES)
    covariance: np.ndarray = MIX_VARIANCE * np.eye(SCORES)
    sizes: np.ndarray = np.full(3, 0.5)


class NumberMixes(NamedTuple):
    prompt: Tracker = Tracker()
    late: Ridge = Ridge()
    noises: tuple[Noise, ...] = (Noise(), Noise())  # of each, over the size of the tracker's errors
    scale: float = 0.0  # of the snapshot in whose units the tracker and the filters are

    def layer(self, *given: Any) -> Layer:
        return NumberLayer(*given)

    def cleared(self) -> Self:
        return self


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
        self._centre, self._scale = snapshot.likelihood.units[0][:2]
        self._trail = np.zeros(number_kernel.TRAIL)
        super().__init__(state, snapshot, features, outputs)
        (weights, covariance, sizes), _, _, scale = state.mixes
        change = min(scale / self._scale or 1, 1000)
        self._tracker = Tracker(weights.copy(), covariance.copy(), change * sizes)
        self.recent.weights[:] *= change

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        if newer:  # singly, or earlier calls would matter
            self._follow(self._described(*self._coordinates.read(newer.x), len(newer)), newer)
        scored, cues = self.ask(x)
        kinds = [self._forecast(scored, *kind) for kind in self._kinds(scored)]
        if self.state.gate is None:
            return kinds[0][..., None]
        odds = cues @ self._gate.T + LEANING
        return forecasts.mixed([*kinds, scored.network], softmax(SHARPNESS * odds))[..., None]

    def refitted(self, prompt: Examples, late: Examples, most: int) -> NumberMixes:
        noises = []
        for kind, (scored, rows) in enumerate((prompt, late)):
            mean, noise = self._kinds(scored)[kind]
            errors = (self._standardised(rows) - mean) / scored.sizes[:, 0]
            noises.append(noise.tested(_traits(scored, mean), errors, forecasts.doubt(scored.network)))

        # Each example counts for less the larger its error may be, and a wild one for nothing.
        targets = self._standardised(rows) - scored.base
        usual = np.median(np.abs(targets)) + number_kernel.SMALLEST
        w = np.minimum(rows.w, 1) / (usual**2 + (targets / 8) ** 2)
        ridge = self.state.mixes.late.plus(scored.scores, targets, w, 0.5 ** (len(w) / LATE_HALF_LIFE))
        return NumberMixes(self._tracker, ridge, tuple(noises), self._scale)

    def _kinds(self, scored: Scored) -> list[tuple[np.ndarray, Noise]]:
        """The mean and noise of the next row, and of a late one."""
        means = scored.base + scored.prompt, scored.base + scored.scores @ self._late_weights
        return list(zip(means, self.state.mixes.noises, strict=True))

    def _forecast(self, scored: Scored, mean: np.ndarray, noise: Noise) -> np.ndarray:
        variance = noise.variance(_traits(scored, mean)) * (self._scale * scored.sizes[:, 0]) ** 2
        epistemic = variance * forecasts.doubt(scored.network)
        return noise.forecast(self._centre + self._scale * mean, variance, epistemic)

    def _scored(self, inputs: Matrix, outlines: np.ndarray, rows: Rows) -> tuple[Scored, np.ndarray]:
        described = self._described(inputs, outlines)
        *mixed, cues = self._follow(described, rows)
        outputs = self.snapshot.outputs(inputs, outlines)
        network = self.snapshot.likelihood.answers(outputs, 1)[..., 0]
        return Scored(*mixed, outputs.traits(), network), cues

    def _follow(self, described: Described, rows: Rows) -> tuple[np.ndarray, ...]:
        """The first four parts of `Scored`, and the cues. Without `rows` it only scores."""
        outputs = described[2][:, 0].astype(float)
        trails, tame = number_kernel.trace(self._trail, outputs, self._standardised(rows))
        shared, cues = kernel.describe(self._arrays, *described, rows.y, rows.w, tame)
        shared[:, kernel.FILTERS + 1, 0] += outputs  # that filter gives a residual
        base = outputs + trails[:, SLOW]
        # Before any row is followed there is no vote.
        shared = np.where(trails[:, number_kernel.ROWS :], shared[..., 0], base[:, None])
        scores = np.hstack([shared, outputs[:, None] + trails[:, :SLOW]]) - base[:, None]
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
        return ((rows.numbers - self._centre) / self._scale).clip(-FARTHEST, FARTHEST)

    @cached_property
    def _late_weights(self) -> np.ndarray:
        return self.state.mixes.late.solved(np.full(SCORES, LATE_PENALTY))

    @cached_property
    def _gate(self) -> np.ndarray:
        return self.state.gate.weights(kernel.CUES + self.recent.moments.shape[1], 1)


def _traits(scored: Scored, mean: np.ndarray) -> np.ndarray:
    """The row's own, its forecast, and whether errors have been growing."""
    growth = np.log(scored.sizes[:, 1:] / scored.sizes[:, :1])
    return np.hstack([np.ones((len(mean), 1)), np.arcsinh(mean[:, None]), growth, scored.traits])
