"""The defaults of a classifier whose module has convolutions, and has not been trained.

The usual prior's noise is nearly as large as the first weights, and a convolution adds the same
noise at every position. Such a network also needs many more steps than a perceptron.
"""

from streamvcl._estimators.settings import Settings
from streamvcl._training.parts.families import Kronecker, MeanField
from streamvcl._training.parts.penalties import KL
from streamvcl._training.solvers import Solver

PRIOR_LOG_VARIANCE = -11.0
COOLING = 1 / 300  # of tau, or so narrow a prior would hold the weights where they start
SOLVER = Solver(
    epochs=6, learning_rate=1.5e-3, batch_size=64, replay_batch_size=16, curvature_rows=500
)


def suited(settings: Settings, has_own_solver: bool) -> Settings:
    """A prior that the user gave stays as it is, with its tau, and so does a solver."""
    if not isinstance(settings.solver, Solver):
        return settings
    parts = settings.composition
    family, kl = parts.family, parts.penalty
    has_default_prior = (
        isinstance(family, MeanField | Kronecker) and family.prior_log_variance is None
    )
    if has_default_prior and isinstance(kl, KL):
        family = family.model_copy(update={"prior_log_variance": PRIOR_LOG_VARIANCE})
        kl = kl.model_copy(update={"tau": COOLING * kl.tau})
        parts = parts.model_copy(update={"family": family, "penalty": kl})
    solver = settings.solver if has_own_solver else SOLVER
    return settings.model_copy(update={"composition": parts, "solver": solver})
