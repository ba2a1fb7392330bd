"""Rows or batches to any River classifier or regressor, whether or not it takes batches."""

import contextlib
import inspect
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from river import active, base, naive_bayes

from streamvcl._features import tables, vectors
from streamvcl._features.steps import at_the_last_step, last_step, steps_of

Answer = dict[Any, float | None]  # a probability for each label; None if the model gives none


class Forecast(NamedTuple):
    """A regressor's answer, with its 90% interval if it gives one."""

    mean: float
    lower: float = -math.inf
    upper: float = math.inf


class Item(NamedTuple):
    """One row, or one batch, of a stream."""

    x: Any
    y: Any
    keywords: Mapping[str, Any] = {}

    @classmethod
    def of(cls, item: Any, source: str) -> Self:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise TypeError(f"{source} must yield rows (x, y) or batches (X, y), as [(X, y)] does")
        return cls(*item)

    @property
    def is_row(self) -> bool:
        """By its label, since a backbone's row may be an array, and its batch a dict."""
        if isinstance(self.y, tuple):
            return isinstance(self.x, Mapping | str)
        return not isinstance(self.y, list) and not np.ndim(self.y)

    @property
    def labels(self) -> list[Hashable]:
        if self.is_row:
            return [self.y]
        return vectors.read_labels(self.y, self._count)

    @property
    def numbers(self) -> list[float]:
        if self.is_row:
            return [vectors.read_number(self.y)]
        return vectors.read_numbers(self.y, self._count)

    @property
    def _count(self) -> int:
        counted = self.y if isinstance(self.x, Mapping) else self.x
        return counted.shape[0] if hasattr(counted, "shape") else len(counted)

    def rows(self) -> Iterator["Item"]:
        if self.is_row:
            yield self
            return
        xs: list[Any]
        if (frame := tables.as_frame(self.x)) is not None:
            xs = frame.rows(named=True)
        elif (array := np.asarray(self.x)).ndim == 1:
            xs = array.tolist()  # texts, or dicts
        else:
            xs = [dict(enumerate(row)) for row in array.reshape(len(array), -1).tolist()]
        columns = {k: np.broadcast_to(v, len(xs)).tolist() for k, v in self.keywords.items()}
        for i, (x, y) in enumerate(zip(xs, self.labels, strict=True)):
            yield Item(x, y, {name: column[i] for name, column in columns.items()})


class Harness:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.served = getattr(model, "_served", model)  # it decides what a `Background` can take
        parameters = inspect.signature(model.learn_one).parameters.values()
        self.takes_weights = any(p.name == "w" or p.kind is p.VAR_KEYWORD for p in parameters)
        last = last_step(model)
        self.is_active = isinstance(last, active.base.ActiveLearningClassifier)
        self.is_regressor = isinstance(last, base.Regressor)
        self.has_short_term = getattr(last, "short_term", False)

    def targets(self, item: Item) -> list[Any]:
        return item.numbers if self.is_regressor else item.labels

    def parts(self, item: Item) -> list[Item]:
        """The item whole if the model can take it so, or else its rows."""
        if item.is_row:
            return [item]
        model = self.served
        reads_arrays = hasattr(model, "predict_proba") or hasattr(model, "predict_interval")
        if reads_arrays and (isinstance(item.x, Mapping) or np.ndim(item.x) > 1):
            return [item]
        takes_frames = _takes_frames(model) and not item.keywords
        return [item] if takes_frames and tables.as_frame(item.x) is not None else [*item.rows()]

    def predict(self, item: Item, is_next: bool = True) -> tuple[list[Any], bool]:
        """Each row's answer, and whether the model wants the labels."""
        keywords = {name: value for name, value in item.keywords.items() if name != "w"}
        if self.has_short_term and not (is_next and item.is_row):  # it must be asked in a batch
            last, x = at_the_last_step(self.model, item.x)
            inner, batch = Harness(last), Item([x], [item.y]) if item.is_row else Item(x, item.y)
            if self.is_regressor:
                return inner._forecast(batch, keywords), True
            return inner._predict_batch(batch.x, keywords), True
        if self.is_regressor:
            return self._forecast(item, keywords), True
        if not item.is_row:
            return self._predict_batch(item.x, keywords), True
        if self.is_active:
            last, x = at_the_last_step(self.model, item.x)
            if not is_next:  # its choice of labels would draw on its random numbers
                return Harness(last.classifier).predict(item._replace(x=x), is_next)
            query = getattr(last, "query_proba_one", last.predict_proba_one)  # since River 0.28
            answer, asks = query(x, **keywords)
            return [answer], asks
        with contextlib.suppress(NotImplementedError):
            return [self.model.predict_proba_one(item.x, **keywords)], True
        label = self.model.predict_one(item.x, **keywords)
        return [{} if label is None else {label: None}], True

    def learn(self, item: Item) -> None:
        keywords = {k: v for k, v in item.keywords.items() if k != "w" or self.takes_weights}
        learn = self.model.learn_one if item.is_row else self.model.learn_many
        learn(item.x, item.y, **keywords)

    def _predict_batch(self, X: Any, keywords: dict[str, Any]) -> list[Answer]:
        if hasattr(self.served, "predict_proba"):
            rows, labels = self.model.predict_proba(X, **keywords), self.model.classes_.tolist()
            return [dict(zip(labels, row, strict=True)) for row in rows.tolist()]
        # Row by row, since most frames would turn the labels into strings to name their columns.
        return [self.predict(row)[0][0] for row in Item(X, [0] * len(X)).rows()]

    def _forecast(self, item: Item, keywords: dict[str, Any]) -> list[Forecast]:
        last, x = at_the_last_step(self.model, item.x)
        predict = last.predict_one if item.is_row else last.predict_many
        columns = [predict(x, **keywords)]
        if hasattr(last, "predict_interval"):
            columns += last.predict_interval(x, **keywords)
        elif "with_interval" in inspect.signature(predict).parameters:
            interval = predict(x, with_interval=True, **keywords)
            columns += interval.lower, interval.upper
        table = np.array([np.ravel(column) for column in columns], float)
        return [Forecast(*row) for row in table.T.tolist()]


def _takes_frames(model: Any) -> bool:
    if steps := steps_of(model := getattr(model, "_served", model)):
        return all(map(_takes_frames, steps.values()))
    if isinstance(model, base.Wrapper | naive_bayes.base.BaseNB):
        return False  # what is wrapped may not, and naive Bayes would turn the labels into strings
    learns = hasattr(model, "learn_many") or not hasattr(model, "learn_one")
    return learns and (hasattr(model, "transform_many") or hasattr(model, "predict_many"))
