"""The command line, and the benchmarks behind it."""

import itertools
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import NETWORK_METHODS, in_ci, invoke, needles
from matplotlib.figure import Figure
from torchvision.datasets import mnist

import streams
from streams import _files
from streamvcl import ContinualClassifier
from streamvcl._benchmarks import bench
from streamvcl._benchmarks.benchmarks import BENCHMARKS, IMAGE_SETUPS
from streamvcl._benchmarks.convnets import flip_and_shift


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
    assert b"/Type3" not in (pdf := (tmp_path / f"{name}-tasks.pdf").read_bytes())
    assert pdf.startswith(b"%PDF")
    assert runs[0]["environment"]["versions"]["numpy"] == np.__version__
    assert "replay=RecentChunks(chunks=2, rows=200)" in runs[0]["settings"]
    assert "network=(100, 100)" in runs[0]["in_use"]

    curves = pd.read_csv(tmp_path / f"{name}-curves.csv").query(
        "method == 'online-mle' and seed == 1"
    )
    scores = curves.pivot_table("accuracy", "task", "rows").to_numpy()
    run = pd.read_csv(tmp_path / f"{name}.csv").set_index(["method", "seed"]).loc["online-mle", 1]
    assert run.final_accuracy == pytest.approx(scores[:, -1].mean())
    if name.startswith("streaming"):
        assert run.forgetting == pytest.approx((scores.max(1) - scores[:, -1])[:-1].mean())
        assert "backward_transfer" not in run
    else:
        losses = [task[i:-1].max() - task[-1] for i, task in enumerate(scores[:-1])]
        assert run.forgetting == pytest.approx(np.mean(losses))
        transfer = (scores[:, -1] - scores.diagonal())[:-1].mean()
        assert run.backward_transfer == pytest.approx(transfer)


@pytest.mark.learns
def test_curves_are_of_all_the_test_rows():
    X, y = needles(1600)
    y[-100:] = (y[-100:] + 1) % 3
    stream = streams.Permuted((X[:600], y[:600]), (X[600:], y[600:]), n_tasks=1)
    model = ContinualClassifier(seed=0)
    (curve,) = bench.follow(model, stream, stream.task_ends).held_out.values()
    assert curve[-1] == np.mean(model.predict_many(X[600:]) == y[600:]) > 0.8


def test_plots_have_task_boundaries_and_a_band_of_two_deviations(tiny, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    invoke("bench", "split-mnist-hard", "--seeds", 3, "--data", tiny, "--out", tmp_path)
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    finals, (axes,) = [run["final_accuracy"] for run in runs], figures[0].axes
    assert [line.get_xdata()[0] for line in axes.lines[1:]] == [120, 240, 360, 480, 600]
    band = axes.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 600, 1]) == pytest.approx(4 * np.std(finals, ddof=1))
    assert np.std(finals) > 0


def write_colours_as_cifar(data):
    (folder := data / "cifar-100-python").mkdir()
    labels = np.arange(200) % 100
    colours = np.random.default_rng(0).integers(256, size=(100, 3), dtype=np.uint8)
    for part in ("train", "test"):
        entry = {"data": colours[labels].repeat(1024, 1), "fine_labels": labels.tolist()}
        (folder / part).write_bytes(pickle.dumps(entry, protocol=2))


def test_class_incremental_cifar_has_the_defaults_and_no_task_ids(tmp_path):
    write_colours_as_cifar(tmp_path)
    benchmark = BENCHMARKS["class-incremental-cifar100"]
    stream = benchmark.stream(0, data=tmp_path)
    groups = [{*y.tolist()} for _, y in stream.iter_batches(1000)]
    assert ([*map(len, groups)], set.union(*groups)) == ([10] * 10, {*range(100)})
    assert groups[0] != {*range(10)}
    model = benchmark.model("kron-td-vcl", stream, 0, "cpu")
    assert (model.replay, model.chunk_size, model.detect_drift) == (1000, None, True)
    assert model.network(torch.zeros(1, 3, 32, 32)).shape == (1, 100)


def test_only_the_papers_benchmarks_end_with_a_flush():
    stream = streams.PermutedDigits(n_tasks=1).without_boundaries()
    for flushes_last in (False, True):
        model = ContinualClassifier((8,), chunk_size=400, seed=0)
        bench.follow(model, stream, stream.task_ends, flushes_last=flushes_last)
        assert (model.status.rows_pending == 0) == flushes_last


MINE = """
from streamvcl import methods, parts

class Mine(methods.Method):
    def compose(self):
        return parts.Composition(family=parts.PointEstimate())
"""


def test_bench_runs_a_users_method_and_again_once_it_is_edited(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    options, counts = ["split-mnist-hard", "--seeds", 1, "--data", tiny, "--method"], []
    for source in (MINE, MINE, MINE + "# edited"):
        Path("own_bench.py").write_text(source)
        assert "own_bench:Mine" in invoke("bench", *options, "own_bench:Mine").output
        counts.append(len(runs := json.loads(Path("out/results.json").read_text())["runs"]))
    assert counts == [1, 1, 2]
    assert "method=Mine()" in runs[0]["settings"]
    for name, cause in [("own_bench:parts", "not a subclass"), ("absent:Mine", "No module named")]:
        result = invoke("bench", *options, name)
        assert (result.exit_code, cause in result.output) == (1, True)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_the_convnet_is_marked_as_not_the_papers(tmp_path):
    write_colours_as_cifar(tmp_path)
    options = "--network", "convnet", "--seeds", 1, "--data", tmp_path, "--out", tmp_path
    output = " ".join(invoke("bench", "cifar100-10", *options).output.split())
    assert "Not the paper's protocol: another network, and augmentation" in output
    assert pd.read_csv(tmp_path / "cifar100-10-convnet.csv").final_accuracy[0] > 0.5
    assert "augment=flip_and_shift" in (tmp_path / "results.json").read_text()


def test_each_image_gets_its_own_flip_and_shift():
    torch.manual_seed(0)
    images = torch.zeros(2000, 3, 20, 20)
    images[:, :, 9, 4] = 1
    _, _, lines, columns = flip_and_shift(images).nonzero().T
    assert len(lines) == 3 * len(images)
    expected = itertools.product(range(6, 13), [*range(1, 8), *range(12, 19)])
    assert {*zip(lines.tolist(), columns.tolist(), strict=True)} == {*expected}


@pytest.mark.exhaustive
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
    for method, network in itertools.product(NETWORK_METHODS, IMAGE_SETUPS):
        settings = BENCHMARKS[name].settings(method, network)
        assert ContinualClassifier(**settings).method.name == method


@pytest.mark.parametrize(
    ("name", "millions"), [("alexnet", 36.2), ("compact-alexnet", 6.7), ("convnet", 1.0)]
)
def test_the_networks_for_images_have_their_stated_sizes(name, millions):
    build = IMAGE_SETUPS[name].network
    with torch.device("meta"):
        assert build(64, 200)(torch.zeros(2, 3, 64, 64)).shape == (2, 200)
        weights = sum(p.numel() for p in build(32, 100).parameters())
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
from streamvcl._cli.app import app
for command in ([], ["learn"], ["predict"], ["bench"]):
    app([*command, "--help"], standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, b"--target" in result.stdout) == (0, True), result.stderr


def test_help_names_every_benchmark_and_network():
    text = invoke("bench", "--help").output
    assert all(name.removeprefix("streaming-") in text for name in [*BENCHMARKS, *IMAGE_SETUPS])
