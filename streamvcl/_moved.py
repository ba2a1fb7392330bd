"""Pickles name the module that a class was in. Each such module of a release stays importable."""

import importlib
import sys

MOVED = {
    "_alexnets": "_commands.alexnets",
    "_classifier": "_estimators.classifier",
    "_pipelines": "_estimators.pipelines",
    "_predictive": "_networks.likelihoods",
    "_replay": "_training.replay",
    "_scores": "_evaluation.results",
    "_solver": "_training.solvers",
    "_sweep": "_evaluation.sweep",
}

for old, new in MOVED.items():
    sys.modules[f"streamvcl.{old}"] = importlib.import_module(f"streamvcl.{new}")
