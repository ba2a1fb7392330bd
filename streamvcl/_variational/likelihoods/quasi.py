"""The quasi-likelihood of a number, which needs only its mean and its variance (Wedderburn, 1974).

A `Link` gives the mean, and a `Dispersion` the variance. Whatever that is, the fit estimates the
mean. With the identity link it is a Gaussian likelihood. Each error is bounded, as in Huber's loss.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared import forecasts
from streamvcl._shared.predictive import Predictive, RealPredictive
from streamvcl._shared.randomness import normal
from streamvcl._shared.rows import LIGHT, Rows
from streamvcl._variational.likelihoods.base import Kept, Outputs
from streamvcl._variational.likelihoods.dispersion import LEAST_NOISE
from streamvcl._variational.likelihoods.head import EPISTEMIC_SCALE, Head
from streamvcl._variational.likelihoods.link import FARTHEST, IDENTITY, YOUTH, Link

TOLERANCE = 1.5  # deviations, within which a forecast counts as right
ENOUGH = 400  # kept rows, to measure the mean forecast


@dataclass(frozen=True)
class QuasiLikelihood:
    heads: tuple[Head, ...] = ()
    is_linked: bool = False  # or else its heads have the identity link

    @property
    def outputs(self) -> int:
        return len(self.heads)

    @property
    def has_heads(self) -> bool:
        return self.outputs > 1

    @property
    def epistemic_scale(self) -> float:
        return EPISTEMIC_SCALE

    def covering(self, y: np.ndarray, heads: Sequence[int] = ()) -> Self:
        new = (Head(Link(1.0 if self.is_linked else IDENTITY)),)
        return replace(self, heads=self.heads + new * (int(y.max()) + 1 - self.outputs))

    def adapted(
        self, chunk: Rows, held: Rows, test: Callable[[Rows], Outputs] | None
    ) -> tuple[Self, np.ndarray | None]:
        heads, factors = [*self.heads], np.ones(self.outputs)
        for at in np.unique(chunk.output).tolist():
            rows, past = chunk[chunk.output == at], held[(held.output == at) & (held.w >= LIGHT)]
            heads[at] = heads[at].adapted(rows[rows.w >= LIGHT * min(rows.w.max(), 1)], past, test)
            if (old := self.heads[at].link).rows >= YOUTH:
                factors[at] = old.spread / heads[at].link.spread
        return replace(self, heads=tuple(heads)), factors if factors.min() < 1 else None

    def calibrated(self, chunk: Rows, kept: Kept, test: Callable[[Rows], Outputs]) -> Self:
        heads = [*self.heads]
        for at in np.unique(kept.rows.output).tolist():
            is_own = kept.rows.output == at
            is_own &= kept.is_held_out | (is_own.cumsum() % max(is_own.sum() // ENOUGH, 1) == 0)
            own = Kept(kept.rows[is_own], kept.is_held_out[is_own], kept.totals)
            heads[at] = heads[at].calibrated(chunk[chunk.output == at], own, test)
        return replace(self, heads=tuple(heads))

    @property
    def surprise(self) -> float:
        """The share of the last squared errors that was not noise."""
        return float(np.mean([max(1 - head.dispersion.excess**-2, 0) for head in self.heads]))

    def restarted(self) -> Self:
        return replace(self, heads=()).covering(np.array(self.outputs - 1))

    def targets(self, rows: Rows) -> np.ndarray:
        """Each row's `Terms`. Float64 keeps the digits of targets with an offset."""
        y = np.array([_terms(head) for head in self.heads])[rows.output]
        return np.column_stack([rows.output, rows.numbers / y[:, 0], y[:, 1:]])

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The quasi-deviance: the gradient's integral, from the output that would fit exactly."""
        _, target, centre, scale, top, *_ = terms = Terms(*y.split(1, 1))
        near, own = target.asinh().clamp(-top, top), terms.own(outputs)
        exact = (near + (target - near.sinh()) / near.cosh() - centre) / scale
        way = (exact - own).clamp(-2 * FARTHEST, 2 * FARTHEST)
        midpoints = own + way * (torch.arange(16, device=y.device) + 0.5) / 16
        return -(terms.slopes(midpoints) * way).mean(1).to(outputs.dtype)

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        terms = Terms(*y.split(1, 1))
        return terms.at(outputs, terms.slopes(terms.own(outputs)))

    def curvature_root(
        self, outputs: Tensor, y: Tensor, smoothing: float, rng: np.random.Generator
    ) -> Tensor:
        """A row that the update has left far off adds little, so that the next can follow it."""
        terms = Terms(*y.split(1, 1))
        errors, noise = terms.errors(terms.own(outputs))
        roots = (terms.usual_reach / errors.abs()).clamp_(max=1) / noise
        return terms.at(outputs, normal(rng, noise.shape, y.device).sign_() * roots)

    def predictive(self, outputs: Outputs, count: int) -> RealPredictive:
        features = outputs.variance_features()
        known = [
            head.forecast(outputs.sampled[..., at], features) if head.link.rows else None
            for at, head in enumerate(self.heads)
        ]
        return RealPredictive.of(known, outputs.sampled, count)

    def plug_in(self, outputs: np.ndarray, rows: Rows, count: int) -> RealPredictive:
        """With the fit's noise, since the intervals' may have grown used to rows that surprise."""
        means, deviations = np.zeros((2, len(rows)))  # a head that it lacks answers 0
        for at, (link, dispersion, _) in enumerate(self.heads):
            means[rows.output == at] = own = link.mean(outputs[rows.output == at, at])
            deviations[rows.output == at] = dispersion.deviation(link, own)
        return RealPredictive(forecasts.of(means, deviations**2, 0)[..., None])

    def tolerance(self, forecast: Predictive) -> np.ndarray:
        """The noise lags behind falling errors. As it caught up, more rows would seem wrong."""
        link, dispersion, _ = self.heads[0]
        now = dispersion._replace(noise=dispersion.noise * min(dispersion.excess, 1))
        return TOLERANCE * now.deviation(link, forecast.mean())


class Terms(NamedTuple):
    """`Link` and `Dispersion` on tensors: a column for each, with the link's numbers in knees."""

    head: Tensor
    target: Tensor
    centre: Tensor
    scale: Tensor
    top: Tensor
    noise: Tensor  # in outputs, below the crossover
    crossover: Tensor  # as a slope
    reach: Tensor
    usual_reach: Tensor  # had the chunk been like the others

    def errors(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """In deviations, and those in outputs."""
        z = torch.addcmul(self.centre, self.scale, outputs)
        slope = (near := z.clamp(-self.top, self.top)).cosh()
        noise = (self.noise * (self.crossover / slope).clamp_(max=1).sqrt_()).clamp_(
            min=LEAST_NOISE
        )
        return ((near.sinh() - self.target) / slope + (z - near)) / (self.scale * noise), noise

    def slopes(self, outputs: Tensor) -> Tensor:
        errors, noise = self.errors(outputs)
        return errors.clamp_(-self.reach, self.reach) / noise

    def own(self, outputs: Tensor) -> Tensor:
        return outputs.gather(1, self.head.long())

    def at(self, outputs: Tensor, values: Tensor) -> Tensor:
        return torch.zeros_like(outputs).scatter_(1, self.head.long(), values.to(outputs.dtype))


def _terms(head: Head) -> tuple[float, ...]:
    """The knee, and the `Terms` after the target."""
    link, own, _ = head
    z, noise = link.centre / link.knee, own.noise / ((link.spread or 1) * own.crossover**0.5)
    reaches = own.reach, own.reach / max(own.excess, 1)
    return (
        link.knee,
        z,
        link.scale / link.knee,
        link.top,
        noise,
        own.crossover * np.cosh(z),
        *reaches,
    )
