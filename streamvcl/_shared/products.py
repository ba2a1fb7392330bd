"""The matrix products that take most of an update's time.

oneDNN keeps a megabyte for each shape that it meets, so shapes that keep changing stay with torch.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from streamvcl._shared.layout import Layout

Product = Callable[[Tensor, Tensor], Tensor]

FEWEST_MULTIPLICATIONS = 2**22  # below this, oneDNN's overhead is as large as its gain
HAS_WIDE_KERNELS = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. On AMD's AVX-512, oneDNN has twice the rate of MKL, which torch would use."""
    is_large = a.numel() * b.shape[-1] >= FEWEST_MULTIPLICATIONS
    if (
        is_large
        and HAS_WIDE_KERNELS
        and torch.backends.mkldnn.enabled
        and _is_plain(a)
        and _is_plain(b)
    ):
        result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return result
    return a @ b


def product_for(rows: int) -> Product:
    """For batches of any length, of which only the round ones recur."""
    return torch.matmul if rows % 32 else product


def products_for(layout: Layout) -> list[Product]:
    """For each block. A sparse one grows with the vocabulary, and the last with the classes."""
    earlier = (torch.matmul if block.is_sparse else product for block in layout[:-1])
    return [*earlier, torch.matmul]


def _is_plain(matrix: Tensor) -> bool:
    return matrix.ndim == 2 and matrix.is_cpu and not (matrix.is_sparse or matrix.requires_grad)
