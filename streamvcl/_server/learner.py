"""A model that reads rows and targets as clients send them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from streamvcl import Background, ContinualClassifier, ContinualRegressor
from streamvcl._server import answers, names
from streamvcl._server.bodies import Features, Refusal

LOG = logging.getLogger("streamvcl")


class Stored(NamedTuple):
    """A model, with what the commands have learned of its files."""

    model: ContinualClassifier | ContinualRegressor
    target: str | None  # the name of its column
    ignored: Sequence[str]
    read_targets: Callable[[list[Any], list[Any] | None], list[Any]]  # given any classes


Load = Callable[[Path], Stored]


class Learned(NamedTuple):
    y: list[Any]
    new_columns: list[str]
    new_classes: list[Any]


class Learner:
    def __init__(self, stored: Stored) -> None:
        self.model, self.read_targets = Background(stored.model), stored.read_targets
        self.target, self.has_classes = stored.target, self.model.schema.target == "class"
        self.left_out = [*stored.ignored, *filter(None, [stored.target])]
        self.columns = names.Columns(self.model.schema.columns, self.left_out)
        self._answer = answers.of_classes if self.has_classes else answers.of_numbers
        self._answer(self.model, [{}], True)  # it refuses a model with tasks, and warms the others

    def answer(
        self, features: list[Features], is_alone: bool, with_uncertainty: bool
    ) -> list[dict[str, Any]]:
        self.columns.check(read := self.columns.read(features))
        with _refusing(rows := [each.row for each in read]):
            found = self._answer(self.model, rows, is_alone)
            if with_uncertainty:
                total, _, epistemic = self.model.predict_uncertainty(rows[0] if is_alone else rows)
                for answer, *both in zip(found, total.tolist(), epistemic.tolist(), strict=True):
                    answer["uncertainty"], answer["epistemic"] = both
        for answer, (_, unknown) in zip(found, read, strict=True):
            if unknown:
                answer["unknown_columns"] = unknown
        return found

    def learn(self, features: list[Features], targets: list[Any], fresh: list[int]) -> Learned:
        """Only the `fresh` rows are checked for slips. The others were when they were answered."""
        read, (y, classes) = self.columns.read(features), self._read(targets)
        self.columns.check([read[at] for at in fresh])
        new = [] if classes is None else [*{*y} - {*classes}]
        names.check_new_classes(new, classes or [])
        return Learned(y, self._learn(read, y), sorted(map(str, new)))

    def replay(self, features: list[Features], targets: list[Any]) -> None:
        """The model may have gained columns since, and one odd value must not cost a label."""
        read, (y, _) = self.columns.read(features), self._read(targets)
        while True:
            try:
                self._learn(read, y)
                return
            except Refusal as refusal:
                column = refusal.problem.column
                if not (spoilt := [row for row, _ in read if row.get(column) is not None]):
                    raise
                LOG.warning("a batch from the journal is learned without %r: %s", column, refusal)
                for row in spoilt:
                    row[column] = None

    def _read(self, targets: list[Any]) -> tuple[list[Any], list[Any] | None]:
        classes = self.model.classes_.tolist() if self.has_classes else None
        try:
            return self.read_targets(targets, classes), classes
        except ValueError as error:
            raise Refusal(422, str(error), "target") from None

    def _learn(self, read: list[names.Read], y: list[Any]) -> list[str]:
        """It returns the new columns."""
        rows = [each.row for each in read]
        learn: Any = self.model.learn_one if len(y) == 1 else self.model.learn_many
        arguments = (rows[0], y[0]) if len(y) == 1 else (rows, y)
        try:
            learn(*arguments)
        except Exception:  # it may be an earlier update's, which `Background` raises just once
            with _refusing(rows):
                learn(*arguments)
        if new := dict.fromkeys(name for each in read for name in each.unknown):
            self.columns = names.Columns(self.model.schema.columns, self.left_out)
        return [name for name in new if name in self.columns.exact]


@contextmanager
def _refusing(rows: list[answers.Row]) -> Iterator[None]:
    """The model's advice is for Python programs, so only its `problem` is passed on."""
    try:
        yield
    except (ValueError, TypeError) as error:
        problem, column = getattr(error, "problem", str(error)), getattr(error, "column", None)
        if column is not None and len(rows) > 1:
            value = getattr(error, "value", None)
            for row in [row for row in rows if row.get(column) == value][:1]:
                problem += f". Its row is {row}"
        raise Refusal(422, problem, column) from None
