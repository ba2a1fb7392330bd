"""The command line, and the benchmarks behind it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import NETWORK_METHODS, in_ci, invoke
from torchvision.datasets import mnist

from streams import _files
from streamvcl import ContinualClassifier
from streamvcl._commands import bench
from streamvcl._commands.benchmarks import ALEXNETS, BENCHMARKS


@pytest.mark.learns
@pytest.mark.parametrize("name", [in_ci("permuted-mnist-hard"), "streaming-permuted-mnist-hard"])
def test_bench(name, tiny, tmp_path):
    methods = ["--method", "td-vcl", "--method", "online-mle"]
    result = invoke("bench", name, *methods, "--seeds", 2, "--data", tiny, "--out", tmp_path)
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert {(run["benchmark"], run["method"], run["seed"]) for run in runs} == {
        (name, method, seed) for method in methods[1::2] for seed in (0, 1)
    }
    assert runs[0]["final_accuracy"] == np.mean(runs[0]["task_accuracies"]) > 0.8
    assert runs[0]["train_seconds"] > 0
    assert "0.89 ± 0.02" in result.output
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000


def test_bench_resumes_without_repeating_finished_runs(tiny, tmp_path, monkeypatch):
    started, run = [], bench._run

    def interrupted_once(job, *rest, **options):
        started.append(job.seed)
        if started == [0, 1]:
            raise KeyboardInterrupt
        return run(job, *rest, **options)

    monkeypatch.setattr(bench, "_run", interrupted_once)
    arguments = ["bench", "split-mnist-hard", "--seeds", 2, "--data", tiny, "--out", tmp_path]
    assert [invoke(*arguments).exit_code == 0 for _ in range(3)] == [False, True, True]
    assert started == [0, 1, 1]
    plot = (tmp_path / "split-mnist-hard.png").read_bytes()
    invoke(*arguments, "--validation")
    assert (tmp_path / "split-mnist-hard.png").read_bytes() == plot
    assert (tmp_path / "split-mnist-hard-validation.png").exists()
    assert len(json.loads((tmp_path / "results.json").read_text())["runs"]) == 4


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_benchmark_has_usable_settings_for_every_method(name):
    for method in NETWORK_METHODS:
        chosen, solver = BENCHMARKS[name].tuned.of(method)
        assert ContinualClassifier(method=chosen, solver=solver).method.name == method


@pytest.mark.parametrize(("name", "millions"), [("alexnet", 36.2), ("compact-alexnet", 6.7)])
def test_the_alexnets_have_their_published_sizes(name, millions):
    with torch.device("meta"):
        assert ALEXNETS[name](64, 200)(torch.zeros(2, 3, 64, 64)).shape == (2, 200)
        weights = sum(p.numel() for p in ALEXNETS[name](32, 100).parameters())
    assert weights / 1e6 == pytest.approx(millions, abs=0.1)


def test_a_failed_download_says_which_files_to_put_where(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise mnist.URLError("offline")

    monkeypatch.setattr(mnist, "download_and_extract_archive", offline)
    result = invoke("bench", "permuted-mnist-hard", "--data", tmp_path, "--out", tmp_path)
    assert result.exit_code == 1
    assert str(tmp_path / "MNIST" / "raw") in result.output
    assert "t10k-labels-idx1-ubyte" in result.output


@pytest.mark.parametrize(
    ("arguments", "choice"),
    [(["mnist"], "permuted-mnist-hard"), (["permuted-mnist-hard", "--method", "x"], "td-vcl")],
)
def test_unknown_names_get_the_choices(arguments, choice):
    result = invoke("bench", *arguments)
    assert result.exit_code == 1
    assert choice in result.output


@pytest.mark.exhaustive
@pytest.mark.learns
def test_demo(tmp_path):
    output = invoke("demo", "--out", tmp_path).output
    (means,) = [line for line in output.splitlines() if " mean " in line]
    plain, td_vcl, kronecker = map(float, means.split("│")[2:5])
    assert plain + 0.3 < td_vcl < kronecker
    assert (tmp_path / "demo.png").stat().st_size > 10_000


def test_an_interrupted_download_leaves_no_part_of_a_file(tmp_path, tiny, monkeypatch):
    def download(url, download_root, filename, md5):
        name = filename.removesuffix(".gz")
        content = (tiny / "MNIST" / "raw" / name).read_bytes()
        (Path(download_root) / name).write_bytes(content[:9] if name in cut else content)
        if name in cut:
            raise KeyboardInterrupt

    monkeypatch.setattr(mnist, "download_and_extract_archive", download)
    cut = ["t10k-labels-idx1-ubyte"]
    with pytest.raises(KeyboardInterrupt):
        _files.mnist(tmp_path)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    cut.clear()
    assert [len(labels) for _, labels in _files.mnist(tmp_path)] == [600, 100]


@pytest.mark.parametrize(
    "theirs", ["{}", '{"accuracy": 0.9}', '{"runs": [], "by": "me"}', "[]", ""]
)
def test_another_programs_results_are_left_alone(theirs, tiny, tmp_path):
    (tmp_path / "results.json").write_text(theirs)
    result = invoke("bench", "split-mnist-hard", "--data", tiny, "--out", tmp_path)
    assert "not a file of results" in result.stderr
    assert (tmp_path / "results.json").read_text() == theirs


def test_help_answers_without_torch():
    script = """
import sys
from streamvcl._commands.cli import app
for command in ([], ["learn"], ["predict"], ["bench"]):
    app([*command, "--help"], standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, b"--target" in result.stdout) == (0, True), result.stderr


def test_help_names_every_benchmark_and_network():
    text = invoke("bench", "--help").output
    assert all(name.removeprefix("streaming-") in text for name in [*BENCHMARKS, *ALEXNETS])
