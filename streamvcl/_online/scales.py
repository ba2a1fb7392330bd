"""Scales of features and of weights at which a network would fail without a word."""

from collections.abc import Iterator

import numpy as np

from streamvcl._shared.matrices import Matrix, dense
from streamvcl._shared.rows import LIGHT

UNSCALED = 100.0


def scale_warnings(as_given: Matrix, weight: float, seen: int) -> Iterator[str]:
    """Given rows that a module reads, if any, and the total `weight` of all the rows `seen`."""
    sizes = np.nan_to_num(np.abs(dense(as_given[:64])))
    if len(sizes) >= 4 and (
        ((sizes > UNSCALED).mean(0) > 0.5).any() or 0 < sizes.max(initial=0) < 1 / UNSCALED
    ):
        yield (
            f"a feature is mostly beyond +-{UNSCALED:g}, or all are within +-{1 / UNSCALED:g}, and "
            "a module learns badly without scaling: scale them, or use the built-in network"
        )
    if seen >= 16 and weight < LIGHT * seen:
        yield (
            f"the mean sample weight so far is below {LIGHT:g}. A weight counts rows, so at "
            "this scale little is learned: scale the weights to a mean of about 1, not a sum of 1"
        )
