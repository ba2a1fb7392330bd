"""A penalty that a user writes, and its gradient."""

from typing import Any

import torch
from torch import Tensor

from streamvcl._shared.config import Extensible
from streamvcl._shared.layout import split
from streamvcl._variational.parts.penalties import Curvatures, Penalty, PlusRows
from streamvcl._variational.posteriors.anchor import Anchor
from streamvcl._variational.posteriors.curvature import Diagonal, scaled
from streamvcl._variational.solvers import Solver

OWN = "loss", "importance"


class CustomPenalty(Penalty, Extensible):
    """The base of your own penalty on a `PointEstimate`. Its settings are pydantic fields.

    Define `loss`, and `importance` if you wish. Each is called for one layer at a time, with
    matrices that have a row for each of its units: the bias, and then the unit's weights.
    """

    solvers = (Solver,)

    def loss(self, weights: Tensor, previous: Tensor, importance: Tensor) -> Tensor:
        """One differentiable number, which is added to the log loss summed over a chunk's rows.

        `previous` has the weights after the last chunk. At first `importance` is 0.
        """
        raise NotImplementedError(f"{type(self).__name__} must define loss()")

    def importance(self, past: Tensor, fisher: Tensor) -> Tensor:
        """After a chunk, given its diagonal Fisher information, summed over its rows."""
        return past + fisher

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if taken := [name for name in cls.model_fields if hasattr(Penalty, name) or name in OWN]:
            raise TypeError(f"every penalty has a {taken[0]!r}: give the field another name")

    def curvature(self, past: Curvatures, plus_rows: PlusRows) -> Curvatures:
        new = plus_rows(scaled(past, 0), strength=1.0, smoothing=0.0)
        return tuple(
            Diagonal(torch.zeros_like(old).add_(self.importance(old.clone(), fisher)))
            for (old, *_), (fisher, *_) in zip(past, new, strict=True)
        )

    def _at(self, mean: Tensor, anchor: Anchor) -> tuple[Tensor, Tensor]:
        """Its value and its gradient."""
        layout = anchor.eigenbasis.layout
        with torch.inference_mode(False), torch.enable_grad():
            # Autograd cannot record tensors that were made for inference, and `loss` may write.
            weights, previous = mean.clone().requires_grad_(), anchor.origin.clone()
            layers = zip(
                split(weights, layout), split(previous, layout), anchor.curvature, strict=True
            )
            terms = (self._checked(self.loss(w, p, past[0].clone())) for w, p, past in layers)
            total = sum(terms, 0 * weights[0])
            # A norm has no gradient at 0, where every update starts, and 0 is a subgradient.
            return total.detach(), torch.autograd.grad(total, weights)[0].nan_to_num(0, 0, 0)

    def _checked(self, term: Any) -> Any:
        name = f"{type(self).__name__}.loss"
        if term is None or getattr(term, "shape", ()) != ():
            raise ValueError(f"{name} must return one number, such as a sum over the weights")
        if not getattr(term, "requires_grad", False) and term != 0:
            raise ValueError(f"{name} has no gradient: use torch, without item() or detach()")
        return term
