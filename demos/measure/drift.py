"""Recovery from an abrupt change of concept after 20,000 rows, beside a fresh model.

python demos/measure/drift.py
"""

import numpy as np
import torch
from river import preprocessing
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
    model = preprocessing.StandardScaler() | ContinualClassifier(**arguments)
    for x, y in before:
        model.learn_one(x, y)
    return evaluate(model, after, every=WINDOW).recent_accuracy[-1]


def main():
    torch.set_num_threads(1)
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


if __name__ == "__main__":
    main()
