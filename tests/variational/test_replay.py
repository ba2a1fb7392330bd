import numpy as np
import pytest
from helpers import blobs, small, snapshot, spy_on_objectives, waves
from hypothesis import given
from hypothesis import strategies as st

from streamvcl import ContinualClassifier, ContinualRegressor, RecentChunks
from streamvcl._estimators.stored import document
from streamvcl._shared.rows import Rows
from streamvcl._variational import replay
from streamvcl._variational.batches import draw
from streamvcl._variational.rebalancing import rebalanced
from streamvcl._variational.replay import Reservoir


def numbered(y):
    return Rows(np.arange(len(y), dtype="f")[:, None], np.array(y), np.ones(len(y), "f"))


def offer(policy, rows, cuts, seed=0):
    memory, rng = None, np.random.default_rng(seed)
    for part in np.split(np.arange(len(rows)), cuts):
        memory = policy._keep(memory, rows[part], rng.random(len(part)))
    return memory


@given(budget=st.integers(0, 40), sizes=st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_all_the_past_rows_held_fit_the_budget(budget, sizes):
    model, given = small(replay=budget, short_term=True), []
    for seed, size in enumerate(sizes):
        X, y = blobs(size, seed=seed)
        model.learn_many(X, y)
        given += X.astype("f").tolist()
        state, pending = document(model), model._engine.pending.size
        arrays = [a for a in state["arrays"].values() if a.ndim == 2 and a.shape[1] == 4]
        stored = [row for array in arrays for row in array.tolist()]
        held = (
            model._engine.state.short_term.recent_rows or [],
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
    assert np.bincount(memory.rows.output).tolist() == [13, 4, 13]
    weights = policy._weights(memory, by_age=[30.0, 20.0])
    assert np.bincount(memory.rows.output, weights) == pytest.approx([5, 0.2, 44.8])


def test_offsets_turn_the_streams_shares_into_those_of_the_update():
    found = rebalanced(numbered([1] * 100), numbered([0] * 60 + [1] * 20), 800, False)
    assert found.gain == pytest.approx(1.75)  # the total variation is 0.75
    in_update = np.array([1.75 * 60, 100 + 1.75 * 20]) / 240
    assert np.exp(found.offsets) * [600 / 900, 300 / 900] == pytest.approx(in_update)


@pytest.mark.learns
def test_sorted_rows_that_say_nothing_leave_the_streams_class_rates():
    model = ContinualClassifier(replay=200, seed=0)
    model.learn_many(np.ones((4000, 1)), np.repeat([0, 1], [3000, 1000]))
    model.flush()
    assert model.predict_proba_one({0: 1})[1] == pytest.approx(0.25, abs=0.07)


def test_a_chunk_that_lacks_a_rare_class_by_chance_is_hardly_rebalanced():
    found = rebalanced(numbered([0, 1] * 10), numbered([0, 1] * 500 + [2]), 5000, False)
    assert found.gain == pytest.approx(1, abs=0.01)
    assert found.offsets == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(
    ("classes", "width", "kept"),
    [(2, 1, 2000), (5, 1, 5000), (50, 1, 10_000), (50, 64, 4096), (50, 200, 2000)],
)
def test_the_default_reservoir_grows_with_the_classes_within_its_bytes(
    classes, width, kept, monkeypatch
):
    monkeypatch.setattr(replay, "MOST_BYTES", 2**20)
    rows = numbered(np.arange(12_000) % classes)
    rows.x = rows.x.repeat(width, 1)
    default, given = (ContinualClassifier(replay=r)._engine.learner.replay for r in (None, 2000))
    assert len(offer(default, rows, [7000]).rows) == kept
    assert len(offer(given, rows, [7000]).rows) == 2000


def test_a_regressor_replays_no_row_that_calibrates_its_intervals(monkeypatch):
    model = small(ContinualRegressor, chunk_size=100, replay=1000)
    model.learn_many(*waves(1000))
    buffer, objectives = snapshot(model).buffer, spy_on_objectives(monkeypatch)
    model.flush()
    held_out = buffer.rows.numbers[buffer.is_held_out]
    assert len(held_out) == pytest.approx(100, abs=30)
    replayed = {*objectives[0].replayed.numbers}
    assert len(replayed) > 100
    assert replayed <= {*buffer.rows.numbers} - {*held_out}


def test_batches_give_every_row_its_weight_on_average():
    chunk = numbered([0] * 12)
    replayed = Rows(chunk.x[:6], chunk.output[:6], np.arange(1, 7, dtype="f"))
    rows, weights = draw(chunk, replayed, 300, (4, 2), np.random.default_rng(0))
    mean_weights = np.bincount(rows.ravel(), weights.ravel()) / 300
    assert mean_weights == pytest.approx([*chunk.w, *replayed.w], abs=0.04)
