"""Raw tables and sparse text, with nothing in front of the model.

python demos/measure/raw.py DATA [tables] [ids] [scales] [text] [vocabulary]
"""

import gzip
import pickle
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from river import compose, feature_extraction, forest, linear_model, preprocessing, tree
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score

from streamvcl import ContinualClassifier

SEEDS = range(3)
TURN = 500  # rows for which each model runs before the next takes over


def table(data, name):
    separator = ";" if name == "bank_marketing" else ","
    frame = pd.read_csv(Path(data, "tabular", f"{name}.csv.gz"), sep=separator)
    y = frame.pop(frame.columns[-1]).isin(["yes", ">50K"])
    frame = frame.drop(columns="duration", errors="ignore")  # known only afterwards
    return list(zip(frame.to_dict("records"), y, strict=True))


def race(builders, streams):
    """Test-then-train, in turns. Prints each one's means, with its time over the first one's."""
    figures = {name: [] for name in builders}
    for seed in SEEDS:
        models = {name: build(seed) for name, build in builders.items()}
        answers, seconds = {name: [] for name in models}, dict.fromkeys(models, 0.0)
        for start in range(0, len(streams[0]), TURN):
            for (name, model), rows in zip(models.items(), streams, strict=True):
                started = time.perf_counter()
                for x, y in rows[start : start + TURN]:
                    answers[name].append(model.predict_proba_one(x).get(True, 0.0))
                    model.learn_one(x, y)
                seconds[name] += time.perf_counter() - started
        for (name, model), rows in zip(models.items(), streams, strict=True):
            p, y = np.clip(answers[name], 1e-6, 1 - 1e-6), [y for _, y in rows]
            scores = np.mean((p > 0.5) == y), roc_auc_score(y, p), log_loss(y, p)
            figures[name].append([*scores, seconds[name], len(pickle.dumps(model)) / 1e6])
    means = {name: np.mean(runs, axis=0) for name, runs in figures.items()}
    print(f"{'':24}accuracy     AUC  log loss    time      MB")
    for name, (accuracy, auc, loss, spent, size) in means.items():
        ratio = spent / next(iter(means.values()))[3]
        print(
            f"  {name:22}{accuracy:8.4f}{auc:8.3f}{loss:10.3f}{ratio:8.2f}{size:8.1f}", flush=True
        )


def ours(seed):
    return ContinualClassifier(seed=seed)


def tables(data):
    def logistic(seed):
        words = compose.SelectType(str) | preprocessing.OneHotEncoder()
        numbers = compose.SelectType(int) | preprocessing.StandardScaler()
        return (words + numbers) | linear_model.LogisticRegression()

    for name in ("bank_marketing", "adult"):
        rows = table(data, name)
        words = {"nominal_attributes": [k for k, v in rows[0][0].items() if isinstance(v, str)]}
        builders = {
            "ARF": lambda seed, words=words: forest.ARFClassifier(seed=seed, **words),
            "streamvcl": ours,
            "Hoeffding tree": lambda seed, words=words: tree.HoeffdingTreeClassifier(**words),
            "logistic regression": logistic,
        }
        print(name)
        race(builders, [rows] * len(builders))


def ids(data):
    rows, rng = table(data, "adult"), np.random.default_rng(0)
    named = [(x | {"id": str(uuid.UUID(bytes=rng.bytes(16)))}, y) for x, y in rows]
    numbered = [(x | {"id": 100_000 + i}, y) for i, (x, y) in enumerate(rows)]
    race(
        {"adult": ours, "with a UUID": ours, "with a serial number": ours}, [rows, named, numbered]
    )


def scales(data):
    X, y = load_digits(return_X_y=True)
    for factor in (1, 0.001, 1e6):
        scores = []
        for seed in SEEDS:
            model, rows = ours(seed), X / 16 * factor
            model.learn_many(rows[:1400], y[:1400])
            scores.append(np.mean(model.predict_many(rows[1400:]) == y[1400:]))
        print(f"digits times {factor:<8g}{np.mean(scores):.3f}")

    scores = []
    for seed in SEEDS:
        model, rng = ours(seed), np.random.default_rng(seed)
        rules, (first, second, test) = rng.normal(size=(2, 10)), rng.normal(size=(3, 15_000, 10))
        model.learn_many(first[:5000], first[:5000] @ rules[0] > 0)
        scores.append([np.mean(model.predict_many(test) == (test @ rules[0] > 0))])
        model.learn_many(second + 4, second @ rules[1] > 0)
        for shift, rule in zip((0, 4), rules, strict=True):
            scores[-1].append(np.mean(model.predict_many(test + shift) == (test @ rule > 0)))
    print("a context: {:.3f}; after another: {:.3f}; the other: {:.3f}".format(*np.mean(scores, 0)))


def text(data):
    with gzip.open(Path(data, "text", "sms_spam.tsv.gz"), "rt") as file:
        rows = [(line.split("\t", 1)[1], line.startswith("spam")) for line in file]
    words = feature_extraction.TFIDF
    builders = {
        "logistic regression": lambda seed: words() | linear_model.LogisticRegression(),
        "streamvcl": lambda seed: words() | ours(seed),
    }
    race(builders, [rows, rows])


def vocabulary(data):
    """Twenty words a row, of which two tell the class. The others are drawn evenly."""
    rng, sizes, streams = np.random.default_rng(0), (500, 5000, 50_000), []
    for size in sizes:
        y, words = rng.random(6000) < 0.5, rng.integers(40, size, size=(6000, 20))
        words[:, :2] = rng.integers(20, size=(6000, 2)) + 20 * y[:, None]
        rows = [{f"word {j}": 20**-0.5 for j in row} for row in words]
        streams.append(list(zip(rows, y.tolist(), strict=True)))
    race({f"{size:,} words": ours for size in sizes}, streams)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for size in (4, 4000):  # compiles
        warm = ours(0)
        for i in range(20):
            warm.predict_one(x := {i * j % size: 1.0 + i for j in range(1, 99)})
            warm.learn_one(x, i % 2)
    for section in sys.argv[2:] or ["tables", "ids", "scales", "text", "vocabulary"]:
        globals()[section](sys.argv[1])
