"""Test-then-train accuracy and cost per row on real streams, beside River's ARF.

python demos/measure/tabular.py DATA [STREAM ...]
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from river import datasets, dummy, forest, preprocessing, stream

from streamvcl import ContinualClassifier

FILES = {
    "elec2": "elec2",
    "insects": "insects_gradual_balanced",
    "weather": "noaa_weather",
    "keystroke": "keystroke",
}
BUILT_IN = ["Phishing", "ImageSegments", "Bananas"]


def read(data, name):
    if name in BUILT_IN:
        return list(getattr(datasets, name)())
    rows = stream.iter_csv(Path(data, "tabular", f"{FILES[name]}.csv.gz"), target="class")
    return [({feature: float(value) for feature, value in x.items()}, y) for x, y in rows]


def ours(seed, **arguments):
    return preprocessing.StandardScaler() | ContinualClassifier(seed=seed, **arguments)


def test_then_train(model, rows, delay):
    """Accuracy on all rows and on the two thirds never used for tuning; microseconds a row."""
    hits, started = [], time.perf_counter()
    for i, (x, y) in enumerate(rows):
        probabilities = model.predict_proba_one(x)
        hits.append(max(probabilities, key=probabilities.get, default=None) == y)
        if i >= delay:
            model.learn_one(*rows[i - delay])
    cost = (time.perf_counter() - started) / len(rows) * 1e6
    return np.mean(hits), np.mean(hits[len(hits) // 3 :]), cost


def main(data, *names):
    torch.set_num_threads(1)
    for name in names or [*FILES, *BUILT_IN]:
        rows, results = read(data, name), defaultdict(list)
        for seed in range(3):
            contestants = {
                "streamvcl": (ours(seed), 0),
                "ARF": (forest.ARFClassifier(seed=seed), 0),
                "network alone": (ours(seed, short_term=False), 0),
                "repeat last label": (dummy.NoChangeClassifier(), 0),
                "streamvcl, delayed": (ours(seed), 100),
                "ARF, delayed": (forest.ARFClassifier(seed=seed), 100),
            }
            for label, (model, delay) in contestants.items():
                results[label].append(test_then_train(model, rows, delay))
        arf_cost = np.mean(results["ARF"], axis=0)[2]
        print(f"{name:20}  all rows  last 2/3  us a row  over ARF")
        for label, runs in results.items():
            whole, late, cost = np.mean(runs, axis=0)
            print(
                f"  {label:18}{whole:10.3f}{late:10.3f}{cost:10.0f}{cost / arf_cost:10.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
