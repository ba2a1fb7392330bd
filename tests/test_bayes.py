"""On a conjugate model, every chunking, n and lambda must end at the exact posterior."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from streamvcl import RecentChunks, Solver, _learner
from streamvcl._evidence import Kronecker
from streamvcl._heads import Heads
from streamvcl._knowledge import Knowledge
from streamvcl._learner import Learner
from streamvcl._module import ModuleNetwork
from streamvcl._recipe import Recipe
from streamvcl._rows import Rows

ROWS, WIDTH, CPU = 24, 3, torch.device("cpu")


class Gaussian:
    """y ~ N(output, 1), in place of the softmax."""

    def loss(self, outputs, y):
        return (outputs[:, 0] - y).square() / 2

    def gradient(self, outputs, y):
        return outputs - y[:, None]

    def curvature_root(self, outputs, y, rng):
        return torch.tensor(rng.choice([-1.0, 1.0], outputs.shape), dtype=torch.float32)


def regression(correlated):
    """Mean-field is exact where each row has one feature; a Kronecker factor is for any rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, WIDTH))
    x = x + x[:, :1] if correlated else x * np.eye(WIDTH)[rng.integers(WIDTH, size=ROWS)]
    y = np.round(5 + x @ [1.0, -1.0, 0.5]).astype(np.int64).clip(0)
    return Rows(x.astype(np.float32), y, rng.uniform(0.5, 2, ROWS).astype(np.float32))


def learn(rows, cuts, recipe, steps):
    line = torch.nn.Linear(WIDTH, 1, bias=False)
    torch.nn.init.zeros_(line.weight)
    network = ModuleNetwork(line, lambda weights: CPU)
    network.count_outputs((WIDTH,))
    solver = Solver(min_steps=steps, learning_rate=0.5, replay_batch_size=ROWS)
    replay = RecentChunks(chunks=9, rows=ROWS)
    learner = Learner(network, recipe, solver, replay, Heads(0), 0, lambda weights: CPU)
    state = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_learner, "Categorical", lambda *arguments: Gaussian())
        patch.setattr(Knowledge, "frame_is_due", True)
        for part in np.split(np.arange(ROWS), sorted(cuts)):
            state = learner.learn(state, rows[part])
    mean, (evidence,) = state.window[0]
    data = evidence.inputs if isinstance(evidence, Kronecker) else evidence.values[0].diag()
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
    recipe = Recipe(n, lam, tau, 0.0, samples_weights=False, factored=factored)
    rows = regression(correlated=factored)
    mean, precision = learn(rows, cuts, recipe, steps=250)
    true_mean, true_precision = exact(rows, tau)
    np.testing.assert_allclose(precision, true_precision, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(mean, true_mean, atol=2e-3)


@pytest.mark.learns
@pytest.mark.parametrize("factored", [False, True])
def test_sampled_weights_reach_it_within_a_fraction_of_its_deviation(factored):
    rows = regression(correlated=factored)
    recipe = Recipe(3, 0.5, 1.0, 0.0, factored=factored)
    mean, _ = learn(rows, {5, 9, 18}, recipe, steps=1500)
    true_mean, precision = exact(rows, 1.0)
    assert 0 < (mean - true_mean) @ precision @ (mean - true_mean) < 0.5**2
