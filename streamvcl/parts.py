"""The parts that methods are composed of, for use in `Method.compose`.

Build them with keywords. Only `CustomPenalty` is meant to be subclassed, or has public methods.
"""

from streamvcl._variational.parts.composition import Composition
from streamvcl._variational.parts.custom import CustomPenalty
from streamvcl._variational.parts.families import (
    Exact,
    Kronecker,
    MeanField,
    PointEstimate,
    UnitWise,
)
from streamvcl._variational.parts.penalties import KL, Fisher, OnlineFisher, UnitStrength
from streamvcl._variational.parts.rehearsal import Coreset, UnweightedReplay, WeightedReplay
from streamvcl._variational.parts.step_rules import UncertaintyStep

__all__ = [
    "KL",
    "Composition",
    "Coreset",
    "CustomPenalty",
    "Exact",
    "Fisher",
    "Kronecker",
    "MeanField",
    "OnlineFisher",
    "PointEstimate",
    "UncertaintyStep",
    "UnitStrength",
    "UnitWise",
    "UnweightedReplay",
    "WeightedReplay",
]

for _name in __all__:  # as in `_api`
    globals()[_name].__module__ = __name__
