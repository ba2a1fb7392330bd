"""The models in `fixtures/format-2`, and a program like the one that stored them.

Beside each model are the answers of its posterior alone, to which later releases are held.
"""

import pickle
import sys
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn
from typer.testing import CliRunner

import streamvcl
from streamvcl import ContinualClassifier, ContinualRegressor, methods


def noise(rows, columns):
    """Not from a generator, whose stream a later NumPy may change."""
    return np.sin(np.arange(1.0, 1 + rows * columns) ** 2 % 1009).reshape(rows, columns)


X = noise(3000, 4)
SIDE, AMOUNT = X[:, 0] + X[:, 1] > 0, 50 + 10 * X[:, 0] + X[:, 2]
TABLE = pd.DataFrame(
    {
        "amount": np.where(X[:, 3] > 0.9, np.nan, np.exp(3 * X[:, 0])),
        "city": np.array(["Oslo", "Lima", "Pune"])[np.digitize(X[:, 1], [-0.5, 0.5])],
        "zip": (2 * X[:, 2]).astype(int) + 98100,
        "when": pd.Timestamp("2025-03-01") + pd.to_timedelta(5 * np.arange(len(X)), "h"),
    }
)
WORDS = [
    {f"word {(i * 37 + 11 * j) % 400}": 1.0 for j in range(4)} | {f"side {side}": 1.0}
    for i, side in enumerate(SIDE)
]


def backbone():
    layer = nn.Linear(4, 6, bias=False)
    layer.weight.data = torch.tensor(noise(6, 4), dtype=torch.float32)
    return nn.Sequential(layer, nn.Tanh())


def flipped(*rows):
    """The labels are swapped after so many rows, and it ends after so many more."""
    return SIDE[: sum(rows)] ^ (np.arange(sum(rows)) >= rows[0])


SMALL = {"network": (8,), "replay": 80, "device": "cpu", "seed": 0}
EXACT = {"network": (32,), "method": "analytic", "device": "cpu", "seed": 0}
CODES = {"categorical": ["zip"]}

# Each case: the estimator, its arguments, and the rows and targets that it learned.
MODELS = {
    "classifier": (ContinualClassifier, SMALL, X, SIDE[:400]),
    "regressor": (ContinualRegressor, SMALL, X, AMOUNT[:400]),
    "mixed-classifier": (ContinualClassifier, SMALL | CODES, TABLE, SIDE[:400]),
    "mixed-regressor": (ContinualRegressor, SMALL | CODES, TABLE, AMOUNT[:400]),
    "sparse": (ContinualClassifier, SMALL, WORDS, SIDE[:400]),
    "analytic-classifier": (ContinualClassifier, EXACT, TABLE, SIDE[:400]),
    "analytic-regressor": (ContinualRegressor, EXACT, X, AMOUNT[:400]),
    "backbone": (ContinualClassifier, SMALL | {"backbone": backbone()}, X, SIDE[:400]),
    "warning": (ContinualClassifier, SMALL, X, flipped(1200, 380)),
    "pool": (ContinualClassifier, SMALL, X, flipped(1200, 900)),
}


def answers(model, rows):
    """Those of the last committed posterior."""
    encoding, snapshot = model._reader, model._engine.state.snapshot
    x = encoding.to_predict(encoding.read_rows(rows[:40]))
    return snapshot.predict(x, encoding.targets.outputs).mean()


def objects():
    """What else a user may have pickled."""
    model, composition = ContinualRegressor(**SMALL), methods.OnlineMLE().compose()
    model.learn_many(X[:60], AMOUNT[:60])
    module = model.to_module()
    return {
        "module": module,
        "module's answers": module(torch.tensor(X[:5])).detach().numpy(),
        "posterior": model.posterior,
        "status": model.status,
        "uncertainty": model.predict_uncertainty(X[:1]),
        "settings": [
            *(streamvcl.Solver(), streamvcl.PaperSolver(), streamvcl.RecentChunks()),
            *(composition, methods.TDUCB().compose(), methods.KronTDVCL().compose()),
            streamvcl.Evaluation(rows=[1], train_seconds=0),
            *(streamvcl.learn_shards, streamvcl.merge, streamvcl.evaluate, streamvcl.flush),
        ],
    }


def orders(path, rows):
    """A file with a column that gives the target away."""
    TABLE.assign(side=SIDE, leak=SIDE)[rows].to_csv(path, index=False)
    return str(path)


def main(folder):
    (command,) = entry_points(group="console_scripts", name="streamvcl")
    folder.mkdir()
    (folder / "objects.pickle").write_bytes(pickle.dumps(objects()))
    for name, (estimator, arguments, rows, y) in MODELS.items():
        model = estimator(**arguments)
        model.learn_many(rows[: len(y)], y)
        model.save(folder / f"{name}.safetensors")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.save(folder / f"{name}.npy", answers(model, rows))

    file, path = orders(folder / "orders.csv", slice(300)), folder / "command.safetensors"
    options = ["--target", "side", "--ignore", "leak", "--categorical", "zip", "--model", str(path)]
    assert CliRunner().invoke(command.load(), ["learn", file, *options]).exit_code == 0
    Path(file).unlink()
    np.save(folder / "command.npy", answers(ContinualClassifier.load(path), TABLE))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
