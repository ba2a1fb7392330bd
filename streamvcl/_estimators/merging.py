"""Several analytic models, or shards learned apart, to one that has learned all their rows."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from streamvcl._analytic.learner import AnalyticLearner
from streamvcl._estimators.base import ContinualEstimator
from streamvcl._estimators.pipelines import OURS, is_ours
from streamvcl._evaluation.harness import Harness, Item
from streamvcl._evaluation.parallel import run_trials
from streamvcl._stream.chunks import Pending
from streamvcl._stream.engine import Engine
from streamvcl._stream.state import State

Model = TypeVar("Model", bound=ContinualEstimator[Any])


def merge(models: Iterable[Model]) -> Model:
    """A new model, equal up to rounding to one that learned all their rows and was flushed.

    They must use the analytic method, with one seed, width and backbone. Their classes, columns
    and scales may differ. Other settings are the first model's. A row that two of them learned
    counts twice.

    Examples
    --------
    >>> from streamvcl import ContinualClassifier, merge

    >>> here, there = (ContinualClassifier((64,), "analytic", seed=0) for _ in range(2))
    >>> here.learn_many([{"legs": 4}, {"legs": 3}], ["cat", "cat"])
    >>> there.learn_many([{"legs": 2, "wings": 2}] * 2, ["hen", "hen"])
    >>> merge([here, there]).predict_many([{"legs": 4}, {"legs": 2, "wings": 2}])
    array(['cat', 'hen'], dtype=object)

    """
    if hasattr(models, "learn_one"):
        raise TypeError("merge takes a list of models")
    whole = None
    for model in models:
        check_mergeable(model)
        if whole is None:
            whole = copy.deepcopy(model)
            whole.flush()
            continue
        try:
            _add(whole, model)
        except ValueError as error:
            raise ValueError(f"the models cannot be merged: {error}") from None
    if whole is None:
        raise ValueError("merge needs at least one model")
    return whole


def check_mergeable(model: Any) -> None:
    if not is_ours(model):
        raise TypeError(
            f"a {type(model).__name__} cannot be merged, only a {OURS}. The steps of a pipeline "
            "learn from each shard's rows, and so would disagree: pass raw rows"
        )
    settings = model._checked_settings
    if not isinstance(model._engine.learner, AnalyticLearner):
        raise ValueError(
            f'only models with method="analytic" can be merged, not {settings.method!r}: networks '
            "that were trained apart give their hidden units different meanings"
        )
    if settings.half_life:
        raise ValueError("a model with a half_life cannot be merged: its rows' order matters")


def blank(model: Model) -> Model:
    """One that reads rows as this does, and has learned none."""
    twin = copy.deepcopy(model)
    twin._engine = Engine(twin._engine.options, twin._engine.learner, State(), Pending([]))
    return twin


def _add(whole: Model, part: Model) -> None:
    if whole._PROBLEM is not part._PROBLEM:
        raise ValueError("one is a classifier, and another a regressor")
    ours, theirs = _identity(whole), _identity(part)
    if name := next((name for name in ours if ours[name] != theirs[name]), None):
        raise ValueError(
            f"their {name}s differ, and so their features do. Give all the same {name} at the start"
        )
    engine, (state, pending) = whole._engine, part._engine.progress
    state = state.ahead(pending, pending.size, part._engine.learner, part._engine.options)
    learner: Any = engine.learner
    if (snapshot := state.snapshot) is None:
        return
    places = whole._reader.include(part._reader)
    shape = len(whole._reader.columns.slots), whole._reader.targets.outputs
    merged = learner.including(engine.state.snapshot, snapshot, places, shape)
    engine.adopt(merged, state, whole._reader.columns.slots_of(part._reader.columns))


def _identity(model: Any) -> dict[str, Any]:
    """What the random features depend on."""
    features, backbone = model._engine.learner.network, model._reader.backbone
    return {
        "seed": features.seed,
        "width": features.width,
        "backbone": backbone and backbone.digest,
    }


def learn_shards(
    model: Model, shards: Iterable[Any], *, workers: int = 1, address: str | None = None
) -> Model:
    """A new model that knows what `model` does, and every shard. `model` is left as it is.

    Parameters
    ----------
    model
        One with the analytic method.
    shards
        Each is a batch `(X, y)`, a stream of rows or batches as for `evaluate`, or a function that
        returns either. A function is called on the worker, so that its rows never travel.
    workers
        The most shards at once. With more than one they run as Ray tasks, with the same result.
        A shard whose worker dies starts again from nothing, up to three times.
    address
        A Ray cluster to run on. By default Ray is started on this machine alone.

    """
    check_mergeable(model)
    empty = blank(model)
    trials = [partial(_learned, empty, *numbered) for numbered in enumerate(shards)]
    with closing(
        run_trials(trials, workers, address, on_cpu=str(model.device) == "cpu")
    ) as results:
        return merge(chain([model], _in_order(results)))


def _learned(empty: Model, position: int, shard: Any) -> Model:
    model = copy.deepcopy(empty)
    harness = Harness(model)
    try:
        rows = shard() if callable(shard) else shard
        for item in [rows] if isinstance(rows, tuple) or rows is None else rows:
            harness.learn(Item.of(item, "a shard that is not a tuple (X, y)"))
    except Exception as error:
        error.add_note(f"This was in shards[{position}].")
        raise
    model.flush()
    return model


def _in_order(results: Iterable[tuple[int, Model]]) -> Iterator[Model]:
    """So that neither the order of the classes nor any bit depends on which worker was quicker."""
    early, due = {}, 0
    for position, model in results:
        early[position] = model
        while due in early:
            yield early.pop(due)
            due += 1
