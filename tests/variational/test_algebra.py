"""The objective, the window and the posteriors against independent mathematics."""

import numpy as np
import pytest
import torch
from helpers import blobs, small, snapshot, spy_on_objectives, trained
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal, kl_divergence

from streamvcl import RecentChunks, methods
from streamvcl._shared.layout import Block, GradientFactors, InputSummary, size, split
from streamvcl._variational.adam import Adam, averaging_rates
from streamvcl._variational.horizon import coefficients
from streamvcl._variational.likelihoods.categorical import Categorical
from streamvcl._variational.networks.perceptron import Perceptron
from streamvcl._variational.posteriors.anchor import merge
from streamvcl._variational.posteriors.curvature import Diagonal, KroneckerFactors, combine
from streamvcl._variational.posteriors.posterior import Eigenbasis, Posterior

LAYOUT, PRIOR = (Block(3, 4, 1.0), Block(2, 3, 1.0)), [0.7, 1.3]
horizons = given(n=st.integers(1, 12), lam=st.floats(0, 0.99), t=st.integers(1, 20))


@horizons
def test_coefficients_are_the_papers(n, lam, t):
    m = min(n, t)
    a, c = coefficients(n, lam, t)
    assert c == pytest.approx([lam**i * (1 - lam) / (1 - lam**m) for i in range(m)])
    assert a == pytest.approx([lam**i * (1 - lam ** (m - i)) / (1 - lam**m) for i in range(m)])
    assert coefficients(n, 1.0, t).likelihood == pytest.approx([(m - i) / m for i in range(m)])
    assert coefficients(n, 1.0, t).kl == pytest.approx([1 / m] * m)


@horizons
def test_the_objective_is_the_discounted_sum_of_td_targets(n, lam, t):
    a, c = coefficients(n, lam, t)
    log_likelihoods, kls = np.random.default_rng(t).normal(size=(2, len(a)))
    targets = [log_likelihoods[: k + 1].sum() - kls[k] for k in range(len(c))]
    assert np.dot(a, log_likelihoods) - np.dot(c, kls) == pytest.approx(np.dot(c, targets))


@pytest.mark.learns
@pytest.mark.parametrize(
    ("special", "general"),
    [
        (methods.VCL(tau=0.3), methods.TDVCL(n=1, lam=0.7, tau=0.3)),
        (methods.VCL(tau=0.3), methods.TDVCL(n=5, lam=0.0, tau=0.3)),
        (methods.NStepVCL(n=3, tau=0.3), methods.TDVCL(n=3, lam=1.0, tau=0.3)),
    ],
)
def test_special_cases_learn_the_same_posterior(special, general):
    one, other, different = (
        snapshot(trained(method=method)).window[0]
        for method in (special, general, methods.TDVCL(n=3, lam=0.5, tau=0.3))
    )
    assert torch.equal(one.mean, other.mean)
    assert torch.equal(one.curvature[0].values, other.curvature[0].values)
    assert not torch.allclose(one.mean, different.mean)


def spd(size, generator):
    root = torch.randn(size, size, generator=generator, dtype=torch.float64)
    return root @ root.T


def random_window(family, count):
    """Kronecker members share their output factors up to scale, where the merge is exact."""
    generator = torch.Generator().manual_seed(count)
    shared = [spd(block.rows, generator) for block in LAYOUT]

    def curvature(block, outputs):
        if family is Diagonal:
            return Diagonal(3 * torch.rand(block[:2], generator=generator, dtype=torch.float64))
        inputs = spd(block.columns, generator)
        return KroneckerFactors(outputs * inputs.trace() / outputs.trace(), inputs)

    return [
        Posterior(
            torch.randn(18, generator=generator, dtype=torch.float64),
            tuple(map(curvature, LAYOUT, shared)),
        )
        for _ in range(count)
    ]


def dense(curvature, prior):
    def matrix(block):
        if isinstance(block, Diagonal):
            return block.values.flatten().diag()
        return torch.kron(block.outputs, block.inputs) / block.inputs.trace()

    blocks = [matrix(block).double() for block in curvature]
    return torch.block_diag(
        *(b + d * torch.eye(len(b)) for b, d in zip(blocks, prior, strict=True))
    )


@pytest.mark.parametrize("family", [Diagonal, KroneckerFactors])
@given(n=st.integers(1, 6), lam=st.floats(0, 1))
def test_the_anchor_has_the_gradients_of_the_summed_kls(family, n, lam):
    window, c = random_window(family, n), coefficients(n, lam, n).kl
    anchor = merge(window, c, PRIOR, LAYOUT)
    axes = anchor.eigenbasis.unrotate(torch.eye(18, dtype=torch.float64))
    move, log_variance = torch.linspace(-1, 1, 36).double().view(2, 18).requires_grad_()
    q = MultivariateNormal(anchor.origin + move @ axes, axes.T @ log_variance.exp().diag() @ axes)
    pasts = [MultivariateNormal(p.mean, precision_matrix=dense(p.curvature, PRIOR)) for p in window]
    summed = sum(c_i * kl_divergence(q, past) for c_i, past in zip(c, pasts, strict=True))

    by_mean, by_log_variance = torch.autograd.grad(summed, [move, log_variance])
    torch.testing.assert_close(
        by_mean, anchor.precision * (move - anchor.centre), atol=1e-5, rtol=0
    )
    expected = (anchor.precision * log_variance.exp() - 1) / 2
    torch.testing.assert_close(by_log_variance, expected, atol=1e-5, rtol=0)


def test_equal_means_stay_put_where_the_merge_is_approximate():
    window = [random_window(KroneckerFactors, count)[0] for count in (1, 2, 3)]
    window = [q._replace(mean=window[0].mean) for q in window]
    assert not merge(window, [0.5, 0.3, 0.2], PRIOR, LAYOUT).centre.any()


def test_an_old_frame_never_moves_the_anchor_uphill():
    stiff = torch.ones(8, 8).double() * 100
    curvature, layout = (KroneckerFactors(stiff.trace().view(1, 1), stiff),), (Block(1, 8, 1.0),)
    window = [Posterior(torch.full((8,), mean).double(), curvature) for mean in (0.0, 1.0)]
    anchor = merge(window, [0.5, 0.5], [1.0], layout, Eigenbasis.identity(layout))
    torch.testing.assert_close(anchor.centre, torch.full((8,), 0.5).double())


@pytest.mark.parametrize("method", ["td-vcl", "kron-td-vcl"])
def test_samples_have_the_dense_covariance(method):
    model = small(network=(2,), method=method, chunk_size=1000)
    model.learn_many(*blobs(60, features=2))
    model.flush()
    learner, state = model._engine.learner, snapshot(model)
    draws = torch.cat([w.flatten(1) for w in state._draw(40_000).weights], 1)
    precision = dense(
        state.window[0].curvature, learner.composition.family.prior_precision(state.layout)
    )
    whitened = (draws - state.window[0].mean).double() @ torch.linalg.cholesky(precision)
    torch.testing.assert_close(whitened.T.cov(), torch.eye(15).double(), atol=0.04, rtol=0)


def test_factors_are_the_partial_traces_of_the_true_curvature():
    a, g = torch.randn(9, 4), torch.randn(9, 3)
    full = torch.einsum("no,ni,np,nj->oipj", g, a, g, a)
    factors = KroneckerFactors.zero(LAYOUT[0], a).plus(GradientFactors(a, g), None)
    torch.testing.assert_close(factors.outputs, torch.einsum("oipi->op", full))
    torch.testing.assert_close(factors.inputs, torch.einsum("oioj->ij", full))
    diagonal = Diagonal.zero(LAYOUT[0], a).plus(GradientFactors(a, g), None)
    torch.testing.assert_close(diagonal.values, torch.einsum("oioi->oi", full))
    torch.testing.assert_close(combine([diagonal] * 2, [1, 2]).values, 3 * diagonal.values)


def test_the_curvature_root_has_the_hessian_as_covariance():
    logits, y = torch.tensor([1.0, -1.0, 0.3]), torch.zeros(50_000, dtype=torch.long)
    likelihood = Categorical(3)
    roots = likelihood.curvature_root(logits.expand(len(y), 3), y, 0.0, np.random.default_rng(0))
    hessian = torch.func.hessian(lambda z: likelihood.loss(z[None], y[:1])[0])(logits)
    torch.testing.assert_close(roots.T @ roots / len(y), hessian, atol=0.005, rtol=0)


def test_the_perceptrons_gradient_is_autograds():
    network, (X, y) = Perceptron((5, 4)), blobs(20)
    X, y = X.astype("f"), torch.tensor(y)
    layout = network.layout(InputSummary(4), 3, ())
    flat = torch.randn(sum(b.rows * b.columns for b in layout), requires_grad=True)
    x, likelihood, out = network.inputs(X, "cpu"), Categorical(3), torch.empty(len(flat))
    likelihood.loss(network.outputs(split(flat[None], layout), x)[0], y).sum().backward()
    network.gradient(
        split(flat.detach(), layout), x, lambda z: likelihood.gradient(z, y), split(out, layout)
    )
    torch.testing.assert_close(out, flat.grad, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("hidden", [(), (5,), (5, 4)])
def test_the_perceptrons_forward_passes_agree(hidden):
    network, X = Perceptron(hidden), 9 * blobs(6)[0].astype("f")
    layout, trained_on = network.layout(InputSummary(4), 3, ()), []
    flat = torch.randn(2, size(layout), generator=torch.Generator().manual_seed(0))
    ensemble = network.ensemble(split(flat, layout), seed=0)
    for weights in flat:
        x = network.inputs(X, "cpu")
        network.gradient_factors(split(weights, layout), x, lambda z: trained_on.append(z) or z)
    assert ensemble(X) == pytest.approx(np.stack(trained_on), abs=1e-3)
    assert np.hstack([ensemble(x[None]) for x in X]) == pytest.approx(ensemble(X), abs=1e-3)


def test_adam_is_torchs():
    gradients = torch.randn(30, 5, generator=torch.Generator().manual_seed(0))
    ours, theirs = torch.zeros(5), torch.zeros(5, requires_grad=True)
    adam, optimiser = Adam(ours), torch.optim.Adam([theirs], lr=1)
    for step, gradient in enumerate(gradients, 1):
        theirs.grad = gradient.clone()
        optimiser.step()
        ours -= torch.div(*adam.moments(gradient, *averaging_rates(step)))
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.learns
@pytest.mark.parametrize("method", [methods.TDVCL(n=4), methods.KronTDVCL(n=4, tau=0.05)])
@pytest.mark.usefixtures("as_given")
def test_slot_k_holds_the_posterior_of_k_updates_ago(method):
    model, history = small(method=method, chunk_size=1000), []
    for seed in range(7):
        model.learn_many(*blobs(30, seed=seed))
        model.flush()
        history.insert(0, snapshot(model).window[0].mean.clone())
        assert len(snapshot(model).window) == min(len(history) + 1, 4)
        assert all(map(torch.equal, history, (q.mean for q in snapshot(model).window)))
    assert not torch.equal(history[0], history[1])


@pytest.mark.learns
@pytest.mark.parametrize("method", [methods.TDVCL, methods.KronTDVCL])
def test_every_layer_is_held_by_the_kl(method):
    def moves(log_variance):
        model = small(network=(8, 8), method=method(tau=1, prior_log_variance=log_variance))
        model.learn_many(*blobs(100))
        state = snapshot(model)
        assert all(tensor.any() for block in state.window[0].curvature for tensor in block)
        move = state.window[0].mean - state.window[-1].mean
        return torch.stack([block.abs().max() for block in split(move, state.eigenbasis.layout)])

    assert (moves(-14) < moves(-2) / 100).all()


@pytest.mark.usefixtures("as_given")
def test_each_replayed_chunk_has_its_own_weight(monkeypatch):
    seen = spy_on_objectives(monkeypatch)
    method, replay = methods.TDVCL(n=4, lam=0.5), RecentChunks(chunks=2, rows=5)
    model, sizes = small(method=method, replay=replay, chunk_size=1000), [10, 20, 30, 40, 50]
    for number, rows in enumerate(sizes):
        model.learn_many(np.full((rows, 1), number), np.arange(rows) % 2)
        model.flush()
    a, replayed = coefficients(4, 0.5, 5).likelihood, seen[-1].replayed
    assert replayed.x[:, 0].tolist() == [3] * 5 + [2] * 5
    assert replayed.w == pytest.approx([a[1] * 40 / 5] * 5 + [a[2] * 30 / 5] * 5)
