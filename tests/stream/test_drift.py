"""Changes of concept: followed, recalled, and never imagined."""

import logging
import pickle

import numpy as np
import pytest
from helpers import accuracy, blobs, dicts, fingerprint, rmse, snapshot, waves
from hypothesis import given, settings
from hypothesis import strategies as st

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._shared.rows import Rows
from streamvcl._stream.drift.concepts import POOL_SIZE


def linear(concept, rows, seed=0):
    X = np.random.default_rng([concept, seed]).normal(size=(rows, 10))
    return X, (X @ np.random.default_rng(concept).normal(size=(10, 4))).argmax(1)


def in_turn(*parts):
    parts = [linear(concept, rows, seed) for seed, (concept, rows) in enumerate(parts, 1)]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def drift(model):
    return model._engine.state.drift


@pytest.mark.learns
def test_a_concept_is_followed_and_then_recalled(caplog):
    model = ContinualClassifier(seed=0)
    with caplog.at_level(logging.INFO, "streamvcl"):
        model.learn_many(*in_turn((0, 3000), (1, 800)))
        assert accuracy(model, *linear(1, 500)) > 0.87
        model.learn_many(*in_turn((1, 700), (0, 100)))
    assert accuracy(model, *linear(0, 500)) > 0.93
    assert snapshot(model).rows > 2900
    assert caplog.text.count("the concept changed") == model.status.concept_changes == 2
    model.learn_many(*linear(1, 130, seed=9))
    assert accuracy(model, *linear(1, 500)) > 0.87


@pytest.mark.learns
def test_the_pool_is_bounded_and_its_rows_count_towards_replay():
    model = ContinualClassifier((16,), replay=200, short_term=True, seed=0)
    for concept in range(POOL_SIZE + 3):
        model.learn_many(*linear(concept, 1200))
        state = model._engine.state
        held = len(state.short_term.recent_rows or []) + len(snapshot(model).buffer.rows)
        assert held + drift(model).held_rows <= 200
    assert len(drift(model).pool) == POOL_SIZE
    assert drift(model).held_rows > 50


@pytest.mark.learns
def test_a_change_late_in_a_large_chunk_is_followed():
    model = ContinualClassifier(chunk_size=20_000, seed=0)
    model.learn_many(*linear(0, 2000))
    model.flush()
    model.learn_many(*in_turn((0, 7000), (1, 1000)))
    assert accuracy(model, *linear(1, 500)) > 0.87
    assert drift(model).pool[0].snapshot.rows == pytest.approx(9000, abs=20)


@pytest.mark.learns
def test_a_change_that_brings_a_new_class_is_followed():
    model, (X, y) = ContinualClassifier(seed=0), linear(1, 1700)
    model.learn_many(*linear(0, 3000))
    y[X[:, 0] > 1] = 4
    model.learn_many(X[:1200], y[:1200])
    assert accuracy(model, X[1200:], y[1200:]) > 0.8


@pytest.mark.learns
@pytest.mark.parametrize(("weight", "changes"), [(1e-3, False), (1, True)])
def test_wrong_rows_count_by_their_weight(weight, changes):
    model = ContinualClassifier((16,), seed=0)
    model.learn_many(*linear(0, 1500))
    model.learn_many(*linear(1, 900), w=weight)
    assert bool(drift(model).warning or drift(model).pool) == changes
    assert accuracy(model, *linear(int(changes), 500, seed=5)) > 0.85


def test_repeated_rows_change_no_concept():
    """As a sampler or a bagging ensemble delivers them."""
    rng, (X, y) = np.random.default_rng(0), linear(0, 2000)
    y = np.where(rng.random(len(y)) < 0.2, rng.integers(4, size=len(y)), y)
    model, warnings = ContinualClassifier((16,), seed=0), 0
    for part in np.array_split(np.repeat(np.arange(len(y)), rng.poisson(6, len(y))), 100):
        model.learn_many(X[part], y[part])
        warnings += drift(model).warning is not None
    assert warnings < 5
    assert not drift(model).pool


@pytest.mark.learns
def test_a_concept_returns_although_a_class_arrived_during_its_warning_period():
    model, (X, y) = ContinualClassifier((16,), seed=0), linear(1, 900)
    y[250::25] = 4
    for rows in (linear(0, 1500), (X, y), linear(0, 1200, seed=1)):
        model.learn_many(*rows)
    assert snapshot(model).seen > 1500
    assert accuracy(model, *linear(0, 500, seed=2)) > 0.9


@pytest.mark.learns
def test_features_that_arrive_during_changes_hide_none():
    model, rng = ContinualClassifier((16,), seed=0), np.random.default_rng(0)
    X = rng.normal(size=(3300, 3))
    y = (X[:, 0] > 0) ^ (np.arange(len(X)) // 1000 % 2 == 1)
    for i, (x, label) in enumerate(zip(dicts(X), y, strict=True)):
        late = {"late": rng.normal()} if i > 1100 else {}
        model.learn_one(x | late | ({f"rare {i}": 1.0} if i % 70 == 0 else {}), label)
        if i % 1000 == 800:
            rows = [x | late for x in dicts(X[i - 500 : i])]  # its absence would be information
            assert accuracy(model, rows, y[i - 500 : i]) > 0.9


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_slight_change_is_not_taken_for_a_glitch():
    """Most rows keep their labels, so the old posterior has long runs without an error.

    Of 120 seeds, three in four notice it within these 1,500 rows.
    """
    noticed = 0
    for seed in range(10):
        X = np.random.default_rng(seed).uniform(-1.7, 1.7, size=(7500, 2))
        y = X.sum(1) > np.where(np.arange(len(X)) < 6000, -1, -0.2)
        model = ContinualClassifier((16,), seed=seed)
        model.learn_many(X, y)
        noticed += len(drift(model).pool) == 1 and accuracy(model, X[6000:], y[6000:]) > 0.97
    assert noticed >= 5


@pytest.mark.learns
def test_classes_that_no_new_row_contradicts_are_kept():
    model, (X, y) = ContinualClassifier(seed=0), blobs(12_000, 8, 10)
    model.learn_many(X[:3000], y[:3000])
    X, y, is_swapped = X[3000:], y[3000:], y[3000:] < 2
    model.learn_many(X[is_swapped][:1500], 1 - y[is_swapped][:1500])
    assert model.status.concept_changes == 1
    assert accuracy(model, X[is_swapped], 1 - y[is_swapped]) > 0.98
    assert accuracy(model, X[~is_swapped], y[~is_swapped]) > 0.98


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_kind_of_input_that_no_new_row_contradicts_is_kept():
    model, (X, y) = ContinualRegressor(seed=0), waves(4000, noise=0.3)
    is_second = (np.arange(4000) % 2 == 1) | (np.arange(4000) >= 2000)
    X[:, 2] += 10 * is_second
    y[2000:] += 50
    model.learn_many(X[:3500], y[:3500])
    assert model.status.concept_changes == 1
    assert rmse(model, X[3500:], y[3500:]) < 1
    assert rmse(model, *waves(500, seed=1, noise=0.3)) < 1


@pytest.mark.learns
def test_a_change_is_noticed_although_labels_come_in_runs():
    rng, model = np.random.default_rng(0), ContinualClassifier(seed=0)
    X, y = rng.normal(size=(5000, 4)), (rng.random(5000) < 0.02).cumsum() % 2
    X[:, 0] += 2 * (2 * y - 1) * np.where(np.arange(5000) < 3000, 1, -1)
    model.learn_many(X[:4200], y[:4200])
    assert accuracy(model, X[4200:], y[4200:]) > 0.95


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_change_is_noticed_in_a_smooth_series():
    t, model = np.arange(3300), ContinualRegressor(seed=0)
    X = np.c_[np.sin(t / 46), np.cos(t / 46)]
    y = np.where(t < 2000, 5, -5) * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, len(t))
    model.learn_many(X[:3000], y[:3000])
    assert rmse(model, X[3000:], y[3000:]) < 0.3


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_slow_drift_is_followed():
    model, X = ContinualClassifier(seed=0), np.random.default_rng(0).normal(size=(70_000, 4))
    angles = np.pi / 2 * np.arange(-40_000, 30_000).clip(0) / 60_000
    y, hits = X[:, 0] * np.cos(angles) + X[:, 1] * np.sin(angles) > 0, []
    model.learn_many(X[:50_000], y[:50_000])
    for part in np.split(np.arange(50_000, 70_000), 20):
        hits.append(model.predict_many(X[part]) == y[part])
        model.learn_many(X[part], y[part])
    assert np.mean(hits) > 0.95


# A glitch, a change, and a return.
X, Y = in_turn((0, 700), (2, 100), (0, 300), (1, 900), (0, 250))
W = np.random.default_rng(0).choice([0.5, 1, 1, 1, 2], len(Y))


def quick():
    return ContinualClassifier((8,), chunk_size=200, replay=80, seed=0)


@pytest.fixture(scope="module")
def at_once():
    model = quick()
    model.learn_many(X, Y, W)
    return model


@pytest.mark.learns
def test_the_stream_for_deliveries_has_a_change_and_a_return(at_once):
    assert snapshot(at_once).seen < len(Y) - 800
    assert len(drift(at_once).pool) == 1
    assert accuracy(at_once, *linear(0, 300)) > 0.8


@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_any_delivery_through_warnings_and_returns_gives_the_same_model(at_once, seed):
    rng, model = np.random.default_rng(seed), quick()
    for part in np.split(np.arange(len(Y)), np.sort(rng.integers(len(Y), size=30))):
        singly, together = np.split(part, [rng.integers(20)])
        for x, i in zip(dicts(X[singly]), singly, strict=True):
            model.predict_one(x)
            model.learn_one(x, Y[i], W[i])
        model.learn_many(X[together], Y[together], W[together])
        if rng.random() < 0.5:
            model = pickle.loads(pickle.dumps(model))
    assert fingerprint(model) == fingerprint(at_once)
    assert np.array_equal(model.predict_proba(X[:50]), at_once.predict_proba(X[:50]))


def test_a_checkpoint_in_a_warning_period_resumes_exactly(at_once, tmp_path):
    model = quick()
    model.learn_many(X[:1450], Y[:1450], W[:1450])
    assert drift(model).background
    model.save(tmp_path / "model")
    model = ContinualClassifier.load(tmp_path / "model")
    model.learn_many(X[1450:], Y[1450:], W[1450:])
    assert fingerprint(model) == fingerprint(at_once)


def test_old_rows_beside_a_burst_of_a_new_class_raise_no_alarm():
    model, (X, y) = ContinualClassifier(seed=0), linear(0, 3000)
    model.learn_many(X, y)
    active, (X, y) = snapshot(model), linear(0, 120, seed=1)
    outputs = np.argsort(model.classes_)[y]
    outputs[40:] = 4
    rows = Rows(X.astype(np.float32), outputs, np.ones(120, np.float32))
    decision = drift(model).observe(active, np.full(4, 1e5), rows, 100)
    assert decision.drift.warning is None
