"""The default network widens on a long stream, within its bound."""

import numpy as np
import pytest
from helpers import ESTIMATORS, blobs, snapshot

import streams
from streamvcl import ContinualClassifier
from streamvcl._variational.networks import perceptron


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("features", "settings", "widths"),
    [
        (64, {"short_term": True}, [128, 256, 512, 512]),
        (4, {}, [64] * 4),
        (64, {"network": (20,)}, [20] * 4),
        (64, {"half_life": 50}, [128] * 4),
    ],
)
def test_only_the_default_on_wide_rows_grows(estimator, features, settings, widths, monkeypatch):
    monkeypatch.setattr(perceptron, "DOUBLINGS", (150, 250))
    model, (X, y), found = estimator(chunk_size=10**6, seed=0, **settings), blobs(100, features), []
    for _ in range(5):
        model.learn_many(X, y)
        model.flush()
        found.append(snapshot(model).layout[0].rows)
        assert np.isfinite(model.predict_one(dict(enumerate(X[0]))))
    assert found[1:] == widths


def test_new_units_change_no_answer(monkeypatch):
    model, (X, y) = ContinualClassifier(seed=0), blobs(300, 64)
    model.learn_many(X, y)
    monkeypatch.setattr(perceptron, "DOUBLINGS", (10,))
    grown = model._engine.learner._grown(last := snapshot(model), last.held)
    assert grown.layout[0].rows == 256
    assert grown.at_mean(X) == pytest.approx(last.at_mean(X), abs=1e-4)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_full_network_learns_the_newest_tasks_better_once_it_has_grown(monkeypatch):
    stream, scores = streams.PermutedDigits(n_tasks=60), []
    for doublings in ((), (20_000, 60_000)):
        monkeypatch.setattr(perceptron, "DOUBLINGS", doublings)
        model = ContinualClassifier(replay=2000, detect_drift=False, seed=0)
        for X, y in stream.iter_batches(2000):
            model.learn_many(X, y)
        newest = [*stream.iter_test_sets()][-12:-2]
        scores.append(np.mean([model.predict_many(X) == y for X, y in newest]))
    assert scores[1] > scores[0] + 0.05
