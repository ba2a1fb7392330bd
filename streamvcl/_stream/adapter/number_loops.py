"""The per-row arithmetic that only numbers need, compiled. It works in the network's units.

Each function scores rows in turn, and follows the first, which have targets, in its state.
"""

import math

import numpy as np

from streamvcl._shared.compiled import compiled

# Running averages of the network's residuals, and the LEVEL of the targets.
AVERAGES, RESIDUALS = 8, 3  # the first three are scores
LAST, BEFORE_LAST, FAST, SLOW, LEVEL, SPREAD, SURPRISES, ROWS = range(AVERAGES)
FAST_RATE, SLOW_RATE = 0.3, 0.02
CLIP = 8.0  # spreads

# The size of the stacked forecast's errors, averaged at three rates.
RATES = (0.15, 0.02, 0.003)
USUAL, STEADY = 1, 2
SLACKS = (1.0, 3.0, 1.35)  # each is pulled along once it is so many times off the one before
STACKING_LIFE = 3000.0
STACKING_VARIANCE = 0.05
SMALLEST = 1e-6


@compiled
def trace(
    averages: np.ndarray, outputs: np.ndarray, targets: np.ndarray, spikes: float
) -> tuple[np.ndarray, np.ndarray]:
    """The averages before each row and after the last, and the targets less their level.

    An outlier is clipped. Each one in a run raises the limit tenfold, so a real jump is soon
    followed. Known `spikes` are not outliers.
    """
    history, clipped = np.empty((len(outputs) + 1, AVERAGES)), np.empty(len(targets))
    for i in range(len(outputs)):
        for j in range(AVERAGES):
            history[i, j] = averages[j]
        if i >= len(targets):
            continue
        limit = (
            CLIP * (averages[SPREAD] + 1 / (1 + averages[ROWS]) ** 2) * 10 ** averages[SURPRISES]
        )
        limit += 2 * spikes
        surprise = targets[i] - outputs[i] - averages[FAST]
        averages[SURPRISES] = averages[SURPRISES] + 1 if abs(surprise) > limit else 0
        surprise = min(max(surprise, -limit), limit)
        residual = averages[FAST] + surprise
        averages[ROWS] = 1 if averages[SURPRISES] > 2 else averages[ROWS] + 1  # a jump restarts
        averages[BEFORE_LAST], averages[LAST] = averages[LAST], residual
        clipped[i], rate = outputs[i] + residual, max(SLOW_RATE, 1 / averages[ROWS])
        averages[FAST] += max(FAST_RATE, rate) * surprise
        averages[SLOW] += rate * (residual - averages[SLOW])
        averages[LEVEL] += rate * (clipped[i] - averages[LEVEL])
        averages[SPREAD] += rate * (abs(surprise) - averages[SPREAD])
        clipped[i] -= averages[LEVEL]
    for j in range(AVERAGES):
        history[-1, j] = averages[j]
    return history, clipped


@compiled
def stacking(
    weights: np.ndarray,
    P: np.ndarray,
    sizes: np.ndarray,
    followed: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    w: np.ndarray,
    spikes: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weights . scores, and the `sizes` before it.

    It is recursive least squares that forgets, with the errors' size as the noise's deviation.
    """
    d, Ps = len(weights), np.empty(len(weights))
    stacked, before = np.zeros(len(scores)), np.empty((len(scores), len(sizes)))
    for i in range(len(scores)):
        for j in range(d):
            stacked[i] += weights[j] * scores[i, j]
        for j in range(len(sizes)):
            before[i, j] = sizes[j]
        if i >= len(targets):
            continue
        error = targets[i] - stacked[i]
        deviation, excess = sizes[USUAL] + spikes / 16, max(abs(error) - 2 * spikes, 0) / 4
        variance, spread = (deviation**2 + excess**2) / min(w[i], 1), 0.0
        for j in range(d):
            Ps[j] = 0
            for m in range(d):
                Ps[j] += P[j, m] * scores[i, m]
            spread += P[j, j]
        uncertain = 0.0
        for j in range(d):
            uncertain += scores[i, j] * Ps[j]
        variance += 1.001 * abs(uncertain)  # a little more keeps P positive in spite of rounding
        growth = math.exp(1 / STACKING_LIFE) if spread < d * STACKING_VARIANCE else 1.0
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
                sizes[j] = min(max(sizes[j], sizes[j - 1] / SLACKS[j]), sizes[j - 1] * SLACKS[j])
    return stacked, before


@compiled
def retract(sums: np.ndarray, corrections: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How much of each row's `corrections` to take back, by least squares on the `errors`.

    Where a series restarts, the rows before say little. To `stacking` that is only an outlier.
    """
    taken = np.empty(len(corrections))
    for i in range(len(corrections)):
        taken[i] = corrections[i] * min(max(sums[0] / (sums[1] + 1e-300), 0), 1)
        if i < len(errors):
            sums[0] += corrections[i] * errors[i] - sums[0] / STACKING_LIFE
            sums[1] += corrections[i] * corrections[i] - sums[1] / STACKING_LIFE
    return taken
