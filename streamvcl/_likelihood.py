"""The likelihood of a label given the network's outputs."""

from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor
from torch.nn import functional

from streamvcl._layout import pad
from streamvcl._random import normal


class Likelihood(Protocol):
    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """-log p(y | outputs) of each row."""

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The loss's gradient in the outputs."""

    def curvature_root(self, outputs: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        """A random g per row, with mean zero and the loss's Hessian as its covariance."""


class Categorical(NamedTuple):
    """A softmax over the classes so far. A module may have outputs to spare."""

    classes: int
    # The share of the uniform distribution in the curvature's labels. Without it a confident
    # network has next to no curvature, and protects nothing that it knows.
    smoothing: float

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(outputs[:, : self.classes], y, reduction="none")

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        p = outputs[:, : self.classes].softmax(1)
        return pad(p.scatter_(1, y[:, None], -1.0, reduce="add"), *outputs.shape)

    def curvature_root(self, outputs: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        p = outputs[:, : self.classes].softmax(1)
        p = p.mul_(1 - self.smoothing).add_(self.smoothing / self.classes)
        root = p.sqrt().mul_(normal(rng, p.shape, p.device).sign_())
        return pad(root - p * root.sum(1, keepdim=True), *outputs.shape)  # diag(p) - p p^T
