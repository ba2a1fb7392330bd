"""What the data adds to the precision of one block of weights, in two forms."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from streamvcl._shared.bags import Bags
from streamvcl._shared.layout import Block, GradientFactors, pad

WIDEST_FACTOR = 1280  # wider ones keep their diagonal alone, so that memory stays linear


class Basis(NamedTuple):
    """Orthonormal rows for each side of a block. None stands for the identity."""

    outputs: Tensor | None = None
    inputs: Tensor | None = None

    def rotate(self, weights: Tensor) -> Tensor:
        """Weights to coordinates in this basis."""
        if self.outputs is not None:
            weights = self.outputs @ weights
        return weights if self.inputs is None else weights @ self.inputs.T

    def unrotate(self, coordinates: Tensor) -> Tensor:
        if self.outputs is not None:
            coordinates = self.outputs.T @ coordinates
        return coordinates if self.inputs is None else coordinates @ self.inputs

    def grown(self, block: Block) -> Self:
        inputs = None if block.is_sparse else _extend(self.inputs, block.columns)
        return type(self)(_extend(self.outputs, block.rows), inputs)


class Diagonal(NamedTuple):
    """One precision per weight: the mean-field family."""

    values: Tensor

    @classmethod
    def zero(cls, block: Block, like: Tensor) -> Self:
        return cls(like.new_zeros(block.rows, block.columns))

    def plus(self, factors: GradientFactors | None, gradient: Tensor | None) -> Self:
        if gradient is not None:
            # Rows enter with independent signs, so their cross terms average out of the square.
            return type(self)(self.values.addcmul(gradient, gradient))
        assert factors is not None
        a, g = factors.inputs.square(), factors.gradients.square()
        if isinstance(a, Bags):
            return type(self)(self.values + (a.T @ g).T)
        return type(self)(self.values.addmm(g.T, a))

    def times(self, weights: Tensor) -> Tensor:
        return self.values * weights

    def sharpened(self, factors: Tensor) -> Self:
        """For weights whose rows are divided by `factors`."""
        return type(self)(self.values * factors[:, None] ** 2)

    def eigenbasis(self) -> Basis:
        return Basis()

    def diagonal_in(self, basis: Basis) -> Tensor:
        return self.values

    def grown(self, block: Block) -> Self:
        return type(self)(pad(self.values, block.rows, block.columns))


class KroneckerFactors(NamedTuple):
    """The precision S_G (x) S_A / trace(S_A), from the two partial traces of the true one."""

    outputs: Tensor  # S_G = sum |a|^2 g g^T, or its diagonal
    inputs: Tensor  # S_A = sum |g|^2 a a^T, or its diagonal

    @classmethod
    def zero(cls, block: Block, like: Tensor) -> Self:
        return cls(like.new_zeros(0, 0), like.new_zeros(0, 0)).grown(block)

    def plus(self, factors: GradientFactors | None, gradient: Tensor | None) -> Self:
        if factors is None:  # as in `Diagonal`, cross terms average out of these products
            assert gradient is not None
            return type(self)(
                _plus_gram(self.outputs, gradient.T), _plus_gram(self.inputs, gradient)
            )
        a, g = factors
        if isinstance(a, Bags):
            return type(self)(
                _plus_gram(self.outputs, g * a.squared_norms().sqrt()[:, None]),
                self.inputs + (a.square().T @ g.square().sum(1, keepdim=True))[:, 0],
            )
        return type(self)(
            _plus_gram(self.outputs, g * a.norm(dim=1, keepdim=True)),
            _plus_gram(self.inputs, a * g.norm(dim=1, keepdim=True)),
        )

    def times(self, weights: Tensor) -> Tensor:
        outputs = self.outputs / self._trace()
        weights = outputs @ weights if outputs.ndim == 2 else outputs[:, None] * weights
        return weights @ self.inputs if self.inputs.ndim == 2 else weights * self.inputs

    def sharpened(self, factors: Tensor) -> Self:
        outputs = self.outputs * (factors.outer(factors) if self.outputs.ndim == 2 else factors**2)
        return type(self)(outputs, self.inputs * (_diagonal(outputs).sum() / self._trace()))

    def eigenbasis(self) -> Basis:
        return Basis(_eigenvectors(self.outputs), _eigenvectors(self.inputs))

    def diagonal_in(self, basis: Basis) -> Tensor:
        """The eigenvalues in its own eigenbasis, and the nearest diagonal in an older one."""
        outputs = _diagonal(self.outputs, basis.outputs) / self._trace()
        return outputs.outer(_diagonal(self.inputs, basis.inputs))

    def grown(self, block: Block) -> Self:
        inputs = _grow(self.inputs, block.columns, block.is_sparse)
        return type(self)(_grow(self.outputs, block.rows), inputs)

    def _trace(self) -> Tensor:
        return _diagonal(self.outputs).sum().clamp_min(1e-30)


Curvature = Diagonal | KroneckerFactors


def scaled(curvature: Sequence[Curvature], share: float) -> tuple[Curvature, ...]:
    return tuple(combine([block], [share]) for block in curvature)


def combine(terms: Sequence[Curvature], weights: Sequence[float]) -> Curvature:
    """The weighted sum. Factor by factor, it is exact where the S_G are proportional."""
    sums = [tensor * weights[0] for tensor in terms[0]]
    for term, weight in zip(terms[1:], weights[1:], strict=True):
        for total, tensor in zip(sums, term, strict=True):
            total.add_(tensor, alpha=weight)
    return type(terms[0])(*sums)


def _plus_gram(factor: Tensor, lines: Tensor) -> Tensor:
    return factor.addmm(lines.T, lines) if factor.ndim == 2 else factor + lines.square().sum(0)


def _diagonal(factor: Tensor, vectors: Tensor | None = None) -> Tensor:
    if vectors is not None:
        return (vectors @ factor.T).mul_(vectors).sum(1).clamp_min_(0)
    return factor.diagonal() if factor.ndim == 2 else factor


def _eigenvectors(factor: Tensor) -> Tensor | None:
    if factor.ndim == 1:
        return None
    # The shift moves no eigenvector, and keeps LAPACK clear of the exact zeros of dead units.
    shifted = factor / factor.trace().clamp_min(1e-30)
    shifted.diagonal().add_(1e-6)
    try:
        vectors = torch.linalg.eigh(shifted).eigenvectors.T.contiguous()
    except torch.linalg.LinAlgError:
        return None  # the factor's diagonal serves until the next decomposition
    return vectors if vectors.isfinite().all() else None


def _grow(factor: Tensor, size: int, is_sparse: bool = False) -> Tensor:
    is_whole = size <= WIDEST_FACTOR and not is_sparse
    return pad(factor, size, size) if is_whole else pad(_diagonal(factor), size)


def _extend(vectors: Tensor | None, size: int) -> Tensor | None:
    if vectors is None or size > WIDEST_FACTOR:
        return None
    extended = pad(vectors, size, size)
    if extended is not vectors:
        extended.diagonal()[len(vectors) :] = 1
    return extended
