"""One update's objective, and its rows on the device."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared.layout import pad, split
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Rows
from streamvcl._variational.batches import Feed, draw
from streamvcl._variational.likelihoods.base import Likelihood
from streamvcl._variational.networks.network import Network
from streamvcl._variational.parts.composition import Composition
from streamvcl._variational.parts.penalties import Curvatures
from streamvcl._variational.posteriors.anchor import Anchor
from streamvcl._variational.posteriors.curvature import Basis
from streamvcl._variational.solvers import BatchSizes

ROWS_PER_GRADIENT = 32  # a block without factors gets one sample of curvature from each piece


class Objective(NamedTuple):
    """sum_rows weight * E_q[loss] + the method's penalty, such as tau * KL(q || anchor)"""

    network: Network
    likelihood: Likelihood
    chunk: Rows
    replayed: Rows  # with their weights in the objective
    anchor: Anchor
    composition: Composition
    # With augmentation the rows are raw, and this makes other inputs of them for each seed.
    varied: Callable[[Matrix, int], Matrix] | None = None
    offsets: np.ndarray | None = None  # added to the outputs, for the rows' own class rates


class DataTerm:
    """The objective's sum over rows, divided by their total weight."""

    def __init__(self, objective: Objective, solver: BatchSizes, rng: np.random.Generator) -> None:
        self.objective, self.solver, self.rng = objective, solver, rng
        network, likelihood, chunk, replayed, anchor, _, varied, offsets = objective
        self.layout, self.device = anchor.eigenbasis.layout, anchor.origin.device
        self.total_weight = float(chunk.w.sum(dtype=float) + replayed.w.sum(dtype=float))
        self.bases = list(anchor.eigenbasis.bases)
        self.x = Feed(network, chunk.x, replayed.x, self.device, varied, rng)
        targets = np.concatenate([likelihood.targets(chunk), likelihood.targets(replayed)])
        self.y = torch.from_numpy(targets).to(self.device)
        self.offsets = None if offsets is None else torch.from_numpy(offsets).to(self.device)

        measured = min(len(chunk), solver.curvature_rows)
        (probe,), (weights,) = self._draw(1, measured, max(measured // 4, solver.replay_batch_size))
        has_factors = all(block.is_layer for block in self.layout)
        size = 2 * solver.batch_size if has_factors else ROWS_PER_GRADIENT
        self.probe = [
            (self.x[rows], rows, w)
            for rows, w in zip(probe.split(size), weights.split(size), strict=True)
        ]

    def prepare_for(self, steps: int) -> None:
        """Turn the inputs once, if that costs less than to turn the first layer twice a step."""
        outputs, inputs = self.bases[0]
        can_turn = self.objective.network.starts_with_product and not self.objective.varied
        is_cheaper = len(self.y) <= 2 * steps * self.layout[0].rows
        if can_turn and is_cheaper and inputs is not None:
            self.x.turn(inputs)
            self.bases[0] = Basis(outputs)

    def batches(self, count: int) -> tuple[Tensor, Tensor]:
        """The rows of each step, and their weights."""
        return self._draw(count, self.solver.batch_size, self.solver.replay_batch_size)

    def gradient(self, at: list[Tensor], rows: Tensor, weights: Tensor, out: list[Tensor]) -> None:
        """Estimate it from one batch. Both `at` and `out` are blocks in the anchor's eigenbasis."""
        network, likelihood, y = self.objective.network, self.objective.likelihood, self.y[rows]
        network.gradient(
            [basis.unrotate(block) for basis, block in zip(self.bases, at, strict=True)],
            self.x[rows],
            lambda outputs: likelihood.gradient(self._offset(outputs), y).mul_(weights[:, None]),
            out,
        )
        for basis, block in zip(self.bases, out, strict=True):
            if (rotated := basis.rotate(block)) is not block:
                block.copy_(rotated)

    def value(self, at: Tensor) -> Tensor:
        network, likelihood = self.objective[:2]
        blocks, total = split(at[None], self.layout), at.new_zeros(())
        for x, rows, weights in self.probe:
            outputs = self._offset(network.outputs(blocks, x)[0])
            total += likelihood.loss(outputs, self.y[rows]) @ weights
        return total

    def curvature(self, at: Tensor) -> Curvatures:
        """Measure the rows' curvature at these weights, and let the penalty add it to the past."""
        past = self.objective.anchor.curvature
        return self.objective.composition.penalty.curvature(past, partial(self._plus_rows, at))

    def _plus_rows(
        self, at: Tensor, past: Curvatures, *, strength: float, smoothing: float
    ) -> Curvatures:
        network, likelihood = self.objective[:2]
        scale = self.total_weight * strength / self.objective.composition.penalty.weight

        def gauss_newton_root(rows: Tensor, weights: Tensor, outputs: Tensor) -> Tensor:
            root = likelihood.curvature_root(
                self._offset(outputs), self.y[rows], smoothing, self.rng
            )
            return root * (scale * weights[:, None]).sqrt()

        for x, rows, weights in self.probe:
            root = partial(gauss_newton_root, rows, weights)
            factors = network.gradient_factors(split(at, self.layout), x, root)
            past = tuple(block.plus(*each) for block, each in zip(past, factors, strict=True))
        return past

    def _offset(self, outputs: Tensor) -> Tensor:
        return outputs if self.offsets is None else outputs + pad(self.offsets, outputs.shape[1])

    def _draw(self, count: int, size: int, replay_size: int) -> tuple[Tensor, Tensor]:
        chunk, replayed = self.objective.chunk, self.objective.replayed
        rows, weights = draw(chunk, replayed, count, (size, replay_size), self.rng)
        weights /= self.total_weight
        return torch.from_numpy(rows).to(self.device), torch.from_numpy(weights).to(self.device)
