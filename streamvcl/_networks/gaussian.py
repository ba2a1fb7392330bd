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
from streamvcl._networks.noise import WINDOW, Noise
from streamvcl._shared.outliers import largest_usual, usual_range
from streamvcl._shared.randomness import normal
from streamvcl._shared.rows import Rows

YOUTH = 256  # rows in which the centre may move, and the scale shrink
LEAST_NOISE = 0.03
FARTHEST = 64.0  # scales from the centre
TOLERANCE = 1.5


class Units(NamedTuple):
    """How one head's targets become the network's."""

    centre: float = 0.0
    scale: float = 0.0  # until it has rows
    noise: float = 1.0  # in scales, as is the next
    reach: float = FARTHEST
    rows: float = 0.0
    latest: np.ndarray = np.zeros(0)  # targets, sorted so that no row is kept

    def following(self, values: np.ndarray) -> Self:
        """A grown-up scale only grows, which the network can follow by shrinking its last layer."""
        is_young = self.rows < YOUTH
        pool = np.append(self.latest, values) if len(values) < YOUTH or is_young else values
        tame = pool.clip(*usual_range(pool))
        centre = float(tame.mean()) if is_young else self.centre
        scale = max(float(np.sqrt(np.mean((tame - centre) ** 2))), 1e-14 * abs(centre), 1e-100)
        latest = np.sort(pool)[np.linspace(0, len(pool) - 1, min(len(pool), YOUTH)).astype(int)]
        return self._replace(
            centre=centre,
            scale=scale if is_young else max(scale, self.scale),
            rows=self.rows + len(values),
            latest=latest,
        )

    def tested(self, errors: np.ndarray, values: np.ndarray) -> Self:
        """The noise moves slowly: the errors of a new kind of input are not noise."""
        sizes, rate = np.abs(errors) / self.scale, _rate(len(errors), self.rows)
        reach = 2 * largest_usual(sizes, np.count_nonzero(values != np.median(values)))
        noise = np.sqrt(np.mean(np.minimum(sizes, reach) ** 2)) / self.noise
        noise = max(self.noise * float(np.clip(noise, 1 / 8, 2)) ** rate, LEAST_NOISE)
        return self._replace(noise=noise, reach=min(max(reach, 4 * noise), FARTHEST))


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
            if not (test and old.rows):
                noises[head] = Noise.about(units[head].scale)
                continue
            rows = rows.spaced(WINDOW)
            outputs = test(rows)
            traits, mean, variance, epistemic = self._moments(outputs.sampled, outputs.traits(), head)
            errors = rows.numbers - mean
            units[head] = units[head].tested(errors, rows.numbers)
            noises[head] = noises[head].tested(traits, errors, epistemic / variance)
        return type(self)(tuple(units), tuple(noises)), factors if factors.min() < 1 else None

    def restarted(self) -> Self:
        return type(self)((Units(),) * self.outputs, (Noise(),) * self.outputs)

    def targets(self, rows: Rows) -> np.ndarray:
        centre, scale, noise, reach = self._units[:, rows.y]
        z = ((rows.numbers - centre) / scale).clip(-FARTHEST, FARTHEST)
        return np.stack([rows.y, z, noise, reach], 1, dtype=np.float32)

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        head, z, noise, reach = y.split(1, 1)
        error = outputs.gather(1, head.long()) - z
        near = error.clamp(-reach, reach)
        return (near * (error - near / 2) / noise**2)[:, 0]

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        head, z, noise, reach = y.split(1, 1)
        return _at(head, outputs) * (outputs - z).clamp_(-reach, reach) / noise**2

    def curvature_root(
        self, outputs: Tensor, y: Tensor, smoothing: float, rng: np.random.Generator
    ) -> Tensor:
        head, _, noise, _ = y.split(1, 1)
        return _at(head, outputs) * normal(rng, noise.shape, y.device).sign_() / noise

    def answers(self, outputs: Outputs, count: int) -> np.ndarray:
        traits = outputs.traits()
        known = [
            noise.forecast(*self._moments(outputs.sampled, traits, head)[1:]) if units.rows else None
            for head, (units, noise) in enumerate(zip(self.units, self.noises, strict=True))
        ]
        return forecasts.by_output(known, len(traits), count)

    def blank(self, rows: int, count: int) -> np.ndarray:
        return forecasts.by_output([], rows, count)

    def errors(self, outputs: np.ndarray, rows: Rows, is_current: np.ndarray) -> np.ndarray:
        centre, scale = self._units[:2, 0]
        return np.abs(centre + scale * outputs[:, 0] - rows.numbers)

    def differences(self, rows: Rows, others: Rows) -> np.ndarray:
        return np.abs(rows.numbers - others.numbers)

    @property
    def tolerance(self) -> float:
        return TOLERANCE * self.units[0].scale * self.units[0].noise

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

    def _moments(self, sampled: np.ndarray, traits: np.ndarray, head: int) -> tuple[np.ndarray, ...]:
        """The rows' traits for `Noise`, their means, and their two variances."""
        (centre, scale, *_), own = self.units[head], sampled[..., head].astype(float)
        mean = own.mean(0)
        traits = np.hstack([np.ones((len(mean), 1)), np.arcsinh(mean[:, None]), traits])
        variance = self.noises[head].variance(traits)
        return traits, centre + scale * mean, variance, scale**2 * own.var(0)

    @cached_property
    def _units(self) -> np.ndarray:
        return np.array([each[:4] for each in self.units]).T


def _rate(new: int, past: float) -> float:
    """The share of so many new rows in an average in which the first, and worst, errors fade."""
    return new / (new + past / 3)


def _at(head: Tensor, outputs: Tensor) -> Tensor:
    return head == torch.arange(outputs.shape[1], device=outputs.device)
