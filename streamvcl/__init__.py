"""A Bayesian neural classifier for endless streams, as a River estimator."""

from streamvcl import methods
from streamvcl._classifier import ContinualClassifier
from streamvcl._pipelines import flush, predict_uncertainty
from streamvcl._replay import RecentChunks
from streamvcl._solver import PaperSolver, Solver

__all__ = [
    "ContinualClassifier",
    "PaperSolver",
    "RecentChunks",
    "Solver",
    "flush",
    "methods",
    "predict_uncertainty",
]
