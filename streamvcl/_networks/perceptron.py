"""The built-in network: a ReLU perceptron that grows with the features and the outputs.

It has a forward pass for training, one for many sets of weights, and one for a single row. Each
earns its place in `demos/measure/twins.py`, and a test holds them equal.
"""

from contextlib import AbstractContextManager
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamvcl._networks.network import Ensemble, OutputGradient
from streamvcl._shared.compiled import compiled
from streamvcl._shared.layout import Block, GradientFactors, Layout, join
from streamvcl._shared.randomness import normal

LINEAR_RANGE = 8.0


def compress(x: np.ndarray) -> np.ndarray:
    """Continue logarithmically past +-8: scalers emit huge values on nearly constant features."""
    if len(x) == 1 and np.vdot(x, x) <= LINEAR_RANGE**2:  # the quickest test of a single row
        return x
    if x.max(initial=0) <= LINEAR_RANGE and x.min(initial=0) >= -LINEAR_RANGE:
        return x
    clipped = x.clip(-LINEAR_RANGE, LINEAR_RANGE)
    return clipped + np.copysign(np.log1p(np.abs(x - clipped)), x)


class Perceptron:
    """Backpropagates by hand, which costs half as much as autograd on small networks."""

    starts_with_product = True

    def __init__(self, hidden: tuple[int, ...] | None) -> None:
        self.hidden = hidden

    def layout(self, x: np.ndarray, outputs: int, before: Layout) -> Layout:
        if before:
            input_norm, hidden = before[0].fan_in, tuple(block.rows for block in before[:-1])
        else:
            input_norm = float(np.square(compress(x)).sum(1).mean()) or x.shape[1]
            by_shape = (64,) if x.shape[1] < 64 else (128,)
            hidden = by_shape if self.hidden is None else self.hidden
        sizes = pairwise([x.shape[1], *hidden, outputs])
        fan_ins = [max(input_norm, 1.0), *hidden]
        return tuple(
            Block(units, 1 + inputs, fan_in)
            for (inputs, units), fan_in in zip(sizes, fan_ins, strict=True)
        )

    def features(self, layout: Layout) -> int:
        return layout[0].columns - 1

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor:
        host = torch.device("cpu")
        weights = [normal(rng, (b.rows, b.columns), host) / b.columns**0.5 for b in layout]
        weights[-1].zero_()  # as for the classes that arrive later
        return join(weights)

    def ensemble(self, weights: list[Tensor], seed: int) -> Ensemble:
        return PerceptronEnsemble(self, weights, seed)

    def inputs(self, x: np.ndarray, device: torch.device) -> Tensor:
        with_ones = torch.empty(len(x), 1 + x.shape[1], dtype=torch.float32, device="cpu")
        cells = with_ones.numpy()  # torch aligns its memory, on which a product's last bits depend
        cells[:, 0], cells[:, 1:] = 1, compress(x)
        return with_ones.to(device)

    def context(self, seed: int) -> AbstractContextManager[object]:
        return torch.inference_mode()

    def outputs(self, weights: list[Tensor], x: Tensor) -> Tensor:
        samples, units, columns = weights[0].shape
        h = (weights[0].reshape(-1, columns) @ x.T).view(samples, units, -1)
        for weight in weights[1:]:
            h = torch.baddbmm(weight[..., :1], weight[..., 1:], h.relu_())
        return h.mT

    def with_hidden(self, weights: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        inputs, outputs = self.forward(weights, x)
        return (inputs[-1][:, 1:] if len(inputs) > 1 else x[:, :0]), outputs

    def gradient(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient, out: list[Tensor]
    ) -> None:
        for (a, g), gradient in zip(
            self._backpropagate(weights, x, output_gradient), out, strict=True
        ):
            torch.mm(g.T, a, out=gradient)

    def gradient_factors(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[tuple[GradientFactors | None, Tensor | None]]:
        return [(each, None) for each in self._backpropagate(weights, x, output_gradient)]

    def forward(self, weights: list[Tensor], x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's inputs, with the 1 that its bias multiplies, and the outputs."""
        inputs = [x]
        for weight in weights[:-1]:
            hidden = functional.linear(inputs[-1], weight).relu_()
            inputs.append(torch.constant_pad_nd(hidden, (1, 0), 1.0))
        return inputs, functional.linear(inputs[-1], weights[-1])

    def _backpropagate(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[GradientFactors]:
        inputs, outputs = self.forward(weights, x)
        gradients = [output_gradient(outputs)]
        for weight, a in zip(weights[:0:-1], inputs[:0:-1], strict=True):
            gradients.append(gradients[-1].mm(weight).mul_(a.sign())[:, 1:])
        return [GradientFactors(a, g) for a, g in zip(inputs, reversed(gradients), strict=True)]


class PerceptronEnsemble(Ensemble):
    """A single row takes compiled loops: torch's overhead would be most of its cost."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._one_row(x)[1][:, None] if len(x) == 1 else super().__call__(x)

    def with_hidden(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._one_row(x) if len(x) == 1 else super().with_hidden(x)

    def _one_row(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each network's last hidden layer and outputs."""
        h = compress(x).copy()
        for layer in self._by_input[:-1]:
            h = _layer(h, layer, 0.0)
        return (h if len(self.weights) > 1 else h[:, :0]), _layer(h, self._by_input[-1], -np.inf)

    @cached_property
    def _by_input(self) -> list[np.ndarray]:
        return [weight.mT.cpu().numpy().copy() for weight in self.weights]


@compiled
def _layer(x: np.ndarray, weights: np.ndarray, floor: float) -> np.ndarray:
    """max(`floor`, [1, x] weights) for each sample. `x` has a line for each, or one for all."""
    samples, inputs, units = weights.shape
    out = np.zeros((samples, units), np.float32)
    for sample in range(samples):
        line = x[sample % len(x)]
        for j in range(inputs):
            value = line[j - 1] if j else np.float32(1)
            if value != 0:  # most of a text's features, and half of the hidden units
                for unit in range(units):
                    out[sample, unit] += value * weights[sample, j, unit]
        for unit in range(units):
            out[sample, unit] = max(out[sample, unit], floor)
    return out
