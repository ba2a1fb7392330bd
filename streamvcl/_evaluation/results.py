"""What an evaluation measured, and the figures that follow from it."""

import os
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEAR_ITS_BEST = 0.05


class Evaluation(BaseModel):
    """The result of `evaluate`. A figure that does not apply is None.

    It is a pydantic model: `model_dump_json` and `model_validate_json` store and restore it.
    """

    rows: list[int]  # how many had been learned at each check; the last check ends the stream
    train_seconds: float
    # Test-then-train, over the rows that the model answered.
    answered: int = 0
    accuracy: float | None = None
    log_loss: float | None = None
    calibration_error: float | None = None
    recent_accuracy: list[float | None] = []  # between each check and the one before
    # Held-out sets.
    held_out: dict[str, list[float]] = {}  # each one's accuracy at each check
    learned_at: dict[str, int] = {}  # the row count by which it was learned, where that is known

    @property
    def final_accuracy(self) -> float | None:
        """The mean over the held-out sets at the last check."""
        return _mean([scores[-1] for scores in self.held_out.values()])

    @property
    def average_accuracy(self) -> list[float | None]:
        """At each check, the mean over the held-out sets, but for those known to be still ahead."""
        return [
            _mean(
                [s[i] for name, s in self.held_out.items() if self.learned_at.get(name, 0) <= rows]
            )
            for i, rows in enumerate(self.rows)
        ]

    @property
    def anytime_accuracy(self) -> float | None:
        """The mean of `average_accuracy` over the checks."""
        return _mean([score for score in self.average_accuracy if score is not None])

    @property
    def forgetting(self) -> float | None:
        """The mean fall from a set's best earlier accuracy, since it was learned, to its last."""
        return _mean([max(scores[:-1]) - scores[-1] for scores in self._since_learned()])

    @property
    def backward_transfer(self) -> float | None:
        """The mean change in a set's accuracy from when it was learned to the end."""
        return _mean([scores[-1] - scores[0] for scores in self._since_learned()])

    def _since_learned(self) -> list[list[float]]:
        """Unless we are told, a set is learned when it first comes near its best accuracy."""
        tails = []
        for name, scores in self.held_out.items():
            if name in self.learned_at:
                first = int(np.searchsorted(self.rows, self.learned_at[name]))
            else:
                first = int(np.argmax(np.array(scores) >= max(scores) - NEAR_ITS_BEST))
            tails.append(scores[first:])
        return [tail for tail in tails if len(tail) > 1]

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the accuracies along the stream, and save the figure if there is a `path`."""
        from streamvcl._evaluation.plots import plot_evaluation  # matplotlib is slow to import

        figure = plot_evaluation(self.rows, self.recent_accuracy, self.held_out)
        if path is not None:
            figure.savefig(path)
        return figure

    def __str__(self) -> str:
        figures = {
            "test-then-train accuracy": self.accuracy,
            "log loss": self.log_loss,
            "calibration error": self.calibration_error,
            "final held-out accuracy": self.final_accuracy,
            **{f"  {name}": scores[-1] for name, scores in self.held_out.items()},
            "anytime accuracy": self.anytime_accuracy,
            "forgetting": self.forgetting,
            "backward transfer": self.backward_transfer,
        }
        lines = {"rows": f"{self.rows[-1]:,}"}
        lines |= {name: f"{value:.3f}" for name, value in figures.items() if value is not None}
        width = max(map(len, lines))
        return "\n".join(f"{name:{width}}  {value:>9}" for name, value in lines.items())

    __repr__ = __str__


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
