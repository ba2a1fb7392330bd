"""Inputs for numbers.

A table's column gets its own centre and scale, knots at its quantiles, and target statistics if its
values recur. Among many features, `shared_scale` says which are such columns.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.column import Chunk
from streamvcl._features.encoders.inputs import PLAIN, SOFT, TENT, Inputs
from streamvcl._features.encoders.knots import QuantileSketch, tents
from streamvcl._features.encoders.samples import effective_size, moments, spread
from streamvcl._features.encoders.shared_scale import finer, sharing
from streamvcl._features.encoders.sketch import FrequencySketch
from streamvcl._features.encoders.statistics import asked
from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix

MANY = 64  # features
PRICE = 0.5  # of a sparse feature's input, in rows, at first: a word must come once
YOUTH = 64  # rows in which a feature's first input may still move
SAMPLE = 512  # of a chunk's rows, from which that is set
WIDENING = 4  # the most, of a scale whose sample has a smaller effective size than this
COLUMN_CELLS, TABLE_CELLS = 16, 512  # the most that knots make
RECURRING = 0.25  # the share of a column's values that it has had before


class NumericEncoder(NamedTuple):
    """The features whose first input has not settled, and their values so far."""

    slots: np.ndarray = np.zeros(0, np.int64)
    ages: np.ndarray = np.zeros(0, np.int64)
    values: np.ndarray = np.zeros((0, 0))  # each column is sorted, so that no row is kept
    shared_scale: float | None = None  # once it has settled
    sketch: FrequencySketch = FrequencySketch()  # of the sparse features that have no input yet
    quantiles: tuple[tuple[int, QuantileSketch], ...] = ()  # of a table's columns, by slot

    def grown(self, inputs: Inputs, chunk: Chunk) -> tuple[Self, Inputs]:
        x, is_own, is_new, is_regular, *_ = chunk
        sketch, new = self.sketch, np.flatnonzero(is_new & is_regular)
        if (is_waiting := is_new & ~is_regular).any():
            _, slots, values = matrices.cells(x)
            sketch = sketch.plus(slots[is_waiting[slots] & (values != 0)], 0, len(x))
            sketch = sketch.where(is_waiting[sketch.slots])
            given = np.sum(inputs.shapes == PLAIN, keepdims=True)
            sketch, earned = sketch.admitted(PRICE, np.zeros_like(sketch.slots), given)
            new = np.union1d(new, earned.slots)
        encoder, inputs = self._scaled(inputs, x, new, bool(is_own.sum() >= MANY))
        encoder, inputs = encoder._refined(inputs, x, is_own)
        return encoder._replace(sketch=sketch), Inputs.join([inputs, finer(inputs, x)])

    def _scaled(
        self, inputs: Inputs, x: Matrix, new: np.ndarray, are_many: bool
    ) -> tuple[Self, Inputs]:
        """After a chunk, in which the `new` slots get their first input."""
        slots, ages = np.append(self.slots, new), np.append(self.ages, np.zeros_like(new))
        if not len(slots):
            return self, inputs
        sample = matrices.picked(x[:: math.ceil(len(x) / SAMPLE)], slots)
        values = np.sort(matrices.dense(matrices.stack([self.values, sample])), 0)
        inputs = Inputs.join([inputs, Inputs.of(new, PLAIN)])  # a copy
        shapes, centres, scales = inputs.shapes, inputs.centres, inputs.scales
        first = inputs.firsts(slots)

        # A young feature's first input is set anew, from all its values so far.
        is_young, shared = ages < YOUTH, self.shared_scale
        if is_young.any():
            is_own = is_young.copy()
            if are_many:
                rows = ages[is_young] + len(sample)
                is_own[is_young], shared = sharing(values[:, is_young], rows, shared)
            at, own = first[is_young], first[is_own]
            shapes[at], centres[at], scales[at] = PLAIN, 0, shared or 1.0
            shapes[own], (centres[own], scales[own]) = SOFT, moments(values[:, is_own])
            # A column that creeps has shown little of its range.
            sizes = np.array([*map(effective_size, sample[:, is_own].T)])
            scales[own] *= np.clip(min(WIDENING, len(x)) / sizes, 1, WIDENING)
        ages = ages + (len(x) if shared or not are_many else 0)  # blank rows show no scale
        is_settled = ages >= YOUTH

        # A constant one's has always been 0, so it can get its scale when it first varies.
        if (wakes := np.isinf(scales[first]) & ~is_young).any():
            scales[first[wakes]] = spread(values[:, wakes], centres[first[wakes]])

        stay = ~is_settled | np.isinf(scales[first])
        values = np.where(is_settled, np.nan, values)[:, stay]
        values = values[~np.isnan(values).all(1)]
        shared = shared if (is_young & is_settled).any() else self.shared_scale
        watched = type(self)(slots[stay], ages[stay], values, shared, quantiles=self.quantiles)
        return watched, inputs

    def _refined(self, inputs: Inputs, x: Matrix, is_own: np.ndarray) -> tuple[Self, Inputs]:
        """With the knots and the statistics that a table's columns now call for."""
        slots = np.unique(inputs.slots[(inputs.shapes == SOFT) & is_own[inputs.slots]])
        if (most := min(COLUMN_CELLS, TABLE_CELLS // max(len(slots), 1))) < 2:
            return self, inputs
        quantiles, more, recurring = dict(self.quantiles), list[Inputs](), []
        is_knot = (inputs.shapes == SOFT) | (inputs.shapes == TENT)
        for slot, column in zip(slots.tolist(), matrices.picked(x, slots).T, strict=True):
            if not len(column := column[~np.isnan(column)]):
                continue
            past = quantiles.get(slot, QuantileSketch())
            quantiles[slot] = sketch = past.plus(column)
            if past.rows >= YOUTH and np.count_nonzero(np.diff(sketch.points)) > 1:  # not a flag
                more += tents(slot, inputs.centres[is_knot & (inputs.slots == slot)], sketch, most)
                if past.share_known(column) > RECURRING:
                    recurring.append(slot)
        inputs = asked(Inputs.join([inputs, *more]), recurring)
        return self._replace(quantiles=tuple(quantiles.items())), inputs
