"""How a network's weights lie in one flat vector."""

from typing import NamedTuple

import torch
from torch import Tensor

PRIOR_VARIANCE = 0.25  # by default, over the fan-in


class Block(NamedTuple):
    """A matrix of weights. In a layer, each row feeds one output and the bias comes first."""

    rows: int
    columns: int
    fan_in: float  # the squared norm expected of an input; sets the scale of the default prior
    is_layer: bool = True
    biases: int = 1  # columns
    is_sparse: bool = False  # its inputs are


Layout = tuple[Block, ...]


class InputSummary(NamedTuple):
    """What a network that grows must know of its inputs."""

    width: int
    squared_norm: float = 1.0  # of a usual row
    is_sparse: bool = False
    is_wide: bool = False  # rows have many features each, as images do


class GradientFactors(NamedTuple):
    """A layer's inputs a and output gradients g, a line per use. Its gradient is g^T a."""

    inputs: Tensor
    gradients: Tensor


def size(layout: Layout) -> int:
    return sum(block.rows * block.columns for block in layout)


def split(flat: Tensor, layout: Layout) -> list[Tensor]:
    """View the last dimension of `flat` as one matrix per block."""
    parts = flat.split_with_sizes([block.rows * block.columns for block in layout], -1)
    lead = flat.shape[:-1]
    return [p.view(*lead, b.rows, b.columns) for p, b in zip(parts, layout, strict=True)]


def join(matrices: list[Tensor]) -> Tensor:
    return torch.cat([matrix.flatten(-2) for matrix in matrices], -1)


def padded(flat: Tensor, before: Layout, after: Layout) -> Tensor:
    """With zeros for the new weights."""
    blocks = zip(split(flat, before), after, strict=True)
    return join([pad(matrix, block.rows, block.columns) for matrix, block in blocks])


def pad(tensor: Tensor, *shape: int) -> Tensor:
    """Append zeros along each dimension, up to `shape`."""
    if tensor.shape == shape:
        return tensor
    padded = tensor.new_zeros(shape)
    padded[tuple(map(slice, tensor.shape))] = tensor
    return padded
