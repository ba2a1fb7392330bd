"""The network's inputs. Each is a function of one feature, and is 0 where that is missing."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streamvcl._shared.compiled import compiled
from streamvcl._shared.matrices import Lines

# Their shapes, with z = (value - centre) / scale, and before they are multiplied by their height.
# The numbers are part of the file format.
PLAIN = 0  # z
SOFT = 1  # 2 asinh(z / 2): z near the centre, and its logarithm far away
STEP = 2  # from 0 to 1, along a cubic, as z goes from -3/2 to 3/2; stored models have these
CYCLE = 3  # cos(2 pi z)
WEEKDAY = 4  # 1 on the day of the week that the centre gives
LEVEL = 5  # 1 at the centre alone
PRESENT = 6  # 1
GAP = 7  # the exception: 1 where the feature is missing
TENT = 8  # 1 - |z|, down to 0, with another scale above the centre
STATISTIC = 9  # a target statistic, whose centre says which code, and whose scale which period
TERM = 10  # z, of a feature of a text
NUMERIC = PLAIN, SOFT, STEP, TENT

DAY = 86_400.0
COMMON = 0.05  # a share of zeros

Lookup = tuple[np.ndarray, np.ndarray, np.ndarray]  # the inputs, as compiled loops read them
INDEX, SLOT, SHAPE, CENTRE, FACTOR, UPPER_FACTOR, HEIGHT, WEIGHT = range(8)


class Inputs(NamedTuple):
    slots: np.ndarray = np.zeros(0, np.int64)
    shapes: np.ndarray = np.zeros(0, np.int64)
    centres: np.ndarray = np.zeros(0)
    scales: np.ndarray = np.zeros(0)
    heights: np.ndarray = np.zeros(0)
    upper_scales: np.ndarray = np.zeros(0)

    @classmethod
    def of(cls, slots: ArrayLike, shapes: ArrayLike, *rest: ArrayLike) -> Self:
        """From arrays, or single values that hold for all. A centre is 0, and the others 1."""
        given = slots, shapes, *rest, *(0, 1, 1, 1)[len(rest) :]
        fields = np.broadcast_arrays(*map(np.atleast_1d, given))
        return cls(*(f.astype(empty.dtype) for f, empty in zip(fields, cls(), strict=True)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(cls(), *parts, strict=True)))

    def where(self, kept: np.ndarray) -> Self:
        return type(self)(*(field[kept] for field in self))

    def firsts(self, slots: np.ndarray) -> np.ndarray:
        """The place of each one's first input."""
        known, places = np.unique(self.slots, return_index=True)
        return places[np.searchsorted(known, slots)]

    def aliases(self, zeros: np.ndarray) -> np.ndarray:
        """Two masks: the slots that read a zero as a gap, and those that read a gap as a zero.

        `zeros` is each feature's share of them. A number that has had only one of the two reads the
        other as that, since River's encoders give either.
        """
        is_number, has_gaps = np.zeros((2, len(zeros)), bool)
        is_number[self.slots[np.isin(self.shapes, NUMERIC)]] = True
        has_gaps[self.slots[np.isin(self.shapes, (PRESENT, GAP))]] = True
        return is_number & np.stack([has_gaps & (zeros == 0), ~has_gaps & (zeros > COMMON)])

    def lookup(self, zero_is_gap: np.ndarray, gap_is_zero: np.ndarray) -> Lookup:
        """A line for each input, where each slot's lines begin, and in which slots 0 is missing."""
        index, is_numeric = np.arange(len(self.slots)), np.isin(self.shapes, NUMERIC)

        # In the embedding, arbitrary weights keep the levels of a column, or its cycles, apart.
        weights = np.where(is_numeric, 1.0, 2 * np.cos(index * index))
        weights[np.isin(self.shapes, (STEP, TENT, GAP))] = 0  # coming late, they would move rows
        weights *= np.sign(np.cos(self.slots * self.slots))  # for features that share a column
        factors = 1 / self.scales, 1 / self.upper_scales
        lines = np.stack(
            [index, self.slots, self.shapes, self.centres, *factors, self.heights, weights], 1
        )

        # The lines for missing features come last, and give their height.
        filled = lines[is_numeric & (self.shapes != PLAIN) & gap_is_zero[self.slots]]
        filled[:, HEIGHT] *= [_shape(0.0, *line) for line in filled[:, SHAPE:HEIGHT]]
        filled[:, SHAPE] = GAP
        lines = np.vstack([lines[self.shapes != STATISTIC], filled])
        is_gap = lines[:, SHAPE] == GAP
        lines = lines[np.lexsort([lines[:, CENTRE], lines[:, SLOT], is_gap])]
        firsts = np.searchsorted(lines[: np.sum(~is_gap), SLOT], np.arange(len(zero_is_gap) + 1))
        return lines, firsts, zero_is_gap


@compiled
def evaluate(raw: Lines, lookup: Lookup, inputs: np.ndarray, embeddings: np.ndarray) -> None:
    """Fill in the rows' `inputs` and `embeddings`, which start at 0."""
    places, results = np.empty(len(lookup[0]), np.int32), np.empty(len(lookup[0]), np.float32)
    for i in range(len(embeddings)):
        for at in range(_one_row(raw, i, lookup, places, results, embeddings[i])):
            inputs[i, places[at]] = results[at]


@compiled
def evaluate_sparsely(raw: Lines, lookup: Lookup, embeddings: np.ndarray) -> Lines:
    """The same, returning the inputs that are not 0. A first pass counts them."""
    places, results = np.empty(len(lookup[0]), np.int32), np.empty(len(lookup[0]), np.float32)
    starts, spare = np.zeros(len(embeddings) + 1, np.int64), np.zeros(1, np.float32)
    for i in range(len(embeddings)):
        starts[i + 1] = starts[i] + _one_row(raw, i, lookup, places, results, spare)
    places, results = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for i in range(len(embeddings)):
        _one_row(raw, i, lookup, places[starts[i] :], results[starts[i] :], embeddings[i])
    return starts, places, results


@compiled
def _one_row(
    raw: Lines,
    i: int,
    lookup: Lookup,
    places: np.ndarray,
    results: np.ndarray,
    embedding: np.ndarray,
) -> int:
    """List row i's inputs that are not 0, and count them."""
    (starts, columns, values), (lines, firsts, zero_is_gap) = raw, lookup
    is_sparse, slots, count = len(starts) > 0, len(firsts) - 1, 0
    row, start, end = (0, starts[i], starts[i + 1]) if is_sparse else (i, 0, values.shape[1])
    for at in range(start, end):
        slot, value = columns[at] if is_sparse else at, values[row, at]
        if slot >= slots or math.isnan(value) or (value == 0 and zero_is_gap[slot]):
            continue
        first, last, total = firsts[slot], firsts[slot + 1], 0.0
        while last - first > 1 and lines[first, SHAPE] == LEVEL:  # they ascend
            middle = (first + last) // 2
            first, last = (first, middle) if value < lines[middle, CENTRE] else (middle, last)
        for line in range(np.uint64(first), np.uint64(last)):
            shape, centre, factor = lines[line, SHAPE], lines[line, CENTRE], lines[line, FACTOR]
            result = lines[line, HEIGHT] * _shape(
                value, shape, centre, factor, lines[line, UPPER_FACTOR]
            )
            if result != 0:
                places[count], results[count], count = lines[line, INDEX], result, count + 1
                total += lines[line, WEIGHT] * result
        embedding[slot if slot < len(embedding) else slot % len(embedding)] += total
    at = start
    for line in range(firsts[slots], len(lines)):
        slot = int(lines[line, SLOT])
        while at < end and (columns[at] if is_sparse else at) < slot:
            at += 1
        is_listed = at < end and (columns[at] if is_sparse else at) == slot
        value = values[row, at] if is_listed else math.nan
        if math.isnan(value) or (value == 0 and zero_is_gap[slot]):
            places[count], results[count] = lines[line, INDEX], lines[line, HEIGHT]
            embedding[slot % len(embedding)] += lines[line, WEIGHT] * lines[line, HEIGHT]
            count += 1
    return count


@compiled
def _shape(value: float, shape: float, centre: float, factor: float, upper_factor: float) -> float:
    z = (value - centre) * factor
    if shape == TENT:
        return max(1 - max(-z, (value - centre) * upper_factor), 0.0)
    if shape == STEP:
        z = min(max(z, -1.5), 1.5)
        return (z + 1.5) * (z + 1.5) * (3 - z) * (2 / 27)
    if shape == SOFT:
        return math.copysign(2 * math.log((abs(z) + math.sqrt(z * z + 4)) / 2), z)
    if shape == CYCLE:
        return math.cos(2 * math.pi * z)
    if shape == WEEKDAY:
        return 1.0 if (value // DAY) % 7 == centre else 0.0
    if shape == PRESENT:
        return 1.0
    if shape == LEVEL:
        return 1.0 if value == centre else 0.0
    return min(max(z, -1e30), 1e30)
