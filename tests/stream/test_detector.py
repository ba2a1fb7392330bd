"""The drift detector and its errors, on cases worked out on paper."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from streamvcl._shared import forecasts
from streamvcl._shared.predictive import CategoricalPredictive, RealPredictive
from streamvcl._shared.rows import Rows
from streamvcl._stream.drift.contradiction import are_deserted, contradictions
from streamvcl._stream.drift.detector import (
    THRESHOLD,
    DriftDetector,
    Moments,
    cusum,
    inputs_are_new,
    log_ratios,
)
from streamvcl._stream.drift.errors import Errors

TENTH_WRONG = Moments(rows=998, errors=99)  # a rate of 0.1, with Laplace's two rows


def observed(detector, wrong, weight=1.0):
    x = np.zeros((len(wrong), 1), "f")
    return detector.observe(x, np.full(len(wrong), weight), np.array(wrong, bool))


def moments(x):
    return Moments().plus(x.astype("f"), np.ones(len(x)), np.zeros(len(x), bool), math.inf)


def labelled(x, labels, numbers=None):
    x = np.array(x, "f").reshape(len(labels), -1)
    return Rows(x, np.array(labels), np.ones(len(labels), "f"), numbers)


def test_a_cusum_is_pages_recursion():
    assert cusum(1.0, np.array([2.0, -5, 1, 1, -1, 3])).tolist() == [3, 0, 1, 2, 1, 4]


def test_a_row_is_worth_its_log_likelihood_ratio():
    ratios = log_ratios(np.array([True, False]), 0.2, 0.1)
    assert ratios == pytest.approx([math.log(2), math.log(0.8 / 0.9)])


def test_moments_are_weighted_sums_that_fade():
    x, w, wrong = np.array([[1], [2], [3]], "f"), np.array([1, 0.5, 1]), np.array([0, 1, 1], bool)
    once = Moments().plus(x, w, wrong, life=math.inf)
    assert (once.rows, once.errors, once.repeats) == (2.5, 1.5, 1)
    assert once.features[:, 0].tolist() == [5, 12]
    assert once.plus(x, w, wrong, life=2.5).rows == pytest.approx(2.5 / math.e + 2.5)


def test_the_alarm_goes_off_at_the_error_that_passes_the_threshold():
    detector = DriftDetector(TENTH_WRONG)
    assert (TENTH_WRONG.error_rate, TENTH_WRONG.raised_rate) == pytest.approx((0.1, 0.163))
    needed = math.ceil(THRESHOLD / math.log(1.63))
    quiet = observed(detector, [0] * 7 + [1] * (needed - 1))
    assert quiet.level == pytest.approx((needed - 1) * math.log(1.63))
    assert quiet.usual is TENTH_WRONG  # rows under suspicion do not become the usual ones
    assert observed(detector, [0] * 7 + [1] * needed) == 7
    assert observed(quiet, [1]) == 1 - needed  # the rise began among the earlier rows


@pytest.mark.parametrize(("right", "onset"), [(1, 3), (2, 6)])
def test_the_rise_begins_where_errors_come_to_pass_a_third_of_the_way_to_all(right, onset):
    """That is a rate of 0.4, which one error in two rows passes, and one in three does not."""
    wrong = [0] * 3 + [1] + [0] * right + [1] * 40
    assert observed(DriftDetector(TENTH_WRONG), wrong) == onset


def test_half_the_weight_takes_twice_the_errors():
    needed = math.ceil(2 * THRESHOLD / math.log(1.63))
    assert isinstance(observed(DriftDetector(TENTH_WRONG), [1] * (needed - 1), 0.5), DriftDetector)
    assert observed(DriftDetector(TENTH_WRONG), [1] * needed, 0.5) == 0


def test_the_first_rows_raise_no_alarm():
    assert observed(DriftDetector(Moments(rows=50)), [1] * 100).level == 0


def test_errors_in_runs_are_less_evidence():
    """By the effective size of a sample whose neighbours have a correlation of a half."""
    assert TENTH_WRONG._replace(repeats=10).independence == pytest.approx(1)
    assert TENTH_WRONG._replace(repeats=55).independence == pytest.approx(1 / 3)


@pytest.mark.parametrize(("shift", "are_new"), [(0, False), (0.4, False), (0.6, True)])
def test_inputs_are_new_once_a_mean_moves_by_half_a_deviation(shift, are_new):
    x = np.tile([[-0.1], [0.1]], (50, 1))
    assert inputs_are_new(moments(x), moments(x + 0.1 * shift)) == are_new


def answering(predictive):
    return SimpleNamespace(
        plug_in=lambda *_: predictive, likelihood=SimpleNamespace(tolerance=lambda _: 0.5)
    )


def test_errors_are_measured_at_the_recent_shares_of_the_labels():
    snapshot = answering(CategoricalPredictive(np.log([[[0.7, 0.3]]])))
    row, totals = labelled([0], [1]), np.array([900.0, 100])
    assert Errors.of(snapshot, row, np.array([45.0, 5]), totals).wrong
    assert not Errors.of(snapshot, row, np.array([25.0, 25]), totals).wrong
    assert not Errors.of(snapshot, row, np.array([0.0, 50])).wrong


def test_errors_on_sorted_numbers_say_nothing_and_those_on_a_series_do():
    rising = labelled(np.zeros(100), [0] * 100, np.linspace(0, 1, 100))

    def randomness(means):
        snapshot = answering(RealPredictive(forecasts.of(means, 1, 0)[..., None]))
        return Errors.of(snapshot, rising, np.ones(1)).randomness(rising)

    assert randomness(np.arange(100) % 2) < 0.001
    assert randomness(rising.numbers + 5) == pytest.approx(1)


def test_only_a_row_among_kept_ones_can_contradict_them():
    past, encoder = labelled([0, 1, 5, 6], [0, 0, 1, 0]), SimpleNamespace(positions=lambda x: x)
    cases = {(0.1, 1): 1, (0.1, 0): 0, (-7, 1): 0, (5.1, 0): 0, (5.1, 1): -1}  # 5 and 6 are noisy
    for (x, label), sign in cases.items():
        assert contradictions(labelled([x], [label]), past, 0.5, encoder) == [sign]


def test_kept_rows_are_deserted_where_no_new_row_falls():
    side = np.arange(200) % 2
    kept, none_absent = np.c_[np.ones(200), side], np.zeros(200, bool)
    assert np.array_equal(are_deserted(kept, np.array([100.0, 100]), none_absent), side == 0)
    assert not are_deserted(kept, np.array([100.0, 50]), none_absent).any()
