"""The steps of a River pipeline, and rows through its transformers."""

from collections.abc import Mapping
from typing import Any

from river import compose


def steps_of(model: Any) -> Mapping[str, Any]:
    """A pipeline's or a union's, by name. Any other model has none."""
    if isinstance(model, compose.Pipeline):
        return model.steps
    return model.transformers if type(model) is compose.TransformerUnion else {}


def last_step(model: Any) -> Any:
    """The estimator that answers for a pipeline or a `Background`. Any other is its own."""
    while hasattr(model, "_last_step"):
        model = model._last_step
    return model


def at_the_last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """That step, and a row or a batch as it would get them. Any other model is its own last."""
    while isinstance(model, compose.Pipeline):
        is_one_row = isinstance(X, Mapping | str)
        X, model = model._transform_one(X) if is_one_row else model._transform_many(X)
    return model, X
