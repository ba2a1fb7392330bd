"""Weights for a chunk that brings new classes, so that they neither drown nor drive out the old."""

from dataclasses import replace

import numpy as np

from streamvcl._shared.rows import Rows, resized

FIRST_ROWS = 64  # of a stream, in which every class is new, and none needs help
RUN = 4  # so many rows of new classes together are a lesson; fewer may be those of a rare class
REMINDER = 3.0  # the weight that each replayed row gains beside a chunk that is all new
LIFT = 0.75  # of the mean class's weight


def reminder(novelty: float, replayed: int, chunk: Rows) -> float:
    """The weight that the replayed rows gain in all.

    The posterior holds nothing that keeps a new output from claiming the old classes' inputs.
    """
    return max(2 * novelty - 1, 0) * REMINDER * replayed * float(chunk.w.mean())


def lifted(chunk: Rows, totals: np.ndarray, past: float) -> Rows:
    """With each class of a lesson nearly as heavy as a usual one. The replay weighs `past`."""
    classes = max(len(totals), int(chunk.y.max()) + 1)
    weights, totals = np.bincount(chunk.y, chunk.w, classes), resized(totals, classes)
    is_new = (weights > totals)[chunk.y]
    runs = np.cumsum(~is_new)  # the rows of one run share a number
    is_lesson = is_new & (np.bincount(runs, is_new)[runs] >= RUN)
    if not is_lesson.any():
        return chunk
    usual = LIFT * (min(past, totals.sum()) + weights.sum()) / np.count_nonzero(totals + weights)
    counts = np.maximum(weights, np.bincount(chunk.y, minlength=classes))  # light rows stay light
    factors = np.maximum(usual / counts[chunk.y], 1)
    return replace(chunk, w=np.where(is_lesson, chunk.w * factors, chunk.w).astype(np.float32))
