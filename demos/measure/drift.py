"""Recovery from an abrupt change of concept, the return of an earlier one, and a slow drift.

python demos/measure/drift.py [changes] [returns] [slow]
"""

import sys

import numpy as np
import torch
from river.datasets import synth

from streamvcl import ContinualClassifier, evaluate

BEFORE, AFTER, WINDOW = 20_000, 2000, 500


def concepts(seed):
    def sea(variant, rows, offset):
        return list(synth.SEA(variant, seed=seed + offset).take(rows))

    def agrawal(function, rows, offset):
        return list(synth.Agrawal(function, seed=seed + offset).take(rows))

    return {
        "SEA 2 to 3": (sea(2, BEFORE, 0), sea(3, AFTER, 100)),
        "Agrawal 0 to 4": (agrawal(0, BEFORE, 0), agrawal(4, AFTER, 100)),
        "Agrawal 6 to 1": (agrawal(6, BEFORE, 0), agrawal(1, AFTER, 100)),
        "swapped labels": (sea(0, BEFORE, 0), [(x, not y) for x, y in sea(0, AFTER, 100)]),
    }


def late_accuracy(before, after, **arguments):
    """Test-then-train, over the last rows after the change."""
    model = ContinualClassifier(**arguments)
    for x, y in before:
        model.learn_one(x, y)
    return evaluate(model, after, every=WINDOW).recent_accuracy[-1]


def changes():
    scores = {}
    for seed in range(3):
        for name, (before, after) in concepts(seed).items():
            scores.setdefault(name, []).append(
                [
                    late_accuracy(before, after, seed=seed),
                    late_accuracy([], after, seed=seed),
                    late_accuracy(before, after, seed=seed, detect_drift=False),
                ]
            )
    print(f"rows {AFTER - WINDOW + 1} to {AFTER}  defaults     fresh  no detection")
    for name, runs in scores.items():
        print(f"{name:16}" + "".join(f"{score:10.3f}" for score in np.mean(runs, axis=0)))


def there_and_back(seed, **arguments):
    """5,000 rows of a linear concept, 5,000 of another, then the first again."""
    rng, model = np.random.default_rng(seed), ContinualClassifier(seed=seed, **arguments)
    first, second = rng.normal(size=(2, 10, 4))
    hits = []
    for concept, rows in ((first, 5000), (second, 5000), (first, 400)):
        for x in rng.normal(size=(rows, 10)):
            row, y = dict(enumerate(x.tolist())), int(np.argmax(x @ concept))
            hits.append(model.predict_one(row) == y)
            model.learn_one(row, y)
    return np.mean(hits[4000:5000]), np.mean(hits[5500:6500]), np.mean(hits[10_100:10_400])


def returns():
    print("rows            the 1,000 before  500 to 1,500 after  100 to 400 after the return")
    for name, arguments in {"defaults": {}, "no detection": {"detect_drift": False}}.items():
        scores = np.mean([there_and_back(seed, **arguments) for seed in range(3)], axis=0)
        print(f"{name:12}{scores[0]:20.3f}{scores[1]:20.3f}{scores[2]:29.3f}", flush=True)


def turning(seed, **arguments):
    """After 100,000 steady rows, a boundary turns by 90 degrees in 60,000, asked 500 at a time."""
    model, hits = ContinualClassifier(seed=seed, **arguments), []
    X = np.random.default_rng(seed).normal(size=(160_000, 10))
    angles = np.pi / 2 * np.arange(-100_000, 60_000).clip(0) / 60_000
    y = X[:, 0] * np.cos(angles) + X[:, 1] * np.sin(angles) > 0
    model.learn_many(X[:100_000], y[:100_000])
    for part in np.split(np.arange(100_000, len(y)), 120):
        hits.append(model.predict_many(X[part]) == y[part])
        model.learn_many(X[part], y[part])
    return np.mean(hits)


def slow():
    for name, arguments in {"defaults": {}, "no detection": {"detect_drift": False}}.items():
        print(f"turning, {name}: {np.mean([turning(seed, **arguments) for seed in range(3)]):.3f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or ("changes", "returns", "slow"):
        {"changes": changes, "returns": returns, "slow": slow}[name]()
