"""The per-row arithmetic that only numbers need, compiled. It works in the network's units.

Each function scores rows in turn, and follows the first, which have targets, in its state.
"""

import math

import numpy as np

from streamvcl._shared.compiled import compiled

# The trail of the network's residuals, and the LEVEL of the targets themselves.
TRAIL = 8
LAST, BEFORE_LAST, FAST, SLOW, LEVEL, SPREAD, SURPRISES, ROWS = range(TRAIL)
FAST_RATE, SLOW_RATE = 0.3, 0.02
LEASH = 8.0  # spreads

# The size of the mix's errors, averaged at three rates.
RATES = (0.15, 0.02, 0.003)
USUAL = 1
SLACK = 3.0  # a slower average is pulled along once it is this many times off
MIX_LIFE = 3000.0
MIX_VARIANCE = 0.05
SMALLEST = 1e-6

COVERAGE, WIDENING_RATE, WIDENING_KEPT = 0.9, 0.12, 0.999


@compiled
def trace(
    trail: np.ndarray, outputs: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The trail before each row and after the last, and the targets less their level.

    A wild target is drawn in. Each surprise in a row lengthens the leash tenfold, so a real jump
    is soon followed.
    """
    trails, tame = np.empty((len(outputs) + 1, TRAIL)), np.empty(len(targets))
    for i in range(len(outputs)):
        for j in range(TRAIL):
            trails[i, j] = trail[j]
        if i >= len(targets):
            continue
        leash = LEASH * (trail[SPREAD] + 1 / (1 + trail[ROWS]) ** 2) * 10 ** trail[SURPRISES]
        surprise = targets[i] - outputs[i] - trail[FAST]
        trail[SURPRISES] = trail[SURPRISES] + 1 if abs(surprise) > leash else 0
        surprise = min(max(surprise, -leash), leash)
        residual = trail[FAST] + surprise
        trail[ROWS] = 1 if trail[SURPRISES] > 2 else trail[ROWS] + 1  # then the averages restart
        trail[BEFORE_LAST], trail[LAST] = trail[LAST], residual
        tame[i], rate = outputs[i] + residual, max(SLOW_RATE, 1 / trail[ROWS])
        trail[FAST] += max(FAST_RATE, rate) * surprise
        trail[SLOW] += rate * (residual - trail[SLOW])
        trail[LEVEL] += rate * (tame[i] - trail[LEVEL])
        trail[SPREAD] += rate * (abs(surprise) - trail[SPREAD])
        tame[i] -= trail[LEVEL]
    for j in range(TRAIL):
        trails[-1, j] = trail[j]
    return trails, tame


@compiled
def mix(
    weights: np.ndarray,
    P: np.ndarray,
    sizes: np.ndarray,
    followed: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    w: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weights . scores, and the `sizes` before it.

    It is recursive least squares that forgets, with the errors' size as the noise's deviation.
    """
    d, Ps = len(weights), np.empty(len(weights))
    mixed, before = np.zeros(len(scores)), np.empty((len(scores), len(sizes)))
    for i in range(len(scores)):
        for j in range(d):
            mixed[i] += weights[j] * scores[i, j]
        for j in range(len(sizes)):
            before[i, j] = sizes[j]
        if i >= len(targets):
            continue
        error = targets[i] - mixed[i]
        variance, spread = (sizes[USUAL] ** 2 + error**2 / 16) / min(w[i], 1), 0.0
        for j in range(d):
            Ps[j] = 0
            for m in range(d):
                Ps[j] += P[j, m] * scores[i, m]
            spread += P[j, j]
        uncertain = 0.0
        for j in range(d):
            uncertain += scores[i, j] * Ps[j]
        variance += 1.001 * abs(uncertain)  # a little more keeps P positive in spite of rounding
        growth = math.exp(1 / MIX_LIFE) if spread < d * MIX_VARIANCE else 1.0
        for j in range(d):
            weights[j] += Ps[j] * error / variance
            for m in range(j + 1):
                P[j, m] = P[m, j] = growth * (P[j, m] - Ps[j] * Ps[m] / variance)
        followed[0] += 1
        for j in range(len(sizes)):
            sizes[j] += max(RATES[j], 2 / (3 + followed[0])) * (
                max(abs(error), SMALLEST) - sizes[j]
            )
            if j:
                sizes[j] = min(max(sizes[j], sizes[j - 1] / SLACK), sizes[j - 1] * SLACK)
    return mixed, before


@compiled
def widen(log_factor: np.ndarray, needed: np.ndarray, rows: int) -> np.ndarray:
    """The factor on each row's interval, given the one that it would need to hold its target.

    It is adaptive conformal inference:  log factor += rate (1[missed] - (1 - coverage)).
    """
    factors = np.empty(rows)
    for i in range(rows):
        factors[i] = math.exp(log_factor[0])
        if i < len(needed):
            step = WIDENING_RATE * ((needed[i] > factors[i]) - (1 - COVERAGE))
            log_factor[0] = min(max(WIDENING_KEPT * log_factor[0] + step, -3), 3)
    return factors
