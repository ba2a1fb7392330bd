"""Scores and sweeps any River model. Nothing here knows the learner's insides."""

from streamvcl._evaluation.scoring import evaluate

__all__ = ["evaluate"]
