"""The short-term adapter's parts, against their equations and cases worked out on paper."""

import math

import numpy as np
import pytest
from scipy.special import softmax

from streamvcl._stream.adapter import loops, number_loops
from streamvcl._stream.adapter.classes import OnlineLogistic


def fresh(room, classes, d):
    ring = np.zeros((1, room), "f"), np.zeros(room, np.int64), np.zeros(room, "f")
    P = np.array([variance / d * np.eye(d) for variance in loops.VARIANCES], "f")
    W = np.zeros((2, classes, d), "f")
    return loops.Recent(*ring, np.zeros(2, np.int64), np.zeros((2, 0)), W, P)


def last_scores(x, labels, room=4):
    """Of the last of `x`, after the others have come with these labels."""
    x, rows = np.array(x, "f")[:, None], len(x)
    given = x, np.zeros((rows, 0), "f"), np.zeros((rows, 2), "f"), np.array(labels)
    weights = np.ones(len(labels), "f")
    return loops.describe(tuple(fresh(room, 2, 1)), *given, weights, loops.NO_NUMBERS)[-1]


def test_the_filters_follow_their_equations():
    rng, rows, classes, d = np.random.default_rng(0), 60, 3, 6
    hidden, logits = (rng.normal(size=(rows, n)).astype("f") for n in (d - 1, classes))
    y, w = rng.integers(classes, size=rows), rng.choice([0.5, 1, 3], rows).astype("f")
    recent = fresh(4, classes, d)
    W, P = recent.weights.astype(float), recent.covariances.astype(float)
    loops.follow(tuple(recent), np.zeros((rows, 1), "f"), hidden, logits, y, w, loops.NO_NUMBERS)

    for f, u, p, weight in zip(
        np.c_[np.ones(rows), hidden], np.eye(classes)[y], softmax(logits, 1), w, strict=True
    ):
        for i, target in enumerate([u, u - p]):
            k, r = P[i] @ f / (1 / weight + f @ P[i] @ f), np.exp(-1 / loops.LIVES[i])
            W[i] = r * (W[i] + np.outer(target - W[i] @ f, k))
            P[i] = r**2 * (P[i] - np.outer(k, f @ P[i]))
            P[i] += (1 - r**2) * loops.VARIANCES[i] / d * np.eye(d)
    assert recent.weights == pytest.approx(W, abs=1e-4)
    assert recent.covariances == pytest.approx(P, abs=1e-4)


def test_the_recent_label_features():
    scores = last_scores([1, 2, 0], [0, 1])
    fast, slow = (np.array([r, 1]) / (r + 1) for r in (loops.FAST_FADING, loops.SLOW_FADING))
    assert scores[loops.LAST_LABEL].tolist() == [0, 1]
    assert scores[loops.FAST_AVERAGE] == pytest.approx(fast)
    assert scores[loops.SLOW_AVERAGE] == pytest.approx(np.log(slow + loops.RAREST))
    assert scores[loops.NEAR_AVERAGE] == pytest.approx([64 / 65, 1 / 65], rel=1e-3)


def test_a_row_that_has_left_the_ring_counts_no_more():
    assert last_scores([0, 1, 1, 0], [0, 1, 1], room=2)[loops.NEAR_AVERAGE].tolist() == [0, 1]


def test_the_running_moments_are_those_of_the_rows():
    x = np.array([[1], [2], [6]], "f")
    recent = fresh(4, 2, 1)._replace(moments=np.zeros((2, 1)))
    given = x, np.zeros((3, 0), "f"), np.zeros((3, 2), "f"), np.zeros(3, int), np.ones(3, "f")
    loops.follow(tuple(recent), *given, loops.NO_NUMBERS)
    assert recent.moments[:, 0] == pytest.approx([x.mean(), x.var()])


def test_stacking_weights_for_classes_find_those_that_made_the_labels():
    rng, true, logistic = (
        np.random.default_rng(0),
        np.array([1.5, 0, -1]),
        OnlineLogistic(np.zeros(3)),
    )
    for _ in range(100):
        scores = rng.normal(size=(100, 3, 4))
        chosen = (true @ scores + rng.gumbel(size=(100, 4))).argmax(1)
        logistic = logistic.fitted(scores, chosen, np.ones(100), smoothing=0)
    assert logistic.weights == pytest.approx(true, abs=0.1)


def test_stacking_weights_for_numbers_find_those_that_made_the_targets():
    rng, true, weights = np.random.default_rng(0), np.array([0.5, 0, -0.2]), np.zeros(3)
    scores, sizes = rng.normal(size=(3000, 3)), np.ones(3)
    targets = scores @ true + rng.normal(0, 0.1, 3000)
    state = weights, number_loops.STACKING_VARIANCE * np.eye(3), sizes, np.zeros(1)
    stacked, _ = number_loops.stacking(*state, scores, targets, np.ones(3000, "f"), 0.0)
    assert stacked[0] == 0  # a row is answered before it is learned
    assert weights == pytest.approx(true, abs=0.02)
    assert sizes[number_loops.STEADY] == pytest.approx(0.1 * math.sqrt(2 / math.pi), rel=0.2)


def mean_residuals(residuals):
    outputs = np.arange(len(residuals), dtype=float)
    given = np.zeros(number_loops.AVERAGES), outputs, outputs + residuals
    return number_loops.trace(*given, 0.0)[0][1:, number_loops.SLOW]


def test_the_first_residuals_are_averaged_evenly():
    assert mean_residuals([1, 2, 0, 3]) == pytest.approx([1, 1.5, 1, 1.5])


def test_one_outlier_is_clipped_and_a_jump_is_followed():
    calm = [0.1, -0.1] * 50
    assert abs(mean_residuals([*calm, 1000, 0, 0])[-1]) < 0.05
    assert mean_residuals([*calm, *[1000] * 10])[-1] > 800
