"""A Bayesian neural classifier for endless streams, as a River estimator."""

from streamvcl import _moved, methods, parts  # noqa: F401
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.merging import merge
from streamvcl._estimators.pipelines import flush, predict_uncertainty
from streamvcl._evaluation.results import Evaluation
from streamvcl._evaluation.scoring import evaluate
from streamvcl._evaluation.sweep import Sweep, sweep
from streamvcl._networks.likelihoods import Uncertainty
from streamvcl._shards import learn_shards
from streamvcl._training.replay import RecentChunks
from streamvcl._training.solvers import PaperSolver, Solver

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
    "learn_shards",
    "merge",
    "methods",
    "parts",
    "predict_uncertainty",
    "sweep",
]
