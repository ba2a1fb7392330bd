"""Whether explanations are right, and what they cost.

python demos/measure/explanations.py DATA
"""

import sys
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.metrics import log_loss

from streamvcl import ContinualClassifier, ContinualRegressor

CAUSES = ["slope", "curve", "plan", "left", "right"]


def generated(rows, rng):
    """Five causes, among ten columns of noise: numbers, categories and an id."""
    X = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("noise")
    X.columns = ["slope", "curve", "left", "right", *X.columns[4:]]
    X["plan"] = rng.choice([*"abcd"], rows)
    for levels in (2, 10, 300):
        X[f"noise of {levels}"] = [f"k{each}" for each in rng.integers(levels, size=rows)]
    X["noise id"] = [f"id{each}" for each in rng.permutation(rows)]
    effect = X.slope + np.abs(1.5 * X.curve) + X.left * X.right + 1.5 * (X.plan == "a") - 1.5
    return X, effect.to_numpy()


def known_causes(estimator, seed):
    """The least share of a cause, over the greatest of any noise."""
    X, effect = generated(5000, rng := np.random.default_rng(seed))
    model = estimator(seed=seed)
    is_class = estimator is ContinualClassifier
    model.learn_many(X, rng.random(len(X)) < expit(effect) if is_class else rng.normal(effect))
    shares = pd.Series(model.importances)
    return shares[CAUSES].min() / shares.drop(CAUSES).max()


def cost(model, X):
    def seconds(call):
        return min(timeit.repeat(lambda: call(X[:1000]), number=1, repeat=5))

    return seconds(model.explain) / seconds(model.predict_many)


def adult(data, seed):
    X = pd.read_csv(data / "tabular/adult.csv.gz").sample(frac=1, random_state=seed)
    y, model, rng = X.pop("income"), ContinualClassifier(seed=seed), np.random.default_rng(seed)
    model.learn_many(X[:-5000], y[:-5000])
    X, y, order = X[-5000:], y[-5000:], np.argsort(model.classes_)
    losses = [
        log_loss(y, model.predict_proba(X.assign(**{c: rng.permutation(X[c])}))[:, order])
        for c in X
    ]
    return {
        "adult: rank correlation with permutation importance": spearmanr(
            losses, [*map(model.importances.get, X)]
        )[0],
        "adult: cost of explaining over predicting": cost(model, X),
    }


def costs(data, seed):
    X = pd.read_csv(data / "tabular/kc_house.csv.gz")
    texts = pd.read_csv(data / "text/banking77_train.csv.gz").sample(frac=1, random_state=seed)
    houses, intents = ContinualRegressor(seed=seed), ContinualClassifier(seed=seed)
    prices = X.pop("price")
    houses.learn_many(X, prices)
    intents.learn_many(texts[["text"]], texts["category"])
    return {"houses: cost": cost(houses, X), "77 intents: cost": cost(intents, texts[["text"]])}


def measure(data, seed):
    margins = {
        f"{each.__name__}: weakest cause over strongest noise": known_causes(each, seed)
        for each in (ContinualClassifier, ContinualRegressor)
    }
    return margins | adult(data, seed) | costs(data, seed)


if __name__ == "__main__":
    torch.set_num_threads(1)
    runs = [measure(Path(sys.argv[1]), seed) for seed in range(3)]
    for name in runs[0]:
        print(f"{name:56}", *(f"{run[name]:6.2f}" for run in runs))
