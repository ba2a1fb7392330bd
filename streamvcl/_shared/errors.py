"""Errors and warnings that one package raises and another reads."""

from collections.abc import Hashable, Mapping
from enum import Enum


class DivergedError(ArithmeticError):
    """No finite posterior was found that fits as well as the last one."""


class Remedy(Enum):
    """As it is put to a Python program. The command line has its own words."""

    CATEGORICAL = "If its values are categories, start a new model with it in categorical="
    MISSING = "Pass None for a missing value"
    CLIP = "Clip it, or pass None for a missing value"
    PLAIN_VALUE = "Pass a number, a string, a date or a time"
    DROP_ROW = "Parse it, or drop its row"
    CLASSIFIER = "For labels there is ContinualClassifier"
    REGRESSOR = "A count or a continuous target needs a regressor, ContinualRegressor"
    CLASSES = "If they are classes, declare classes="


class InputProblem(Exception):
    """What is wrong with a user's value, and what to do. A target has no `column`."""

    def __init__(
        self, problem: str, *remedies: Remedy, column: Hashable = None, value: object = None
    ) -> None:
        super().__init__(problem, *remedies)
        self.problem, self.remedies, self.column, self.value = problem, remedies, column, value

    def worded(self, words: Mapping[Remedy, str]) -> str:
        """With these words for the remedies. One that has none is left out."""
        return ". ".join([self.problem, *(words[each] for each in self.remedies if each in words)])

    def __str__(self) -> str:
        return self.worded({each: each.value for each in self.remedies})


class InputError(InputProblem, ValueError):
    """Its rows are refused."""


class InputWarning(InputProblem, UserWarning):
    """Its rows are learned."""
