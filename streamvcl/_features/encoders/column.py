"""What the encoder of one kind of column is given, and what it gives."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from streamvcl._features.encoders.inputs import Inputs
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Rows


class Chunk(NamedTuple):
    """The masks have an entry for each slot."""

    x: Matrix
    is_own: np.ndarray  # of the encoder's kind
    is_new: np.ndarray  # its own, and with no input so far
    is_regular: np.ndarray  # and not among the rare features of sparse rows
    has_statistics: np.ndarray  # in which targets have been counted
    kept: Rows  # of the chunks before it


class ColumnEncoder(Protocol):
    """An immutable value, which holds what it must remember of its columns."""

    def grown(self, inputs: Inputs, chunk: Chunk) -> tuple[Self, Inputs]:
        """After a chunk: itself, and all the inputs, with any that its columns now need."""
