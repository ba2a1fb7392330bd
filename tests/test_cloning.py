"""What was learned goes on under new parameters."""

import numpy as np
import pytest
from helpers import ESTIMATORS, answers, blobs, fingerprint, snapshot, trained

from streamvcl import RecentChunks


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
