"""What the default model keeps when classes come one at a time, and through a glitch.

python demos/measure/memory.py DATA [classes] [reminders] [glitches] [--validation]
"""

import argparse
import copy
import csv
import gzip
from functools import cache
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits

from streams import _files
from streamvcl import ContinualClassifier

SEEDS = range(3)


@cache
def read(data, name):
    """Training rows and labels, then test rows and labels."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(y))
        return tuple(a[part] for part in np.split(order, [1400]) for a in (X / 16, y))
    if name == "MNIST":
        parts = [(X.reshape(len(X), -1) / np.float32(255), y) for X, y in _files.mnist(data)]
        return *parts[0], *parts[1]
    embeddings, parts = np.load(data / "text" / "banking77_minilm.npz"), []
    for part in ("train", "test"):
        with gzip.open(data / "text" / f"banking77_{part}.csv.gz", "rt") as file:
            labels = [row["category"] for row in csv.DictReader(file)]
        parts += [embeddings[part], np.unique(labels, return_inverse=True)[1]]
    return tuple(parts)


def shuffled(data, name, rng, validation):
    X, y, *test = read(data, name)
    order = rng.permutation(len(y))
    if validation:
        held, order = np.split(order, [len(y) // 6])
        test = X[held], y[held]
    return X[order], y[order], *test


def accuracies(model, X, y):
    """As the model stands, and after a flush."""
    flushed = copy.deepcopy(model)
    flushed.flush()
    return [np.mean(each.predict_many(X) == y) for each in (model, flushed)]


def classes(data, validation, names=("digits", "MNIST", "Banking77")):
    print("class by class  no flush     flush     below  worst seed")
    for name in names:
        runs = []
        for seed in SEEDS:
            X, y, *test = shuffled(data, name, np.random.default_rng(seed), validation)
            model, order = ContinualClassifier(seed=seed), np.argsort(y, kind="stable")
            model.learn_many(X[order], y[order])
            runs.append(accuracies(model, *test))
        gaps = np.diff(runs)
        figures = *np.mean(runs, axis=0), gaps.mean(), gaps.max()
        print(f"{name:14}" + "".join(f"{figure:10.3f}" for figure in figures), flush=True)


def reminders(data, validation):
    """Twenty sevens come after the first of ten parts of the other digits, or after each."""
    print("MNIST's sevens from 20 rows   at first   at the end   the others")
    for name, times, w in (("once", 1, 1), ("reminded", 9, 100)):
        runs = []
        for seed in SEEDS:
            X, y, tests, labels = shuffled(data, "MNIST", np.random.default_rng(seed), validation)
            model, recalls = ContinualClassifier(seed=seed), []
            for done, part in enumerate(np.array_split(np.flatnonzero(y != 7), 10)):
                model.learn_many(X[part], y[part])
                if done < times:
                    model.learn_many(X[y == 7][:20], [7] * 20, w=w)
                if done in (0, 9):
                    is_right = model.predict_many(tests) == labels
                    recalls.append(is_right[labels == 7].mean())
            runs.append([*recalls, is_right[labels != 7].mean()])
        print(f"{name:25}" + "".join(f"{figure:13.3f}" for figure in np.mean(runs, 0)), flush=True)


GLITCHES = {
    "any labels": lambda X, y, rng: (X, rng.integers(10, size=len(y))),
    "wrong new labels": lambda X, y, rng: (X, 5 + (y + rng.integers(1, 5, len(y))) % 5),
    "old labels": lambda X, y, rng: (X, y - 5),
    "blank rows": lambda X, y, rng: (0 * X, y),
    "garbled rows": lambda X, y, rng: (rng.random(X.shape), y),
}


def glitches(data, validation, names=("digits", "MNIST")):
    """Classes 0 to 4, then 5 to 9 with a glitch half-way. The old classes are tested, unflushed."""
    print("loss on the old classes         30 rows  300 rows")
    for name in names:
        losses, cleans = {kind: [] for kind in GLITCHES}, []
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            X, y, tests, labels = shuffled(data, name, rng, validation)
            first, second = np.array_split(np.flatnonzero(y >= 5), 2)
            start = ContinualClassifier(seed=seed)
            for part in (y < 5, first):
                start.learn_many(X[part], y[part])

            def after(*glitch, start=start, rest=(X[second], y[second]), test=(tests, labels)):
                model, is_old = copy.deepcopy(start), test[1] < 5
                for rows in (*glitch, rest):
                    model.learn_many(*rows)
                return np.mean(model.predict_many(test[0][is_old]) == test[1][is_old])

            cleans.append(after())
            for kind, spoil in GLITCHES.items():
                parts = (rng.choice(first, rows) for rows in (30, 300))
                losses[kind].append([cleans[-1] - after(spoil(X[p], y[p], rng)) for p in parts])
        print(f"{name}: a clean run scores {np.mean(cleans):.3f}")
        for kind, runs in losses.items():
            figures = np.mean(runs, axis=0)
            print(f"  {kind:27}" + "".join(f"{loss:10.3f}" for loss in figures), flush=True)


if __name__ == "__main__":
    sections = {f.__name__: f for f in (classes, reminders, glitches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--validation", action="store_true", help="test on a sixth of the rows")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for section in arguments.sections or sections:
        sections[section](arguments.data, arguments.validation)
