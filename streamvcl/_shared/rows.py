"""Encoded rows, as every part after the reader sees them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._shared.matrices import Matrix, stack

EXACT_FROM = 2.0**16  # larger values keep their digits, since they may be codes or have an offset
LIGHT = 0.05  # a sample weight at which a row hardly counts
MOST_OUTLIERS = 2  # more targets than these, close together, are a heavy tail


class OutputCapacity(NamedTuple):
    """A module's outputs, which cannot grow."""

    outputs: int
    are_trained: bool = False  # so each already stands for a class


class Kind(IntEnum):
    """What a feature's values mean. The numbers are part of the file format."""

    NUMBER = 0
    CATEGORY = 1  # each value names a level
    TIME = 2  # seconds since 1970, by the local clock
    TEXT = 3  # a hashed word of a text, or a dimension of its embedding


class Part(NamedTuple):
    """The name of a feature that is made of a user's column."""

    column: Hashable
    part: int | str  # which of a text's features, or the `Kind` that the column has changed to


def column_of(feature: Hashable) -> Hashable:
    return feature.column if isinstance(feature, Part) else feature


@dataclass(slots=True)
class Rows:
    x: Matrix  # column j is the feature in slot j, in its own units
    output: np.ndarray  # int64; the output that each row is about: its class, or a number's head
    w: np.ndarray  # float32 sample weights
    numbers: Any = None  # a regressor's targets, in float64 and their own units
    counted: Any = None  # of kept rows: how much of each is in the encoder's target statistics

    def __len__(self) -> int:
        return len(self.output)

    @property
    def counts(self) -> np.ndarray:
        """A heavy row is still one observation."""
        return np.minimum(self.w, 1)

    def __getitem__(self, part: slice | np.ndarray) -> Self:
        numbers = None if self.numbers is None else self.numbers[part]
        counted = None if self.counted is None else self.counted[part]
        return type(self)(self.x[part], self.output[part], self.w[part], numbers, counted)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Copy `parts` into one block. Older rows lack the newer features."""
        numbers = [part.numbers for part in parts if part.numbers is not None]
        counted = None
        if any(part.counted is not None for part in parts):
            counted = np.concatenate([0 * p.w if p.counted is None else p.counted for p in parts])
        return cls(
            stack([part.x for part in parts]),
            np.concatenate([part.output for part in parts]),
            np.concatenate([part.w for part in parts]),
            np.concatenate(numbers) if numbers else None,
            counted,
        )

    def spaced(self, most: int) -> Self:
        return self[np.arange(0, len(self), max(math.ceil(len(self) / most), 1))]


NO_ROWS = Rows(np.zeros((0, 0), np.float32), np.zeros(0, np.int64), np.zeros(0, np.float32))


def resized(array: np.ndarray, *shape: int) -> np.ndarray:
    """A copy in C order, cut or padded with zeros."""
    if array.shape == shape:
        return array.copy()
    shared, result = tuple(map(slice, map(min, array.shape, shape))), np.zeros(shape, array.dtype)
    result[shared] = array[shared]
    return result


def as_wide_as(array: np.ndarray, width: int) -> np.ndarray:
    """Cut or padded along its last axis, if it must be."""
    return array if array.shape[-1] == width else resized(array, *array.shape[:-1], width)
