"""What `epistemic` means, and the draws that go with it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, blobs, fingerprint, small, waves
from scipy.special import entr, expit, rel_entr

from streamvcl import Background, ContinualClassifier, ContinualRegressor, merge

either = pytest.mark.parametrize("estimator", ESTIMATORS)
both_learners = pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])


def taught(estimator, method="kron-td-vcl", rows=400, **changes):
    X, y = waves(rows, noise=0.3)
    model = estimator((64,), method, seed=0, **changes)
    model.learn_many(X, y > 0 if estimator is ContinualClassifier else y)
    model.flush()
    return model


def epistemic(model, value):
    return model.predict_uncertainty({0: 0.5, 1: value, 2: 0.0}).epistemic.item()


@either
@both_learners
def test_a_far_value_is_in_doubt_until_like_rows_have_come(estimator, method):
    model = taught(estimator, method)
    usual = model.predict_uncertainty(waves(500, seed=1)[0]).epistemic.max()
    assert min(epistemic(model, 50), epistemic(model, -50)) > 2 * usual
    doubts = [epistemic(model, 50)]
    for count in (1, 3, 8):
        model.learn_many(np.tile([0.5, 50, 0], (count, 1)), [1] * count)
        model.flush()
        doubts.append(epistemic(model, 50))
    assert doubts == sorted(doubts, reverse=True)
    assert doubts[-1] < doubts[0] / 4 and doubts[1] > usual  # noqa: PT018


def test_a_far_value_widens_the_interval_and_a_new_record_does_not():
    model = taught(ContinualRegressor)
    inside, record, far = (np.ptp(model.predict_interval({0: 0, 1: 0, 2: v})) for v in (1, 1.3, 9))
    assert record < 1.5 * inside
    assert far > 5 * inside


def test_new_times_and_codes_are_not_far_values():
    days = pd.date_range("2020-01-01", periods=200, freq="h")
    X = pd.DataFrame({"at": days, "shop": np.arange(200) % 5, "x": np.arange(200) % 2})
    model = ContinualClassifier(categorical=["shop"], seed=0)
    model.learn_many(X, X.x)
    new = X[:1].assign(at=days[0] + pd.Timedelta(days=90), shop=10**6)
    total = model.predict_uncertainty(new).total
    assert total == pytest.approx(entr(model.predict_proba(new)).sum())


def test_a_pixel_that_has_hardly_varied_is_judged_as_the_others():
    X = np.random.default_rng(0).uniform(size=(200, 100))
    X[:, 0] /= 1000
    model = small()
    model.learn_many(X, X[:, 1] > 0.5)
    X[0, 0], X[1, 0] = 1, 100
    novelty = model._engine.predictor.doubt(X[:2]).novelty
    assert novelty[0] < 0.6 < 0.98 < novelty[1]


def test_the_ranges_are_stored_and_merged():
    X, y = blobs(200)
    parts = [small(method="analytic") for _ in range(3)]
    for model, columns, shift in zip(parts, ("abcd", "dcba", "abcd"), (0, 100, 0), strict=True):
        model.learn_many(pd.DataFrame(X, columns=[*columns]).assign(a=X[:, 0] + shift), y)
    assert fingerprint(pickle.loads(pickle.dumps(parts[0]))) == fingerprint(parts[0])
    rows = [dict.fromkeys("abcd", 0.0) | {name: 100.0} for name in "ab"]
    near, far = (
        merge(parts)
        ._engine.predictor.doubt(parts[0]._reader.to_predict(parts[0]._reader.read_rows(rows)))
        .novelty
    )
    assert near == 0
    assert far > 0.9


@pytest.mark.exhaustive
@pytest.mark.learns
@either
def test_it_is_on_the_scale_of_the_error(estimator):
    rng, ratios = np.random.default_rng(0), []
    X = rng.uniform(-1, 1, (7000, 4))
    f = 2 * np.sin(3 * X[:, 0]) + 2 * X[:, 1]
    y = rng.random(7000) < expit(f) if estimator is ContinualClassifier else rng.normal(f)
    model, new, truth = estimator(seed=0), X[6000:], f[6000:]
    for start, end in ((0, 1000), (1000, 6000)):
        model.learn_many(X[start:end], y[start:end])
        if estimator is ContinualClassifier:
            p = model.predict_proba(new)[:, model.classes_.argmax()]
            errors = rel_entr(expit(truth), p) + rel_entr(expit(-truth), 1 - p)
        else:
            errors = (model.predict_many(new) - truth) ** 2
        ratios.append(model.predict_uncertainty(new).epistemic.mean() / errors.mean())
    assert errors.mean() < 0.05
    assert 1 / 3 < min(ratios) <= max(ratios) < 3


@both_learners
def test_a_regressors_draws_have_the_epistemic_variance(method):
    model, X = taught(ContinualRegressor, method), waves(6, seed=1)[0]
    X[0, 2] = 6
    draws = np.array([model.predict_sample(X, seed=seed) for seed in range(400)])
    variances = model.predict_uncertainty(X).epistemic
    assert draws.var(0) == pytest.approx(variances, rel=0.25)
    assert np.abs(draws.mean(0) - model.predict_many(X)) / variances**0.5 == pytest.approx(
        0, abs=0.2
    )


@both_learners
def test_a_classifiers_draws_have_its_mean_and_its_mutual_information(method):
    model, X = taught(ContinualClassifier, method), waves(40, seed=1)[0]
    draws = np.array([model.predict_sample(X, seed=seed) for seed in range(300)])
    assert draws.mean(0) == pytest.approx(model.predict_proba(X), abs=0.04)
    information = entr(draws.mean(0)).sum(1) - entr(draws).sum(2).mean(0)
    assert information.mean() == pytest.approx(model.predict_uncertainty(X).epistemic.mean(), 0.4)
    far = [model.predict_sample({0: 0, 1: 99, 2: 0}, seed=seed)[True] for seed in range(50)]
    assert 0.25 < np.mean(far) < 0.75


@either
def test_a_draw_is_one_function_of_the_rows(estimator):
    model, X = taught(estimator), waves(1100, seed=1)[0]
    before, X[-1] = fingerprint(model), X[0]
    drawn = model.predict_sample(X, seed=3)
    assert model.predict_sample(X[700:703], seed=3) == pytest.approx(drawn[700:703], abs=1e-4)
    assert model.predict_sample(X, seed=4) != pytest.approx(drawn, abs=1e-3)
    unseeded = model.predict_sample(X)
    assert unseeded[-1] == pytest.approx(unseeded[0], abs=1e-4)
    assert fingerprint(model) == before
    with Background(model) as served:
        assert np.array_equal(served.predict_sample(X, seed=3), drawn)


def test_a_draw_has_the_form_of_an_answer():
    frame = pd.DataFrame(waves(3)[0], index=[7, 8, 9])
    classifier, regressor = map(taught, ESTIMATORS)
    assert classifier.predict_sample(frame).index.tolist() == [7, 8, 9]
    assert classifier.predict_sample({0: 0.1}).keys() == {False, True}
    assert regressor.predict_sample(frame).index.tolist() == [7, 8, 9]
    assert isinstance(regressor.predict_sample({0: 0.1}), float)
    assert ContinualClassifier().predict_sample({0: 0.1}) == {}
    assert np.isfinite(ContinualRegressor().predict_sample({0: 0.1}))
