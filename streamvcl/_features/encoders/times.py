"""Inputs for dates and times: their cycles, their place in time, and statistics of their hours."""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.column import Chunk
from streamvcl._features.encoders.inputs import CYCLE, DAY, SOFT, WEEKDAY, Inputs
from streamvcl._features.encoders.statistics import asked
from streamvcl._shared import matrices

YEAR = 365.2425 * DAY
PERIODS = np.array([DAY, DAY / 2, DAY / 3, DAY / 4, YEAR, YEAR / 2, YEAR / 3])
# A stream shows few years, so what follows the year or the calendar is mostly extrapolated.
HEIGHTS = np.array([1, 1, 1, 1, 1 / 2, 1 / 4, 1 / 6])
ERA = 4 * YEAR


class TimeEncoder(NamedTuple):
    def grown(self, inputs: Inputs, chunk: Chunk) -> tuple[Self, Inputs]:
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
