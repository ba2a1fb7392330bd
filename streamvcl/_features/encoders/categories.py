"""Inputs for categories: target statistics, and an indicator for each of the commonest levels."""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.column import Chunk
from streamvcl._features.encoders.inputs import LEVEL, Inputs
from streamvcl._features.encoders.sketch import FrequencySketch
from streamvcl._features.encoders.statistics import asked
from streamvcl._shared import matrices

PRICE = 2.5  # of an indicator, in rows: a level must come three times, at first
MOST_INDICATORS = 256  # of a column whose other levels have statistics to speak for them


class CategoryEncoder(NamedTuple):
    sketch: FrequencySketch = FrequencySketch()

    def grown(self, inputs: Inputs, chunk: Chunk) -> tuple[Self, Inputs]:
        x, is_own = chunk[:2]
        if not is_own.any():
            return self, inputs
        _, slots, levels = matrices.cells(x)
        counted, owned = is_own[slots], inputs.where(inputs.shapes == LEVEL)
        sketch = self.sketch.plus(slots[counted], levels[counted], len(x))
        is_owned = np.isin(sketch.keys, owned.slots + 1j * owned.centres)
        sketch = sketch.where(is_own[sketch.slots] & ~is_owned)
        given = np.bincount(owned.slots, minlength=len(is_own))
        most = np.where(chunk.has_statistics, MOST_INDICATORS, np.inf)
        sketch = sketch.where((given < most)[sketch.slots])
        rest, earned = sketch.admitted(PRICE, sketch.slots, given, most)
        inputs = Inputs.join([inputs, Inputs.of(earned.slots, LEVEL, earned.levels)])
        return type(self)(rest), asked(inputs, np.flatnonzero(is_own & chunk.is_regular))
