"""The likelihood of a number:  y ~ N(centre + scale * output, (scale * noise)^2).

All three are learned from the stream, as each head's `Units`. Beyond `reach` an error's loss grows
only linearly, as Huber's does. The fit takes the noise to be the same for all rows, and so stays a
least-squares one. Forecasts have each row's own, from `Noise`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._networks import forecasts
from streamvcl._networks.forecasts import ALEATORIC, EPISTEMIC, MEAN
from streamvcl._networks.likelihoods import Kept, Outputs
from streamvcl._networks.noise import WINDOW, Noise, with_level
from streamvcl._networks.units import LEAST_NOISE, YOUTH, Units
from streamvcl._shared.randomness import normal
from streamvcl._shared.rows import LIGHT, Rows, as_wide_as
from streamvcl._shared.runs import independence

TOLERANCE = 1.5  # deviations, within which a forecast counts as right
DOUBT = 4.0  # on the networks' variance, which tempering makes too small


@dataclass(frozen=True)
class Gaussian:
    units: tuple[Units, ...] = ()  # one for each head
    noises: tuple[Noise, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.units)

    @property
    def has_heads(self) -> bool:
        return self.outputs > 1

    def covering(self, y: np.ndarray, heads: Sequence[int] = ()) -> Self:
        new = max(int(y.max()) + 1 - self.outputs, 0)
        return type(self)(self.units + (Units(),) * new, self.noises + (Noise(),) * new)

    def adapted(
        self, chunk: Rows, held: Rows, test: Callable[[Rows], Outputs] | None
    ) -> tuple[Self, np.ndarray | None]:
        units, noises, factors = [*self.units], [*self.noises], np.ones(self.outputs)
        for head in np.unique(chunk.y).tolist():
            rows, old = chunk[chunk.y == head], self.units[head]
            rows = rows[rows.w >= LIGHT * min(rows.w.max(), 1)]
            units[head] = old.following(rows.numbers)
            if old.rows >= YOUTH:
                factors[head] = old.scale / units[head].scale
            if not (test and units[head].is_like(old.scale)):
                noises[head] = Noise.about(units[head].scale)
                continue
            new, past = rows.spaced(WINDOW), held[(held.y == head) & (held.w >= LIGHT)]
            rows = Rows.join([new, past.spaced(WINDOW // 2)])
            sampled, describe = test(rows)
            traits, mean, _, epistemic = self._moments(sampled, describe(), head)
            errors = rows.numbers - mean
            units[head] = units[head].tested(errors[: len(new)], new.numbers)
            noise = noises[head].fitted(traits, errors, is_whole=bool(past))
            scaled = errors / np.sqrt(noise.variance(traits) + epistemic)
            noises[head] = noise.calibrated(scaled[: len(new)])
        return type(self)(tuple(units), tuple(noises)), factors if factors.min() < 1 else None

    def calibrated(self, chunk: Rows, kept: Kept, test: Callable[[Rows], Outputs]) -> Self:
        units, noises = [*self.units], [*self.noises]
        for head in np.unique(kept.rows.y).tolist():
            is_own = kept.rows.y == head
            rows, new = kept.rows[is_own], chunk[chunk.y == head]
            sampled, describe = test(rows)
            _, mean, variance, epistemic = self._moments(sampled, describe(), head)
            units[head] = units[head].balanced(new, rows, mean, kept.totals[head])
            errors = rows.numbers - mean - (units[head].centre - self.units[head].centre)
            is_tested = kept.is_held_out[is_own] & (rows.w >= LIGHT)
            noises[head] = noises[head].holding_for(
                (errors / np.sqrt(variance + epistemic))[is_tested]
            )
        return type(self)(tuple(units), tuple(noises))

    @property
    def surprise(self) -> float:
        """The share of the last squared errors that was not noise."""
        return float(np.mean([max(1 - units.excess**-2, 0) for units in self.units]))

    def restarted(self) -> Self:
        return type(self)((Units(),) * self.outputs, (Noise(),) * self.outputs)

    def targets(self, rows: Rows) -> np.ndarray:
        table = np.array([(u.centre, u.scale, u.noise, u.reach, u.farthest) for u in self.units])
        centre, scale, noise, reach, farthest = table[rows.y].T
        z = (rows.numbers - centre) / scale
        is_near = np.abs(z) < farthest
        return np.stack([rows.y, z * is_near, is_near / noise, reach], 1, dtype=np.float32)

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        head, z, sharpness, reach = y.split(1, 1)
        error = outputs.gather(1, head.long()) - z
        near = error.clamp(-reach, reach)
        return (near * (error - near / 2) * sharpness**2)[:, 0]

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        head, z, sharpness, reach = y.split(1, 1)
        return _at(head, outputs) * (outputs - z).clamp_(-reach, reach) * sharpness**2

    def curvature_root(
        self, outputs: Tensor, y: Tensor, smoothing: float, rng: np.random.Generator
    ) -> Tensor:
        head, _, sharpness, _ = y.split(1, 1)
        return _at(head, outputs) * normal(rng, head.shape, y.device).sign_() * sharpness

    def answers(self, outputs: Outputs, count: int) -> np.ndarray:
        traits = outputs.traits()
        known = [
            self.forecast(outputs.sampled, traits, head) if units.rows else None
            for head, units in enumerate(self.units)
        ]
        return forecasts.by_output(known, len(traits), count)

    def forecast(self, sampled: np.ndarray, traits: np.ndarray, head: int) -> np.ndarray:
        return self.noises[head].forecast(*self._moments(sampled, traits, head)[1:])

    def blank(self, rows: int, count: int) -> np.ndarray:
        return forecasts.by_output([], rows, count)

    def errors(self, outputs: np.ndarray, rows: Rows, shift: np.ndarray) -> np.ndarray:
        units = self.units[0]
        return np.abs(units.centre + units.scale * outputs[:, 0] - rows.numbers)

    def randomness(self, outputs: np.ndarray, rows: Rows) -> float:
        """Sorted targets move far less from row to row than their forecasts. A series' do not."""
        targets, forecasts = (np.abs(np.diff(a)).sum() for a in (rows.numbers, outputs[:, 0]))
        ratio = targets / (self.units[0].scale * forecasts + 1e-200)
        return max(independence(rows), min(float(ratio), 1) ** 2)

    def differences(self, rows: Rows, others: Rows) -> np.ndarray:
        return np.abs(rows.numbers - others.numbers)

    def misses(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        """A head that it lacks answers 0."""
        centres, scales = np.array([(u.centre, u.scale) for u in self.units]).T
        means = as_wide_as(centres + scales * outputs[:, : self.outputs], int(rows.y.max()) + 1)
        return np.square(means[np.arange(len(rows)), rows.y] - rows.numbers)

    @property
    def tolerance(self) -> float:
        """The noise lags behind falling errors. As it caught up, more rows would seem wrong."""
        units = self.units[0]
        return TOLERANCE * units.scale * max(units.noise * min(units.excess, 1), LEAST_NOISE)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[MEAN, :, 0]

    def surprises(self, outputs: np.ndarray, rows: Rows) -> np.ndarray:
        """By the fit's noise, since the intervals' may have grown used to rows that surprise."""
        units = self.units[0]  # the analytic method has none
        variance = (units.scale * units.noise) ** 2 or outputs[ALEATORIC, :, 0] + 1e-200
        return (np.square(rows.numbers - self.mean(outputs)) / variance - 1) / 2

    def uncertainty(self, outputs: np.ndarray) -> np.ndarray:
        aleatoric, epistemic = outputs[ALEATORIC : EPISTEMIC + 1, :, 0]
        return np.stack([aleatoric + epistemic, aleatoric, epistemic], 1)

    def ignorance(self, parts: np.ndarray) -> np.ndarray:
        """`forecasts.by_output` has said so already."""
        return parts

    def _moments(
        self, sampled: np.ndarray, traits: np.ndarray, head: int
    ) -> tuple[np.ndarray, ...]:
        """The rows' traits for `Noise`, their means, and their two variances."""
        (centre, scale, *_), own = self.units[head], sampled[..., head].astype(float)
        mean = own.sum(0) / len(own)
        traits = with_level(mean, traits)
        variance = self.noises[head].variance(traits)
        return (
            traits,
            centre + scale * mean,
            variance,
            DOUBT * scale**2 * np.square(own - mean).sum(0) / len(own),
        )


def _at(head: Tensor, outputs: Tensor) -> Tensor:
    return head == torch.arange(outputs.shape[1], device=outputs.device)
