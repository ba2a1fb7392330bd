"""What was learned goes on under new parameters."""

import inspect
import pickle

import numpy as np
import pytest
import torch
from helpers import ESTIMATORS, answers, blobs, fingerprint, snapshot, trained

from streamvcl import ContinualClassifier, RecentChunks


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_clone_with_attributes_keeps_what_was_learned_and_obeys_its_parameters(estimator):
    model, (X, y) = trained(estimator=estimator), blobs(200, seed=1)
    before = fingerprint(model)
    changes = {"chunk_size": 50, "replay": 8, "network": (8,)}
    twin = model.clone(changes, include_attributes=True)
    assert fingerprint(model) == before
    assert {name: getattr(twin, name) for name in changes} == changes
    assert np.array_equal(snapshot(twin).window[0].mean, snapshot(model).window[0].mean)

    twin.learn_many(X, y)
    assert 1 <= snapshot(twin).updates - snapshot(model).updates <= 8
    assert len(snapshot(twin).held) <= 8
    same = model.clone({"chunk_size": 10}, include_attributes=True)
    assert np.array_equal(answers(same, X), answers(model, X))


@pytest.mark.parametrize(
    "change", [{"network": (9,)}, {"method": "vcl"}, {"classes": [2]}, {"replay": RecentChunks()}]
)
def test_a_change_that_would_lose_it_is_refused(change):
    with pytest.raises(ValueError, match=f"carried over to this {next(iter(change))}"):
        trained().clone(change, include_attributes=True)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_assigning_an_argument_is_refused_with_the_remedy(estimator):
    class Service:
        def __init__(self, model, name):
            setattr(model, name, 0)

    built = estimator()
    for model in (built, pickle.loads(pickle.dumps(built))):
        for name in inspect.signature(estimator).parameters:
            with pytest.raises(AttributeError, match=f"clone.*'{name}'.*include_attributes=True"):
                Service(model, name)
        with pytest.raises(AttributeError, match="clone"):
            model.replay = 0
        assert repr(model) == repr(estimator())


class Preset(ContinualClassifier):
    def __init__(self, network="small", seed=0, note=None):
        self.seed = seed
        super().__init__({"small": (4,)}[network], replay=8, seed=seed)
        self.network, self.seed, self.note = network, seed, note

    @property
    def _mutable_attributes(self):
        return {"note"}


def test_a_subclass_stores_its_arguments_as_river_asks():
    model = Preset(seed=3)
    model.learn_many(*blobs(30))
    model.mutate({"note": "mine"})
    for twin in (model.clone(include_attributes=True), pickle.loads(pickle.dumps(model))):
        assert (twin.network, twin.replay, twin.note) == ("small", 8, "mine")
        assert fingerprint(twin) == fingerprint(model)
    assert repr(model.clone()) == repr(model)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("role", ["network", "backbone"])
def test_a_module_under_weight_norm_is_cloned(role):
    model = trained(**{role: torch.nn.utils.weight_norm(torch.nn.Linear(4, 3))})
    (fresh := model.clone()).learn_many(*blobs(105))
    assert np.array_equal(answers(fresh, blobs(9)[0]), answers(model, blobs(9)[0]))
    assert model.clone({"replay": 8}, include_attributes=True).status.rows_seen == 105
