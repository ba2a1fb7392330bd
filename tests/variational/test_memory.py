"""The defaults keep what was learned, with no flush, whatever the newest rows look like."""

import copy
import warnings

import numpy as np
import pytest
from helpers import accuracy, blobs, dicts, fingerprint, flushed, small, snapshot
from sklearn.datasets import load_digits

from streamvcl import ContinualClassifier, methods

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(Y))
(X, TEST), (Y, LABELS) = (np.split(each[ORDER], [1400]) for each in (X / 16, Y))


def score(model, part=slice(None)):
    return np.mean(model.predict_many(TEST[part]) == LABELS[part])


@pytest.mark.learns
def test_classes_that_come_one_at_a_time_need_no_flush():
    model, order = ContinualClassifier(seed=1), np.argsort(Y, kind="stable")
    model.learn_many(X[order], Y[order])
    best = score(flushed(model))
    assert best > 0.9
    assert score(model) > best - 0.03


@pytest.mark.learns
def test_old_inputs_need_no_flush_without_replay():
    model = ContinualClassifier(replay=0, seed=1)
    model.learn_many(X, Y)
    model.learn_many(X[Y == 3][:, ::-1], Y[Y == 3])
    assert score(model) > max(score(flushed(model)) - 0.03, 0.8)


@pytest.fixture(scope="module")
def before_the_glitch():
    model, new = ContinualClassifier(seed=1), np.flatnonzero(Y >= 5)
    for part in (Y < 5, new[:350]):
        model.learn_many(X[part], Y[part])
    return model, new[:350], new[350:]


@pytest.mark.learns
@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize("kind", ["wrong labels", "blank", "garbled"])
def test_a_glitch_leaves_the_old_classes(before_the_glitch, kind, rows):
    start, first, rest = before_the_glitch
    rng, clean, model = np.random.default_rng(0), copy.deepcopy(start), copy.deepcopy(start)
    x, y = X[first[:rows]], Y[first[:rows]]
    glitches = {
        "wrong labels": (x, rng.integers(10, size=rows)),
        "blank": (0 * x, y),
        "garbled": (rng.random(x.shape), y),
    }
    model.learn_many(*glitches[kind])
    for each in (clean, model):
        each.learn_many(X[rest], Y[rest])
    assert snapshot(model).rows + model._engine.pending.size == 1400 + rows
    assert score(model, LABELS < 5) > max(score(clean, LABELS < 5) - 0.05, 0.85)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_late_labels_do_not_mislead():
    """Labels come in runs, and 72 rows late, by when the run is usually over."""
    rng = np.random.default_rng(0)
    y = (rng.random(3000) < 0.03).cumsum() % 2
    X = np.stack([2 * y - 1 + rng.normal(size=3000), np.sin(np.arange(3000) / 200)], 1)
    X = np.hstack([X, np.cos(np.arange(3000)[:, None] / [7, 19, 31])])
    rows, hits = dicts(X), []
    for seed in range(3):
        model = ContinualClassifier(short_term=True, delay=72, seed=seed)
        for i in range(72, 3000):
            model.learn_one(rows[i - 72], y[i - 72])
            hits.append(model.predict_one(rows[i]) == y[i])
        assert accuracy(flushed(model), X, y) > 0.75
    assert np.reshape(hits, (3, -1))[:, 500:].mean() > np.mean((X[:, 0] > 0) == y) - 0.06


def test_a_half_life_leaves_the_chunks_as_long():
    models = [ContinualClassifier((4,), half_life=life, seed=0) for life in (None, 100)]
    for model in models:
        model.learn_many(*blobs(4000))
    assert snapshot(models[1]).updates <= snapshot(models[0]).updates + 3


def test_weights_that_sum_to_one_are_named():
    with pytest.warns(UserWarning, match="sample weight.*mean of about 1"):
        small().learn_many(*blobs(100), w=np.r_[0.1, np.full(99, 0.9 / 99)])
    with warnings.catch_warnings(action="error"):
        small().learn_many(*blobs(100), w=np.repeat([1, 0.01], 50))


def test_without_replay_the_window_is_one_posterior():
    models = [small(method=methods.KronTDVCL(n=n), replay=0) for n in (1, 4)]
    for model in models:
        model.learn_many(*blobs(100))
    assert fingerprint(models[0])[1] == fingerprint(models[1])[1]


def test_before_learning_all_uncertainty_is_epistemic():
    rows, labels = blobs(40)
    heads = small()
    heads.learn_many(rows, labels, task="learned")
    cases = (small(), None, 2), (small(classes=[*"abc"]), None, 3), (heads, "unseen", 3)
    for model, task, classes in cases:
        total, aleatoric, epistemic = model.predict_uncertainty(rows, task=task)
        assert total == pytest.approx(np.log(classes))
        assert np.array_equal(total, epistemic)
        assert not aleatoric.any()
    assert heads.predict_uncertainty(rows, task="learned").aleatoric.all()
