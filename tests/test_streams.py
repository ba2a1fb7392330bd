"""The data sets, the generic constructors and the readers of upstream formats."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from river import datasets

import streams

ROWS = np.arange(360.0)[:, None] + [0, 0.25, 0.5]  # a row's whole part is its number
LABELS = np.array([*"abcdef"])[np.arange(360) % 6]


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


def test_split_relabels_and_class_incremental_does_not():
    groups = [("b", "a"), ("e", "f")]
    X, y = whole(streams.Split((ROWS, LABELS), groups=groups))
    assert (y == np.isin(LABELS[X[:, 0].astype(int)], ["a", "f"])).all()
    X, y = whole(streams.ClassIncremental((ROWS, LABELS), groups=groups))
    assert (y == LABELS[X[:, 0].astype(int)]).all()
    assert (set(y[:100]), set(y[100:])) == ({"a", "b"}, {"e", "f"})


def test_a_torch_data_set_gives_the_same_stream_as_its_arrays():
    labels = np.arange(360) % 6
    dataset = torch.utils.data.TensorDataset(torch.tensor(ROWS), torch.tensor(labels))
    one, other = (whole(streams.Permuted(train, n_tasks=2)) for train in (dataset, (ROWS, labels)))
    assert all(map(np.array_equal, one, other))


def test_every_kind_of_change_orders_the_same_rows():
    def tasks(change):
        groups = [("a", "b"), ("c", "d")]
        stream = streams.Split((ROWS, LABELS), groups=groups, heads=True, change=change)
        rows = list(stream)
        assert len({x[0] for x, _, _ in rows}) == len(rows) == 200
        return stream, np.array([keywords["task"] for _, _, keywords in rows])

    stream, order = tasks("abrupt")
    assert (stream.boundaries, order.tolist()) == ((100, 200), [0] * 100 + [1] * 100)
    stream, order = tasks("recurring")
    assert np.count_nonzero(np.diff(order)) == len(stream.boundaries) - 1 == 5
    stream, order = tasks("gradual")
    assert not stream.boundaries
    assert order[:30].mean() == 0 < order[80:100].mean() < order[100:120].mean() < 1


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: streams.Split((ROWS, LABELS), groups=[("a", "z")]), "'z'"),
        (lambda: streams.Permuted((ROWS, LABELS[:9])), "a label each"),
        (lambda: streams.Permuted((ROWS, LABELS), (ROWS[:, :2], LABELS)), "shape"),
        (lambda: streams.Permuted((ROWS, LABELS), change="slow"), "gradual"),
    ],
)
def test_unusable_data_is_refused(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def picture(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, kind)
    return file.getvalue()


def test_notmnist_loses_its_duplicates_and_unreadable_files(tmp_path):
    rng, files = np.random.default_rng(0), {"A/empty.png": b""}
    for letter in "ABCDEFGHIJ":
        for number in range(12):
            image = picture(rng.integers(256, size=(28, 28)), "PNG")
            files |= {f"{letter}/{number}.png": image, f"{letter}/{number}-again.png": image}
    with tarfile.open(tmp_path / "notMNIST_small.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"notMNIST_small/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    stream = streams.SplitNotMNISTHard(data=tmp_path)
    train, test = whole(stream)[0], np.vstack([X for X, _ in stream.iter_test_sets()])
    assert (len(train), len(test)) == (100, 20)
    assert len(np.unique(np.vstack([train, test]), axis=0)) == 120


def test_cifar_is_read_from_its_pickles_which_may_hold_nothing_else(tmp_path):
    (folder := tmp_path / "cifar-100-python").mkdir()
    pixels = np.zeros((100, 3072), np.uint8)
    pixels[:, :1024] = np.arange(100)[:, None]  # the red plane comes first
    for part in ("train", "test"):
        entry = {"data": pixels, "fine_labels": list(range(100))}
        (folder / part).write_bytes(pickle.dumps(entry, protocol=2))
    X, y, keywords = list(streams.SplitCIFAR100(data=tmp_path).iter_test_sets())[3]
    assert X.shape == (10, 3, 32, 32)
    assert set(keywords["task"]) == {3}
    assert X[:, 0, 5, 7] == pytest.approx(((30 + y) / 255 - 0.5071) / 0.2673, abs=1e-5)

    (folder / "train").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(pickle.UnpicklingError, match="not a CIFAR-100 file"):
        streams.SplitCIFAR100(data=tmp_path)


def test_tiny_imagenet_matches_held_out_images_to_their_classes(tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-imagenet-200.zip", "w") as archive:
        for k in range(20):
            image = picture(np.full((64, 64, 3) if k else (64, 64), 12 * k), "JPEG")  # one is grey
            archive.writestr(f"tiny-imagenet-200/train/n{k}/images/n{k}_0.JPEG", image)
            archive.writestr(f"tiny-imagenet-200/val/images/val_{19 - k}.JPEG", image)
        lines = [f"val_{19 - k}.JPEG\tn{k}\t0\t0\t63\t63\n" for k in range(20)]
        archive.writestr("tiny-imagenet-200/val/val_annotations.txt", "".join(lines))
    stream = streams.SplitTinyImageNet(data=tmp_path)
    for (X, y, _), (X_test, y_test, _) in zip(
        stream.iter_batches(9), stream.iter_test_sets(), strict=True
    ):
        assert X.shape == (2, 3, 64, 64)
        assert np.array_equal(X[np.argsort(y)], X_test[np.argsort(y_test)])


@pytest.mark.parametrize("kind", [streams.SplitNotMNISTHard, streams.SplitTinyImageNet])
def test_an_absent_archive_is_named(kind, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Download \S+(gz|zip) "):
        kind(data=tmp_path)
