"""Digests of seeded predictions, to show that a change to the code moved no bit of them.

PYTHONPATH=OLD_CHECKOUT python demos/measure/digests.py FOLDER > old.txt
PYTHONPATH=. python demos/measure/digests.py FOLDER | diff old.txt -

The first run also leaves each model in FOLDER, half-way through its stream. Every run goes on from
those, so the second shows that the old code's checkpoints and pickles resume as they would have.
"""

import hashlib
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

from streamvcl import ContinualClassifier, PaperSolver, RecentChunks, methods

X, Y = load_digits(return_X_y=True)
X = X / 16
X[:300, 50:] = np.nan  # features that arrive late
BY_CLASS = np.argsort(Y // 2, kind="stable")
SWAPPED = np.where(np.arange(len(Y)) < 1100, Y, 9 - Y)


def cases(method):
    """Each case's arguments, rows, labels and tasks."""
    torch.manual_seed(0)
    module = nn.Sequential(
        *(nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(0.1), nn.Linear(144, 10)),
    )
    short = {"network": (16, 12), "chunk_size": 150}
    paper = {"solver": PaperSolver(max_epochs=3)}
    yield "defaults", {}, X, Y, None
    if "uc" in method.name:  # their default solver is slow
        short |= paper
    yield "new-classes", short | {"replay": 100}, X[BY_CLASS], Y[BY_CLASS], None
    yield "drift", short | {"chunk_size": 40}, X, SWAPPED, None
    yield "recent", short | {"replay": RecentChunks(rows=9), "half_life": 400}, X, Y, None
    yield "no-replay", short | {"replay": 0, "samples": 0}, X, Y, None
    yield "heads", short | {"classes": [1, 0]}, X[BY_CLASS], Y[BY_CLASS] % 2, Y[BY_CLASS] // 2
    yield "module", short | {"network": module}, np.nan_to_num(X), Y, None
    if "kron" not in method.name:
        yield "paper", short | paper, X, Y, None


def digest(model, rows, labels, tasks):
    """Learn the second half, with predictions of one row and of many along the way."""
    answers = hashlib.sha256()
    for part in np.array_split(np.arange(len(rows) // 2, len(rows)), 3):
        task = None if tasks is None else tasks[part]
        for i in part[:8]:
            x, one = dict(enumerate(rows[i].tolist())), None if tasks is None else tasks[i]
            answers.update(repr(model.predict_proba_one(x, task=one)).encode())
            model.learn_one(x, labels[i], task=one)
        model.learn_many(rows[part], labels[part], 0.5 + part % 2, task=task)
        answers.update(model.predict_proba(rows[part], task=task).tobytes())
    model.flush()
    answers.update(np.array(model.predict_uncertainty(rows, task=tasks)).tobytes())
    return answers.hexdigest()[:16]


def main(folder):
    folder.mkdir(exist_ok=True)
    for kind in methods._OF_NETWORKS.values():
        for case, arguments, rows, labels, tasks in cases(kind):
            half, path = slice(len(rows) // 2), folder / f"{kind.name}-{case}"
            model = ContinualClassifier(method=kind.name, device="cpu", seed=3, **arguments)
            model.learn_many(rows[half], labels[half], task=None if tasks is None else tasks[half])
            if not path.exists():
                model.save(path)
                path.with_suffix(".pickle").write_bytes(pickle.dumps(model))
            module = arguments["network"] if case == "module" else None
            loaded = ContinualClassifier.load(path, network=module, device="cpu")
            unpickled = pickle.loads(path.with_suffix(".pickle").read_bytes())
            digests = [digest(each, rows, labels, tasks) for each in (model, loaded, unpickled)]
            print(kind.name, case, *digests, flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]))
