"""A penalty that a user writes, and its gradient."""

import torch
from torch import Tensor

from streamvcl._shared.config import Extensible
from streamvcl._shared.layout import split
from streamvcl._variational.parts.penalties import Curvatures, Penalty, PlusRows
from streamvcl._variational.posteriors.anchor import Anchor
from streamvcl._variational.posteriors.curvature import Diagonal, scaled
from streamvcl._variational.solvers import Solver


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

    def curvature(self, past: Curvatures, plus_rows: PlusRows) -> Curvatures:
        new = plus_rows(scaled(past, 0), strength=1.0, smoothing=0.0)
        pairs = ((old[0].clone(), fisher[0]) for old, fisher in zip(past, new, strict=True))
        return tuple(Diagonal(self.importance(a, b).expand_as(a).to(a).clone()) for a, b in pairs)

    def _at(self, mean: Tensor, anchor: Anchor) -> tuple[Tensor, Tensor]:
        """Its value and its gradient."""
        layout = anchor.eigenbasis.layout
        with torch.inference_mode(False), torch.enable_grad():
            # Autograd cannot record tensors that were made for inference, and `loss` may write.
            weights, previous = mean.clone().requires_grad_(), anchor.origin.clone()
            layers = zip(
                split(weights, layout), split(previous, layout), anchor.curvature, strict=True
            )
            total = sum((self.loss(w, p, past[0].clone()) for w, p, past in layers), 0 * weights[0])
            if total.ndim:
                raise ValueError(f"{type(self).__name__}.loss must return one number: sum it")
            return total.detach(), torch.autograd.grad(total, weights)[0]
