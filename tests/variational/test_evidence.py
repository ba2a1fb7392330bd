"""The learned prior, and the temperature of a classifier's forecasts."""

import numpy as np
import pytest
import torch
from helpers import accuracy, blobs, fingerprint, small, snapshot
from scipy.special import expit

from streamvcl import ContinualClassifier, methods
from streamvcl._shared.layout import Block
from streamvcl._shared.predictive import softmax
from streamvcl._shared.rows import Rows
from streamvcl._variational import evidence
from streamvcl._variational.evidence import LearnedPrior
from streamvcl._variational.likelihoods.temperature import Temperature
from streamvcl._variational.posteriors.curvature import Diagonal
from streamvcl._variational.posteriors.posterior import Eigenbasis, Posterior

BASIS = Eigenbasis.identity((Block(1, 4, 1.0),))
HESSIAN = torch.tensor([[0.0, 0.1, 1.0, 100.0]])
TARGET = torch.tensor([9.0, 0.5, 1.0, 2.0])  # where the rows alone would put the weights


def exact(tau, precision=2.0):
    """The posterior of a quadratic loss."""
    return Posterior(
        TARGET * HESSIAN[0] / (HESSIAN[0] + tau * precision), (Diagonal(HESSIAN / tau),)
    )


def test_a_stronger_prior_gives_the_posterior_that_it_would_have_given_from_the_start():
    first = LearnedPrior(torch.zeros(4), 0.1)
    prior, (posterior,) = first.updated((exact(0.1),), BASIS, [2.0], least=0.05, rows=1e6)
    determined = float((HESSIAN / (HESSIAN + 0.2)).sum())
    distance = 2 * float(exact(0.1).mean.square().sum())
    assert 0.1 < prior.tau == pytest.approx(evidence.DETERMINED * determined / distance)
    torch.testing.assert_close(posterior, exact(prior.tau))


def test_few_rows_cannot_raise_tau():
    first = LearnedPrior(torch.zeros(4), 0.1)
    prior, (posterior,) = first.updated((exact(0.1),), BASIS, [2.0], least=0.05, rows=100)
    assert prior.tau == 0.05
    assert torch.equal(posterior.mean, exact(0.1).mean)


@pytest.mark.learns
def test_noisy_labels_get_a_stronger_prior_than_clean_ones():
    rng = np.random.default_rng(0)
    X, taus = rng.normal(size=(4000, 10)), []
    for y in (X[:, 0] * X[:, 1] > 0, rng.random(4000) < expit(X[:, 0] / 2)):
        model = ContinualClassifier(seed=0)
        model.learn_many(X, y)
        taus.append(snapshot(model).prior.tau)
    assert taus[1] > 2 * taus[0]


@pytest.mark.learns
def test_a_few_rows_of_many_classes_are_not_taken_for_noise():
    y, model = np.arange(200) % 20, ContinualClassifier(seed=0)
    model.learn_many(table := [{"x": f"w{label}"} for label in y], y)
    assert accuracy(model, table, y) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"method": methods.KronTDVCL(tau=0.05)},
        {"method": methods.KronTDVCL(prior_log_variance=-3)},
        {"method": "td-vcl"},
        {"network": torch.nn.Linear(4, 3)},
    ],
    ids=["tau", "prior", "paper", "module"],
)
def test_what_is_given_is_not_learned(changes):
    model = small(**changes)
    model.learn_many(*blobs(50))
    assert snapshot(model).prior is None
    has_temperature = isinstance(changes.get("method"), methods.KronTDVCL)
    assert (snapshot(model).likelihood.temperature is not None) == has_temperature


def test_a_model_that_was_saved_before_its_first_row_learns_its_prior_too(tmp_path):
    model = small()
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model", device="cpu")
    for each in (model, loaded):
        each.learn_many(*blobs(50))
    assert snapshot(loaded).prior is not None
    assert fingerprint(loaded) == fingerprint(model)


def fitted(logits, y):
    rows = Rows(logits, y, np.ones(len(y), np.float32))
    return Temperature().given(np.array([1e5, 1e5])).fitted(logits, rows, len(y))


@pytest.mark.parametrize(("factor", "sharpness"), [(2.5, 0.4), (1, 1), (0.5, 1)])
def test_the_temperature_undoes_overconfidence(factor, sharpness):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 2))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fitted(factor * logits, y).sharpness == pytest.approx(sharpness, abs=0.04)


def test_rows_of_one_class_say_nothing_of_the_temperature():
    assert fitted(np.tile([9.0, -9.0], (500, 1)), np.ones(500, int)).sharpness == 1


def test_a_high_temperature_leads_to_the_base_rates():
    temperature = Temperature(sharpness=0.0).given(np.array([989.5, 9.5]))
    assert softmax(temperature.applied(np.array([[-3.0, 5.0]])))[0] == pytest.approx([0.99, 0.01])


def test_a_wave_of_risky_rows_is_not_pulled_back_to_the_base_rate():
    rng, temperature = np.random.default_rng(0), Temperature().given(np.array([98e3, 2e3]))
    for _ in range(20):
        logits = np.outer(rng.normal(-1, 1, 256), [0, 1])
        y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
        temperature = temperature.fitted(logits, Rows(logits, y, np.ones(256, np.float32)), 256)
    forecasts = softmax(temperature.applied(logits))[:, 1]
    assert forecasts.mean() == pytest.approx(softmax(logits)[:, 1].mean(), rel=0.25)


@pytest.mark.exhaustive
@pytest.mark.parametrize("signal", [0, 2])
def test_very_rare_positives_keep_their_base_rate(signal):
    rng, means = np.random.default_rng(0), []
    X = rng.normal(size=(24_000, 5))
    y = np.zeros(20_000, int)
    y[np.argsort(signal * X[:20_000, 0] + rng.logistic(size=20_000))[-50:]] = 1
    for seed in range(2):
        model = ContinualClassifier(classes=[0, 1], seed=seed)
        model.learn_many(X[:20_000], y)
        means.append(model.predict_proba(X[20_000:])[:, 1].mean())
    assert np.mean(means) == pytest.approx(0.0025, rel=0.25)
