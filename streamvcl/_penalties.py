"""What holds the weights back under the paper's protocol, with the variances that it takes."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from streamvcl._evidence import Diagonal, Evidence
from streamvcl._layout import Block, join, split
from streamvcl._objective import DataTerm
from streamvcl._posterior import Anchor, Posterior

CERTAIN = 1e12  # the precision of a deterministic weight
FIRST_STRENGTH = 0.01  # of UCL's pull towards the first weights


class Penalty(Protocol):
    first_log_variance: Tensor

    def deviation(self, log_variance: Tensor) -> Tensor:
        """Of each weight."""

    def gradients(
        self, mean: Tensor, log_variance: Tensor, by_weights: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Of the whole objective, given the data term's gradient at mean + noise."""

    def evidence(self, mean: Tensor, log_variance: Tensor) -> tuple[Evidence, ...]: ...


class Quadratic:
    """For a point estimate: (tau / 2) (mean - anchor)^T P0 (mean - anchor)."""

    def __init__(self, data: DataTerm) -> None:
        self.data, self.anchor = data, data.objective.anchor
        self.scale = data.objective.recipe.tau / data.total_weight
        self.stiffness, self.centre = self.scale * self.anchor.precision, self.anchor.mean
        self.first_log_variance = self.centre[:0]

    def deviation(self, log_variance: Tensor) -> Tensor:
        return log_variance.new_zeros(())

    def gradients(
        self, mean: Tensor, log_variance: Tensor, by_weights: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        return torch.addcmul(by_weights, self.stiffness, mean - self.centre), log_variance

    def evidence(self, mean: Tensor, log_variance: Tensor) -> tuple[Evidence, ...]:
        return self.data.evidence(mean)


class KL(Quadratic):
    """tau KL(q || anchor): the same pull on the means, and one variance per weight."""

    def __init__(self, data: DataTerm) -> None:
        super().__init__(data)
        latest = self.anchor.frame.precision(self.anchor.window[0].evidence, self.anchor.prior)
        self.first_log_variance = -latest.log()

    def deviation(self, log_variance: Tensor) -> Tensor:
        return (log_variance / 2).exp_()

    def gradients(
        self, mean: Tensor, log_variance: Tensor, by_weights: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        by_mean, _ = super().gradients(mean, log_variance, by_weights, noise)
        twice = log_variance.exp().mul_(self.stiffness).sub_(self.scale).addcmul_(by_weights, noise)
        return by_mean, twice.div_(2)

    def evidence(self, mean: Tensor, log_variance: Tensor) -> tuple[Evidence, ...]:
        return _evidence((-log_variance).exp(), self.anchor)


class Past(NamedTuple):
    """One posterior's part in UCL's penalty, with its c_i folded in."""

    mean: Tensor
    stiffness: Tensor  # L_ij^2
    friction: Tensor  # s^2 (m_ij / sigma_i)^2
    precision: Tensor  # 1 / sigma_i^2


class UnitPenalty:
    """UCL's penalty (see `methods.UCL`), summed over the window. Each unit has one variance."""

    def __init__(self, anchor: Anchor, beta: float, batch_size: int, is_early: bool) -> None:
        self.anchor, self.beta, self.batch_size = anchor, beta, batch_size
        self.layout = anchor.frame.layout
        pasts = [
            self._past(q, c, is_prior=is_early and q is anchor.window[-1])
            for q, c in zip(anchor.window, anchor.kl_weights, strict=True)
        ]
        self.frictions = [(past.mean, past.friction) for past in pasts]
        self.stiffness = torch.stack([past.stiffness for past in pasts]).sum(0)
        self.pull = torch.stack([p.stiffness * (p.mean - anchor.origin) for p in pasts]).sum(0)
        self.precision = torch.stack([past.precision for past in pasts]).sum(0)
        self.first_log_variance = -torch.cat(self._unit_precisions(anchor.window[0])).log()

    def deviation(self, log_variance: Tensor) -> Tensor:
        return self._spread((log_variance / 2).exp(), to_bias=0.0)

    def gradients(
        self, mean: Tensor, log_variance: Tensor, by_weights: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        by_mean = (mean - self.anchor.origin).mul_(self.stiffness).sub_(self.pull)
        for past_mean, friction in self.frictions:
            by_mean.addcmul_(friction, (mean - past_mean).sign_())
        by_units = self.beta / 2 * (log_variance.exp() * (self.precision + 1) - 2)
        from_data = torch.cat([block.sum(1) for block in split(by_weights * noise, self.layout)])
        return (
            by_weights.add(by_mean, alpha=1 / self.batch_size),
            from_data / 2 + by_units / self.batch_size,
        )

    def evidence(self, mean: Tensor, log_variance: Tensor) -> tuple[Evidence, ...]:
        return _evidence(self._spread((-log_variance).exp(), to_bias=CERTAIN), self.anchor)

    def _past(self, q: Posterior, c: float, *, is_prior: bool) -> Past:
        precisions = self._unit_precisions(q)
        squares = [p / delta for p, delta in zip(precisions, self.anchor.prior, strict=True)]
        sources = [None, *squares[:-1]]
        stiffness = join(
            [_joined(*each) for each in zip(self.layout, squares, sources, strict=True)]
        )
        own = join([_joined(b, units, None) for b, units in zip(self.layout, squares, strict=True)])
        return Past(
            q.mean,
            c * stiffness * (FIRST_STRENGTH if is_prior else 1),
            c * own * q.mean.square() * (not is_prior),
            c * torch.cat(precisions),
        )

    def _unit_precisions(self, q: Posterior) -> list[Tensor]:
        """Read from each unit's first weight, since features that came later have none yet."""
        blocks = split(self.anchor.frame.precision(q.evidence, self.anchor.prior), self.layout)
        return [
            matrix[:, min(block.biases, block.columns - 1)]
            for matrix, block in zip(blocks, self.layout, strict=True)
        ]

    def _spread(self, per_unit: Tensor, to_bias: float) -> Tensor:
        matrices = []
        for units, block in zip(
            per_unit.split([b.rows for b in self.layout]), self.layout, strict=True
        ):
            matrices.append(units[:, None].repeat(1, block.columns))
            matrices[-1][:, : min(block.biases, block.columns - 1)] = to_bias
        return join(matrices)


def _joined(block: Block, units: Tensor, sources: Tensor | None) -> Tensor:
    """For each weight, the larger value of the two units that it joins. Inputs count as 0."""
    incoming, width = units.new_zeros(block.columns), block.columns - block.biases
    if sources is not None and block.is_layer and width % len(sources) == 0:
        # A channel feeds a run of columns, whether through a kernel or by flattening.
        incoming[block.biases :] = sources.repeat_interleave(width // len(sources))
    return torch.maximum(units[:, None], incoming)


def _evidence(precision: Tensor, anchor: Anchor) -> tuple[Evidence, ...]:
    blocks = zip(split(precision, anchor.frame.layout), anchor.prior, strict=True)
    # In float32 a precision far below the prior's would be lost in the difference.
    return tuple(Diagonal(block.clamp_min(1e-5 * delta) - delta) for block, delta in blocks)
