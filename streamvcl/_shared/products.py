"""The matrix products that take most of an update's time."""

from collections.abc import Callable

import torch
from torch import Tensor

FEWEST_MULTIPLICATIONS = 2**22  # below this, oneDNN's overhead is as large as its gain
HAS_WIDE_KERNELS = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. On AMD's AVX-512, oneDNN has twice the rate of MKL, which torch would use."""
    is_large = a.numel() * b.shape[-1] >= FEWEST_MULTIPLICATIONS
    if is_large and HAS_WIDE_KERNELS and _is_plain(a) and _is_plain(b):
        result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return result
    return a @ b


def product_for(rows: int) -> Callable[[Tensor, Tensor], Tensor]:
    """For batches of any length. oneDNN keeps memory for each shape, so it gets only round ones."""
    return torch.matmul if rows % 32 else product


def _is_plain(matrix: Tensor) -> bool:
    return matrix.ndim == 2 and matrix.is_cpu and not (matrix.is_sparse or matrix.requires_grad)
