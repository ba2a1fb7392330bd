"""What the learner needs from a network."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared.layout import GradientFactors, InputSummary, Layout
from streamvcl._shared.matrices import Matrix

# Maps a batch's outputs to the gradient that is sent back through the network.
OutputGradient = Callable[[Tensor], Tensor]


class Network(Protocol):
    # Whether the first block multiplies the inputs as they are, so they can be rotated instead.
    starts_with_product: bool

    @property
    def features(self) -> int | None:
        """How many it reads, as they are. None if it grows with its coordinates."""

    def layout(self, inputs: InputSummary, outputs: int, before: Layout) -> Layout:
        """The blocks that are needed, grown from `before` (empty at first)."""

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor: ...

    def ensemble(self, weights: list[Tensor], seed: int) -> "Ensemble": ...

    def inputs(self, x: Matrix, device: torch.device) -> Tensor:
        """What is missing becomes 0."""

    def context(self, seed: int) -> AbstractContextManager[object]:
        """The autograd mode and random state in which to call the methods below."""

    def outputs(self, weights: list[Tensor], x: Tensor) -> Tensor:
        """Samples by rows by outputs, for weights stacked along a first dimension."""

    def with_hidden(self, weights: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        """The last hidden layer and the outputs, for one set of weights."""

    def gradient(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient, out: list[Tensor]
    ) -> None:
        """Write each block's gradient into `out`."""

    def gradient_factors(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[tuple[GradientFactors | None, Tensor | None]]:
        """Per block, its factors if it is a layer, and its gradient unless each row is one line."""


class Ensemble:
    """A network at several fixed weights: rows in, samples by rows by outputs out, on the host."""

    def __init__(self, network: Network, weights: list[Tensor], seed: int) -> None:
        self.network, self.weights, self.seed = network, weights, seed

    def __call__(self, x: Matrix) -> np.ndarray:
        with self.network.context(self.seed):
            inputs = self.network.inputs(x, self.weights[0].device)
            return self.network.outputs(self.weights, inputs).cpu().numpy()

    def with_hidden(self, x: Matrix, singly: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The first network's last hidden layer and its outputs. What is not finite is 0.

        The first `singly` rows get the bits that each would get alone. A batch rounds differently.
        """
        if singly:
            parts = [self.with_hidden(x[i : i + 1]) for i in range(singly)]
            parts.append(self.with_hidden(x[singly:]))
            return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])
        with self.network.context(self.seed):
            inputs = self.network.inputs(x, self.weights[0].device)
            both = self.network.with_hidden([block[0] for block in self.weights], inputs)
            hidden, outputs = (each.float().nan_to_num(0, 0, 0).cpu().numpy() for each in both)
        return np.ascontiguousarray(hidden), np.ascontiguousarray(outputs)
