"""Linear discriminant analysis on the last hidden layer, to refit the last layer.

A network memorises the few kept rows of an old class, and its last layer then loses that class's
other rows to newer classes. The classes' means and their pooled covariance stand for every row.
Each update moves the hidden layer, and they follow it by a linear map (Gomez-Villa et al., 2024).
"""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._shared.rows import resized

SHRINKAGE = 0.1  # of a covariance's mean variance, added to each


class ClassStatistics(NamedTuple):
    counts: np.ndarray = np.zeros(0)
    means: np.ndarray = np.zeros((0, 0))  # classes by units
    scatter: np.ndarray = np.zeros((0, 0))  # about those means
    share: float = 0.0  # of the last layer

    def moved(self, before: np.ndarray, after: np.ndarray) -> Self:
        """As the hidden layer of some rows has. It may have gained units."""
        centre, identity = before.mean(0), np.eye(before.shape[1], after.shape[1])
        centred, moves = before - centre, after - resized(before, *after.shape)
        shift = moves.mean(0)
        slope = _solved(centred.T @ centred, centred.T @ moves)
        errors, linear = moves - shift - centred @ slope, identity + slope
        unexplained = errors.T @ errors * (self.counts.sum() / len(errors))
        return self._replace(
            means=self.means @ linear + shift - centre @ slope,
            scatter=linear.T @ self.scatter @ linear + unexplained,
        )

    def plus(self, hidden: np.ndarray, y: np.ndarray, w: np.ndarray) -> Self:
        counts, units = np.bincount(y, w, len(self.counts)), hidden.shape[1]
        counts[: len(self.counts)] += self.counts
        means = resized(self.means, len(counts), units)
        gaps, sums = hidden - means[y], np.zeros_like(means)
        np.add.at(sums, y, weighted := w[:, None] * gaps)
        steps = sums / (counts[:, None] + 1e-300)
        return self._replace(
            counts=counts,
            means=means + steps,
            scatter=resized(self.scatter, units, units) + weighted.T @ gaps - sums.T @ steps,
        )

    def discounted(self, share: float) -> Self:
        return self._replace(counts=share * self.counts, scatter=share * self.scatter)

    def refitted(self, layer: np.ndarray) -> np.ndarray:
        """A last layer, biases first, moved by `share` to the discriminant of the same scale."""
        known = np.flatnonzero(self.counts)
        means, own = self.means[known], layer[known] - layer[known].mean(0)
        slopes = _solved(self.scatter / self.counts.sum(), means.T).T
        # Its own scale is far too sure, since the hidden layer is not Gaussian.
        scale = _spread(own[:, 1:], means) / (_spread(slopes, means) + 1e-300)
        biases = np.log(self.counts[known]) - scale * np.vecdot(slopes, means) / 2
        fitted, result = np.column_stack([biases, scale * slopes]), layer.copy()
        result[known] += self.share * (fitted - fitted.mean(0) - own)
        return result


def _solved(covariance: np.ndarray, right: np.ndarray) -> np.ndarray:
    ridge = SHRINKAGE * covariance.diagonal().mean() + 1e-12
    return np.linalg.solve(covariance + ridge * np.eye(len(covariance)), right)


def _spread(slopes: np.ndarray, means: np.ndarray) -> float:
    """Of the logits at the classes' means."""
    return float(
        np.linalg.norm((slopes - slopes.mean(0)) @ np.linalg.qr(means - means.mean(0))[1].T)
    )
