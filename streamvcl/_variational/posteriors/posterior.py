"""A Gaussian over the flat weights, and the coordinates in which its precision is diagonal."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared.layout import Layout, join, pad, padded, split
from streamvcl._shared.randomness import normal
from streamvcl._variational.posteriors.curvature import Basis, Curvature, Diagonal, scaled

MOST_SHARPENING = 100  # more would freeze a network whose first targets were all but constant


class Eigenbasis(NamedTuple):
    """A basis for each block: the coordinates in which a precision is taken to be diagonal."""

    layout: Layout
    bases: tuple[Basis, ...]

    @classmethod
    def identity(cls, layout: Layout) -> Self:
        return cls(layout, (Basis(),) * len(layout))

    @classmethod
    def of(cls, curvature: Sequence[Curvature], layout: Layout) -> Self:
        return cls(layout, tuple(block.eigenbasis() for block in curvature))

    def rotate(self, weights: Tensor) -> Tensor:
        return self._by_block(Basis.rotate, weights)

    def unrotate(self, coordinates: Tensor) -> Tensor:
        return self._by_block(Basis.unrotate, coordinates)

    def _by_block(self, turn: Callable[[Basis, Tensor], Tensor], flat: Tensor) -> Tensor:
        blocks = zip(self.bases, split(flat, self.layout), strict=True)
        return join([turn(basis, matrix) for basis, matrix in blocks])

    def marginal(self, variances: Tensor) -> Tensor:
        """Each weight's variance, from those of independent coordinates."""
        squares = [Basis(*(v if v is None else v.square() for v in basis)) for basis in self.bases]
        return type(self)(self.layout, tuple(squares)).unrotate(variances)

    def precision(self, curvature: Sequence[Curvature], prior: Sequence[float]) -> Tensor:
        blocks = zip(curvature, self.bases, prior, strict=True)
        return join([block.diagonal_in(basis) + delta for block, basis, delta in blocks])

    def grown(self, layout: Layout) -> Self:
        blocks = zip(self.bases, layout, strict=True)
        return type(self)(layout, tuple(basis.grown(block) for basis, block in blocks))


class Posterior(NamedTuple):
    """In each block, precision = curvature + the prior's precision * I."""

    mean: Tensor
    curvature: tuple[Curvature, ...]

    def sample(
        self, count: int, eigenbasis: Eigenbasis, prior: Sequence[float], rng: np.random.Generator
    ) -> Tensor:
        """Samples by weights. They come in mirrored pairs, which steadies their average."""
        noise = normal(rng, (math.ceil(count / 2), len(self.mean)), self.mean.device)
        sd = eigenbasis.precision(self.curvature, prior).rsqrt()
        offsets = eigenbasis.unrotate(noise.mul_(sd))
        return torch.cat([self.mean + offsets, self.mean - offsets])[:count]

    def grown(self, before: Layout, after: Layout) -> Self:
        """New weights have their prior: mean zero, so they change no output, and no curvature."""
        curvature, share = list(self.curvature), after[0].fan_in / before[0].fan_in
        if share < 1 and isinstance(first := curvature[0], Diagonal):
            # A precision found by steps may be below the prior's, and must stay above 0 with it.
            curvature[0] = Diagonal(first.values.maximum(share * first.values))
        return type(self)(
            padded(self.mean, before, after),
            tuple(each.grown(block) for each, block in zip(curvature, after, strict=True)),
        )

    def rescaled(self, layout: Layout, factors: np.ndarray) -> Self:
        """With the last layer's first outputs multiplied by `factors`, and their deviations too."""
        mean, curvature = self.mean.clone(), list(self.curvature)
        for last in [i for i, block in enumerate(layout) if block.is_layer][-1:]:
            each = 1 + pad(mean.new_tensor(factors[: layout[last].rows] - 1), layout[last].rows)
            split(mean, layout)[last].mul_(each[:, None])
            curvature[last] = curvature[last].sharpened(1 / each.clamp(min=1 / MOST_SHARPENING))
        return type(self)(mean, tuple(curvature))

    def is_finite(self) -> bool:
        tensors = [self.mean, *(tensor for block in self.curvature for tensor in block)]
        return all(math.isfinite(tensor.sum()) for tensor in tensors)

    def discounted(self, share: float) -> Self:
        return type(self)(self.mean, scaled(self.curvature, share))
