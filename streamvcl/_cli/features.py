"""A file's columns as a model's features."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.hints import Hints
from streamvcl._cli.messages import listed
from streamvcl._cli.reading import File
from streamvcl._cli.survey import Survey
from streamvcl._estimators import either
from streamvcl._features.readings import NUMBERS, Reading
from streamvcl._shared.rows import Kind


class FeatureColumns:
    """The model's notes have what its files have left open.

    That is the numbers which have shown no decimal mark, and the columns with one value so far.
    """

    def __init__(self, file: File, model: either.Model, used: Iterable[str]) -> None:
        """A column goes by the name that the model has for it, or else by its own."""
        self.file, self.model, self.notes = file, model, either.notes(model)
        stored = either.readings(model)
        places = {file.find(name): name for name in stored}
        self.names: dict[str, Hashable] = {column: places.get(column, column) for column in used}
        self.lacking = [name for name in model.schema.columns if file.find(name) is None]
        self.stored = {column: stored.get(name) for column, name in self.names.items()}
        for column in self.stored.keys() & map(file.find, self.notes.get("unmarked", ())):
            self.stored[column] = (self.stored[column] or NUMBERS)._replace(style="")
        self.readings: dict[str, Reading] = {}

    @classmethod
    def to_predict(cls, file: File, model: either.Model) -> Self:
        """The columns that the model knows."""
        if not (known := [*model.schema.columns]):
            raise ValueError("the model has learned no columns")
        features = cls(file, model, filter(None, map(file.find, known)))
        if not features.names:
            raise ValueError(f"the model knows {listed(known)}, but {file.description}")
        if features.lacking:
            warnings.warn(
                f"the file lacks {listed(features.lacking)}, which the model knows: taken as "
                "missing",
                stacklevel=1,
            )
        return features

    def survey(self, flags: Hints, target: str | None = None) -> Survey:
        return Survey(self.file, flags, Hints(*self.notes.get("hints", ())), target)

    def settle(
        self, survey: Survey, declared: Mapping[str, Reading], more: dict[str, Reading | None]
    ) -> dict[str, Reading]:
        """Decide the readings, and store them in the model. It also returns those of `more`."""
        lone = dict(self.notes.get("lone", {}))
        earlier = {c: lone.pop(name) for c, name in self.names.items() if name in lone}
        stored = (
            self.stored
            | dict.fromkeys(earlier)
            | {c: declared[c] for c in self.names if c in declared}
        )
        readings = survey.readings(stored | more, earlier)
        self.readings = {column: readings[column] for column in self.names if column in readings}

        decided, unmarked = {}, {*self.notes.get("unmarked", ())} - {*self.names.values()}
        for column, reading in self.readings.items():
            name, before = self.names[column], stored[column]
            if before and before.style and not survey.flags.style(before.kind):
                reading = reading._replace(style=before.style)
            if reading.kind == Kind.NUMBER and not reading.style:
                unmarked, reading = unmarked | {name}, reading._replace(style=".")
            if not before and len((evidence := survey.evidence[column]).tally.levels) == 1:
                lone[name] = str(evidence.first[0])
            decided[name] = reading
        either.settle(self.model, decided)
        self.notes.update(unmarked=sorted(map(str, unmarked)), lone=lone, hints=[*survey.hints])
        return readings

    def of(self, table: pa.Table) -> pa.Table:
        arrays = [columns.for_the_model(c, table[c], each) for c, each in self.readings.items()]
        return pa.table(arrays, [str(self.names[column]) for column in self.readings])

    def named(self, X: pa.Table) -> Any:
        """A model that was made in Python may have names that are not strings."""
        names = [self.names[column] for column in self.readings]
        if all(isinstance(name, str) for name in names):
            return X
        return [dict(zip(names, row.values(), strict=True)) for row in X.to_pylist()]
