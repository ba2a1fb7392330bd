"""The defaults beside refitted gradient boosting, on a long generated table of mixed columns.

python demos/measure/long_table.py [--seeds 0 1 2]

The comparison needs LightGBM: pip install ".[scorecard]".
"""

import argparse
import time

import lightgbm
import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from scorecard import BOOSTING, for_trees, losses, ours
from threadpoolctl import threadpool_limits

ROWS, BLOCK, EARLY = 300_000, 1500, 100_000


def orders(rng):
    """Skewed amounts, thresholds, an interaction, gaps, a time, and 2,000 shops."""
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.random(ROWS)) * 730, "D")
    amount, age = rng.lognormal(4, 1.2, ROWS).round(2), rng.integers(18, 80, ROWS)
    items, rating = 1 + rng.poisson(1.5, ROWS), rng.normal(size=ROWS)
    shop, channel = rng.zipf(1.2, ROWS) % 2000, rng.integers(4, size=ROWS)
    is_rated = rng.random(ROWS) < 0.8
    risk = 0.4 * np.log(amount) + 0.8 * (age < 25) + 0.7 * rng.normal(size=2000)[shop] - 3
    risk += 0.9 * (channel == 1) * (items > 3) + np.where(is_rated, -0.5 * rating, 0.4)
    risk += 0.6 * (when.hour < 6) + 0.3 * (when.day_of_week > 4)
    columns = {
        "when": when,
        "amount": amount,
        "age": age,
        "items": items,
        "rating": np.where(is_rated, rating, np.nan),
        "shop": [f"shop {i}" for i in shop],
        "channel": np.array(["web", "app", "phone", "store"])[channel],
    }
    noise = {f"noise {i}": rng.normal(size=ROWS) for i in range(3)}
    return pd.DataFrame(columns | noise), pd.Series(rng.random(ROWS) < expit(risk))


def streamed(X, y, seed):
    """The loss, the CPU seconds, and the model's size after `EARLY` rows and at the end."""
    model, each, sizes, started = ours(y, seed), [], [], time.process_time()
    for start in range(0, ROWS, BLOCK):
        block = slice(start, start + BLOCK)
        if start:
            each.extend(losses(model, X[block], y[block]))
        model.learn_many(X[block], y[block])
        if start < EARLY <= block.stop or block.stop == ROWS:
            sizes.append(model.status.bytes_held)
    return np.mean(each), time.process_time() - started, *sizes


def refitted(X, y, seed):
    X, each, started = for_trees(X), [], time.process_time()
    for start in range(BLOCK, ROWS, BLOCK):
        model = lightgbm.LGBMClassifier(**BOOSTING, random_state=seed, n_jobs=1, verbose=-1)
        block = slice(start, start + BLOCK)
        each.extend(losses(model.fit(X[:start], y[:start]), X[block], y[block]))
    return np.mean(each), time.process_time() - started


def compare(seeds):
    """LightGBM takes minutes, so it runs with the first seed alone."""
    X, y = orders(np.random.default_rng(0))
    tables = {"the table": X, "with an id": X.assign(id=[f"order {i}" for i in range(ROWS)])}
    runs = {name: [streamed(each, y, seed) for seed in seeds] for name, each in tables.items()}
    theirs, their_cost = refitted(X, y, seeds[0])
    for name, results in runs.items():
        loss, cost, early, late = np.mean(results, 0)
        print(
            f"{name}: log loss {loss:.4f}, {loss / theirs:.3f} of LightGBM's; "
            f"{cost:.0f} s, {cost / their_cost:.2f} of its time; "
            f"{early / 1e6:.2f} MB after {EARLY:,} rows, and {late / 1e6:.2f} MB at the end"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    torch.set_num_threads(1)
    with threadpool_limits(1):
        compare(parser.parse_args().seeds)
