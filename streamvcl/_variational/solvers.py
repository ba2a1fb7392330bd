"""The effort spent on each chunk."""

import math
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt

from streamvcl._shared.config import Config

MOST = 10**7  # each step's rows are drawn beforehand, and more could not be held
NOVEL_EFFORT = 15  # times the fewest steps, added for rows that are all new: the mean has far to go


class BatchSizes(Config):
    batch_size: PositiveInt = 256
    replay_batch_size: PositiveInt = 32
    curvature_rows: PositiveInt = 4000


class Solver(BatchSizes):
    """Steps on the means, and the precision in closed form. None of this changes the objective.

    Parameters
    ----------
    epochs
        Passes over the chunk.
    min_steps
        The fewest steps for a chunk, however small. New classes get up to 90 more.
    learning_rate
        Adam's rate. By default it is set for each layer from its fan-in.
    batch_size
        Rows of the chunk in each step.
    replay_batch_size
        Replayed rows beside them. Beside sorted rows or new classes, up to `batch_size`.
    curvature_rows
        The most rows of a chunk on which the new precision is measured.
    cuda_graph
        On CUDA, capture each chunk's step as a graph. Its gain has not been measured.

    """

    epochs: Annotated[float, Field(gt=0, le=MOST)] = 2.0
    min_steps: Annotated[int, Field(gt=0, le=MOST)] = 6
    learning_rate: PositiveFloat | None = None
    cuda_graph: bool = False

    def _suited(self, novelty: float, emphasis: float) -> Self:
        """With more steps for novel rows, and more draws for replayed ones that weigh more."""
        more = round(novelty * (NOVEL_EFFORT * min(self.min_steps, Solver().min_steps)))
        rows = max(
            min(int(emphasis * self.replay_batch_size), self.batch_size), self.replay_batch_size
        )
        return self.model_copy(
            update={"min_steps": self.min_steps + more, "replay_batch_size": rows}
        )

    def _steps(self, rows: int) -> int:
        return max(math.ceil(self.epochs * max(rows / self.batch_size, 1)), self.min_steps)


class PaperSolver(BatchSizes):
    """The paper's protocol: Adam on means and log-variances, with early stopping.

    It is many times slower than `Solver`, and cannot fit a Kronecker-factored posterior. UCL and
    UCB need it. `batch_size`, `replay_batch_size` and `curvature_rows` are as in `Solver`.

    Parameters
    ----------
    max_epochs
        The most passes over a chunk.
    patience
        Stop after this many epochs without a lower held-out loss, and keep the best epoch.
    held_out
        The share of a chunk that decides when to stop. Those rows are not fitted.
    learning_rate
        Adam's rate.

    """

    max_epochs: PositiveInt = 100
    patience: PositiveInt = 5
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    learning_rate: PositiveFloat = 1e-3
