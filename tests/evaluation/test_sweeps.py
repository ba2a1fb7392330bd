"""Sweeps, one trial after another and on a real Ray."""

import os
import signal
import socket
import subprocess
import sys
from functools import partial
from unittest.mock import Mock

import pytest
from helpers import blobs, dicts, fingerprint, small, snapshot
from river import datasets, dummy, ensemble, forest, preprocessing

from streamvcl import Sweep, learn_shards, sweep
from streamvcl._evaluation import parallel

X, Y = blobs(120)
ROWS, VALIDATION = list(zip(dicts(X), Y.tolist(), strict=True)), {"blobs": blobs(60, seed=1)}
needs_ray = pytest.mark.skipif(sys.platform == "win32", reason="Ray is unreliable on Windows")


def models():
    return {
        "prior": dummy.PriorClassifier(),
        "ours": preprocessing.StandardScaler() | small(),
        "forest": forest.ARFClassifier(n_models=2),
    }


def untimed(result):
    runs = result.trials.items()
    return {name: [r.model_dump(exclude={"train_seconds"}) for r in own] for name, own in runs}


@pytest.mark.learns
def test_validation_rows_choose_and_the_models_are_left_untrained():
    candidates = {"prior": dummy.PriorClassifier(), "ours": small()}
    result = sweep(candidates, ROWS, VALIDATION, seeds=2)
    assert result.best == "ours"
    assert result.scores["ours"] > 0.95 > 0.5 > result.scores["prior"]
    assert snapshot(candidates["ours"]) is None
    assert str(result).startswith("ours ")
    assert Sweep.model_validate_json(result.model_dump_json()) == result

    shifted = {"contrary": (VALIDATION["blobs"][0], (VALIDATION["blobs"][1] + 1) % 3)}
    assert sweep(candidates, ROWS, shifted, seeds=1).best == "prior"


def test_each_trial_has_its_own_seed_even_inside_a_pipeline():
    trials = sweep(models(), lambda: datasets.Phishing().take(80), seeds=2).trials
    distinct = {name: len({run.log_loss for run in runs}) for name, runs in trials.items()}
    assert distinct == {"prior": 1, "ours": 2, "forest": 2}


def test_the_members_of_an_ensemble_are_seeded_each_in_its_own_way(monkeypatch):
    seeds, learn = set(), type(small()).learn_one

    def spy(model, x, y):
        seeds.add(model.seed)
        learn(model, x, y)

    monkeypatch.setattr(type(small()), "learn_one", spy)
    members = [small(seed=7), preprocessing.StandardScaler() | small(seed=7)]
    sweep({"vote": ensemble.VotingClassifier(members)}, ROWS[:5], seeds=2)
    assert seeds == {0, 1, 2, 3}


def test_names_that_are_written_alike_are_refused():
    with pytest.raises(ValueError, match="names must differ"):
        sweep({1: small(), "1": small()}, ROWS)


@pytest.mark.parametrize(("device", "share"), [("cpu", 0), ("auto", 0.5)])
def test_only_trials_that_may_use_a_gpu_reserve_one(device, share, monkeypatch):
    ray = Mock(cluster_resources=lambda: {"GPU": 1}, remote=Mock(side_effect=InterruptedError))
    monkeypatch.setitem(sys.modules, "ray", ray)
    with pytest.raises(InterruptedError):
        sweep(models() | {"other": small(device=device)}, ROWS, workers=2)
    assert ray.remote.call_args.kwargs["num_gpus"] == share


def test_a_stream_that_can_be_read_once_is_refused():
    with pytest.raises(TypeError, match="only once"):
        sweep(models(), iter(ROWS))


@pytest.mark.exhaustive
def test_the_core_runs_without_ray():
    script = """
import sys
sys.modules["ray"] = None
import streamvcl
arguments = {"ours": streamvcl.ContinualClassifier()}, [({"x": 1.0}, 0)] * 9
assert streamvcl.sweep(*arguments).scores == {"ours": 1.0}
streamvcl.sweep(*arguments, workers=2)
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.endswith("ImportError: workers need Ray: install streamvcl[ray]\n")


@needs_ray
def test_a_local_ray_does_not_look_for_a_cloud(monkeypatch):
    usage, attempts = pytest.importorskip("ray._common.usage.usage_lib"), []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    with parallel._environment(parallel.NO_HTTP):
        assert usage.get_cloud_from_metadata_requests() == "unknown"
    assert not attempts


@pytest.mark.exhaustive
@needs_ray
def test_workers_equal_the_serial_run_and_a_killed_one_loses_only_its_trial(tmp_path):
    ray, environment = pytest.importorskip("ray"), dict(os.environ)

    def stream(folder, rows):
        with open(folder / "starts", "a") as starts:
            print(ray.util.get_node_ip_address(), os.environ.get("http_proxy"), file=starts)
        try:
            (folder / "killed").touch(exist_ok=False)
        except FileExistsError:
            return rows
        os.kill(os.getpid(), signal.SIGKILL)

    on_ray = sweep(models(), partial(stream, tmp_path, ROWS), seeds=2, workers=2)
    assert untimed(on_ray) == untimed(sweep(models(), ROWS, seeds=2))
    starts = (tmp_path / "starts").read_text().splitlines()
    assert starts == [f"127.0.0.1 {os.environ.get('http_proxy')}"] * (6 + 1)
    assert not ray.is_initialized()
    assert os.environ.get("http_proxy") == environment.get("http_proxy")


@pytest.mark.exhaustive
@needs_ray
def test_a_shard_whose_worker_dies_half_way_counts_once(tmp_path):
    def shard(folder, X, y):
        yield X[:40], y[:40]
        if not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        yield X[40:], y[40:]

    model = small(method="analytic")
    on_ray = learn_shards(
        model, [partial(shard, tmp_path, X[:60], Y[:60]), (X[60:], Y[60:])], workers=2
    )
    assert (tmp_path / "killed").exists()
    assert snapshot(on_ray).evidence.totals.sum() == len(Y)
    serial = learn_shards(model, [(X[:60], Y[:60]), (X[60:], Y[60:])])
    assert fingerprint(on_ray) == fingerprint(serial)


def test_a_trial_that_is_killed_for_memory_is_retried_three_times(monkeypatch):
    ray = Mock(wait=lambda running: (running[:1], []))
    ray.exceptions = Mock(
        WorkerCrashedError=OSError, OutOfMemoryError=MemoryError, NodeDiedError=OSError
    )
    ray.get.side_effect = MemoryError
    monkeypatch.setattr(parallel, "_ray", lambda: ray)
    with pytest.raises(MemoryError):
        list(parallel.run_trials([int], 2, None, on_cpu=True))
    assert ray.get.call_count == 4
    assert ray.remote.call_args.kwargs["max_retries"] == 0  # Ray's would have no end


def test_a_sweep_that_scores_no_row_names_no_winner():
    with pytest.raises(ValueError, match="no row was predicted"):
        sweep({"only": small()}, [blobs(30)], seeds=1)
