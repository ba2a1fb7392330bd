"""What the learner needs from a network."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from streamvcl._shared.layout import GradientFactors, InputSummary, Layout
from streamvcl._shared.matrices import Matrix

# Maps a batch's outputs to the gradient that is sent back through the network.
OutputGradient = Callable[[Tensor], Tensor]


class Network(Protocol):
    # Whether the first block multiplies the inputs as they are, so they can be rotated instead.
    starts_with_product: bool

    @property
    def features(self) -> int | None:
        """How many it reads, as they are. None if it grows with its encoder."""

    @property
    def minds_scale(self) -> bool:
        """Whether its weights multiply the features as they come."""

    @property
    def own_classes(self) -> int:
        """How many of its outputs were trained before the stream."""

    def hidden_units(self, layout: Layout) -> int:
        """The width of its last hidden layer."""

    def layout(self, inputs: InputSummary, outputs: int, before: Layout, rows: float = 0) -> Layout:
        """The blocks that are needed after so many rows, grown from `before` (empty at first)."""

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor: ...

    @property
    def buffers(self) -> tuple[Tensor, ...]:
        """What learning changes beside the weights."""

    def holding(self, buffers: Sequence[Tensor]) -> Self:
        """A twin with its own copy of these buffers, or of the first ones."""

    def gather(self, weights: list[Tensor], x: Matrix, seen: int) -> None:
        """Let its buffers take in a chunk, which follows so many rows."""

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

    def named(self, weights: Sequence[Tensor]) -> dict[str, Tensor]:
        """Blocks as the parameters of the next."""

    def exported(self, weights: Sequence[Tensor]) -> nn.Module:
        """A module on the host that has these weights, and shares nothing."""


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
