"""Scales of features and of weights at which a network would fail without a word."""

from collections.abc import Iterator

import numpy as np

UNSCALED = 100.0
LIGHT = 0.05


def scale_warnings(x: np.ndarray, weight: float, seen: int) -> Iterator[str]:
    """Given a chunk's rows, and the total `weight` of all the rows `seen`."""
    head = x[:64]
    if len(head) >= 4 and ((np.abs(head) > UNSCALED).mean(0) > 0.5).any():
        yield (
            f"a feature is mostly beyond +-{UNSCALED:g}, and networks learn badly without "
            "scaling: put preprocessing.StandardScaler() in front, or scale pixels to [0, 1]"
        )
    if seen >= 16 and weight < LIGHT * seen:
        yield (
            f"the mean sample weight so far is below {LIGHT:g}. A weight counts rows, so at "
            "this scale little is learned: scale the weights to a mean of about 1, not a sum of 1"
        )
