"""The choices that make a method."""

from enum import Enum, auto
from typing import NamedTuple


class Anchoring(Enum):
    """What the penalty holds the weights to."""

    WINDOW = auto()  # the last n posteriors, weighted by c_i
    LATEST = auto()  # the last one alone
    EVERY_CHUNK = auto()  # the weights after each chunk so far, summed into one quadratic


class Rehearsal(Enum):
    """What becomes of the rows that replay holds."""

    WEIGHTED = auto()  # they stand for the last n - 1 chunks, weighted by a_i
    UNWEIGHTED = auto()  # they join the chunk as they are
    CORESET = auto()  # they are held out of the posterior, and refine a copy that predicts


class Recipe(NamedTuple):
    # The objective.
    n: int = 1
    lam: float = 0.0
    tau: float = 0.0
    prior_log_variance: float | None = None
    # The posterior.
    samples_weights: bool = True  # a point estimate does not
    factored: bool = False
    smoothing: float = 0.0
    # The penalty. The next precision is `carried` * the anchor's + `strength` * the curvature.
    anchoring: Anchoring = Anchoring.WINDOW
    carried: float = 1.0
    strength: float = 1.0
    unit_beta: float | None = None  # UCL's penalty on unit-wise variances, in place of the KL
    # Replay, and the step rule.
    rehearsal: Rehearsal = Rehearsal.WEIGHTED
    step_alpha: float | None = None  # UCB's: each mean's step is multiplied by alpha * sigma

    @property
    def replays(self) -> bool:
        return self.n > 1 or self.rehearsal is not Rehearsal.WEIGHTED

    @property
    def steps_on_variances(self) -> bool:
        """Whether the closed-form precision does not apply."""
        return self.unit_beta is not None or self.step_alpha is not None
