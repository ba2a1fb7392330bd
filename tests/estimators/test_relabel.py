"""`relabel`."""

import copy
import pickle

import numpy as np
import pytest
import torch
from commands import learn
from helpers import blobs, dicts, fingerprint, small, snapshot, zeroed
from torch import nn

from streamvcl import Background, ContinualClassifier, merge

NAMES = np.array([*"abcde"])
both_learners = pytest.mark.parametrize("method", ["kron-td-vcl", "analytic"])


def rows(count, seed=0, mapping=None):
    X, y = blobs(count, classes=5, seed=seed)
    y = [(mapping or {}).get(label, label) for label in NAMES[y].tolist()]
    return X[[label is not None for label in y]], [label for label in y if label is not None]


def taught(count=205, **changes):
    model = small(**{"network": (32,), "classes": NAMES} | changes)
    model.learn_many(*rows(count))
    return model


def by_label(model, X, **keywords):
    return dict(zip(model.classes_, model.predict_proba(X, **keywords).T, strict=True))


@both_learners
def test_a_renamed_model_goes_on_as_one_that_always_had_those_names(method):
    mapping, X = {"a": "b", "b": "a", "c": 7}, rows(20, 2)[0]
    model, twin = taught(method=method), taught(method=method)
    model.relabel(mapping)
    model.learn_many(*rows(50, 1, mapping))
    twin.learn_many(*rows(50, 1))
    assert model.classes_.tolist() == ["b", "a", 7, "d", "e"]
    assert np.array_equal(model.predict_proba(X), twin.predict_proba(X))


def test_merged_probabilities_add_and_a_retired_one_is_shared_out():
    model, X = taught(samples=0), rows(20, 2)[0]
    p = by_label(model, X)
    model.relabel({"a": "c"})
    model.relabel({"b": None, "c": "z", "e": "z"})
    expected = np.array([p["a"] + p["c"] + p["e"], p["d"]]) / (1 - p["b"])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.classes_.tolist() == ["z", "d"]
        assert each.predict_proba(X) == pytest.approx(expected.T, abs=1e-6)
    one = model.predict_proba_one(dicts(X)[0])
    assert one == pytest.approx(dict(zip("zd", expected[:, 0], strict=True)), abs=1e-6)
    exported = model.to_module()(torch.tensor(X)).softmax(1).detach().numpy()
    assert exported == pytest.approx(expected.T, abs=1e-4)


@pytest.mark.learns
def test_learning_goes_on_with_no_loss_and_no_change_of_concept():
    mapping, model = {"a": "b", "c": "b", "d": None}, ContinualClassifier(seed=0)
    model.learn_many(*rows(1500))
    model.relabel(mapping)
    model.learn_many(*rows(2500, 1, mapping))
    X, y = rows(300, 2, mapping)
    assert np.mean(model.predict_many(X) == y) > 0.99
    assert model.status.recent_score > 0.97
    kept = np.bincount(snapshot(model).held.output, minlength=5)
    assert sorted(kept)[0] == 0  # the retired class's
    assert sorted(kept)[1] > 500  # each merged class had 300, and still gets its own
    assert model.status.concept_changes == 0


def test_delivery_does_not_matter_after_a_merge():
    (X, y), whole = rows(150, 1, {"a": "b"}), taught(12)
    X *= np.random.default_rng(0).normal(size=X.shape)  # so that each update moves the boundary
    whole.relabel({"a": "b"})
    single = copy.deepcopy(whole)
    whole.learn_many(X, y)
    for x, label in zip(dicts(X), y, strict=True):
        single.learn_one(x, label)
    assert fingerprint(single) == fingerprint(whole)


@pytest.mark.parametrize("task", [None, "t"])
def test_the_analytic_method_is_as_if_the_rows_had_come_merged(task):
    mapping, X = {"a": "c", "e": "d"}, rows(20, 2)[0]
    model, direct = (small(network=(64,), method="analytic") for _ in range(2))
    model.learn_many(*rows(105), task=task)
    model.relabel(mapping)
    direct.learn_many(*rows(105, 0, mapping), task=task)
    for each in (model, direct):
        each.learn_many(*rows(30, 1, mapping), task=task)
        each.flush()
    assert model.classes_.tolist() == direct.classes_.tolist()
    assert model.predict_proba(X, task=task) == pytest.approx(direct.predict_proba(X, task=task))


def test_analytic_models_with_a_retired_class_merge():
    model, other, X = taught(method="analytic"), taught(method="analytic"), rows(20, 2)[0]
    other.relabel({"a": None, "b": "c"})
    model.relabel({"a": None})
    assert {*merge([taught(0, method="analytic", classes=None), other]).classes_} == {*"cde"}
    assert merge([model, other]).predict_proba(X).shape == (20, 4)


@pytest.mark.learns
@both_learners
def test_an_old_label_that_comes_again_is_a_new_class(method):
    model = ContinualClassifier((128,), method, seed=0)
    model.learn_many(*rows(200))
    model.relabel({"a": None, "b": "c"})
    model.learn_many(X := np.random.default_rng(0).normal(size=(60, 4)) / 4 + 5, ["b"] * 60)
    assert {*model.predict_many(X)} == {"b"}
    assert "a" not in model.classes_


def test_with_tasks_and_with_a_module():
    (X, y), model = rows(100), small()
    model.learn_many(X, y, task=["one" if label in "ab" else "two" for label in y])
    p = by_label(model, X, task="two")
    with pytest.raises(ValueError, match="task 'one' would have no class"):
        model.relabel({"a": None, "b": None})
    model.relabel({"a": None, "c": "d"})
    assert by_label(model, X, task="two")["d"] == pytest.approx(p["c"] + p["d"])
    model.learn_many(X, ["d"] * 100, task="two")

    model = small(network=zeroed(nn.Linear(4, 4)))
    model.learn_many(X[:20], [0, 3] * 10)
    model.relabel({0: 2, 3: "three"})  # 2 was the number of a spare output
    model.learn_many(X[:30], [2, "three", 1] * 10)
    assert model.classes_.tolist() == [2, 1, "three"]


@pytest.mark.parametrize(
    "mapping", [{"a": "x", "q": "y"}, {"a": np.nan}, {"a": 1, "b": "1"}, ["a"]]
)
def test_a_bad_mapping_changes_nothing(mapping):
    before = fingerprint(model := taught())
    with pytest.raises((ValueError, TypeError)):
        model.relabel(mapping)
    assert fingerprint(model) == before


@both_learners
def test_under_background_it_is_the_same(method):
    model, twin, X = taught(method=method), taught(method=method), rows(20, 2)[0]
    with Background(twin) as served:
        for each in (model, served):
            each.learn_many(*rows(25, 1))
            each.relabel({"a": "b", "c": None})
        assert np.array_equal(served.predict_proba(X), model.predict_proba(X))
        for each in (model, served):
            each.learn_many(*rows(45, 2, {"a": "b", "c": None}))
    assert fingerprint(twin) == fingerprint(model)


@pytest.mark.usefixtures("in_an_empty_folder")
def test_the_command_checks_a_file_against_the_new_labels():
    def file(seed, mapping=None):
        X, y = rows(400, seed, mapping)
        return "p,q,r,s,y\n" + "".join(
            f"{a},{b},{c},{d},{label}\n" for (a, b, c, d), label in zip(X, y, strict=True)
        )

    learn(file(0))
    (model := ContinualClassifier.load("m")).relabel(mapping := {"a": None, "b": "e"})
    model.save("m")
    assert learn(file(1, mapping)).exit_code == 0
    assert learn(file(2, mapping | {"c": "d", "d": "e", "e": "c"})).exit_code == 1
