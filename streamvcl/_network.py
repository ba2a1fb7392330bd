"""What the learner needs from a network."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from streamvcl._layout import Layout

# Maps a batch's outputs to the gradient that is sent back through the network.
Feedback = Callable[[Tensor], Tensor]


class Tap(NamedTuple):
    """A layer's inputs a and output gradients g, a line per use. Its gradient is g^T a."""

    inputs: Tensor
    gradients: Tensor


class Network(Protocol):
    # Whether the first block multiplies the inputs as they are, so they can be rotated instead.
    starts_with_product: bool

    def layout(self, x: np.ndarray, classes: int, before: Layout) -> Layout:
        """The blocks needed for rows like `x`, grown from `before` (empty at first)."""

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor: ...

    def inputs(self, x: np.ndarray, device: torch.device) -> Tensor: ...

    def session(self, seed: int) -> AbstractContextManager[object]:
        """The autograd mode and random state in which to call the methods below."""

    def outputs(self, weights: list[Tensor], x: Tensor) -> Tensor:
        """Logits, samples by rows by classes, for weights stacked along a first dimension."""

    def gradient(
        self, weights: list[Tensor], x: Tensor, feedback: Feedback, out: list[Tensor]
    ) -> None:
        """Write each block's gradient into `out`."""

    def taps(
        self, weights: list[Tensor], x: Tensor, feedback: Feedback
    ) -> list[tuple[Tap | None, Tensor | None]]:
        """Per block, its tap if it is a layer, and its gradient unless each row is one line."""
