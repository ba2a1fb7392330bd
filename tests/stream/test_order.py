"""The order of the rows changes the defaults' answers little, with no flush."""

import numpy as np
import pytest
from helpers import rmse, snapshot, spy_on_objectives
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._shared.rows import Rows
from streamvcl._shared.runs import has_runs, independence


def noisy(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, X @ [3, 2, 0] + rng.normal(size=rows)


def in_order(estimator, X, y, order):
    model = estimator(seed=0)
    model.learn_many(X[order], y[order])
    assert model.status.concept_changes == 0
    return model


@pytest.mark.learns
@settings(max_examples=8, phases=[Phase.generate], report_multiple_bugs=False)
@given(
    seed=st.integers(0, 999),
    rows=st.integers(1500, 3500),
    edges=st.sampled_from([(0,), (5,), (-2, 2)]),
    sign=st.sampled_from([1, -1]),
    strays=st.sampled_from([0.04, 0]),
)
def test_sorted_labels_cost_little_log_loss(seed, rows, edges, sign, strays):
    X, y = noisy(rows + 2000, seed)
    y = np.digitize(y + np.random.default_rng(seed + 1).normal(0, 2, len(y)), edges)

    def loss(order):
        model = in_order(ContinualClassifier, X, y, order)
        return -np.log(model.predict_proba(X[rows:])[model.classes_ == y[rows:, None]]).mean()

    rng = np.random.default_rng(seed)
    shuffled = loss(rng.permutation(rows))
    places = np.where(rng.random(rows) < strays, rng.permutation(y[:rows]), y[:rows])
    assert loss(np.argsort(sign * places, kind="stable")) < 1.1 * shuffled
    assert shuffled < -0.8 * np.log(np.bincount(y) / len(y))[y].mean()


@pytest.mark.exhaustive
@pytest.mark.learns
@settings(max_examples=3, phases=[Phase.generate], report_multiple_bugs=False)
@given(seed=st.integers(0, 999), sign=st.sampled_from([1, -1]))
def test_sorted_numbers_cost_little_error_and_no_coverage(seed, sign):
    (X, y), (T, truth) = noisy(1500, seed), noisy(2000, seed + 1)
    shuffled = in_order(ContinualRegressor, X, y, np.random.default_rng(seed).permutation(1500))
    model = in_order(ContinualRegressor, X, y, np.argsort(sign * y))
    assert rmse(model, T, truth) < 1.25 * rmse(shuffled, T, truth) < 1.4
    lower, upper = model.predict_interval(T)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.85
    assert np.mean(upper - lower) < 6  # 3.3 would be exact


@pytest.mark.exhaustive
def test_batches_that_end_with_their_positives_keep_the_base_rate():
    models, rates = [ContinualClassifier(seed=seed) for seed in range(3)], []
    for day in range(10):
        X, y = noisy(1000, day)
        y = y + np.random.default_rng(day + 50).normal(0, 3, 1000) > 7.9  # a twentieth
        order = np.argsort(y, kind="stable")
        for model in models:
            model.learn_many(X[order], y[order])
        rates.append(np.mean([model.predict_proba(noisy(2000, 99)[0])[:, 1] for model in models]))
    assert rates[2:] == pytest.approx([0.05] * 8, abs=0.015)


def test_the_mean_forecast_of_a_noisy_target_is_steady():
    rng, model, ratios = np.random.default_rng(0), ContinualRegressor(seed=0), []
    X, y = rng.normal(size=(5000, 4)), (rng.random(5000) < 0.2) * rng.exponential(5, 5000)
    for end in range(100, 5001, 100):
        model.learn_many(X[end - 100 : end], y[end - 100 : end])
        ratios.append(model.predict_many(X[-1000:]).mean() / y[:end].mean())
    assert ratios[20:] == pytest.approx([1] * 30, abs=0.1)


@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
def test_pending_rows_of_a_new_kind_count(method):
    model = ContinualRegressor((64,), method, detect_drift=False, seed=0)
    model.learn_many(*noisy(3000, 0))
    model.flush()
    (X, y), before = noisy(600, 1), snapshot(model)
    X, y = np.add(X, [0, 0, 8]), y + 10
    model.learn_many(X[:100], y[:100])
    assert snapshot(model) is before
    assert rmse(model, X[100:], y[100:]) < 3


def test_a_steady_stream_needs_no_provisional_updates(monkeypatch):
    model, (X, y) = ContinualClassifier(seed=0), noisy(6000, 0)
    model.learn_many(X[:3000], y[:3000] > 0)
    before, updates = model.status.updates, spy_on_objectives(monkeypatch)
    for part in np.split(np.arange(3000, 6000), 100):
        model.predict_many(X[part])
        model.learn_many(X[part], y[part] > 0)
    assert len(updates) == model.status.updates - before


@pytest.mark.parametrize(
    ("targets", "expected", "in_runs"),
    [
        (np.random.default_rng(0).integers(3, size=900), 1, False),
        (np.random.default_rng(0).integers(3, size=150).repeat(6), 1 / 6, True),
        (np.arange(900) // 300, 0, True),
        (np.zeros(900, int), 0, False),
    ],
)
@pytest.mark.parametrize("are_numbers", [False, True])
def test_independence_is_a_rows_share_of_its_run(targets, expected, in_runs, are_numbers):
    y, numbers = (0 * targets, 10.0**targets) if are_numbers else (targets, None)
    rows = Rows(np.zeros((900, 1)), y, np.ones(900), numbers)
    assert independence(rows) == pytest.approx(expected, abs=0.05)
    assert has_runs(rows) == in_runs
