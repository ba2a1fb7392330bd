"""A model's answers as JSON has them, and their scores once the targets are known."""

import math
from typing import Any

from streamvcl import Background
from streamvcl._server.bodies import COVERAGE

LEAST_PROBABILITY = 1e-15  # as in River's log loss

Row = dict[Any, Any]


def of_classes(model: Background, rows: list[Row], is_alone: bool) -> list[dict[str, Any]]:
    if is_alone:
        each = [model.predict_proba_one(rows[0])]
    else:
        labels = model.classes_.tolist()
        each = [dict(zip(labels, p, strict=True)) for p in model.predict_proba(rows).tolist()]
    return [
        {
            "prediction": _plain(max(p, key=p.__getitem__, default=None)),
            "probabilities": {str(label): share for label, share in p.items()},
        }
        for p in each
    ]


def _plain(label: Any) -> Any:
    """As a client can send it back."""
    return str(label) if isinstance(label, tuple) else label


def of_numbers(model: Background, rows: list[Row], is_alone: bool) -> list[dict[str, Any]]:
    if is_alone:
        each: Any = [(model.predict_one(rows[0]), *model.predict_interval(rows[0], COVERAGE))]
    else:
        each = zip(model.predict_many(rows), *model.predict_interval(rows, COVERAGE), strict=True)
    return [dict(zip(("prediction", "lower", "upper"), map(float, e), strict=True)) for e in each]


def scored(answer: dict[str, Any], target: Any) -> tuple[float, float] | None:
    """Whether it was right, and its log loss; or whether it was covered, and its squared error.

    A model that had learned nothing gets no score.
    """
    if p := answer.get("probabilities"):
        own = p.get(str(target), 0.0)
        return max(p, key=p.get) == str(target), -math.log(max(own, LEAST_PROBABILITY))
    if answer.get("upper") is not None and answer["lower"] is not None:
        return answer["lower"] <= target <= answer["upper"], (target - answer["prediction"]) ** 2
    return None
