"""Scores and sweeps any River model. Nothing here knows the learner's insides."""

from streamvcl._evaluation.scoring import evaluate  # format 1's pickles look for it here

__all__ = ["evaluate"]
