"""Forecasts of a number, as an array of fields by rows, in the target's own units."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

# The fields. The rest are the error's quantiles at `NORMAL_SCORES`, in deviations.
MEAN, FLOOR, CEILING, ALEATORIC, EPISTEMIC, QUANTILES = range(6)
NORMAL_SCORES = np.linspace(-2.632, 2.632, 17)  # among them those of a 90% interval
SIDES = np.array([[-1.0], [1.0]])


def of(
    mean: Any, aleatoric: Any, epistemic: Any, quantiles: np.ndarray = NORMAL_SCORES
) -> np.ndarray:
    fields = np.empty((QUANTILES + len(NORMAL_SCORES), len(mean)))
    fields[MEAN], fields[ALEATORIC], fields[EPISTEMIC] = mean, aleatoric, epistemic
    fields[QUANTILES:] = quantiles.reshape(len(quantiles), -1)
    return signed(fields, -1, 1)


def signed(fields: np.ndarray, low: float, high: float) -> np.ndarray:
    """With no sign that the targets, from `low` to `high`, have not had."""
    fields[FLOOR], fields[CEILING] = support(low, high)
    return fields


def support(low: float, high: float) -> tuple[float, float]:
    return -np.inf if low < 0 else 0.0, 0.0 if low < 0 >= high else np.inf


def loaded(fields: np.ndarray, loading: np.ndarray) -> np.ndarray:
    """With more in the mean, and the same intervals."""
    fields[MEAN] += loading
    fields[QUANTILES:] -= loading / np.sqrt(fields[ALEATORIC] + fields[EPISTEMIC])
    return fields


def clipped(values: np.ndarray, fields: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, fields[FLOOR]), fields[CEILING])


def epistemic_ratio(fields: np.ndarray) -> np.ndarray:
    return fields[EPISTEMIC] / fields[ALEATORIC]


def interval(fields: np.ndarray, coverage: float) -> np.ndarray:
    """Rows by the lower and the upper end. They hold the mean, however skewed the errors are."""
    deviations = np.maximum(_interpolation(coverage) @ fields[QUANTILES:], 1e-9) * SIDES
    ends = fields[MEAN] + deviations * np.sqrt(fields[ALEATORIC] + fields[EPISTEMIC])
    return clipped(ends, fields).T


@lru_cache(16)
def _interpolation(coverage: float) -> np.ndarray:
    """Sides by `NORMAL_SCORES`. Beyond the last, the tails are taken to be normal."""
    score, places = -ndtri((1 - coverage) / 2), np.arange(len(NORMAL_SCORES))
    shares = np.maximum(1 - np.abs(places - np.interp(SIDES * score, NORMAL_SCORES, places)), 0)
    return SIDES * shares * max(score / NORMAL_SCORES[-1], 1)
