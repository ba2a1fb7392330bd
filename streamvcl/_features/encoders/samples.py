"""Statistics of each column of a sample. Most want it sorted, with what is missing last."""

import numpy as np

CLIPPED_AT = 3  # spreads from the median


def quantile(ascending: np.ndarray, share: float) -> np.ndarray:
    """Of each column, whose missing values come last."""
    last = np.maximum(np.count_nonzero(~np.isnan(ascending), 0) - 1, 0)
    return np.take_along_axis(ascending, np.round(share * last).astype(int)[None], 0)[0]


def spread(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A deviation that outliers and ties leave alone. It is infinite until the values vary."""
    distances = np.where(values == centres, np.nan, np.abs(values - centres))
    return np.nan_to_num(1.5 * quantile(np.sort(distances, 0), 0.5), nan=np.inf)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column, with outliers drawn in."""
    median = np.nan_to_num(quantile(values, 0.5))
    width, count = spread(values, median), np.maximum(np.sum(values == values, 0), 1)
    offsets = np.clip(values - median, -CLIPPED_AT * width, CLIPPED_AT * width)
    shift = np.nansum(offsets, 0) / count
    deviation = np.sqrt(np.nansum((offsets - shift) ** 2, 0) / count)
    return median + shift, np.maximum(deviation, width / CLIPPED_AT)


def effective_size(series: np.ndarray) -> float:
    """Its length times 1 less the autocorrelation of its ranks, by von Neumann's ratio."""
    series = series[~np.isnan(series)]
    ranks = np.searchsorted(np.sort(series), series)
    if not ranks.any():
        return 1.0
    return len(series) * min(float(np.mean(np.diff(ranks) ** 2) / (2 * ranks.var())), 1)
