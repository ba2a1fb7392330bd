"""A regressor's answers, whatever made them: fields by rows, in the target's own units."""

from typing import Any

import numpy as np
from scipy.special import ndtri

# The fields. The rest are the error's quantiles at `SCORES`, in deviations.
MEAN, ALEATORIC, EPISTEMIC, QUANTILES = range(4)
SCORES = np.linspace(-2.632, 2.632, 17)  # normal scores, among them those of a 90% interval


def of(mean: Any, aleatoric: Any, epistemic: Any, quantiles: np.ndarray = SCORES) -> np.ndarray:
    fields = np.empty((QUANTILES + len(SCORES), len(mean)))
    fields[MEAN], fields[ALEATORIC], fields[EPISTEMIC] = mean, aleatoric, epistemic
    fields[QUANTILES:] = quantiles[:, None]
    return fields


def by_output(known: list[np.ndarray | None], rows: int, count: int) -> np.ndarray:
    """Fields by rows by `count` outputs. Of one that is None or left out, nothing is known."""
    each = [*known, *[None] * (count - len(known))]
    return np.stack([of(np.zeros(rows), 0, np.inf) if f is None else f for f in each], 2)


def doubt(fields: np.ndarray) -> np.ndarray:
    return fields[EPISTEMIC] / fields[ALEATORIC]


def mixed(each: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """Given rows by `shares` of each. Not knowing which holds is epistemic."""
    kinds = np.stack(each, 2)
    fields = (kinds * shares).sum(2)
    fields[EPISTEMIC] += ((kinds[MEAN] - fields[MEAN, :, None]) ** 2 * shares).sum(1)
    return fields


def interval(fields: np.ndarray, coverage: float) -> np.ndarray:
    """Rows by the lower and the upper end. It holds the mean, however skewed the errors are."""
    (mean, aleatoric, epistemic), quantiles = fields[:QUANTILES, :, 0], fields[QUANTILES:, :, 0]
    score, ends = ndtri((1 + coverage) / 2), []
    for side in (-1, 1):
        place = np.interp(side * score, SCORES, np.arange(len(SCORES)))
        between = np.maximum(1 - np.abs(np.arange(len(SCORES)) - place), 0) @ quantiles
        reach = np.maximum(side * between * max(score / SCORES[-1], 1), 1e-9)
        ends.append(mean + side * reach * np.sqrt(aleatoric + epistemic))
    return np.stack(ends, 1)
