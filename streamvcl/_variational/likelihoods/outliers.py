"""Bounded influence: no error counts for more than a few times what the large ones usually are.

What the bound cuts off is the tail, which is added to the mean apart. An error that is very far
beyond it is taken for a code or a glitch, and adds nothing.
"""

import numpy as np

LARGE = 0.9  # the quantile of the errors' sizes
BOUND = 2.5  # times that, which is four deviations if they are normal
REJECTED = 100.0  # bounds


def bound(errors: np.ndarray, targets: np.ndarray) -> float:
    """Where most targets are equal, as zeros are, it is the others that show what is usual."""
    varied = errors[targets != np.median(targets)]
    sizes = np.sort(np.abs(varied if len(varied) else errors))
    return BOUND * float(sizes[-1 - int((1 - LARGE) * len(sizes) + 0.75)])  # one of three is spared


def is_counted(errors: np.ndarray, bound: np.ndarray | float) -> np.ndarray:
    return np.abs(errors) <= REJECTED * bound
