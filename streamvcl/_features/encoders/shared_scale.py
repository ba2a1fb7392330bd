"""Many features of one size, such as pixels, embeddings and words, share a scale."""

import math

import numpy as np

from streamvcl._features.encoders.inputs import PLAIN, Inputs
from streamvcl._features.encoders.samples import quantile
from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix

ODD = 16  # the factor by which a size must differ from the shared scale to need another
USUAL = 3 / 4  # the share of a measurement's values that are not 0
MEASURED = 16  # distinct values, which a saturated pixel lacks
TABLE = 1 / 3  # the share of ill-fitting features that makes all the usual ones a table's
LOST = 32  # the factor by which all must shrink to need a finer scale
MOST_SCALES = 3
CHECKED_ROWS = 16


def sharing(
    values: np.ndarray, rows: np.ndarray, shared: float | None
) -> tuple[np.ndarray, float | None]:
    """From sorted columns: which features need their own scale, and the scale of the others."""
    sizes = np.where(values == 0, np.nan, np.abs(values))
    if not (shared := shared or _scale_of(values)):
        return np.zeros(values.shape[1], bool), None
    size, nonzero = quantile(np.sort(sizes, 0), 0.5) / shared, np.sum(sizes > 0, 0)
    is_usual = nonzero > USUAL * rows
    is_flat = quantile(values, 0.9) - quantile(values, 0.1) < shared / 4
    is_a_table = np.mean(is_usual & (is_flat | (size > 4))) > TABLE

    is_measured = np.sum(np.diff(values, axis=0) > 0, 0) >= MEASURED
    is_measured &= nonzero > USUAL * np.sum(values == values, 0)
    is_cramped = is_measured & (quantile(values, 1) - quantile(values, 0) < shared / 2)
    is_odd = is_a_table | (size > ODD) | (size < 1 / ODD)
    return (is_usual & is_odd) | is_cramped | (size > ODD**2), shared


def finer(inputs: Inputs, x: Matrix) -> Inputs:
    """The shared inputs again, if the rows have become too small for every scale so far."""
    shared = inputs.where(inputs.shapes == PLAIN)
    scales = np.unique(shared.scales)
    if len(x) < CHECKED_ROWS or not 0 < len(scales) < MOST_SCALES:
        return Inputs()
    _, slots, values = matrices.cells(x[:: len(x) // CHECKED_ROWS])
    scale = _scale_of(values[np.isin(slots, shared.slots)])
    if scale is None or scale >= scales[0] / LOST:
        return Inputs()
    return Inputs.of(np.unique(shared.slots), PLAIN, 0, scale)


def _scale_of(values: np.ndarray) -> float | None:
    """A power of two, so that dividing by it is exact."""
    sizes = np.abs(values[np.abs(values) > 0])
    return 2.0 ** math.ceil(math.log2(np.median(sizes))) if len(sizes) else None
