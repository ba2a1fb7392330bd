"""Bounded influence: no error counts for more than a few times what the large ones usually are.

What the bound cuts off is the tail, which is added to the mean apart. An error that is very far
beyond it is taken for a code or a glitch, and adds nothing.
"""

import numpy as np

from streamvcl._shared.rows import MOST_OUTLIERS

LARGE = 0.9  # the quantile of the errors' sizes
BOUND = 2.5  # times that, which is four deviations if they are normal
STRAY = 0.005  # the share of distinct targets that may be glitches
REJECTED = 100.0  # bounds


def bound(errors: np.ndarray, targets: np.ndarray | None = None) -> float:
    """A code repeats one value. Large errors on many distinct `targets` are real, however rare."""
    sizes = np.abs(errors)
    spared = int((1 - LARGE) * len(sizes) + 0.75)  # even one of three
    usual = BOUND * np.sort(sizes)[-1 - spared]
    if targets is None:
        return float(usual)
    distinct = np.sort(sizes[np.unique(targets, return_index=True)[1]])
    spared = min(max(int(STRAY * len(distinct)), MOST_OUTLIERS), (len(distinct) - 1) // 2)
    return float(max(usual, distinct[-1 - spared]))


def is_counted(errors: np.ndarray, bound: np.ndarray | float) -> np.ndarray:
    return np.abs(errors) <= REJECTED * bound
