"""Inputs for free text: one for each hashed word or n-gram, or for an embedding."""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.column import Chunk
from streamvcl._features.encoders.inputs import TERM, Inputs
from streamvcl._features.encoders.numeric import PRICE
from streamvcl._features.encoders.sketch import FrequencySketch
from streamvcl._shared import matrices


class TextEncoder(NamedTuple):
    sketch: FrequencySketch = FrequencySketch()  # of the terms that have no input yet

    def grown(self, inputs: Inputs, chunk: Chunk) -> tuple[Self, Inputs]:
        if not chunk.is_new.any():
            return self, inputs
        _, slots, _ = matrices.cells(chunk.x)
        sketch = self.sketch.plus(slots[chunk.is_new[slots]], 0, len(chunk.x))
        given = np.sum(inputs.shapes == TERM, keepdims=True)
        rest, earned = sketch.admitted(PRICE, np.zeros_like(sketch.slots), given)
        return type(self)(rest), Inputs.join([inputs, Inputs.of(earned.slots, TERM)])
