"""Continual-learning streams, as River data sets that any model can read."""

from streams._digits import PermutedDigits
from streams._mnist import ClassIncrementalMNIST, PermutedMNISTHard, StreamingPermutedMNISTHard

__all__ = [
    "ClassIncrementalMNIST",
    "PermutedDigits",
    "PermutedMNISTHard",
    "StreamingPermutedMNISTHard",
]
