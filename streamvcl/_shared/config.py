"""The base of every settings object, and the types of their fields."""

from typing import Annotated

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
