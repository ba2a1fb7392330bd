"""One part of each kind, checked to fit together."""

from typing import Self

from pydantic import InstanceOf, model_validator

from streamvcl._shared.config import Config
from streamvcl._training.parts.families import Family
from streamvcl._training.parts.penalties import NoPenalty, Penalty
from streamvcl._training.parts.rehearsal import NoReplay, Rehearsal
from streamvcl._training.parts.step_rules import StepRule
from streamvcl._training.solvers import PaperSolver, Solver


class Composition(Config):
    """What `Method.compose` returns.

    Parameters
    ----------
    family
        `MeanField`, `Kronecker`, `UnitWise` or `PointEstimate`.
    penalty
        `KL` for the first two families, and `UnitStrength` for `UnitWise`. A point estimate takes
        `Fisher`, `OnlineFisher` or, by default, no penalty.
    rehearsal
        `WeightedReplay`, `UnweightedReplay` or `Coreset`. By default no row is replayed.
    step
        `UncertaintyStep`, for `MeanField` or `UnitWise`. By default it is Adam's own.

    """

    family: InstanceOf[Family]
    penalty: InstanceOf[Penalty] = NoPenalty()
    rehearsal: InstanceOf[Rehearsal] = NoReplay()
    step: InstanceOf[StepRule] = StepRule()

    @property
    def solvers(self) -> list[type[Solver | PaperSolver]]:
        """Those that can fit every part. The first is the default."""
        parts = self.penalty, self.rehearsal, self.step
        return [kind for kind in self.family.solvers if all(kind in p.solvers for p in parts)]

    @model_validator(mode="after")
    def _suits_the_family(self) -> Self:
        for role, part in (("penalty", self.penalty), ("step", self.step)):
            if not isinstance(self.family, part.families):
                names = " or ".join(family.__name__ for family in part.families)
                raise ValueError(f"with {role}={part!r} the family must be {names}")
        return self
