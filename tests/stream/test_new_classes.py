"""A few rows teach a class at once, with no flush, and leave the others as they were."""

import copy
import pickle

import numpy as np
import pytest
from helpers import dicts, fingerprint, spy_on_objectives

from streamvcl import ContinualClassifier
from streamvcl._shared.rows import Rows
from streamvcl._variational.rebalancing import HEAVIEST_BURST, upweighted

ANALYTIC = {"method": "analytic", "network": (512,)}
CENTRES = np.random.default_rng(0).normal(size=(300, 64))


def rows(labels, seed=0):
    """Classes that overlap a little, as embeddings do."""
    return CENTRES[labels] + 1.5 * np.random.default_rng(seed).normal(
        size=(len(labels), 64)
    ), labels


def score(model, classes):
    X, y = rows(np.repeat(classes, 40), seed=9)
    return np.mean(model.predict_many(X) == y)


@pytest.mark.learns
@pytest.mark.parametrize("arguments", [{}, ANALYTIC], ids=["default", "analytic"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_ten_rows_teach_a_class(arguments, is_shuffled):
    model, old, new = ContinualClassifier(**arguments, seed=0), np.arange(8), np.arange(8, 11)
    model.learn_many(*rows(np.tile(old, 500)))
    before = score(model, old)
    model.learn_many(*rows((np.tile if is_shuffled else np.repeat)(new, 10), seed=1))
    assert model._engine.pending.size >= 30
    assert min(score(model, [label]) for label in new) > 0.6
    assert score(model, old) > before - 0.03 > 0.9


@pytest.mark.learns
def test_a_burst_outlasts_the_rows_that_follow_it():
    model, old = ContinualClassifier(seed=0), np.arange(8)
    model.learn_many(*rows(np.r_[np.tile(old, 400), np.full(10, 8), np.tile(old, 400)]))
    assert score(model, [8]) > 0.6


@pytest.mark.learns
def test_forty_classes_in_turn_are_all_kept():
    model, classes = ContinualClassifier(replay=400, seed=0), np.arange(40)
    model.learn_many(*rows(np.repeat(classes, 60)))
    assert score(model, classes) > 0.9


@pytest.mark.parametrize("arguments", [{}, ANALYTIC], ids=["default", "analytic"])
def test_a_provisional_update_depends_on_the_rows_alone(arguments):
    start = ContinualClassifier(**arguments, seed=0)
    start.learn_many(*rows(np.tile(np.arange(3), 100)))
    X, y = rows(np.r_[np.repeat([3, 4], 5), 0, 1])
    whole, single = copy.deepcopy(start), start
    whole.learn_many(X, y)
    for x, label in zip(dicts(X), y, strict=True):
        single.learn_one(x, label)
        single.predict_one(x)
    assert single._engine.predictor.learned
    assert fingerprint(single) == fingerprint(whole)
    for twin in (whole, pickle.loads(pickle.dumps(single))):
        assert np.array_equal(twin.predict_proba(X), single.predict_proba(X))


@pytest.mark.learns
def test_one_row_of_a_new_class_changes_the_answer_at_once():
    model, (X, y) = ContinualClassifier(classes=range(3), seed=0), rows(np.array([2]), seed=1)
    model.learn_many(*rows(np.arange(500) % 2))
    model.flush()
    before, logits = model.predict_proba(X)[0, 2], model._engine.answering.at_mean(X)
    model.learn_many(X, y)
    assert model.status.rows_pending == 1
    assert model.predict_proba(X)[0, 2] > 2 * before  # four seeds give 2.8 to 3.8 times
    assert model._engine.answering.at_mean(X)[0, 2] > logits[0, 2]  # not by calibration alone


def test_a_long_tail_of_classes_does_not_cost_an_update_each(monkeypatch):
    """24 seeds give 26 to 42. A background model, if a drift warning starts one, adds its own."""
    model = ContinualClassifier((8,), classes=range(300), detect_drift=False, seed=0)
    y = np.arange(1500) % 2
    y[500::5] = np.arange(2, 202)
    X, _ = rows(y)
    model.learn_many(X[:500], y[:500])
    updates = spy_on_objectives(monkeypatch)
    for x, label in zip(dicts(X[500:]), y[500:], strict=True):
        model.predict_one(x)
        model.learn_one(x, label)
    assert 5 < len(updates) < 50


def test_only_a_burst_is_upweighted_and_a_rare_class_keeps_its_rate():
    y = np.array([0, 2, 0, 1, 2, 0, 3, 3, 3, 3, 1])
    chunk = Rows(np.zeros((len(y), 1)), y, np.ones(len(y), np.float32))
    for total, lift in ((50.0, 100 / 4), (5000.0, HEAVIEST_BURST)):
        weights = np.bincount(y, upweighted(chunk, np.full(2, total)).w)
        assert weights == pytest.approx([3, 2, 2, lift])
