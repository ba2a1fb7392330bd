"""The likelihood of a number:  y ~ N(centre + scale * output, (scale * noise)^2).

All three are learned from the stream, for each head. Beyond `reach` an error's loss grows only
linearly, as Huber's does. The fit takes the noise to be the same for all rows, and so stays a
least-squares one. Forecasts have each row's own, from `Noise`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._networks import forecasts
from streamvcl._networks.forecasts import ALEATORIC, EPISTEMIC, MEAN
from streamvcl._networks.likelihoods import Outputs
from streamvcl._networks.noise import WINDOW, Noise, with_level
from streamvcl._shared.outliers import largest_usual, usual_range
from streamvcl._shared.randomness import normal
from streamvcl._shared.rows import Rows

YOUTH = 256  # rows in which the centre may move, and the scale shrink
LEAST_NOISE = 0.003  # scales
FARTHEST = 64.0  # scales from the centre; a target beyond is not learned
UPHEAVAL = 10.0  # a factor on the scale, after which past errors say nothing of those to come
TOLERANCE = 1.5  # deviations, within which a forecast counts as right
STEADY, SLOW_RISE = (0.9, 1.4), 1.3
DOUBT = 4.0  # on the networks' variance, which tempering makes too small


class Units(NamedTuple):
    """How one head's targets become the network's."""

    centre: float = 0.0
    scale: float = 0.0  # until it has rows
    noise: float = 1.0  # in scales, as is the next
    reach: float = 3.0
    rows: float = 0.0
    excess: float = 1.0  # the last chunk's errors, over the noise
    latest: np.ndarray = np.zeros(0)  # targets, sorted so that no row is kept

    def is_like(self, scale: float) -> bool:
        return self.scale / UPHEAVAL < scale < self.scale * UPHEAVAL

    def following(self, values: np.ndarray) -> Self:
        """A grown-up scale only grows, which the network can follow by shrinking its last layer."""
        is_young = self.rows < YOUTH
        pool = np.append(self.latest, values) if len(values) < YOUTH or is_young else values
        tame = pool.clip(*usual_range(pool))
        centre = float(tame.mean()) if is_young else self.centre
        least = 1.0 if len(pool) == 1 else 1e-14  # one row shows no spread
        scale = max(float(np.sqrt(np.mean((tame - centre) ** 2))), least * abs(centre), 1e-100)
        latest = np.sort(pool)[np.linspace(0, len(pool) - 1, min(len(pool), YOUTH)).astype(int)]
        units = type(self)(centre, scale, rows=self.rows + len(values), latest=latest)
        if is_young:
            return units._replace(noise=self.noise) if units.is_like(self.scale) else units
        scale = max(scale, self.scale)
        noise = max(self.noise * self.scale / scale, LEAST_NOISE)
        return units._replace(scale=scale, noise=noise, excess=self.excess)

    def tested(self, errors: np.ndarray, values: np.ndarray) -> Self:
        """Errors that jump or fall may be those of a new kind of input. Steady ones are noise."""
        sizes, rate = np.abs(errors) / self.scale, _rate(len(errors), self.rows)
        reach = 2 * largest_usual(sizes, np.count_nonzero(values != np.median(values)))
        excess = max(float(np.sqrt(np.mean(np.minimum(sizes, reach) ** 2))) / self.noise, 1 / 8)
        is_steady = STEADY[0] < excess / self.excess < STEADY[1]
        rise = excess if is_steady else min(excess, SLOW_RISE)
        noise = max(self.noise * rise**rate, LEAST_NOISE)
        reach = min(max(reach, 4 * noise), FARTHEST)
        return self._replace(noise=noise, reach=reach, excess=excess * self.noise / noise)


@dataclass(frozen=True)
class Gaussian:
    units: tuple[Units, ...] = ()  # one for each head
    noises: tuple[Noise, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.units)

    def covering(self, y: np.ndarray, heads: Sequence[int] = ()) -> Self:
        new = max(int(y.max()) + 1 - self.outputs, 0)
        return type(self)(self.units + (Units(),) * new, self.noises + (Noise(),) * new)

    def adapted(
        self, chunk: Rows, test: Callable[[Rows], Outputs] | None
    ) -> tuple[Self, np.ndarray | None]:
        units, noises, factors = [*self.units], [*self.noises], np.ones(self.outputs)
        for head in np.unique(chunk.y).tolist():
            rows, old = chunk[chunk.y == head], self.units[head]
            units[head] = old.following(rows.numbers)
            if old.rows >= YOUTH:
                factors[head] = old.scale / units[head].scale
            if not (test and units[head].is_like(old.scale)):
                noises[head] = Noise.about(units[head].scale)
                continue
            rows = rows.spaced(WINDOW)
            outputs = test(rows)
            traits, mean, variance, epistemic = self._moments(
                outputs.sampled, outputs.traits(), head
            )
            errors = rows.numbers - mean
            units[head] = units[head].tested(errors, rows.numbers)
            noises[head] = noises[head].tested(traits, errors, epistemic / variance)
        return type(self)(tuple(units), tuple(noises)), factors if factors.min() < 1 else None

    @property
    def surprise(self) -> float:
        """The share of the last squared errors that was not noise."""
        return float(np.mean([max(1 - units.excess**-2, 0) for units in self.units]))

    def restarted(self) -> Self:
        return type(self)((Units(),) * self.outputs, (Noise(),) * self.outputs)

    def targets(self, rows: Rows) -> np.ndarray:
        centre, scale, noise, reach = self._units[:, rows.y]
        z = (rows.numbers - centre) / scale
        is_near = np.abs(z) < FARTHEST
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

    def errors(self, outputs: np.ndarray, rows: Rows, is_current: np.ndarray) -> np.ndarray:
        centre, scale = self._units[:2, 0]
        return np.abs(centre + scale * outputs[:, 0] - rows.numbers)

    def differences(self, rows: Rows, others: Rows) -> np.ndarray:
        return np.abs(rows.numbers - others.numbers)

    @property
    def tolerance(self) -> float:
        """The noise lags behind falling errors. As it caught up, more rows would seem wrong."""
        units = self.units[0]
        return TOLERANCE * units.scale * max(units.noise * min(units.excess, 1), LEAST_NOISE)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[MEAN, :, 0]

    def mean_of_one_row(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[MEAN, 0]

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

    @cached_property
    def _units(self) -> np.ndarray:
        return np.array([each[:4] for each in self.units]).T


def _rate(new: int, past: float) -> float:
    """The share of so many new rows in an average in which the first, and worst, errors fade."""
    return new / (new + past / 3)


def _at(head: Tensor, outputs: Tensor) -> Tensor:
    return head == torch.arange(outputs.shape[1], device=outputs.device)
