"""One pass over a file, which tests the model on blocks of rows before it learns them."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamvcl._cli import columns
from streamvcl._cli.features import FeatureColumns
from streamvcl._cli.messages import for_files, listed
from streamvcl._cli.scores import Scores
from streamvcl._cli.survey import STYLE_NAMES
from streamvcl._cli.targets import TargetColumn
from streamvcl._estimators import either
from streamvcl._features.notation import STYLES
from streamvcl._features.readings import AS_NUMBERS, Reading
from streamvcl._shared.rows import Kind

BLOCK = 500  # rows, as a batch for `predict` might have. Shorter ones flatter on a drifting stream
MOST_TESTS = 100  # blocks, since each costs an update
READ_AS = ("numbers", "categories", "dates or times", "text")  # by `Kind`


class FilePass:
    def __init__(
        self,
        model: either.Model,
        features: FeatureColumns,
        target: str,
        column: TargetColumn,
        done: int,
    ) -> None:
        """So many rows are `done` already."""
        self.model, self.features, self.file = model, features, features.file
        self.target, self.column, self.done = target, column, done
        self.known: set[Hashable] = {*model.schema.columns}
        self.rows = 0

        def targets() -> Iterator[pa.Array]:
            for table in self.file:
                yield columns.plain(table[target])[max(done - self.rows, 0) :]
                self.rows += len(table)

        self.unlabelled = column.examine(targets())
        self.labelled = self.rows - done - self.unlabelled.total()
        if not (self.labelled or done):
            raise ValueError(f"no row has a target in {self.file.path}: {target!r} is empty")
        self.scores = Scores(model)

    def sample(self, size: int) -> tuple[pa.Table, list[Any]] | None:
        """At most so many of the rows to learn, drawn evenly from all over the file."""
        rng, tables, y = np.random.default_rng(0), [], []
        for table, targets, _ in self._labelled(iter(self.file)):
            at = np.flatnonzero(rng.random(len(table)) * self.labelled < size)
            tables.append(self.features.of(table.take(at)))
            y += [targets[i] for i in at]
        return (pa.concat_tables(tables), y) if y else None

    def learn(self, signals: list[int]) -> bool:
        """Whether it got to the end.

        A new model's first rows are not scored: guesses from nothing would swamp the rest.
        """
        unscored = min(max(self.labelled // 10, 2), BLOCK)
        spacing, blocks = math.ceil(self.labelled / BLOCK / MOST_TESTS), 0
        for table, y, numbers in self._labelled(
            self.file.with_progress("Learning", self.rows, True)
        ):
            X, start = self.features.of(table), 0
            while start < len(y):
                if signals:
                    return False
                past = self.column.past["rows"]
                stop = min(
                    start + (unscored - past if past < unscored else min(past, BLOCK)), len(y)
                )
                block = self.features.named(X[start:stop]), y[start:stop]
                if past >= unscored and (blocks := blocks + 1) % spacing == 0:
                    self.scores.add(
                        either.flushed(self.model), *block, self.column.guesses, numbers[stop - 1]
                    )
                try:
                    self.model.learn_many(*block)
                except ValueError as error:
                    where = f"{self.file.path}, rows {numbers[start]} to {numbers[stop - 1]}"
                    raise ValueError(f"{where}: {for_files(error)}. Nothing was saved") from None
                self.column.follow(block[1])
                self.done, start = numbers[stop - 1], stop
        self.done = max(self.done, self.rows)  # a log may have grown meanwhile
        return True

    def _labelled(
        self, tables: Iterator[pa.Table]
    ) -> Iterator[tuple[pa.Table, list[Any], list[int]]]:
        """The rows that are still to learn, with their targets and their numbers in the file."""
        above, done = 0, self.done
        for table in tables:
            first = max(done - above, 0)
            y = self.column.read(columns.plain(table[self.target])[first:])
            at = np.flatnonzero([each is not None for each in y])
            if len(at):
                yield (
                    table.take(first + at),
                    [each for each in y if each is not None],
                    (above + first + at + 1).tolist(),
                )
            above += len(table)

    def report(self) -> None:
        print("The columns were read as:")
        width = min(max(map(len, self.file.columns)), 30) + 2
        for column in self.file.columns:
            print(f"  {column!r:{width}}  {self._reading(column)}")
        if lacking := self.features.lacking:
            print(f"The file lacks {listed(lacking)}, which the model knows: taken as missing.")
        if skipped := self.unlabelled:
            cells = dict.fromkeys("" if cell is None else str(cell) for cell in skipped)
            print(f"Rows left out, with a target of {listed(cells)}: {skipped.total():,}.")
        self.scores.report()

    def _reading(self, column: str) -> str:
        if column == self.target:
            return f"the target: {self.column.description}"
        if column not in self.features.names:
            return "ignored"
        if column not in self.features.readings:
            return "empty"
        is_new = bool(self.known) and self.features.names[column] not in self.known
        return described(self.features.readings[column]) + ", new to the model" * is_new


def described(reading: Reading) -> str:
    details = [READ_AS[reading.kind]]
    if reading.kind in STYLES and reading.style not in ("", "."):
        details.append(STYLE_NAMES[reading.style])
    details += ["written as numbers"] * (reading.pattern == AS_NUMBERS)
    return ", ".join(
        details + [f"in {reading.unit}"] * (reading.kind == Kind.NUMBER and bool(reading.unit))
    )
