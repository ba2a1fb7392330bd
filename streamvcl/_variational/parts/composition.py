"""One part of each kind, checked to fit together."""

from typing import Any, Self

from pydantic import InstanceOf, ValidationInfo, field_validator, model_validator

from streamvcl._shared.config import Config
from streamvcl._variational.parts.custom import CustomPenalty
from streamvcl._variational.parts.families import Exact, Family
from streamvcl._variational.parts.penalties import (
    KL,
    Fisher,
    NoPenalty,
    OnlineFisher,
    Penalty,
    UnitStrength,
)
from streamvcl._variational.parts.rehearsal import NoReplay, Rehearsal
from streamvcl._variational.parts.step_rules import StepRule
from streamvcl._variational.solvers import PaperSolver, Solver


class Composition(Config):
    """What `Method.compose` returns.

    Parameters
    ----------
    family
        `MeanField`, `Kronecker`, `UnitWise` or `PointEstimate`; or `Exact`, with no other part.
    penalty
        `KL` for the first two families, and `UnitStrength` for `UnitWise`. A point estimate takes
        `Fisher`, `OnlineFisher`, a `CustomPenalty` or, by default, none.
    rehearsal
        `WeightedReplay`, `UnweightedReplay` or `Coreset`. By default no row is replayed.
    step
        `UncertaintyStep`, for `MeanField` or `UnitWise`. By default it is Adam's own.

    None stands for a default.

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

    def narrowed(self, log_variance: float, tau: float) -> Self:
        """If the family has its default prior: with this one, and this default `tau`."""
        if (family := self.family.narrowed(log_variance)) is self.family:
            return self
        return self.model_copy(update={"family": family, "penalty": self.penalty.cooled(tau)})

    def at(self, tau: float) -> Self:
        """With the weight that its `KL` has learned."""
        return self.model_copy(update={"penalty": self.penalty.model_copy(update={"tau": tau})})

    @field_validator("penalty", "rehearsal", "step", mode="before")
    @classmethod
    def _default_if_none(cls, part: Any, info: ValidationInfo) -> Any:
        return cls.model_fields[str(info.field_name)].default if part is None else part

    @model_validator(mode="after")
    def _suits_the_family(self) -> Self:
        is_alone = (self.penalty, self.rehearsal) == (NoPenalty(), NoReplay())
        if isinstance(self.family, Exact) and not is_alone:
            raise ValueError("Exact() forgets nothing, and takes no penalty and no rehearsal")
        if not isinstance(self.family, self.penalty.families):
            if isinstance(self.penalty, CustomPenalty):
                raise ValueError(f"the family for {self.penalty!r} must be PointEstimate")
            kinds = KL, UnitStrength, Fisher, OnlineFisher
            names = [kind.__name__ for kind in kinds if isinstance(self.family, kind.families)]
            raise ValueError(f"the penalty for {self.family!r} must be {' or '.join(names)}")
        if not isinstance(self.family, self.step.families):
            names = [family.__name__ for family in self.step.families]
            raise ValueError(f"the family for {self.step!r} must be {' or '.join(names)}")
        return self
