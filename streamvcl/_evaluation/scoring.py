"""Evaluates any River classifier or regressor on any stream, without task boundaries."""

import itertools
import math
import time
from collections.abc import Iterable, Mapping
from typing import Any

from streamvcl._evaluation.harness import Harness, Item
from streamvcl._evaluation.results import Evaluation
from streamvcl._evaluation.scorers import ClassScorer, NumberScorer, Scorer


def evaluate(
    model: Any,
    stream: Iterable[tuple[Any, ...]],
    held_out: Mapping[str, Any] | None = None,
    *,
    every: int | Iterable[int] = 1000,
    learned_at: Mapping[str, int] | None = None,
    test_then_train: bool = True,
) -> Evaluation:
    """Train a River classifier or regressor on a stream, and score it along the way.

    The model only learns the stream and predicts. It is never flushed or told of a boundary.

    Parameters
    ----------
    model
        Any River classifier, regressor or pipeline. It is trained in place.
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
    harness, checks = Harness(model), itertools.chain(counts, [math.inf])
    scorer, is_regression = _scorer(harness), harness.is_regressor
    result = Evaluation(
        rows=[],
        train_seconds=0,
        held_out={n: [] for n in sets},
        learned_at=ends,
        is_regression=is_regression,
    )

    def check() -> None:
        result.rows.append(seen)
        recent = result.recent_error if is_regression else result.recent_accuracy
        recent.append(scorer.end_interval())
        for name, items in sets.items():
            tested = _tested(harness, items)
            result.held_out[name].append(tested.held_out_score())
            if (coverage := tested.figures().get("coverage")) is not None:
                result.held_out_coverage[name] = coverage

    seen, due = 0, next(checks)
    for item in stream:
        for part in harness.parts(Item.of(item, "stream")):
            targets, wants_labels = harness.targets(part), True
            if test_then_train or harness.is_active:
                answers, wants_labels = harness.predict(part)
                scorer.add(answers, targets)
            started = time.perf_counter()
            if wants_labels:
                harness.learn(part)
            result.train_seconds += time.perf_counter() - started
            seen += len(targets)
            if seen >= due:
                check()
                due = next(count for count in checks if count > seen)
    if not seen:
        raise ValueError("the stream has no rows. Is it an iterator that was already used up?")
    if result.rows[-1:] != [seen]:
        check()
    return result.model_copy(update={"answered": scorer.answered, **scorer.figures()})


def _scorer(harness: Harness) -> Scorer:
    return NumberScorer() if harness.is_regressor else ClassScorer()


def _items(name: str, rows: Any) -> list[Item]:
    parts = [rows] if isinstance(rows, tuple) else rows
    items = [Item.of(part, f"held-out set {name!r}") for part in parts]
    if not any(item.labels for item in items):
        raise ValueError(f"held-out set {name!r} has no rows")
    return items


def _tested(harness: Harness, items: list[Item]) -> Scorer:
    scorer = _scorer(harness)
    for item in items:
        for part in harness.parts(item):
            scorer.add(harness.predict(part, is_next=False)[0], harness.targets(part))
    return scorer
