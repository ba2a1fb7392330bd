"""A model's answer for each row of a file."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamvcl._cli import writing
from streamvcl._cli.delimited import is_empty
from streamvcl._cli.features import FeatureColumns
from streamvcl._cli.hints import Hints
from streamvcl._cli.reading import File
from streamvcl._estimators import either
from streamvcl._estimators.regressor import ContinualRegressor

COVERAGE = 0.9
REASONS = 3


def predict_file(
    file: File, model: either.Model, hints: Hints, keep: list[str], out: Path | None, explain: bool
) -> None:
    features = FeatureColumns.to_predict(file, model)
    features.readings = features.survey(hints).readings(features.stored, {})
    model.flush()  # so that the pending rows count. The file stays as it is
    writing.write(_tables(features, [*dict.fromkeys(keep)], out, explain), out)


def _tables(
    features: FeatureColumns, keep: list[str], out: Path | None, explain: bool
) -> Iterator[pa.Table]:
    is_typed = bool(out and out.suffix.lower() in writing.TYPED)
    for table in features.file.with_progress("Predicting", None, bool(out)):
        X = features.named(features.of(table))
        answers = _answers(features.model, X, is_typed)
        answers |= _reasons(features.model, X) if explain else {}
        if all(column.null_count for column in table.columns) and pc.any(is_empty(table)).as_py():
            warnings.warn(
                "the file has empty rows among the others, which are answered too", stacklevel=1
            )
        if taken := answers.keys() & keep:
            raise ValueError(f"--keep names {min(taken)!r}, which is a column of the answers")
        yield pa.table({column: table[column] for column in keep} | answers)
    features.file.check_unchanged()


def _answers(model: either.Model, X: Any, is_typed: bool) -> dict[str, pa.Array]:
    is_regression, parts = isinstance(model, ContinualRegressor), []
    for each, doubt in either.predictives(model, X):
        mean = each.mean()
        total, _, epistemic = each.uncertainty(doubt).T
        interval = each.interval(COVERAGE, doubt).T if is_regression else []
        parts.append(np.vstack([mean.T, *interval, total, epistemic]))
    columns, names = np.hstack(parts), ["prediction", "lower", "upper"]
    if not isinstance(model, ContinualRegressor):
        labels = model.classes_.tolist()
        names, types = [f"probability_{label}" for label in labels], {*map(type, labels)}
        are_plain = is_typed and (types <= {int, float} or types == {bool})
        best = pa.array(labels if are_plain else map(str, labels)).take(columns[:-2].argmax(0))
    answers = dict(zip([*names, "uncertainty", "epistemic"], columns, strict=True))
    return answers if is_regression else {"prediction": best} | answers


def _reasons(model: either.Model, X: Any) -> dict[str, pa.Array]:
    rows, columns = either.reasons(model, X, REASONS), {}
    for rank in range(min(REASONS, len(model.schema.columns))):
        texts = [f"{row[rank].column} = {row[rank].value}" for row in rows]
        columns[f"reason_{rank + 1}"] = pa.array(texts, pa.string())
        columns[f"part_{rank + 1}"] = pa.array([row[rank].part for row in rows], pa.float64())
    return columns
