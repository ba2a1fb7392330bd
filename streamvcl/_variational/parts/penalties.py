"""Penalties: what holds the weights to the past, and what each chunk adds to that."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self

from pydantic import ValidatorFunctionWrapHandler, field_validator

from streamvcl._shared.config import Default, Horizon, Positive, Share
from streamvcl._variational import paper_penalties
from streamvcl._variational.horizon import coefficients
from streamvcl._variational.paper_penalties import PaperPenalty
from streamvcl._variational.parts.families import (
    Exact,
    Family,
    Kronecker,
    MeanField,
    PointEstimate,
    UnitWise,
)
from streamvcl._variational.parts.part import Part
from streamvcl._variational.posteriors.anchor import Anchor
from streamvcl._variational.posteriors.curvature import Curvature, scaled
from streamvcl._variational.posteriors.posterior import Posterior

Curvatures = tuple[Curvature, ...]  # one for each block


class PlusRows(Protocol):
    def __call__(self, past: Curvatures, *, strength: float, smoothing: float) -> Curvatures:
        """`past` + (`strength` / the penalty's weight) * sum_rows weight * curvature."""


class Penalty(Part):
    """By default a quadratic: (weight / 2) (mean - anchor)^T P0 (mean - anchor)."""

    families: ClassVar[tuple[type[Family], ...]] = (PointEstimate,)  # that it is defined for

    @property
    def weight(self) -> float:
        """Against a loss that is summed over rows."""
        return 1.0

    def coefficients(self, count: int) -> list[float]:
        """The c_i of the `count` posteriors in the window."""
        return [1.0] * count

    def older(self, anchor: Anchor) -> Sequence[Posterior]:
        """What stays in the window, behind the new posterior."""
        return ()

    def curvature(self, past: Curvatures, plus_rows: PlusRows) -> Curvatures:
        """The new posterior's, given the anchor's."""
        return past

    @property
    def is_learned(self) -> bool:
        """Whether the evidence may raise its weight."""
        return False

    def without_replay(self) -> Self:
        """What it must be if no row is replayed."""
        return self

    def cooled(self, tau: float) -> Self:
        """With this temperature, if it has one that was left at its default."""
        return self

    def on_paper(
        self, anchor: Anchor, total_weight: float, batch_size: int, t: int
    ) -> PaperPenalty:
        """Its gradients at update t, for the paper's protocol."""
        return paper_penalties.Quadratic(anchor, self.weight / total_weight)


class NoPenalty(Penalty):
    families = (PointEstimate, Exact)

    @property
    def weight(self) -> float:
        return 0.0


class Fisher(Penalty):
    """EWC's (`strength` / 2) sum_k F_k (theta - theta_k)^2, over all past chunks k."""

    strength: Positive = 10.0

    def older(self, anchor: Anchor) -> Sequence[Posterior]:
        return (Posterior(anchor.mean, anchor.curvature),)  # the sum so far is one quadratic

    def curvature(self, past: Curvatures, plus_rows: PlusRows) -> Curvatures:
        return plus_rows(scaled(past, 0), strength=self.strength, smoothing=0.0)


class OnlineFisher(Penalty):
    """(`strength` / 2) F (theta - the latest theta)^2, with F <- `decay` F + F_new."""

    strength: Positive = 10.0
    decay: Share = 1.0

    def curvature(self, past: Curvatures, plus_rows: PlusRows) -> Curvatures:
        return plus_rows(scaled(past, self.decay), strength=self.strength, smoothing=0.0)


class _Windowed(Penalty):
    """Summed over the last `n` posteriors, with c_i proportional to `lam`^i."""

    n: Horizon = 1
    lam: Share = 0.5

    def coefficients(self, count: int) -> list[float]:
        return coefficients(self.n, self.lam, count).kl

    def older(self, anchor: Anchor) -> Sequence[Posterior]:
        return anchor.window[: self.n - 1]

    def without_replay(self) -> Self:
        """An older posterior lacks the chunks after it, and nothing would make up for them."""
        return self.model_copy(update={"n": 1})


class KL(_Windowed):
    """`tau` sum_i c_i KL(q || q_(t-i-1)). The parameters are as in `methods.TDVCL`.

    With `learn_tau`, the built-in network's evidence raises `tau`, up to 0.35.
    """

    families = (MeanField, Kronecker)
    tau: Positive = Default(0.05)
    smoothing: Share = 0.1
    learn_tau: bool = False

    @property
    def is_learned(self) -> bool:
        return self.learn_tau

    @property
    def weight(self) -> float:
        return self.tau

    def cooled(self, tau: float) -> Self:
        is_default = isinstance(self.tau, Default)
        return self.model_copy(update={"tau": tau}) if is_default else self

    def curvature(self, past: Curvatures, plus_rows: PlusRows) -> Curvatures:
        return plus_rows(past, strength=1.0, smoothing=self.smoothing)

    def on_paper(
        self, anchor: Anchor, total_weight: float, batch_size: int, t: int
    ) -> PaperPenalty:
        return paper_penalties.MeanFieldKL(anchor, self.weight / total_weight)

    @field_validator("tau", mode="wrap")
    @classmethod
    def _keeps_a_methods_default(cls, tau: Any, checked: ValidatorFunctionWrapHandler) -> Any:
        return tau if isinstance(tau, Default) else checked(tau)


class UnitStrength(_Windowed):
    """The penalty of `methods.UCL`, summed over the last `n` posteriors as `KL` is."""

    families = (UnitWise,)
    beta: Positive = 0.03

    def on_paper(
        self, anchor: Anchor, total_weight: float, batch_size: int, t: int
    ) -> PaperPenalty:
        return paper_penalties.UnitPenalty(anchor, self.beta, batch_size, holds_prior=t <= self.n)
