"""Counts and amounts: never negative, of all sizes, and with codes among them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import dicts, rmse, snapshot, zeroed

from streamvcl import ContinualRegressor
from streamvcl._features.encoders.inputs import TENT


def learned(X, y, **changes):
    model = ContinualRegressor(**{"seed": 0, "device": "cpu"} | changes)
    model.learn_many(X, y)
    return model


def holds(model, X, y):
    lower, upper = np.asarray(model.predict_interval(X))
    return (lower <= y) & (y <= upper)


def shops(sizes, rows):
    """They come in turn, and each sells within a fifth of its size."""
    places = np.arange(rows) % len(sizes)
    y = np.array(sizes)[places] * np.random.default_rng(0).uniform(0.8, 1.2, rows)
    return pd.DataFrame({"shop": [f"shop {i}" for i in places]}), y


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize(("code", "count"), [(9999, 3), (-999, 3), (9999, 30)])
def test_codes_spoil_neither_forecasts_nor_intervals(code, count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1))
    y = 20 + 3 * x[:, 0] + rng.normal(size=2000)
    y[rng.choice(1500, count, replace=False)] = code
    model = learned(x[:1500], y[:1500])
    assert rmse(model, x[1500:], y[1500:]) < 1.15
    assert 3 < np.diff(model.predict_interval(x[1500:]), axis=0).mean() < 4


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("sign", [1, -1])
def test_a_small_shop_shares_a_model_with_a_huge_one(sign):
    X, y = shops(sign * np.array([10, 1e3, 1e6]), 1500)
    forecasts = learned(X, y).predict_many(X[:3])
    assert [*forecasts] == pytest.approx(sign * np.array([10, 1e3, 1e6]), rel=0.1)


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("sizes", [[10, 1e3, 1e6], [1e6, 1e3, 10]], ids=["rising", "falling"])
def test_shops_may_come_one_after_another(sizes):
    X, y = shops(sizes, 2400)
    order = np.argsort(X.shop.to_numpy(), stable=True)
    models = [learned(X.iloc[order], y[order], seed=seed) for seed in range(3)]
    forecasts = np.median([model.predict_many(X[:3]) for model in models], 0)
    assert np.abs(np.log(forecasts / sizes)).max() < np.log(2)
    assert not any(model.status.concept_changes for model in models)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_code_in_a_small_shop_is_bounded_though_a_large_one_sells_as_much():
    X, y = shops([10, 1e4], 2000)
    y[600::200] = 9999
    assert [*learned(X, y).predict_many(X[:2])] == pytest.approx([10, 1e4], rel=0.1)


def test_codes_among_sparse_counts_are_ignored():
    rng = np.random.default_rng(0)
    x, y = (
        rng.normal(size=(2000, 1)),
        np.where(rng.random(2000) < 0.02, 9999, rng.poisson(0.1, 2000)),
    )
    assert learned(x, y).predict_many(x).mean() == pytest.approx(0.1, rel=0.3)


def test_a_tail_far_above_a_steady_base_counts_since_its_values_differ():
    rng = np.random.default_rng(0)
    x, claims = rng.normal(size=(3000, 1)), (rng.random(3000) < 0.05) * rng.lognormal(7, 1, 3000)
    y = rng.normal(20, 1, 3000) + claims
    assert learned(x, y).predict_many(x).mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_large_shop_may_join_thirty_small_ones():
    model = learned(*shops(sizes := [*np.linspace(2, 10, 30)], 3000))
    X, y = shops([*sizes, 8000], 3100)
    model.learn_many(X, y)
    ratios = model.predict_many(X[:31]) / [*sizes, 8000]
    assert [np.median(ratios), ratios[30]] == pytest.approx([1, 1], rel=0.25)


def test_a_trend_is_seen_within_series_of_different_sizes():
    (X, y), days = shops([5, 200, 8000], 900), np.arange(900) // 3
    model = learned(X.assign(day=days.astype("datetime64[D]")), y * (1 + days / 300))
    assert TENT in snapshot(model).encoder.inputs.shapes


@pytest.mark.exhaustive
@pytest.mark.learns
def test_intervals_hold_for_small_shops_and_large_ones():
    X, usual = shops(np.geomspace(2, 2000, 12), 7200)
    y = np.random.default_rng(1).poisson(usual)
    models = [learned(X[:3600], y[:3600], seed=seed) for seed in range(3)]
    held = [holds(model, X[3600:], y[3600:]) for model in models]
    assert np.reshape(held, (-1, 12)).mean(0).min() > 0.8
    lower, upper = models[0].predict_interval(X[:12])
    assert upper[0] < 7 < 1400 < lower[11]


@pytest.mark.learns
def test_intervals_lean_as_the_errors_of_each_size_do():
    """Small targets have a long upper tail, and large ones a long lower one."""
    rng, is_large = np.random.default_rng(0), np.arange(3000) % 2
    y = 20 + 40 * is_large + (1 - 2 * is_large) * rng.exponential(size=3000)
    model = learned(is_large[:, None], y)
    (lower, upper), mean = model.predict_interval([[0], [1]]), model.predict_many([[0], [1]])
    above, below = upper - mean, mean - lower
    assert above[0] > 1.2 * below[0]
    assert below[1] > 1.2 * above[1]


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "changes",
    [{}, {"short_term": True}, {"method": "analytic"}, {"network": ()}],
    ids=["default", "short-term", "analytic", "linear"],
)
def test_no_answer_has_a_sign_that_no_target_had(changes, sign):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    model = learned(x, sign * (x[:, 0] > 0.85) * rng.exponential(10, 1000), **changes)
    asked = 3 * x[:100]
    batch = [model.predict_many(asked), *model.predict_interval(asked, 0.999)]
    alone = [[model.predict_one(row), *model.predict_interval(row)] for row in dicts(asked)]
    assert min((sign * np.array(each)).min() for each in (batch, alone)) == 0
    assert (sign * batch[0]).max() > 3


@pytest.mark.exhaustive
@pytest.mark.learns
def test_first_negative_targets_are_learned_and_nothing_is_lost():
    X, y = shops([5, 500], 1500)
    model, refunds = learned(X, y), pd.DataFrame({"shop": ["returns"] * 600})
    model.learn_many(refunds, np.random.default_rng(1).normal(-50, 5, 600))
    forecasts = model.predict_many(pd.concat([X[:2], refunds[:1]]))
    assert [*forecasts] == pytest.approx([5, 500, -50], rel=0.25, abs=2)


def test_a_series_is_followed_through_zero_before_the_next_update():
    model = learned(np.zeros((990, 1)), np.linspace(10, 0.1, 990), short_term=True, chunk_size=500)
    for y in np.linspace(0, -1, 20):
        model.learn_one({0: 0.0}, y)
    assert model.predict_one({0: 0.0}) < -0.5


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(3))
def test_the_mean_of_rare_heavy_claims_is_kept(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(4000, 3)), (rng.random(3000) < 0.02) * rng.lognormal(7, 1.5, 3000)
    assert learned(x[:3000], y).predict_many(x[3000:]).mean() == pytest.approx(y.mean(), rel=0.25)


@pytest.mark.exhaustive
@pytest.mark.parametrize("slope", [pytest.param(0.1, marks=pytest.mark.learns), 0])
def test_a_trend_is_learned_from_a_date_only_where_there_is_one(slope):
    """The stream's mean would be off by 105."""
    hours = np.arange(2100)
    X, y = pd.DataFrame({"when": hours.astype("datetime64[h]")}), 100 + slope * hours
    model = learned(X[:2000], y[:2000] + np.random.default_rng(0).normal(0, 5, 2000))
    assert rmse(model, X[2000:], y[2000:]) < (20 if slope else 2)
    assert (TENT in snapshot(model).encoder.inputs.shapes) == bool(slope)


@pytest.mark.parametrize("unit", ["ns", "s", "m"])
def test_durations_are_seconds_in_any_container(unit):
    waits = np.arange(1, 41).astype("timedelta64[m]").astype(f"timedelta64[{unit}]")
    x = np.arange(40.0)[:, None]
    forms = waits, [*waits], pd.Series(waits), 60 * np.arange(1, 41)
    assert len({pickle.dumps(learned(x, y)) for y in forms}) == 1


@pytest.mark.learns
def test_the_exported_module_has_the_link():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 1))
    model = learned(x, rng.poisson(np.exp(2 + 2 * x[:, 0])), samples=0)
    model.flush()
    asked = np.linspace(-9, 9, 50)[:, None]
    exported = model.to_module()(torch.tensor(asked)).detach().numpy()[:, 0]
    assert exported == pytest.approx(model.predict_many(asked), rel=1e-3, abs=1e-3)
    assert exported[-1] > 1000 > 1 > exported[15] >= 0


@pytest.mark.learns
def test_a_linear_module_stays_linear_on_positive_targets():
    x = np.random.default_rng(0).uniform(0, 1, (800, 1))
    model = learned(x, 1 + 100 * x[:, 0], network=zeroed(torch.nn.Linear(1, 1)))
    assert model.predict_many([[0.1], [0.5], [2]]) == pytest.approx([11, 51, 201], rel=0.05)
