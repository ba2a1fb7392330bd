"""A River pipeline forwards none of our own methods, so these functions reach through it."""

from collections.abc import Mapping
from typing import Any

from river import compose

from streamvcl._estimators.base import ContinualEstimator
from streamvcl._networks.likelihoods import Uncertainty


def flush(model: ContinualEstimator[Any] | compose.Pipeline) -> None:
    """`ContinualClassifier.flush`, for a classifier or a pipeline that ends in one."""
    _estimator(model).flush()


def predict_uncertainty(
    model: ContinualEstimator[Any] | compose.Pipeline, X: Any, *, task: Any = None
) -> Uncertainty:
    """`ContinualClassifier.predict_uncertainty`, after any transformers in front of it."""
    estimator = _estimator(model)
    if isinstance(model, compose.Pipeline):
        is_one_row = isinstance(X, Mapping | str)
        X, last_step = model._transform_one(X) if is_one_row else model._transform_many(X)
        return predict_uncertainty(last_step, X, task=task)
    return estimator.predict_uncertainty(X, task=task)


def _estimator(model: Any) -> ContinualEstimator[Any]:
    while isinstance(model, compose.Pipeline):
        model = model[-1]
    if not isinstance(model, ContinualEstimator):
        raise TypeError(
            f"expected a pipeline that ends in a ContinualClassifier, not {type(model).__name__}"
        )
    return model
