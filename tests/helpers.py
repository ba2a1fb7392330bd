import copy

import numpy as np
import pytest
from typer.testing import CliRunner

from streamvcl import ContinualClassifier, ContinualRegressor, PaperSolver, Solver, flush, methods
from streamvcl._analytic.sums import Sums
from streamvcl._cli.app import app
from streamvcl._estimators.stored import document
from streamvcl._features.steps import last_step
from streamvcl._variational import learner


def in_ci(case):
    return pytest.param(case, marks=pytest.mark.exhaustive)


METHODS = list(methods._BY_NAME)
# For long tests of a contract. The default run has one method for each way of fitting a chunk.
METHODS_IN_DEPTH = [
    name if name in ("kron-td-vcl", "ucb", "analytic") else in_ci(name) for name in METHODS
]
NETWORK_METHODS = list(methods._OF_NETWORKS)
ESTIMATORS = [ContinualClassifier, ContinualRegressor]


def blobs(rows, features=4, classes=3, seed=0):
    """Well separated classes, whose centres do not depend on the seed."""
    centres = 3 * np.random.default_rng(99).normal(size=(classes, features))
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return (centres[y] + 0.5 * rng.normal(size=(rows, features))) / 2, y


def needles(rows, seed=0):
    """Two features give the class. The others, louder noise, mislead a vote of the nearest rows."""
    rng = np.random.default_rng(seed)
    X, y = 2.5 * rng.normal(size=(rows, 16)), rng.integers(3, size=rows)
    X[:, :2] = np.array([[2, 0], [-1, 2], [-1, -2]])[y]
    return X, y


def waves(rows, seed=0, noise=0.1):
    """A curve in the first of three features, and a slope in the second. Its deviation is 0.9."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 3))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] + noise * rng.normal(size=rows)


def dicts(X, names=None):
    return [dict(zip(names or range(len(row)), row, strict=True)) for row in X.tolist()]


def zeroed(layer):
    """Random first weights would differ between runs, and may be right by chance."""
    for parameter in layer.parameters():
        parameter.detach().zero_()
    return layer


def small(estimator=ContinualClassifier, **changes):
    arguments = {"network": (8,), "chunk_size": 10, "replay": 24, "seed": 0, "device": "cpu"}
    arguments["solver"] = Solver(min_steps=4)
    if is_slow(changes.get("method", "kron-td-vcl")):
        arguments["solver"] = PaperSolver(max_epochs=4, learning_rate=0.03)
    return estimator(**arguments | changes)


def hasty(method, **changes):
    """For long tests of a contract that holds however well the model learns."""
    solver = PaperSolver(max_epochs=1) if is_slow(method) else Solver(epochs=1, min_steps=1)
    return small(method=method, solver=solver, **changes)


def is_slow(method):
    return Solver not in methods._BY_NAME.get(method, lambda: method)().compose().solvers


def spy_on_objectives(monkeypatch):
    """A list that gets the objective of each update from now on."""
    seen = []

    def spying(update):
        return lambda objective, *rest, **more: (
            seen.append(objective) or update(objective, *rest, **more)
        )

    for name in ("update", "paper_update"):
        monkeypatch.setattr(learner, name, spying(getattr(learner, name)))
    return seen


def switch_off_updates():
    """From now on an update hands back the posterior that it was given."""
    learner.update = learner.paper_update = lambda objective, *_, **__: objective.anchor.window[0]
    learner.tracked = lambda *_: None  # class statistics would refit the last layer
    summed = Sums.of
    Sums.of = lambda f, y, w: summed(0 * f, y, w)


def trained(rows=105, **changes):
    model = small(**changes)
    model.learn_many(*blobs(rows))
    return model


def snapshot(model):
    return model._engine.state.snapshot


def accuracy(model, X, y):
    """The lower of the model's as it stands, and after a flush."""
    return min(np.mean(np.asarray(m.predict_many(X)) == y) for m in (model, flushed(model)))


def answers(model, X):
    """All that either estimator says of some rows."""
    if isinstance(last_step(model), ContinualClassifier):
        return model.predict_proba(X)
    return np.array([model.predict_many(X), *model.predict_interval(X)])


def rmse(model, X, y, **keywords):
    return np.sqrt(np.mean((np.asarray(model.predict_many(X, **keywords)) - y) ** 2))


def flushed(model):
    twin = copy.deepcopy(model)
    flush(twin)
    return twin


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "120"})


def fingerprint(model):
    """Every bit of the model's state."""
    state = document(model)
    return state["tree"], {k: (a.shape, a.tobytes()) for k, a in state["arrays"].items()}
