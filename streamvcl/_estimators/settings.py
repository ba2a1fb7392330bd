"""An estimator's arguments, checked, with every default resolved."""

import secrets
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from torch import nn

from streamvcl import methods
from streamvcl._online.short_term import MOST_ROWS
from streamvcl._shared.config import Config
from streamvcl._shared.devices import resolve_device
from streamvcl._training.parts.composition import Composition
from streamvcl._training.replay import Policy, RecentChunks, Reservoir
from streamvcl._training.solvers import PaperSolver, Solver

_from_numpy = BeforeValidator(lambda v: v.item() if isinstance(v, np.generic) else v)
Whole = Annotated[int, Field(strict=True, ge=0), _from_numpy]
Count = Annotated[int, Field(strict=True, ge=1), _from_numpy]
Switch = Annotated[bool, Field(strict=True), _from_numpy]
Length = Annotated[float, Field(strict=True, ge=1), _from_numpy]
_from_list = BeforeValidator(lambda v: tuple(v) if isinstance(v, list) else v)
Widths = Annotated[tuple[Count, ...], Field(strict=True), _from_list]


class SettingError(TypeError, ValueError):
    """An argument of the wrong type, or out of range."""


class Settings(Config):
    """A description completes the sentence "... must be"."""

    network: Widths | InstanceOf[nn.Module] | None = Field(
        description="hidden widths from 1 up, such as (100, 100), or a torch.nn.Module"
    )
    method: InstanceOf[methods.Method] = Field(
        description=f"a methods.Method object or one of {', '.join(methods._BY_NAME)}"
    )
    chunk_size: Count | None = Field(description="an integer from 1 up or None")
    replay: Whole | InstanceOf[RecentChunks] = Field(
        description="an integer from 0 up or a streamvcl.RecentChunks"
    )
    solver: InstanceOf[Solver] | InstanceOf[PaperSolver] = Field(
        description="a streamvcl.Solver or PaperSolver"
    )
    samples: Whole | None = Field(description="an integer from 0 up or None")
    short_term: Switch = Field(description="True or False")
    detect_drift: Switch = Field(description="True or False")
    half_life: Length | None = Field(description="None or a number of rows from 1 up")
    device: Any
    seed: Whole = Field(description="an integer from 0 up or None")

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        try:
            return cls(**{name: arguments[name] for name in cls.model_fields})
        except ValidationError as errors:
            error = errors.errors()[0]  # a union has one for each of its members
            name, cause = str(error["loc"][0]), error.get("ctx", {}).get("error")
            wanted = cls.model_fields[name].description
            message = cause or f"{name} must be {wanted}, not {arguments[name]!r}"
            raise SettingError(str(message)) from cause

    @property
    def voters(self) -> int:
        """The part of the replay budget that short-term evidence holds."""
        if isinstance(self.replay, RecentChunks) or not self.short_term:
            return 0
        return min(self.replay // 8, MOST_ROWS)

    @property
    def policy(self) -> Policy | None:
        if isinstance(self.replay, RecentChunks):
            return self.replay
        return Reservoir(rows=self.replay - self.voters) if self.replay else None

    @field_validator("method", mode="before")
    @classmethod
    def _by_name(cls, method: Any) -> Any:
        is_a_name = isinstance(method, str) and method in methods._BY_NAME
        return methods._BY_NAME[method]() if is_a_name else method

    @field_validator("method")
    @classmethod
    def _composes(cls, method: methods.Method) -> methods.Method:
        try:
            parts = method.compose()
        except ValidationError as error:  # or it would pass for a fault of the argument's type
            raise ValueError(f"{method!r}.compose() failed: {error}") from error
        if not isinstance(parts, Composition):
            raise ValueError(f"{method!r}.compose() must return a parts.Composition, not {parts!r}")
        return method

    @field_validator("solver", mode="before")
    @classmethod
    def _fits_the_method(cls, solver: Any, info: ValidationInfo) -> Any:
        if (method := info.data.get("method")) is None:  # it was refused
            return solver
        kinds = method.compose().solvers
        if isinstance(solver, Solver | PaperSolver) and not isinstance(solver, tuple(kinds)):
            raise ValueError(f"solver must be a {kinds[0].__name__} for the method {method!r}")
        return kinds[0]() if solver is None else solver

    @field_validator("device")
    @classmethod
    def _is_there(cls, device: Any) -> Any:
        resolve_device(device)
        return device

    @field_validator("seed", mode="before")
    @classmethod
    def _drawn_if_none(cls, seed: Any) -> Any:
        return secrets.randbits(63) if seed is None else seed
