"""The update: one chunk, its replayed rows and the anchor give the next posterior.

It minimises  sum_rows weight * E_q[loss] + tau * KL(q || anchor).  The mean is found by steps.
The precision has a closed form at the optimum:  P0 + (1 / tau) * sum_rows weight * curvature.
"""

import math

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared.errors import DivergedError
from streamvcl._shared.layout import join, split
from streamvcl._shared.randomness import normal
from streamvcl._variational.adam import Adam, averaging_rates
from streamvcl._variational.cuda_graph import Graphed
from streamvcl._variational.objective import DataTerm, Objective
from streamvcl._variational.parts.custom import CustomPenalty
from streamvcl._variational.posteriors.posterior import Posterior
from streamvcl._variational.solvers import Solver

RATE = 0.12  # over sqrt(fan-in), unless the solver gives a rate
BACK_OFFS = (1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)
TOLERATED_RISE = 0.1  # noise alone may worsen the objective by this share, plus as many nats


def update(objective: Objective, solver: Solver, rng: np.random.Generator) -> Posterior:
    """Fit the mean, at lower rates while it diverges, then measure the precision at a sample."""
    anchor = objective.anchor
    fit = Fit(objective, solver, rng)
    before = float(fit.value(anchor.origin, torch.zeros_like(anchor.origin)))
    for back_off in BACK_OFFS:
        move = fit.descend(back_off)
        mean = anchor.origin + anchor.eigenbasis.unrotate(move)
        if fit.value(mean, move) <= before + TOLERATED_RISE * (1 + before):  # false for NaN
            posterior = Posterior(mean, fit.data.curvature(fit.sample_around(mean)))
            if posterior.is_finite():
                return posterior
    raise DivergedError


class Fit:
    """The objective divided by the rows' total weight, over weights in the anchor's eigenbasis."""

    def __init__(self, objective: Objective, solver: Solver, rng: np.random.Generator) -> None:
        self.anchor, self.solver, self.rng = objective.anchor, solver, rng
        self.data = data = DataTerm(objective, solver, rng)
        self.steps = solver._steps(len(objective.chunk))
        data.prepare_for(self.steps)

        family, penalty = objective.composition.family, objective.composition.penalty
        self.start = self.anchor.eigenbasis.rotate(self.anchor.origin)
        self.custom = penalty if isinstance(penalty, CustomPenalty) else None
        weight = 0.0 if self.custom else penalty.weight  # of the quadratic
        self.stiffness = self.anchor.precision * (weight / data.total_weight)
        self.sd = family.sd(self.anchor.precision)
        # Each step reads its weight noise from another offset: fresh noise costs more than a layer.
        self.noise = normal(rng, (len(self.start) + 16 * self.steps,), data.device)
        rates = [solver.learning_rate or RATE / math.sqrt(b.fan_in) for b in data.layout]
        blocks = zip(split(self.start, data.layout), rates, strict=True)
        self.inverse_rate = join([torch.full_like(block, 1 / rate) for block, rate in blocks])

    def descend(self, back_off: float) -> Tensor:
        """Adam on the likelihood, with the KL's pull taken exactly. Returns the mean's move."""
        mean, centre = self.start.clone(), self.start + self.anchor.centre
        sample, gradient, adam = torch.zeros_like(mean), torch.zeros_like(mean), Adam(mean)
        samples, gradients = split(sample, self.data.layout), split(gradient, self.data.layout)
        floor = self.stiffness + 1e-8 * self.inverse_rate

        def step(noise: Tensor, rows: Tensor, weights: Tensor, schedule: Tensor) -> None:
            momentum_rate, square_rate, length = schedule.unbind()
            torch.addcmul(mean, self.sd, noise, out=sample)
            self.data.gradient(samples, rows, weights, gradients)
            if self.custom:
                gradient.add_(self.custom._at(mean, self.anchor)[1] / self.data.total_weight)
            momentum, root = adam.moments(gradient, momentum_rate, square_rate)
            offset = torch.sub(mean, centre, out=sample)  # `sample` lends its memory
            slope = torch.addcmul(momentum, self.stiffness, offset, out=sample)
            curvature = torch.addcmul(floor, root, self.inverse_rate, out=root)
            mean.addcdiv_(slope.mul_(length), curvature, value=-1)

        is_fed_by_host = self.data.objective.varied or self.data.layout[0].is_sparse
        is_captured = self.solver.cuda_graph and mean.is_cuda and not is_fed_by_host
        run = Graphed(step, mean.device) if is_captured else step
        starts = self.rng.integers(len(self.noise) - len(mean), size=self.steps).tolist()
        noises = (self.noise[start : start + len(mean)] for start in starts)
        schedules = torch.from_numpy(_schedule(self.steps, back_off)).to(mean.device)
        for arguments in zip(noises, *self.data.batches(self.steps), schedules, strict=True):
            run(*arguments)
        return mean - self.start

    def value(self, mean: Tensor, move: Tensor) -> Tensor:
        """The objective at mean weights, up to a constant."""
        if self.custom:
            return (
                self.data.value(mean)
                + self.custom._at(mean, self.anchor)[0] / self.data.total_weight
            )
        return self.data.value(mean) + self.stiffness @ (move - self.anchor.centre).square() / 2

    def sample_around(self, mean: Tensor) -> Tensor:
        return mean + self.anchor.eigenbasis.unrotate(self.sd * self.noise[-len(mean) :])


def _schedule(steps: int, back_off: float) -> np.ndarray:
    """Per step: Adam's two averaging rates, and the step's length."""
    done = np.arange(steps)
    length = back_off * np.minimum(1, 2 * (1 - done / steps))  # to zero over the second half
    return np.stack([*averaging_rates(done + 1), length], 1, dtype=np.float32)
