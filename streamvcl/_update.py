"""The update: one chunk, its replayed rows and the anchor give the next posterior.

It minimises  sum_rows weight * E_q[loss] + tau * KL(q || anchor).  The mean is found by steps.
The precision has a closed form at the optimum:  P0 + (1 / tau) * sum_rows weight * curvature.
"""

import math

import numpy as np
import torch
from torch import Tensor

from streamvcl._graph import Graphed
from streamvcl._layout import join, split
from streamvcl._objective import DataTerm, DivergedError, Objective
from streamvcl._posterior import Posterior
from streamvcl._random import normal
from streamvcl._solver import Solver

MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.999
RATE = 0.12  # over sqrt(fan-in), unless the solver gives a rate
AFRESH = 16  # times the fewest steps, when all evidence was dropped and the mean has far to go
BACK_OFFS = (1.0, 0.1, 0.01, 0.001)
TOLERATED_RISE = 0.1  # noise alone may worsen the objective by this share, plus as many nats


def update(
    objective: Objective, solver: Solver, rng: np.random.Generator, *, is_afresh: bool = False
) -> Posterior:
    """Fit the mean, at lower rates while it diverges, then measure the precision at a sample."""
    anchor = objective.anchor
    if is_afresh:
        solver = solver.model_copy(update={"min_steps": AFRESH * solver.min_steps})
    fit = Fit(objective, solver, rng)
    before = float(fit.value(anchor.origin, torch.zeros_like(anchor.origin)))
    for back_off in BACK_OFFS:
        move = fit.descend(back_off)
        mean = anchor.origin + anchor.frame.unrotate(move)
        if fit.value(mean, move) <= before + TOLERATED_RISE * (1 + before):  # false for NaN
            posterior = Posterior(mean, fit.data.evidence(fit.sample_around(mean)))
            if posterior.is_finite():
                return posterior
    raise DivergedError


class Fit:
    """The objective divided by the rows' total weight, over weights in the anchor's frame."""

    def __init__(self, objective: Objective, solver: Solver, rng: np.random.Generator) -> None:
        self.anchor, self.solver, self.rng = objective.anchor, solver, rng
        self.data = data = DataTerm(objective, solver, rng)
        epoch = max(len(objective.chunk) / solver.batch_size, 1)
        self.steps = max(math.ceil(solver.epochs * epoch), solver.min_steps)

        self.start = self.anchor.frame.rotate(self.anchor.origin)
        self.stiffness = self.anchor.precision * (objective.recipe.tau / data.total_weight)
        self.deviation = self.anchor.precision.rsqrt() * objective.recipe.samples_weights
        # Each step reads its weight noise from another offset: fresh noise costs more than a layer.
        self.noise = normal(rng, (len(self.start) + 16 * self.steps,), data.device)
        rates = [solver.learning_rate or RATE / math.sqrt(b.fan_in) for b in data.layout]
        blocks = zip(split(self.start, data.layout), rates, strict=True)
        self.inverse_rate = join([torch.full_like(block, 1 / rate) for block, rate in blocks])

    def descend(self, back_off: float) -> Tensor:
        """Adam on the likelihood, with the KL's pull taken exactly. Returns the mean's move."""
        mean, centre = self.start.clone(), self.start + self.anchor.centre
        sample, gradient, momentum, square = (torch.zeros_like(mean) for _ in range(4))
        samples, gradients = split(sample, self.data.layout), split(gradient, self.data.layout)
        floor = self.stiffness + 1e-8 * self.inverse_rate

        def step(noise: Tensor, rows: Tensor, weights: Tensor, schedule: Tensor) -> None:
            momentum_rate, square_rate, length = schedule.unbind()
            torch.addcmul(mean, self.deviation, noise, out=sample)
            self.data.gradient(samples, rows, weights, gradients)
            momentum.lerp_(gradient, momentum_rate)
            square.lerp_(gradient.square_(), square_rate)
            # `sample` and `gradient` have served, and lend their memory.
            offset = torch.sub(mean, centre, out=sample)
            slope = torch.addcmul(momentum, self.stiffness, offset, out=sample)
            root = torch.sqrt(square, out=gradient)
            curvature = torch.addcmul(floor, root, self.inverse_rate, out=gradient)
            mean.addcdiv_(slope.mul_(length), curvature, value=-1)

        run = Graphed(step) if self.solver.cuda_graph and mean.is_cuda else step
        starts = self.rng.integers(len(self.noise) - len(mean), size=self.steps).tolist()
        noises = (self.noise[start : start + len(mean)] for start in starts)
        schedules = torch.from_numpy(_schedule(self.steps, back_off)).to(mean.device)
        for arguments in zip(noises, *self.data.batches(self.steps), schedules, strict=True):
            run(*arguments)
        return mean - self.start

    def value(self, mean: Tensor, move: Tensor) -> Tensor:
        """The objective at mean weights, up to a constant."""
        return self.data.value(mean) + self.stiffness @ (move - self.anchor.centre).square() / 2

    def sample_around(self, mean: Tensor) -> Tensor:
        return mean + self.anchor.frame.unrotate(self.deviation * self.noise[-len(mean) :])


def _schedule(steps: int, back_off: float) -> np.ndarray:
    """Per step: Adam's two averaging rates, with bias correction, and the step's length."""
    done = np.arange(steps)
    rates = [(1 - keep) / (1 - keep ** (done + 1)) for keep in (MOMENTUM, SQUARE_MOMENTUM)]
    length = back_off * np.minimum(1, 2 * (1 - done / steps))  # to zero over the second half
    return np.stack([*rates, length], 1, dtype=np.float32)
