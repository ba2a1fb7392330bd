"""The built-in network: a ReLU perceptron that grows with the features and the outputs.

It has a forward pass for training, one for many sets of weights, and one for a few rows. Each
earns its place in `demos/measure/twins.py`, and a test holds them equal.
"""

import math
from bisect import bisect
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Self, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from streamvcl._shared.bags import Bags
from streamvcl._shared.compiled import compiled
from streamvcl._shared.devices import without_autocast
from streamvcl._shared.layout import Block, GradientFactors, InputSummary, Layout, join
from streamvcl._shared.matrices import Lines, Matrix, Sparse, lines
from streamvcl._shared.randomness import normal
from streamvcl._variational.networks.network import Ensemble, OutputGradient

LINEAR_RANGE = 8.0
# A posterior stiffens with every row, and new units are free. So on wide rows the width follows the
# root of their number, as a sieve's does. Narrow ones gain nothing by it.
DOUBLINGS = (100_000, 400_000)  # rows. Later units would disturb more old tasks
FEW_PRODUCTS = 2**19
SPARSE_LEEWAY = 4  # on the prior's variance: a word comes seldom, and may decide a row alone


@compiled
def compress(x: np.ndarray) -> np.ndarray:
    """Continue logarithmically past +-8: an input may be far beyond its usual size.

    It takes float32 rows, and makes a copy in which missing values are 0.
    """
    out = np.empty(x.shape, np.float32)
    for i in range(len(x)):
        unusual = 0
        for j in range(x.shape[1]):
            out[i, j] = x[i, j]
            unusual += not abs(x[i, j]) <= LINEAR_RANGE
        for j in range(x.shape[1] if unusual else 0):
            if abs(x[i, j]) > LINEAR_RANGE:
                size = LINEAR_RANGE + math.log1p(min(abs(x[i, j]), 1e38) - LINEAR_RANGE)
                out[i, j] = math.copysign(size, x[i, j])
            elif math.isnan(x[i, j]):
                out[i, j] = 0
    return out


class Compress(nn.Module):
    """`compress`, for export."""

    def forward(self, x: Tensor) -> Tensor:
        near = x.clamp(-LINEAR_RANGE, LINEAR_RANGE)
        return near + (x - near).abs().log1p() * x.sign()


class Perceptron:
    """Backpropagates by hand, which costs half as much as autograd on small networks."""

    starts_with_product = True
    features = None
    minds_scale = False
    own_classes = 0
    buffers = ()

    def __init__(self, hidden: tuple[int, ...] | None, depth: int = 1) -> None:
        """Without `hidden` widths, there are `depth` layers of a width that suits the inputs."""
        self.hidden, self.depth = hidden, depth

    def hidden_units(self, layout: Layout) -> int:
        return layout[-2].rows if len(layout) > 1 else 0

    def layout(self, inputs: InputSummary, outputs: int, before: Layout, rows: float = 0) -> Layout:
        hidden = self.hidden
        if hidden is None:
            units = 128 * 2 ** bisect(DOUBLINGS, rows) if inputs.is_wide else 64
            hidden = (max(units, before[0].rows if before else 0),)
            hidden += (64,) * (self.depth - 1)
        sizes = pairwise([inputs.width, *hidden, outputs])
        norm = inputs.squared_norm / (SPARSE_LEEWAY if inputs.is_sparse else 1)
        fan_ins = [max(norm, 1.0), *hidden]
        first, *later = (
            Block(units, 1 + columns, fan_in)
            for (columns, units), fan_in in zip(sizes, fan_ins, strict=True)
        )
        return first._replace(is_sparse=inputs.is_sparse), *later

    def first_weights(self, layout: Layout, rng: np.random.Generator) -> Tensor:
        host = torch.device("cpu")
        weights = [normal(rng, (b.rows, b.columns), host) / b.columns**0.5 for b in layout]
        weights[-1].zero_()  # as for the classes that arrive later
        return join(weights)

    def holding(self, buffers: Sequence[Tensor]) -> Self:
        return self

    def gather(self, weights: list[Tensor], x: Matrix, seen: int) -> None:
        pass

    def ensemble(self, weights: list[Tensor], seed: int) -> Ensemble:
        return PerceptronEnsemble(self, weights, seed)

    def inputs(self, x: Matrix, device: torch.device) -> Tensor:
        if isinstance(x, Sparse):
            return cast(Tensor, Bags(_sparse_inputs(x), device))
        with_ones = torch.empty(len(x), 1 + x.shape[1], dtype=torch.float32, device="cpu")
        cells = with_ones.numpy()  # torch aligns its memory, on which a product's last bits depend
        cells[:, 0], cells[:, 1:] = 1, compress(x)
        return with_ones.to(device)

    @contextmanager
    def context(self, seed: int) -> Iterator[None]:
        with torch.inference_mode(), without_autocast():
            yield

    def outputs(self, weights: list[Tensor], x: Tensor) -> Tensor:
        samples, units, columns = weights[0].shape
        first = weights[0].reshape(-1, columns)
        h = ((x @ first.T).T if isinstance(x, Bags) else first @ x.T).view(samples, units, -1)
        for weight in weights[1:]:
            h = torch.baddbmm(weight[..., :1], weight[..., 1:], h.relu_())
        return h.mT

    def with_hidden(self, weights: list[Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
        inputs, outputs = self.forward(weights, x)
        return (inputs[-1][:, 1:] if len(inputs) > 1 else outputs[:, :0]), outputs

    def gradient(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient, out: list[Tensor]
    ) -> None:
        factors = self._backpropagate(weights, x, output_gradient)
        for (a, g), gradient in zip(factors, out, strict=True):
            gradient.copy_((a.T @ g).T if isinstance(a, Bags) else g.T @ a)

    def gradient_factors(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[tuple[GradientFactors | None, Tensor | None]]:
        return [(each, None) for each in self._backpropagate(weights, x, output_gradient)]

    def named(self, weights: Sequence[Tensor]) -> dict[str, Tensor]:
        return {
            f"linear{i}.{name}": piece.contiguous()
            for i, block in enumerate(weights)
            for name, piece in (("weight", block[:, 1:]), ("bias", block[:, 0]))
        }

    def exported(self, weights: Sequence[Tensor]) -> nn.Module:
        layers = OrderedDict[str, nn.Module]()
        for i, (units, columns) in enumerate(block.shape for block in weights):
            layers[f"linear{i}"] = nn.utils.skip_init(
                nn.Linear, columns - 1, units, dtype=torch.float32
            )
            layers[f"relu{i}"] = nn.ReLU()
        layers.popitem()
        module = nn.Sequential(layers)
        module.load_state_dict(self.named(weights))
        return module

    def forward(self, weights: list[Tensor], x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each layer's inputs, with the 1 that its bias multiplies, and the outputs."""
        inputs = [x]
        for weight in weights[:-1]:
            hidden = (inputs[-1] @ weight.T).relu_()
            inputs.append(torch.constant_pad_nd(hidden, (1, 0), 1.0))
        return inputs, inputs[-1] @ weights[-1].T

    def _backpropagate(
        self, weights: list[Tensor], x: Tensor, output_gradient: OutputGradient
    ) -> list[GradientFactors]:
        inputs, outputs = self.forward(weights, x)
        gradients = [output_gradient(outputs)]
        for weight, a in zip(weights[:0:-1], inputs[:0:-1], strict=True):
            gradients.append(gradients[-1].mm(weight).mul_(a.sign())[:, 1:])
        return [GradientFactors(a, g) for a, g in zip(inputs, reversed(gradients), strict=True)]


def _sparse_inputs(x: Sparse) -> csr_array:
    firsts = x.starts[:-1]
    columns = np.insert(x.columns + 1, firsts, 0)
    values = np.insert(compress(x.values[None])[0], firsts, 1)
    return csr_array((values, columns, x.starts + np.arange(len(x) + 1)), (len(x), 1 + x.width))


class PerceptronEnsemble(Ensemble):
    """A few rows take compiled loops, since torch's overhead would be most of their cost. So do
    sparse ones."""

    def __call__(self, x: Matrix) -> np.ndarray:
        if len(x) > self._few and not isinstance(x, Sparse):
            return super().__call__(x)
        return _forward(lines(x, np.float32), *self._packed)[1]

    def with_hidden(self, x: Matrix, singly: int = 0) -> tuple[np.ndarray, np.ndarray]:
        if len(x) - singly > self._few and not isinstance(x, Sparse):
            return super().with_hidden(x, singly)
        hidden, outputs = _forward(lines(x, np.float32), *self._packed)
        return hidden, outputs[0]

    @cached_property
    def _few(self) -> int:
        return max(FEW_PRODUCTS // sum(block.numel() for block in self.weights), 1)

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first layer by input, each sample's later layers in one line, and their widths."""
        first, *later = (block.cpu().numpy() for block in self.weights)
        samples, inputs = len(self.weights[-1]), first.shape[2]
        rest = [np.zeros((samples, 0), first.dtype), *(b.reshape(samples, -1) for b in later)]
        widths = np.array([block.shape[1] for block in self.weights])
        return first.reshape(-1, inputs).T.copy(), np.concatenate(rest, 1), widths


@compiled
def _forward(
    x: Lines,
    first: np.ndarray,
    later: np.ndarray,
    widths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's last hidden layer in the first network, and samples by rows by outputs."""
    starts, columns, values, is_sparse = x[0], x[1], compress(x[2]), len(x[0]) > 0
    rows, samples, layers = len(starts) - 1 if is_sparse else len(values), len(later), len(widths)
    hidden = np.empty((rows, widths[-2] if layers > 1 else 0), np.float32)
    outputs = np.empty((samples, rows, widths[-1]), np.float32)
    sums, h = np.empty(first.shape[1], np.float32), np.empty((layers, max(widths)), np.float32)
    for i in range(rows):
        for unit in range(len(sums)):
            sums[unit] = first[0, unit]
        row, start, end = (0, starts[i], starts[i + 1]) if is_sparse else (i, 0, values.shape[1])
        for place in range(start, end):
            j, value = columns[place] if is_sparse else place, values[row, place]
            if value != 0:
                for unit in range(len(sums)):
                    sums[unit] += value * first[1 + j, unit]
        for sample in range(samples):
            own, at = sums[sample * widths[0] % len(sums) :], 0  # or they share a first layer
            for unit in range(widths[0]):
                h[0, unit] = own[unit]
            for layer in range(1, layers):
                inputs = widths[layer - 1]
                for j in range(inputs):
                    h[layer - 1, j] = max(h[layer - 1, j], np.float32(0))
                for unit in range(widths[layer]):
                    total, line = later[sample, at], later[sample, at + 1 :]
                    for j in range(inputs):
                        total += h[layer - 1, j] * line[j]
                    h[layer, unit], at = total, at + 1 + inputs
            for unit in range(widths[-1]):
                outputs[sample, i, unit] = h[layers - 1, unit]
            for unit in range(0 if sample else hidden.shape[1]):
                hidden[i, unit] = h[layers - 2, unit]
    return hidden, outputs
