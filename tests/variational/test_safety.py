"""Degenerate data, divergence and interruption."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import NETWORK_METHODS, accuracy, blobs, fingerprint, small, snapshot, trained

from streamvcl import ContinualClassifier, Solver
from streamvcl._variational import update
from streamvcl._variational.batches import Feed
from streamvcl._variational.networks.perceptron import Perceptron
from streamvcl._variational.posteriors.curvature import WIDEST_FACTOR

X, Y = blobs(200, seed=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", NETWORK_METHODS)
@pytest.mark.parametrize(
    ("rows", "labels", "changes"),
    [
        (X * 0, Y, {}),
        (np.tile(X[:, :1], 30), Y, {}),
        (X, Y * 0, {}),
        (X[np.argsort(Y)], np.sort(Y), {}),
        (X[:40], Y[:40], {"chunk_size": 1}),
        (X * 1e-30, Y, {"network": (1, 1, 1)}),
    ],
    ids=["zeros", "rank-one", "one-class", "sorted", "one-row-chunks", "dead-units"],
)
def test_degenerate_streams_stay_finite(method, rows, labels, changes):
    model = small(method=method, **changes)
    model.learn_many(rows, labels)
    model.flush()
    assert model.predict_proba(rows).sum(1) == pytest.approx(1)
    assert snapshot(model).window[0].mean.isfinite().all()


@pytest.mark.learns
@pytest.mark.filterwarnings("error")
def test_a_billion_rows_worth_of_evidence_stays_finite():
    model, rows = small(), np.hstack([X, X, X * 0])
    model.learn_many(rows, Y, w=5e6)
    model.learn_many(rows, Y)
    assert np.isfinite(model.predict_uncertainty(rows)).all()
    assert accuracy(model, rows, Y) > 0.9


@pytest.mark.learns
@pytest.mark.parametrize("raises", [True, False])
def test_a_failed_decomposition_falls_back_to_the_diagonal(monkeypatch, raises):
    def fail(matrix):
        if raises:
            raise torch.linalg.LinAlgError("did not converge")
        return torch.return_types.linalg_eigh([matrix[0], matrix * torch.nan])

    monkeypatch.setattr(torch.linalg, "eigh", fail)
    assert accuracy(trained(200), X, Y) > 0.95


@pytest.mark.exhaustive
@pytest.mark.learns
def test_rounding_in_a_rank_deficient_factor_does_not_push_the_means_apart():
    rows, labels = blobs(60_000, features=5, classes=5)
    rows = np.hstack([rows, rows[:, :1]])
    model = small(network=(16,), chunk_size=50, solver=Solver(min_steps=2))
    model.learn_many(rows, labels, w=1000)
    assert snapshot(model).window[0].mean.abs().max() < 100
    assert accuracy(model, rows[:500], labels[:500]) > 0.95


def test_small_chunks_share_decompositions(monkeypatch):
    calls, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda m: calls.append(len(m)) or eigh(m))
    model = trained(1500, network=(64,))
    assert 3 < calls.count(65) < snapshot(model).updates / 8


@pytest.mark.learns
def test_a_factor_that_grows_too_wide_keeps_its_diagonal():
    model = trained(chunk_size=30)
    for x, y in zip(X[:70], Y, strict=False):
        model.learn_one({**dict(enumerate(x)), **dict.fromkeys(range(4, 3000), 0.01)}, y)
    assert snapshot(model).window[0].curvature[0].inputs.shape == (
        snapshot(model).layout[0].columns,
    )
    assert WIDEST_FACTOR < 3001 <= snapshot(model).layout[0].columns
    assert model._raw_memory_usage < 3001**2 / 4
    one_by_one = [list(model.predict_proba_one(dict(enumerate(x))).values()) for x in X[:20]]
    assert one_by_one == pytest.approx(model.predict_proba(pd.DataFrame(X[:20])), abs=1e-5)
    assert accuracy(model, pd.DataFrame(X), Y) > 0.95


@pytest.mark.learns
@pytest.mark.filterwarnings("error")
def test_a_rate_that_diverges_is_backed_off():
    model = trained(300, method="online-mle", solver=Solver(learning_rate=30))
    assert snapshot(model).window[0].mean.abs().max() < 100
    assert accuracy(model, X, Y) > 0.8


def test_an_update_that_cannot_be_rescued_keeps_the_posterior_and_the_rows(monkeypatch):
    model = trained(chunk_size=1000)
    model.flush()
    good = snapshot(model)
    model.learn_many(X, Y)
    with monkeypatch.context() as patch:
        patch.setattr(update.Fit, "descend", lambda fit, back_off: fit.start * torch.nan)
        with pytest.warns(RuntimeWarning, match="diverged.*200 rows stay pending"):
            model.flush()
    assert snapshot(model) is good
    model.flush()
    assert snapshot(model).rows == good.rows + 200


def test_a_row_that_always_diverges_does_not_block_the_stream():
    class Root(torch.nn.Linear):
        def forward(self, x):
            """At 0 it is finite, so the row is let in, but it has no gradient."""
            return (super().forward(x).exp() * (x[:, :1] > -9)).sqrt()

    model = trained(network=Root(4, 3))
    with pytest.warns(RuntimeWarning) as caught:
        model.learn_many(np.vstack([X[:1] - 50, X]), [0, *Y])
    assert " 1 were dropped after 3 attempts" in str(caught[-1].message)
    model.flush()
    assert (snapshot(model).rows, model.status.rows_seen) == (105 + 200, 105 + 201)


def test_an_interrupt_loses_nothing(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model, undisturbed = trained(), trained()
    with monkeypatch.context() as patch:
        patch.setattr(update.DataTerm, "curvature", interrupt)
        with pytest.raises(KeyboardInterrupt, match="pending rows were kept"):
            model.learn_many(X[:100], Y[:100])
    model.learn_many(X[100:], Y[100:])
    undisturbed.learn_many(X, Y)
    assert fingerprint(model) == fingerprint(undisturbed)


def test_a_column_that_never_stops_moving_gets_a_bounded_number_of_inputs():
    model, rng, sizes = (
        small(network=(), chunk_size=300, detect_drift=False),
        np.random.default_rng(0),
        [],
    )
    for stage in range(30):
        model.learn_many(1e4 * stage + rng.random((2500, 1)), rng.integers(2, size=2500))
        model.flush()
        sizes.append(len(pickle.dumps(model)))
    assert snapshot(model).encoder.summary.width == 3 * 16  # itself, and its tents
    assert sizes[-1] < 1.05 * sizes[22]


@pytest.mark.exhaustive
@pytest.mark.usefixtures("as_given")  # the inputs may grow, up to the bound above
def test_the_state_does_not_grow_over_10_000_chunks():
    model = small(network=(), chunk_size=1, solver=Solver(epochs=1, min_steps=1))
    sizes = []
    for rows in (200, 9800):
        model.learn_many(*blobs(rows))
        sizes.append(len(pickle.dumps(model)))
    assert snapshot(model).updates == 10_000
    assert sizes[1] < 1.05 * sizes[0]


def test_memory_usage_counts_the_tensors():
    model = ContinualClassifier((1000,), "vcl", chunk_size=1000)
    model.learn_many(np.ones((4, 999)), [0, 1, 0, 1])
    model.flush()
    weights, extremes = 2 * 4 * 1000 * 1000, 16 * 8 * 999
    assert model._raw_memory_usage == pytest.approx(weights + extremes, rel=0.02)


@pytest.mark.learns
@pytest.mark.parametrize(("method", "rounding"), [("td-vcl", 0), ("kron-td-vcl", 1e-3)])
def test_a_chunk_too_large_to_copy_is_learned_alike(monkeypatch, method, rounding):
    def means():
        model = small(method=method, chunk_size=100, solver=Solver(min_steps=30))
        model.learn_many(*blobs(400))
        return snapshot(model).window[0].mean

    whole = means()
    monkeypatch.setattr("streamvcl._variational.batches.LARGE", 0)
    monkeypatch.setattr("streamvcl._variational.batches.SLICE", 13)
    assert whole[-3:].any()
    assert (means() - whole).abs().max() <= rounding


def test_off_the_cpu_a_large_chunk_is_moved_once(monkeypatch):
    monkeypatch.setattr("streamvcl._variational.batches.LARGE", 0)
    x, meta = np.ones((9, 4), np.float32), torch.device("meta")  # from which nothing can be read
    feed = Feed(Perceptron(()), x, x[:2], meta, None, np.random.default_rng(0))
    assert feed[torch.arange(11, device=meta)].shape == (11, 5)


@pytest.mark.learns
def test_to_turn_the_rows_or_the_first_layer_is_the_same_update(monkeypatch):
    def means():
        model = small(chunk_size=100, solver=Solver(min_steps=30))
        model.learn_many(*blobs(400))
        return snapshot(model).window[0].mean

    rows_turned = means()
    monkeypatch.setattr("streamvcl._variational.objective.DataTerm.prepare_for", lambda *_: None)
    assert 0 < (means() - rows_turned).abs().max() < 0.01
