"""How well a model answered blocks of rows, beside naive guesses that knew as much."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from streamvcl._estimators.either import Model
from streamvcl._estimators.regressor import ContinualRegressor

LEAST_PROBABILITY = 1e-15  # as in River's log loss


class Scores:
    """A row's miss is its squared error, or 1 for a wrong label."""

    def __init__(self, model: Model) -> None:
        self.is_regression = isinstance(model, ContinualRegressor)
        self.rows = self.longest = self.unknown = self.pairs = 0
        self.missed = self.log_loss = self.ranked = 0.0
        self.naive = defaultdict[str, float](float)
        self.labels: set[Any] = set()
        self.points: list[tuple[int, Any]] = []  # a block's last row's number, and its score

    def add(self, model: Any, X: Any, y: list[Any], guesses: dict[str, Any], last_row: int) -> None:
        if self.is_regression:
            answers = np.asarray(model.predict_many(X))
        else:
            labels, p = model.classes_, model.predict_proba(X)
            self._add_probabilities(labels.tolist(), p, y)
            answers = labels[p.argmax(1)]
        missed = self._missed(answers.tolist(), y)
        self.rows, self.longest = self.rows + len(y), max(self.longest, len(y))
        self.missed += missed
        self.points.append((last_row, self._score(missed / len(y))))
        for name, guess in guesses.items():
            self.naive[name] += self._missed([guess] * len(y), y)

    def _missed(self, answers: list[Any], y: list[Any]) -> float:
        pairs = zip(answers, y, strict=True)
        return float(sum((a - b) ** 2 if self.is_regression else a != b for a, b in pairs))

    def _score(self, mean_miss: float) -> float:
        return float(mean_miss**0.5) if self.is_regression else 1 - mean_miss

    def _add_probabilities(self, labels: list[Any], p: np.ndarray, y: list[Any]) -> None:
        places = {label: place for place, label in enumerate(labels)}
        outputs = np.array([places.get(label, -1) for label in y])
        own = p[np.arange(len(y)), outputs] * (outputs >= 0)
        self.unknown += int(np.sum(outputs < 0))
        self.log_loss -= np.log(own.clip(LEAST_PROBABILITY)).sum()
        self.labels.update(labels, y)
        # Rows are ranked within a block. Across blocks, a sorted file's order would rank them.
        firsts, others = p[outputs == 0, :1], p[outputs != 0, 0]
        self.pairs += len(firsts) * len(others)
        self.ranked += np.sum(np.sign(firsts - others) + 1) / 2

    def report(self) -> None:
        if not self.rows:
            return
        form = "RMSE {:.4g}" if self.is_regression else "accuracy {:.3f}"
        ours = form.format(self._score(self.missed / self.rows))
        if not self.is_regression:
            ours += f", log loss {self.log_loss / self.rows:.3f}"
        if len(self.labels) == 2 and self.pairs:
            ours += f", AUC {self.ranked / self.pairs:.3f}"
        name = min(self.naive, key=self.naive.__getitem__)
        print(
            f"Scored on {self.rows:,} rows, by predicting blocks of up to {self.longest:,} "
            f"before learning them:\n  {ours}\n"
            f"  against {form.format(self._score(self.naive[name] / self.rows))} for {name} "
            "before the block"
        )
        if self.missed > self.naive[name]:
            print("The model did worse than that naive guess.")
        if self.unknown:
            print(f"Rows whose label was new, which raise the log loss: {self.unknown:,}.")

    def plot(self, path: Path) -> None:
        from streamvcl._evaluation.plots import plot_evaluation  # matplotlib is slow to import

        rows, scores = [row for row, _ in self.points], [score for _, score in self.points]
        plot_evaluation(rows, scores, {}, "RMSE" if self.is_regression else "accuracy").savefig(
            path
        )
