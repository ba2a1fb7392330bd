"""`to_module` and `posterior`. Users' modules are in the table of architectures."""

import zlib
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ESTIMATORS, blobs, fingerprint, small, snapshot, trained, waves
from torch import nn

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._features.encoders import inputs

AT_THE_MEAN = {"samples": 0}


def mixed_table(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "when": [datetime(1969, 1, 1) + timedelta(hours=37 * i) for i in range(rows)],
            "amount": rng.lognormal(9, 3, rows),
            "colour": rng.choice(["Red", "green", "blue"], rows),
            "code": rng.choice([0.1, 0.2, 2**20 + 0.1], rows),
            "rare": np.where(rng.random(rows) < 0.3, rng.normal(size=rows), np.nan),
            "count": rng.poisson(1, rows).astype(float),
            "gappy": np.where(rng.random(rows) < 0.8, 5 + rng.normal(size=rows), np.nan),
        }
    )
    return table, rng.integers(3, size=rows)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_built_in_network_is_exported_with_its_reading_of_raw_rows(estimator):
    table, y = mixed_table(700)
    model = small(estimator, chunk_size=100, categorical=["code"], **AT_THE_MEAN)
    model.learn_many(table[:600], y[:600] if estimator is ContinualClassifier else 90 * y[:600] + 7)
    shapes = {*snapshot(model).encoder.inputs.shapes}
    assert shapes >= {inputs.SOFT, inputs.TENT, inputs.CYCLE, inputs.LEVEL, inputs.GAP}
    assert len(snapshot(model).encoder.statistics.columns) == 5

    table = table[600:].copy()
    table.loc[600, ["count", "gappy", "amount"]] = np.nan, 0, 1e30
    table.loc[601, ["colour", "code", "when"]] = "new", np.nan, pd.NaT
    numbers = table.assign(
        when=(table["when"] - datetime(1970, 1, 1)).dt.total_seconds(),
        colour=[2**32 + zlib.crc32(word.casefold().encode()) + 0.5 for word in table["colour"]],
    )
    x, module = torch.tensor(numbers[sorted(numbers)].to_numpy()), model.to_module()
    program = torch.export.export(module, (x[:3],), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    outputs = program.module()(x).detach()
    if estimator is ContinualClassifier:
        assert module.features.names == sorted(numbers)
        assert outputs.softmax(1).numpy() == pytest.approx(model.predict_proba(table), abs=1e-5)
    else:
        assert outputs[:, 0].numpy() == pytest.approx(model.predict_many(table).values, rel=1e-4)


@pytest.mark.parametrize("missing", [0.02, 0.97], ids=["dense", "sparse"])
def test_an_arrays_cells_keep_their_places(missing):
    X, y = blobs(200, features=300)
    X[np.random.default_rng(0).random(X.shape) < missing] = X[:, 5] = np.nan
    X, model = X.reshape(-1, 10, 30), small(chunk_size=50, **AT_THE_MEAN)
    model.learn_many(X, y)
    p = model.to_module()(torch.tensor(X)).softmax(1).detach().numpy()
    assert p == pytest.approx(model.predict_proba(X), abs=1e-5)


def test_a_regressors_module_answers_in_the_targets_units_for_each_task():
    (X, y), model = waves(200), small(ContinualRegressor, network=nn.Linear(3, 3), **AT_THE_MEAN)
    model.learn_many(X, 500 + y * np.tile([1, 50], 100), task=["a", "b"] * 100)
    module = model.to_module()
    expected = np.stack([model.predict_many(X, task=task) for task in "ab"], 1)
    assert module(torch.tensor(X).float()).detach().numpy() == pytest.approx(expected, rel=1e-5)
    assert model.posterior.keys() == dict(module.named_parameters()).keys()


@pytest.mark.parametrize("method", ["kron-td-vcl", "td-vcl", "vcl-coreset"])
def test_the_posterior_has_the_moments_of_the_networks_that_predict(method):
    """After one chunk. Later, networks may be drawn in an older eigenbasis."""
    model = trained(300, method=method, samples=20_000, chunk_size=10**6, replay=100)
    model.flush()
    for i, drawn in enumerate(snapshot(model).ensemble.weights):
        for name, own in (("weight", drawn[..., 1:]), ("bias", drawn[..., 0])):
            mean, variance = model.posterior[f"linear{i}.{name}"]
            torch.testing.assert_close(mean, own.mean(0))
            torch.testing.assert_close(variance, own.var(0), rtol=0.08, atol=0)


def test_a_point_estimate_has_no_variance():
    assert {v.max().item() for _, v in trained(method="ewc").posterior.values()} == {0}


@pytest.mark.parametrize("network", [(8,), nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3))])
def test_what_is_taken_away_shares_nothing_and_can_be_trained(network):
    model = trained(network=network)
    before, state, module = fingerprint(model), torch.get_rng_state(), model.to_module()
    assert torch.equal(state, torch.get_rng_state())
    assert not module.training
    module.train()(torch.ones(2, 4)).sum().backward()
    for tensor in [*module.parameters(), *(t for both in model.posterior.values() for t in both)]:
        tensor.detach().zero_()
    assert fingerprint(model) == before


def test_there_is_nothing_to_take_before_an_update_or_from_the_analytic_method():
    assert ContinualClassifier().posterior == {}
    with pytest.raises(ValueError, match="no update yet"):
        ContinualClassifier().to_module()
    with pytest.raises(ValueError, match="analytic method"):
        trained(method="analytic").to_module()
