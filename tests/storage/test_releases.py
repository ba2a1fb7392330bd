"""What a release stored opens, whole. The files in `fixtures` are never written again."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import stored
import stored_2
import torch
from helpers import accuracy, blobs, dicts, fingerprint, invoke, small, snapshot
from river import compose

import streamvcl
from streamvcl import ContinualClassifier, methods

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")


def as_migrated(array):
    yield array
    if array.shape == (5,):  # the stacking weights gain those of two filters
        yield np.append(array, [0, 0])
    if array.shape == (4, 4) and array.dtype == float:  # the detector keeps its sums over all rows
        yield array[:2]


def opened(name, network=None):
    path = FORMAT_1 / f"{name}.safetensors"
    loaded = ContinualClassifier.load(path, network=network, device="cpu")
    assert fingerprint(loaded) == fingerprint(
        pickle.loads(path.with_suffix(".pickle").read_bytes())
    )
    held = set(fingerprint(loaded)[1].values())
    for array in safetensors.numpy.load_file(path).values():
        assert any((each.shape, each.tobytes()) in held for each in as_migrated(array))
    return loaded


@pytest.mark.learns
@pytest.mark.parametrize("name", stored.MODELS)
def test_a_model_opens_whole_and_goes_on(name):
    build, rows, keywords = stored.MODELS[name]
    model = opened(name, stored.module() if name == "module" else None)
    assert repr(model) == repr(build())
    expected = np.load(FORMAT_1 / f"{name}.npy")
    if snapshot(model):
        assert model.predict_proba(rows, **keywords) == pytest.approx(expected, abs=1e-4)
    else:  # its pending rows count now
        assert model.status.rows_pending == len(rows)
        assert np.mean(model.predict_many(rows) == stored.Y) > 0.9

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
def test_a_model_with_an_adapter_opens_whole(name, method):
    """The files hold `helpers.trained(125, method=method(n=3))`."""
    model, (X, y) = opened(name), blobs(60, seed=1)
    assert isinstance(model.method, method)
    assert len(snapshot(model).window) == model.method.n == 3
    assert snapshot(model).rows + model._engine.pending.size == model.status.rows_seen == 125
    following = model.clone({"short_term": True}, include_attributes=True)
    alone = [[*following.predict_proba_one(x).values()] for x in dicts(X[:5])]
    assert alone == pytest.approx(np.load(FORMAT_1 / f"{name}.npy"), abs=1e-4)
    model.learn_many(X, y)
    assert accuracy(model, X, y) > 0.95
    model.learn_many(X + 3, ["new"] * len(y))
    assert accuracy(model, X + 3, "new") > 0.95


@pytest.mark.learns
def test_a_migrated_model_keeps_its_inputs_and_takes_new_kinds_of_column():
    model, (X, y) = opened("kronecker"), blobs(600, seed=1)
    colours = np.array(["red", "blue"])[np.arange(600) % 2]
    rows = [x | {"colour": colour} for x, colour in zip(dicts(X), colours, strict=True)]
    model.learn_many(rows, np.where(colours == "red", y, 3))
    assert np.array_equal(snapshot(model).encoder.read(X)[0][:, :4], X.astype("f"))
    assert accuracy(model, rows, np.where(colours == "red", y, 3)) > 0.9


def test_other_objects_are_unpickled():
    old, new = pickle.loads((FORMAT_1 / "objects.pickle").read_bytes()), stored.objects()
    for name in ("settings", "evaluation", "sweep", "functions"):
        assert old[name] == new[name]
    assert type(old["evaluation"]) is streamvcl.Evaluation
    assert isinstance(old["uncertainty"], streamvcl.Uncertainty)
    assert old["uncertainty"].aleatoric == 2
    assert type(old["alexnet"]) is type(new["alexnet"])
    assert old["alexnet"](torch.ones(1, 1, 2, 2)).shape == (1, 2)
    if not hasattr(pipeline := old["pipeline"], "steps"):  # River 0.28: the changelog's step
        pipeline = compose.Pipeline(*vars(pipeline)["steps"].items())
    answers = pipeline.predict_proba_many(stored.FRAME).to_numpy()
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
    if new.method == "kron-td-vcl":  # it keeps the tau that was the default
        new = new.clone({"method": methods.KronTDVCL(tau=0.03)})
    assert repr(old._checked_settings) == repr(new._checked_settings)
    assert repr(old._engine.learner.likelihood) == repr(new._engine.learner.likelihood)


def opened_2(name, form):
    estimator, arguments, *_ = stored_2.MODELS[name]
    if form == "pickle":
        return pickle.loads((FORMAT_2 / f"{name}.pickle").read_bytes())
    path = FORMAT_2 / f"{name}.safetensors"
    return estimator.load(path, backbone=arguments.get("backbone"), device="cpu")


@pytest.mark.parametrize("form", ["pickle", "safetensors"])
@pytest.mark.parametrize("name", stored_2.MODELS)
def test_a_model_of_format_2_opens_whole_with_the_new_default_and_goes_on(name, form):
    model, (_, _, rows, y) = opened_2(name, form), stored_2.MODELS[name]
    assert (model.short_term, model.delay, model.status.rows_seen) == (False, 0, len(y))
    expected = np.load(FORMAT_2 / f"{name}.npy")
    assert stored_2.answers(model, rows) == pytest.approx(expected, rel=1e-4, abs=1e-4)

    following = model.clone({"short_term": True}, include_attributes=True)
    x = rows.iloc[0].to_dict() if hasattr(rows, "iloc") else rows[0]
    x = x if isinstance(x, dict) else dict(enumerate(x))
    totals = [each.predict_uncertainty(x).total for each in (model, following)]
    assert (totals[0] != totals[1]) == ("analytic" not in name)

    for each in (model, following):
        for _ in range(2):
            each.learn_many(rows[len(y) - 300 : len(y)], y[-300:])
        each.flush()
        errors = np.asarray(each.predict_many(rows[len(y) - 300 : len(y)]), float) - y[-300:]
        assert np.mean(errors**2) < 0.8 * np.var(y[-300:])
        assert len(getattr(snapshot(each), "held", ())) <= 80


def test_a_model_of_format_2_knows_far_values_from_its_kept_rows():
    model = opened_2("classifier", "safetensors")
    usual, far = model.predict_uncertainty(np.array([[0, 0, 0, 0], [0, 0, 0, 100.0]])).epistemic
    assert usual < 0.1
    assert far == pytest.approx(np.log(2), abs=0.02)


def test_other_objects_of_format_2_are_unpickled():
    old, new = pickle.loads((FORMAT_2 / "objects.pickle").read_bytes()), stored_2.objects()
    answers = old["module"](torch.tensor(stored_2.X[:5])).detach().numpy()
    assert answers == pytest.approx(old["module's answers"], rel=1e-5)
    assert [*map(type, old["settings"])] == [*map(type, new["settings"])]
    assert old["settings"][-4:] == new["settings"][-4:]
    assert old["status"].rows_seen == 60
    assert type(old["uncertainty"]) is streamvcl.Uncertainty
    assert old["posterior"].keys() == new["posterior"].keys()


def test_a_pickle_names_public_paths():
    model = small(method=methods.TDVCL(), replay=streamvcl.RecentChunks())
    model.learn_many(*blobs(30))
    held = model, model.status, model.schema, model.solver, model.predict_uncertainty({0: 1})
    assert b"streamvcl._" not in pickle.dumps([*held, streamvcl.parts.Coreset(), streamvcl.merge])


def test_a_stored_concept_returns_from_the_pool():
    model = opened_2("pool", "safetensors")
    assert accuracy(model, stored_2.X, ~stored_2.SIDE) > 0.9
    model.learn_many(stored_2.X[:150], stored_2.SIDE[:150])
    assert accuracy(model, stored_2.X, stored_2.SIDE) > 0.9
    assert snapshot(model).seen > 1200


def test_a_stored_time_column_still_takes_a_time_with_no_date():
    assert opened_2("mixed-classifier", "pickle").predict_proba_one({"when": "09:30"})


def test_a_stored_category_keeps_its_spellings_and_takes_bools_for_its_words():
    """It learned `rows` 40 times, with labels 0 to 3 and "zip" declared."""
    model = ContinualClassifier.load(FORMAT_2 / "spellings.safetensors", device="cpu")
    rows = [{"zip": z, "member": m} for z in ("01234", "St. Paul.") for m in ("True", "False")]
    typed = [{"zip": z, "member": m} for z in (1234, "st. paul.") for m in (True, False)]
    assert model.predict_many(rows).tolist() == [0, 1, 2, 3]
    assert np.array_equal(model.predict_proba(typed), model.predict_proba(rows))


def test_a_model_that_the_command_line_stored_remembers_its_options(tmp_path):
    path = shutil.copy(FORMAT_2 / "command.safetensors", tmp_path)
    expected = np.load(FORMAT_2 / "command.npy")
    answers = stored_2.answers(ContinualClassifier.load(path), stored_2.TABLE)
    assert answers == pytest.approx(expected, abs=1e-4)
    file = stored_2.orders(tmp_path / "orders.csv", slice(300, 600))
    result = invoke("learn", file, "--target", "side", "--model", path)
    assert result.exit_code == 0, result.output
    model = ContinualClassifier.load(path)
    assert model.status.rows_seen == 600
    assert "leak" not in model.to_module().features.names
