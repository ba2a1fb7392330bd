import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from architectures import convolutional, digits
from helpers import ESTIMATORS, blobs, fingerprint, small, snapshot, trained
from torch import nn
from torchvision.transforms import v2

from streamvcl import ContinualClassifier, PaperSolver, Solver


def noisy(x):
    return x + 0.1 * torch.randn_like(x) + 0.1 * torch.rand(())


def images():
    X, y = digits()
    return X.reshape(-1, 1, 8, 8), y


@pytest.mark.exhaustive
@pytest.mark.learns
@pytest.mark.parametrize("build", [convolutional, lambda: (48,)], ids=["module", "built-in"])
def test_a_flip_teaches_mirrored_images(build):
    def on_mirrored(augment):
        torch.manual_seed(0)
        model = ContinualClassifier(build(), augment=augment, seed=0)
        model.learn_many(X[:600], y[:600])
        return np.mean(model.predict_many(X[1400:, ..., ::-1]) == y[1400:])

    X, y = images()
    assert on_mirrored(v2.RandomHorizontalFlip()) > max(on_mirrored(None) + 0.25, 0.75)


@pytest.mark.parametrize("solver", [Solver(), PaperSolver(max_epochs=1)], ids=["fast", "paper"])
def test_it_gets_new_and_replayed_rows_as_they_came_and_none_to_predict(solver):
    batches, (X, y) = [], images()
    X = (255 * X[:60]).astype(np.uint8)
    spy = lambda x: batches.append(x.clone()) or x.zero_()  # noqa: E731
    model = small(augment=spy, chunk_size=1000, replay=500, method="td-vcl", solver=solver)
    for part in (slice(30), slice(30, 60)):
        batches.clear()
        model.learn_many(X[part], y[part])
        model.flush()
    assert {(batch.dtype, batch.shape[1:]) for batch in batches} == {(torch.uint8, (1, 8, 8))}
    assert {row.numpy().tobytes() for b in batches for row in b} == {row.tobytes() for row in X}
    assert snapshot(model).held.x.max(1).min() > 0  # what it writes to is a copy
    batches.clear()
    model.predict_proba(X)
    assert not batches


@pytest.mark.parametrize("network", [(8,), nn.Linear(4, 3)], ids=["built-in", "module"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_it_follows_the_seed_through_any_delivery_and_resumes(estimator, network, tmp_path):
    (X, y), code = blobs(60), {"augment": noisy}
    whole, parts = (small(estimator, network=network, **code) for _ in "ab")
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    whole.learn_many(X, y)
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])

    torch.rand(1), np.random.rand()
    parts.learn_many(X[:17], y[:17])
    parts = pickle.loads(pickle.dumps(parts))
    parts.learn_many(X[17:33], y[17:33])
    parts.save(tmp_path / "model")
    module = {"network": network} if isinstance(network, nn.Module) else {}
    parts = estimator.load(tmp_path / "model", **code | module)
    parts.learn_many(X[33:], y[33:])
    assert fingerprint(parts) == fingerprint(whole)
    with pytest.warns(UserWarning, match="had augment"):
        estimator.load(tmp_path / "model", **module)


def test_each_step_gets_other_random_numbers():
    draws = []
    trained(25, augment=lambda x: draws.append(torch.rand(1).item()) or x)
    assert len({*draws}) == len(draws) > 8


def test_columns_come_in_order_of_name_and_only_numbers_change():
    table = pd.DataFrame({"c": [1.0, 2.0], "a": [None, 3.0], "b": ["red", "blue"], "d": 2**30 + 1})
    model = small(augment=lambda x: x + torch.tensor([10, 1e6, 20, 0]), chunk_size=1000)
    model.learn_many(table, [0, 1])
    raw = model._engine.pending.joined().x
    change = dict(zip("bcda", (model._engine.learner.augment(raw, 0) - raw)[1], strict=True))
    assert change == {"a": 10, "b": 0, "c": 20, "d": 0}


@pytest.mark.parametrize(
    ("augment", "cause"),
    [(lambda x: x[:, :2], "shape that it got"), (lambda x: (x, x), "not tuple"), (int, "fails")],
)
def test_a_faulty_one_is_refused_at_the_first_row(augment, cause):
    model = small(augment=augment)
    before = fingerprint(model)
    with pytest.raises(ValueError, match=cause):
        model.learn_one({"a": 1.0, "b": 2.0, "c": 3.0}, 0)
    assert fingerprint(model) == before


@pytest.mark.parametrize(
    ("augment", "as_given"),
    [
        (v2.ToDtype(torch.float32, scale=True), lambda X: (255 * X).astype(np.uint8)),
        (v2.Compose([v2.RandomHorizontalFlip(), v2.Normalize([0.5], [0.5])]), np.array),
        (lambda x: 255 * x, np.array),
        (lambda x: x * torch.nan, np.array),
    ],
)
def test_one_that_changes_the_scale_is_pointed_out(augment, as_given):
    X, y = images()
    with pytest.warns(UserWarning, match="changes the scale"):
        small(augment=augment).learn_many(as_given(X[:3]), y[:3])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "augment", [v2.RandomCrop(8, 2), v2.GaussianNoise(sigma=0.2, clip=False), v2.RandomInvert()]
)
def test_one_that_only_varies_the_rows_is_not(augment):
    model = small(augment=augment)
    model.learn_many(*(each[:3] for each in images()))
    assert len(model.classes_)


@pytest.mark.parametrize(
    "settings",
    [{"method": "analytic"}, {"backbone": nn.Linear(4, 4)}, {"augment": "flip"}],
)
def test_it_is_refused_where_it_could_not_act(settings):
    with pytest.raises(ValueError, match="augment"):
        ContinualClassifier(**{"augment": noisy} | settings)
