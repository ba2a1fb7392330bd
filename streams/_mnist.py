"""The benchmarks built on MNIST (LeCun, Cortes and Burges)."""

import os
from pathlib import Path

import numpy as np
from river.datasets import base

from streams._tasks import Batch, TaskStream, View

_FILES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


def load_mnist(data: str | os.PathLike[str] | None, *, train: bool) -> Batch:
    """Read flat uint8 images and their labels, downloading them first if they are absent."""
    from torchvision.datasets import MNIST  # slow to import, and most streams never need it

    root = Path(base.get_data_home() if data is None else data).expanduser()
    try:
        mnist = MNIST(root, train=train, download=True)
    except (RuntimeError, OSError) as error:
        raise FileNotFoundError(
            f"MNIST could not be read or downloaded. Put these files, unpacked, in "
            f"{root / 'MNIST' / 'raw'}: {', '.join(_FILES)}"
        ) from error
    return mnist.data.flatten(1).numpy(), mnist.targets.numpy()


class PermutedMNISTHard(TaskStream):
    """MNIST ten times over, each time with its pixels in another order.

    All tasks share the ten labels. The first keeps the natural pixel order. Pixels are scaled to
    [0, 1] and named 0 to 783. One copy of MNIST is held, however many tasks there are.

    Parameters
    ----------
    seed
        Fixes the permutations and the order of the rows.
    data
        The folder that holds `MNIST/raw`. The default is River's data folder. Absent files are
        downloaded.
    n_tasks
        The number of permutations.
    validation
        Hold out the last sixth of the training images in place of the test images, for tuning.

    """

    def __init__(
        self,
        seed: int = 0,
        *,
        data: str | os.PathLike[str] | None = None,
        n_tasks: int = 10,
        validation: bool = False,
    ) -> None:
        if n_tasks < 1:
            raise ValueError(f"n_tasks must be at least 1, not {n_tasks}")
        images, labels = load_mnist(data, train=True)
        if validation:
            split = len(labels) * 5 // 6
            held_out = images[split:], labels[split:]
            images, labels = images[:split], labels[:split]
        else:
            held_out = load_mnist(data, train=False)

        rng = np.random.default_rng(seed)
        train, test = [], []
        for task in range(n_tasks):
            pixels = rng.permutation(images.shape[1]) if task else np.arange(images.shape[1])
            train.append(View(images, labels, rng.permutation(len(labels)), pixels))
            test.append(View(*held_out, np.arange(len(held_out[1])), pixels))
        super().__init__(train, test)


class StreamingPermutedMNISTHard(PermutedMNISTHard):
    """The rows of `PermutedMNISTHard` as one stream, with nothing to mark where a task ends.

    It takes the same arguments. `boundaries` is empty, and batches run across tasks.

    """

    _reveals_boundaries = False
