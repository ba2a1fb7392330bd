"""Pickles name the module that a class was in. Each such module of a release stays importable."""

import importlib
import sys
from types import ModuleType
from typing import Any

MOVED = {
    "_alexnets": "_commands.paper.convnets",
    "_classifier": "_estimators.classifier",
    "_pipelines": "_estimators.pipelines",
    "_predictive": "_networks.likelihoods",
    "_replay": "_training.replay",
    "_scores": "_evaluation.results",
    "_solver": "_training.solvers",
    "_sweep": "_evaluation.sweep",
}


class Moved(ModuleType):
    """It imports the new one when a name is looked up."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools ask every module for these
            raise AttributeError(name)
        new = MOVED[self.__name__.removeprefix("streamvcl.")]
        return getattr(importlib.import_module(f"streamvcl.{new}"), name)


sys.modules.update({f"streamvcl.{old}": Moved(f"streamvcl.{old}") for old in MOVED})
