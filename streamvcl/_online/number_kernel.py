"""The per-row arithmetic that only numbers need, compiled. It works in the network's units.

Each function scores rows in turn, and follows the first, which have targets, in its state.
"""

import math

import numpy as np

from streamvcl._shared.compiled import compiled

# The trail of the network's residuals, and the LEVEL of the targets.
TRAIL, RESIDUALS = 8, 3  # the first three are scores
LAST, BEFORE_LAST, FAST, SLOW, LEVEL, SPREAD, SURPRISES, ROWS = range(TRAIL)
FAST_RATE, SLOW_RATE = 0.3, 0.02
LEASH = 8.0  # spreads

# The size of the mix's errors, averaged at three rates.
RATES = (0.15, 0.02, 0.003)
USUAL, STEADY = 1, 2
SLACKS = (1.0, 3.0, 1.35)  # each is pulled along once it is so many times off the one before
MIX_LIFE = 3000.0
MIX_VARIANCE = 0.05
SMALLEST = 1e-6

COVERAGE = 0.9
MISSES_RATE, LIKELY_MISSES = 0.03, (0.01, 0.23)  # their recent share, and its range by chance
CALM_RATE, URGENT_RATE = 0.02, 0.15


@compiled
def trace(
    trail: np.ndarray, outputs: np.ndarray, targets: np.ndarray, spikes: float
) -> tuple[np.ndarray, np.ndarray]:
    """The trail before each row and after the last, and the targets less their level.

    A wild target is drawn in. Each surprise in a row lengthens the leash tenfold, so a real jump
    is soon followed. Known `spikes` are not wild.
    """
    trails, tame = np.empty((len(outputs) + 1, TRAIL)), np.empty(len(targets))
    for i in range(len(outputs)):
        for j in range(TRAIL):
            trails[i, j] = trail[j]
        if i >= len(targets):
            continue
        leash = LEASH * (trail[SPREAD] + 1 / (1 + trail[ROWS]) ** 2) * 10 ** trail[SURPRISES]
        leash += 2 * spikes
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
    spikes: float,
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
        deviation, wild = sizes[USUAL] + spikes / 16, max(abs(error) - 2 * spikes, 0) / 4
        variance, spread = (deviation**2 + wild**2) / min(w[i], 1), 0.0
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
                sizes[j] = min(max(sizes[j], sizes[j - 1] / SLACKS[j]), sizes[j - 1] * SLACKS[j])
    return mixed, before


@compiled
def retract(sums: np.ndarray, doubtful: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How much of each row's `doubtful` correction to take back, by least squares on the `errors`.

    Where a series restarts, the rows before say little. That is rare, so `mix` takes it for wild.
    """
    taken = np.empty(len(doubtful))
    for i in range(len(doubtful)):
        taken[i] = doubtful[i] * min(max(sums[0] / (sums[1] + 1e-300), 0), 1)
        if i < len(errors):
            sums[0] += doubtful[i] * errors[i] - sums[0] / MIX_LIFE
            sums[1] += doubtful[i] * doubtful[i] - sums[1] / MIX_LIFE
    return taken


@compiled
def widen(state: np.ndarray, needed: np.ndarray, rows: int) -> np.ndarray:
    """The factor on each row's interval, given the one that it would need to hold its target.

    It is adaptive conformal inference:  log factor += rate (1[missed] - (1 - coverage)).
    The rate is low, so that intervals are steady, unless the recent misses are beyond chance.
    """
    factors, (log_factor, misses) = np.empty(rows), state
    for i in range(rows):
        factors[i] = math.exp(log_factor)
        if i < len(needed):
            missed = 1.0 * (needed[i] > factors[i])
            misses += MISSES_RATE * (missed - misses)
            rate = CALM_RATE if LIKELY_MISSES[0] < misses < LIKELY_MISSES[1] else URGENT_RATE
            log_factor = min(max(0.999 * log_factor + rate * (missed - 1 + COVERAGE), -3), 3)
    state[0], state[1] = log_factor, misses
    return factors
