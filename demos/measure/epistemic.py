"""Whether `epistemic` is on the scale of the real error, and notices an absurd value.

python demos/measure/epistemic.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, rel_entr
from scipy.stats import gmean
from sklearn.metrics import roc_auc_score

from streamvcl import ContinualClassifier, ContinualRegressor

SEEDS = range(3)
CHECKS = 100, 500, 2500, 20_000


def generated(name, rows, rng):
    """Rows, and the true function at each. Its deviation is about 1."""
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 10))).add_prefix("x")
    if name == "wave":
        return X[["x0"]], np.sin(6 * X.x0)
    if name == "plane":
        return X, X @ np.linspace(-0.9, 0.9, 10)
    if name == "product":
        return X, 2 * X.x0 * X.x1 + 2 * X.x2**2 + X.x3 - 0.7
    levels, effects = rng.zipf(1.3, rows) % 200, np.random.default_rng(5).normal(0, 0.7, 200)
    return X[["x0", "x1"]].assign(level=[f"k{each}" for each in levels]), effects[levels] + X.x0


def ratios(estimator, name, is_noisy, seed):
    """The mean `epistemic` over the mean error: squared, or a divergence from the true odds."""
    rng, model, start = np.random.default_rng(seed), estimator(seed=seed), 0
    (X, f), (new, truth) = generated(name, CHECKS[-1], rng), generated(name, 2000, rng)
    if is_class := estimator is ContinualClassifier:
        y, truth = (expit(each * (1 if is_noisy else 4)) for each in (f, truth))
        y = rng.random(len(y)) < y
    else:
        y = rng.normal(f, 1 if is_noisy else 0.1)
    for end in CHECKS:
        model.learn_many(X[start:end], y[start:end])
        if is_class:
            p = model.predict_proba_many(new)[True]
            errors = rel_entr(truth, p) + rel_entr(1 - truth, 1 - p)
        else:
            errors = (model.predict_many(new) - truth) ** 2
        start = end
        yield model.predict_uncertainty(new).epistemic.mean() / errors.mean()


def absurd(data, seed):
    X = pd.read_csv(data / "tabular/adult.csv.gz").sample(frac=1, random_state=seed)
    y, model = X.pop("income"), ContinualClassifier(seed=seed)
    model.learn_many(X[:-5000], y[:-5000])
    new, numbers = X[-5000:], [*X.select_dtypes("number")]
    usual = model.predict_uncertainty(new).epistemic

    def auroc(column, value):
        strange = model.predict_uncertainty(new.assign(**{column: value})).epistemic
        return roc_auc_score(np.repeat([0, 1], len(new)), np.append(usual, strange))

    gain = next(name for name in numbers if "gain" in name)
    figures = {"a capital gain of 1e7": auroc(gain, 1e7)}
    for factor in (2, 10, -10):
        worst = min(auroc(name, factor * X[name].max()) for name in numbers)
        figures[f"{factor} times a column's greatest value, at worst"] = worst
    return figures


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("epistemic over the error, after", CHECKS, "rows: geometric mean (least, greatest)")
    for estimator in (ContinualClassifier, ContinualRegressor):
        cases = [
            gmean([[*ratios(estimator, name, is_noisy, seed)] for seed in SEEDS])
            for name in ("wave", "plane", "product", "levels")
            for is_noisy in (False, True)
        ]
        cells = [f"{gmean(c):.2f} ({c.min():.2f}, {c.max():.2f})" for c in np.transpose(cases)]
        print(f"{estimator.__name__:20}", *cells, sep="  ", flush=True)
    runs = [absurd(Path(sys.argv[1]), seed) for seed in SEEDS]
    for name in runs[0]:
        print(f"AUROC for {name:48}{np.mean([run[name] for run in runs]):.3f}")
