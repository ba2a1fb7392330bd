"""The exact posterior of a linear model with Gaussian noise, as sums over rows.

With features f and targets y less their means, G = sum w f f^T and C = sum w f y^T give

    precision P = G + R,    mean = P^-1 C.

R is the prior's precision. It follows from the sums too, so nothing depends on the rows' order.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared.randomness import normal

BAND = 512  # rows of G that are stored together
UNITS_PER_ROW = 4  # few rows are solved for with the first units alone, which costs far less
PILOT_RIDGE, RIDGE = 0.1, 0.06
PROBES = 128


class Solution(NamedTuple):
    """A row's outputs are (f - centre) @ weights + means."""

    centre: Tensor
    weights: Tensor
    means: Tensor
    probes: Tensor  # |(f - centre) @ probes|^2 estimates their variance, over the noise's
    explained: float  # the share of the targets' variance, for rows that were left out
    noise: float  # the variance of the rest
    weight: float  # of all the rows

    def predict(self, f: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Rows by outputs, and rows by probes. The last is that of the means."""
        f = f[:, : len(self.centre)] - self.centre
        probed = torch.constant_pad_nd(f @ self.probes, (0, 1), self.weight**-0.5)
        return (f @ self.weights + self.means).cpu().numpy(), probed.cpu().numpy()


class Sums(NamedTuple):
    """About 0, so that any two can be added."""

    rows: float
    linear: Tensor  # sum w f
    products: tuple[Tensor, ...]  # sum w f f^T, in bands that end at the diagonal
    crossed: Tensor  # sum w f y^T
    targets: Tensor  # sum w y
    weight: Tensor  # sum w
    squares: Tensor  # sum w |y|^2

    @classmethod
    def of(cls, f: Tensor, y: Tensor, w: Tensor) -> Self:
        weighted = (f * w[:, None]).T
        starts = range(0, len(weighted), BAND)
        products = tuple(weighted[i : i + BAND] @ f[:, : i + BAND] for i in starts)
        squares = w @ y.square().sum(1)
        return cls(len(f), weighted.sum(1), products, weighted @ y, w @ y, w.sum(), squares)

    def plus(self, other: Self) -> Self:
        outputs = max(len(self.targets), len(other.targets))
        a, b = self.with_outputs(outputs), other.with_outputs(outputs)
        return type(self)(*map(_added, a, b))

    def times(self, share: float) -> Self:
        return type(self)(*(_scaled(each, share) for each in self))

    def shifted(self, by: float) -> Self:
        """As if so much had been added to the one target of every row."""
        return self._replace(
            crossed=self.crossed + by * self.linear[:, None],
            targets=self.targets + by * self.weight,
            squares=self.squares + by * (2 * self.targets[0] + by * self.weight),
        )

    def with_outputs(self, count: int, places: np.ndarray | None = None) -> Self:
        """With `count` outputs, among which its own are the first, or have these `places`.

        Those that share a place are added.
        """
        crossed, targets = self.crossed, self.targets
        at = torch.tensor(np.arange(count) if places is None else places, device=targets.device)
        return self._replace(
            crossed=crossed.new_zeros(len(crossed), count).index_add_(
                1, at[: len(targets)], crossed
            ),
            targets=targets.new_zeros(count).index_add_(0, at[: len(targets)], targets),
        )

    def solved(self, rng: np.random.Generator) -> Solution:
        """The prior's strength follows the ratio of noise to signal, which a small pilot finds."""
        units = min(BAND * (1 + int(UNITS_PER_ROW * self.rows / BAND)), len(self.linear))
        noise = normal(rng, (units, PROBES), self.linear.device).double() / PROBES**0.5
        signal = min(max(self._solved(noise[: 1 + units // 4], PILOT_RIDGE).explained, 0.1), 0.9)
        return self._solved(noise, RIDGE * (1 - signal) / signal)

    def _solved(self, noise: Tensor, ridge: float) -> Solution:
        """For as many units as `noise` has rows."""
        units, weight = len(noise), self.weight
        centre, means = self.linear[:units] / weight, self.targets / weight
        C = self.crossed[:units] - centre.outer(self.targets)
        P = centre.outer(-weight * centre)
        for i, band in zip(range(0, units, BAND), self.products, strict=False):
            P[i : i + BAND, : i + BAND] += band[: units - i, :units]  # the factor reads no more

        # As if each unit were standardised. The rest keeps rounding errors from passing for signal.
        variances = (P.diagonal() / weight).clamp(min=0)
        R = units * (ridge * (variances + 1e-4 * variances.mean() + 1e-9) + 1e-14 * weight)
        P.diagonal().add_(R)
        L = torch.linalg.cholesky(P)
        half = torch.linalg.solve_triangular(L, C, upper=False)
        both = torch.linalg.solve_triangular(L.T, torch.hstack([half, noise]), upper=True)
        weights, probes = both[:, :-PROBES], both[:, -PROBES:]

        # Generalised cross-validation, with tr(P^-1 G) from the probes.
        total = float(self.squares - self.targets @ means)
        residual = total - float(half.square().sum() + R @ weights.square().sum(1))
        fitted = 1 + float(noise.square().sum() - R @ probes.square().sum(1))
        left_out = residual / max(1 - fitted / self.rows, 0.01) ** 2
        explained = 1 - left_out / total if total > 1e-9 * self.squares else 0.0
        variance = max(left_out / float(weight), 0.0) if self.rows > 1 else math.inf
        return Solution(
            centre,
            weights.contiguous(),
            means,
            probes.contiguous(),
            explained,
            variance,
            float(weight),
        )


def _added(a: Any, b: Any) -> Any:
    return tuple(map(_added, a, b)) if isinstance(a, tuple) else a + b


def _scaled(a: Any, share: float) -> Any:
    return tuple(share * band for band in a) if isinstance(a, tuple) else share * a
