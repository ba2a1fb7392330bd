"""The `Evaluation` that format 1 pickled."""

from typing import Any

from streamvcl._evaluation.results import Evaluation


class OldEvaluation(Evaluation):
    """It lacks the figures of a regressor, and becomes an `Evaluation` as it is unpickled."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        object.__setattr__(self, "__class__", Evaluation)
        self.__setstate__(state | {"__dict__": vars(self.model_construct(**state["__dict__"]))})
