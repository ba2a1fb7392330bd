import numpy as np
import pytest
from helpers import blobs, small, snapshot
from hypothesis import given
from hypothesis import strategies as st

from streamvcl import RecentChunks
from streamvcl._shared.rows import Rows
from streamvcl._training.batches import draw
from streamvcl._training.replay import Reservoir


def numbered(y):
    return Rows(np.arange(len(y), dtype="f")[:, None], np.array(y), np.ones(len(y), "f"))


def offer(policy, rows, cuts, seed=0):
    memory, rng = None, np.random.default_rng(seed)
    for part in np.split(np.arange(len(rows)), cuts):
        memory = policy._keep(memory, rows[part], rng.random(len(part)))
    return memory


@given(budget=st.integers(0, 40), sizes=st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_all_the_past_rows_held_fit_the_budget(budget, sizes):
    model, given = small(replay=budget), []
    for seed, size in enumerate(sizes):
        X, y = blobs(size, seed=seed)
        model.learn_many(X, y)
        given += X.astype("f").tolist()
        state, pending = model._document(), model._engine.pending.size
        arrays = [a for a in state["arrays"].values() if a.ndim == 2 and a.shape[1] == 4]
        stored = [row for array in arrays for row in array.tolist()]
        held = (
            model._engine.state.short_term.voters or [],
            snapshot(model) and snapshot(model).buffer,
        )
        count = len(held[0]) + (len(held[1].rows) if held[1] else 0)
        assert count <= budget
        found = sum(row in given for row in stored)
        assert count + pending <= found <= count + pending + 1  # sorted values may spell one


@pytest.mark.parametrize(
    ("policy", "chances"),
    [
        (Reservoir(rows=8), [8 / 40] * 40),
        (RecentChunks(chunks=2, rows=4), [0] * 15 + [4 / 5] * 5 + [4 / 20] * 20),
    ],
)
def test_sampling_is_uniform(policy, chances):
    rows, counts = numbered([0] * 40), np.zeros(40)
    for seed in range(1500):
        counts[offer(policy, rows, [3, 15, 20], seed).rows.x[:, 0].astype(int)] += 1
    assert counts / 1500 == pytest.approx(chances, abs=0.04)


def test_the_reservoir_balances_classes_but_weighs_them_as_the_stream_did():
    policy = Reservoir(rows=30)
    memory = offer(policy, numbered([0] * 100 + [1] * 4 + [2] * 896), range(50, 1000, 50))
    assert np.bincount(memory.rows.y).tolist() == [13, 4, 13]
    weights = policy._weights(memory, by_age=[30.0, 20.0])
    assert np.bincount(memory.rows.y, weights) == pytest.approx([5, 0.2, 44.8])


def test_only_a_class_that_was_due_and_absent_is_lowered():
    policy = Reservoir(rows=30)
    memory = offer(policy, numbered([0] * 500 + [1] * 490 + [2] * 10), [])
    shift = policy._label_shift(memory, numbered([1] * 90 + [3] * 10), classes=4)
    assert shift == pytest.approx([-np.log(51), 0, 0, 0])


def test_batches_give_every_row_its_weight_on_average():
    chunk = numbered([0] * 12)
    replayed = Rows(chunk.x[:6], chunk.y[:6], np.arange(1, 7, dtype="f"))
    rows, weights = draw(chunk, replayed, 300, (4, 2), np.random.default_rng(0))
    mean_weights = np.bincount(rows.ravel(), weights.ravel()) / 300
    assert mean_weights == pytest.approx([*chunk.w, *replayed.w], abs=0.04)
