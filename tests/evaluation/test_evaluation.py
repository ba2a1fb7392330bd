"""The metrics on cases worked out on paper, and against River's own."""

import math

import numpy as np
import pandas as pd
import pytest
import river.evaluate
from helpers import blobs, dicts, fingerprint, small, waves
from river import (
    active,
    base,
    compose,
    conf,
    datasets,
    feature_extraction,
    forest,
    linear_model,
    metrics,
    multiclass,
    naive_bayes,
    preprocessing,
)

from streamvcl import ContinualRegressor, Evaluation, evaluate, sweep


class Scripted(base.Classifier):
    """Answers with the row itself."""

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return x


def test_test_then_train_figures():
    sure, unsure = {"a": 0.9, "b": 0.1}, {"a": 0.45, "b": 0.55}
    rows = [({}, "a"), (sure, "a"), (sure, "b"), (unsure, "b"), (unsure, "b")]
    result = evaluate(Scripted(), rows, every=3)
    assert (result.rows, result.answered, result.accuracy) == ([3, 5], 4, 0.75)
    assert result.recent_accuracy == [0.5, 1.0]
    assert result.log_loss == pytest.approx(-math.log(0.9 * 0.1 * 0.55 * 0.55) / 4)
    assert result.calibration_error == pytest.approx(((0.9 - 0.5) + (1 - 0.55)) / 2)


def test_a_label_left_out_of_the_answer_is_no_perfect_score():
    assert evaluate(Scripted(), [({"a": 1.0}, "b")]).log_loss > 30


def test_held_out_figures():
    held_out = {"a": [0.8, 0.9, 0.6], "b": [0.1, 0.7, 0.8], "c": [0.2, 0.3, 1.0]}
    told = Evaluation(
        rows=[1, 2, 3], train_seconds=0, held_out=held_out, learned_at={"a": 1, "b": 2, "c": 3}
    )
    assert told.average_accuracy == pytest.approx([0.8, 0.8, 0.8])
    assert told.forgetting == pytest.approx((0.3 - 0.1) / 2)
    assert told.backward_transfer == pytest.approx((-0.2 + 0.1) / 2)

    untold = told.model_copy(update={"learned_at": {}})
    assert untold.final_accuracy == pytest.approx(0.8)
    assert untold.anytime_accuracy == pytest.approx(5.4 / 9)
    assert (untold.forgetting, untold.backward_transfer) == pytest.approx((0.3, -0.3))


@pytest.mark.parametrize(
    "model",
    [
        forest.ARFClassifier(n_models=3, seed=0),
        preprocessing.StandardScaler() | small(),
        active.EntropySampler(small(classes=[False, True]), seed=0),
    ],
)
def test_the_accuracy_is_rivers_own(model):
    rows = list(datasets.Phishing().take(300))
    theirs = river.evaluate.progressive_val_score(rows, model.clone(), metrics.Accuracy())
    assert evaluate(model.clone(), rows).accuracy == theirs.get()


def test_watching_changes_nothing():
    watched, alone, (X, y) = small(), small(), blobs(105)
    result = evaluate(watched, zip(dicts(X), y, strict=True), {"blobs": blobs(50, seed=1)}, every=7)
    for row in zip(dicts(X), y, strict=True):
        alone.learn_one(*row)
    assert fingerprint(watched) == fingerprint(alone)
    assert len(result.held_out["blobs"]) == 15


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(
    "model",
    [
        pytest.param(small(), marks=pytest.mark.learns),
        forest.ARFClassifier(n_models=3, seed=0),
        pytest.param(preprocessing.StandardScaler() | small(), marks=pytest.mark.learns),
        linear_model.SoftmaxRegression(),
        (compose.Select(0) + compose.Discard(0)) | linear_model.SoftmaxRegression(),
        multiclass.OneVsRestClassifier(linear_model.PAClassifier()),
    ],
)
def test_any_classifier_takes_batches(model, form):
    X, y = blobs(400)
    batches = [(form(X[i : i + 50]), pd.Series(y[i : i + 50])) for i in range(0, 300, 50)]
    result = evaluate(model.clone(), batches, {"later": (form(X[300:]), y[300:])}, every=100)
    assert result.rows == [100, 200, 300]
    assert result.final_accuracy > 0.9


def test_naive_bayes_keeps_its_labels_on_frames():
    batch = pd.DataFrame({"text": ["good nice", "bad awful"] * 10}), pd.Series([1, 0] * 10)
    model = feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()
    assert evaluate(model, [batch], {"again": batch}).final_accuracy == 1


def test_watching_an_active_learner_in_a_pipeline_changes_nothing():
    rows = list(datasets.Phishing().take(300))
    sampler = active.EntropySampler(linear_model.LogisticRegression(), seed=0)
    model = preprocessing.StandardScaler() | sampler
    watched = evaluate(model.clone(), rows, {"first": rows[:50]}, every=20)
    assert watched.final_accuracy > 0.8
    assert watched.accuracy == evaluate(model.clone(), rows).accuracy


def test_a_result_prints_serialises_and_plots_any_name_as_text(tmp_path):
    name, (X, y) = r"_cost in $\oops$", blobs(40)
    result = evaluate(small(), [(X, y)] * 2, {name: (X, y)}, every=40)
    assert name in str(result)
    assert Evaluation.model_validate_json(result.model_dump_json()) == result
    figure = result.plot(tmp_path / "plot.png")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [name]


def test_a_used_up_stream_is_refused():
    with pytest.raises(ValueError, match="no rows"):
        evaluate(small(), iter([]))


@pytest.mark.parametrize(
    ("stream", "held_out", "cause"),
    [
        (blobs(30), None, "stream must yield"),
        ([blobs(30)], {"test": list(blobs(30))}, "'test' must yield"),
        ([blobs(30)], [blobs(30)], "need names"),
    ],
)
def test_data_in_the_wrong_form_is_named(stream, held_out, cause):
    with pytest.raises(TypeError, match=cause):
        evaluate(small(), stream, held_out)


class ScriptedNumbers(base.Regressor):
    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x["mean"]

    def predict_interval(self, x):
        return x["mean"] - x["reach"], x["mean"] + x["reach"]


def test_a_regressors_figures(tmp_path):
    given = [(0, math.inf, 1), (2, 2, 3), (2, 1, 5), (7, 3, "7")]
    rows = [({"mean": mean, "reach": reach}, y) for mean, reach, y in given]
    result = evaluate(ScriptedNumbers(), rows, {"last": rows[2:]}, every=2)
    assert result.recent_error == pytest.approx([1, 4.5**0.5])
    assert (result.rmse, result.mae, result.r2) == pytest.approx((2.75**0.5, 1.25, 1 - 2.75 / 5))
    assert (result.coverage, result.interval_width) == pytest.approx((2 / 3, 4))
    assert (result.final_error, result.held_out_coverage) == (4.5**0.5, {"last": 0.5})
    assert result.accuracy is result.final_accuracy is result.anytime_accuracy is None
    assert "coverage" in str(result)
    assert "accuracy" not in str(result)
    assert Evaluation.model_validate_json(result.model_dump_json()) == result
    assert result.plot(tmp_path / "plot.png").get_supylabel() == "RMSE"


def test_a_regressor_forgets_when_its_error_rises():
    held_out = {"a": [2.2, 2.0, 5.0], "b": [90.0, 3.0, 4.0], "c": [80.0, 70.0, 1.0]}
    result = Evaluation(rows=[1, 2, 3], train_seconds=0, held_out=held_out, is_regression=True)
    assert (result.forgetting, result.backward_transfer) == pytest.approx((2, -1.9))


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize(
    ("model", "has_intervals"),
    [
        (small(ContinualRegressor), True),
        (preprocessing.StandardScaler() | small(ContinualRegressor), True),
        (conf.RegressionJackknife(linear_model.LinearRegression(), 0.9), True),
        (preprocessing.StandardScaler() | linear_model.LinearRegression(), False),
    ],
)
def test_any_regressor_is_scored_as_river_does(model, has_intervals, in_batches):
    X, y = waves(100)
    rows = list(zip(dicts(X), y.tolist(), strict=True))
    batches = [(pd.DataFrame(X[i : i + 5]), pd.Series(y[i : i + 5])) for i in range(0, 100, 5)]
    theirs = river.evaluate.progressive_val_score(rows, model.clone(), metrics.RMSE()).get()
    result = evaluate(model.clone(), batches if in_batches else rows)
    assert result.rmse == pytest.approx(theirs, rel=0.5 if in_batches else 1e-9)
    assert (result.coverage or 0) > 0.6 if has_intervals else result.coverage is None


@pytest.mark.parametrize("validation", [None, {"later": waves(50, seed=1)}])
def test_a_sweep_of_regressors_prefers_the_least_error(validation):
    X, y = waves(200)
    rows = list(zip(dicts(X), y.tolist(), strict=True))
    models = {
        "stiff": linear_model.LinearRegression(l2=50),
        "free": linear_model.LinearRegression(),
    }
    result = sweep(models, rows, validation, seeds=1)
    assert result.best == "free"
    assert 0 < result.scores["free"] < result.scores["stiff"]
    with pytest.raises(ValueError, match="classifiers and regressors"):
        sweep(models | {"other": small()}, rows)


@pytest.mark.parametrize("outlier", [1e200, math.nan])
def test_a_regressor_that_has_diverged_comes_last(outlier):
    class Diverged(ScriptedNumbers):
        def predict_one(self, x):
            return outlier

    models = {"diverged": Diverged(), "sound": ScriptedNumbers()}
    assert sweep(models, [({"mean": 1, "reach": 1}, 2)], seeds=1).best == "sound"
