"""The network's inputs. Each is a fixed function of one feature, and is 0 where that is missing."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamvcl._shared.compiled import compiled
from streamvcl._shared.matrices import Lines

# Their shapes, with z = (value - centre) / scale. The numbers are part of the file format.
PLAIN = 0  # z
SOFT = 1  # 2 asinh(z / 2): z near the centre, and its logarithm far away
STEP = 2  # from 0 to 1, along a cubic, as z goes from -3/2 to 3/2
CYCLE = 3  # cos(2 pi z)
WEEKDAY = 4  # 1 on the day of the week that the centre gives
LEVEL = 5  # 1 at the centre alone
PRESENT = 6  # 1
GAP = 7  # the exception: 1 where the feature is missing

DAY = 86_400.0

Table = tuple[np.ndarray, np.ndarray]  # the inputs, as compiled loops read them
INDEX, SLOT, SHAPE, CENTRE, FACTOR, WEIGHT = range(6)


class Inputs(NamedTuple):
    slots: np.ndarray = np.zeros(0, np.int64)
    shapes: np.ndarray = np.zeros(0, np.int64)
    centres: np.ndarray = np.zeros(0)
    scales: np.ndarray = np.zeros(0)

    @classmethod
    def of(cls, slots: object, shapes: object, centres: object = 0, scales: object = 1) -> Self:
        """From arrays, or single values that hold for all."""
        fields = np.broadcast_arrays(*map(np.atleast_1d, (slots, shapes, centres, scales)))  # type: ignore[arg-type]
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

    def by_slot(self, slots: int) -> Table:
        """A line for each, and where each slot's lines begin. The gaps' come last."""
        index, is_gap = np.arange(len(self.slots)), self.shapes == GAP
        # In the outline, arbitrary weights keep the levels of a column, or its cycles, apart.
        weights = np.where(self.shapes > STEP, 2 * np.cos(index * index), 1.0)
        weights[is_gap | (self.shapes == STEP)] = 0  # they come late, and would move old outlines
        weights *= np.sign(np.cos(self.slots * self.slots))  # and features that share a column
        lines = np.stack(
            [index, self.slots, self.shapes, self.centres, 1 / self.scales, weights], 1
        )
        order = np.lexsort([self.centres, self.slots, is_gap])
        return lines[order], np.searchsorted(np.sort(self.slots[~is_gap]), np.arange(slots + 1))


@compiled
def evaluate(raw: Lines, table: Table, inputs: np.ndarray, outlines: np.ndarray) -> None:
    """Fill in the rows' `inputs` and `outlines`, which start at 0."""
    places, results = np.empty(len(table[0]), np.int32), np.empty(len(table[0]), np.float32)
    for i in range(len(outlines)):
        for at in range(_one_row(raw, i, table, places, results, outlines[i])):
            inputs[i, places[at]] = results[at]


@compiled
def evaluate_sparsely(raw: Lines, table: Table, outlines: np.ndarray) -> Lines:
    """The same, returning the inputs that are not 0. A first pass counts them."""
    places, results = np.empty(len(table[0]), np.int32), np.empty(len(table[0]), np.float32)
    starts, spare = np.zeros(len(outlines) + 1, np.int64), np.zeros(1, np.float32)
    for i in range(len(outlines)):
        starts[i + 1] = starts[i] + _one_row(raw, i, table, places, results, spare)
    places, results = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for i in range(len(outlines)):
        _one_row(raw, i, table, places[starts[i] :], results[starts[i] :], outlines[i])
    return starts, places, results


@compiled
def _one_row(
    raw: Lines, i: int, table: Table, places: np.ndarray, results: np.ndarray, outline: np.ndarray
) -> int:
    """List row i's inputs that are not 0, and count them."""
    (starts, columns, values), (lines, firsts) = raw, table
    is_sparse, slots, count = len(starts) > 0, len(firsts) - 1, 0
    row, start, end = (0, starts[i], starts[i + 1]) if is_sparse else (i, 0, values.shape[1])
    for at in range(start, end):
        slot, value = columns[at] if is_sparse else at, values[row, at]
        if slot >= slots or math.isnan(value):
            continue
        first, last, total = firsts[slot], firsts[slot + 1], 0.0
        while last - first > 1 and lines[first, SHAPE] == LEVEL:  # they ascend
            middle = (first + last) // 2
            first, last = (first, middle) if value < lines[middle, CENTRE] else (middle, last)
        for line in range(np.uint64(first), np.uint64(last)):
            result = _shape(lines[line, SHAPE], value, lines[line, CENTRE], lines[line, FACTOR])
            if result != 0:
                places[count], results[count], count = lines[line, INDEX], result, count + 1
                total += lines[line, WEIGHT] * result
        outline[slot if slot < len(outline) else slot % len(outline)] += total
    at = start
    for line in range(firsts[slots], len(lines)):
        slot = int(lines[line, SLOT])
        while at < end and (columns[at] if is_sparse else at) < slot:
            at += 1
        if at == end or (columns[at] != slot if is_sparse else math.isnan(values[row, at])):
            places[count], results[count], count = lines[line, INDEX], 1, count + 1
            outline[slot % len(outline)] += lines[line, WEIGHT]
    return count


@compiled
def _shape(shape: float, value: float, centre: float, factor: float) -> float:
    z = (value - centre) * factor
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
