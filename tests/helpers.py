import numpy as np

from streamvcl import ContinualClassifier, PaperSolver, Solver, _learner, methods

METHODS = list(methods._BY_NAME)


def blobs(rows, features=4, classes=3, seed=0):
    """Well separated classes, whose centres do not depend on the seed."""
    centres = 3 * np.random.default_rng(99).normal(size=(classes, features))
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return (centres[y] + 0.5 * rng.normal(size=(rows, features))) / 2, y


def dicts(X, names=None):
    return [dict(zip(names or range(len(row)), row, strict=True)) for row in X.tolist()]


def small(**changes):
    arguments = {"network": (8,), "chunk_size": 10, "replay": 24, "seed": 0, "device": "cpu"}
    arguments["solver"] = Solver(min_steps=4)
    if is_slow(changes.get("method", "kron-td-vcl")):
        arguments["solver"] = PaperSolver(max_epochs=4, learning_rate=0.03)
    return ContinualClassifier(**arguments | changes)


def is_slow(method):
    return methods._resolve(method)._recipe().steps_on_variances


def spy_on_objectives(monkeypatch):
    """A list that gets the objective of each update from now on."""
    seen = []

    def spying(update):
        return lambda objective, *rest, **more: (
            seen.append(objective) or update(objective, *rest, **more)
        )

    for name in ("update", "paper_update"):
        monkeypatch.setattr(_learner, name, spying(getattr(_learner, name)))
    return seen


def trained(rows=105, **changes):
    model = small(**changes)
    model.learn_many(*blobs(rows))
    return model


def known(model):
    return model._engine.progress.known


def accuracy(model, X, y):
    return np.mean(model.predict_many(X) == y)


def fingerprint(model):
    """Every bit of the model's state."""
    state = model._state()
    return state["tree"], {k: (a.shape, a.tobytes()) for k, a in state["arrays"].items()}
