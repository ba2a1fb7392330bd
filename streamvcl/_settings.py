"""The constructor's arguments, checked, with every default resolved."""

import numbers
import secrets
from math import inf
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from streamvcl import methods
from streamvcl._replay import Policy, RecentChunks, Reservoir
from streamvcl._short_term import MOST_ROWS
from streamvcl._solver import PaperSolver, Solver


class Settings(NamedTuple):
    hidden: tuple[int, ...] | None  # None for a module, or if the first chunk's width decides
    method: methods.Method
    solver: Solver | PaperSolver
    replay: Policy | None
    voters: int  # the part of the replay budget that short-term evidence holds
    chunk_size: int | None
    samples: int | None
    short_term: bool
    detect_drift: bool
    half_life: float | None
    seed: int


def resolve(arguments: Any) -> Settings:
    """Read the estimator's arguments from its attributes."""
    method, replay = methods._resolve(arguments.method), arguments.replay
    short_term, voters = _switch("short_term", arguments.short_term), 0
    if not isinstance(replay, RecentChunks):
        rows = _whole("replay", replay, 0, " or a streamvcl.RecentChunks")
        voters = min(rows // 8, MOST_ROWS) if short_term else 0
        replay = Reservoir(rows=rows - voters) if rows else None
    seed = _optional_whole("seed", arguments.seed, 0)
    return Settings(
        hidden=_hidden(arguments.network),
        method=method,
        solver=_solver(arguments.solver, method),
        replay=replay,
        voters=voters,
        chunk_size=_optional_whole("chunk_size", arguments.chunk_size, 1),
        samples=_optional_whole("samples", arguments.samples, 0),
        short_term=short_term,
        detect_drift=_switch("detect_drift", arguments.detect_drift),
        half_life=_half_life(arguments.half_life),
        seed=secrets.randbits(63) if seed is None else seed,
    )


def _solver(solver: Any, method: methods.Method) -> Solver | PaperSolver:
    recipe = method._recipe()
    if solver is None:
        return PaperSolver() if recipe.steps_on_variances else Solver()
    if not isinstance(solver, Solver | PaperSolver):
        raise TypeError(f"solver must be a streamvcl.Solver or PaperSolver, not {solver!r}")
    if recipe.steps_on_variances and isinstance(solver, Solver):
        raise ValueError(
            f"{method.name} learns its variances by steps: solver must be a PaperSolver"
        )
    if recipe.factored and isinstance(solver, PaperSolver):
        raise ValueError(f"{method.name} has no variance per weight: solver must be a Solver")
    return solver


def _hidden(network: Any) -> tuple[int, ...] | None:
    if network is None or isinstance(network, nn.Module):
        return None
    if not isinstance(network, tuple | list):
        raise TypeError(
            f"network must be hidden widths, such as (100, 100), or a torch.nn.Module, "
            f"not {network!r}"
        )
    return tuple(_whole("each width in network", width, 1) for width in network)


def _half_life(value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not 1 <= float(value) < inf:
        raise ValueError(f"half_life must be None or a number of rows from 1 up, not {value!r}")
    return float(value)


def _whole(name: str, value: Any, least: int, alternative: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer from {least} up{alternative}, not {value!r}")
    return int(value)


def _optional_whole(name: str, value: Any, least: int) -> int | None:
    return None if value is None else _whole(name, value, least, " or None")


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)
