"""What the learner is for: remembering, adapting and knowing when it is unsure."""

import numpy as np
import pytest
from helpers import accuracy, blobs, dicts, small, snapshot

import streams
from streamvcl import ContinualClassifier, Solver
from streamvcl._benchmarks.bench import follow


def final_accuracy(stream, seed=0, **arguments):
    model = ContinualClassifier(seed=seed, **arguments)
    return follow(model, stream, [stream.n_samples]).final_accuracy


@pytest.mark.learns
@pytest.mark.parametrize(
    ("arguments", "mean", "deviation"),
    [
        ({"method": "td-vcl"}, 0.879, 0.013),
        ({"method": "kron-td-vcl"}, 0.926, 0.005),
        ({"replay": 0}, 0.819, 0.010),
    ],
    ids=str,
)
def test_a_miniature_benchmark(arguments, mean, deviation):
    """The figures are over seeds 0 to 23. Another machine's rounding acts as another seed."""
    stream = streams.PermutedDigits(n_tasks=5)
    scores = [final_accuracy(stream, seed, **arguments) for seed in range(4)]
    assert np.mean(scores) > mean - 4 * deviation / len(scores) ** 0.5


@pytest.mark.learns
def test_a_plain_network_forgets_the_miniature_benchmark():
    stream, model = (
        streams.PermutedDigits(n_tasks=5),
        ContinualClassifier(None, "online-mle", seed=0),
    )
    result = follow(model, stream, [stream.n_samples])
    assert result.final_accuracy < 0.7 < result.held_out["task 5"][-1]


@pytest.mark.learns
def test_old_classes_survive_new_ones():
    X, y = next(streams.PermutedDigits(n_tasks=1).iter_batches(10_000))
    order, model = np.argsort(y // 2, kind="stable"), ContinualClassifier(replay=200, seed=0)
    model.learn_many(X[order], y[order])
    model.flush()
    assert accuracy(model, *next(streams.PermutedDigits().iter_test_sets())) > 0.85


@pytest.mark.learns
def test_real_mnist_is_remembered(data):
    stream = streams.StreamingPermutedMNISTHard(data=data, n_tasks=2, validation=True)
    assert final_accuracy(stream, network=(100, 100)) > 0.96


def halves(rows, seed):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, X[:, 0] + X[:, 1] > 0


@pytest.mark.learns
@pytest.mark.parametrize(
    ("arguments", "recovers"),
    [
        ({}, True),
        ({"detect_drift": False}, False),
        ({"detect_drift": False, "half_life": 150}, True),
    ],
)
def test_swapped_labels_are_relearned(arguments, recovers):
    model = ContinualClassifier((16,), seed=0, **arguments)
    model.learn_many(*halves(5000, 0))
    X, y = halves(1500, 1)
    assert accuracy(model, X, y) > 0.93
    model.learn_many(X[:1000], ~y[:1000])
    model.flush()
    assert (accuracy(model, X[1000:], ~y[1000:]) > 0.93) == recovers
    replayed = snapshot(model).buffer.rows
    is_stale = model.classes_[replayed.output] == (replayed.x[:, :2].sum(1) > 0)
    assert (is_stale.mean() < 0.1) == recovers


@pytest.mark.learns
@pytest.mark.parametrize("share", [1.0, 0.2], ids=["abrupt", "mixed-in"])
def test_new_inputs_with_contrary_labels_cause_no_forgetting(share):
    model = ContinualClassifier((32,), seed=0)
    model.learn_many(*halves(3000, 0))
    X, y = halves(2000, 1)
    is_new = np.random.default_rng(2).random(2000) < share
    model.learn_many(X + np.outer(is_new, [0, 0, 5, 0]), y ^ is_new)
    model.flush()
    assert snapshot(model).rows == 5000
    assert accuracy(model, *halves(500, 3)) > 0.9


@pytest.mark.learns
def test_new_labels_are_noticed_although_the_inputs_shift_too():
    model = ContinualClassifier((16,), seed=0)
    model.learn_many(*halves(5000, 0))
    X, y = halves(2500, 1)
    X[:, 2] += 1
    model.learn_many(X[:2000], ~y[:2000])
    model.flush()
    assert accuracy(model, X[2000:], ~y[2000:]) > 0.93


@pytest.mark.learns
def test_a_noisy_steady_stream_raises_no_alarm():
    model, (X, y) = ContinualClassifier((16,), seed=0), halves(20_000, 0)
    model.learn_many(X, y ^ (np.random.default_rng(1).random(len(y)) < 0.2))
    model.flush()
    assert snapshot(model).rows == len(y)
    assert accuracy(model, *halves(500, 2)) > 0.9


@pytest.mark.learns
def test_the_first_rows_count_however_long_their_chunk():
    model, (X, y) = small(network=None, solver=Solver(), chunk_size=10**6), blobs(60)
    model.learn_many(X, y)
    assert snapshot(model) is None
    assert accuracy(model, *blobs(50, seed=1)) > 0.95


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("replay", [0, 1000])
def test_runs_of_labels_are_exploited(replay):
    """Only the last labels tell which run it is. The features tell which rows interrupt it."""
    rng = np.random.default_rng(0)
    X, runs = rng.normal(size=(2000, 30)), (rng.random(2000) < 0.01).cumsum() % 2
    interrupts = rng.random(2000) < 0.2
    X[:, 0] = 3 * interrupts
    model, hits = ContinualClassifier((8,), replay=replay, short_term=True, seed=0), []
    for x, y in zip(dicts(X), np.where(interrupts, 2, runs), strict=True):
        hits.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    assert np.mean(hits[400:]) > 0.9
    model.flush()
    assert np.mean((model.predict_many(X) == 2) == interrupts) > 0.95


@pytest.mark.learns
def test_uncertainty_adds_up_and_tells_noise_from_ignorance():
    X, y = halves(4000, 0)
    y = np.where(X[:, 2] > 0, np.random.default_rng(1).random(len(y)) < 0.5, y)
    model = ContinualClassifier((32,), seed=0, samples=64)
    model.learn_many(X[:200], y[:200])
    early = model.predict_uncertainty(X).epistemic.mean()
    model.learn_many(X[200:], y[200:])

    total, aleatoric, epistemic = model.predict_uncertainty(X)
    p = model.predict_proba(X)
    assert total == pytest.approx(-(p * np.log(p)).sum(1))
    assert total == pytest.approx(aleatoric + epistemic)
    assert 0 < epistemic.mean() < early / 2
    assert aleatoric[X[:, 2] > 0.5].mean() > 2 * aleatoric[X[:, 2] < -0.5].mean()
    assert (
        model.predict_uncertainty(X + np.array([0, 0, 4, 6])).epistemic.mean()
        > 3 * epistemic.mean()
    )


def test_mean_weights_have_no_epistemic_uncertainty():
    model, (X, y) = small(samples=0), blobs(50)
    model.learn_many(X, y)
    assert not model.predict_uncertainty(X).epistemic.any()
