"""The objects in `fixtures`, and the program that stores them.

Once a format is released, write its folder with that release, and never again:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/stored.py tests/fixtures/format-N
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from river import preprocessing
from torch import nn

import streamvcl
from streamvcl import ContinualClassifier, PaperSolver, RecentChunks, Solver, methods

ROWS = 125
Y = np.arange(ROWS) * 7 % 3
X = np.eye(4)[Y] * 2 + np.sin(np.arange(4.0 * ROWS) ** 2).reshape(ROWS, 4) / 2
FRAME = pd.DataFrame(X, columns=["a", "b", "c", "d"])
TASKS = np.where(np.arange(ROWS) < 60, "first", "second")


def module():
    frozen = nn.Linear(4, 8).requires_grad_(False)
    return nn.Sequential(frozen, nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 3))


def bare(network=(8,), method="kron-td-vcl", **changes):
    """A model whose answers are its network's alone."""
    arguments = {"chunk_size": 10, "replay": 24, "short_term": False, "device": "cpu", "seed": 0}
    return ContinualClassifier(network, method, **arguments | changes)


def paper():
    return PaperSolver(max_epochs=4, learning_rate=0.03)


# Each case: what builds the model, its rows, and the keywords of every call.
MODELS = {
    "module": (lambda: bare(module(), classes=[0, 1, 2]), X, {}),
    "heads": (lambda: bare(classes=[2, 1]), X, {"task": TASKS}),
    "recent-chunks": (lambda: bare(replay=RecentChunks(chunks=2, rows=4), half_life=90), X, {}),
    "paper-solver": (lambda: bare([8], methods.TDUCL(n=2), solver=paper()), X, {}),
    "coreset": (lambda: bare(method="vcl-coreset"), FRAME, {}),
    "ewc": (lambda: bare(method=methods.EWC(strength=3), replay=0), X, {}),
    "untrained": (lambda: bare(None, classes=[0, 1, 2], chunk_size=500), FRAME, {}),
}


def objects():
    """What else a user may have pickled."""
    from streamvcl._alexnets import _Quick  # a benchmark's model holds one

    pipeline = preprocessing.StandardScaler() | bare()
    pipeline.learn_many(FRAME, pd.Series(Y))
    scores = {"rows": [2, 4], "train_seconds": 0.5, "held_out": {"test": [0.75, 0.5]}}
    return {
        "pipeline": pipeline,
        "pipeline's answers": pipeline.predict_proba_many(FRAME).to_numpy(),
        "settings": [Solver(epochs=3), paper(), RecentChunks(rows=7), methods.TDUCB(alpha=2)],
        "evaluation": streamvcl.Evaluation(**scores),
        "sweep": streamvcl.Sweep(trials={"only": [streamvcl.Evaluation(**scores)]}),
        "uncertainty": streamvcl.Uncertainty(*np.array([[3.0], [2.0], [1.0]])),
        "functions": [
            streamvcl.evaluate,
            streamvcl.flush,
            streamvcl.predict_uncertainty,
            streamvcl.sweep,
        ],
        "alexnet": _Quick(nn.Conv2d(1, 2, 2), nn.Flatten()),
    }


def main(folder):
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    for name, (build, rows, keywords) in MODELS.items():
        model = build()
        model.learn_many(rows, Y, **keywords)
        model.save(folder / f"{name}.safetensors")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.save(folder / f"{name}.npy", model.predict_proba(rows, **keywords))
    (folder / "objects.pickle").write_bytes(pickle.dumps(objects()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
