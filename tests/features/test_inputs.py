"""Data as users bring it: the same result as clean data, or an error that names the cause."""

import datetime
import decimal
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from helpers import accuracy, blobs, dicts, fingerprint, small, snapshot, trained, zeroed

from streamvcl import ContinualClassifier, ContinualRegressor, RecentChunks, Solver, methods
from streamvcl._shared.layout import split

X, Y = blobs(45)
NAMES = ["a", "b", "c", "d"]
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def columns(values=X):
    return dict(zip(NAMES, values.T.copy(), strict=True))


def learned(rows, labels=Y, **changes):
    model = small(**changes)
    if isinstance(rows, list):
        for x, y in zip(rows, labels, strict=True):
            model.learn_one(x, y)
    else:
        model.learn_many(rows, labels)
    return model


def spoilt(value):
    return pd.DataFrame({**columns(), "b": [*X[:-1, 1], value], "new": 1.0})


REFUSED = [
    (lambda m: m.learn_one({"new": 1, "b": np.inf}, 9), "'b' is inf.*Clip"),
    (lambda m: m.learn_one({"b": 10**400}, 9), "'b' is 1000.*too large"),
    (lambda m: m.learn_one({"b": "3,5"}, 9), "'b' is '3,5'.*decimal point"),
    (lambda m: m.learn_one({"b": [1, 2]}, 9), r"'b' is \[1, 2\]"),
    (lambda m: m.learn_one([1.0, 2.0], 9), "dict of features"),
    (lambda m: m.learn_one({"new": 1}, None), "label is missing"),
    (lambda m: m.learn_one({"new": 1}, [1]), "one hashable value"),
    (lambda m: m.learn_one({"new": 1}, 9, w=np.nan), "weight"),
    (lambda m: m.predict_one({"b": "red"}), "'b' is 'red'"),
    (lambda m: m.learn_many(spoilt(-np.inf), Y), "'b' is -inf"),
    (lambda m: m.learn_many(spoilt(1e39), Y), "'b' is 1e\\+39"),
    (lambda m: m.learn_many(spoilt("red"), Y), "'b' is 'red'.*holds numbers"),
    (lambda m: m.learn_many(spoilt(datetime.datetime(2020, 1, 1)), Y), "'b' is.*2020"),
    (lambda m: m.learn_many(pl.DataFrame({"b": ["$3"]}), [9]), "'b' is '.3'.*no unit"),
    (lambda m: m.learn_many(pa.table({"b": [datetime.date.min]}), [9]), "'b' is datetime"),
    (lambda m: m.learn_many(spoilt(0), [*Y[:-1] + 5, np.nan]), "label is missing"),
    (lambda m: m.learn_many(spoilt(0), pd.array([*Y[:-1], None])), "label is missing"),
    (lambda m: m.learn_many(spoilt(0), pl.Series([*Y[:-1], None])), "label is missing"),
    (lambda m: m.learn_many(spoilt(0), Y[:-1]), "differ in length: 45 rows and 44"),
    (lambda m: m.learn_many(spoilt(0), np.eye(3)[Y]), "one value per row"),
    (lambda m: m.learn_many(spoilt(0), Y, [1] * 44 + [-1]), "weight.*not -1"),
    (lambda m: m.learn_many(spoilt(0), Y, [1, 2]), "X and w differ in length"),
    (lambda m: m.learn_many(pd.DataFrame(X, columns=[*"abca"]), Y), "duplicate column"),
    (lambda m: m.learn_many(X, Y), "features by name"),
    (lambda m: m.learn_many(X[0], Y[:4]), "a row per example"),
    (lambda m: m.learn_many({"a": [1]}, [1]), "must be a pandas"),
    (lambda m: m.learn_many(spoilt(0).iloc[[0] * 200], np.arange(200) / 7), "regressor"),
    (lambda m: m.learn_many(spoilt(0).iloc[[0] * 5000], range(5000)), "4,096 classes"),
    (lambda m: m.learn_one({"b": "1e999"}, 9), "'b' is '1e999'.*too large"),
    (lambda m: m.learn_many([{"new": 1}, {"new": "red"}], [9, 9]), "'new' is 'red'"),
    (lambda m: m.learn_many([{"new": "-"}, {"new": np.inf}], [9, 9]), "'new' is inf"),
    (
        lambda m: m.learn_many([{"new": n} for n in ("9:30", "9:31", 2)], [9] * 3),
        "'new' is 2.*dates",
    ),
    (lambda m: m.learn_one({"new": 1}, "1"), "'1' would be another class than 1"),
]
LABELS_ONLY = "regressor", "4,096 classes", "'1' would be another class than 1"


@pytest.mark.parametrize(
    ("estimator", "call", "cause"),
    [(ContinualClassifier, *case) for case in REFUSED]
    + [
        (ContinualRegressor, c, m.replace("label", "target"))
        for c, m in REFUSED
        if m not in LABELS_ONLY
    ],
)
def test_refusals_name_the_cause_and_change_nothing(estimator, call, cause):
    model = learned(pd.concat([pd.DataFrame(columns())] * 3), [*Y] * 3, estimator=estimator)
    before = fingerprint(model)
    with pytest.raises((TypeError, ValueError), match=cause):
        call(model)
    assert fingerprint(model) == before


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(X[:, :3], "width 3"), (np.hstack([X, X]), "width 8"), (pd.DataFrame(columns()), "no column")],
)
def test_arrays_must_keep_their_width(rows, cause):
    for call in (lambda m: m.learn_many(rows, Y), lambda m: m.predict_proba(rows)):
        with pytest.raises(ValueError, match=cause):
            call(trained())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("network", (10, 0)),
        ("network", 100),
        ("method", "tdvcl"),
        ("method", methods.TDVCL),
        ("chunk_size", 0),
        ("chunk_size", 2.5),
        ("replay", -1),
        ("replay", True),
        ("classes", "abc"),
        ("categorical", "zip"),
        ("solver", {"epochs": 1}),
        ("samples", -1),
        ("short_term", "no"),
        ("delay", -1),
        ("detect_drift", None),
        ("half_life", 0),
        ("device", "gpu"),
        ("device", "cuda:99"),
        ("seed", -1),
    ],
)
def test_invalid_settings_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        ContinualClassifier(**{name: value})


def test_settings_may_be_numpys_numbers():
    plain = {"chunk_size": 9, "replay": 16, "samples": 2, "short_term": True, "half_life": 50}
    numpy = {name: np.array(value)[()] for name, value in plain.items()}
    model = trained(network=[np.int32(8)], seed=np.uint8(0), **numpy)
    assert np.array_equal(model.predict_proba(X), trained(**plain).predict_proba(X))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (methods.TDVCL, "lam", 1.5),
        (methods.TDVCL, "n", 0),
        (methods.KronTDVCL, "tau", float("nan")),
        (methods.VCL, "n", 3),
        (Solver, "epochs", 0),
        (RecentChunks, "rows", 0),
    ],
)
def test_invalid_fields_are_named(kind, name, value):
    with pytest.raises(ValueError, match=f"\n{name}\n"):
        kind(**{name: value})


def test_every_form_of_a_table_is_learned_alike():
    values = np.column_stack([X[:, 0] > 0, (3 * X[:, 1]).round(), np.maximum(X[:, 2:], 0)])
    values[::7, 1] = np.nan
    clean = pd.DataFrame(columns(values))
    typed = clean.astype({"a": bool, "b": "Int64", "c": pd.SparseDtype(float, 0), "d": "Float64"})
    arrow = pa.Table.from_pandas(typed.astype({"c": float}))
    rows = dicts(values, NAMES)
    forms = [
        typed,
        clean[NAMES[::-1]].assign(empty=np.nan),
        clean.astype(object).assign(empty=None).set_axis(range(45, 0, -1)),
        clean.convert_dtypes(dtype_backend="pyarrow"),
        arrow,
        pl.from_arrow(arrow),
        [{k: v for k, v in x.items() if v == v} for x in rows],
        [{k: decimal.Decimal(v) if v == v else None for k, v in x.items()} for x in rows],
        [{**x, "a": np.bool_(x["a"]), "d": np.float32(x["d"])} for x in rows],
    ]
    expected = learned(clean)
    for form in forms:
        assert fingerprint(learned(form)) == fingerprint(expected)
    assert np.isfinite(expected.predict_proba(clean * np.nan)).all()


def test_every_form_of_an_array_is_learned_alike():
    frozen = X.copy()
    frozen.flags.writeable = False
    tensor = torch.tensor(X, requires_grad=True)
    expected = learned(X).predict_proba(X)
    for form in [
        frozen,
        np.asfortranarray(X),
        tensor,
        X.reshape(-1, 2, 2),
        dicts(X),
        pd.DataFrame(X),
    ]:
        assert np.array_equal(learned(form).predict_proba(X), expected)


def test_feature_names_of_mixed_types_in_any_order():
    rows = dicts(X, [1, "1", ("a", "b"), "x10"])
    backwards = [dict(reversed(x.items())) for x in rows]
    assert fingerprint(learned(rows)) == fingerprint(learned(backwards))


@pytest.mark.learns
@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [*np.array([True, False])],
        [*np.array([7, 3])],
        ["z", "a"],
        ["a", 2],
        [(1, 2), 0.5],
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_labels_come_back_as_they_went_in(labels, frame):
    model, rows = small(), frame({"a": [2.0, -2.0]})
    for _ in range(30):
        model.learn_many(rows, labels)
    plain = [getattr(label, "item", lambda label=label: label)() for label in labels]
    assert model.predict_proba(rows).diagonal().min() > 0.9  # so the order is not luck
    one_by_one = [model.predict_one({"a": 2.0}), model.predict_one({"a": -2.0})]
    for answer in (model.predict_many(rows).to_list(), model.classes_.tolist(), one_by_one):
        assert [(type(a), a) for a in answer] == [(type(label), label) for label in plain]


@pytest.mark.learns
@pytest.mark.parametrize("frame", FRAMES)
def test_the_backend_that_came_in_goes_out(frame):
    rows, names = frame(columns()), np.array(["x", "y", "z"])[Y]
    model = learned(rows, pa.chunked_array([names]))
    probabilities = model.predict_proba_many(rows)
    assert type(probabilities) is type(rows)
    assert np.array_equal(probabilities[model.classes_[1]], model.predict_proba(rows)[:, 1])
    assert type(model.predict_many(rows)) is type(rows["a"])
    assert accuracy(model, rows, names) > 0.9


def test_a_pandas_index_is_kept():
    rows = pd.DataFrame(columns(), index=range(100, 145))
    assert learned(rows).predict_many(rows).index.equals(rows.index)
    assert learned(rows).predict_proba_many(rows).index.equals(rows.index)


@pytest.mark.learns
@pytest.mark.parametrize("method", ["td-vcl", "kron-td-vcl"])
def test_growth_leaves_the_window_as_it_was(method):
    rows, labels = blobs(300)
    model = learned(dicts(rows), np.array(["cat", "dog"])[labels % 2], method=method, network=(32,))
    model.flush()
    before, answers = snapshot(model), model.predict_many(X)
    assert (answers == np.array(["cat", "dog"])[Y % 2]).all()
    model.learn_one({"legs": 6.0}, "ant")
    assert (model.predict_many(pd.DataFrame(X)) == answers).all()
    model.flush()
    after = snapshot(model)
    assert (model.predict_many(pd.DataFrame(X)) == answers).all()
    assert (model.classes_[-1], after.features, after.likelihood.outputs) == ("ant", 5, 3)
    for old, new in zip(before.window, after.window[1:], strict=False):
        olds = [*split(old.mean, before.eigenbasis.layout), *(t for e in old.curvature for t in e)]
        news = [*split(new.mean, after.eigenbasis.layout), *(t for e in new.curvature for t in e)]
        for a, b in zip(olds, news, strict=True):
            assert torch.equal(a, b[: a.shape[0], : a.shape[1]])
            assert a.count_nonzero() == b.count_nonzero()


@pytest.mark.learns
def test_a_late_feature_is_learned_but_one_seen_in_predictions_is_ignored():
    model = learned(dicts(X * 0, NAMES))
    before = fingerprint(model)
    assert model.predict_proba_one({"a": 1, "late": 5}) == model.predict_proba_one({"a": 1})
    assert fingerprint(model) == before
    late, y = blobs(300)
    model.learn_many(pd.DataFrame(late), y)
    assert accuracy(model, pd.DataFrame(late), y) > 0.9


def test_empty_cases_change_nothing():
    model = trained()
    model.flush()
    before = fingerprint(model)
    model.learn_many(X[:0], Y[:0])
    model.learn_many(pd.DataFrame(), pd.Series([]))
    model.learn_many(X, Y + 7, w=0)
    model.flush()
    assert fingerprint(model) == before
    assert model.predict_proba(X[:0]).shape == (0, 3)
    assert len(model.predict_many(pl.DataFrame({"q": []}))) == 0


@pytest.mark.learns
def test_rows_without_features_teach_the_base_rate():
    model = learned([{}] * 200, ["usual"] * 2 + ["usual", "usual", "rare"] * 66)
    model.flush()
    assert model.predict_proba_one({})["usual"] == pytest.approx(2 / 3, abs=0.1)


def test_extreme_features_give_finite_answers():
    model = learned(X + 1e6)
    assert np.isfinite(model.predict_proba(np.vstack([X + 1e6, X * 1e37]))).all()


@pytest.mark.learns
def test_a_scalers_rare_outliers_do_no_harm():
    rows, y = blobs(400)
    rows[::40, 0] = 20_000
    assert accuracy(learned(rows, y), *blobs(200, seed=1)) > 0.97


def test_cold_answers():
    model, frame = small(), pd.DataFrame(columns())
    model.flush()
    assert (model.predict_proba_one({"a": 1}), model.predict_one({"a": 1})) == ({}, None)
    assert model.predict_proba(X).shape == model.predict_proba_many(frame).shape == (45, 0)
    assert model.predict_many(frame).isna().all()
    assert model.predict_many(pl.DataFrame(columns())).is_null().all()
    assert model.predict_uncertainty(X).total == pytest.approx(np.log(2))

    declared = small(classes=["b", "a"])
    assert declared.predict_proba_one({}) == {"b": 0.5, "a": 0.5}
    assert declared.predict_uncertainty(X).total == pytest.approx(np.log(2))
    declared.learn_many(X, ["c"] * 45)
    assert declared.classes_.tolist() == ["b", "a", "c"]


def test_the_caller_may_change_its_data_afterwards():
    rows, labels, weights, x = X.astype("f"), Y.copy(), np.ones(45, "f"), {0: 1.0}
    model = small(chunk_size=1000)
    model.learn_many(rows, labels, weights)
    model.learn_one(x, 0)
    before = fingerprint(model)
    rows[:], labels[:], weights[:], x[0] = 0, 0, 9, 5.0
    assert fingerprint(model) == before


NETWORKS = [(8,), torch.nn.Sequential(torch.nn.Dropout(0.1), zeroed(torch.nn.Linear(4, 3)))]


@pytest.mark.learns
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_learns_where_gradients_are_off(network, mode):
    with mode():
        model = learned(X, network=network)
    expected = learned(X, network=network)
    for each in (model, expected):
        each.learn_many(X, Y)
    assert fingerprint(model) == fingerprint(expected)
    assert accuracy(model, X, Y) > 0.9


@pytest.mark.parametrize("network", NETWORKS)
def test_global_random_state_is_neither_read_nor_changed(network):
    def run(seed):
        def states():
            return (
                random.getstate(),
                np.random.get_state()[1].tolist(),
                torch.get_rng_state().tolist(),
            )

        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        before, model = states(), learned(X, network=network)
        answer = model.predict_proba(X)
        assert states() == before
        assert np.array_equal(answer, model.predict_proba(X))
        return answer

    assert np.array_equal(run(1), run(2))


def test_a_frame_with_none_of_the_features_gives_a_warning():
    model, (X, y) = small(), blobs(30)
    model.learn_many(pd.DataFrame(X, columns=list("abcd")), y)
    with pytest.warns(UserWarning, match="no column matches"):
        model.predict_many(pd.DataFrame(X, columns=list("wxyz")))
