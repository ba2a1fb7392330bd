"""Reads public data sets in the formats that their makers publish, as `uint8` arrays."""

import io
import os
import pickle
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from river.datasets import base

from streams._generic import Arrays, hold_out

Folder = str | os.PathLike[str] | None

_MNIST_FILES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


def mnist(data: Folder) -> tuple[Arrays, Arrays]:
    from torchvision.datasets import MNIST  # slow to import, and most streams never need it

    root = _root(data)
    try:
        _download(MNIST, root, "MNIST/raw", _MNIST_FILES, "MNIST/raw/*.gz")
        parts = [MNIST(root, train=train) for train in (True, False)]
    except (RuntimeError, OSError) as error:
        raise FileNotFoundError(
            f"MNIST could not be read or downloaded. Put these files, unpacked, in "
            f"{root / 'MNIST' / 'raw'}: {', '.join(_MNIST_FILES)}"
        ) from error
    train, test = ((part.data.flatten(1).numpy(), part.targets.numpy()) for part in parts)
    return train, test


def notmnist(data: Folder) -> tuple[Arrays, Arrays]:
    """It has no test set, so a sixth is held out, once duplicates and empty files are gone."""
    path = _find(data, "notMNIST_small.tar.gz", "Yaroslav Bulatov's notMNIST")
    with tarfile.open(path) as archive:
        files = {
            member.name: file.read()
            for member in archive
            if member.name.endswith(".png") and (file := archive.extractfile(member))
        }
    labels: dict[bytes, int] = {}
    for name in sorted(files):
        try:
            pixels = Image.open(io.BytesIO(files[name])).convert("L").tobytes()
        except UnidentifiedImageError:
            continue
        labels.setdefault(pixels, "ABCDEFGHIJ".index(PurePosixPath(name).parent.name))
    images = np.frombuffer(b"".join(labels), np.uint8).reshape(len(labels), -1)
    return hold_out((images, np.array(list(labels.values()))))


def cifar100(data: Folder) -> tuple[Arrays, Arrays]:
    from torchvision.datasets import CIFAR100

    folder = _root(data) / "cifar-100-python"
    try:
        _download(CIFAR100, folder.parent, folder.name, ["train", "test"], CIFAR100.filename)
    except (RuntimeError, OSError) as error:
        raise FileNotFoundError(
            f"CIFAR-100 could not be downloaded. Unpack cifar-100-python.tar.gz, so that the "
            f"files train and test are in {folder}"
        ) from error

    def read(part: str) -> Arrays:
        with open(folder / part, "rb") as file:
            entry = _ArrayUnpickler(file, encoding="latin1").load()
        entry = {os.fsdecode(key): value for key, value in entry.items()}
        return entry["data"].reshape(-1, 3, 32, 32), np.array(entry["fine_labels"])

    return read("train"), read("test")


def tiny_imagenet(data: Folder) -> tuple[Arrays, Arrays]:
    """Its validation images are the held-out ones, since its test images have no labels."""
    with zipfile.ZipFile(_find(data, "tiny-imagenet-200.zip", "Stanford's CS231n")) as archive:
        images = sorted(
            PurePosixPath(name) for name in archive.namelist() if name.endswith(".JPEG")
        )
        train = {path: path.parts[2] for path in images if path.parts[1] == "train"}
        lines = archive.read("tiny-imagenet-200/val/val_annotations.txt").decode().splitlines()
        folder = PurePosixPath("tiny-imagenet-200/val/images")
        test = {folder / name: noun for name, noun, *_ in map(str.split, lines)}
        nouns = np.unique(list(train.values()))

        def read(part: dict[PurePosixPath, str]) -> Arrays:
            pictures = (Image.open(io.BytesIO(archive.read(str(path)))) for path in part)
            pixels = [np.asarray(picture.convert("RGB")).transpose(2, 0, 1) for picture in pictures]
            return np.stack(pixels), np.searchsorted(nouns, list(part.values()))

        return read(train), read(test)


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR is a pickle, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        is_array = name in ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if (module.split(".")[0] == "numpy" and is_array) or (module, name) == (
            "_codecs",
            "encode",
        ):
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        raise pickle.UnpicklingError(f"not a CIFAR-100 file: it refers to {module}.{name}")


def _download(
    dataset: Callable[..., object], root: Path, folder: str, files: list[str], archives: str
) -> None:
    """Unpack elsewhere and move each file whole, so that an interruption leaves no part of one."""
    if all((root / folder / name).is_file() for name in files):
        return
    (root / folder).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=root) as staging:
        Path(staging, folder).mkdir(parents=True)
        for archive in root.glob(archives):  # torchvision checks them, and fetches what is lacking
            shutil.copy(archive, staging / archive.relative_to(root))
        dataset(staging, download=True)
        for file in Path(staging, folder).iterdir():
            file.replace(root / folder / file.name)


def _root(data: Folder) -> Path:
    return Path(base.get_data_home() if data is None else data).expanduser()


def _find(data: Folder, name: str, source: str) -> Path:
    root = _root(data)
    for path in (*root.glob(name), *root.glob(f"*/{name}")):
        return path
    raise FileNotFoundError(f"Download {name} from {source} and put it, still packed, in {root}")
