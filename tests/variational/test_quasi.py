"""The link, the outliers' bound, and the quasi-likelihood's algebra."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from streamvcl._variational.likelihoods import outliers
from streamvcl._variational.likelihoods.dispersion import Dispersion
from streamvcl._variational.likelihoods.head import Head
from streamvcl._variational.likelihoods.link import Link
from streamvcl._variational.likelihoods.quasi import QuasiLikelihood

LINK = Link(knee=2, centre=6, scale=3, high=500, rows=1000)
DISPERSION = Dispersion(noise=5, crossover=0.7, reach=1e6)
LIKELIHOOD = QuasiLikelihood((Head(LINK, DISPERSION),))
OUTPUTS = np.linspace(-2.5, 3, 12)  # on both sides of the knee, the crossover and the top


def terms(targets):
    rows = SimpleNamespace(output=np.zeros(len(targets), int), numbers=targets)
    return torch.tensor(OUTPUTS[:, None]), torch.from_numpy(LIKELIHOOD.targets(rows))


def test_the_gradient_is_the_quasi_score():
    """It is linear in the target, and so is 0 on average exactly where the mean is right."""
    means, slopes = LINK.mean(OUTPUTS), (LINK.mean(OUTPUTS + 1e-6) - LINK.mean(OUTPUTS)) / 1e-6
    expected = (means - 30) * slopes / DISPERSION.deviation(LINK, means) ** 2
    gradient = LIKELIHOOD.gradient(*terms(np.full(12, 30.0)))[:, 0].numpy()
    assert gradient[means < 500] == pytest.approx(expected[means < 500], rel=1e-4)
    assert (gradient[means > 500] > 0).all()


def test_the_loss_is_the_gradients_integral_from_an_exact_fit():
    assert LIKELIHOOD.loss(*terms(LINK.mean(OUTPUTS))).numpy() == pytest.approx(0, abs=1e-9)
    outputs, y = terms(LINK.mean(OUTPUTS + 0.3))
    rise = (LIKELIHOOD.loss(outputs + 1e-4, y) - LIKELIHOOD.loss(outputs - 1e-4, y)) / 2e-4
    assert rise.numpy() == pytest.approx(LIKELIHOOD.gradient(outputs, y)[:, 0].numpy(), rel=0.03)


def test_the_curvature_is_the_gradients_slope_at_an_exact_fit():
    outputs, y = terms(LINK.mean(OUTPUTS))
    root = LIKELIHOOD.curvature_root(outputs, y, 0, np.random.default_rng(0))
    slope = LIKELIHOOD.gradient(outputs + 1e-6, y) / 1e-6
    assert root.square().numpy() == pytest.approx(slope.numpy(), rel=1e-3)


def test_beyond_the_largest_target_the_link_is_a_line():
    assert np.diff(LINK.mean(np.array([3.0, 4, 5]))) == pytest.approx([750, 750], rel=1e-3)


def test_the_knee_falls_for_far_smaller_targets_and_the_centre_stays():
    link = Link(1.0).set_anew(large := np.linspace(8e5, 12e5, 300))
    targets = np.append(large, np.linspace(8, 12, 100))
    after = link.following(targets, targets, np.ones(400), new=0)
    assert after.knee < 10 < 5e5 < link.knee
    assert after.usual == pytest.approx(link.usual)


def test_the_bound_ignores_a_repeated_code_and_covers_distinct_large_targets():
    errors = np.random.default_rng(0).normal(size=2000)
    assert outliers.bound(errors, errors) == pytest.approx(4.1, abs=0.3)
    errors[:100] = 1e9
    assert outliers.bound(errors, errors) < 5.5
    errors[:100] += np.arange(100)
    assert outliers.bound(errors, errors) > 1e9 > 5.5 > outliers.bound(errors)
    claims = np.append(np.zeros(990), np.full(10, 100))
    assert outliers.bound(claims - 1, claims) == 99
