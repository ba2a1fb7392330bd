"""Tells a wild value from a heavy tail: a tail has company."""

import numpy as np

FEWEST_WILD = 2  # so many values may always be wild,
WILD_SHARE = 0.02  # or this share of them


def largest_usual(sizes: np.ndarray, varied: int | np.integer) -> float:
    """The largest that has company. Only `varied` of the values are not all the same one."""
    spared = min(max(FEWEST_WILD, int(WILD_SHARE * varied)), len(sizes) // 2)
    return float(np.sort(sizes)[-1 - spared])


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """Beyond these ends a value is wild."""
    median = float(np.quantile(values, 0.5, method="nearest"))
    sizes = np.abs(values - median)
    reach = 4 * largest_usual(sizes, np.count_nonzero(sizes))
    return median - reach, median + reach
