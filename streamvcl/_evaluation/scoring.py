"""Evaluates any River classifier on any stream, without task boundaries."""

import itertools
import math
import time
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamvcl._evaluation.adapter import Adapter, Answer, Item
from streamvcl._evaluation.results import Evaluation

BINS = 15  # of confidence, for the calibration error
LEAST_PROBABILITY = 1e-15  # what the log loss takes for a label that was ruled out or left out


def evaluate(
    model: Any,
    stream: Iterable[tuple[Any, ...]],
    held_out: Mapping[str, Any] | None = None,
    *,
    every: int | Iterable[int] = 1000,
    learned_at: Mapping[str, int] | None = None,
    test_then_train: bool = True,
) -> Evaluation:
    """Train a River classifier on a stream, and score it along the way.

    The model only learns the stream and predicts. It is never flushed or told of a boundary.

    Parameters
    ----------
    model
        Any River classifier or pipeline. It is trained in place.
    stream
        Rows `(x, y)` or batches `(X, y)`. A third item holds keywords, such as `w` or `task`.
    held_out
        Named sets to score at each check: a batch `(X, y)`, or a list of rows.
    every
        The rows between checks, or the row counts at which to check. A check waits for the end of
        a batch, and there is always one at the end of the stream.
    learned_at
        For the held-out sets where you know it, the row count by which their kind of data has
        been seen. The model is not told.
    test_then_train
        Whether to predict each row or batch before it is learned.

    Examples
    --------
    >>> from river import datasets, tree
    >>> result = evaluate(tree.HoeffdingTreeClassifier(), datasets.Phishing())
    >>> round(result.accuracy, 2)
    0.88

    """
    if not isinstance(every, Iterable) and every < 1:
        raise ValueError(f"every must be at least 1, not {every}")
    if not isinstance(held_out, Mapping | None):
        raise TypeError("the held-out sets need names: pass a dict such as {'test': (X, y)}")
    counts = sorted(every) if isinstance(every, Iterable) else itertools.count(every, every)
    sets = {str(name): _items(name, rows) for name, rows in (held_out or {}).items()}
    ends = {str(name): rows for name, rows in (learned_at or {}).items()}
    if unknown := ends.keys() - sets.keys():
        raise ValueError(f"learned_at names {min(unknown)!r}, which is not in held_out")
    adapter, tally, checks = Adapter(model), Tally(), itertools.chain(counts, [math.inf])
    result = Evaluation(rows=[], train_seconds=0, held_out={n: [] for n in sets}, learned_at=ends)

    def check() -> None:
        result.rows.append(seen)
        result.recent_accuracy.append(tally.end_interval())
        for name, items in sets.items():
            result.held_out[name].append(_accuracy(adapter, items))

    seen, due = 0, next(checks)
    for item in stream:
        for part in adapter.parts(Item.of(item, "stream")):
            labels, wants_labels = part.labels, True
            if test_then_train or adapter.is_active:
                answers, wants_labels = adapter.predict(part)
                tally.add(answers, labels)
            started = time.perf_counter()
            if wants_labels:
                adapter.learn(part)
            result.train_seconds += time.perf_counter() - started
            seen += len(labels)
            if seen >= due:
                check()
                due = next(count for count in checks if count > seen)
    if not seen:
        raise ValueError("the stream has no rows. Is it an iterator that was already used up?")
    if result.rows[-1:] != [seen]:
        check()
    return result.model_copy(update=tally.figures())


def held_out_accuracy(model: Any, batch: tuple[Any, ...]) -> float:
    return _accuracy(Adapter(model), [Item(*batch)])


class Tally:
    """Test-then-train sums. As in River, a row with no answer is left out."""

    def __init__(self) -> None:
        self.answered = self.hits = self.with_probabilities = 0
        self.loss = 0.0
        self.overconfidence = [0.0] * BINS
        self._before = 0, 0

    def add(self, answers: list[Answer], labels: list[Hashable]) -> None:
        for answer, label in zip(answers, labels, strict=True):
            if not answer:
                continue
            best = _best(answer)
            hit, confidence = bool(best == label), answer[best]
            self.answered += 1
            self.hits += hit
            if confidence is not None:
                self.with_probabilities += 1
                self.loss -= math.log(max(answer.get(label) or 0, LEAST_PROBABILITY))
                self.overconfidence[min(int(confidence * BINS), BINS - 1)] += confidence - hit

    def end_interval(self) -> float | None:
        (answered, hits), self._before = self._before, (self.answered, self.hits)
        return (self.hits - hits) / (self.answered - answered) if self.answered > answered else None

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {"answered": self.answered}
        if self.answered:
            figures["accuracy"] = self.hits / self.answered
        if rows := self.with_probabilities:
            figures["log_loss"] = self.loss / rows
            figures["calibration_error"] = float(sum(map(abs, self.overconfidence))) / rows
        return figures


def _items(name: str, rows: Any) -> list[Item]:
    parts = [rows] if isinstance(rows, tuple) else rows
    items = [Item.of(part, f"held-out set {name!r}") for part in parts]
    if not any(item.labels for item in items):
        raise ValueError(f"held-out set {name!r} has no rows")
    return items


def _accuracy(adapter: Adapter, items: list[Item]) -> float:
    """Here a row with no answer counts as wrong."""
    if adapter.is_active:  # asking it would draw on its random numbers
        adapter = Adapter(adapter.model.classifier)
    hits = [
        bool(answer) and _best(answer) == label
        for item in items
        for part in adapter.parts(item)
        for answer, label in zip(adapter.predict(part)[0], part.labels, strict=True)
    ]
    return float(np.mean(hits))


def _best(answer: Answer) -> Hashable:
    return max(answer, key=lambda label: answer[label] or 0)
