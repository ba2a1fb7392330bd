"""The base of every settings object, and the types of their fields."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Horizon = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
LogVariance = Annotated[float, Field(ge=-40, le=10)]


class Default(float):
    """A value that nobody chose, and that may be adapted. An equal one that is given may not."""


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __str__(self) -> str:
        return repr(self)  # River prints parameters with str, and pydantic's omits the class


class Extensible(Config):
    """Users subclass it. A checkpoint names their class, and finds it among those defined."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        DEFINED[cls.__module__, cls.__qualname__] = cls

    @property
    def _defaults(self) -> set[str]:
        """The fields that are not stored, since they would come back as given."""
        return {name for name, value in self if isinstance(value, Default)}


# By module and name. A class that is defined again replaces the old one.
DEFINED: dict[tuple[str, str], type[Extensible]] = {}
