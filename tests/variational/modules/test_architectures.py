"""What holds for every module in the table."""

import copy
import io
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, in_turn
from helpers import dicts, fingerprint, hasty, in_ci, snapshot

from streamvcl import ContinualClassifier


@pytest.fixture(params=ARCHITECTURES)
def architecture(request):
    return ARCHITECTURES[request.param]


@pytest.fixture
def model(architecture):
    model = hasty("kron-td-vcl", network=architecture.module(), samples=2)
    model.learn_many(*(each[:25] for each in architecture.task(0)))
    return model


@pytest.mark.learns
@pytest.mark.parametrize(
    "architecture",
    [name if i < 2 else in_ci(name) for i, name in enumerate(ARCHITECTURES)],
    indirect=True,
)
def test_it_learns_and_forgets_far_less_than_a_plain_network(architecture):
    run = partial(in_turn, architecture, samples=2)
    first, kept, second = run()
    assert min(first, second) > 0.75
    plain = np.subtract(*run(method="online-mle")[:2])
    assert first - kept < plain / 4
    if not architecture.reads_ids:  # a recurrent network needs its replay
        assert np.subtract(*run(replay=0)[:2]) < plain / 2


def test_every_block_of_weights_gets_curvature(model):
    assert all(part.abs().sum() > 0 for b in snapshot(model).window[0].curvature for part in b)


def test_it_predicts_one_row_as_it_does_many(model, architecture):
    X = architecture.task(0)[0][-5:]
    many = model.predict_proba(X)
    assert many.std(0).min() > 0
    for row, named, expected in zip(X, dicts(X.reshape(5, -1)), many, strict=True):
        assert model.predict_proba(row[None])[0] == pytest.approx(expected, abs=1e-5)
        assert [*model.predict_proba_one(named).values()] == pytest.approx(expected, abs=1e-5)


def test_it_resumes_exactly(model, architecture, tmp_path):
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model", network=architecture.module(seed=1))
    twins, (X, y) = [loaded, pickle.loads(pickle.dumps(model))], architecture.task(0)
    for each in [model, *twins]:
        each.learn_many(X[25:55], y[25:55])
    for twin in twins:
        assert fingerprint(twin) == fingerprint(model)
        assert np.array_equal(twin.predict_proba(X[-5:]), model.predict_proba(X[-5:]))


def test_its_mean_network_can_be_taken_away(model, architecture):
    X, module = architecture.task(0)[0][-5:], model.to_module()
    plain = model.clone({"samples": 0}, include_attributes=True)
    outputs = copy.deepcopy(module)(torch.tensor(X)).detach()[:, model.classes_]
    p = outputs / outputs.sum(1, keepdim=True) if (outputs > 0).all() else outputs.softmax(1)
    assert p.numpy() == pytest.approx(plain.predict_proba(X), abs=1e-5)

    learned = {name: p for name, p in module.named_parameters() if p.requires_grad}
    assert model.posterior.keys() == learned.keys()
    for name, (mean, variance) in model.posterior.items():
        assert torch.equal(mean, learned[name])
        assert variance.shape == mean.shape
        assert variance.min() > 0

    if not architecture.reads_ids:  # torch cannot export a packed sequence
        file, x = io.BytesIO(), torch.tensor(X)
        torch.export.save(torch.export.export(module, (x,)), file)
        torch.testing.assert_close(torch.export.load(file).module()(x), module(x))
