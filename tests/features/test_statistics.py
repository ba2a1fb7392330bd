"""Target statistics: what they are, and that no row's inputs hold its own target."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, accuracy, rmse, small, snapshot, spy_on_objectives

from streamvcl import ContinualClassifier, ContinualRegressor
from streamvcl._features.encoders import statistics
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.encoders.inputs import STATISTIC
from streamvcl._shared.rows import Kind, Rows


def rows(levels, y, w=1.0):
    x, y = np.array(levels, float)[:, None], np.array(y)
    w = np.broadcast_to(w, len(y)).astype(np.float32)
    return Rows(x, np.zeros(len(y), int), w, y) if y.dtype == float else Rows(x, y, w)


def counted(chunk, kept=None):
    """Its first rows are `kept`, and by default all."""
    kept = len(chunk) if kept is None else kept
    encoder = FeatureEncoder().grown(chunk.x, [Kind.CATEGORY])
    return encoder.counted(chunk, chunk[kept:], chunk[:kept]).grown(chunk.x[:1], [Kind.CATEGORY])


def read(encoder, levels, own=None):
    inputs = encoder.read(np.array(levels, float)[:, None], own)[0]
    return inputs[:, encoder.inputs.shapes == STATISTIC]


def test_a_level_gives_its_rarity_and_its_shrunken_effect():
    encoder = counted(rows([7, 7, 7, 3, 3], [1, 1, 1, 0, 0]), kept=2)
    deviation = math.sqrt(0.6 * 0.4)
    effects = (3 - 3 * 0.6) / (3 + 5), (0 - 2 * 0.6) / (2 + 5)
    expected = [
        [0.5 / math.sqrt(4), 2 * math.asinh(effects[0] / deviation)],
        [0.5 / math.sqrt(3), 2 * math.asinh(effects[1] / deviation)],
        [0.5, 0],
        [0, 0],
    ]
    assert read(encoder, [7, 3, 9, np.nan]) == pytest.approx(np.array(expected))


def test_a_number_is_summed_in_any_units():
    levels, y = np.arange(400) % 5, np.random.default_rng(0).normal(size=400)
    plain, moved = (read(counted(rows(levels, each)), range(5)) for each in (y, 1e9 + 1e3 * y))
    assert moved[:, :2] == pytest.approx(plain[:, :2], abs=1e-5)
    assert read(counted(rows(levels, 1e3 * y)), range(5)) == pytest.approx(plain, abs=1e-5)
    assert np.ptp(plain[:, 1]) > 0.1
    assert not read(counted(rows(levels, 0 * y + 0.1)), range(5))[:, 1].any()


def test_small_levels_are_told_apart_beside_a_huge_one():
    levels = np.arange(300) % 3
    small, medium, _ = read(counted(rows(levels, np.array([10, 1e3, 1e6])[levels])), range(3))
    assert medium[1] - small[1] < 0.01 < 1 < medium[2] - small[2]


def test_many_classes_take_one_input_for_each_bit():
    assert read(counted(rows(range(100), range(100))), [0]).shape == (1, 1 + 7)
    assert read(counted(rows(range(1000), range(1000))), [0]).shape == (1, 1 + 8)


def test_a_heavy_row_counts_once_and_a_light_one_by_its_weight():
    encoder = counted(rows([1, 1, 2, 2], [0, 1, 0, 0], w=[50, 1, 0.25, 1]))
    assert read(encoder, [1, 2])[:, 0] == pytest.approx(0.5 / np.sqrt([3, 2.25]))


def test_a_kept_row_is_left_out_of_its_own_inputs():
    chunk = rows([7, 7, 7, 3, 3], [1, 1, 0, 1, 0])
    own = read(counted(chunk), chunk.x[:, 0], replace(chunk, counted=chunk.counts))
    assert own[:, 0] == pytest.approx(0.5 / np.sqrt([3, 3, 3, 1, 1]))
    assert np.sign(own[:, 1]).tolist() == [-1, -1, 1, 0, 0]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "changes", [{}, {"half_life": 50}, {"method": "vcl-coreset"}, {"replay": 0}], ids=str
)
def test_no_update_sees_a_rows_target_through_its_id(estimator, changes, monkeypatch):
    """Each id has two rows. The other alone has no effect, so any effect holds the row's own."""
    seen, model = spy_on_objectives(monkeypatch), small(estimator, **changes)
    y = np.random.default_rng(0).integers(2, size=200)
    model.learn_many([{"id": f"row {i // 2}"} for i in range(200)], y)
    assert snapshot(model).encoder.summary.width == 2 + (estimator is ContinualRegressor)
    for objective in seen:
        for x in (objective.chunk.x, objective.replayed.x):
            assert np.abs(x[:, 1:]).max(initial=0) < 1e-6


def test_without_replay_a_level_of_one_row_leaves_no_target():
    for replay, with_targets in ((0, 1), (24, 100)):
        model = small(replay=replay)
        table = [{"who": f"row {i}" if i % 2 else "many"} for i in range(200)]
        model.learn_many(table, [0, 0] + [1] * 198)
        model.flush()
        levels = snapshot(model).encoder.statistics.columns[0]
        assert np.count_nonzero((levels.gone + levels.kept)[:, 1]) == with_targets


def test_neither_an_answer_nor_the_exported_module_tells_of_a_level_with_one_row():
    model, table = small(), [{"who": f"row {i}"} for i in range(200)]
    model.learn_many(table, np.arange(200) % 2)
    assert np.ptp(model.predict_proba([*table, {"who": "new"}]), axis=0).max() < 1e-6
    assert model.to_module().features.statistics[0].values.tolist() == [np.inf]


def test_the_commonest_levels_stay_in_a_bounded_table(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_LEVELS", 3)
    encoder = counted(rows([9, 1, 2, 2, 2, 3, 4, 4], np.arange(8) % 2), kept=1)
    assert encoder.statistics.columns[0].values.tolist() == [2, 4, 9]


def test_the_columns_that_have_statistics_are_bounded(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_COLUMNS", 3)
    model = small()
    model.learn_many([dict.fromkeys("abcde", "level")] * 40, np.arange(40) % 2)
    assert len(snapshot(model).encoder.statistics.columns) == 3


def test_one_tasks_targets_leave_anothers_inputs_alone():
    table, model, y = [{"colour": "ab"[i % 2]} for i in range(60)], small(), np.arange(60) % 2
    model.learn_many(table, y, task="first")
    x = snapshot(model).held.x
    before = snapshot(model).encoder.read(x)[0]
    model.learn_many(table, 1 - y, task="second")
    assert np.array_equal(snapshot(model).encoder.read(x)[0], before)


@pytest.mark.learns
@pytest.mark.parametrize(
    ("levels", "changes", "keywords"),
    [
        (500, {}, {"task": "only"}),
        (600, {"replay": 0}, {"w": np.full(7000, 0.5)}),
        (600, {"replay": 0, "chunk_size": 64}, {}),
    ],
    ids=["task", "light", "short chunks"],
)
def test_many_levels_are_learned_whatever_can_be_counted(levels, changes, keywords):
    shops = np.random.default_rng(0).integers(levels, size=8000)
    frame, model = (
        pd.DataFrame({"shop": shops}).astype("category"),
        ContinualClassifier(seed=0, **changes),
    )
    model.learn_many(frame[1000:], shops[1000:] % 2, **keywords)
    p = model.predict_proba(frame[:1000], task=keywords.get("task"))
    assert np.mean(p[model.classes_ == shops[:1000, None] % 2] > 0.75) > 0.95


@pytest.mark.learns
def test_each_of_two_hundred_levels_may_have_its_own_slope():
    rng, model = np.random.default_rng(0), ContinualClassifier(seed=0)
    shops, x = rng.integers(200, size=9000), rng.normal(size=9000)
    frame, y = pd.DataFrame({"shop": pd.Categorical(shops), "x": x}), (x > 0) ^ (shops % 2)
    model.learn_many(frame[1000:], y[1000:])
    assert accuracy(model, frame[:1000], y[:1000]) > 0.95


@pytest.mark.exhaustive
@pytest.mark.learns
def test_thousands_of_levels_are_learned_with_few_inputs():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(2000, size=14_000), rng.normal(size=2000)
    frame = pd.DataFrame({"shop": shops}).astype("category")
    classifier, regressor = ContinualClassifier(seed=0), ContinualRegressor((16,), seed=0)
    classifier.learn_many(frame[1000:], effects[shops[1000:]] > 0)
    regressor.learn_many(frame[1000:], effects[shops[1000:]])
    assert accuracy(classifier, frame[:1000], effects[shops[:1000]] > 0) > 0.97
    assert rmse(regressor, frame[:1000], effects[shops[:1000]]) < 0.25
    assert snapshot(classifier).encoder.summary.width <= 256 + 2


@pytest.mark.learns
def test_sparse_rows_have_statistics_too():
    rng = np.random.default_rng(0)
    shops, words = rng.integers(500, size=4000), rng.integers(3000, size=4000)
    table = [{"shop": f"s{s}", f"word {w}": 1} for s, w in zip(shops, words, strict=True)]
    model = ContinualClassifier((16,), seed=0)
    model.learn_many(table[500:], shops[500:] % 2)
    assert snapshot(model).layout[0].is_sparse
    assert accuracy(model, table[:500], shops[:500] % 2) > 0.95


@pytest.mark.parametrize("learns_zeros", [False, True])
def test_a_count_may_be_learned_with_or_without_its_zeros_and_asked_the_other_way(learns_zeros):
    counts, model = np.random.default_rng(0).poisson(1, 300).tolist(), small()
    forms = [{"a": 1} | ({"n": n} if n else {}) for n in counts], [{"a": 1, "n": n} for n in counts]
    model.learn_many(forms[learns_zeros], np.array(counts) % 2)
    assert snapshot(model).encoder.statistics.columns
    assert model.predict_proba(forms[0]) == pytest.approx(model.predict_proba(forms[1]), abs=1e-6)


def test_an_outlier_does_not_drown_the_other_targets():
    levels, y = np.arange(100) % 2, 1.0 * (np.arange(100) % 2)
    clean, y[1] = read(counted(rows(levels, y)), [0, 1]), 1e30
    assert read(counted(rows(levels, y)), [0, 1]) == pytest.approx(clean)


def test_indicators_stay_few_when_the_statistics_start_again():
    first = rows(np.arange(20) % 2, np.arange(20) % 2)
    encoder = (
        counted(first).discounted(0.0).grown(np.arange(9000.0)[:, None] % 900, [Kind.CATEGORY])
    )
    assert encoder.summary.width <= 256 + 2
