"""A Bayesian neural classifier for endless streams, as a River estimator."""

from streamvcl import methods
from streamvcl._classifier import ContinualClassifier
from streamvcl._evaluation import evaluate
from streamvcl._pipelines import flush, predict_uncertainty
from streamvcl._predictive import Uncertainty
from streamvcl._replay import RecentChunks
from streamvcl._scores import Evaluation
from streamvcl._solver import PaperSolver, Solver
from streamvcl._sweep import Sweep, sweep

__all__ = [
    "ContinualClassifier",
    "Evaluation",
    "PaperSolver",
    "RecentChunks",
    "Solver",
    "Sweep",
    "Uncertainty",
    "evaluate",
    "flush",
    "methods",
    "predict_uncertainty",
    "sweep",
]
