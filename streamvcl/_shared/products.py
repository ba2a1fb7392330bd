"""The matrix products that take most of an update's time."""

import torch
from torch import Tensor

FEWEST_MULTIPLICATIONS = 2**22  # below this, oneDNN's overhead is as large as its gain
HAS_WIDE_KERNELS = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, without a gradient. On AMD's AVX-512, oneDNN has twice the rate of torch's MKL."""
    is_large = a.numel() * b.shape[-1] >= FEWEST_MULTIPLICATIONS and a.ndim == b.ndim == 2
    if is_large and HAS_WIDE_KERNELS and a.is_cpu and not (a.is_sparse or b.is_sparse):
        result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return result
    return a @ b
