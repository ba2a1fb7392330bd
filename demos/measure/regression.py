"""The regressor's error, intervals and cost, beside River's forest and two plain baselines.

python demos/measure/regression.py DATA streams|late [STREAM ...] [--validation]
python demos/measure/regression.py DATA regions|drift

--validation stops after each stream's first third, on which the defaults were chosen.
"""

import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from river import base, conf, forest
from tabular import DELAY

from streamvcl import ContinualRegressor

STREAMS = {  # the file, the target, and the columns that are left out
    "bikes": ("bike_hour", "count", ["instant", "dateday", "casual", "registered"]),
    "houses": ("kc_house", "price", []),
    "Beijing": ("beijing_pm25", "pm2.5", ["No"]),
    "elevators": ("elevators", "target", []),
}
SKIPPED = 100


class LastValue(base.Regressor):
    last = 0.0

    def learn_one(self, x, y):
        self.last = y

    def predict_one(self, x):
        return self.last


def following(seed, delay=0):
    return ContinualRegressor(short_term=True, delay=delay, seed=seed)


def arf(seed):
    return conf.RegressionJackknife(forest.ARFRegressor(seed=seed), confidence_level=0.9)


class Linear(base.Regressor):
    """Least squares, solved at every row, with a light ridge in each column's own unit.

    River's gradient steps diverge on these streams.
    """

    sums = 0.0  # of the products of 1, the features and the target

    def learn_one(self, x, y):
        row = [1, *x.values(), y]
        self.sums = self.sums + np.outer(row, row)

    def predict_one(self, x):
        if not np.ndim(self.sums):
            return 0.0
        G, C = self.sums[:-1, :-1], self.sums[:-1, -1]
        ridge = np.diag(1e-9 * G.diagonal() + 1e-12)
        return float(np.linalg.solve(G + ridge, C) @ [1, *x.values()])


def read(data, name, is_validation):
    """The rows as they are, and with their words one-hot, as River's models need them."""
    file, target, unused = STREAMS[name]
    table = pd.read_csv(Path(data, "tabular", f"{file}.csv.gz")).dropna(subset=target)
    table = table[: len(table) // 3] if is_validation else table
    X, y = table.drop(columns=[target, *unused]), table[target].astype(float).tolist()
    return [
        [*zip(x.to_dict("records"), y, strict=True)] for x in (X, pd.get_dummies(X, dtype=float))
    ]


def followed(model, rows, delay=0):
    """Each row's target, forecast and interval, and the seconds in one forecast and one update.

    The jackknife's `learn_one` is just that of its forest, and a forecast.
    """
    records, is_jackknife = [], isinstance(model, conf.RegressionJackknife)
    for i, (x, y) in enumerate(rows):
        started = time.perf_counter()
        mean, ends = model.predict_one(x), (np.nan, np.nan)
        seconds = 0 if is_jackknife else time.perf_counter() - started
        if is_jackknife:  # as `with_interval=True` gives it, without a third forecast
            ends = [mean + (end.get() or 0) for end in (model._lower, model._upper)]
        elif isinstance(model, ContinualRegressor):
            ends = model.predict_interval(x, 0.9)
        started = time.perf_counter()
        if i >= delay:
            model.learn_one(*rows[i - delay])
        records.append((y, mean, *ends, seconds + time.perf_counter() - started))
    return np.array(records).T


def figures(*trial):
    records = followed(*trial)
    (y, mean, lower, upper), cost = records[:4, SKIPPED:], 1e6 * records[4].mean()
    r2 = [1 - np.mean((mean - y)[at:] ** 2) / y[at:].var() for at in (0, len(y) // 3)]
    width = np.mean(upper - lower)
    return (
        *r2,
        np.mean((lower <= y) & (y <= upper)) + 0 * width,
        width,
        np.median(upper - lower),
        cost,
    )


def prompt(raw, encoded, seed):
    return {
        "default": (ContinualRegressor(seed=seed), raw),
        "short_term": (following(seed), raw),
        "ARF": (arf(seed), encoded),
        "linear": (Linear(), encoded),
        "last value": (LastValue(), encoded),
    }


def late(raw, encoded, seed):
    return {
        "default, late": (ContinualRegressor(seed=seed), raw, DELAY),
        "short_term, late": (following(seed, delay=DELAY), raw, DELAY),
    }


def on_streams(contestants, data, *names):
    for name in [name for name in names if name in STREAMS] or STREAMS:
        rows, results = read(data, name, "--validation" in names), defaultdict(list)
        for seed in range(3):
            for label, trial in contestants(*rows, seed).items():
                results[label].append(figures(*trial))
        print(f"{name:20}       R^2  last 2/3  coverage     width    median  us a row     worst")
        for label, runs in results.items():
            cells = [*np.mean(runs, axis=0), min(run[0] for run in runs)]
            print(f"  {label:18}" + "".join(f"{cell:10.4g}" for cell in cells), flush=True)


FUNCTIONS = [
    lambda a, b: np.sin(3 * a) + b,
    lambda a, b: 2 * a * b,
    lambda a, b: np.abs(a) - b**2,
    lambda a, b: a * np.cos(4 * b),
    lambda a, b: np.sin(3 * b) - a,
]


def regions(data):
    """Five functions in turn, 2,000 rows each, with noise 0.1. Each is a step above the last."""

    def draw(rng, region, step, count):
        X = rng.uniform(-1, 1, (count, 2))
        y = FUNCTIONS[region](*X.T) + step * region + 0.1 * rng.normal(size=count)
        return [
            *zip([{"a": a + 3 * region, "b": b} for a, b in X.tolist()], y.tolist(), strict=True)
        ]

    def error(model, rows):
        return np.sqrt(np.mean([(model.predict_one(x) - y) ** 2 for x, y in rows]))

    models = {
        "streamvcl": ContinualRegressor,
        "analytic": partial(ContinualRegressor, method="analytic"),
        "online-mle": partial(ContinualRegressor, method="online-mle"),
        "ARF": forest.ARFRegressor,
    }
    for step in (0, 5, 100):
        for label, build in models.items():
            runs = []
            for seed in range(10, 13):
                model, rng, first = build(seed=seed), np.random.default_rng(seed), []
                tests = [draw(rng, region, step, 500) for region in range(5)]
                for region in range(5):
                    for row in draw(rng, region, step, 2000):
                        model.learn_one(*row)
                    first.append(error(model, tests[region]))
                runs.append([first, [error(model, rows) for rows in tests]])
            (then, now), worst = np.mean(runs, 0).round(3), max(b[0] / a[0] for a, b in runs)
            print(
                f"step {step}, {label}: RMSE {then}, at last {now}; worst ratio {worst:.2f}",
                flush=True,
            )


def drift(data):
    """A change at row 2,000 of 4,000. Coverage in the next 200 rows; then that and the RMSE."""
    t = np.arange(4000)
    after = t >= 2000
    changes = {
        "none": lambda f, e: f + e,
        "one target is 1e12": lambda f, e: np.where(t == 1999, 1e12, f + e),
        "noise times 10": lambda f, e: f + e * (1 + 9 * after),
        "noise over 10": lambda f, e: f + e * (10 - 9 * after),
        "sign flips": lambda f, e: f * (1 - 2 * after) + e,
        "level jumps by 1,000": lambda f, e: f + e + 1000 * after,
        "level climbs 0.01 a row": lambda f, e: f + e + 0.01 * (t - 2000) * after,
    }
    for name, change in changes.items():
        runs = defaultdict(list)
        for seed in range(10, 13):
            rng = np.random.default_rng(seed)
            X = rng.uniform(-1, 1, (len(t), 3))
            y = change(FUNCTIONS[0](*X.T[:2]), 0.1 * rng.normal(size=len(t)))
            rows = [*zip([dict(enumerate(x)) for x in X.tolist()], y.tolist(), strict=True)]
            for label, model in {
                "default": ContinualRegressor(seed=seed),
                "short_term": following(seed),
                "ARF": arf(seed),
            }.items():
                _, mean, lower, upper, _ = followed(model, rows)
                held, rmse = (lower <= y) & (y <= upper), np.sqrt(np.mean((mean - y)[2200:] ** 2))
                runs[label].append([held[2000:2200].mean(), held[2200:].mean(), rmse])
        print(f"{name:24}", *(f"{k} {np.mean(v, 0).round(3)}" for k, v in runs.items()), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    np.set_printoptions(suppress=True)
    folder, section, *rest = sys.argv[1:]
    sections = {"streams": partial(on_streams, prompt), "late": partial(on_streams, late)}
    (sections | {"regions": regions, "drift": drift})[section](folder, *rest)
