"""An estimator's arguments, checked, with every default resolved."""

import numbers
import secrets
from collections.abc import Callable, Hashable
from itertools import pairwise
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
from streamvcl._analytic.learner import MOST_WIDTH
from streamvcl._shared.config import Config
from streamvcl._shared.devices import resolve_device
from streamvcl._stream.adapter.base import MOST_ROWS
from streamvcl._variational.parts.composition import Composition
from streamvcl._variational.parts.families import Exact
from streamvcl._variational.replay import USUAL_ROWS, Policy, RecentChunks, Reservoir
from streamvcl._variational.solvers import PaperSolver, Solver

MOST_UNITS, MOST_WEIGHTS = 2**20, 2**30  # in a hidden layer, and between all of them
MOST = {"samples": 10**5, "chunk_size": 10**15, "replay": 10**15, "delay": 10**15}

_from_numpy = BeforeValidator(lambda v: v.item() if isinstance(v, np.generic) else v)
Whole = Annotated[int, Field(strict=True, ge=0), _from_numpy]
Count = Annotated[int, Field(strict=True, ge=1), _from_numpy]
Switch = Annotated[bool, Field(strict=True), _from_numpy]
_from_real = BeforeValidator(lambda v: float(v) if isinstance(v, numbers.Real) else v)
Length = Annotated[float, Field(strict=True, ge=1), _from_real]
_from_list = BeforeValidator(lambda v: tuple(v) if isinstance(v, list) else v)
Widths = Annotated[tuple[Count, ...], Field(strict=True), _from_list]
Names = Annotated[tuple[Hashable, ...], Field(strict=True), _from_list]


class Settings(Config):
    """A description completes the sentence "... must be"."""

    network: Widths | InstanceOf[nn.Module] | None = Field(
        description="hidden widths from 1 up, such as (100, 100), or a torch.nn.Module"
    )
    method: InstanceOf[methods.Method] = Field(
        description=f"an object such as methods.TDVCL(), or one of {', '.join(methods._BY_NAME)}"
    )
    # No argument. It is stored, so that a model goes on with its parts if `compose` is edited.
    composition: InstanceOf[Composition]
    backbone: InstanceOf[nn.Module] | None = Field(description="a torch.nn.Module or None")
    augment: Callable[[Any], Any] | None = Field(description="a callable on batches or None")
    chunk_size: Count | None = Field(description="an integer from 1 up or None")
    replay: Whole | InstanceOf[RecentChunks] | None = Field(
        description="an integer from 0 up, a streamvcl.RecentChunks or None"
    )
    categorical: Names | None = Field(description="a list of feature names or None")
    text: Names | None = Field(description="a list of feature names or None")
    solver: InstanceOf[Solver] | InstanceOf[PaperSolver] = Field(
        description="a streamvcl.Solver or PaperSolver"
    )
    samples: Whole | None = Field(description="an integer from 0 up or None")
    short_term: Switch = Field(description="True or False")
    delay: Whole = Field(description="a number of rows from 0 up")
    detect_drift: Switch = Field(description="True or False")
    half_life: Length | None = Field(description="None or a number of rows from 1 up")
    device: Any
    seed: Whole = Field(description="an integer from 0 up or None")

    @classmethod
    def of(cls, arguments: dict[str, Any], solver: Solver | None = None) -> Self:
        """`solver` is the default, for a method that a `Solver` can fit."""
        try:
            return cls.model_validate({"composition": None} | arguments, context=solver)
        except ValidationError as errors:
            error = errors.errors()[0]  # a union has one for each of its members
            name, cause = str(error["loc"][0]), error.get("ctx", {}).get("error")
            wanted = cls.model_fields[name].description
            message = cause or f"{name} must be {wanted}, not {arguments[name]!r}"
            raise ValueError(str(message)) from cause

    def changed(self, names: list[str], new: Self) -> Self:
        """With these settings of `new`, if what has been learned can go on under them."""
        fixed = {"network", "backbone", "method", "classes", "categorical", "text"}
        if self.is_exact:
            fixed.add("seed")  # it draws the features
        if isinstance(self.replay, RecentChunks) or isinstance(new.replay, RecentChunks):
            fixed.add("replay")
        if refused := sorted(fixed.intersection(names)):
            raise ValueError(
                f"what was learned cannot be carried over to this {refused[0]}: "
                "clone without include_attributes"
            )
        return self.model_copy(update={name: getattr(new, name) for name in names})

    @property
    def is_exact(self) -> bool:
        return isinstance(self.composition.family, Exact)

    @property
    def _budget(self) -> int:
        """The rows that the reservoir, the adapter and the pool share, before any growth."""
        if isinstance(self.replay, RecentChunks):
            return 0
        return USUAL_ROWS if self.replay is None else self.replay

    @property
    def adapter_rows(self) -> int:
        """The part of the replay budget that the short-term adapter holds."""
        return min(self._budget // 8, MOST_ROWS) if self.short_term else 0

    @property
    def pool_rows(self) -> int:
        """The most of it that the model pool may hold."""
        return (self._budget - self.adapter_rows) // 2

    @property
    def policy(self) -> Policy | None:
        if isinstance(self.replay, RecentChunks):
            return self.replay
        rows = self._budget - self.adapter_rows
        return Reservoir(rows=rows, grows=self.replay is None) if rows else None

    @field_validator("network")
    @classmethod
    def _can_be_held(cls, network: Any) -> Any:
        widths = network if isinstance(network, tuple) else ()
        weights = sum(a * b for a, b in pairwise(widths))
        if max(widths, default=0) > MOST_UNITS or weights > MOST_WEIGHTS:
            raise ValueError(
                f"network {network} is too large: the limits are {MOST_UNITS:,} units in a layer, "
                f"and {MOST_WEIGHTS:,} weights between the hidden layers"
            )
        return network

    @field_validator(*MOST)
    @classmethod
    def _is_within_reason(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, int) and value > (most := MOST[str(info.field_name)]):
            raise ValueError(f"{info.field_name} must be at most {most:,}, not {value:,}")
        return value

    @field_validator("method", mode="before")
    @classmethod
    def _by_name(cls, method: Any) -> Any:
        is_a_name = isinstance(method, str) and method in methods._BY_NAME
        return methods._BY_NAME[method]() if is_a_name else method

    @field_validator("composition", mode="before")
    @classmethod
    def _of_the_method(cls, stored: Any, info: ValidationInfo) -> Any:
        if stored or (method := info.data.get("method")) is None:  # None if it was refused
            return stored
        try:
            composition = method.compose()
        except (ValueError, AssertionError, NotImplementedError) as error:
            raise ValueError(f"method {method!r} failed to compose its parts: {error}") from error
        if not isinstance(composition, Composition):
            raise ValueError(f"compose() must return a parts.Composition, not {composition!r}")
        return composition

    @field_validator("composition")
    @classmethod
    def _fits_the_network(cls, composition: Composition, info: ValidationInfo) -> Composition:
        network = info.data.get("network")
        is_a_width = isinstance(network, tuple) and len(network) == 1 and network[0] <= MOST_WIDTH
        if isinstance(composition.family, Exact) and not (network is None or is_a_width):
            raise ValueError(
                f"network must be None or one width up to {MOST_WIDTH:,}, such as (2048,), for "
                f"{info.data['method']!r}, which has one random layer. Pass a module as backbone"
            )
        return composition

    @field_validator("solver", mode="before")
    @classmethod
    def _fits_the_parts(cls, solver: Any, info: ValidationInfo) -> Any:
        if (composition := info.data.get("composition")) is None:
            return solver
        kinds = tuple(composition.solvers)
        if isinstance(solver, Solver | PaperSolver) and not isinstance(solver, kinds):
            raise ValueError(
                f"solver must be a {kinds[0].__name__} for {info.data['method']!r}: Solver finds "
                "variances in closed form, and PaperSolver by steps, one for each weight or unit"
            )
        default = info.context if isinstance(info.context, kinds) else kinds[0]()
        return default if solver is None else solver

    @field_validator("categorical", "text")
    @classmethod
    def _needs_the_built_in_network(cls, names: Any, info: ValidationInfo) -> Any:
        if names and isinstance(info.data.get("network"), nn.Module):
            raise ValueError(
                f"{info.field_name} needs the built-in network: a module reads rows as given"
            )
        if both := [name for name in names or () if name in (info.data.get("categorical") or ())]:
            raise ValueError(f"{both[0]!r} is in both categorical and text")
        return names

    @field_validator("augment")
    @classmethod
    def _needs_rows_and_steps(cls, augment: Any, info: ValidationInfo) -> Any:
        family = getattr(info.data.get("composition"), "family", None)
        if augment is not None and (
            info.data.get("backbone") is not None or isinstance(family, Exact)
        ):
            raise ValueError(
                "augment cannot go with a backbone or the analytic method, which read each row "
                "once: augment the rows beforehand, or pass the whole module as network"
            )
        return augment

    @field_validator("device")
    @classmethod
    def _is_there(cls, device: Any) -> Any:
        resolve_device(device)
        return device

    @field_validator("seed", mode="before")
    @classmethod
    def _drawn_if_none(cls, seed: Any) -> Any:
        return secrets.randbits(63) if seed is None else seed
