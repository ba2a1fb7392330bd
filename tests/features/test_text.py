"""Free text is a type of column."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import accuracy, fingerprint, rmse, small, snapshot

from streamvcl import Background, ContinualClassifier, ContinualRegressor
from streamvcl._features import words

FILLER = "i my the was it a please today still again order with from that have not".split()  # noqa: SIM905


def tickets(rows, seed=0, topics=("refunded", "delivered")):
    """The label needs both the note's topic and the amount."""
    rng = np.random.default_rng(seed)
    topic, amount = rng.integers(2, size=rows), rng.normal(size=rows)
    notes = [" ".join(rng.permutation([topics[t], *rng.choice(FILLER, 7)])) for t in topic]
    return pd.DataFrame({"note": notes, "amount": 100 + 9 * amount}), topic + 2 * (amount > 0)


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])
def test_text_is_recognised_and_learned_beside_other_columns(method):
    (X, y), model = tickets(900), ContinualClassifier(method=method, seed=0)
    model.learn_many(X.assign(amount=(X["amount"] - 100) / 9), y)
    assert model.schema.columns == {"note": "text", "amount": "number"}
    X, y = tickets(200, 1, topics=("REFUNDS", "delivery"))  # by their character n-grams
    assert accuracy(model, X.assign(amount=(X["amount"] - 100) / 9), y) > 0.8


@pytest.mark.learns
def test_a_regressor_reads_text():
    (X, y), model = tickets(1000), ContinualRegressor(seed=0)
    model.learn_many(X[:800], X["amount"][:800] + 50 * (y[:800] % 2))
    assert rmse(model, X[800:], X["amount"][800:] + 50 * (y[800:] % 2)) < 6


@pytest.mark.learns
@pytest.mark.parametrize(
    ("texts", "asked"),
    [(["card lost", "pin reset"], "lost it"), (["卡丢了", "改密码"], "我的卡丢了")],
)
def test_a_few_short_texts_are_declared(texts, asked):
    declared, plain = ContinualClassifier(text=["t"], seed=0), small()
    for model in (declared, plain):
        model.learn_many([{"t": text} for text in texts] * 10, [0, 1] * 10)
    assert (declared.schema.columns, plain.schema.columns) == ({"t": "text"}, {"t": "category"})
    assert declared.predict_proba_one({"t": asked})[0] > 0.7


def test_the_hashes_never_change():
    assert words.hashed(["Lost!"]).columns.tolist() == [1194, 5055, 5512, 10969, 12922]


def test_a_text_is_never_stored_and_a_stored_model_goes_on(tmp_path):
    (X, y), whole, first = tickets(150), small(), small()
    whole.learn_many(X, y)
    first.learn_many(X[:40], y[:40])
    assert b"refunded" not in pickle.dumps(first)
    first.save(tmp_path / "m")
    with Background(model := ContinualClassifier.load(tmp_path / "m", device="cpu")) as served:
        for x, label in zip(X[40:].to_dict("records"), y[40:], strict=True):
            served.predict_one(x)
            served.learn_one(x, label)
    assert fingerprint(model) == fingerprint(whole)


def test_many_words_take_the_sparse_path():
    rng, model = np.random.default_rng(0), small(chunk_size=50)
    model.learn_many(
        [{"t": " ".join(f"w{j}" for j in rng.integers(999, size=8))} for _ in range(200)],
        [0, 1] * 100,
    )
    assert snapshot(model).layout[0].is_sparse


class Meanings(torch.nn.Module):
    """It knows synonyms, which have no letters in common."""

    def forward(self, texts):
        pairs = ("refunded", "repaid"), ("delivered", "shipped")
        return torch.tensor(
            [[30.0 * any(w in text for w in pair) for pair in pairs] for text in texts]
        )


@pytest.mark.learns
@pytest.mark.parametrize("text", [None, ["note"]])
def test_a_backbone_reads_the_texts_of_a_mixed_table(text, tmp_path):
    (X, y), model = tickets(600), ContinualClassifier(backbone=Meanings(), text=text, seed=0)
    model.learn_many(X.assign(city="Oslo", note=X["note"].mask(X.index == 5)), y)
    model.save(tmp_path / "m")
    model = ContinualClassifier.load(tmp_path / "m", backbone=Meanings())
    assert model.schema.columns == {"note": "text", "amount": "number", "city": "category"}
    X, y = tickets(200, 1, topics=("repaid", "shipped"))
    assert accuracy(model, X.assign(city="Oslo"), y) > 0.9
    assert model.predict_one({"note": "repaid", "amount": 130, "city": "Oslo"}) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"network": torch.nn.Linear(2, 2)}, "text needs"), ({"categorical": ["t"]}, "in both")],
)
def test_settings_that_cannot_go_with_text(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ContinualClassifier(text=["t"], **arguments)


def test_the_first_row_may_lack_its_text():
    model = small(backbone=Meanings())
    for x in ({"note": None, "amount": 3.0}, {"note": "it was refunded", "amount": 2.0}):
        model.learn_one(x, 0)
    assert model.schema.columns == {"amount": "number", "note": "text"}
