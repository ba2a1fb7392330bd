"""The likelihood of a label given the network's outputs."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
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
    heads: Tensor | None = None  # of each class; a row's softmax runs over its own head's

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(self._logits(outputs, y), y, reduction="none")

    def gradient(self, outputs: Tensor, y: Tensor) -> Tensor:
        p = self._logits(outputs, y).softmax(1)
        return pad(p.scatter_(1, y[:, None], -1.0, reduce="add"), *outputs.shape)

    def curvature_root(self, outputs: Tensor, y: Tensor, rng: np.random.Generator) -> Tensor:
        uniform = self._logits(torch.zeros_like(outputs), y).softmax(1)
        p = self._logits(outputs, y).softmax(1).lerp_(uniform, self.smoothing)
        root = p.sqrt().mul_(normal(rng, p.shape, p.device).sign_())
        return pad(root - p * root.sum(1, keepdim=True), *outputs.shape)  # diag(p) - p p^T

    def _logits(self, outputs: Tensor, y: Tensor) -> Tensor:
        logits = outputs[:, : self.classes]
        if self.heads is None:
            return logits
        return logits.masked_fill(self.heads != self.heads[y, None], -torch.inf)
