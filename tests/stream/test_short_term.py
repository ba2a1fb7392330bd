"""The newest rows adjust an answer only where the caller says that its row is the next."""

import logging

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, answers, dicts, small, waves
from river import compose
from scipy import signal

from streamvcl import Background, ContinualClassifier, ContinualRegressor, Solver, evaluate
from streamvcl._stream.adapter import number_loops

X, NOISY = waves(1500)
WANDERING = NOISY + signal.lfilter([1], [1, -0.98], np.random.default_rng(1).normal(0, 0.4, 1500))


def wandering(estimator, **changes):
    model = small(estimator, chunk_size=200, replay=400, solver=Solver(min_steps=20), **changes)
    return model, WANDERING > 0 if estimator is ContinualClassifier else WANDERING


def one(model, x):
    is_number = isinstance(model, ContinualRegressor)
    return model.predict_one(x) if is_number else model.predict_proba_one(x)[model.classes_[0]]


@pytest.mark.parametrize("short_term", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_only_a_row_that_is_asked_about_alone_is_the_next(estimator, short_term):
    model, y = wandering(estimator, short_term=short_term)
    model.learn_many(X, y)
    posterior = model.clone({"short_term": False}, include_attributes=True)
    for batch in (X[:20], X[:1], dicts(X[:1])):
        assert np.array_equal(answers(model, batch), answers(posterior, batch))
    alone = [one(model, x) for x in dicts(X[:20])]
    together = answers(model, X[:20])[0 if estimator is ContinualRegressor else np.s_[:, 0]]
    assert (alone != pytest.approx(together, abs=1e-4)) == short_term
    with Background(model) as served:
        assert served.predict_one(dicts(X)[0]) == model.predict_one(dicts(X)[0])
        assert np.array_equal(served.predict_many(X[:20]), posterior.predict_many(X[:20]))


def late_loss(estimator, late, **changes):
    (model, y), rows, losses = wandering(estimator, **changes), dicts(X), []
    model.learn_many(X[:700], y[:700])
    for i in range(700 + late, len(y)):
        losses.append((float(model.predict_one(rows[i])) - y[i]) ** 2)
        model.learn_one(rows[i - late], y[i - late])
    return np.mean(losses)


@pytest.mark.exhaustive
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_newest_rows_are_trusted_as_far_as_the_delay_allows(estimator):
    assert late_loss(estimator, 2, short_term=True, delay=2) < 0.7 * late_loss(estimator, 2)
    told, untold = (late_loss(estimator, 100, short_term=True, delay=d) for d in (100, 0))
    assert told < min(1.05 * late_loss(estimator, 100), untold)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_clone_with_another_delay_forgets_the_old_stacking_weights(estimator):
    model, y = wandering(estimator, short_term=True)
    model.learn_many(X, y)
    late, x = model.clone({"delay": 10**6}, include_attributes=True), dicts(X)[0]
    late.learn_many(X[:400], y[:400])
    assert one(late, x) == pytest.approx(answers(late, X[:1])[0, 0], abs=1e-5)
    fresh = late.clone()
    fresh.learn_many(X, y)
    assert fresh.status.recent_score is not None


@pytest.mark.parametrize(("slope", "share"), [(0.5, 0.5), (3, 1), (-1, 0)])
def test_a_doubtful_correction_is_taken_back_as_far_as_it_was_wrong(slope, share):
    doubtful = np.array([2.0, -1, 3, 4])
    taken = number_loops.retract(np.zeros(2), doubtful, slope * doubtful[:3])
    assert taken == pytest.approx([0, *share * doubtful[1:]])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_evaluate_takes_no_held_out_row_or_batch_for_the_next(estimator):
    model, y = wandering(estimator, short_term=True)
    frame = pd.DataFrame(X, columns=[*"abc"])
    rows = [*zip(dicts(X[:200], "abc"), y[:200].tolist(), strict=True)]
    sets = {"rows": rows, "batch": (frame[:200], pd.Series(y[:200]))}
    result = evaluate(compose.Select(*"abc") | model, [(frame, pd.Series(y))], sets, every=10**6)
    errors = np.square(np.asarray(model.predict_many(frame[:200]), float) - y[:200]).mean()
    expected = errors**0.5 if estimator is ContinualRegressor else 1 - errors
    assert [*result.held_out.values()] == [[pytest.approx(expected, abs=1e-4)]] * 2


@pytest.mark.parametrize(
    ("short_term", "in_runs", "records"), [(False, True, 1), (False, False, 0), (True, True, 0)]
)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_one_record_says_when_it_would_help(estimator, short_term, in_runs, records, caplog):
    model, y = wandering(estimator, short_term=short_term)
    with caplog.at_level(logging.INFO, "streamvcl"):
        model.learn_many(X, y if in_runs else np.random.default_rng(0).permutation(y))
    assert caplog.text.count("short_term=True would help") == records
