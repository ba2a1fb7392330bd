import json
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from river import datasets
from torchvision.datasets import mnist
from typer.testing import CliRunner

import streams
from streamvcl._cli import app


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """MNIST's own file format, with 600 and 100 images whose bright row gives the label."""
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    raw = root / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for part, count in (("train", 600), ("t10k", 100)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = rng.integers(60, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), labels] = 255
        header = struct.pack(">4i", 2051, count, 28, 28)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2i", 2049, count)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())
    return root


def whole(stream, size=77):
    return [np.concatenate(part) for part in zip(*stream.iter_batches(size), strict=True)]


def test_rows_and_batches_of_any_size_are_the_same_stream(tiny):
    stream = streams.StreamingPermutedMNISTHard(1, data=tiny)
    X, y = whole(stream)
    assert isinstance(stream, datasets.base.Dataset)
    assert "6,000" in repr(stream)
    assert (X.shape, X.dtype, X.max()) == ((6000, 784), np.float32, 1)
    assert np.array_equal(X, whole(streams.PermutedMNISTHard(1, data=tiny), 1000)[0])
    assert not np.array_equal(X, whole(streams.PermutedMNISTHard(2, data=tiny))[0])
    assert list(stream.take(601))[-1] == (dict(enumerate(X[600].tolist())), y[600])


def test_only_one_stream_reveals_its_boundaries(tiny):
    def sizes(kind):
        stream = kind(data=tiny, n_tasks=2)
        return stream.boundaries, [len(y) for _, y in stream.iter_batches(500)]

    assert sizes(streams.PermutedMNISTHard) == ((600, 1200), [500, 100, 500, 100])
    assert sizes(streams.StreamingPermutedMNISTHard) == ((), [500, 500, 200])


@pytest.mark.parametrize("validation", [False, True])
def test_test_sets_share_their_tasks_permutation_but_no_rows(tiny, validation):
    stream, patterns = streams.PermutedMNISTHard(data=tiny, validation=validation), set()
    for (X, y), (X_test, y_test) in zip(
        stream.iter_batches(600), stream.iter_test_sets(), strict=True
    ):
        assert (len(y), len(y_test)) == (500 if validation else 600, 100)
        assert np.array_equal(X[y == 3][0] == 1, X_test[y_test == 3][0] == 1)
        assert not {row.tobytes() for row in X} & {row.tobytes() for row in X_test}
        patterns.add((X[y == 3][0] == 1).tobytes())
    assert len(patterns) == 10


def test_digits_arrive_in_pairs(tiny):
    stream = streams.ClassIncrementalMNIST(data=tiny)
    assert (whole(stream)[1] // 2).tolist() == np.repeat(range(5), 120).tolist()
    assert [set(y) for _, y in stream.iter_test_sets()][-1] == {8, 9}


def test_tasks_are_never_all_in_memory(tiny):
    tracemalloc.start()
    rows = sum(len(y) for _, y in streams.PermutedMNISTHard(data=tiny, n_tasks=50).iter_batches(20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 784 / 10


def test_streams_do_not_import_the_learner():
    script = "import sys, streams; sys.exit('streamvcl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "120"})


@pytest.mark.parametrize("name", ["permuted-mnist-hard", "streaming-permuted-mnist-hard"])
def test_bench(name, tiny, tmp_path):
    methods = ["--method", "td-vcl", "--method", "online-mle"]
    result = invoke("bench", name, *methods, "--seeds", 2, "--data", tiny, "--out", tmp_path)
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert {(run["benchmark"], run["method"], run["seed"]) for run in runs} == {
        (name, method, seed) for method in methods[1::2] for seed in (0, 1)
    }
    assert runs[0]["final_accuracy"] == np.mean(runs[0]["accuracy"][-1]) > 0.8
    assert runs[0]["train_seconds"] > 0
    assert "0.89 ± 0.02" in result.output
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000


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


def test_demo(tmp_path):
    output = invoke("demo", "--out", tmp_path).output
    (means,) = [line for line in output.splitlines() if " mean " in line]
    plain, td_vcl, kronecker = map(float, means.split("│")[2:5])
    assert plain + 0.3 < td_vcl < kronecker
    assert (tmp_path / "demo.png").stat().st_size > 10_000
