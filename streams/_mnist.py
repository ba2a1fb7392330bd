"""The benchmarks built on MNIST (LeCun, Cortes and Burges)."""

import os
from pathlib import Path

from river.datasets import base

from streams._tasks import Batch, TaskStream, by_classes, permuted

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


def _split(data: str | os.PathLike[str] | None, validation: bool) -> tuple[Batch, Batch]:
    images, labels = load_mnist(data, train=True)
    if not validation:
        return (images, labels), load_mnist(data, train=False)
    cut = len(labels) * 5 // 6
    return (images[:cut], labels[:cut]), (images[cut:], labels[cut:])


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
        super().__init__(*permuted(*_split(data, validation), n_tasks, seed))


class StreamingPermutedMNISTHard(PermutedMNISTHard):
    """The rows of `PermutedMNISTHard` as one stream, with nothing to mark where a task ends.

    It takes the same arguments. `boundaries` is empty, and batches run across tasks.

    """

    _reveals_boundaries = False


class ClassIncrementalMNIST(TaskStream):
    """MNIST's digits in pairs, 0 and 1 first and 8 and 9 last, with their own ten labels.

    Nothing marks where a pair ends. The arguments are those of `PermutedMNISTHard`.

    """

    _reveals_boundaries = False

    def __init__(
        self, seed: int = 0, *, data: str | os.PathLike[str] | None = None, validation: bool = False
    ) -> None:
        pairs = [(digit, digit + 1) for digit in range(0, 10, 2)]
        super().__init__(*by_classes(*_split(data, validation), pairs, seed))
