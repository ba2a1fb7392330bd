"""A small stream that needs no download."""

import numpy as np

from streams._tasks import TaskStream, permuted


class PermutedDigits(TaskStream):
    """Scikit-learn's 8x8 handwritten digits (Alpaydin and Kaynak), with their pixels reordered.

    Each task has 1,437 training rows and 360 held out. Nothing marks where a task ends.

    Parameters
    ----------
    seed
        Fixes the permutations and the order of the rows.
    n_tasks
        The number of permutations.

    Examples
    --------
    >>> X, y = next(PermutedDigits().iter_batches(100))
    >>> X.shape
    (100, 64)

    """

    _reveals_boundaries = False

    def __init__(self, seed: int = 0, *, n_tasks: int = 5) -> None:
        from sklearn.datasets import load_digits  # slow to import

        images, labels = load_digits(return_X_y=True)
        images = (images * 255 / 16).round().astype(np.uint8)
        held_out = np.arange(len(labels)) % 5 == 0
        train, test = ((images[rows], labels[rows]) for rows in (~held_out, held_out))
        super().__init__(*permuted(train, test, n_tasks, seed))
