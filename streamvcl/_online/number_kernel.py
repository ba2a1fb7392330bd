"""The per-row arithmetic that only numbers need, compiled. It works in the network's units.

Each function scores rows in turn, and follows each if there are targets. It writes to its state.
"""

import math

import numpy as np

from streamvcl._shared.compiled import compiled

# The trail of the network's residuals.
TRAIL = 7
LAST, BEFORE_LAST, FAST, SLOW, SPREAD, SURPRISES, ROWS = range(TRAIL)
FAST_RATE, SLOW_RATE = 0.3, 0.02
LEASH = 8.0  # spreads

# The size of the mix's errors, averaged at three rates.
RATES = (0.02, 0.15, 0.003)
MIX_LIFE = 3000.0
MIX_VARIANCE = 0.05
SMALLEST = 1e-6


@compiled
def trace(
    trail: np.ndarray, outputs: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The trail before each row, and the targets with wild ones drawn in.

    Each surprise in a row lengthens the leash tenfold, so a real jump is soon followed.
    """
    trails, tame = np.empty((len(outputs), TRAIL)), np.empty(len(targets))
    for i in range(len(outputs)):
        for j in range(TRAIL):
            trails[i, j] = trail[j]
        if not len(targets):
            continue
        leash = LEASH * (trail[SPREAD] + 1 / (1 + trail[ROWS]) ** 2) * 10 ** trail[SURPRISES]
        surprise = targets[i] - outputs[i] - trail[FAST]
        trail[SURPRISES] = trail[SURPRISES] + 1 if abs(surprise) > leash else 0
        surprise = min(max(surprise, -leash), leash)
        residual = trail[FAST] + surprise
        trail[ROWS] = 1 if trail[SURPRISES] > 2 else trail[ROWS] + 1  # then the averages restart
        trail[BEFORE_LAST], trail[LAST] = trail[LAST], residual
        trail[FAST] += max(FAST_RATE, 1 / trail[ROWS]) * surprise
        trail[SLOW] += max(SLOW_RATE, 1 / trail[ROWS]) * (residual - trail[SLOW])
        trail[SPREAD] += max(SLOW_RATE, 1 / trail[ROWS]) * (abs(surprise) - trail[SPREAD])
        tame[i] = outputs[i] + residual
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
        if not len(targets):
            continue
        error = targets[i] - mixed[i]
        variance, spread = (sizes[0] ** 2 + error**2 / 16) / min(w[i], 1), 0.0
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
    return mixed, before
