"""Continual-learning streams, as River data sets that any model can read."""

from streams._mnist import PermutedMNISTHard, StreamingPermutedMNISTHard

__all__ = ["PermutedMNISTHard", "StreamingPermutedMNISTHard"]
