"""In a sparse row, a zero and an absent key are the same. So every form of it is read alike.

Whether a row is sparse depends on its values alone, never on its container or on other rows.
"""

import numpy as np

from streamvcl._shared.compiled import compiled
from streamvcl._shared.matrices import Sparse

FEW = 64
SHARE = 1 / 16  # an image has more that is not zero


def is_sparse(zeros: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (zeros > FEW) & (others <= np.maximum(FEW, SHARE * (zeros + others)))


def thinned(x: np.ndarray) -> np.ndarray:
    """With the zeros of its sparse rows missing."""
    if x.shape[1] <= FEW:
        return x
    if (is_thin := is_sparse(*_zeros_and_others(np.ascontiguousarray(x)))).any():
        x = x.copy()
        x[is_thin] = np.where(x[is_thin] == 0, np.nan, x[is_thin])
    return x


@compiled
def _zeros_and_others(x: np.ndarray) -> np.ndarray:
    counts = np.empty((2, len(x)), np.int32)
    for i in range(len(x)):
        zeros = others = np.int32(0)
        for j in range(x.shape[1]):
            zeros, others = zeros + (x[i, j] == 0), others + (abs(x[i, j]) > 0)
        counts[0, i], counts[1, i] = zeros, others
    return counts


def of_cells(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int, omits_zeros: np.ndarray
) -> Sparse:
    """The same for `count` rows. In a column that `omits_zeros`, a cell that is not given is 0."""
    omitted = omits_zeros.sum() - np.bincount(rows[omits_zeros[columns]], minlength=count)
    zeros = omitted + np.bincount(rows[values == 0], minlength=count)
    is_thin = is_sparse(zeros, np.bincount(rows[np.abs(values) > 0], minlength=count))

    full = np.flatnonzero(~is_thin & (omitted > 0))
    is_omitted, inside = np.tile(omits_zeros, (len(full), 1)), np.isin(rows, full)
    is_omitted[np.searchsorted(full, rows[inside]), columns[inside]] = False
    zero_rows, zero_columns = np.nonzero(is_omitted)
    kept = (values != 0) | ~is_thin[rows]
    return Sparse.of_cells(
        np.concatenate([rows[kept], full[zero_rows]]),
        np.concatenate([columns[kept], zero_columns]),
        np.concatenate([values[kept], np.zeros(len(zero_rows))]),
        (count, len(omits_zeros)),
    )
