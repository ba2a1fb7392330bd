"""Why a row got its answer, in the user's own columns and words."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
from river.utils.pretty import print_table
from scipy.sparse import csr_array

from streamvcl._features import cells, words
from streamvcl._features.encoders.features import FeatureEncoder
from streamvcl._features.encoders.inputs import TERM
from streamvcl._features.reader import Reader
from streamvcl._features.tables import Table
from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Part, Rows, column_of
from streamvcl._stream.learner import Learner
from streamvcl._variational.attribution import REFERENCES, DeepShap, strata
from streamvcl._variational.snapshot import VariationalSnapshot

MOST_KEPT = 2000  # rows, from which the base and the importances come
ROWS_AT_ONCE = 512
MOST_WORDS, MOST_LINES, LONGEST_VALUE = 3, 20, 40


class UnexplainableError(ValueError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and `inspect` get past `importances`."""


def check(reader: Reader[Any], learner: Learner) -> None:
    if reader.module:
        cause = "a module as its network. Give to_module() to an attribution library for torch"
    elif reader.backbone and reader.has_rows and not reader.backbone.is_for_texts:
        cause = "a backbone that reads whole rows, so that it knows no columns"
    elif not getattr(learner, "replay", None):
        cause = 'no kept rows to compare a row with, as with replay=0 or method="analytic"'
    else:
        return
    raise UnexplainableError(f"the model cannot be explained: it has {cause}")


class Explanation(NamedTuple):
    answers: np.ndarray  # which class each row's is about; 0 for a number
    base: np.ndarray
    parts: np.ndarray  # rows by the explainer's columns
    slopes: np.ndarray  # rows by the network's inputs


class Reason(NamedTuple):
    column: Hashable
    value: str  # of a text, its words that did most
    part: float


class Explainer:
    """For one task, or for a model that has none."""

    def __init__(self, reader: Reader[Any], snapshot: VariationalSnapshot | None, task: Hashable):
        learned = reader.targets.heads.tasks_of(snapshot.outputs) if snapshot else set()
        if not (snapshot and snapshot.buffer and task in learned):
            of_task = "" if task is None else f" for task {task!r}"
            raise UnexplainableError(
                f"the model has had no update{of_task} yet: learn more rows, or call flush()"
            )
        self.reader, self.snapshot, self.task = reader, snapshot, task
        self.inputs = cast(FeatureEncoder, snapshot.encoder).inputs
        places = {name: at for at, name in enumerate(reader.readings)}
        owners = [column_of(name) for name in reader.columns.names[: snapshot.features]]
        groups = np.array([places.setdefault(name, len(places)) for name in owners], int)
        self.columns, count = [*places], len(self.inputs.slots)
        marks = np.ones(count, np.float32), groups[self.inputs.slots], np.arange(count + 1)

        members = reader.members(task)
        self.shap = DeepShap(snapshot, csr_array(marks, (count, len(places))), members)

        kept = snapshot.buffer.weighted()
        self.kept = kept[members[:, kept.output].any(0) & (kept.w > 0)].spaced(MOST_KEPT)
        if not self.kept:
            raise UnexplainableError("the model keeps no rows of its classes: learn some more")
        # An arm's own rows were chosen by the columns that matter, and would hide just those.
        usual = self.kept
        if len(learned) > 1:
            usual = kept[kept.w > 0].spaced(max(MOST_KEPT // len(learned), REFERENCES))
        inputs, answers = self._answered(usual.x, usual)
        self.base = np.average(answers, 0, usual.w)
        chosen, self.shares = strata(answers, usual.w.astype(float))
        self.references = inputs[chosen]

    def explained(
        self, x: Matrix, answer: int | None, kept: Rows | None = None
    ) -> Iterator[Explanation]:
        """A few rows at a time. Each is about its likeliest class, unless an `answer` is given."""
        for start in range(0, len(x), ROWS_AT_ONCE):
            some = slice(start, start + ROWS_AT_ONCE)
            inputs, values = self._answered(x[some], None if kept is None else kept[some])
            answers = values.argmax(1) if answer is None else np.full(len(values), answer)
            parts, slopes = self.shap.parts(inputs, answers, self.references, self.shares)
            # The answer averages many networks, and the base all the kept rows. What that changes
            # is shared out by size, so a column that did nothing still has no part.
            value = values[np.arange(len(values)), answers]
            gap, sizes = value - self.base[answers] - parts.sum(1), np.abs(parts)
            parts += sizes * (gap / (sizes.sum(1) + 1e-200))[:, None]
            yield Explanation(answers, value - parts.sum(1), parts, slopes)

    def tabled(self, table: Table, answer: int | None) -> tuple[np.ndarray, list[Hashable]]:
        """Rows by columns, and their names: the table's, the model's others, and the base."""
        places = {name: at for at, name in enumerate(dict.fromkeys([*table.names, *self.columns]))}
        own, base = [*(places[name] for name in self.columns), len(places)], "base"
        values, end = np.zeros((len(table.values), len(places) + 1)), 0
        for each in self.explained(self.reader.to_predict(table), answer):
            start, end = end, end + len(each.base)
            values[start:end, own] = np.c_[each.parts, each.base]
        while base in places:
            base += "_"
        return values, [*places, base]

    def printed(self, row: Table, answer: int | None, title: Callable[[int], str]) -> str:
        """A table that starts at the row's base, and adds up to its answer."""
        answer, base, total, reasons = next(self.reasons(row, answer, MOST_LINES))
        if others := len(self.columns) - len(reasons):
            reasons.append(Reason(f"{others:,} more", "", total - sum(r.part for r in reasons)))
        largest = max(abs(base), *(abs(each.part) for each in reasons), 1e-12)
        digits = max(2 - math.floor(math.log10(largest)), 0)
        lines = [
            ("base", "", f"{base:,.{digits}f}"),
            *((str(name), value, f"{part:+,.{digits}f}") for name, value, part in reasons),
            (title(answer), "", f"{base + total:,.{digits}f}"),
        ]
        table = print_table(["Column", "Value", "Part"], [*zip(*lines, strict=True)])
        return "\n".join(line.rstrip() for line in table.splitlines())

    def sizes(self) -> np.ndarray:
        """Each column's parts, without their signs, summed over the rows that it has learned."""
        explained = self.explained(self.kept.x, None, self.kept)
        return self.kept.w @ np.abs(np.concatenate([each.parts for each in explained]))

    def reasons(
        self, table: Table, answer: int | None, most: int
    ) -> Iterator[tuple[int, float, float, list[Reason]]]:
        """For each row: its answer, its base, all its parts together, and the largest of them."""
        written = cache(lambda name: table.written(name) if name in table.names else None)
        explained = self.explained(self.reader.to_predict(table), answer)
        rows = (row for each in explained for row in zip(*each, strict=True))
        for i, (answer, base, parts, slopes) in enumerate(rows):
            reasons = []
            for at in np.argsort(-np.abs(parts), stable=True)[:most].tolist():
                column = written(name := self.columns[at])
                value = _shown(cell := None if column is None else column[i])
                if name in self._terms and isinstance(cell, str):
                    value = self._words(name, cell, np.sign(parts[at]) * slopes) or value
                reasons.append(Reason(name, value, parts[at]))
            yield cast(int, answer), base, parts.sum(), reasons

    def _words(self, column: Hashable, text: str, slopes: np.ndarray) -> str:
        """A word's part is that of the text's features, projected on those of the word."""
        tokens, (terms, inputs) = words.distinct(text), self._terms[column]
        encoded = matrices.sparse(self.reader.encode_texts([text, *tokens]))
        features = csr_array((encoded.values, encoded.columns, encoded.starts), encoded.shape)
        against = np.zeros((encoded.width, 2))
        against[:, 0], against[terms, 1] = features[[0]].toarray(), slopes[inputs]
        parts = (features @ against)[1:].prod(1)
        best = np.argsort(-parts, stable=True)[:MOST_WORDS]
        return ", ".join(repr(tokens[at]) for at in best if parts[at] > 0)

    @cached_property
    def _terms(self) -> dict[Hashable, np.ndarray]:
        """For each column of text: which of its features have an input, and those inputs."""
        found: dict[Hashable, list[tuple[Any, int]]] = {}
        for at in np.flatnonzero(self.inputs.shapes == TERM).tolist():
            column, term = cast(Part, self.reader.columns.names[self.inputs.slots[at]])
            found.setdefault(column, []).append((term, at))
        return {column: np.array(pairs).T for column, pairs in found.items()}

    def _answered(self, x: Matrix, kept: Rows | None) -> tuple[Matrix, np.ndarray]:
        """The rows' inputs, and the rows by their answers."""
        inputs, embeddings = self.snapshot.encoder.read(x, kept)
        outputs = self.snapshot.sampled(inputs, embeddings)
        predictive = self.snapshot.likelihood.predictive(outputs, self.reader.outputs)
        tasks = None if self.task is None else [self.task] * len(x)
        predictive = predictive.selected(partial(self.reader.targets.select, tasks=tasks))
        return inputs, predictive.mean().reshape(len(x), -1)


def importances(explainers: Iterable[Explainer]) -> dict[Hashable, float]:
    sizes = Counter[Hashable]()
    for each in explainers:
        sizes.update(dict(zip(each.columns, each.sizes().tolist(), strict=True)))
    total = sizes.total() or 1.0
    return {name: size / total for name, size in sizes.most_common()}


def _shown(cell: Any) -> str:
    if cells.is_missing(cell):
        return "missing"
    if isinstance(cell, float):  # a whole one may be an id, which needs all its digits
        return f"{cell:.17g}" if cell.is_integer() else f"{cell:.10g}"
    text = " ".join(str(cell).split())
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."
