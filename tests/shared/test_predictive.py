"""The two predictive distributions, on cases worked out on paper."""

import math

import numpy as np
import pytest

from streamvcl._shared import forecasts
from streamvcl._shared.predictive import CategoricalPredictive, Doubt, RealPredictive
from streamvcl._shared.rows import Rows

LOG_2 = math.log(2)
KNOWN = Doubt(1.0, np.zeros(1))
# Two networks are sure of different labels for the first row, and unsure of the second.
TWO_NETWORKS = CategoricalPredictive(np.array([[[0, -np.inf], [0, 0]], [[-np.inf, 0], [0, 0]]]))


def rows(labels, numbers=None):
    return Rows(np.zeros((len(labels), 0)), np.array(labels), np.ones(len(labels)), numbers)


def test_networks_that_disagree_are_epistemic_and_those_that_are_unsure_aleatoric():
    assert TWO_NETWORKS.mean().tolist() == [[0.5, 0.5]] * 2
    assert TWO_NETWORKS.uncertainty(KNOWN) == pytest.approx(
        LOG_2 * np.array([[1, 0, 1], [1, 1, 0]])
    )


def test_a_linear_models_variance_splits_the_entropy():
    probes = np.array([[1 / 3] * 3, [0] * 3])
    parts = CategoricalPredictive(np.zeros((1, 2, 2)), probes).uncertainty(KNOWN)
    assert parts == pytest.approx(LOG_2 * np.array([[1, 0.75, 0.25], [1, 1, 0]]))


def test_of_an_unknown_task_all_is_epistemic():
    parts = CategoricalPredictive.blank(2, 2).uncertainty(Doubt(1.0, np.array([1, 0])))
    assert parts == pytest.approx(LOG_2 * np.array([[1, 0, 1], [1, 1, 0]]))


def test_a_model_that_has_met_one_label_knows_nothing():
    for logits in ([0.0], [0.0, -np.inf]):
        parts = CategoricalPredictive(np.array([[logits]])).uncertainty(KNOWN)
        assert parts == pytest.approx(LOG_2 * np.array([[1, 0, 1]]))


def test_a_labels_error_and_surprise():
    answer, given = CategoricalPredictive(np.log([[[0.8, 0.2]] * 2])), rows([0, 1])
    assert answer.errors(given).tolist() == [0, 1]
    assert answer.errors(given, np.log([1, 5])).tolist() == [1, 0]
    assert answer.surprises(given) == pytest.approx(math.log(4) * np.array([-0.2, 0.8]))


def test_a_numbers_interval_error_and_surprise():
    answer = RealPredictive.of([forecasts.of(np.array([10.0]), 9, 16)], np.zeros((1, 1, 1)), 1)
    assert answer.uncertainty(KNOWN).tolist() == [[25, 9, 16]]
    assert answer.uncertainty(Doubt(1 / 16, np.array([0.5]))).tolist() == [[50, 22.5, 27.5]]
    for coverage, score in ((0.5, 0.6745), (0.9, 1.6449), (0.999, 3.2905)):
        assert answer.interval(coverage, KNOWN)[0] == pytest.approx(
            [10 - 5 * score, 10 + 5 * score], 1e-3
        )
    given = rows([0], np.array([4.0]))
    assert (answer.errors(given), answer.surprises(given)) == (6, 1.5)


def test_nothing_is_known_of_a_blank_number():
    assert RealPredictive.blank(1, 1).interval(0.9, KNOWN).tolist() == [[-np.inf, np.inf]]
