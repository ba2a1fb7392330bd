"""Each arm's reward as a Bayesian linear regression on what the network has made of a context.

This is the neural linear model (Riquelme et al., 2018). It is fitted on the kept rows after each
update, and takes in every later row at once. So it holds nothing that must be stored.
"""

import numpy as np

from streamvcl._shared.compiled import compiled
from streamvcl._shared.matrices import Matrix, stack
from streamvcl._shared.rows import NO_ROWS, Rows
from streamvcl._stream.chunks import Pending
from streamvcl._variational.networks.perceptron import compress
from streamvcl._variational.snapshot import VariationalSnapshot

# The prior's deviations, over that of the rewards: of an arm's mean, of the hidden layer's effect
# and of the columns'. The hidden layer was fitted to the same rewards, and so is trusted less.
PRIOR = 0.5, 0.25, 1.0
MOST_COLUMNS = 128  # wider contexts are known by the hidden layer alone


class NeuralLinear:
    """Follows one snapshot, whose outputs belong to `arms` and, if they are classes, stand for
    `rewards`."""

    def __init__(self, snapshot: VariationalSnapshot | None, arms: np.ndarray, rewards: np.ndarray):
        self.snapshot, self.followed = snapshot, 0
        kept = snapshot.buffer.weighted() if snapshot and snapshot.buffer else NO_ROWS
        parts, w = self._parts(kept.x), kept.w.astype(float)
        self.centre, self.scale = _standardising(parts)
        f, r = self._features(parts), _rewards(kept, rewards)
        self.origin = r[0] if len(r) else None  # an offset would cost the squares their digits
        r = r - (self.origin or 0)
        self.moments = np.array([w.sum(), w @ r, w @ r**2])

        # Each arm is fitted to the rewards and to a constant, so that the prior's mean may move.
        self.weights, self.covariances = (
            np.zeros((0, 2, f.shape[1])),
            np.zeros((0, *f.shape[1:] * 2)),
        )
        self._grow(arms.max(initial=0) + 1)
        if not (snapshot and kept):
            return
        expected = snapshot.plug_in(kept, snapshot.outputs).mean()
        expected = expected if expected.ndim == 1 else expected @ rewards[: snapshot.outputs]
        for arm in np.unique(of_rows := arms[kept.output]):
            own = of_rows == arm
            # The network stands in for the rows that are no longer kept.
            share = min(snapshot.held.w[own].sum() / (w[own].sum() + 1e-300), 1)
            targets = share * r[own] + (1 - share) * (expected[own] - self.origin)
            weighted = f[own].T * w[own]
            self.covariances[arm] = np.linalg.inv(weighted @ f[own] + np.eye(f.shape[1]))
            crossed = np.stack([weighted @ targets, weighted.sum(1)])
            self.weights[arm] = crossed @ self.covariances[arm]

    def forecast(
        self, x: Matrix, asked: np.ndarray, pending: Pending, arms: np.ndarray, rewards: np.ndarray
    ) -> np.ndarray:
        """The means and deviations of the arms that are `asked` about, for one context.

        The arm -1 has had no reward. The means are all less one constant.
        """
        newer = pending.between(self.followed, pending.size)
        f = self._features(self._parts(stack((newer.x, x)) if newer else x, singly=len(newer)))
        if newer:
            self._grow(arms.max() + 1)
            r = _rewards(newer, rewards)
            self.origin = r[0] if self.origin is None else self.origin
            given = arms[newer.output], r - self.origin, newer.w
            _follow(self.weights, self.covariances, self.moments, f, *given)
            self.followed = pending.size
        return _forecast(self.weights, self.covariances, self.moments, f[-1], asked)

    def _parts(self, x: Matrix, singly: int = 0) -> list[np.ndarray]:
        if not (self.snapshot and len(x)):
            return [np.zeros((len(x), 0))] * 2
        inputs, columns = self.snapshot.encoder.read(x)
        columns = columns if columns.shape[1] <= MOST_COLUMNS else columns[:, :0].copy()
        return [self.snapshot.with_hidden(inputs, singly)[0], compress(columns)]

    def _features(self, parts: list[np.ndarray]) -> np.ndarray:
        return (np.hstack([np.ones((len(parts[0]), 1)), *parts]) - self.centre) * self.scale

    def _grow(self, arms: int) -> None:
        if (new := arms - len(self.weights)) > 0:
            d = len(self.scale)
            self.weights = np.concatenate([self.weights, np.zeros((new, 2, d))])
            self.covariances = np.concatenate([self.covariances, np.tile(np.eye(d), (new, 1, 1))])


def _rewards(rows: Rows, of_classes: np.ndarray) -> np.ndarray:
    return of_classes[rows.output] if rows.numbers is None else rows.numbers


def _standardising(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the scale that give each weight a prior variance of 1."""
    centres, scales = [np.zeros(1)], [np.array(PRIOR[:1])]
    for part, deviation in zip(parts, PRIOR[1:], strict=True):
        if part.size:
            centres.append(part.mean(0, float))
            length = np.sqrt(part.var(0, float).sum())
            scales.append(np.full(part.shape[1], deviation / length if length > 1e-6 else 0))
    return np.concatenate(centres), np.concatenate(scales)


@compiled
def _follow(
    weights: np.ndarray,
    covariances: np.ndarray,
    moments: np.ndarray,
    f: np.ndarray,
    arms: np.ndarray,
    rewards: np.ndarray,
    w: np.ndarray,
) -> None:
    """Recursive least squares."""
    for i, arm in enumerate(arms):
        gain = _times(covariances[arm], f[i])
        step = w[i] / (1 + w[i] * (gain * f[i]).sum())
        for k, fitted in enumerate(_times(weights[arm], f[i])):
            weights[arm, k] += gain * (step * ((1.0 if k else rewards[i]) - fitted))
        for j in range(len(gain)):
            for k in range(len(gain)):
                covariances[arm, j, k] -= step * gain[j] * gain[k]
        for power in range(3):
            moments[power] += w[i] * rewards[i] ** power


@compiled
def _forecast(
    weights: np.ndarray,
    covariances: np.ndarray,
    moments: np.ndarray,
    f: np.ndarray,
    arms: np.ndarray,
) -> np.ndarray:
    """The prior's mean is that of all rewards, and the noise is their variance."""
    usual = moments[1] / (moments[0] + 1e-300)
    noise = moments[2] / (moments[0] + 1e-300) - usual**2
    noise, result = noise if noise > 0 else 1.0, np.zeros((2, len(arms)))
    for at, arm in enumerate(arms):
        variance = (f * f).sum()
        if arm >= 0:
            fitted = _times(weights[arm], f)
            result[0, at] = fitted[0] - usual * fitted[1]
            variance = (_times(covariances[arm], f) * f).sum()
        result[1, at] = np.sqrt(noise * max(variance, 0.0))
    return result


@compiled
def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    product = np.empty(len(matrix))
    for j in range(len(matrix)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[j, k] * vector[k]
        product[j] = total
    return product
