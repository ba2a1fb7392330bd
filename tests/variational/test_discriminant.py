"""Class statistics follow the hidden layer, and refit the last layer for old classes."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import fingerprint, snapshot
from torch import nn

from streamvcl import ContinualClassifier
from streamvcl._variational import discriminant
from streamvcl._variational.discriminant import ClassStatistics

RNG = np.random.default_rng(0)
CENTRES = RNG.normal(size=(30, 64))
Y, LABELS = np.repeat(np.arange(30), 100), np.arange(1500) % 30
X, TESTS = ((CENTRES[y] + 2 * RNG.normal(size=(len(y), 64))).astype("f") for y in (Y, LABELS))


def summed(x, y=Y):
    return ClassStatistics().plus(x.astype(float), y, np.ones(len(y)))


def module(*ending):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 30), *ending)


def test_statistics_in_parts_are_those_of_all_the_rows():
    w, statistics = RNG.integers(1, 4, len(Y)), ClassStatistics()
    for part in np.split(np.arange(len(Y)), [150, 1720]):
        statistics = statistics.plus(X[part].astype(float), Y[part], w[part].astype(float))
    x, y = X.repeat(w, 0).astype(float), Y.repeat(w)
    means = np.array([x[y == label].mean(0) for label in range(30)])
    assert statistics.means == pytest.approx(means)
    assert statistics.scatter == pytest.approx((x - means[y]).T @ (x - means[y]))


def test_they_follow_a_linear_map_that_one_class_shows(monkeypatch):
    monkeypatch.setattr(discriminant, "SHRINKAGE", 0)
    after = X @ RNG.normal(size=(64, 70)) + 3
    moved, right = summed(X).moved(X[:100].astype(float), after[:100]), summed(after)
    assert moved.means == pytest.approx(right.means, abs=1e-3)
    assert moved.scatter == pytest.approx(right.scatter, abs=1, rel=1e-3)


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("network", [None, module(), module(nn.LogSoftmax(1))])
def test_the_refitted_layer_keeps_classes_that_have_one_kept_row(network):
    model = ContinualClassifier(network, replay=30, seed=0)
    model.learn_many(X, Y)
    model.flush()
    own = replace(snapshot(model), statistics=None).at_mean(TESTS).argmax(1)
    answers = model.predict_many(TESTS)
    assert np.mean(answers == LABELS) > np.mean(own == LABELS) + 0.01  # modules gain .02 to .04
    exported = model.to_module()(torch.tensor(TESTS)).argmax(1).numpy()
    assert np.mean(exported == answers) > 0.95


@pytest.mark.exhaustive
@pytest.mark.learns
def test_one_outlying_cell_does_not_spoil_a_modules_probabilities():
    losses = []
    for cell in (0, 1e6):
        model, x = ContinualClassifier(module(), replay=300, seed=0), X.copy()
        x[1200, 3] = cell
        model.learn_many(x, Y)
        losses.append(-np.log(model.predict_proba(TESTS)[np.arange(1500), LABELS]).mean())
    assert losses[1] < 1.5 * losses[0] < 1.5


def test_statistics_that_start_late_do_not_take_the_past_for_sorted():
    model = ContinualClassifier(replay=15_000, seed=0)
    model.learn_many(TESTS, LABELS)
    model.flush()
    assert snapshot(model).statistics is None
    model.learn_many(X[:20] + 3, [30] * 20)
    model.flush()
    assert snapshot(model).statistics.share < 0.05


def test_a_stored_model_goes_on_with_its_statistics():
    model = ContinualClassifier(replay=60, seed=0)
    model.learn_many(X[:500], Y[:500])
    twin = pickle.loads(pickle.dumps(model))
    assert snapshot(twin).statistics.share > 0.5
    for each in (model, twin):
        each.learn_many(X[500:800], Y[500:800])
    assert fingerprint(twin) == fingerprint(model)


def test_shuffled_rows_leave_the_last_layer_nearly_as_it_is():
    model = ContinualClassifier(replay=3000, seed=0)
    model.learn_many(TESTS, LABELS)
    assert snapshot(model).statistics.share < 0.1


class Reversed(nn.Module):
    def forward(self, logits):
        return logits.flip(1)


@pytest.mark.parametrize(
    "settings", [{"network": module(Reversed())}, {"network": ()}, {"method": "batch-mle"}]
)
def test_a_network_or_method_that_they_do_not_suit_has_none(settings):
    model = ContinualClassifier(**settings, replay=60, seed=0)
    model.learn_many(X[:400], Y[:400])
    assert snapshot(model).statistics is None
