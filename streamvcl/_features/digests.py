"""Digests of a backbone's weights, by which a checkpoint knows it again."""

import hashlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


def of_weights(module: nn.Module) -> str:
    """Hugging Face's pooler is left out: it is not read, and may be drawn anew at each load."""
    is_pooled_here = type(module).__module__.startswith(("transformers.", "sentence_transformers."))
    return _digest(
        tensor
        for name, value in module.state_dict().items()
        if not (is_pooled_here and "pooler" in name.split("."))
        for tensor in _tensors(value)
    )


def of_format_2(module: nn.Module) -> str:
    """What such a checkpoint holds. It has the pooler, and lacks packed weights."""
    return _digest(value for value in module.state_dict().values() if isinstance(value, Tensor))


def _tensors(value: Any) -> list[Tensor]:
    """A quantized layer packs its weights in a tuple, or in an object of torch's."""
    if isinstance(value, torch.ScriptObject):
        value = value.__getstate__()
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _digest(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        plain = tensor.dequantize() if tensor.is_quantized else tensor
        digest.update(plain.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
