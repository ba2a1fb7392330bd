"""Inputs for dates and times: their cycles, their place in time, and statistics of their hours."""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.column import Chunk
from streamvcl._features.encoders.inputs import CYCLE, DAY, LEVEL, SOFT, TENT, WEEKDAY, Inputs
from streamvcl._features.encoders.statistics import asked
from streamvcl._shared import matrices
from streamvcl._shared.rows import Rows

YEAR = 365.2425 * DAY
PERIODS = np.array([DAY, DAY / 2, DAY / 3, DAY / 4, YEAR, YEAR / 2, YEAR / 3])
# A stream shows few years, so what follows the year or the calendar is mostly extrapolated.
HEIGHTS = np.array([1, 1, 1, 1, 1 / 2, 1 / 8, 1 / 18])
ERA = 10 * YEAR
TRENDING = 0.1  # the share of the targets' variance that time must explain
REACH = 4  # of a ramp, in spans of time so far. It is also its greatest height


class TimeEncoder(NamedTuple):
    def grown(self, inputs: Inputs, chunk: Chunk) -> tuple[Self, Inputs]:
        if chunk.kept.numbers is not None:
            known = np.flatnonzero(chunk.is_own & ~chunk.is_new).tolist()
            inputs = Inputs.join([inputs, *(_ramp(slot, inputs, chunk.kept) for slot in known)])
        if not len(new := np.flatnonzero(chunk.is_new)):
            return self, inputs
        latest = np.fmax.reduce(matrices.picked(chunk.x, new))
        new, latest = new[~np.isnan(latest)], latest[~np.isnan(latest)]
        places = Inputs.of(new, SOFT, latest, ERA)
        inputs = Inputs.join([inputs, *map(_cycles, new.tolist()), places])
        return self, asked(asked(inputs, new, DAY), new, 7 * DAY)


def _cycles(slot: int) -> Inputs:
    waves = [Inputs.of(slot, CYCLE, shift * PERIODS, PERIODS, HEIGHTS) for shift in (0, 0.25)]
    return Inputs.join([*waves, Inputs.of(slot, WEEKDAY, np.arange(7))])


def _ramp(slot: int, inputs: Inputs, kept: Rows) -> Inputs:
    """A linear trend, each time that the span has doubled, as far as the targets show one.

    Without that, a network would take every passing spell for a trend.
    """
    times = matrices.picked(kept.x, np.array([slot]))[:, 0]
    times, is_dated = times[~np.isnan(times)], ~np.isnan(times)
    longest = inputs.scales[(inputs.slots == slot) & (inputs.shapes == TENT)].max(initial=0)
    if len(times) < 10 / TRENDING or (length := REACH * np.ptp(times)) <= 2 * longest:
        return Inputs()
    ranks = np.searchsorted(np.sort(kept.numbers), kept.numbers[is_dated])
    categories = matrices.picked(kept.x, np.unique(inputs.slots[inputs.shapes == LEVEL]))[is_dated]
    share = max(_explained(ranks, times, levels) for levels in (0 * times, *categories.T))
    if share < TRENDING:
        return Inputs()
    return Inputs.of(slot, TENT, times.min() + length, length, REACH * share, np.inf)


def _explained(ranks: np.ndarray, times: np.ndarray, levels: np.ndarray) -> float:
    """The squared correlation within the levels, which may be series of different sizes."""
    _, groups, counts = np.unique(levels, return_inverse=True, return_counts=True)
    within = ranks - (np.bincount(groups, ranks) / counts)[groups]
    centred = times - times.mean()
    return float((within @ centred) ** 2 / (within @ within * (centred @ centred) + 1e-30))
