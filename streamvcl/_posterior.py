"""Gaussians over the flat weights, and the merge of a window of them into one anchor."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from streamvcl._evidence import Basis, Evidence, Kronecker, combine
from streamvcl._layout import Layout, join, pad, split


class Posterior(NamedTuple):
    """In each block, precision = evidence + the prior's precision * I."""

    mean: Tensor
    evidence: tuple[Evidence, ...]

    def grown(self, before: Layout, after: Layout) -> Self:
        """New weights have their prior: mean zero, so they change no output, and no evidence."""
        means = split(self.mean, before)
        return type(self)(
            join([pad(m, b.rows, b.columns) for m, b in zip(means, after, strict=True)]),
            tuple(e.grown(block) for e, block in zip(self.evidence, after, strict=True)),
        )

    def is_finite(self) -> bool:
        tensors = [self.mean, *(tensor for block in self.evidence for tensor in block)]
        return all(math.isfinite(tensor.sum()) for tensor in tensors)

    def faded(self, share: float) -> Self:
        return type(self)(self.mean, tuple(combine([block], [share]) for block in self.evidence))


class Frame(NamedTuple):
    """A basis for each block: the coordinates in which a precision is taken to be diagonal."""

    layout: Layout
    bases: tuple[Basis, ...]

    @classmethod
    def identity(cls, layout: Layout) -> Self:
        return cls(layout, (Basis(),) * len(layout))

    @classmethod
    def of(cls, evidence: Sequence[Evidence], layout: Layout) -> Self:
        return cls(layout, tuple(block.eigenbasis() for block in evidence))

    def rotate(self, weights: Tensor) -> Tensor:
        blocks = zip(self.bases, split(weights, self.layout), strict=True)
        return join([basis.rotate(matrix) for basis, matrix in blocks])

    def unrotate(self, coordinates: Tensor) -> Tensor:
        blocks = zip(self.bases, split(coordinates, self.layout), strict=True)
        return join([basis.unrotate(matrix) for basis, matrix in blocks])

    def precision(self, evidence: Sequence[Evidence], prior: Sequence[float]) -> Tensor:
        blocks = zip(evidence, self.bases, prior, strict=True)
        return join([block.diagonal_in(basis) + delta for block, basis, delta in blocks])

    def grown(self, layout: Layout) -> Self:
        blocks = zip(self.bases, layout, strict=True)
        return type(self)(layout, tuple(basis.grown(block) for basis, block in blocks))


class Anchor(NamedTuple):
    """The one Gaussian with sum_i c_i KL(q || q_i) = KL(q || anchor) + constant."""

    evidence: tuple[Evidence, ...]
    frame: Frame
    precision: Tensor  # P0 = sum_i c_i P_i, in the frame
    origin: Tensor  # m, the latest posterior's mean, as weights
    centre: Tensor  # the anchor's mean less m, in the frame: P0^-1 sum_i c_i P_i (m_i - m)
    # What it was merged from.
    window: Sequence[Posterior]
    kl_weights: Sequence[float]
    prior: Sequence[float]

    @property
    def mean(self) -> Tensor:
        return self.origin + self.frame.unrotate(self.centre)


def merge(
    window: Sequence[Posterior],
    kl_weights: Sequence[float],
    prior: Sequence[float],
    layout: Layout,
    frame: Frame | None = None,
) -> Anchor:
    """Merge posteriors, newest first. Without a `frame`, the anchor's own eigenbasis is found.

    Measuring from m keeps equal means in place even where the merged precision is approximate.
    """
    by_block = zip(*(q.evidence for q in window), strict=True)
    evidence = tuple(combine(terms, kl_weights) for terms in by_block)
    frame = frame or Frame.of(evidence, layout)
    precision = frame.precision(evidence, prior)

    origin = window[0].mean
    pull = torch.zeros_like(origin)
    for q, c in zip(window[1:], kl_weights[1:], strict=True):
        pull.add_(_times_precision(q.evidence, prior, q.mean - origin, layout), alpha=c)
    centre = frame.rotate(pull) / precision
    _drop_rounding(centre, precision, evidence, prior, layout)

    # An older frame misses stiff directions, and would overshoot in them. So go along the move
    # only to the minimum of the quadratic, which in an exact frame is all the way.
    move = frame.unrotate(centre)
    resistance = move @ _times_precision(evidence, prior, move, layout)
    reach = (move @ pull / resistance.clamp_min(1e-30)).clamp(0, 1)
    return Anchor(evidence, frame, precision, origin, centre * reach, window, kl_weights, prior)


def _drop_rounding(
    centre: Tensor,
    precision: Tensor,
    evidence: Sequence[Evidence],
    prior: Sequence[float],
    layout: Layout,
) -> None:
    """Stay at m where a factor's evidence is lost in the rounding of its largest.

    It may even be negative there, and would push the means apart further at every update.
    """
    blocks = zip(split(centre, layout), split(precision, layout), evidence, prior, strict=True)
    for moves, precisions, block, delta in blocks:
        if isinstance(block, Kronecker):
            moves.mul_(precisions - delta > 64 * torch.finfo(centre.dtype).eps * precisions.max())


def _times_precision(
    evidence: Sequence[Evidence], prior: Sequence[float], vector: Tensor, layout: Layout
) -> Tensor:
    blocks = zip(evidence, prior, split(vector, layout), strict=True)
    return join([block.times(v).add_(v, alpha=delta) for block, delta, v in blocks])
