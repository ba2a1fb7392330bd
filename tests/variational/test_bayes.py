"""On a conjugate model, every chunking, n and lambda must end at the exact posterior."""

import numpy as np
import pytest
import torch
from helpers import snapshot, zeroed
from hypothesis import given, settings
from hypothesis import strategies as st

from streamvcl import ContinualRegressor, RecentChunks, Solver, methods
from streamvcl._shared.rows import Rows
from streamvcl._variational.likelihoods.dispersion import Dispersion
from streamvcl._variational.likelihoods.head import Head
from streamvcl._variational.likelihoods.link import Link
from streamvcl._variational.parts.families import Family
from streamvcl._variational.posteriors.curvature import KroneckerFactors
from streamvcl._variational.snapshot import VariationalSnapshot

ROWS, WIDTH, NOISE = 24, 3, 0.8
FIXED = Head(Link(scale=1, low=-100, high=100, rows=1), Dispersion(NOISE, reach=1000))


def regressor(method, steps):
    return ContinualRegressor(
        zeroed(torch.nn.Linear(WIDTH, 1, bias=False)),
        method,
        chunk_size=10**6,
        replay=RecentChunks(chunks=9, rows=ROWS),
        solver=Solver(min_steps=steps, learning_rate=0.5, replay_batch_size=ROWS),
        detect_drift=False,
        device="cpu",
        seed=0,
    )


def regression(correlated):
    """Mean-field is exact where each row has one feature; a Kronecker factor is for any rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, WIDTH))
    x = x + x[:, :1] if correlated else x * np.eye(WIDTH)[rng.integers(WIDTH, size=ROWS)]
    y = 5 + x @ [1.0, -1.0, 0.5]
    return Rows(x.astype(np.float32), y, rng.uniform(0.5, 2, ROWS).astype(np.float32))


def learn(rows, cuts, factored, steps, *, has_noise, **fields):
    method = (methods.KronTDVCL if factored else methods.TDVCL)(prior_log_variance=0, **fields)
    model = regressor(method, steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(VariationalSnapshot, "eigenbasis_is_due", True)
        patch.setattr(Head, "adapted", lambda *_: FIXED)
        if not has_noise:
            patch.setattr(Family, "sd", lambda family, precision: 0 * precision)
        for part in np.split(np.arange(ROWS), sorted(cuts)):
            model.learn_many(rows.x[part], rows.output[part], rows.w[part])
            model.flush()
    mean, (curvature,) = snapshot(model).window[0]
    assert model.predict_many(rows.x) == pytest.approx(rows.x @ mean.numpy(), abs=1e-4)
    data = (
        curvature.inputs if isinstance(curvature, KroneckerFactors) else curvature.values[0].diag()
    )
    return mean.numpy(), data.numpy() + np.eye(WIDTH)


def exact(rows, tau):
    w = rows.w / (tau * NOISE**2)
    precision = np.eye(WIDTH) + rows.x.T @ (w[:, None] * rows.x)
    return np.linalg.solve(precision, rows.x.T @ (w * rows.output)), precision


@pytest.mark.learns
@pytest.mark.parametrize("factored", [False, True])
@settings(max_examples=15)
@given(
    cuts=st.sets(st.integers(1, ROWS - 1), max_size=5),
    n=st.integers(1, 5),
    lam=st.floats(0, 1),
    tau=st.sampled_from([1.0, 0.5]),
)
@pytest.mark.exhaustive
def test_the_window_reaches_the_exact_posterior(factored, cuts, n, lam, tau):
    # The loss is quadratic, so its gradient at the mean is its expected gradient.
    rows = regression(correlated=factored)
    mean, precision = learn(rows, cuts, factored, 250, has_noise=False, n=n, lam=lam, tau=tau)
    true_mean, true_precision = exact(rows, tau)
    np.testing.assert_allclose(precision, true_precision, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(mean, true_mean, atol=2e-3)


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("factored", [False, True])
def test_sampled_weights_reach_it_within_a_fraction_of_its_deviation(factored):
    rows = regression(correlated=factored)
    mean, _ = learn(rows, {5, 9, 18}, factored, 1500, has_noise=True, n=3, tau=1)
    true_mean, precision = exact(rows, 1.0)
    assert 0 < (mean - true_mean) @ precision @ (mean - true_mean) < 0.5**2
