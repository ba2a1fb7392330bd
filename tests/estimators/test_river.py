"""River's own checks, and River's own parts around the estimator."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, METHODS, dicts, flushed, hasty, needles
from river import (
    active,
    checks,
    compat,
    compose,
    datasets,
    drift,
    ensemble,
    evaluate,
    feature_extraction,
    metrics,
    model_selection,
    preprocessing,
)

from streamvcl import ContinualClassifier

pytestmark = pytest.mark.filterwarnings("ignore:a feature is mostly beyond")


def stream(rows=1500):
    X, y = needles(rows)
    return list(zip(dicts(X), y.tolist(), strict=True))


def score(rows, model, **options):
    return evaluate.progressive_val_score(rows, model, metrics.Accuracy(), **options).get()


def lower_score(model, **options):
    """Of the model on the stream, and after a flush on new rows."""
    on_the_stream = score(stream(), model, **options)
    network, (X, y) = flushed(model), needles(200, seed=1)
    answers = [network.predict_one(x) for x in dicts(X)]
    if isinstance(answers[0], tuple):  # before River 0.28, a sampler adds if it wants the label
        answers = [label for label, _ in answers]
    return min(on_the_stream, np.mean(answers == y))


@pytest.mark.exhaustive
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_check_estimator_with_the_defaults(estimator):
    model = estimator()
    assert not model._unit_test_skips()
    names = {check.__name__ for check in checks.yield_checks(model)}
    assert "check_learn_many_matches_learn_one" in names  # dropped silently without pandas
    checks.check_estimator(model.clone({"seed": 0}))


@pytest.mark.exhaustive
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("method", METHODS)
def test_check_estimator_with_chunks_of_at_most_16_rows(method, estimator):
    checks.check_estimator(hasty(method, estimator=estimator, chunk_size=11))


def test_an_unseeded_model_passes_the_seeding_check():
    assert ContinualClassifier()._is_stochastic
    checks.common.check_seeding_is_idempotent(ContinualClassifier(), stream(40))


@pytest.mark.learns
def test_a_linear_model_can_be_cloned():
    assert lower_score(ContinualClassifier(network=(), classes=(), seed=0).clone()) > 0.9


@pytest.mark.learns
def test_150_rows_are_enough_without_a_flush():
    model = preprocessing.StandardScaler() | ContinualClassifier(seed=0)
    rows = list(datasets.Phishing())
    score(rows[:150], model)
    assert np.mean([model.predict_one(x) == y for x, y in rows[150:]]) > 0.82
    network = flushed(model)
    assert np.mean([network.predict_one(x) == y for x, y in rows[150:]]) > 0.82


@pytest.mark.learns
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ensemble.BaggingClassifier(model, n_models=2, seed=0),
        lambda model: drift.DriftRetrainingClassifier(model),
        lambda model: model_selection.SuccessiveHalvingClassifier(
            [model, model.clone({"network": (4,)})], metrics.Accuracy(), budget=1500
        ),
        lambda model: active.EntropySampler(model.clone({"classes": [0, 1, 2]}), seed=0),
    ],
)
def test_wrappers(wrap):
    assert lower_score(wrap(ContinualClassifier(seed=0))) > 0.9


@pytest.mark.learns
def test_delayed_labels():
    assert lower_score(ContinualClassifier(seed=0), delay=30) > 0.9


@pytest.mark.learns
def test_sample_weights_settle_a_conflict_inside_a_pipeline():
    model = compose.Select("a") | ContinualClassifier(seed=0)
    for _ in range(150):
        model.learn_one({"a": 1.0}, "light", w=1.0)
        model.learn_one({"a": 1.0}, "heavy", w=4.0)
    model[-1].flush()
    assert model.predict_proba_one({"a": 1.0})["heavy"] == pytest.approx(0.8, abs=0.07)


@pytest.mark.learns
@pytest.mark.parametrize("in_batches", [False, True])
def test_one_hot_encoder_and_tfidf_with_growing_vocabularies(in_batches):
    rng = np.random.default_rng(0)
    labels = rng.choice(["spam", "ham"], 400)
    words = [f"{label}{rng.integers(2 + i // 60)}" for i, label in enumerate(labels)]
    texts = [f"the {word} of filler{rng.integers(300)}" for word in words]
    for encoder, rows, batch in [
        (preprocessing.OneHotEncoder(), [{"word": word} for word in words], pd.DataFrame),
        (feature_extraction.TFIDF(), texts, pd.Series),
    ]:
        model = encoder | ContinualClassifier(seed=0)
        if in_batches:
            for i in range(0, 350, 50):
                model.learn_many(batch(rows[i : i + 50]), pd.Series(labels[i : i + 50]))
            assert np.mean(model.predict_many(batch(rows[350:])) == labels[350:]) > 0.8
        else:
            assert score(zip(rows, labels, strict=True), model) > 0.85


@pytest.mark.learns
def test_convert_river_to_sklearn():
    X, y = needles(300)
    model = compat.convert_river_to_sklearn(ContinualClassifier(seed=0)).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.95
    model.instance_.flush()
    assert model.score(X[150:], y[150:]) > 0.95


@pytest.mark.learns
@pytest.mark.exhaustive
def test_without_pandas(request):
    script = """
import sys
sys.modules["pandas"] = None
import polars as pl
from streamvcl import ContinualClassifier
if sys.argv[1] == "True":
    __import__("helpers").switch_off_updates()
model = ContinualClassifier(seed=0)
X = pl.DataFrame({"a": [1.0, -1.0] * 40, "b": [None, True] * 40})
model.learn_many(X, pl.Series(["up", "down"] * 40))
print(model.predict_many(X)[0], model.predict_one({"a": -1.0, "b": True}))
print(model.predict_proba_many(X)["up"][0] > 0.8)  # two labels may be right by chance
"""
    command = [sys.executable, "-c", script, str(request.config.getoption("--no-update"))]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | paths)
    assert result.stdout.split() == ["up", "down", "True"], result.stderr
