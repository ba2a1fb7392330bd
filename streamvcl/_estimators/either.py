"""What the commands need of either estimator, beyond its public names."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from streamvcl._estimators import stored
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.explanation import Reason
from streamvcl._estimators.regressor import ContinualRegressor
from streamvcl._features.readings import Reading
from streamvcl._shared import matrices
from streamvcl._shared.atomic import FilePath
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.predictive import Doubt
from streamvcl._shared.rows import NO_ROWS, Kind, Part, Rows, column_of
from streamvcl._storage import files
from streamvcl._stream.chunks import Pending
from streamvcl._stream.engine import Engine
from streamvcl._stream.state import History

Model = ContinualClassifier | ContinualRegressor


def load(path: FilePath) -> Model:
    document = files.read(path)
    is_regressor = stored.estimator_of(document) == ContinualRegressor.__name__
    kind: type[Model] = ContinualRegressor if is_regressor else ContinualClassifier
    model = kind.__new__(kind)
    stored.restore(model, document, None, backbone=None, augment=None, device="auto")
    return model


def notes(model: Model) -> dict[str, Any]:
    """Plain values that are saved with it: what the command line remembers of its files."""
    return model._notes


def readings(model: Model) -> dict[Hashable, Reading]:
    """Of the columns that it has had or was told of."""
    return dict(model._reader.types.declared) | model._reader.readings


def settle(model: Model, decided: dict[Hashable, Reading]) -> None:
    model._reader.types = model._reader.types.settling(decided)


def flushed(model: Model) -> Model:
    """One to predict with, which has learned the pending rows. It shares all that it can."""
    twin, engine = object.__new__(type(model)), model._engine
    own = Engine(engine.options, engine.learner, engine.state, Pending(engine.pending.blocks))
    vars(twin).update(vars(model), _reader=model._reader.frozen(), _engine=own)
    twin.flush()
    return twin


def predictives(model: Model, X: Any) -> Iterator[tuple[Any, Doubt]]:
    """The distribution of a few rows at a time, from which all answers follow."""
    return model._doubted(model._reader.read_rows(X), None)


def reasons(model: Model, X: Any, most: int) -> list[list[Reason]]:
    """Each row's largest parts in its answer."""
    explained = model._explainer(None).reasons(model._reader.read_rows(X), None, most)
    return [each for *_, each in explained]


class Seen(NamedTuple):
    """Rows as a network sees them."""

    answers: np.ndarray  # probabilities, or expected targets
    hidden: np.ndarray  # the last hidden layer, without their dates, which are always new


def beside_kept(model: Model, X: Any) -> tuple[Seen, Seen, Rows] | None:
    """These rows, and those that it keeps, weighted as in the stream. None, if it keeps none."""
    snapshot, reader = model._engine.state.snapshot, model._reader
    if not (rows := kept(model)):
        return None
    is_a_time = np.array(reader.columns.kinds) == Kind.TIME

    def seen(x: Matrix, own: Rows | None) -> Seen:
        outputs = snapshot.sampled(*snapshot.encoder.read(x, own))
        rows, slots, values = matrices.cells(x)
        timeless = Sparse.of_cells(rows, slots, np.where(is_a_time[slots], np.nan, values), x.shape)
        predictive = snapshot.likelihood.predictive(outputs, reader.outputs)
        return Seen(
            predictive.selected(partial(reader.targets.select, tasks=None)).mean(),
            snapshot.with_hidden(snapshot.encoder.read(timeless, own)[0])[0],
        )

    return seen(encoded(model, X), None), seen(rows.x, rows), rows


def history(model: Model) -> History:
    return model._engine.state.history


def kept(model: Model) -> Rows:
    """Each weighs as much as the rows that it stands for. Outputs are places in `classes_`."""
    snapshot, reader = model._engine.state.snapshot, model._reader
    if reader.targets.heads.tasks or not (buffer := getattr(snapshot, "buffer", None)):
        return NO_ROWS
    rows, members = buffer.weighted(), reader.members(None)
    rows = rows[members[:, rows.output].any(0) & (rows.w > 0)]
    return replace(rows, output=members.argmax(0)[rows.output])


def encoded(model: Model, X: Any) -> Matrix:
    """As the rows that it keeps are."""
    return model._reader.to_predict(model._reader.read_rows(X))


def slots(model: Model) -> dict[Hashable, tuple[int, list[int]]]:
    """Where each column's value is in those rows, and where a text's words are."""
    columns, words = model._reader.columns, defaultdict[Hashable, list[int]](list)
    for slot, (name, kind) in enumerate(zip(columns.names, columns.kinds, strict=True)):
        if kind == Kind.TEXT:
            words[column_of(name)].append(slot)
    found = {}
    for name, reading in model._reader.readings.items():
        kind = Kind.CATEGORY if reading.kind == Kind.TEXT else Kind(reading.kind)
        found[name] = columns.slots.get(Part(name, kind.name), columns.slots[name]), words[name]
    return found


def parts_in_use(model: Model) -> dict[str, Any]:
    """What its method came to, with its network's defaults."""
    return dict(model._checked_settings.composition)


def device_in_use(model: Model) -> torch.device:
    """Of a network that has had an update."""
    device: torch.device = model._engine.state.snapshot.posterior.mean.device
    return device
