"""What the learner needs from whatever turns raw rows into the network's inputs."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from streamvcl._shared.layout import InputSummary
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Kind, Rows


class Encoder(Protocol):
    """An immutable value. Each snapshot has its own."""

    @classmethod
    def as_given(cls, slots: int) -> Self:
        """For a module, which reads so many features as they come."""

    def grown(self, x: Matrix, kinds: Sequence[Kind], kept: Rows) -> Self:
        """With the inputs that a chunk calls for, given each slot's kind and the rows kept."""

    @property
    def counts_targets(self) -> bool: ...

    def counted(self, chunk: Rows, gone: Rows, kept: Rows) -> Self:
        """With a learned chunk's targets, given the rows now kept and those that no longer are."""

    def discounted(self, share: float) -> Self:
        """As if it had counted only this share of the targets."""

    def read(self, x: Matrix, rows: Rows | None = None) -> tuple[Matrix, np.ndarray]:
        """The rows' inputs, and their distance embeddings, by which rows are compared.

        If `x` belongs to kept `rows`, their inputs leave their own targets out.
        """

    def unseen(self, x: Matrix) -> list[int]:
        """The categories that have values in these rows, and none that it has learned."""

    def positions(self, x: Matrix) -> np.ndarray:
        """Where the rows lie, for telling a new kind of input from a known one."""

    @property
    def features(self) -> int:
        """How many slots it has met."""

    @property
    def summary(self) -> InputSummary: ...

    @property
    def embedding_width(self) -> int: ...
