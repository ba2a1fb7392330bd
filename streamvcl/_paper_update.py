"""The paper's own protocol: Adam on means and log-variances, stopped early on held-out rows."""

import math

import numpy as np
import torch
from torch import Tensor

from streamvcl._layout import split
from streamvcl._objective import DataTerm, DivergedError, Objective
from streamvcl._penalties import KL, Penalty, Quadratic, UnitPenalty
from streamvcl._posterior import Posterior
from streamvcl._random import normal
from streamvcl._solver import PaperSolver

FEWEST_HELD_OUT = 10  # a chunk that cannot spare these is stopped on its own rows


def paper_update(
    objective: Objective, solver: PaperSolver, rng: np.random.Generator, *, is_early: bool
) -> Posterior:
    """`is_early` says that the oldest posterior in the window is still the prior."""
    chunk, recipe = objective.chunk, objective.recipe
    order, spared = rng.permutation(len(chunk)), int(solver.held_out * len(chunk))
    held_out = chunk
    if spared >= FEWEST_HELD_OUT:
        held_out, chunk = chunk[order[:spared]], chunk[order[spared:]]
    data = DataTerm(objective._replace(chunk=chunk), solver, rng)
    monitor = DataTerm(objective._replace(chunk=held_out, replayed=chunk[:0]), solver, rng)
    penalty: Penalty
    if recipe.unit_beta is not None:
        penalty = UnitPenalty(objective.anchor, recipe.unit_beta, solver.batch_size, is_early)
    else:
        penalty = KL(data) if recipe.samples_weights else Quadratic(data)

    mean, log_variance = objective.anchor.origin.clone(), penalty.first_log_variance.clone()
    gradient = torch.empty_like(mean)
    gradients, steps = split(gradient, data.layout), math.ceil(len(chunk) / solver.batch_size)
    mean_step, variance_step = Adam(mean), Adam(log_variance)
    best, least_loss, patience = None, math.inf, solver.patience
    for _ in range(solver.max_epochs):
        pool = normal(rng, (len(mean) + 16 * steps,), data.device)
        starts = rng.integers(16 * steps, size=steps).tolist()
        for start, rows, weights in zip(starts, *data.batches(steps), strict=True):
            deviation = penalty.deviation(log_variance)
            noise = deviation * pool[start : start + len(mean)]
            data.gradient(split(mean + noise, data.layout), rows, weights, gradients)
            by_mean, by_log_variance = penalty.gradients(mean, log_variance, gradient, noise)
            move = mean_step(by_mean)
            if recipe.step_alpha is not None:  # on the step: Adam would cancel it on the gradient
                move.mul_(deviation).mul_(recipe.step_alpha)
            mean.sub_(move, alpha=solver.learning_rate)
            log_variance.sub_(variance_step(by_log_variance), alpha=solver.learning_rate)

        if (loss := float(monitor.value(mean))) < least_loss:
            best, least_loss, patience = (mean.clone(), log_variance.clone()), loss, solver.patience
        elif not (patience := patience - 1):
            break

    if best is None or not (posterior := Posterior(best[0], penalty.evidence(*best))).is_finite():
        raise DivergedError
    return posterior


class Adam:
    """Turns gradients into steps of rate 1. torch's own would not hand its step over."""

    def __init__(self, like: Tensor) -> None:
        self.momentum, self.square, self.steps = torch.zeros_like(like), torch.zeros_like(like), 0

    def __call__(self, gradient: Tensor) -> Tensor:
        self.steps += 1
        # The offset is far below epsilon. It keeps dead weights' averages clear of slow denormals.
        gradient = gradient + 1e-15
        self.momentum.lerp_(gradient, 0.1 / (1 - 0.9**self.steps))
        self.square.lerp_(gradient.square_(), 0.001 / (1 - 0.999**self.steps))
        return self.momentum / self.square.sqrt().add_(1e-8)
