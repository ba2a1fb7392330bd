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
from streamvcl._shared.layout import Block, GradientFactors, Layout, join
from streamvcl._shared.randomness import normal

LINEAR_RANGE = 8.0


def compress(x: np.ndarray) -> np.ndarray:
    """Continue logarithmically past +-8: scalers emit huge values on nearly constant features."""
    if x.ndim == 1 and np.vdot(x, x) <= LINEAR_RANGE**2:  # the quickest test of a single row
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
    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._one_row(x[0]) if len(x) == 1 else super().__call__(x)

    @cached_property
    def _one_row(self) -> "OneRow":
        return OneRow(self.weights)


class OneRow:
    """`Perceptron.outputs` for one row, in NumPy: torch's overhead would be most of its cost."""

    def __init__(self, weights: list[Tensor]) -> None:
        first, *later = (weight.cpu().numpy() for weight in weights)
        self.samples = len(first)
        by_feature = np.ascontiguousarray(first.reshape(-1, first.shape[2]).T)
        self.bias, self.weights = by_feature[0], by_feature[1:]
        self.later = [(w[:, None, :, 0].copy(), np.ascontiguousarray(w[..., 1:]).mT) for w in later]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x, bias, weights = compress(x), self.bias, self.weights
        if len(x) > 256 and len(used := np.flatnonzero(x)) < len(x) / 4:  # text, or one-hot codes
            x, weights = x[used], weights[used]
        h = (x.dot(weights) + bias).reshape(self.samples, 1, -1)
        for bias, weights in self.later:
            h = np.maximum(h, 0) @ weights + bias
        return h
