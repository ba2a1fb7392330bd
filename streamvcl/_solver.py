"""The effort spent on each chunk."""

from pydantic import PositiveFloat, PositiveInt

from streamvcl._config import Config


class Solver(Config):
    """How hard each chunk is fitted. None of this changes the objective.

    Parameters
    ----------
    epochs
        Passes over the chunk.
    min_steps
        The fewest steps for a chunk, however small.
    learning_rate
        Adam's rate. By default it is set for each layer from its fan-in.
    batch_size
        Rows of the chunk in each step.
    replay_batch_size
        Replayed rows beside them.
    curvature_rows
        The most rows of a chunk on which the new precision is measured.

    """

    epochs: PositiveFloat = 2.0
    min_steps: PositiveInt = 6
    learning_rate: PositiveFloat | None = None
    batch_size: PositiveInt = 256
    replay_batch_size: PositiveInt = 32
    curvature_rows: PositiveInt = 4000
