"""The public names."""

from streamvcl import methods, parts
from streamvcl._estimators.background import Background
from streamvcl._estimators.bandit import ThompsonSampling
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.merging import learn_shards, merge
from streamvcl._estimators.pipelines import (
    flush,
    predict_interval,
    predict_many,
    predict_proba_many,
    predict_uncertainty,
)
from streamvcl._estimators.regressor import ContinualRegressor
from streamvcl._estimators.status import Status
from streamvcl._evaluation.results import Evaluation
from streamvcl._evaluation.scoring import evaluate
from streamvcl._evaluation.sweep import Sweep, sweep
from streamvcl._features.reader import Schema
from streamvcl._shared.predictive import Uncertainty
from streamvcl._variational.replay import RecentChunks
from streamvcl._variational.solvers import PaperSolver, Solver

__all__ = [
    "Background",
    "ContinualClassifier",
    "ContinualRegressor",
    "Evaluation",
    "PaperSolver",
    "RecentChunks",
    "Schema",
    "Solver",
    "Status",
    "Sweep",
    "ThompsonSampling",
    "Uncertainty",
    "evaluate",
    "flush",
    "learn_shards",
    "merge",
    "methods",
    "parts",
    "predict_interval",
    "predict_many",
    "predict_proba_many",
    "predict_uncertainty",
    "sweep",
]

# Pickles then name these paths, wherever the code moves.
for _name in {*__all__} - {"methods", "parts"}:
    globals()[_name].__module__ = "streamvcl"
