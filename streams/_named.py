"""The paper's benchmarks, and three more."""

import numpy as np

from streams import _files
from streams._files import Folder
from streams._generic import Arrays, ClassIncremental, Permuted, Split, hold_out
from streams._tasks import Change, scaled

DIGIT_PAIRS = [(digit, digit + 1) for digit in range(0, 10, 2)]
CIFAR_MEAN, CIFAR_DEVIATION = np.array(
    [[0.5071, 0.4865, 0.4409], [0.2673, 0.2564, 0.2762]], np.float32
)[..., None, None]


class PermutedMNISTHard(Permuted):
    """MNIST (LeCun, Cortes and Burges) ten times over, each time with its pixels in another order.

    All tasks share the ten labels. Pixels are scaled to [0, 1] and named 0 to 783.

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
        Hold out a sixth of the training images in place of the test images, for tuning.

    """

    def __init__(
        self, seed: int = 0, *, data: Folder = None, n_tasks: int = 10, validation: bool = False
    ) -> None:
        super().__init__(*_parts(_files.mnist(data), validation), n_tasks=n_tasks, seed=seed)


class StreamingPermutedMNISTHard(PermutedMNISTHard):
    """The rows of `PermutedMNISTHard` as one stream, with nothing to mark where a task ends."""

    @property
    def boundaries(self) -> tuple[int, ...]:
        return ()


class SplitMNISTHard(Split):
    """MNIST's digits in pairs, from 0/1 to 8/9, on two shared labels: even and odd."""

    def __init__(self, seed: int = 0, *, data: Folder = None, validation: bool = False) -> None:
        super().__init__(*_parts(_files.mnist(data), validation), groups=DIGIT_PAIRS, seed=seed)


class ClassIncrementalMNIST(ClassIncremental):
    """MNIST's digits in pairs, from 0/1 to 8/9, with their own ten labels."""

    def __init__(self, seed: int = 0, *, data: Folder = None, validation: bool = False) -> None:
        super().__init__(*_parts(_files.mnist(data), validation), groups=DIGIT_PAIRS, seed=seed)


class SplitNotMNISTHard(Split):
    """The small notMNIST (Bulatov) in pairs of letters, from A/F to E/J, on two shared labels.

    `data` holds `notMNIST_small.tar.gz`. No held-out image is also a training image.
    """

    def __init__(self, seed: int = 0, *, data: Folder = None, validation: bool = False) -> None:
        pairs = [(letter, letter + 5) for letter in range(5)]
        super().__init__(*_parts(_files.notmnist(data), validation), groups=pairs, seed=seed)


class SplitCIFAR100(Split):
    """CIFAR100-10: the fine labels of CIFAR-100 (Krizhevsky) in tens, with a head for each task.

    `data` holds `cifar-100-python`, or it is downloaded. Images are 3 x 32 x 32, standardised.
    """

    def __init__(self, seed: int = 0, *, data: Folder = None, validation: bool = False) -> None:
        parts, tens = _parts(_files.cifar100(data), validation), np.arange(100).reshape(10, 10)
        super().__init__(*parts, groups=tens.tolist(), heads=True, seed=seed)

    @staticmethod
    def _prepare(X: np.ndarray) -> np.ndarray:
        return (scaled(X) - CIFAR_MEAN) / CIFAR_DEVIATION


class ClassIncrementalCIFAR100(ClassIncremental):
    """CIFAR-100's classes in ten random groups of ten, with their own labels and no task ids.

    The images and `data` are those of `SplitCIFAR100`. The `seed` also draws the groups.
    """

    _prepare = staticmethod(SplitCIFAR100._prepare)

    def __init__(self, seed: int = 0, *, data: Folder = None, validation: bool = False) -> None:
        tens = np.random.default_rng(seed).permutation(100).reshape(10, 10)
        super().__init__(
            *_parts(_files.cifar100(data), validation), groups=tens.tolist(), seed=seed
        )


class SplitTinyImageNet(Split):
    """TinyImageNet-10: its classes (Stanford CS231n), shuffled, in ten tasks with a head each.

    `data` holds `tiny-imagenet-200.zip`. Images are 3 x 64 x 64, scaled to [0, 1].
    """

    def __init__(self, seed: int = 0, *, data: Folder = None, validation: bool = False) -> None:
        train, test = _parts(_files.tiny_imagenet(data), validation)
        classes = np.random.default_rng(seed).permutation(np.unique(train[1]))
        super().__init__(
            train, test, groups=classes.reshape(10, -1).tolist(), heads=True, seed=seed
        )


class PermutedDigits(Permuted):
    """Scikit-learn's 8x8 handwritten digits (Alpaydin and Kaynak), which need no download.

    Each task has 1,498 training rows and 299 held out. The arguments are those of `Permuted`.

    Examples
    --------
    >>> X, y = next(PermutedDigits().iter_batches(100))
    >>> X.shape
    (100, 64)

    """

    def __init__(self, seed: int = 0, *, n_tasks: int = 5, change: Change = "abrupt") -> None:
        from sklearn.datasets import load_digits  # slow to import

        X, y = load_digits(return_X_y=True)
        super().__init__(
            ((X / 16).astype(np.float32), y), n_tasks=n_tasks, change=change, seed=seed
        )


def _parts(parts: tuple[Arrays, Arrays], validation: bool) -> tuple[Arrays, Arrays]:
    return hold_out(parts[0]) if validation else parts
