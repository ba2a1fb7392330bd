"""A file's columns as a model's features."""

from collections.abc import Hashable, Iterable
from typing import Any

import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.reading import File
from streamvcl._cli.survey import Hints, Survey
from streamvcl._estimators import either
from streamvcl._features.readings import NUMBERS, Reading
from streamvcl._shared.rows import Kind


class FeatureColumns:
    def __init__(self, file: File, model: either.Model, used: Iterable[str]) -> None:
        """A column goes by the name that the model has for it, or else by its own."""
        self.file, self.model, stored = file, model, either.readings(model)
        places = {file.find(name): name for name in stored}
        self.names: dict[str, Hashable] = {column: places.get(column, column) for column in used}
        self.lacking = [name for name in model.schema.columns if file.find(name) is None]
        self.known = {column: stored.get(name) for column, name in self.names.items()}
        for column in self.known.keys() & map(file.find, either.notes(model).get("unmarked", ())):
            self.known[column] = (self.known[column] or NUMBERS)._replace(style="")
        self.readings: dict[str, Reading] = {}

    def survey(self, flags: Hints, can_declare: bool, more: dict[str, Reading | None]) -> Survey:
        """Decide how the file's columns are read, and so many `more`."""
        remembered = Hints(*either.notes(self.model).get("hints", ()))
        survey = Survey(self.file, self.known | more, flags, remembered, can_declare)
        self.readings = {c: each for c, each in survey.readings.items() if c in self.names}
        return survey

    def settle(self, survey: Survey) -> None:
        """Store the readings in the model. A column keeps its first style, unless flags say so."""
        notes, decided = either.notes(self.model), {}
        unmarked = {*notes.get("unmarked", ())} - {*self.names.values()}
        for column, reading in self.readings.items():
            name, known = self.names[column], self.known[column]
            if known and known.style and not (survey.flags.decimal or survey.flags.date_format):
                reading = reading._replace(style=known.style)
            if reading.kind == Kind.NUMBER and not reading.style:  # a later file may show one
                unmarked, reading = unmarked | {name}, reading._replace(style=".")
            decided[name] = reading
        either.settle(self.model, decided)
        notes.update(unmarked=sorted(map(str, unmarked)), hints=[*survey.hints])

    def of(self, table: pa.Table) -> pa.Table:
        arrays = [columns.for_the_model(c, table[c], each) for c, each in self.readings.items()]
        return pa.table(arrays, [str(self.names[column]) for column in self.readings])

    def named(self, X: pa.Table) -> Any:
        """A model that was made in Python may have names that are not strings."""
        names = [self.names[column] for column in self.readings]
        if all(isinstance(name, str) for name in names):
            return X
        return [dict(zip(names, row.values(), strict=True)) for row in X.to_pylist()]
