"""A regressor's intervals and variances, on rows that it has not yet learned."""

import numpy as np
import pytest
from helpers import dicts, waves
from river import compose, preprocessing, proba
from scipy import signal, stats

from streamvcl import (
    ContinualClassifier,
    ContinualRegressor,
    Solver,
    predict_interval,
    predict_uncertainty,
)

TEST, _ = waves(2000, seed=1)


def quick(**changes):
    arguments = {"network": (32,), "solver": Solver(epochs=16, min_steps=30), "chunk_size": 200}
    return ContinualRegressor(**arguments | {"seed": 0} | changes)


def learned(X, y, **changes):
    model = quick(**changes)
    model.learn_many(X, y)
    return model


def followed(model, X, y):
    """Each row's interval before it is learned: whether it held, its width, and its middle."""
    ends = []
    for x, target in zip(dicts(X), y.tolist(), strict=True):
        ends.append(model.predict_interval(x))
        model.learn_one(x, target)
    lower, upper = np.array(ends).T
    return (lower <= y) & (y <= upper), upper - lower, (lower + upper) / 2


@pytest.fixture(scope="module")
def model():
    return learned(*waves(1000, noise=0.3))


def test_they_cover_what_they_say():
    """On average: at any one moment they are a little off, as they follow the newest rows."""
    model, (X, y), held = learned(*waves(1000, noise=0.3)), waves(1000, seed=2, noise=0.3), []
    for seed in range(3, 23):
        model.learn_many(*waves(200, seed, noise=0.3))
        ends = [model.predict_interval(X, coverage) for coverage in (0.5, 0.9, 0.99)]
        held.append([np.mean((lower <= y) & (y <= upper)) for lower, upper in ends])
    assert (np.abs(np.mean(held, 0) - [0.5, 0.9, 0.99]) < [0.05, 0.025, 0.01]).all()


def test_they_go_on_widening_beyond_the_errors_seen(model):
    widths = [np.diff(model.predict_interval({0: 0.5}, 1 - 10.0**-n))[0] for n in range(1, 7)]
    assert (np.diff(widths) > 0).all()


@pytest.mark.learns
@pytest.mark.parametrize("changes", [{}, {"method": "analytic", "network": (256,)}], ids=str)
def test_the_variance_is_the_noises(changes):
    parts = learned(*waves(2000, noise=0.3), **changes).predict_uncertainty(TEST)
    assert parts.total == pytest.approx(parts.aleatoric + parts.epistemic)
    assert np.mean(parts.total) == pytest.approx(0.3**2, rel=0.35)


def test_the_distribution_has_the_forecast_and_the_variance(model):
    x = dicts(TEST)[0]
    for each in (model.predict_one(x, with_dist=True), model.predict_dist_one(x)):
        assert isinstance(each, proba.Gaussian)
        assert each.mu == model.predict_one(x)
        assert each.sigma**2 == pytest.approx(model.predict_uncertainty(x).total[0])


@pytest.mark.parametrize("short_term", [True, False])
def test_they_are_wider_where_a_feature_says_that_the_noise_is(short_term):
    X, y = waves(3000, noise=0)
    y += np.random.default_rng(1).normal(size=3000) * np.exp(1.5 * X[:, 2])
    model = learned(X, y, short_term=short_term)
    widths = np.diff([model.predict_interval(x) for x in dicts(TEST)])[:, 0]
    assert widths[TEST[:, 2] > 0.5].mean() > 3 * widths[TEST[:, 2] < -0.5].mean()


@pytest.mark.parametrize(
    "changes", [{"network": None}, {"method": "analytic", "network": (256,)}], ids=str
)
def test_they_are_wider_where_the_inputs_are_unfamiliar(changes):
    model = learned(*waves(1000), **changes)
    near, far = (np.diff(model.predict_interval(X), axis=0).mean() for X in (TEST, TEST + 6))
    assert far > 2 * near
    parts = model.predict_uncertainty(TEST + 6)
    assert parts.epistemic.mean() > parts.aleatoric.mean()


def test_skewed_errors_get_lopsided_intervals():
    X, y = waves(3000, noise=0)
    model = learned(X, y + np.random.default_rng(1).lognormal(size=3000))
    (lower, upper), mean = model.predict_interval(TEST), model.predict_many(TEST)
    assert np.mean(upper - mean) > 1.5 * np.mean(mean - lower)


@pytest.mark.exhaustive
@pytest.mark.parametrize("factor", [10, 0.1])
def test_they_follow_a_change_of_noise(factor):
    model = learned(*waves(1500, noise=1), detect_drift=False, chunk_size=None, short_term=True)
    model.flush()
    X, y = waves(500, seed=2, noise=factor)
    held, widths, _ = followed(model, X, y)
    assert held[200:].mean() > 0.84
    most = 2 * stats.norm.ppf(0.95) * (1.3 * factor + 0.25)
    assert np.median(widths[300:]) < most
    assert np.quantile(widths[200:], 0.95) < 2 * most  # the next update must not count it again


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "most"), [("trend", 0.6), ("wander", 0.6), ("jump", 2)])
def test_a_moving_level_is_followed_with_its_coverage(name, most):
    """To repeat the last value gives 0.9. After the jump, no new posterior has taken over yet."""
    X, y = waves(2000)
    steps = np.random.default_rng(1).normal(0, 0.3, 2000)
    y += {
        "trend": 0.05 * np.arange(2000),
        "jump": 1000.0 * (np.arange(2000) > 1400),
        "wander": signal.lfilter([1], [1, -0.99], steps),
    }[name]
    settings = {"network": None, "chunk_size": None, "short_term": True}
    models = [learned(X[:1500], y[:1500], seed=seed, **settings) for seed in range(3)]
    held, _, middles = np.stack([followed(model, X[1500:], y[1500:]) for model in models], 1)
    assert 0.84 < held.mean() < 0.97
    assert np.median(np.abs(middles - y[1500:])) < most


def test_an_outlier_does_not_throw_the_next_forecasts():
    X, y = waves(1000)
    y += signal.lfilter([1], [1, -0.99], np.random.default_rng(1).normal(0, 0.3, 1000))
    y[949] = 1e12
    _, widths, middles = followed(learned(X[:950], y[:950], short_term=True), X[950:], y[950:])
    assert np.abs(middles - y[950:]).max() < 4
    assert widths.max() < 5


@pytest.mark.parametrize("short_term", [False, True])
def test_rows_that_hardly_count_do_not_widen_them(short_term):
    (X, y), model = waves(1000), quick(short_term=short_term)
    is_junk = np.arange(1000) % 10 == 9
    model.learn_many(X, y + 200 * is_junk, np.where(is_junk, 1e-6, 1))
    assert np.diff([model.predict_interval(x) for x in dicts(TEST[:300])]).mean() < 1


def test_an_earlier_region_keeps_its_intervals():
    model = quick(chunk_size=None)
    for region in range(3):
        X, y = waves(1000, seed=region)
        model.learn_many(np.add(X, [0, 0, 4 * region]), (-1) ** region * y)
    X, y = waves(500, seed=9)
    lower, upper = model.predict_interval(X)
    assert np.mean((lower <= y) & (y <= upper)) > 0.75
    assert np.mean(upper - lower) < 1.5


def test_variances_behind_a_transform_of_the_target_are_refused():
    with pytest.raises(TypeError, match="raw targets"):
        predict_uncertainty(preprocessing.TargetStandardScaler(quick()), {})


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.5, np.nan, "0.9", None])
def test_a_coverage_must_be_a_share(model, coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(TEST, coverage)


def test_they_are_reached_inside_a_pipeline():
    pipeline, rows = compose.Select(0) | preprocessing.StandardScaler() | quick(), dicts(TEST[:30])
    for x in rows:
        pipeline.learn_one(x, x[0])
    scaled = pipeline[1].transform_one({0: rows[0][0]})
    assert predict_interval(pipeline, rows[0], 0.8) == pipeline[-1].predict_interval(scaled, 0.8)
    assert pipeline.predict_one(rows[0], with_dist=True).mu == pipeline.predict_one(rows[0])
    with pytest.raises(TypeError, match="not ContinualClassifier"):
        predict_interval(ContinualClassifier(), rows[0])
