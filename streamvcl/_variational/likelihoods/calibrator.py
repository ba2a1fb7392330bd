"""Prediction intervals, from the errors so far: locally weighted, Mondrian conformal prediction."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from streamvcl._shared import forecasts
from streamvcl._shared.ridge import Ridge
from streamvcl._shared.rows import as_wide_as
from streamvcl._variational.likelihoods import outliers

PENALTY = 30.0  # in rows
FEWEST, WINDOW = 100, 1024
BINS = 8  # of the forecasts by size
RUN = 48  # rows
FIRST_ERRORS = 1.25 * ndtri((np.arange(12) + 0.5) / 12)  # stand in until there are real ones


@dataclass(frozen=True)
class Calibrator:
    """The logarithm of an error's size is linear in its row's variance features.

    Errors, each over its row's deviation, then set the variance's level and the quantiles. So they
    need not be normal. The quantiles hold for the latest rows, among small forecasts and large
    ones, and also for the kept rows, which stand for the whole stream.
    """

    ridge: Ridge = Ridge()  # noqa: RUF009
    usual: float = 0.0  # the mean logarithm
    extent: float = 4.0  # the farthest from that, since the noise of unfamiliar rows is not known
    latest: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    means: np.ndarray = field(default_factory=lambda: np.zeros(0))  # that those rows were given
    kept: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def about(cls, deviation: float) -> Self:
        return cls(usual=math.log(deviation))

    def variance(self, features: np.ndarray) -> np.ndarray:
        """Before its level is set."""
        logs = np.minimum(np.maximum(self._logs(features), -self.extent), self.extent)
        return np.exp(2 * (self.usual + logs))

    def forecast(self, mean: np.ndarray, variance: np.ndarray, epistemic: np.ndarray) -> np.ndarray:
        factor, centres, quantiles = self._calibration
        places = np.arange(len(centres))
        shares = np.maximum(1 - np.abs(places - np.interp(mean, centres, places)[:, None]), 0)
        own = np.vecdot(quantiles[:, None], shares)
        return forecasts.of(mean, factor * variance, factor * epistemic, own)

    def fitted(self, features: np.ndarray, errors: np.ndarray, *, is_whole: bool = False) -> Self:
        """The sums come to stand for a quarter of the stream, so its first errors fade. They halve
        each time if these rows stand for the whole stream, as they do with the replayed ones."""
        deviation = np.sqrt(self.variance(features))
        logs = np.log(deviation * np.hypot(np.minimum(np.abs(errors) / deviation, 1000), 1 / 4))
        past = self.ridge.products[:1, :1].sum()
        share = 0.5 if is_whole else float((past + len(logs) / 4) / (past + len(logs)))
        ridge = self.ridge.plus(features, logs, np.ones(len(logs)), share)
        new = replace(self, ridge=ridge, usual=float(ridge.crossed[0] / ridge.products[0, 0]))
        return replace(new, extent=float(np.abs(new._logs(features)).max()))

    def with_latest(self, errors: np.ndarray, means: np.ndarray) -> Self:
        """With new rows' errors, each over its deviation. A young stream keeps its last third."""
        count = min(max(len(self.latest) + math.ceil(len(errors) / 3), len(errors), FEWEST), WINDOW)
        latest = np.append(self.latest, errors.clip(-1e9, 1e9))[-count:].astype(np.float32)
        return replace(self, latest=latest, means=np.append(self.means, means)[-count:])

    def with_kept(self, errors: np.ndarray) -> Self:
        """With the kept rows' errors, likewise."""
        return replace(self, kept=np.sort(errors.clip(-1e9, 1e9)).astype(np.float32))

    def _logs(self, features: np.ndarray) -> np.ndarray:
        # Unlike a matrix product, this gives a row the same bits in any batch.
        logs: np.ndarray = np.vecdot(as_wide_as(features, len(self._weights)), self._weights)
        return logs - self.usual

    @cached_property
    def _weights(self) -> np.ndarray:
        if not (count := len(self.ridge.crossed)):
            return np.array([self.usual])
        return self.ridge.solved(np.append(0, np.full(count - 1, PENALTY)))

    @cached_property
    def _calibration(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The factor on the variances, each bin's centre, and the quantiles by bin, in the
        deviations that result."""
        factor, pooled = _spread(self.latest)
        centres, quantiles = np.zeros(1), pooled[:, None]
        if len(self.latest) >= FEWEST:
            size = len(self.latest) // BINS
            bins = np.argsort(self.means, stable=True)[-BINS * size :].reshape(BINS, size)
            own = np.transpose([_spread(errors)[1] for errors in self.latest[bins]])
            # A bin has few errors, so it narrows its intervals only half as far as they say.
            centres, quantiles = self.means[bins[:, size // 2]], (own + _outer(own, quantiles)) / 2
            # Errors that come in runs show a moving level, which will move on before it is learned.
            errors = self.latest.clip(*pooled[[1, -2]])
            runs = errors[len(errors) % RUN :].reshape(-1, RUN).mean(1)
            moving = max(np.mean(runs**2) / np.mean(errors**2 + 1e-30) - 1 / RUN, 0)
            quantiles *= np.sqrt(1 + 2 * moving)
        if len(self.kept):
            (whole, wanted), mean = _spread(self.kept), quantiles.mean(1, keepdims=True)
            factor, quantiles = max(factor, whole), quantiles + _outer(wanted[:, None], mean) - mean
        return factor, centres, np.sort(quantiles, 0) / factor**0.5


def _outer(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of two tables with a line for each quantile."""
    is_lower = forecasts.NORMAL_SCORES[:, None] < 0
    return np.where(is_lower, np.minimum(some, others), np.maximum(some, others))


def _spread(errors: np.ndarray) -> tuple[float, np.ndarray]:
    """Their mean square, once they are bounded, and the quantiles of those that count."""
    errors = np.append(errors, FIRST_ERRORS)
    bound = outliers.bound(errors)
    counted = errors[outliers.is_counted(errors, bound)]
    quantiles = np.quantile(counted, ndtr(forecasts.NORMAL_SCORES), method="weibull")
    return float(np.mean(counted.clip(-bound, bound) ** 2)) + 1e-18, quantiles


def with_level(mean: np.ndarray, *features: np.ndarray) -> np.ndarray:
    """After the 1, a standardised forecast: larger targets often vary more."""
    return np.concatenate([np.ones((len(mean), 1)), np.arcsinh(mean[:, None]), *features], 1)
