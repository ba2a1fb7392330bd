"""Where the pickles of released formats look for their classes.

Public classes pickle under their public paths, so only a move of a private one adds a line.
"""

import pkgutil
import sys
from types import ModuleType
from typing import Any

PUBLIC = """
    _classifier _pipelines _predictive _replay _solver _sweep _shards
    _networks.likelihoods _training.replay _training.solvers
"""
PARTS = "composition families penalties rehearsal step_rules"

# Each old module's new one.
MODULES = {
    **dict.fromkeys(PUBLIC.split(), "streamvcl"),
    **{f"_training.parts.{name}": f"streamvcl._variational.parts.{name}" for name in PARTS.split()},
    "_scores": "streamvcl._storage.old_evaluation",
    "_alexnets": "streamvcl._benchmarks.convnets",
    "_commands.paper.convnets": "streamvcl._benchmarks.convnets",
    "_coordinates.exported": "streamvcl._features.encoders.exported",
    "_networks.perceptron": "streamvcl._variational.networks.perceptron",
}
RENAMED = {"Features": "ExportedEncoder", "Evaluation": "OldEvaluation"}


class Moved(ModuleType):
    """It imports the new one when a name is looked up."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools ask every module for these
            raise AttributeError(name)
        new = MODULES[self.__name__.removeprefix("streamvcl.")]
        return pkgutil.resolve_name(f"{new}:{RENAMED.get(name, name)}")


sys.modules.update({f"streamvcl.{old}": Moved(f"streamvcl.{old}") for old in MODULES})
