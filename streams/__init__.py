"""Continual-learning streams, as River data sets that any model can read."""

from streams._generic import ClassIncremental, Permuted, Split
from streams._named import (
    ClassIncrementalCIFAR100,
    ClassIncrementalMNIST,
    PermutedDigits,
    PermutedMNISTHard,
    SplitCIFAR100,
    SplitMNISTHard,
    SplitNotMNISTHard,
    SplitTinyImageNet,
    StreamingPermutedMNISTHard,
)

__all__ = [
    "ClassIncremental",
    "ClassIncrementalCIFAR100",
    "ClassIncrementalMNIST",
    "Permuted",
    "PermutedDigits",
    "PermutedMNISTHard",
    "Split",
    "SplitCIFAR100",
    "SplitMNISTHard",
    "SplitNotMNISTHard",
    "SplitTinyImageNet",
    "StreamingPermutedMNISTHard",
]
