"""The constructor's arguments, checked, with every default resolved."""

import numbers
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from streamvcl import methods
from streamvcl._replay import Policy, RecentChunks, Reservoir
from streamvcl._solver import Solver

DEFAULT_HIDDEN = (128,)


class Settings(NamedTuple):
    hidden: tuple[int, ...] | None  # None for a user's module
    method: methods.Method
    solver: Solver
    replay: Policy | None
    chunk_size: int | None
    samples: int
    seed: int


def resolve(
    *, network: Any, method: Any, solver: Any, replay: Any, chunk_size: Any, samples: Any, seed: Any
) -> Settings:
    if not isinstance(solver, Solver | None):
        raise TypeError(f"solver must be a streamvcl.Solver, not {solver!r}")
    if not isinstance(replay, RecentChunks):
        rows = _whole("replay", replay, 0, " or a streamvcl.RecentChunks")
        replay = Reservoir(rows=rows) if rows else None
    return Settings(
        hidden=_hidden(network),
        method=methods._resolve(method),
        solver=solver or Solver(),
        replay=replay,
        chunk_size=None if chunk_size is None else _whole("chunk_size", chunk_size, 1),
        samples=_whole("samples", samples, 0),
        seed=int(np.random.default_rng().integers(2**63))
        if seed is None
        else _whole("seed", seed, 0),
    )


def resolve_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device {device!r} is not available here; 'auto' falls back to the CPU")
    return resolved


def _hidden(network: Any) -> tuple[int, ...] | None:
    if isinstance(network, nn.Module):
        return None
    if network is None:
        return DEFAULT_HIDDEN
    if not isinstance(network, tuple | list):
        raise TypeError(
            f"network must be hidden widths, such as (100, 100), or a torch.nn.Module, "
            f"not {network!r}"
        )
    return tuple(_whole("each width in network", width, 1) for width in network)


def _whole(name: str, value: Any, least: int, alternative: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer from {least} up{alternative}, not {value!r}")
    return int(value)
