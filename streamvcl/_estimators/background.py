"""A model that many threads may use, and whose updates keep none of them waiting."""

import copy
import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self, TypeVar

import numpy as np
from river import base, compose

from streamvcl._estimators import pipelines
from streamvcl._estimators.status import Status
from streamvcl._estimators.worker import Worker
from streamvcl._features.reader import Schema
from streamvcl._features.steps import at_the_last_step
from streamvcl._shared.predictive import Uncertainty

T = TypeVar("T")


class Background(base.Wrapper[Any], base.Estimator):
    """Learns on another thread, while any number of threads predict from the last snapshot.

    Rows are checked in the caller, and then queued. When the queue is full, learning waits. After
    `flush`, the model is bit for bit the one that would have learned the same rows inline.
    If an update raises, the next call that learns, flushes, saves or leaves the context raises
    that error instead of doing its own work. No row that was accepted is lost.

    Leaving the context waits for the queue, without a `flush`, and hands `model` back.

    Parameters
    ----------
    model
        A `ContinualClassifier` or `ContinualRegressor`, or a pipeline that ends in one. It learns
        in place: use it only through this wrapper until the context is left.

    Examples
    --------
    >>> from river import datasets
    >>> from streamvcl import Background, ContinualClassifier

    >>> model = ContinualClassifier(seed=0)
    >>> with Background(model) as served:
    ...     for x, y in datasets.Phishing().take(100):
    ...         guess = served.predict_one(x)
    ...         served.learn_one(x, y)
    >>> model.status.rows_seen
    100

    """

    def __init__(self, model: Any) -> None:
        self.model = model
        if not pipelines.is_ours(last := self._last_step):
            raise TypeError(
                f"Background needs a {pipelines.OURS}, or a pipeline that ends in one, not "
                f"{type(last).__name__}"
            )
        engine = last._engine  # a second wrapper shares the first one's thread
        self._worker = last._engine = engine if isinstance(engine, Worker) else Worker(last)

    def __enter__(self) -> Self:
        if self._last_step._engine is not self._worker:
            type(self).__init__(self, self.model)
        return self

    def __exit__(self, *raised: object) -> None:
        """Calls that come later still take turns, but learn inline."""
        self._worker.retire()

    def learn_one(self, x: Any, y: Any, w: float = 1.0, **keywords: Any) -> None:
        with self._worker.learning():
            self.model.learn_one(x, y, w=w, **keywords)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0, **keywords: Any) -> None:
        with self._worker.learning():
            self.model.learn_many(X, y, w=w, **keywords)

    def flush(self) -> None:
        """Wait for the queue, and then flush the model. Predictions go on meanwhile."""
        with self._worker.idle():
            self._last_step.flush()

    def relabel(self, mapping: Mapping[Any, Any]) -> None:
        """Wait for the queue, and then relabel the classifier."""
        with self._worker.idle(), self._worker.in_use():
            self._last_step.relabel(mapping)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Wait for the queue, and then save the model, without a flush. Predictions go on."""
        if self.model is not self._last_step:
            raise TypeError(
                "a checkpoint cannot hold a pipeline's other steps: pickle this Background instead"
            )
        with self._worker.idle():
            self.model.save(path)

    @property
    def status(self) -> Status:
        """The model's, at once. Queued rows count as pending."""
        return self._worker.asked(lambda model: model.status)

    @property
    def is_full(self) -> bool:
        """Whether a call that learns would now wait for room in the queue."""
        return self._worker.is_full

    @property
    def schema(self) -> Schema:
        return self._worker.asked(lambda model: model.schema)

    @property
    def classes_(self) -> np.ndarray:
        return self._worker.asked(lambda model: model.classes_)

    @property
    def importances(self) -> dict[Hashable, float]:
        return self._worker.asked(lambda model: model.importances)

    def predict_one(self, x: Any, **keywords: Any) -> Any:
        return self._ask_one(lambda model: model.predict_one(x, **keywords))

    def predict_proba_one(self, x: Any, **keywords: Any) -> dict[Any, float]:
        return self._ask_one(lambda model: model.predict_proba_one(x, **keywords))

    def predict_dist_one(self, x: Any, *, task: Hashable = None) -> Any:
        if not isinstance(self._last_step, base.Regressor):
            raise TypeError("a classifier's distribution is its predict_proba_one")
        return self.predict_one(x, with_dist=True, task=task)

    def predict_many(self, X: Any, *, task: Any = None) -> Any:
        return self._ask(pipelines.predict_many, X, task=task)

    def predict_proba_many(self, X: Any, *, task: Any = None) -> Any:
        return self._ask(pipelines.predict_proba_many, X, task=task)

    def predict_proba(self, X: Any, *, task: Any = None) -> np.ndarray:
        return np.asarray(self.predict_proba_many(X, task=task))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, task: Any = None) -> Any:
        return self._ask(pipelines.predict_interval, X, coverage=coverage, task=task)

    def predict_uncertainty(self, X: Any, *, task: Any = None) -> Uncertainty:
        return self._ask(pipelines.predict_uncertainty, X, task=task)

    def predict_sample(self, X: Any, **keywords: Any) -> Any:
        return self._ask(lambda model, X: model.predict_sample(X, **keywords), X)

    def explain(self, X: Any, **keywords: Any) -> Any:
        return self._ask(lambda model, X: model.explain(X, **keywords), X)

    def debug_one(self, x: Any, **keywords: Any) -> str:
        return self._ask_one(lambda model: model.debug_one(x, **keywords))

    def _ask(self, ask: Callable[..., T], X: Any, **keywords: Any) -> T:
        self._worker.give_way()
        if self.model is not self._worker.model:
            with self._worker.in_use():
                _, X = at_the_last_step(self.model, X)
        return self._worker.asked(lambda model: ask(model, X, **keywords))

    def _ask_one(self, ask: Callable[[Any], T]) -> T:
        """A pipeline is asked whole, since River shares a row's keywords among its steps."""
        self._worker.give_way()
        if self.model is self._worker.model:
            return self._worker.asked(ask)
        with self._worker.in_use():
            return ask(self.model)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """River's would copy the locks."""
        if not include_attributes:
            return super().clone(new_params)
        if new_params:
            raise ValueError("to change a model that has learned, clone it and wrap the clone")
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        with self._worker.idle(), self._worker.in_use():
            return {"model": copy.deepcopy(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Background.__init__(self, state["model"])

    @property
    def _last_step(self) -> Any:
        """By this name, River takes the wrapper for a classifier or a regressor."""
        last = self.model
        while isinstance(last, compose.Pipeline):
            last = last._last_step
        return last

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    _served = _wrapped_model  # River's other wrappers do not pass batches on, so `evaluate` asks

    @property
    def _raw_memory_usage(self) -> int:
        return self.status.bytes_held
