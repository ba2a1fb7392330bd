"""Test-then-train accuracy and cost per row on real streams, beside River's ARF.

python demos/measure/tabular.py DATA [STREAM ...]
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from river import datasets, dummy, forest, stream

from streamvcl import ContinualClassifier

FILES = {
    "elec2": "elec2",
    "insects": "insects_gradual_balanced",
    "weather": "noaa_weather",
    "keystroke": "keystroke",
}
BUILT_IN = ["Phishing", "ImageSegments", "Bananas"]
DELAY = 72


def read(data, name):
    if name in BUILT_IN:
        return list(getattr(datasets, name)())
    if name == "Beijing":
        return list(beijing(Path(data, "tabular", "beijing_pm25.csv.gz")))
    rows = stream.iter_csv(Path(data, "tabular", f"{FILES[name]}.csv.gz"), target="class")
    return [({feature: float(value) for feature, value in x.items()}, y) for x, y in rows]


def beijing(path):
    """Whether PM2.5 is above 75, from the date and the weather."""
    for x, y in stream.iter_csv(path, target="pm2.5", drop=["No"]):
        winds = {wind: float(wind == x["cbwd"]) for wind in ("NE", "NW", "SE", "cv")}
        if y != "NA":
            yield {k: float(v) for k, v in x.items() if k != "cbwd"} | winds, float(y) > 75


def ours(seed, **arguments):
    return ContinualClassifier(seed=seed, **arguments)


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
    test_then_train(ours(0, short_term=True), read(data, "Phishing"), 0)  # compiles
    for name in names or [*FILES, "Beijing", *BUILT_IN]:
        rows, results = read(data, name), defaultdict(list)
        for seed in range(3):
            contestants = {
                "default": (ours(seed), rows, 0),
                "ARF": (forest.ARFClassifier(seed=seed), rows, 0),
                "short_term": (ours(seed, short_term=True), rows, 0),
                "repeat last label": (dummy.NoChangeClassifier(), rows, 0),
                "default, late": (ours(seed), rows, DELAY),
                "short_term, late": (ours(seed, short_term=True, delay=DELAY), rows, DELAY),
                "ARF, late": (forest.ARFClassifier(seed=seed), rows, DELAY),
            }
            for label, trial in contestants.items():
                results[label].append(test_then_train(*trial))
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
