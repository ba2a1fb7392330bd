import dataclasses
import datetime
import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from helpers import ESTIMATORS, METHODS, answers, blobs, dicts, fingerprint, small, trained

from streamvcl import ContinualClassifier, ContinualRegressor, RecentChunks, methods
from streamvcl._shared.atomic import write_atomically
from streamvcl._storage import tree
from streamvcl._storage.records import RECORDS, Record

X, Y = blobs(60, seed=1)


def reopened(model, path, **options):
    model.save(path)
    return [
        type(model).load(path, device="cpu", **options),
        pickle.loads(pickle.dumps(model)),
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("replay", [24, RecentChunks(rows=4)])
@pytest.mark.parametrize(
    ("estimator", "stop"),
    [*((ContinualClassifier, n) for n in (0, 2, 47)), (ContinualRegressor, 47)],
)
def test_resuming_is_the_same_as_never_stopping(estimator, method, replay, stop, tmp_path):
    targets = [True, "two", (3, 0.5)] if estimator is ContinualClassifier else [0.1, 2e9, -3]
    rows = [
        ({**x, ("late", i // 20): 1.0}, targets[min(y, i // 15)])
        for i, (x, y) in enumerate(zip(dicts(X), Y, strict=True))
    ]
    model = small(estimator, method=method, replay=replay, seed=None)
    for row in rows[:stop]:
        model.learn_one(*row)
    copies = reopened(model, tmp_path / "model")
    for each in (model, *copies):
        for row in rows[stop:]:
            each.learn_one(*row)
    for copy in copies:
        assert repr(copy) == repr(model)
        assert fingerprint(copy) == fingerprint(model)
        assert np.array_equal(answers(copy, [rows[0][0]]), answers(model, [rows[0][0]]))


def test_a_module_is_passed_again_and_its_own_values_are_ignored(tmp_path):
    def module(width=8):
        frozen = torch.nn.Linear(4, width).requires_grad_(False)
        return torch.nn.Sequential(frozen, torch.nn.BatchNorm1d(width), torch.nn.Linear(width, 3))

    model, path = trained(network=module()), tmp_path / "model"
    copies = reopened(model, path, network=module())
    for each in (model, *copies):
        each.learn_many(X, Y)
    assert all(np.array_equal(c.predict_proba(X), model.predict_proba(X)) for c in copies)
    with pytest.raises(ValueError, match="pass one again"):
        ContinualClassifier.load(path)
    with pytest.raises(ValueError, match="differs from the one that was saved"):
        ContinualClassifier.load(path, network=module(9))


def test_defaults_stay_as_they_were_resolved(tmp_path, monkeypatch):
    ContinualClassifier(method="vcl").save(tmp_path / "model")
    monkeypatch.setitem(methods._BY_NAME, "vcl", methods.OnlineMLE)
    assert ContinualClassifier.load(tmp_path / "model")._checked_settings.method == methods.VCL()


@pytest.mark.parametrize("kind", RECORDS)
def test_the_schema_leaves_no_field_out(kind):
    build, attributes, given = RECORDS[kind]
    assert {*attributes.values(), *given} == set(inspect.signature(build).parameters)


def test_a_record_that_the_format_lacks_is_refused_rather_than_flattened(monkeypatch):
    monkeypatch.delitem(RECORDS, "history")
    with pytest.raises(TypeError, match="History has no record"):
        pickle.dumps(small())


def test_renaming_a_field_leaves_the_format_alone(monkeypatch):
    rows = trained()._engine.pending.joined()
    document = tree.to_document({"rows": rows})
    names = {"x": "inputs", "w": "weights", "numbers": "values", "counted": "seen", "y": "targets"}
    renamed = dataclasses.make_dataclass("Examples", names.values())
    record = Record(renamed, names)
    monkeypatch.setitem(RECORDS, "rows", record)
    examples = tree.read_section(document, "rows")
    assert np.array_equal(examples.inputs, rows.x)
    assert tree.to_document({"rows": examples})["tree"] == document["tree"]


def test_bad_files_are_named_for_what_they_are(tmp_path, monkeypatch):
    trained().save(tmp_path / "good")
    (tmp_path / "truncated").write_bytes((tmp_path / "good").read_bytes()[:-10])
    (tmp_path / "pickle").write_bytes(pickle.dumps(trained()))
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "foreign")
    with monkeypatch.context() as patch:
        patch.setattr(tree, "FORMAT", 99)
        trained().save(tmp_path / "newer")
        newer_pickle = pickle.dumps(trained())
    causes = {
        "truncated": "is truncated",
        "pickle": "not a streamvcl",
        "foreign": "not a streamvcl",
    }
    for name, cause in {**causes, "newer": "format 99"}.items():
        with pytest.raises(ValueError, match=cause):
            ContinualClassifier.load(tmp_path / name)
    with pytest.raises(ValueError, match="format 99"):
        pickle.loads(newer_pickle)
    with pytest.raises(FileNotFoundError):
        ContinualClassifier.load(tmp_path / "absent")


@pytest.mark.parametrize(("saved", "other"), [ESTIMATORS, ESTIMATORS[::-1]])
def test_the_other_estimators_checkpoint_is_refused_by_name(saved, other, tmp_path):
    trained(estimator=saved).save(tmp_path / "model")
    with pytest.raises(ValueError, match=f"use {saved.__name__}.load"):
        other.load(tmp_path / "model")


def test_exotic_labels_need_pickle(tmp_path):
    model = small(classes=[datetime.date(2020, 1, 1)])
    with pytest.raises(TypeError, match="use pickle"):
        model.save(tmp_path / "model")
    assert pickle.loads(pickle.dumps(model)).classes == model.classes
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")
@pytest.mark.exhaustive
def test_dying_in_the_middle_of_a_save_leaves_the_last_checkpoint_whole(tmp_path):
    model, path = trained(), tmp_path / "model"
    model.save(path)
    script = """
import resource, signal, sys
from streamvcl import ContinualClassifier
model = ContinualClassifier.load(sys.argv[1])
model.flush()
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel kills us 1,000 bytes into the write
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
model.save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-B", "-c", script, path]).returncode < 0
    assert [file.stat().st_size for file in tmp_path.glob(".*.partial")] == [1000]
    assert fingerprint(ContinualClassifier.load(path, device="cpu")) == fingerprint(model)
    (other := tmp_path / ".model.2.0123abcd.partial").touch()
    model.save(path)
    assert {*tmp_path.iterdir()} == {path, other}


def test_a_save_outlasts_another_that_ends_first(tmp_path):
    path, calls = tmp_path / "model", []

    def slow(file):
        calls.append(file.write(b"slow"))
        if len(calls) == 1:
            write_atomically(path, lambda other: other.write(b"quick"))

    write_atomically(path, slow)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"slow"]


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_save_loses_nothing_while_windows_has_the_file_open(refusals, tmp_path, monkeypatch):
    (path := tmp_path / "model").write_bytes(b"old")
    left, replace = iter(range(refusals)), os.replace

    def in_use(*paths):
        if next(left, None) is not None:
            raise PermissionError
        replace(*paths)

    monkeypatch.setattr(os, "replace", in_use)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    if refusals == 2:
        write_atomically(path, lambda file: file.write(b"new"))
        assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]
    else:
        with pytest.raises(PermissionError, match="was kept as") as caught:
            write_atomically(path, lambda file: file.write(b"new"))
        (spare,) = {*tmp_path.iterdir()} - {path}
        assert (path.read_bytes(), spare.read_bytes()) == (b"old", b"new")
        assert spare.name in str(caught.value)


def test_any_flipped_bit_is_refused_as_damage(tmp_path):
    trained().save(path := tmp_path / "model")
    good, rng = path.read_bytes(), np.random.default_rng(0)
    keys = [good.index(key) for key in (b"__metadata__", b"sha256", b"streamvcl_format", b'"tree')]
    delicate = [*range(8), *(key + i for key in keys for i in range(22))]
    bits = [8 * byte + bit for byte in delicate for bit in range(8)]
    for bit in [*bits, *rng.integers(8 * len(good), size=150)]:
        bad = bytearray(good)
        bad[bit // 8] ^= 1 << bit % 8
        path.write_bytes(bad)
        with pytest.raises(ValueError, match="is damaged"):
            ContinualClassifier.load(path)


def test_a_folder_is_named_as_the_cause(tmp_path):
    for use in (ContinualClassifier.load, small().save):
        with pytest.raises(IsADirectoryError, match="is a folder"):
            use(tmp_path)
    with pytest.raises(FileNotFoundError, match="its folder does not exist"):
        small().save(tmp_path / "absent" / "model")


@pytest.mark.parametrize(
    ("name", "size"),
    [("network", (10**9,)), ("network", (10**5, 10**5))]
    + [(name, 10**30) for name in ("samples", "chunk_size", "replay")],
)
def test_an_absurd_size_is_refused_at_once(name, size):
    with pytest.raises(ValueError, match=f"{name} .*(too large|at most)"):
        ContinualClassifier(**{name: size})


class Cautious(ContinualClassifier):
    def __init__(self, threshold=0.5):
        super().__init__(seed=0)
        self.threshold = threshold


def test_a_subclass_is_pickled_with_its_own_attributes():
    model = Cautious(threshold=0.9)
    model.learn_many(X, Y)
    twin = pickle.loads(pickle.dumps(model))
    assert twin.threshold == 0.9
    assert fingerprint(twin) == fingerprint(model)


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_checkpoint_keeps_its_mode(mode, tmp_path, umask):
    (path := tmp_path / "model").touch()
    path.chmod(mode)
    trained().save(path)
    assert path.stat().st_mode & 0o777 == mode


def test_a_new_checkpoint_is_private_from_the_start(tmp_path, umask, monkeypatch):
    def opening(*arguments):
        descriptor = usual(*arguments)
        modes.append(os.fstat(descriptor).st_mode & 0o777)
        return descriptor

    model, modes, usual = trained(), [], os.open
    monkeypatch.setattr(os, "open", opening)
    model.save(path := tmp_path / "model")
    assert modes == [path.stat().st_mode & 0o777] == [0o600]
    write_atomically(other := tmp_path / "answers", lambda file: file.write(b"yes"))
    assert other.stat().st_mode & 0o777 == 0o644
