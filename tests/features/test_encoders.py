"""What each kind of column becomes, on cases worked out on paper."""

import math
from datetime import datetime

import numpy as np
import pytest

from streamvcl._features.cells import seconds
from streamvcl._features.encoders import sketch
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.encoders.inputs import GAP, LEVEL, PLAIN, SOFT, STATISTIC, TENT
from streamvcl._features.encoders.knots import QuantileSketch
from streamvcl._features.encoders.sketch import FrequencySketch
from streamvcl._shared.rows import Kind


def column(values):
    return np.array(values, float)[:, None]


def grown(kind, *chunks):
    encoder = FeatureEncoder()
    for values in chunks:
        encoder = encoder.grown(column(values), [kind])
    return encoder


def inputs(encoder, values):
    """Without the target statistics."""
    return encoder.read(column(values))[0][:, encoder.inputs.shapes != STATISTIC]


def test_a_level_gets_an_indicator_when_it_comes_a_third_time():
    first = grown(Kind.CATEGORY, [7, 7, 7, 3, 3])
    assert inputs(first, [7, 3, np.nan]).tolist() == [[1], [0], [0]]
    later = grown(Kind.CATEGORY, [7, 7, 7, 3, 3], [3, 7, 7, 9])
    assert inputs(later, [7, 3, 9]).tolist() == [[1, 0], [0, 1], [0, 0]]


def test_an_id_gets_no_indicator():
    assert LEVEL not in grown(Kind.CATEGORY, range(500), range(500, 1000)).inputs.shapes


def test_counts_fade_and_the_price_rises_with_the_inputs_given():
    counted = FrequencySketch().plus(np.zeros(7, int), np.array([1, 1, 1, 1, 2, 2, 3.0]), rows=7)
    assert counted.plus(np.zeros(0, int), 0, sketch.HALF_LIFE).counts.tolist() == [2, 1, 0.5]
    for given, levels in ((0, [1, 2]), (sketch.DOUBLING, [1]), (2 * sketch.DOUBLING, [])):
        rest, earned = counted.admitted(1.5, counted.slots, np.array([given]))
        assert earned.levels.tolist() == levels
        assert rest.levels.tolist() == [1, 2, 3][len(levels) :]


def test_the_sketch_keeps_its_most_frequent_candidates(monkeypatch):
    monkeypatch.setattr(sketch, "MOST_CANDIDATES", 2)
    counted = FrequencySketch().plus(np.zeros(6, int), np.array([1, 2, 2, 3, 3, 3.0]), rows=6)
    assert counted.admitted(100, counted.slots, np.zeros(1))[0].levels.tolist() == [2, 3]


def test_a_time_becomes_cycles_a_weekday_and_its_place_in_time():
    thursday, friday = (seconds(datetime(1970, 1, day, 6)) for day in (1, 2))
    first, second = inputs(grown(Kind.TIME, [thursday], [friday]), [thursday, friday])
    cosines, sines, weekdays = first[:21].reshape(3, 7)
    assert cosines[:4] == pytest.approx([0, -1, 0, 1], abs=1e-6)  # a quarter of the day
    assert sines[:4] == pytest.approx([1, 0, -1, 0], abs=1e-6)
    assert sines[4] == pytest.approx(math.sin(2 * math.pi / 4 / 365.2425) / 2, abs=1e-6)
    assert np.array_equal([weekdays, second[14:21]], np.eye(7)[:2])
    assert [first[21], second[21]] == pytest.approx([0, 1 / 365.2425 / 10])


def test_a_number_is_standardised_and_grows_as_a_logarithm_far_away():
    encoder = grown(Kind.NUMBER, [900, 1100] * 8)
    assert encoder.inputs.shapes.tolist() == [SOFT]
    expected = [2 * math.asinh(z / 2) for z in (0, 1, -1, 1000)]
    assert inputs(encoder, [1000, 1100, 900, 101_000])[:, 0] == pytest.approx(expected)


def test_the_sketch_follows_the_quantiles_of_many_small_chunks():
    values, quantiles = np.random.default_rng(0).random(20_000), QuantileSketch()
    for chunk in np.split(values, 1000):
        quantiles = quantiles.plus(chunk)
    assert quantiles.points == pytest.approx(np.linspace(0, 1, 256), abs=0.06)


def test_knots_lie_evenly_among_a_columns_ranks():
    values = np.exp(2 * np.random.default_rng(0).normal(size=4000))
    knots = grown(Kind.NUMBER, *np.split(values, 4)).inputs.centres
    ranks = np.mean(values[:, None] < np.sort(knots), 0)
    assert np.diff(ranks).min() > 0.4 / 16
    assert np.diff(np.r_[0, ranks, 1]).max() < 1.3 / 16


def test_the_tents_span_every_piecewise_linear_function_as_a_brownian_motion():
    rng = np.random.default_rng(0)
    encoder = grown(Kind.NUMBER, *rng.random((4, 1000)))
    knots, grid = np.sort(encoder.inputs.centres), np.linspace(-1, 2, 300)
    tents = inputs(encoder, grid)[:, encoder.inputs.shapes == TENT]
    basis, wanted = np.c_[np.ones(300), tents], np.interp(grid, knots, rng.normal(size=len(knots)))
    assert basis @ np.linalg.lstsq(basis, wanted)[0] == pytest.approx(wanted, abs=1e-4)
    steps = np.diff(inputs(encoder, knots)[:, 1:], axis=0)
    assert steps @ steps.T == pytest.approx(np.diag(2 * np.diff(knots)), abs=0.03)


def test_knots_are_appended_where_a_column_moves_and_change_no_input():
    first, second = np.split(np.random.default_rng(0).random((8, 1000)), 2)
    before, after = grown(Kind.NUMBER, *first), grown(Kind.NUMBER, *first, *(5 + second))
    grid, width = np.linspace(-1, 7, 50), before.summary.width
    assert np.array_equal(inputs(after, grid)[:, :width], inputs(before, grid))
    assert np.sum(after.inputs.centres > 5) > 4


def test_a_clock_and_a_flag_get_no_knots():
    assert grown(Kind.NUMBER, *np.arange(4000).reshape(8, -1)).summary.width == 1
    assert grown(Kind.NUMBER, *np.arange(4000).reshape(8, -1) % 2).summary.width == 1


def test_a_number_gets_statistics_if_its_values_recur():
    values = np.random.default_rng(0).normal(size=(2, 500))
    assert STATISTIC in grown(Kind.NUMBER, *values.round(1)).inputs.shapes
    assert STATISTIC not in grown(Kind.NUMBER, *values).inputs.shapes


def test_many_features_of_one_size_share_a_power_of_two():
    pixels = np.random.default_rng(0).integers(1, 200, (100, 64)).astype(float)
    encoder = FeatureEncoder().grown(pixels, [Kind.NUMBER] * 64)
    assert (encoder.inputs.shapes == PLAIN).all()
    assert np.array_equal(encoder.read(pixels)[0], pixels / 128)


def test_a_column_gets_an_indicator_once_it_has_been_missing():
    assert inputs(grown(Kind.NUMBER, [1, 3]), [np.nan]).tolist() == [[0]]
    encoder = grown(Kind.NUMBER, [1, 3], [1, np.nan, 3])
    assert encoder.inputs.shapes.tolist() == [SOFT, GAP]
    assert inputs(encoder, [np.nan, 2]).tolist() == [[0, 1], [0, 0]]


def test_each_input_belongs_to_one_column_and_keeps_its_place():
    x, kinds = np.c_[np.arange(80) % 2, np.arange(80) % 2 + 5.0], [Kind.CATEGORY, Kind.NUMBER]
    first = FeatureEncoder().grown(x, kinds)
    later = first.grown(np.add(x, [1, 0]), kinds)
    assert later.inputs.slots.tolist() == [1, 0, 0, 0, 0]
    assert later.inputs.shapes.tolist() == [SOFT, LEVEL, LEVEL, STATISTIC, LEVEL]
    assert np.array_equal(later.read(x)[0][:, :4], first.read(x)[0])
