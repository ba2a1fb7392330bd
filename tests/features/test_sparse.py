"""Sparse rows stay sparse, and every form of them is learned alike."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from helpers import (
    NETWORK_METHODS,
    accuracy,
    dicts,
    fingerprint,
    small,
    snapshot,
    spy_on_objectives,
)
from hypothesis import given
from hypothesis import strategies as st
from river import feature_extraction

from streamvcl import ContinualClassifier, evaluate
from streamvcl._features import columns
from streamvcl._shared import matrices
from streamvcl._shared.layout import InputSummary, size, split
from streamvcl._shared.matrices import Sparse
from streamvcl._variational.networks.perceptron import Perceptron
from streamvcl._variational.posteriors.curvature import Diagonal, KroneckerFactors


def texts(rows, vocabulary=2000, seed=0):
    """Eight words a row. One of the first twenty tells the class."""
    rng = np.random.default_rng(seed)
    y, words = rng.integers(2, size=rows), rng.integers(20, vocabulary, size=(rows, 8))
    words[:, 0] = 2 * rng.integers(10, size=rows) + y
    cells = np.repeat(np.arange(rows), 8), words.ravel()
    return scipy.sparse.csr_array((rng.uniform(0.2, 0.5, 8 * rows), cells), (rows, vocabulary)), y


def without_zeros(X):
    return [{j: value for j, value in x.items() if value} for x in dicts(X.toarray())]


@given(seed=st.integers(0, 999), rows=st.integers(0, 6), width=st.integers(0, 6))
def test_both_forms_of_a_matrix_hold_the_same(seed, rows, width):
    rng = np.random.default_rng(seed)
    array = rng.choice([np.nan, 0, 1.5, 2**30 + 1], (rows, width))
    listed, order = matrices.sparse(array), rng.permutation(rows)
    for change in (
        lambda x: x[1:-1],
        lambda x: x[::2],
        lambda x: x[order],
        lambda x: x[order > 1],
        lambda x: matrices.with_width(x, 3),
        lambda x: matrices.stack([x, np.ones((2, 4)), x]),
        lambda x: matrices.picked(x, np.array([4, 1])),
        matrices.counts,
        matrices.packed,
    ):
        np.testing.assert_array_equal(matrices.dense(change(listed)), change(array))


def test_every_form_of_sparse_rows_is_learned_alike():
    X, y = texts(120, 400)
    X = X.tolil()
    X[50, :200], X[60, 30] = 1, np.nan  # a row that is not sparse, and a gap
    X, expected = X.tocsr(), small()
    expected.learn_many(X, y)
    frame = pd.DataFrame(X.toarray())
    for form in [
        X.toarray(),
        X.tocsc(),
        scipy.sparse.coo_matrix(X),
        torch.tensor(X.toarray()).to_sparse(),
        frame,
        frame.astype(pd.SparseDtype(float, 0)),
        dicts(X.toarray()),
        [*without_zeros(X[:50]), *dicts(X[[50]].toarray()), *without_zeros(X[51:])],
    ]:
        model = small()
        model.learn_many(form, y)
        assert fingerprint(model)[1] == fingerprint(expected)[1]
        assert np.array_equal(model.predict_proba(form), expected.predict_proba(X))


@pytest.mark.learns
@pytest.mark.parametrize("method", NETWORK_METHODS)
def test_every_method_learns_sparse_rows(method):
    """The words that tell the class are louder, or UCL would find them with some seeds only."""
    model = small(method=method, chunk_size=100, replay=200, network=(16,))
    (X, y), loudness = texts(1800, 600), np.where(np.arange(600) < 20, 5, 1)
    X = (X * loudness).tocsr()
    model.learn_many(X[:1500], y[:1500])
    assert accuracy(model, X[1500:], y[1500:]) > 0.95


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_large_vocabulary_stays_sparse_and_small(monkeypatch, tmp_path):
    seen, model = spy_on_objectives(monkeypatch), ContinualClassifier(seed=0)
    model.learn_many(*texts(4000, 2**22))
    assert model._reader.columns.names[25_000:]
    held = model._engine.pending.joined(), snapshot(model).buffer.rows, *seen[-1][2:4]
    assert {type(rows.x) for rows in held} == {Sparse}
    assert len(pickle.dumps(model)) < 10e6
    X, y = texts(300, 2**22, seed=1)
    assert accuracy(model, X, y) > 0.97
    assert model.predict_uncertainty(X).epistemic.min() > 0
    model.save(tmp_path / "model")
    assert fingerprint(ContinualClassifier.load(tmp_path / "model")) == fingerprint(model)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_a_frequent_word_gets_in_however_late_it_comes():
    model, (X, y) = ContinualClassifier(seed=0), texts(600, 50_000, seed=1)
    model.learn_many(*texts(4000, 50_000))
    late = [{f"new {j}" if j < 20 else j: 0.3 for j in X[[i]].indices} for i in range(600)]
    model.learn_many(late[:500], y[:500])
    model.flush()
    assert accuracy(model, late[500:], y[500:]) > 0.95


@pytest.mark.learns
def test_a_text_pipeline_learns_by_rows_and_by_batches():
    X, y = texts(600)
    documents = [" ".join(f"w{j}" for j in X[[i]].indices) for i in range(600)]
    singly, batched = (feature_extraction.BagOfWords() | ContinualClassifier(seed=0) for _ in "ab")
    for document, label in zip(documents[:500], y, strict=False):
        singly.learn_one(document, label)
    for start in range(0, 500, 100):
        batched.learn_many(pd.Series(documents[start : start + 100]), pd.Series(y[start:][:100]))
    assert fingerprint(singly[-1]) == fingerprint(batched[-1])
    assert accuracy(singly[-1], [*map(singly[0].transform_one, documents[500:])], y[500:]) > 0.9


@pytest.mark.learns
def test_evaluate_takes_sparse_batches():
    model = ContinualClassifier(seed=0)
    assert evaluate(model, [texts(600)], {"test": texts(200, seed=1)}).final_accuracy > 0.9


@pytest.mark.parametrize("kind", [Diagonal, KroneckerFactors])
def test_sparse_products_are_the_dense_ones(kind):
    array, network = 30 * texts(9, 40)[0].toarray().astype("f"), Perceptron((5,))
    array[3] = 0
    cells = matrices.sparse(np.where(array == 0, np.nan, array))
    listed = Sparse(cells.starts, cells.columns, cells.values.astype("f"), 40)
    layout, results = network.layout(InputSummary(40, is_sparse=True), 2, ()), []
    flat = torch.randn(size(layout), generator=torch.Generator().manual_seed(0))
    weights, stacked = split(flat, layout), split(flat[None], layout)
    for rows in (listed, array):
        x, gradient = network.inputs(rows, "cpu"), torch.empty_like(flat)
        network.gradient(weights, x, torch.tanh, split(gradient, layout))
        factors = network.gradient_factors(weights, x, torch.tanh)[0]
        outputs = network.outputs(stacked, x), torch.tensor(network.ensemble(stacked, 0)(rows))
        results.append([gradient, *outputs, *kind.zero(layout[0], flat).plus(*factors)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-3)


@pytest.mark.learns
def test_past_the_limit_known_features_go_on_being_learned(monkeypatch):
    monkeypatch.setattr(columns, "MAX_FEATURES", 300)
    model, (X, y) = ContinualClassifier(seed=0), texts(600)
    model.learn_one(dict.fromkeys(range(20), 0.3), 0)
    with pytest.warns(UserWarning, match="limit of 300 features") as caught:  # noqa: PT031
        for x, label in zip(without_zeros(X), y, strict=True):
            model.learn_one(x, label)
    assert (len(caught), snapshot(model).features) == (1, 300)
    assert accuracy(model, without_zeros(texts(200, seed=1)[0]), texts(200, seed=1)[1]) > 0.9
    with pytest.raises(ValueError, match="limit of 300"):
        small().learn_many(np.ones((2, 301)), [0, 1])


def test_a_column_may_be_picked_twice_as_a_time_is_for_each_period():
    x = np.array([[1.0, np.nan, 3.0], [np.nan, 5.0, 6.0]])
    picked = [matrices.picked(each, np.array([2, 0, 2, 7])) for each in (x, matrices.sparse(x))]
    assert np.array_equal(*picked, equal_nan=True)
