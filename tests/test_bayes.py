"""On a conjugate model, every chunking, n and lambda must end at the exact posterior.

The model is a regressor, made here from the base estimator and a likelihood of its own.
"""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from helpers import snapshot, zeroed
from hypothesis import given, settings
from hypothesis import strategies as st

from streamvcl import RecentChunks, Solver, methods
from streamvcl._data import tables
from streamvcl._data.heads import Heads
from streamvcl._estimators.base import ContinualEstimator
from streamvcl._posteriors.curvature import KroneckerFactors
from streamvcl._shared.rows import Rows
from streamvcl._training.parts.families import Family
from streamvcl._training.snapshot import Snapshot

ROWS, WIDTH = 24, 3


class Gaussian(NamedTuple):
    """y ~ N(output, 1), in place of the softmax."""

    outputs: int = 1

    def covering(self, y, heads=()):
        return self

    def loss(self, outputs, y):
        return (outputs[:, 0] - y).square() / 2

    def gradient(self, outputs, y):
        return outputs - y[:, None]

    def curvature_root(self, outputs, y, smoothing, rng):
        return torch.tensor(rng.choice([-1.0, 1.0], outputs.shape), dtype=torch.float32)

    def mean(self, outputs):
        return outputs.mean(0)[:, 0]


class Numbers:
    heads, outputs = Heads(), 1

    def read(self, y, rows):
        return list(y)

    def encode(self, values, tasks, limit):
        return np.array(values, np.float32)


class Regressor(ContinualEstimator):
    def __init__(self, method, steps):
        super().__init__(
            Numbers(),
            Gaussian(),
            network=zeroed(torch.nn.Linear(WIDTH, 1, bias=False)),
            method=method,
            backbone=None,
            chunk_size=10**6,
            replay=RecentChunks(chunks=9, rows=ROWS),
            solver=Solver(min_steps=steps, learning_rate=0.5, replay_batch_size=ROWS),
            categorical=None,
            samples=None,
            short_term=False,
            detect_drift=False,
            half_life=None,
            device="cpu",
            seed=0,
        )

    def predict_many(self, X):
        return self._predict(tables.read_rows(X), None, self._engine.likelihood.mean)


def regression(correlated):
    """Mean-field is exact where each row has one feature; a Kronecker factor is for any rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, WIDTH))
    x = x + x[:, :1] if correlated else x * np.eye(WIDTH)[rng.integers(WIDTH, size=ROWS)]
    y = 5 + x @ [1.0, -1.0, 0.5]
    return Rows(x.astype(np.float32), y, rng.uniform(0.5, 2, ROWS).astype(np.float32))


def learn(rows, cuts, factored, steps, *, has_noise, **fields):
    method = (methods.KronTDVCL if factored else methods.TDVCL)(prior_log_variance=0, **fields)
    model = Regressor(method, steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Snapshot, "eigenbasis_is_due", True)
        if not has_noise:
            patch.setattr(Family, "sd", lambda family, precision: 0 * precision)
        for part in np.split(np.arange(ROWS), sorted(cuts)):
            model.learn_many(rows.x[part], rows.y[part], rows.w[part])
            model.flush()
    mean, (curvature,) = snapshot(model).window[0]
    assert model.predict_many(rows.x) == pytest.approx(rows.x @ mean.numpy(), abs=1e-4)
    data = (
        curvature.inputs if isinstance(curvature, KroneckerFactors) else curvature.values[0].diag()
    )
    return mean.numpy(), data.numpy() + np.eye(WIDTH)


def exact(rows, tau):
    precision = np.eye(WIDTH) + rows.x.T @ (rows.w[:, None] * rows.x) / tau
    return np.linalg.solve(precision, rows.x.T @ (rows.w * rows.y) / tau), precision


@pytest.mark.learns
@pytest.mark.parametrize("factored", [False, True])
@settings(max_examples=15)
@given(
    cuts=st.sets(st.integers(1, ROWS - 1), max_size=5),
    n=st.integers(1, 5),
    lam=st.floats(0, 1),
    tau=st.sampled_from([1.0, 0.5]),
)
def test_the_window_reaches_the_exact_posterior(factored, cuts, n, lam, tau):
    # The loss is quadratic, so its gradient at the mean is its expected gradient.
    rows = regression(correlated=factored)
    mean, precision = learn(rows, cuts, factored, 250, has_noise=False, n=n, lam=lam, tau=tau)
    true_mean, true_precision = exact(rows, tau)
    np.testing.assert_allclose(precision, true_precision, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(mean, true_mean, atol=2e-3)


@pytest.mark.learns
@pytest.mark.parametrize("factored", [False, True])
def test_sampled_weights_reach_it_within_a_fraction_of_its_deviation(factored):
    rows = regression(correlated=factored)
    mean, _ = learn(rows, {5, 9, 18}, factored, 1500, has_noise=True, n=3, tau=1)
    true_mean, precision = exact(rows, 1.0)
    assert 0 < (mean - true_mean) @ precision @ (mean - true_mean) < 0.5**2
