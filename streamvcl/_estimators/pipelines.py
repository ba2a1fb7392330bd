"""River's pipelines, wrappers and ensembles forward none of our methods, so these reach inside."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from river import base, compose

from streamvcl._estimators.base import ContinualEstimator
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.regressor import ContinualRegressor
from streamvcl._features.steps import at_the_last_step, last_step
from streamvcl._shared.predictive import Uncertainty

OURS = "ContinualClassifier or ContinualRegressor"


def flush(model: Any) -> None:
    """The estimators' `flush`, for each one inside a pipeline, wrapper or ensemble."""
    for estimator in _estimators(model):
        estimator.flush()


def predict_uncertainty(model: Any, X: Any, *, task: Any = None) -> Uncertainty:
    """An estimator's `predict_uncertainty`, after any transformers in front of it.

    An ensemble's is the mean over its members.
    """
    _estimators(model)
    if isinstance(model, compose.Pipeline):
        return predict_uncertainty(*at_the_last_step(model, X), task=task)
    if is_ours(last_step(model)):
        return model.predict_uncertainty(X, task=task)
    if isinstance(model, compose.TargetTransformRegressor):
        raise TypeError(
            f"behind a {type(model).__name__} the variances are not in the target's unit: "
            "ContinualRegressor takes raw targets"
        )
    # What an ensemble holds beside its members, such as a stack's top, reads other inputs.
    parts = list(model) if issubclass(type(model), base.Ensemble) else _parts(model)
    if not (members := [part for part in parts if any(_inside(part))]):
        raise TypeError(f"no member of this {type(model).__name__} is a {OURS}")
    # A wrapper may keep the model that it was given only to make copies of it.
    in_use = [part for part in members if any(e._reader.has_rows for e in _inside(part))]
    answers = [predict_uncertainty(part, X, task=task) for part in in_use or members]
    return Uncertainty(*np.mean(answers, axis=0))


def predict_many(model: Any, X: Any, *, task: Any = None) -> Any:
    """An estimator's `predict_many`, after any transformers. A pipeline's own takes no `task`."""
    last, X = _ending_in(model, X, ContinualClassifier, ContinualRegressor)
    return last.predict_many(X, task=task)


def predict_proba_many(model: Any, X: Any, *, task: Any = None) -> Any:
    """Likewise, `ContinualClassifier.predict_proba_many`."""
    last, X = _ending_in(model, X, ContinualClassifier)
    return last.predict_proba_many(X, task=task)


def predict_interval(
    model: Any, X: Any, coverage: float = 0.9, *, task: Any = None
) -> tuple[Any, Any]:
    """`ContinualRegressor.predict_interval`, after any transformers in front of it."""
    last, X = _ending_in(model, X, ContinualRegressor)
    return last.predict_interval(X, coverage, task=task)


def _ending_in(model: Any, X: Any, *kinds: type) -> tuple[Any, Any]:
    last, X = at_the_last_step(model, X)
    if not isinstance(last_step(last), kinds):
        raise TypeError(
            f"expected a {' or '.join(kind.__name__ for kind in kinds)}, or a pipeline that ends "
            f"in one, not {type(last).__name__}"
        )
    return last, X


def _estimators(model: Any) -> list[ContinualEstimator[Any]]:
    if found := list(_inside(model)):
        return found
    raise TypeError(
        f"expected a pipeline that ends in a {OURS}, or a wrapper or ensemble that holds one, "
        f"not {type(model).__name__}"
    )


def _inside(model: Any) -> Iterator[ContinualEstimator[Any]]:
    if is_ours(model):
        yield model
    elif _is_model(model):
        for part in _parts(model):
            yield from _inside(part)


def _parts(model: Any) -> list[Any]:
    """The models that this one holds, as attributes or in lists and dicts, each once."""
    parts: dict[int, Any] = {}
    for value in getattr(model, "__dict__", {}).values():
        if isinstance(value, Mapping):
            value = list(value.values())
        held = value if isinstance(value, list | tuple) else [value]
        parts |= {id(part): part for part in held if _is_model(part)}
    return list(parts.values())


def is_ours(model: Any) -> bool:
    """Before River 0.28, `isinstance` is also true of a pipeline that ends in one."""
    return issubclass(type(model), ContinualEstimator)


def _is_model(value: Any) -> bool:
    return (
        hasattr(value, "learn_one")
        and hasattr(value, "predict_one")
        and not isinstance(value, type)
    )
