"""Encoded rows, as every part after the encoding sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(slots=True)
class Rows:
    x: np.ndarray  # float32; column j is the feature in slot j
    y: np.ndarray  # int64 positions in the list of classes
    w: np.ndarray  # float32 sample weights

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, part: slice | np.ndarray) -> Self:
        return type(self)(self.x[part], self.y[part], self.w[part])

    @classmethod
    def join(cls, parts: Sequence[Self], missing: float = 0.0) -> Self:
        """Copy `parts` into one block. Older rows lack the newer features."""
        blocks = [part.x for part in parts]
        if len(widths := {x.shape[1] for x in blocks}) > 1:
            blocks = [widen(x, max(widths), missing) for x in blocks]
        return cls(
            np.concatenate(blocks),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.w for part in parts]),
        )


NO_ROWS = Rows(np.zeros((0, 0), np.float32), np.zeros(0, np.int64), np.zeros(0, np.float32))


def widen(x: np.ndarray, width: int, missing: float = 0.0) -> np.ndarray:
    if x.shape[1] == width:
        return x
    wide = np.full((len(x), width), missing, x.dtype)
    wide[:, : x.shape[1]] = x
    return wide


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


def zero_missing(x: np.ndarray) -> np.ndarray:
    missing = np.isnan(x)
    return np.where(missing, 0, x) if np.count_nonzero(missing) else x
