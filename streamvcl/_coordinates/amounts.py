"""Inputs for numbers.

A table's column gets its own centre and scale, and smooth steps at its quantiles, with which a
small network follows skew and thresholds as a tree does. Many features of one size, such as pixels,
embeddings and words, share a scale and get nothing more.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from streamvcl._coordinates.inputs import PLAIN, SOFT, STEP, Inputs
from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix

MANY = 64  # features
YOUTH = 64  # rows in which a feature's first input may still move
SAMPLE = 256  # values from which a column is reviewed
LONGEST_STRIDE = 8  # between the rows that are sampled
OUTLYING = 3  # spreads from the median
SLOW = 0.1  # deviations a row
WANDERING = 4  # the factor on such a column's scale
ODD = 16  # the factor by which a feature must differ in size to leave the shared scale

QUANTILES = 5
NEAR = 0.1  # in rank: a step this near to a quantile serves it
MOST_STEPS = 10
MOST_SCALES = 4
UNRESOLVED = 0.05  # how little an input moves over a column's usual range, if it is outgrown


class Amounts(NamedTuple):
    """The features that are being watched, and their latest values."""

    slots: np.ndarray = np.zeros(0, np.int64)
    ages: np.ndarray = np.zeros(0, np.int64)
    values: np.ndarray = np.zeros((0, 0))  # each column is sorted, so that no row is kept
    shared_scale: float | None = None  # once it has settled

    def fitted(
        self, inputs: Inputs, x: Matrix, new: np.ndarray, are_many: bool
    ) -> tuple[Self, Inputs]:
        """After a chunk, in which the `new` slots get their first input."""
        slots, ages = np.append(self.slots, new), np.append(self.ages, np.zeros_like(new))
        if not len(slots):
            return self, inputs
        stride = max(math.ceil(len(x) / (2 * SAMPLE)), min(ages.min() // SAMPLE, LONGEST_STRIDE))
        sample = matrices.picked(x[::stride], slots)
        values = np.sort(matrices.stack([self.values, sample]), 0)  # type: ignore[arg-type]
        inputs = Inputs.join([inputs, Inputs.of(new, PLAIN)])
        known, firsts = np.unique(inputs.slots, return_index=True)
        firsts = firsts[np.searchsorted(known, slots)]

        is_slow = _is_slow(matrices.picked(x[-SAMPLE:], slots), values)
        is_young, shared = ages < YOUTH, self.shared_scale
        if is_young.any():
            rows = np.minimum(ages, YOUTH) + len(sample)
            is_own, shared = _sharing(values[:, is_young], rows[is_young], are_many, shared)
            inputs = _placed(inputs, firsts[is_young], values[:, is_young], is_own, shared)
            inputs.scales[firsts[is_young & is_slow & (inputs.shapes[firsts] == SOFT)]] *= WANDERING
        ages = ages + (len(x) if shared or not are_many else 0)  # blank rows show no scale

        is_own = inputs.shapes[firsts] == SOFT
        is_constant = np.isinf(inputs.scales[firsts])
        for j in np.flatnonzero(is_constant & ~is_young):
            inputs.scales[firsts[j]] = _spread(values[:, j], inputs.centres[firsts[j]])
        has_steps = is_own & (np.count_nonzero(is_own) < MANY)

        is_grown = ages >= YOUTH
        is_full = np.count_nonzero(~np.isnan(values), 0) >= SAMPLE
        due, more = is_grown & (is_young | is_full), []
        for j in np.flatnonzero(due & has_steps):
            own = inputs.where(inputs.slots == slots[j])
            more.append(_another_scale(own, values[:, j]))
            more.append(Inputs() if is_slow[j] else _more_steps(own, values[:, j]))
        values[:, is_full & is_grown] = np.nan

        stay = ~is_grown | has_steps | is_constant
        values = values[:, stay]
        values = values[: np.count_nonzero(~np.isnan(values).all(1))]
        settled = shared if (is_young & is_grown).any() else self.shared_scale
        return type(self)(slots[stay], ages[stay], values, settled), Inputs.join([inputs, *more])


def _sharing(
    values: np.ndarray, rows: np.ndarray, are_many: bool, shared: float | None
) -> tuple[np.ndarray, float | None]:
    """Which features need their own scale, and the scale of the others."""
    if not are_many:
        return np.ones(values.shape[1], bool), shared
    sizes = np.where(values == 0, np.nan, np.abs(values))
    is_sized = ~np.isnan(sizes)
    if not is_sized.any():
        return np.zeros(values.shape[1], bool), shared
    shared = shared or 2.0 ** math.ceil(math.log2(np.median(sizes[is_sized])))
    size, is_usual = _quantile(np.sort(sizes, 0), 0.5) / shared, is_sized.sum(0) > 0.75 * rows
    is_flat = _quantile(values, 0.9) - _quantile(values, 0.1) < shared / 4
    is_a_table = np.mean(is_usual & (is_flat | (size > 4))) > 1 / 3
    is_odd = is_a_table | (size > ODD) | (size < 1 / ODD)
    return (is_usual & is_odd) | (size > ODD**2), shared


def _placed(
    inputs: Inputs, at: np.ndarray, values: np.ndarray, is_own: np.ndarray, shared: float | None
) -> Inputs:
    """With the first inputs of young features set from all their values so far."""
    inputs.shapes[at], inputs.centres[at], inputs.scales[at] = PLAIN, 0, shared or 1.0
    inputs.shapes[at[is_own]] = SOFT
    inputs.centres[at[is_own]], inputs.scales[at[is_own]] = _moments(values[:, is_own])
    return inputs


def _is_slow(latest: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each column creeps, as a clock does. Its values so far then understate its range,
    and steps would only let the network memorise stretches of time."""
    moves = np.abs(np.diff(latest, axis=0))
    return np.nansum(moves, 0) / _moments(values)[1] < SLOW * np.sum(moves == moves, 0)


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of each column, with outliers drawn in."""
    median = np.nan_to_num(_quantile(values, 0.5))
    spread, count = _spread(values, median), np.maximum(np.sum(values == values, 0), 1)
    offsets = np.clip(values - median, -OUTLYING * spread, OUTLYING * spread)
    shift = np.nansum(offsets, 0) / count
    deviation = np.sqrt(np.nansum((offsets - shift) ** 2, 0) / count)
    return median + shift, np.maximum(deviation, spread / OUTLYING)


def _spread(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A deviation that outliers and ties leave alone. It is infinite until the values vary."""
    distances = np.where(values == centres, np.nan, np.abs(values - centres))
    return np.nan_to_num(1.5 * _quantile(np.sort(distances, 0), 0.5), nan=np.inf)


def _another_scale(own: Inputs, values: np.ndarray) -> Inputs:
    """If the column has moved or shrunk so far that its inputs hardly tell its values apart."""
    soft, (centre, scale) = own.where(own.shapes == SOFT), _moments(values)
    if len(soft.slots) == MOST_SCALES or np.isinf(scale):
        return Inputs()
    slopes = 1 / np.hypot(soft.scales, (centre - soft.centres) / 2)
    is_served = (scale * slopes > UNRESOLVED) & (scale < soft.scales / UNRESOLVED)
    return Inputs() if is_served.any() else Inputs.of(own.slots[0], SOFT, centre, scale)


def _more_steps(own: Inputs, values: np.ndarray) -> Inputs:
    """At the quantiles of the distinct values that have no step near them."""
    distinct, knots = np.unique(values[~np.isnan(values)]), own.centres[own.shapes == STEP]
    if len(distinct) < 3 or len(knots) == MOST_STEPS:
        return Inputs()
    ranks, steps = np.linspace(0, 1, len(distinct)), []
    marks = np.linspace(0, 1, min(QUANTILES, len(distinct) - 1) + 2)
    taken, edges = np.interp(knots, distinct, ranks), np.interp(marks, ranks, distinct)
    near = NEAR * (QUANTILES + 1) * marks[1]
    for (low, knot), high, rank in zip(pairwise(edges), edges[2:], marks[1:], strict=False):
        if len(knots) + len(steps) < MOST_STEPS and not (np.abs(taken - rank) < near).any():
            # It rises away from the centre, so it leaves the first rows alone, and is mostly 0.
            width = math.copysign((high - low) / 2, knot - own.centres[0])
            steps.append(Inputs.of(own.slots[0], STEP, knot, width))
    return Inputs.join(steps)


def _quantile(ascending: np.ndarray, share: float) -> np.ndarray:
    """Of each column, whose missing values come last."""
    last = np.maximum(np.count_nonzero(~np.isnan(ascending), 0) - 1, 0)
    return np.take_along_axis(ascending, np.round(share * last).astype(int)[None], 0)[0]
