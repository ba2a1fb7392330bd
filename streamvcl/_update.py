"""The update: one chunk, its replayed rows and the anchor give the next posterior.

It minimises  sum_rows weight * E_q[loss] + tau * KL(q || anchor).  The mean is found by steps.
The precision has a closed form at the optimum:  P0 + (1 / tau) * sum_rows weight * curvature.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamvcl import _batches
from streamvcl._evidence import Basis, Evidence
from streamvcl._layout import join, split
from streamvcl._likelihood import Likelihood
from streamvcl._network import Network
from streamvcl._posterior import Anchor, Posterior
from streamvcl._random import normal
from streamvcl._rows import Rows
from streamvcl._solver import Solver

MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.999
RATE = 0.12  # over sqrt(fan-in), unless the solver gives a rate
BACK_OFFS = (1.0, 0.1, 0.01, 0.001)
TOLERATED_RISE = 0.1  # noise alone may worsen the objective by this share, plus as many nats


class DivergedError(ArithmeticError):
    """No rate gave a finite posterior that fits as well as the last one."""


class Objective(NamedTuple):
    network: Network
    likelihood: Likelihood
    chunk: Rows
    replayed: Rows  # with their weights in the objective
    anchor: Anchor
    tau: float
    samples_weights: bool  # a point estimate does not


def update(objective: Objective, solver: Solver, rng: np.random.Generator) -> Posterior:
    """Fit the mean, at lower rates while it diverges, then measure the precision there."""
    anchor = objective.anchor
    fit = Fit(objective, solver, rng)
    before = fit.value(anchor.origin, torch.zeros_like(anchor.origin))
    for back_off in BACK_OFFS:
        move = fit.descend(back_off)
        mean = anchor.origin + anchor.frame.unrotate(move)
        if fit.value(mean, move) <= before + TOLERATED_RISE * (1 + before):  # false for NaN
            evidence = fit.evidence(mean)
            if all(math.isfinite(tensor.sum()) for block in evidence for tensor in block):
                return Posterior(mean, evidence)
    raise DivergedError


class Fit:
    """One chunk on the device. Nothing here waits for the device or reads a value back.

    The objective is divided by the rows' total weight, and the weights are in the anchor's frame.
    """

    def __init__(self, objective: Objective, solver: Solver, rng: np.random.Generator) -> None:
        self.objective, self.solver, self.rng = objective, solver, rng
        network, _, chunk, replayed, anchor, tau, samples_weights = objective
        self.layout, device = anchor.frame.layout, anchor.origin.device
        self.total_weight = float(chunk.w.sum(dtype=float) + replayed.w.sum(dtype=float))

        def draw(count: int, size: int, replay_size: int) -> tuple[Tensor, Tensor]:
            rows, weights = _batches.draw(chunk, replayed, count, (size, replay_size), rng)
            weights /= self.total_weight
            return torch.from_numpy(rows).to(device), torch.from_numpy(weights).to(device)

        steps = math.ceil(solver.epochs * max(len(chunk) / solver.batch_size, 1))
        steps = max(steps, solver.min_steps)
        self.rows, self.weights = draw(steps, solver.batch_size, solver.replay_batch_size)
        measured = min(len(chunk), solver.curvature_rows)
        (probe,), (probe_weights,) = draw(1, measured, max(measured // 4, solver.replay_batch_size))
        self.x = network.inputs(Rows.join([chunk, replayed]).x, device)
        self.y = torch.from_numpy(np.concatenate([chunk.y, replayed.y])).to(device)
        self.probe = self.x[probe], self.y[probe], probe_weights

        self.bases = list(anchor.frame.bases)
        if network.starts_with_product and self.bases[0].inputs is not None:
            # Turning the inputs once spares turning the widest layer at every step.
            self.x = self.x @ self.bases[0].inputs.T
            self.bases[0] = Basis(self.bases[0].outputs)

        self.start = anchor.frame.rotate(anchor.origin)
        self.stiffness = anchor.precision * (tau / self.total_weight)
        self.deviation = anchor.precision.rsqrt() * samples_weights
        # Each step reads its weight noise from another offset: fresh noise costs more than a layer.
        self.noise = normal(rng, (len(self.start) + 16 * steps,), device)
        rates = [solver.learning_rate or RATE / math.sqrt(b.fan_in) for b in self.layout]
        blocks = zip(split(self.start, self.layout), rates, strict=True)
        self.inverse_rate = join([torch.full_like(block, 1 / rate) for block, rate in blocks])

    def descend(self, back_off: float) -> Tensor:
        """Adam on the likelihood, with the KL's pull taken exactly. Returns the mean's move."""
        mean, centre = self.start.clone(), self.start + self.objective.anchor.centre
        sample, gradient, momentum, square = (torch.zeros_like(mean) for _ in range(4))
        samples, gradients = split(sample, self.layout), split(gradient, self.layout)
        floor = self.stiffness + 1e-8 * self.inverse_rate
        steps = len(self.rows)
        offsets = self.rng.integers(len(self.noise) - len(mean), size=steps).tolist()

        for step, offset in enumerate(offsets):
            torch.addcmul(mean, self.deviation, self.noise[offset : offset + len(mean)], out=sample)
            self._likelihood_gradient(samples, self.rows[step], self.weights[step], gradients)
            momentum.lerp_(gradient, _averaging_rate(MOMENTUM, step))
            square.lerp_(gradient.square_(), _averaging_rate(SQUARE_MOMENTUM, step))
            slope = torch.addcmul(momentum, self.stiffness, mean - centre)
            curvature = torch.addcmul(floor, square.sqrt(), self.inverse_rate)
            decay = min(1, 2 * (1 - step / steps))  # to zero over the second half
            mean.addcdiv_(slope, curvature, value=-back_off * decay)
        return mean - self.start

    def evidence(self, mean: Tensor) -> tuple[Evidence, ...]:
        """The anchor's evidence plus the rows' Gauss-Newton curvature at a weight sample."""
        network, likelihood, _, _, anchor, tau, _ = self.objective
        evidence = anchor.evidence
        if not tau:
            return evidence
        sample = mean + anchor.frame.unrotate(self.deviation * self.noise[-len(mean) :])

        def feedback(y: Tensor, weights: Tensor, outputs: Tensor) -> Tensor:
            scale = (weights[:, None] * (self.total_weight / tau)).sqrt()
            return likelihood.curvature_root(outputs, y, self.rng) * scale

        for x, y, weights in self._probe_batches():
            taps = network.taps(split(sample, self.layout), x, partial(feedback, y, weights))
            evidence = tuple(block.plus(*tap) for block, tap in zip(evidence, taps, strict=True))
        return evidence

    def value(self, mean: Tensor, move: Tensor) -> Tensor:
        """The objective at mean weights, up to a constant."""
        network, likelihood, _, _, anchor, _, _ = self.objective
        total = self.stiffness @ (move - anchor.centre).square() / 2
        for x, y, weights in self._probe_batches():
            outputs = network.outputs(split(mean[None], self.layout), x)[0]
            total = total + likelihood.loss(outputs, y) @ weights
        return total

    def _likelihood_gradient(
        self, sample: list[Tensor], rows: Tensor, weights: Tensor, out: list[Tensor]
    ) -> None:
        network, likelihood, y = self.objective.network, self.objective.likelihood, self.y[rows]
        network.gradient(
            [basis.unrotate(block) for basis, block in zip(self.bases, sample, strict=True)],
            self.x.index_select(0, rows),
            lambda outputs: likelihood.gradient(outputs, y).mul_(weights[:, None]),
            out,
        )
        for basis, block in zip(self.bases, out, strict=True):
            block.copy_(basis.rotate(block))

    def _probe_batches(self) -> Iterator[tuple[Tensor, ...]]:
        size = 2 * self.solver.batch_size
        return zip(*(tensor.split(size) for tensor in self.probe), strict=True)


def _averaging_rate(momentum: float, step: int) -> float:
    """Adam's moving average with its bias correction folded in."""
    return (1 - momentum) / (1 - momentum ** (step + 1))
