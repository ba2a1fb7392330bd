"""The per-row arithmetic of short-term evidence, compiled. `short_term` says what it is for."""

import math
from typing import NamedTuple

import numpy as np

from streamvcl._shared.compiled import compiled

# Each class's scores.
SCORES = 7
NETWORK, LAST_LABEL, FAST_VOTE, SLOW_VOTE, NEAREST_VOTE, FILTERS = range(6)
FAST_FADING, SLOW_FADING = 0.7, 0.98
RAREST = 0.02

# The two filters: one on the label, and one on what the network misses of it.
LIVES = (3000.0, 100.0)
VARIANCES = (30.0, 1.0)
HEAVIEST = 16.0
MOMENTS_LIFE = 1000.0
WIDEST_Z = 5.0

# A row's cues of how it relates to the newest rows. One for each column follows them.
CUES = 12
BIAS, SPREAD, TO_LAST, TO_LAST_8, TO_ANY, TO_OLDER, IS_NEARER, OPINION, NOVELTY = range(9)
UNCHANGED = 0.01  # a squared change in a column that is small, in its variances


class Recent(NamedTuple):
    """What the newest rows have left. The kernel writes to it in place."""

    x: np.ndarray  # a ring of rows, with their labels and weights
    y: np.ndarray
    w: np.ndarray
    counts: np.ndarray  # of the rows put in the ring, and of those that the filters have seen
    older: np.ndarray  # a sample of the whole stream, to compare with
    moments: np.ndarray  # each column's running mean and variance
    weights: np.ndarray  # W of each filter, classes by features
    covariances: np.ndarray  # P of each filter


@compiled
def sweep(
    recent: Recent,
    x: np.ndarray,
    hidden: np.ndarray,
    logits: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores and cues. If there are labels, it learns each row after scoring it."""
    scores = np.zeros((len(x), SCORES, logits.shape[1]))
    cues = np.zeros((len(x), CUES + recent.moments.shape[1]))
    f, Pf = np.ones(recent.weights.shape[2]), np.ones(recent.weights.shape[2])
    p = np.ones(logits.shape[1])
    for i in range(len(x)):
        log_total = _softmax(logits[i], p)
        for c in range(len(p)):
            scores[i, NETWORK, c] = logits[i, c] - log_total
        _vote(recent, x[i], p, scores[i], cues[i])
        _features(recent.moments, x[i], hidden[i], f)
        for which in range(2):
            W, P, output = recent.weights[which], recent.covariances[which], scores[i, FILTERS + which]
            _product(W, f, output)
            variance = _product(P, f, Pf)
            cues[i, NOVELTY + which] = math.log(variance)
            if len(y):
                gain = 1 / (1 / min(w[i], HEAVIEST) + variance)
                r = math.exp(-1 / LIVES[which])
                for c in range(len(W)):
                    target = (c == y[i]) - which * p[c]
                    _shrink(W[c], gain * (target - output[c]), Pf, r)
                for j in range(len(P)):
                    _shrink(P[j], -gain * Pf[j], Pf, r * r)
                    P[j, j] += (1 - r * r) * VARIANCES[which] / len(P)
        if len(y):
            _remember(recent, x[i], y[i], w[i])
    return scores, cues


@compiled
def blend(
    logits: np.ndarray, scores: np.ndarray, cues: np.ndarray, mixes: np.ndarray, gate: np.ndarray
) -> None:
    """Turn each sampled network's `logits` into log sum_kinds p(kind) softmax(its mix . scores)."""
    samples, rows, classes = logits.shape
    odds, shares = np.ones(len(mixes)), np.ones(len(mixes))
    rest, mixed, p = np.ones(classes), np.ones(classes), np.ones(classes)
    for i in range(rows):
        total = np.zeros((samples, classes))
        _product(gate, cues[i], odds)
        _softmax(odds, shares)
        for kind in range(len(mixes)):
            for c in range(classes):
                rest[c] = 0
                for score in range(NETWORK + 1, SCORES):
                    rest[c] += mixes[kind, score] * scores[i, score, c]
            for s in range(samples):
                for c in range(classes):
                    mixed[c] = mixes[kind, NETWORK] * logits[s, i, c] + rest[c]
                _softmax(mixed, p)
                _shrink(total[s], shares[kind], p, 1.0)
        for s in range(samples):
            for c in range(classes):
                logits[s, i, c] = math.log(total[s, c] + 1e-300)


@compiled
def _vote(
    recent: Recent, x: np.ndarray, p: np.ndarray, scores: np.ndarray, cues: np.ndarray
) -> None:
    """The four votes, and the cues that come from the same distances."""
    room, count = len(recent.y), min(recent.counts[0], len(recent.y))
    newest, fast, slow = (recent.counts[0] - 1) % room, 1.0, 1.0
    total, least, least_of_8, last = 0.0, math.inf, math.inf, math.inf
    for age in range(count):
        at = newest - age  # negative indices close the ring
        label, weight, square = recent.y[at], recent.w[at], _square(x, recent.x[at])
        scores[FAST_VOTE, label] += weight * fast
        scores[SLOW_VOTE, label] += weight * slow
        scores[NEAREST_VOTE, label] += weight / (square * square * square)
        fast, slow = fast * FAST_FADING, slow * SLOW_FADING
        total, least = total + square, min(least, square)
        least_of_8, last = least if age < 8 else least_of_8, last if age else square

    cues[BIAS] = 1
    if not count:
        return
    scores[LAST_LABEL, recent.y[newest]] = 1
    for vote in range(FAST_VOTE, NEAREST_VOTE + 1):
        votes = 1e-300
        for c in range(len(p)):
            votes += scores[vote, c]
        for c in range(len(p)):
            scores[vote, c] /= votes
    opinion = 1e-3
    for c in range(len(p)):
        opinion += p[c] * scores[SLOW_VOTE, c]
        scores[SLOW_VOTE, c] = math.log(scores[SLOW_VOTE, c] + RAREST)  # a prior, so a logarithm
    cues[OPINION] = math.log(opinion)

    mean = total / count
    cues[SPREAD], cues[TO_ANY] = math.log(mean), math.log(least / mean)
    cues[TO_LAST], cues[TO_LAST_8] = math.log(last / mean), math.log(least_of_8 / mean)
    if len(recent.older):
        older = math.inf
        for at in range(len(recent.older)):
            older = min(older, _square(x, recent.older[at]))
        cues[TO_OLDER] = math.log(older / mean)
        cues[IS_NEARER] = math.tanh(2 * math.log(older / least))
    for j in range(recent.moments.shape[1]):
        change = (x[j] - recent.x[newest, j]) ** 2 / (recent.moments[1, j] + 1e-12)
        cues[CUES + j] = 0.1 * math.log((change + UNCHANGED) / (change + 1))


@compiled
def _features(moments: np.ndarray, x: np.ndarray, hidden: np.ndarray, f: np.ndarray) -> None:
    """f = [1, the last hidden layer, the columns' z-scores]"""
    for j in range(len(hidden)):
        f[1 + j] = hidden[j]
    for j in range(moments.shape[1]):
        z = (x[j] - moments[0, j]) / math.sqrt(moments[1, j]) if moments[1, j] > 1e-12 else 0.0
        f[1 + len(hidden) + j] = min(max(z, -WIDEST_Z), WIDEST_Z)


@compiled
def _remember(recent: Recent, x: np.ndarray, label: int, weight: float) -> None:
    at = recent.counts[0] % len(recent.y)
    recent.y[at], recent.w[at] = label, weight
    for j in range(len(x)):
        recent.x[at, j] = x[j]
    recent.counts[0] += 1
    recent.counts[1] += 1
    rate, moments = 1 / min(recent.counts[1], MOMENTS_LIFE), recent.moments
    for j in range(moments.shape[1]):
        offset = x[j] - moments[0, j]
        moments[0, j] += rate * offset
        moments[1, j] = (1 - rate) * (moments[1, j] + rate * offset * offset)


@compiled
def _square(a: np.ndarray, b: np.ndarray) -> float:
    """The squared distance, kept from zero."""
    total = np.float32(0)
    for j in range(len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return float(total) + 1e-4


@compiled
def _product(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> float:
    """out = matrix vector. Returns vector . out, if the matrix is square."""
    form = 0.0
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        out[i] = total
        form += total * vector[min(i, len(vector) - 1)]
    return form


@compiled
def _shrink(row: np.ndarray, times: float, vector: np.ndarray, r: float) -> None:
    """row <- r (row + times vector)"""
    for j in range(len(row)):
        row[j] = r * (row[j] + times * vector[j])


@compiled
def _softmax(logits: np.ndarray, out: np.ndarray) -> float:
    """Returns the log of the sum of exponentials."""
    top, total = -math.inf, 0.0
    for logit in logits:
        top = max(top, logit)
    for c in range(len(logits)):
        out[c] = math.exp(logits[c] - top)
        total += out[c]
    for c in range(len(logits)):
        out[c] /= total
    return top + math.log(total)
