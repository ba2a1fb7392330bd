"""Chooses among models on validation rows."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel
from river import base

from streamvcl._evaluation.parallel import run_trials
from streamvcl._evaluation.results import Evaluation
from streamvcl._evaluation.scoring import evaluate
from streamvcl._features.steps import last_step, steps_of

Stream = Iterable[tuple[Any, ...]]


class Sweep(BaseModel):
    """The result of `sweep`. It is a pydantic model, as `Evaluation` is."""

    trials: dict[str, list[Evaluation]]  # for each model, one for each seed

    @property
    def scores(self) -> dict[str, float]:
        """Each model's mean score over the seeds, best first: its accuracy, or its RMSE."""
        means = {name: float(np.mean([*map(_score, runs)])) for name, runs in self.trials.items()}
        sign = 1 if self._first.is_regression else -1
        return dict(sorted(means.items(), key=lambda pair: sign * pair[1]))

    @property
    def best(self) -> str:
        return next(iter(self.scores))

    @property
    def _first(self) -> Evaluation:
        return next(iter(self.trials.values()))[0]

    def __str__(self) -> str:
        width, written = max(map(len, self.trials)), self._first._written
        seeds = {n: " ".join(written(_score(run)) for run in r) for n, r in self.trials.items()}
        return "\n".join(
            f"{n:{width}}  {written(mean)}  ({seeds[n]})" for n, mean in self.scores.items()
        )

    __repr__ = __str__


def sweep(
    models: Mapping[str, base.Classifier | base.Regressor],
    stream: Stream | Callable[[], Stream],
    validation: Mapping[str, Any] | None = None,
    *,
    seeds: int = 3,
    workers: int = 1,
    address: str | None = None,
) -> Sweep:
    """Evaluate a fresh clone of each model with each seed, on one thread a trial.

    A trial's score is its final accuracy on the `validation` sets. Without them it is its
    test-then-train accuracy, so `stream` must then be rows set aside for tuning. A regressor's is
    its RMSE, and the lowest is best.

    Parameters
    ----------
    models
        Named River classifiers, regressors or pipelines. Each step with a `seed` gets 0, 1, ...
        The members of an ensemble get seeds that differ from each other.
    stream
        As for `evaluate`, but it is read once a trial: a list, a River data set, or a function
        that returns the rows or batches.
    validation
        Named held-out sets, as for `evaluate`. Keep the test rows out of them.
    seeds
        Trials of each model.
    workers
        The most trials at once. With more than one they run as Ray tasks, with the same results.
    address
        A Ray cluster to run on. By default Ray is started on this machine alone.

    """
    if not models or seeds < 1:
        raise ValueError("a sweep needs at least one model and one seed")
    if len({isinstance(last_step(model), base.Regressor) for model in models.values()}) > 1:
        raise ValueError("classifiers and regressors cannot be ranked in one sweep")
    if len({*map(str, models)}) < len(models):
        raise ValueError(f"the models' names must differ as text: {[*models]}")
    if isinstance(stream, Iterator):
        raise TypeError("stream can be read only once: pass a list, or a function that returns it")
    sets = {name: s if isinstance(s, tuple) else list(s) for name, s in (validation or {}).items()}
    clones = [_seeded(model, seed) for model in models.values() for seed in range(seeds)]
    trials = [partial(_trial, clone, stream, sets) for clone in clones]
    on_cpu = {device for model in models.values() for device in _devices(model)} == {"cpu"}
    results = dict(run_trials(trials, workers, address, on_cpu=on_cpu))
    return Sweep(
        trials={
            str(name): [results[i * seeds + seed] for seed in range(seeds)]
            for i, name in enumerate(models)
        }
    )


def _trial(model: Any, stream: Any, validation: Mapping[str, Any]) -> Evaluation:
    rows = stream() if callable(stream) else stream
    model = copy.deepcopy(model)  # so that trained models do not pile up in the list of trials
    result = evaluate(model, rows, validation, every=(), test_then_train=not validation)
    if not validation and not result.answered:
        raise ValueError("no row was predicted: give validation sets, or smaller batches")
    return result


def _seeded(model: Any, seed: int) -> Any:
    if isinstance(model, list | tuple):
        return [_seeded(member, seed * len(model) + i) for i, member in enumerate(model)]
    if steps := steps_of(model):
        return type(model)(*((name, _seeded(step, seed)) for name, step in steps.items()))
    changes = {name: _seeded(inner, seed) for name, inner in _inner(model).items()}
    return model.clone(changes | ({"seed": seed} if "seed" in model._get_params() else {}))


def _devices(model: Any) -> set[str]:
    """All that it names, at any depth."""
    if isinstance(model, list | tuple):
        return {device for member in model for device in _devices(member)}
    own = {str(model.device)} if "device" in model._get_params() else set()
    return own | _devices([*(steps_of(model) or _inner(model)).values()])


def _inner(model: Any) -> dict[str, Any]:
    """Its arguments that are estimators, or lists of them."""

    def holds_estimators(value: Any) -> bool:
        members = value if isinstance(value, list | tuple) and value else [value]
        return all(isinstance(member, base.Estimator) for member in members)

    arguments = {name: getattr(model, name, None) for name in model._get_params()}
    return {name: value for name, value in arguments.items() if holds_estimators(value)}


def _score(run: Evaluation) -> float:
    if not run.is_regression:
        return (run.final_accuracy if run.held_out else run.accuracy) or 0.0
    error = run.final_error if run.held_out else run.rmse
    return math.inf if error is None or math.isnan(error) else error
