"""What sets EWC, the coreset, UCL, UCB and the paper's protocol apart."""

import itertools

import numpy as np
import pytest
import torch
from helpers import METHODS, accuracy, blobs, small, snapshot, spy_on_objectives, trained

from streamvcl import ContinualClassifier, PaperSolver, RecentChunks, Solver, methods
from streamvcl._shared.layout import split
from streamvcl._variational.objective import DataTerm
from streamvcl._variational.paper_penalties import UnitPenalty

UNTIL_FLUSHED = 10**6


def in_chunks(count, rows=40, **changes):
    """The model, and its knowledge after each chunk."""
    model, history = small(chunk_size=UNTIL_FLUSHED, **changes), []
    for seed in range(count):
        model.learn_many(*blobs(rows, seed=seed))
        model.flush()
        history.append(snapshot(model))
    return model, history


def flat(posterior):
    return torch.cat([block.values.flatten() for block in posterior.curvature])


@pytest.mark.learns
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(method):
    assert accuracy(trained(300, method=method), *blobs(200, seed=1)) > 0.9


@pytest.mark.learns
@pytest.mark.parametrize("method", [methods.EWC, methods.OnlineEWC])
@pytest.mark.usefixtures("as_given")
def test_the_fisher_is_softmax_regressions(method):
    X, y = blobs(20_000)
    X += np.random.default_rng(1).normal(size=X.shape)
    solver = Solver(curvature_rows=len(y))
    model = small(network=(), method=method(strength=3), chunk_size=UNTIL_FLUSHED, solver=solver)
    model.learn_many(X, y)
    model.flush()
    p, a = model.predict_proba(X), np.hstack([np.ones((len(X), 1)), X])
    fisher = (p * (1 - p)).T @ a**2
    assert snapshot(model).window[0].curvature[0].values.numpy() == pytest.approx(
        3 * fisher, rel=0.1
    )


@pytest.mark.usefixtures("as_given")
def test_ewcs_one_quadratic_is_the_sum_of_one_for_each_chunk(monkeypatch):
    seen = spy_on_objectives(monkeypatch)
    _, history = in_chunks(4, method="ewc", network=())
    anchor, pasts = seen[-1].anchor, [state.window[0] for state in history[:-1]]
    weights = torch.linspace(-1, 1, len(anchor.origin))
    summed = sum(flat(past) * (weights - past.mean) for past in pasts)
    merged = anchor.precision * (weights - anchor.mean)
    torch.testing.assert_close(merged, summed, rtol=1e-3, atol=1e-3)


@pytest.mark.usefixtures("as_given")
def test_online_ewc_decays_its_fisher_and_is_centred_on_the_latest_weights(monkeypatch):
    seen = spy_on_objectives(monkeypatch)
    (first, kept), (_, halved) = (
        in_chunks(2, method=methods.OnlineEWC(decay=decay), replay=0)[1] for decay in (1, 0.5)
    )
    lost = flat(kept.window[0]) - flat(halved.window[0])
    torch.testing.assert_close(lost, flat(first.window[0]) / 2, rtol=1e-3, atol=1e-4)
    assert torch.equal(seen[-1].anchor.mean, first.window[0].mean)


@pytest.mark.usefixtures("as_given")
def test_a_coreset_row_reaches_the_posterior_once_and_only_when_it_leaves(monkeypatch):
    seen, replay = spy_on_objectives(monkeypatch), RecentChunks(chunks=2, rows=5)
    model, _ = in_chunks(4, method="vcl-coreset", replay=replay)
    propagated = [x for objective in seen[::2] for x in objective.chunk.x[:, 0].tolist()]
    coreset = seen[-1].chunk.x[:, 0].tolist()
    assert len(coreset) == 10
    assert len({*propagated, *coreset}) == len(propagated) + len(coreset) == 4 * 40
    assert torch.equal(seen[-1].anchor.origin, snapshot(model).window[0].mean)
    assert not torch.equal(snapshot(model).refined.mean, snapshot(model).window[0].mean)


def test_the_replay_control_has_tds_rows_and_one_kl(monkeypatch):
    seen = spy_on_objectives(monkeypatch)
    for method in ("td-vcl", "vcl-replay", "batch-mle"):
        in_chunks(3, method=method)
    td, control, batch = seen[2::3]
    assert np.array_equal(td.replayed.w, control.replayed.w)
    assert (len(td.anchor.window), len(control.anchor.window)) == (3, 1)
    assert set(batch.replayed.w) == {1}


@pytest.mark.learns
def test_ucb_scales_adams_step_by_alpha_sigma():
    def move(method):
        module = torch.nn.Linear(4, 3)
        torch.nn.init.zeros_(module.weight), torch.nn.init.zeros_(module.bias)
        solver = PaperSolver(max_epochs=1, learning_rate=0.01)
        return in_chunks(1, method=method, network=module, solver=solver)[1][0].window[0].mean.abs()

    # Adam's first step is its rate, whatever the gradient.
    assert move(methods.VCL(prior_log_variance=-4)) == pytest.approx(0.01, rel=1e-3)
    ucb = methods.UCB(alpha=3, prior_log_variance=-4)
    assert move(ucb) == pytest.approx(0.01 * 3 * np.exp(-2), rel=1e-3)


@pytest.mark.parametrize("method", [methods.UCL(), methods.TDUCL(n=3)])
@pytest.mark.usefixtures("as_given")
def test_ucls_gradients_are_autograds_with_unequal_widths(method, monkeypatch):
    seen = spy_on_objectives(monkeypatch)
    in_chunks(5, method=method, network=(7, 5))
    anchor, generator = seen[-1].anchor, torch.Generator().manual_seed(0)
    layout, penalty = (
        anchor.eigenbasis.layout,
        UnitPenalty(anchor, 0.03, batch_size=1, holds_prior=False),
    )
    mean = (anchor.origin + torch.randn(len(anchor.origin), generator=generator)).requires_grad_()
    log_variance = (torch.randn(15, generator=generator) - 3).requires_grad_()

    total = 0
    for c, past in zip(anchor.kl_weights, anchor.window, strict=True):
        source = torch.zeros(4)
        for m, bar_m, variance, evidence, prior in zip(
            *(split(mean, layout), split(past.mean, layout), log_variance.exp().split([7, 5, 3])),
            *(past.curvature, anchor.prior),
            strict=True,
        ):
            s, bar_sigma = prior**-0.5, (evidence.values[:, 1] + prior).rsqrt()
            strength, u, d = s / bar_sigma, variance / bar_sigma**2, m - bar_m
            L = torch.maximum(strength[:, None], torch.cat([torch.zeros(1), source]))
            total += (
                c * ((L * d).square() / 2 + (s * bar_m / bar_sigma[:, None]) ** 2 * d.abs()).sum()
            )
            total += c * 0.03 / 2 * (u - u.log() + variance - variance.log()).sum()
            source = strength

    zeros = torch.zeros_like(mean)
    actual = penalty.gradients(mean.detach(), log_variance.detach(), zeros, zeros)
    expected = torch.autograd.grad(total, [mean, log_variance])
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.learns
def test_the_papers_protocol_and_the_fast_solver_find_the_same_posterior(monkeypatch):
    """Each bound is the gap's mean plus a few deviations, over seeds 0 to 11.

    The prior is narrow because the fast solver draws its noise from the anchor: at a log-variance
    of -3, where this one chunk holds nearly all the evidence, some means differ by 0.15.
    """

    def posterior(solver):
        torch.manual_seed(0)
        method = methods.VCL(tau=1, prior_log_variance=-5, smoothing=0)
        model = small(network=torch.nn.Linear(4, 3), method=method, chunk_size=9999, solver=solver)
        X, y = blobs(2000)
        model.learn_many(X + np.random.default_rng(1).normal(size=X.shape), y)
        model.flush()
        return snapshot(model).window[0]

    fast = posterior(Solver(epochs=100))
    # Early stopping judges the means alone, and would return before the variances have settled.
    ever_better = itertools.count(0, -1)
    monkeypatch.setattr(DataTerm, "value", lambda *_: next(ever_better))
    slow = posterior(PaperSolver(max_epochs=800, held_out=0, learning_rate=0.005))
    assert flat(fast).min() > 100  # the data's part is comparable with the prior's e^5, or larger
    assert (slow.mean - fast.mean).abs().max() < 0.023 + 4 * 0.004
    assert (flat(slow) / flat(fast)).log().abs().mean() < 0.159 + 2.5 * 0.036
    precisions = [flat(each) + np.exp(5) for each in (slow, fast)]
    assert torch.div(*precisions).log().abs().max() < 0.305 + 4 * 0.086


@pytest.mark.parametrize(("method", "solver"), [("ucl", Solver()), ("kron-td-vcl", PaperSolver())])
def test_a_solver_that_cannot_fit_the_method_is_refused(method, solver):
    with pytest.raises(ValueError, match="solver must be"):
        ContinualClassifier(method=method, solver=solver)
