"""Copies of a user's module, for the kinds that `deepcopy` and `pickle` refuse."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

HOST = torch.device("cpu")


def private_copy(module: nn.Module, device: torch.device) -> nn.Module:
    """On `device`, and without the wrappers that compile it or spread it over devices."""
    copied: dict[int, Any] = {}
    with torch.inference_mode(False):
        for layer in module.modules():
            for value in vars(layer).values():  # `to` does not move these, and some have a graph
                for item in value if isinstance(value, list) else [value]:
                    if type(item) is Tensor:
                        copied[id(item)] = item.detach().to(device, copy=True)
        for layer in reversed([*module.modules()]):
            if (inner := _wrapped(layer)) is not None:
                copied[id(layer)] = copy.deepcopy(inner, copied)
        return copy.deepcopy(module, copied).to(device)


class Copyable:
    """Stands for a module in `deepcopy`, and turns into a private copy of it on the host."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Module:
        return private_copy(self.module, HOST)


def packed(module: nn.Module) -> nn.Module:
    """A copy that can be pickled, and opened without a GPU. It works again once `unpacked`."""
    twin = private_copy(module, HOST)
    for layer in filter(parametrize.is_parametrized, twin.modules()):
        layer.__class__ = parametrize.type_before_parametrizations(layer)
        layer._load_state_dict_pre_hooks.clear()  # `weight_norm` adds a local function
    return twin


def unpacked(module: nn.Module | None) -> nn.Module | None:
    layers = [] if module is None else [*module.modules()]
    for layer in filter(parametrize.is_parametrized, layers):
        kept: Any = layer.parametrizations
        if not all(hasattr(type(layer), name) for name in kept):
            del layer.parametrizations
            for name in kept:  # registering makes the layer's class; what is registered is replaced
                layer.register_buffer(name, torch.zeros((), device=HOST))
                parametrize.register_parametrization(layer, name, nn.Identity())
            layer.parametrizations = kept
    return module


def _wrapped(layer: nn.Module) -> nn.Module | None:
    if isinstance(layer, nn.DataParallel | nn.parallel.DistributedDataParallel):
        inner: nn.Module = layer.module
        return inner
    return dict(layer.named_children()).get("_orig_mod")  # from `torch.compile`
