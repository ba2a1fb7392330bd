"""The part of format 1's migration that needs objects, and not only plain values."""

import torch
from torch import Tensor

from streamvcl._variational.networks.modules.examination import Examination
from streamvcl._variational.networks.modules.network import ModuleNetwork


def restore_module(
    network: ModuleNetwork, state: dict[str, Tensor], row_shape: tuple[int, ...] | None
) -> None:
    """It kept the names of wrappers, and had no module spec. It goes on as it has learned."""
    names = [*network.module.state_dict()]
    if [*map(_unwrapped, names)] == [*map(_unwrapped, state)]:
        state = dict(zip(names, state.values(), strict=True))
    network.restore(state, None)
    if row_shape:
        with network.runner.alone():
            row = torch.zeros(row_shape, device=network.device)
            spec = Examination(network.runner, row).unchecked_spec()
        network.adopt(spec)


def _unwrapped(name: str) -> list[str]:
    return [part for part in name.split(".") if part not in ("_orig_mod", "module")]
