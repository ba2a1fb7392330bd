"""What a release stored opens, whole. The files in `fixtures` are never written again."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import stored
import torch
from helpers import accuracy, blobs, dicts, fingerprint, small, snapshot

import streamvcl
from streamvcl import ContinualClassifier, methods

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def opened(name, network=None):
    path = FORMAT_1 / f"{name}.safetensors"
    loaded = ContinualClassifier.load(path, network=network, device="cpu")
    assert fingerprint(loaded) == fingerprint(
        pickle.loads(path.with_suffix(".pickle").read_bytes())
    )
    held = set(fingerprint(loaded)[1].values())
    assert {(a.shape, a.tobytes()) for a in safetensors.numpy.load_file(path).values()} <= held
    return loaded


@pytest.mark.learns
@pytest.mark.parametrize("name", stored.MODELS)
def test_a_model_opens_whole_and_goes_on(name):
    build, rows, keywords = stored.MODELS[name]
    model = opened(name, stored.module() if name == "module" else None)
    assert repr(model) == repr(build())
    expected = np.load(FORMAT_1 / f"{name}.npy")
    assert model.predict_proba(rows, **keywords) == pytest.approx(expected, abs=1e-4)

    def loss_on_new_rows():
        is_label = model.classes_ == stored.Y[:, None]
        return -np.log(model.predict_proba(-rows, **keywords)[is_label]).mean()

    before = loss_on_new_rows()
    for _ in range(3):
        model.learn_many(-rows, stored.Y, **keywords)
    model.flush()
    assert loss_on_new_rows() < 0.8 * before


@pytest.mark.learns
@pytest.mark.parametrize(
    ("name", "method"), [("kronecker", methods.KronTDVCL), ("mean-field", methods.TDVCL)]
)
def test_a_model_with_short_term_evidence_opens_whole(name, method):
    """The files hold `helpers.trained(125, method=method(n=3))`."""
    model, (X, y) = opened(name), blobs(60, seed=1)
    assert isinstance(model.method, method)
    assert len(snapshot(model).window) == model.method.n == 3
    assert snapshot(model).rows + model._engine.pending.size == model.status.rows_seen == 125
    assert model.predict_proba(X[:5]) == pytest.approx(np.load(FORMAT_1 / f"{name}.npy"), abs=1e-4)
    model.learn_many(X, y)
    assert accuracy(model, X, y) > 0.95
    model.learn_many(X + 3, ["new"] * len(y))
    assert accuracy(model, X + 3, "new") > 0.95


@pytest.mark.learns
def test_a_migrated_model_keeps_its_coordinates_and_takes_new_kinds_of_column():
    model, (X, y) = opened("kronecker"), blobs(600, seed=1)
    colours = np.array(["red", "blue"])[np.arange(600) % 2]
    rows = [x | {"colour": colour} for x, colour in zip(dicts(X), colours, strict=True)]
    model.learn_many(rows, np.where(colours == "red", y, 3))
    assert np.array_equal(snapshot(model).coordinates.read(X)[0][:, :4], X.astype("f"))
    assert accuracy(model, rows, np.where(colours == "red", y, 3)) > 0.9


def test_other_objects_are_unpickled():
    old, new = pickle.loads((FORMAT_1 / "objects.pickle").read_bytes()), stored.objects()
    for name in ("settings", "evaluation", "sweep", "functions"):
        assert old[name] == new[name]
    assert isinstance(old["uncertainty"], streamvcl.Uncertainty)
    assert old["uncertainty"].aleatoric == 2
    assert type(old["alexnet"]) is type(new["alexnet"])
    assert old["alexnet"](torch.ones(1, 1, 2, 2)).shape == (1, 2)
    answers = old["pipeline"].predict_proba_many(stored.FRAME).to_numpy()
    assert answers == pytest.approx(old["pipeline's answers"], abs=1e-4)


def test_a_pickle_opens_before_streamvcl_is_imported():
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).classes_)"
    command = [sys.executable, "-c", script, FORMAT_1 / "ewc.pickle"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "[0 1 2]\n", result.stderr


def test_migrated_heads_are_those_of_a_model_that_never_stopped():
    build, rows, keywords = stored.MODELS["heads"]
    model = build()
    model.learn_many(rows, stored.Y, **keywords)
    old, new = (snapshot(each).likelihood.heads for each in (opened("heads"), model))
    assert torch.equal(old == old[:, None], new == new[:, None])


def test_a_migrated_model_gives_a_new_head_the_declared_classes():
    model = opened("heads")
    model.learn_many(stored.X[:20], [0] * 20, task="third")
    model.flush()
    assert (model.predict_proba(stored.X, task="third") > 0).all()


def test_a_migrated_model_without_heads_refuses_a_task():
    with pytest.raises(ValueError, match="without a task"):
        opened("ewc").learn_many(stored.X, stored.Y, task="first")


@pytest.mark.parametrize("name", [*stored.MODELS, "kronecker"])
def test_migrated_settings_are_those_of_a_new_model(name):
    old = opened(name, stored.module() if name == "module" else None)
    new = stored.MODELS[name][0]() if name in stored.MODELS else small(method=old.method)
    assert repr(old._checked_settings) == repr(new._checked_settings)
    assert old._engine.learner.likelihood == new._engine.learner.likelihood
