"""`explain`, `debug_one` and `importances`."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import learn, predict, table
from helpers import ESTIMATORS, blobs, dicts, fingerprint, small, snapshot, trained
from river import preprocessing
from scipy.sparse import csr_array
from torch import nn

from streamvcl import Background, ContinualClassifier, ContinualRegressor
from streamvcl._variational.attribution import DeepShap

either = pytest.mark.parametrize("estimator", ESTIMATORS)
WORDS = ["parcel", "came", "late", "thanks", "blue", "shirt", "order", "again", "size", "monday"]


def orders(rows, seed=0):
    """The target follows `size`, the city and one word."""
    rng = np.random.default_rng(seed)
    is_stolen = rng.random(rows) < 0.3
    notes = [" ".join([*rng.choice(WORDS, 5), *["Stolen"] * each]) for each in is_stolen.tolist()]
    X = pd.DataFrame({"noise": rng.normal(size=rows), "size": rng.normal(size=rows), "note": notes})
    X["city"], X["id"] = rng.choice(["Oslo", "Lima"], rows), [f"n{i}-{seed}" for i in range(rows)]
    X["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(999, size=rows), "h")
    return X, X["size"] + 2 * (X.city == "Oslo") + 3 * is_stolen + rng.normal(0, 0.3, rows)


@pytest.fixture(scope="module", params=ESTIMATORS)
def model(request):
    (X, y), model = orders(1500), request.param(seed=0)
    model.learn_many(X, np.where(y > 2, "bad", "ok") if "Class" in str(request.param) else y)
    return model


def answers(model, X):
    return model.predict_proba(X).max(1) if hasattr(model, "classes_") else model.predict_many(X)


def test_the_parts_and_the_base_add_up_to_the_answer(model):
    X, before = orders(600, seed=1)[0].set_index(np.arange(600) + 5), fingerprint(model)
    parts = model.explain(X)
    assert parts.columns.tolist() == [*X, "base"]
    assert parts.index.equals(X.index)
    assert parts.sum(axis=1).to_numpy() == pytest.approx(answers(model, X), abs=1e-6)
    assert model.explain(X.iloc[550].to_dict()) == pytest.approx(dict(parts.iloc[550]), abs=1e-4)
    assert fingerprint(model) == before


@pytest.mark.learns
def test_the_causes_have_the_parts_and_the_base_is_the_mean(model):
    X, y = orders(300, seed=1)
    label = {"label": "bad"} if hasattr(model, "classes_") else {}
    parts, shares = model.explain(X, **label), model.importances
    assert parts["size"].corr(X["size"]) > 0.8
    assert parts.city.corr(X.city == "Oslo") > 0.8
    y = orders(1500)[1]
    assert parts.base.to_numpy() == pytest.approx((y > 2 if label else y).mean(), rel=0.05)
    assert {*[*shares][:3]} == {"size", "city", "note"}
    assert max(shares[name] for name in ("noise", "id", "at")) < 0.1
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.learns
def test_the_table_names_the_word(model):
    row = orders(1)[0].iloc[0].to_dict() | {"note": "blue shirt was STOLEN on monday"}
    label = {"label": "bad"} if hasattr(model, "classes_") else {}
    lines = model.debug_one(row, **label).splitlines()
    assert lines[2].split()[:2] in (["note", "'stolen',"], ["note", "'stolen'"])
    parts = model.explain(row, **label)
    assert float(lines[-1].split()[-1]) == pytest.approx(sum(parts.values()), abs=0.01)


@either
@pytest.mark.parametrize("network", [(), (8,), (8, 8)])
def test_deep_shap_needs_no_correction_for_one_network(estimator, network):
    (X, y), model = blobs(105, classes=4), small(estimator, network=network, samples=0)
    model.learn_many(X, y)
    if estimator is ContinualClassifier:
        model.relabel({0: 1})
    inputs = snapshot(model).encoder.read(X)[0]
    groups = csr_array(np.eye(inputs.shape[1], dtype=np.float32))
    shap = DeepShap(snapshot(model), groups, model._reader.members(None))
    parts, _ = shap.parts(inputs[2:], np.zeros(103, int), inputs[:2], np.array([0.25, 0.75]))
    if estimator is ContinualClassifier:
        values = model.predict_proba(X)[:, 0]
    else:
        values = snapshot(model).likelihood.heads[0].link.mean(snapshot(model).at_mean(X)[:, 0])
    assert parts.sum(1) == pytest.approx(values[2:] - values[:2] @ [0.25, 0.75], abs=1e-4)


def test_the_base_is_the_streams_and_not_the_balanced_reservoirs():
    X, model = blobs(2000)[0], ContinualClassifier(replay=200, seed=0)
    model.learn_many(X, y := X[:, 0] > np.quantile(X[:, 0], 0.9))
    assert model.explain(X[:1], label=True)[0, -1] == pytest.approx(y.mean(), abs=0.04)


@pytest.mark.learns
def test_kept_rows_are_explained_without_their_own_targets():
    """With them, a level of two rows would seem known, and its own target would be its effect."""
    rng, model = np.random.default_rng(0), ContinualRegressor(seed=0)
    shops = rng.permutation(np.r_[np.arange(1000) % 20, 20 + np.arange(1000) // 2])
    y = np.where(shops < 20, shops % 2 - 0.5, rng.normal(0, 1, 2000))
    model.learn_many([{"shop": f"s{each}"} for each in shops], y)
    kept = (explainer := model._explainer(None)).kept
    parts = np.concatenate([each.parts[:, 0] for each in explainer.explained(kept.x, None, kept)])
    is_rare = np.abs(kept.numbers) != 0.5
    assert abs(np.corrcoef(parts[is_rare], kept.numbers[is_rare])[0, 1]) < 0.15
    assert parts[~is_rare] @ kept.numbers[~is_rare] > 0.2 * np.sum(~is_rare)


def test_the_result_is_of_the_kind_that_came_in():
    (X, y), names = blobs(50), ["a", "base", "c", "d"]
    model, plain = small(), trained(50)
    model.learn_many(dicts(X, names), y)
    frame = model.explain(pl.DataFrame(X, names).with_columns(extra=1).drop("d")[:1])
    assert frame.columns == ["a", "base", "c", "extra", "d", "base_"]
    assert frame["extra"][0] == 0 != frame["d"][0]
    assert model.explain(dicts(X, names))[3].keys() == {*names, "base_"}
    assert plain.explain(X).sum(1) == pytest.approx(plain.predict_proba(X).max(1))
    assert plain.explain(X[:0]).shape == (0, 5)


@either
def test_a_task_is_explained_by_its_own_head_and_rows(estimator):
    X, model = blobs(300)[0], small(estimator, replay=300, chunk_size=50)
    model.learn_many(X, 1 * (X[:, 0] > 0), task="first")
    model.learn_many(X, 2 + (X[:, 1] > 0), task="second")
    parts = model.explain(X, task="second")
    own = model.predict_many(X, task="second")
    own = own if estimator is ContinualRegressor else model.predict_proba(X, task="second").max(1)
    assert parts.sum(1) == pytest.approx(own, abs=1e-6)
    assert estimator is ContinualClassifier or 2 < parts[0, -1] < 3
    assert len(model.importances) == 4
    with pytest.raises(ValueError, match="no update for task 'third'"):
        model.explain(X, task="third")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"method": "analytic"}, "no kept rows"),
        ({"replay": 0}, "no kept rows"),
        ({"backbone": nn.Linear(4, 4)}, "whole rows"),
        ({"network": nn.Linear(4, 3)}, "a module"),
    ],
)
def test_a_model_that_cannot_be_explained_says_why(changes, cause):
    model, X = trained(30, **changes), blobs(3)[0]
    for ask in (lambda: model.explain(X), lambda: model.importances):
        with pytest.raises(ValueError, match=cause):
            ask()
    assert cause in model.debug_one(dicts(X)[0])
    assert inspect.getmembers(model)


def test_a_constant_column_has_no_importance():
    (X, y), model = blobs(50), small()
    model.learn_many(np.c_[X, np.ones(50)], y)
    assert model.importances[4] == 0


def test_the_table_rounds_a_measurement_and_not_an_id():
    row = dict(enumerate([123456789012345.0, 1 / 3, 0.0, 0.0]))
    assert {"123456789012345", "0.3333333333"} <= {*trained(50).debug_one(row).split()}


def test_a_young_model_and_a_wrong_label():
    model = ContinualClassifier(seed=0)
    assert model.importances == {}
    assert "no update yet" in model.debug_one({"a": 1})
    model.learn_one({"a": 1}, "only")
    assert model.explain({"a": 2}) == {"a": 0, "base": 1}
    with pytest.raises(ValueError, match="no class 'other'"):
        model.explain({"a": 2}, label="other")


def test_pipelines_and_background_pass_it_on():
    pipeline, rows = preprocessing.StandardScaler() | small(), dicts(blobs(40)[0])
    for x, y in zip(rows, blobs(40)[1], strict=True):
        pipeline.learn_one(x, y)
    assert "base" in pipeline.debug_one(rows[0])
    with Background(pipeline) as served:
        assert served.importances == pipeline[-1].importances
        total = sum(served.explain(rows[0]).values())
    assert total == pytest.approx(max(pipeline.predict_proba_one(rows[0]).values()))


@pytest.mark.learns
@pytest.mark.usefixtures("in_an_empty_folder")
def test_the_command_adds_three_reasons():
    X, y = orders(800)
    learn(X.drop(columns="id").rename(columns={"size": "=size"}).assign(y=y).to_csv(index=False))
    new = "noise,=size,note,city,at\n0,0,parcel was stolen,Lima,\n0,-3.5,thanks,Oslo,\n"
    first, second = table(predict(new, "--explain"))
    assert [*first][-6:] == [f"{kind}_{rank}" for rank in "123" for kind in ("reason", "part")]
    assert first["reason_1"].startswith("note = 'stolen'")
    assert first["reason_2"] == "city = Lima"
    assert second["reason_1"] == "'=size = -3.5"
    assert float(second["part_1"]) == pytest.approx(-3.5, abs=1)
