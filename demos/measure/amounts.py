"""The regressor on generated counts and amounts: shops of all sizes, codes, zeros and trends.

python demos/measure/amounts.py
"""

import numpy as np
import pandas as pd
import torch

from streamvcl import ContinualRegressor

SEEDS = range(8)


def learned(X, y, seed):
    model = ContinualRegressor(seed=seed)
    model.learn_many(X, y)
    return model


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def holds(model, X, y):
    lower, upper = np.asarray(model.predict_interval(X))
    return (lower <= y) & (y <= upper)


def codes(rng, seed):
    x = rng.normal(size=(2500, 1))
    y = 20 + 3 * x[:, 0] + rng.normal(size=2500)
    clean = learned(x[:1500], y[:1500], seed)
    y[rng.choice(1500, 3, replace=False)] = 9999
    model = learned(x[:1500], y[:1500], seed)
    ours, theirs = (np.diff(each.predict_interval(x[1500:]), axis=0) for each in (model, clean))
    return {
        "RMSE": rmse(model.predict_many(x[1500:]) - y[1500:]),
        "width over that without them": ours.mean() / theirs.mean(),
    }


def three_shops(rng, seed):
    shops = np.arange(3000) % 3
    y = np.array([10, 1e3, 1e6])[shops] * rng.uniform(0.8, 1.2, 3000)
    X = pd.DataFrame({"shop": np.array([*"abc"])[shops]})
    orders = {"in turn": np.arange(3000), "rising": np.argsort(shops, stable=True)}
    orders["falling"] = orders["rising"][::-1]
    asked, sold = [{"shop": "a"}], rng.uniform(8, 12, 1000)
    return {
        f"smallest's RMSE, {name}": rmse(
            learned(X.iloc[at], y[at], seed).predict_many(asked) - sold
        )
        for name, at in orders.items()
    }


def twelve_shops(rng, seed):
    """Ten days at a time are forecast and then learned. The first hundred are not scored."""
    days, shops = np.divmod(np.arange(6000), 12)
    usual = np.geomspace(2, 2000, 12)[shops] * (1 + 0.3 * (days % 7 > 4))
    y = rng.poisson(usual * rng.lognormal(0, 0.15, 6000))
    X = pd.DataFrame({"shop": [f"shop {i}" for i in shops], "day": days.astype("datetime64[D]")})
    model, forecasts, held = learned(X[:1200], y[:1200], seed), [], []
    for block in (slice(start, start + 120) for start in range(1200, 6000, 120)):
        forecasts.extend(model.predict_many(X[block]))
        held.extend(holds(model, X[block], y[block]))
        model.learn_many(X[block], y[block])
    coverages = np.reshape(held, (-1, 12)).mean(0)
    return {
        "least forecast": min(forecasts),
        "largest's coverage": coverages[-1],
        "least coverage": coverages.min(),
    }


def zeros(rng, seed):
    x = rng.normal(size=(5000, 3))
    y = (rng.random(5000) < 0.2) * rng.exponential(50 * np.exp(x[:, 0] / 2))
    model = learned(x[:4000], y[:4000], seed)
    return {
        "least lower end": model.predict_interval(x[4000:])[0].min(),
        "coverage": holds(model, x[4000:], y[4000:]).mean(),
    }


def claims(rng, seed):
    x, y = rng.normal(size=(6000, 3)), (rng.random(5000) < 0.02) * rng.lognormal(7, 2, 5000)
    forecasts = learned(x[:5000], y, seed).predict_many(x[5000:])
    return {"mean forecast over mean target": forecasts.mean() / y.mean()}


def trend(rng, seed):
    """Two days at a time are forecast, after a gap of two. The first third is not scored."""
    hours = np.arange(19_200)
    y = 100 + 0.01 * hours + 30 * np.sin(2 * np.pi * hours / 24) + rng.normal(0, 5, len(hours))
    X = pd.DataFrame({"when": hours.astype("datetime64[h]")})
    model, errors, held = learned(X[:6400], y[:6400], seed), [], []
    for start in range(6400, len(y) - 96, 48):
        asked = slice(start + 48, start + 96)
        errors.extend(model.predict_many(X[asked]) - y[asked])
        held.extend(holds(model, X[asked], y[asked]))
        model.learn_many(X[start : start + 48], y[start : start + 48])
    return {"RMSE": rmse(errors), "coverage": np.mean(held)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    for case in (codes, three_shops, twelve_shops, zeros, claims, trend):
        runs = pd.DataFrame([case(np.random.default_rng(seed), seed) for seed in SEEDS])
        print(case.__name__, runs.agg(["mean", "min", "max"]).T.round(3), sep="\n", flush=True)
