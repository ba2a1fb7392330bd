"""The likelihood of a number:  y ~ N(centre + scale * output, (scale * noise)^2).

All three are learned from the stream, by each head's `TargetScaler`. Beyond `reach` an error's loss
grows only linearly, as Huber's does. The fit takes the noise to be the same for all rows, and so
stays a least-squares one. Forecasts have each row's own, from `Noise`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared import forecasts
from streamvcl._shared.predictive import RealPredictive
from streamvcl._shared.randomness import normal
from streamvcl._shared.rows import LIGHT, Rows, as_wide_as
from streamvcl._variational.likelihoods.base import Kept, Outputs
from streamvcl._variational.likelihoods.noise import WINDOW, Noise, with_level
from streamvcl._variational.likelihoods.scaler import LEAST_NOISE, YOUTH, TargetScaler

TOLERANCE = 1.5  # deviations, within which a forecast counts as right
EPISTEMIC_SCALE = 4.0  # on the networks' variance, which tempering makes too small
ENOUGH = 400  # kept rows, to measure the mean forecast


@dataclass(frozen=True)
class Gaussian:
    scalers: tuple[TargetScaler, ...] = ()  # one for each head
    noises: tuple[Noise, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.scalers)

    @property
    def has_heads(self) -> bool:
        return self.outputs > 1

    def covering(self, y: np.ndarray, heads: Sequence[int] = ()) -> Self:
        new = max(int(y.max()) + 1 - self.outputs, 0)
        return type(self)(self.scalers + (TargetScaler(),) * new, self.noises + (Noise(),) * new)

    def adapted(
        self, chunk: Rows, held: Rows, test: Callable[[Rows], Outputs] | None
    ) -> tuple[Self, np.ndarray | None]:
        scalers, noises, factors = [*self.scalers], [*self.noises], np.ones(self.outputs)
        for head in np.unique(chunk.output).tolist():
            rows, old = chunk[chunk.output == head], self.scalers[head]
            rows = rows[rows.w >= LIGHT * min(rows.w.max(), 1)]
            scalers[head] = old.following(rows.numbers)
            if old.rows >= YOUTH:
                factors[head] = old.scale / scalers[head].scale
            if not (test and scalers[head].is_like(old.scale)):
                noises[head] = Noise.about(scalers[head].scale)
                continue
            new, past = rows.spaced(WINDOW), held[(held.output == head) & (held.w >= LIGHT)]
            rows = Rows.join([new, past.spaced(WINDOW // 2)])
            sampled, describe = test(rows)
            features, mean, _, epistemic = self._moments(sampled, describe(), head)
            errors = rows.numbers - mean
            scalers[head] = scalers[head].tested(errors[: len(new)], new.numbers)
            noise = noises[head].fitted(features, errors, is_whole=bool(past))
            scaled = errors / np.sqrt(noise.variance(features) + epistemic)
            noises[head] = noise.calibrated(scaled[: len(new)])
        return type(self)(tuple(scalers), tuple(noises)), factors if factors.min() < 1 else None

    def calibrated(self, chunk: Rows, kept: Kept, test: Callable[[Rows], Outputs]) -> Self:
        scalers, noises = [*self.scalers], [*self.noises]
        for head in np.unique(kept.rows.output).tolist():
            is_own = kept.rows.output == head
            is_own &= kept.is_held_out | (is_own.cumsum() % max(is_own.sum() // ENOUGH, 1) == 0)
            rows, new = kept.rows[is_own], chunk[chunk.output == head]
            sampled, describe = test(rows)
            _, mean, variance, epistemic = self._moments(sampled, describe(), head)
            scalers[head] = scalers[head].balanced(new, rows, mean, kept.totals[head])
            errors = rows.numbers - mean - (scalers[head].centre - self.scalers[head].centre)
            is_tested = kept.is_held_out[is_own] & (rows.w >= LIGHT)
            noises[head] = noises[head].holding_for(
                (errors / np.sqrt(variance + epistemic))[is_tested]
            )
        return type(self)(tuple(scalers), tuple(noises))

    @property
    def surprise(self) -> float:
        """The share of the last squared errors that was not noise."""
        return float(np.mean([max(1 - scaler.excess**-2, 0) for scaler in self.scalers]))

    def restarted(self) -> Self:
        return type(self)((TargetScaler(),) * self.outputs, (Noise(),) * self.outputs)

    def targets(self, rows: Rows) -> np.ndarray:
        table = np.array([(u.centre, u.scale, u.noise, u.reach, u.farthest) for u in self.scalers])
        centre, scale, noise, reach, farthest = table[rows.output].T
        z = (rows.numbers - centre) / scale
        is_near = np.abs(z) < farthest
        return np.stack([rows.output, z * is_near, is_near / noise, reach], 1, dtype=np.float32)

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

    def predictive(self, outputs: Outputs, count: int) -> RealPredictive:
        features = outputs.variance_features()
        known = [
            self.forecast(outputs.sampled, features, head) if scaler.rows else None
            for head, scaler in enumerate(self.scalers)
        ]
        return RealPredictive.of(known, len(features), count)

    def plug_in(self, outputs: np.ndarray, rows: Rows, count: int) -> RealPredictive:
        """With the fit's noise, since the intervals' may have grown used to rows that surprise."""
        heads = max(self.outputs, int(rows.output.max()) + 1)  # one that it lacks answers 0
        table = np.array([(each.centre, each.scale, each.noise) for each in self.scalers]).T
        centre, scale, noise = as_wide_as(table, heads)[:, rows.output]
        own = as_wide_as(outputs, heads)[np.arange(len(rows)), rows.output]
        return RealPredictive(
            forecasts.of(centre + scale * own, (scale * noise) ** 2, 0)[..., None]
        )

    def forecast(self, sampled: np.ndarray, features: np.ndarray, head: int) -> np.ndarray:
        return self.noises[head].forecast(*self._moments(sampled, features, head)[1:])

    @property
    def tolerance(self) -> float:
        """The noise lags behind falling errors. As it caught up, more rows would seem wrong."""
        scaler = self.scalers[0]
        return TOLERANCE * scaler.scale * max(scaler.noise * min(scaler.excess, 1), LEAST_NOISE)

    def _moments(
        self, sampled: np.ndarray, features: np.ndarray, head: int
    ) -> tuple[np.ndarray, ...]:
        """The rows' variance features, their means, and their two variances."""
        (centre, scale, *_), own = self.scalers[head], sampled[..., head].astype(float)
        mean = own.sum(0) / len(own)
        features = with_level(mean, features)
        variance = self.noises[head].variance(features)
        return (
            features,
            centre + scale * mean,
            variance,
            EPISTEMIC_SCALE * scale**2 * np.square(own - mean).sum(0) / len(own),
        )


def _at(head: Tensor, outputs: Tensor) -> Tensor:
    return head == torch.arange(outputs.shape[1], device=outputs.device)
