"""The defaults beside gradient boosting that is refitted on all past rows.

python demos/measure/scorecard.py FOLDER [TABLE ...] [MODE] [--seeds 0 1]

FOLDER holds Parquet tables in stream order, each with a `target`: a float is a number to predict,
and anything else a class. The comparison needs LightGBM: pip install ".[scorecard]".
The modes:
--intervals scores the regression tables' 90% intervals, beside quantile regression.
--sorted compares rows that are sorted by their target with the same rows shuffled.
--without PART ... scores the defaults less one part at a time.
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from streamvcl import ContinualClassifier, ContinualRegressor

BLOCKS = 20
CLIP = 1e-4
LEARNED, ASKED = 6000, 3000
HELD_OUT = {"bank", "claims_fraud", "elevators", "loan_rate", "smog"}  # from the choice of defaults
PARTS = {  # what to set, in order to do without each
    "knots": ("_features.encoders.numeric.tents", lambda *given: []),
    "statistics": ("_features.encoders.statistics.MOST_COLUMNS", 0),
    "indicators": ("_features.encoders.categories.PRICE", np.inf),
    "learned-prior": ("_variational.evidence.DETERMINED", 0),
    "temperature": ("_variational.likelihoods.temperature.Temperature.fitted", lambda t, *_: t),
}
BOOSTING = {
    "n_estimators": 150,
    "learning_rate": 0.05,
    "reg_lambda": 1,
    "subsample": 0.8,
    "subsample_freq": 1,
    "colsample_bytree": 0.8,
}


def is_number(y):
    return pd.api.types.is_float_dtype(y)


def ours(y, seed):
    return (ContinualRegressor if is_number(y) else ContinualClassifier)(seed=seed)


def losses(model, X, y):
    """Each row's squared error or log loss."""
    if is_number(y):
        predict = getattr(model, "predict_many", None) or model.predict
        return (np.asarray(predict(X)) - y.to_numpy()) ** 2
    p = (model.predict_proba(X) * (model.classes_ == y.to_numpy()[:, None])).sum(1)
    return -np.log(p.clip(CLIP, 1 - CLIP))


def score(each, y):
    return np.mean(each) ** (0.5 if is_number(y) else 1)


def blocks(y):
    return [slice(part[0], part[-1] + 1) for part in np.array_split(np.arange(len(y)), BLOCKS)]


def streamed(X, y, seed):
    model, each = ours(y, seed), []
    for block in blocks(y):
        if block.start:
            each.extend(losses(model, X[block], y[block]))
        model.learn_many(X[block], y[block])
    return score(each, y)


def refitted(X, y, seed):
    import lightgbm

    kind, each = lightgbm.LGBMRegressor if is_number(y) else lightgbm.LGBMClassifier, []
    X = for_trees(X)
    for block in blocks(y)[1:]:
        model = kind(**BOOSTING, random_state=seed, n_jobs=1, verbose=-1)
        each.extend(losses(model.fit(X[: block.start], y[: block.start]), X[block], y[block]))
    return score(each, y)


def for_trees(X):
    columns = []
    for _, column in X.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            date = column.dt
            columns += [
                date.as_unit("s").astype("int64"),
                date.hour,
                date.day_of_week,
                date.day_of_year,
            ]
        else:
            is_amount = pd.api.types.is_numeric_dtype(column)
            columns.append(column if is_amount else column.astype("category"))
    return pd.concat(columns, axis=1, ignore_index=True)


def timed(run, X, y, seeds):
    """The mean score, and CPU seconds, of a seed."""
    started = time.process_time()
    return np.mean([run(X, y, seed) for seed in seeds]), (time.process_time() - started) / len(
        seeds
    )


def against_boosting(tables, seeds):
    print(f"{'table':16}{'streamvcl':>11}{'LightGBM':>11}{'ratio':>8}{'seconds':>9}{'theirs':>8}")
    ratios, seconds = {}, []
    for name, X, y in tables:
        if not ratios:  # so that no time goes to compiling or importing
            streamed(X[:200], y[:200], 0), refitted(X[:2000], y[:2000], 0)
        (loss, cost), (theirs, their_cost) = (timed(f, X, y, seeds) for f in (streamed, refitted))
        ratios[name] = loss / theirs
        seconds.append((cost, their_cost))
        cells = f"{loss:11.4g}{theirs:11.4g}{ratios[name]:8.3f}{cost:9.1f}{their_cost:8.1f}"
        print(f"{name:16}{cells}", flush=True)
    cost, their_cost = np.sum(seconds, 0)
    print(summary(ratios))
    print(f"CPU time {cost:.0f} s against {their_cost:.0f} s: {cost / their_cost:.2f} times.")


def summary(ratios):
    groups = {"all": {*ratios}, "tuning": {*ratios} - HELD_OUT, "held out": {*ratios} & HELD_OUT}
    means = [f"{k} {gmean([ratios[n] for n in names]):.3f}" for k, names in groups.items() if names]
    return f"Geometric means of the ratios: {', '.join(means)}. Worst {max(ratios.values()):.3f}."


def ablations(tables, seeds, parts):
    theirs = {name: timed(refitted, X, y, seeds)[0] for name, X, y in tables}
    for part in parts:
        with patch(f"streamvcl.{PARTS[part][0]}", PARTS[part][1]):
            ratios = {name: timed(streamed, X, y, seeds)[0] / theirs[name] for name, X, y in tables}
        print(f"Without {part}:", *(f"{name} {ratio:.3f}" for name, ratio in ratios.items()))
        print(summary(ratios), flush=True)


def streamed_intervals(X, y, seed):
    """The forecasts, and the intervals' ends."""
    model, each = ours(y, seed), []
    for block in blocks(y):
        if block.start:
            each.append([model.predict_many(X[block]), *model.predict_interval(X[block])])
        model.learn_many(X[block], y[block])
    return np.hstack(each)


def refitted_quantile(X, y, seed, share):
    import lightgbm

    X, settings = for_trees(X), BOOSTING | {"objective": "quantile", "alpha": share}
    model = lightgbm.LGBMRegressor(**settings, random_state=seed, n_jobs=1, verbose=-1)
    return np.hstack([model.fit(X[: b.start], y[: b.start]).predict(X[b]) for b in blocks(y)[1:]])


def interval_score(y, lower, upper):
    """The width, plus twenty times the distance by which a target is missed."""
    return np.mean(upper - lower + 20 * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0)))


def against_quantiles(tables, seeds):
    print(f"{'table':16}{'score':>8}{'theirs':>8}{'ours':>8}   and by quarter of the forecasts")
    ratios = {}
    for name, X, y in (table for table in tables if is_number(table[2])):
        targets, runs = y.to_numpy()[blocks(y)[1].start :], []
        for seed in seeds:
            forecasts, *ends = streamed_intervals(X, y, seed)
            pairs = [refitted_quantile(X, y, seed, share) for share in (0.05, 0.95)], ends
            held = [(lower <= targets) & (targets <= upper) for lower, upper in pairs]
            quarters = [held[1][part].mean() for part in np.array_split(np.argsort(forecasts), 4)]
            scores = [interval_score(targets, *pair) for pair in pairs]
            runs.append([scores[1] / scores[0], *np.mean(held, 1), *quarters])
        cells = np.mean(runs, 0)
        ratios[name] = cells[0]
        print(f"{name:16}" + "".join(f"{cell:8.3f}" for cell in cells), flush=True)
    print(summary(ratios))


def in_three_orders(X, y, seed):
    """Shuffled, rising and falling: the score on other rows, and the 90% intervals' coverage."""
    rows = np.random.default_rng(seed).permutation(len(y))
    learned, asked = rows[:LEARNED], rows[LEARNED : LEARNED + ASKED]
    rising = learned[np.argsort(y.to_numpy()[learned], kind="stable")]
    for order in (learned, rising, rising[::-1]):
        model, coverage = ours(y, seed), np.nan
        model.learn_many(X.iloc[order], y.iloc[order])
        if is_number(y):
            coverage = y.iloc[asked].between(*model.predict_interval(X.iloc[asked])).mean()
        loss = score(losses(model, X.iloc[asked], y.iloc[asked]), y)
        yield loss, coverage, model.status.concept_changes


def against_shuffled(tables, seeds):
    print(f"{'table':16}{'shuffled':>10}{'rising':>8}{'falling':>8}   coverage of each   changes")
    for name, X, y in tables:
        loss, coverage, changes = np.mean([[*in_three_orders(X, y, s)] for s in seeds], 0).T
        covered = "".join(f"{each:7.3f}" for each in coverage).replace("nan", "   ")
        cells = f"{loss[0]:10.4g}{loss[1] / loss[0]:8.3f}{loss[2] / loss[0]:8.3f}"
        print(f"{name:16}{cells}{covered}{changes.sum() * len(seeds):8.0f}", flush=True)


def read(path):
    table = pd.read_parquet(path)
    return path.stem, table.drop(columns="target"), table["target"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", help="by default, all in the folder")
    parser.add_argument("--intervals", action="store_true")
    parser.add_argument("--sorted", action="store_true")
    parser.add_argument("--without", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    paths = [given.folder / f"{name}.parquet" for name in given.tables]
    if not (paths := paths or sorted(given.folder.glob("*.parquet"))):
        parser.error(f"{given.folder} has no Parquet file")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        if given.without:
            ablations([*map(read, paths)], given.seeds, given.without)
        elif given.intervals:
            against_quantiles(map(read, paths), given.seeds)
        else:
            (against_shuffled if given.sorted else against_boosting)(map(read, paths), given.seeds)
