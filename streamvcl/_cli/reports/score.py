"""A file beside a model, which learns nothing of it."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array

from streamvcl._cli import columns, ledger, targets
from streamvcl._cli.features import FeatureColumns
from streamvcl._cli.hints import Hints
from streamvcl._cli.reading import File
from streamvcl._cli.reports import charts, shift
from streamvcl._cli.reports.document import Section, publish, shown
from streamvcl._cli.reports.quality import ClassQuality, NumberQuality
from streamvcl._cli.reports.shift import SHIFTED, VERDICTS, Sample, Shift
from streamvcl._estimators import either
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._features.readings import NUMBERS, Reading
from streamvcl._shared import matrices
from streamvcl._shared.rows import Kind, Rows

SAMPLE = 5000  # of the file's rows, whose columns are compared
MOST_CHARTS, LEAST_BAR = 6, 0.005
NONE_KEPT = 'the model keeps no rows to compare with, as with replay=0 or method="analytic"'


def score_file(
    file: File,
    model: either.Model,
    hints: Hints,
    target: str | None,
    name: str,
    report: Path | None,
) -> None:
    notes, features = either.notes(model), FeatureColumns.to_predict(file, model)
    if target in features.names:
        raise ValueError(f"the model has {target!r} as a feature, so it cannot be the target")
    model.flush()  # as `predict` does
    survey, stored = features.survey(hints), dict(features.stored)
    if target and not isinstance(model, ContinualClassifier):
        stored[target] = Reading(*notes["reading"]) if "reading" in notes else NUMBERS
    readings = survey.readings(stored, {})
    features.readings = {name: each for name, each in readings.items() if name != target}

    column: targets.TargetColumn
    quality: ClassQuality | NumberQuality
    if isinstance(model, ContinualClassifier):
        labels = model.classes_.tolist(), notes.get("labels", ())
        column, quality = targets.LabelColumn(*labels, survey.hints, None), ClassQuality(model)
    else:
        column = targets.NumberColumn(readings.get(target or "", NUMBERS), None)
        quality = NumberQuality(model)
        # It refuses a last row of totals.
        column.examine(columns.plain(table[target]) for table in (file if target else ()))

    warnings.filterwarnings("ignore", "feature .* has only levels")  # the report shows them
    rng, sample, keys, rows, labelled = np.random.default_rng(0), None, np.zeros(0), 0, 0
    for table in file.with_progress("Scoring", None, True):
        X = features.of(table)
        y = column.read(columns.plain(table[target])) if target else []
        if at := [row for row, each in enumerate(y) if each is not None]:
            quality.add(features.named(X.take(at)), [y[row] for row in at])
        rows, labelled = rows + len(X), labelled + len(at)
        keys = np.append(keys, rng.random(len(X)))
        chosen = np.argsort(keys)[:SAMPLE]
        sample, keys = pa.concat_tables(filter(None, [sample, X])).take(chosen), keys[chosen]
    file.check_unchanged()

    if not (labelled or either.kept(model)):
        raise ValueError(f"{file.path} has no targets, and {NONE_KEPT}")
    sections = [
        Section("Summary", [*_summary(file, model, target, rows, labelled)]),
        *(quality.sections() if labelled else []),
        _columns(features, sample),
    ]
    publish(f"{shown(file.path.name)}, beside the model {shown(name)}", sections, report)


def _summary(
    file: File, model: either.Model, target: str | None, rows: int, labelled: int
) -> Iterator[str]:
    notes = either.notes(model)
    yield f"Rows: {rows:,}. With a target: {labelled:,}."
    if not target:
        known = f" {notes['target']!r}" if "target" in notes else ""
        yield f"There are no scores without the target{known}. --target names its column."
    entries = [ledger.Entry(*each) for each in notes.get("files", ())]
    if earlier := ledger.looked_up(file.path, entries)[1]:
        yield f"The model has learned the first {earlier.rows:,} rows, which flatters it."


def _columns(features: FeatureColumns, sample: pa.Table) -> Section:
    if not (kept := either.kept(features.model)):
        return Section("Columns", [f"They are not compared: {NONE_KEPT}."])
    shifts = sorted(
        _shifts(features, sample, kept),
        key=lambda each: (VERDICTS.index(each[1].verdict), -each[1].distance),
    )
    table = [["Column", "Distance", "By chance", "Verdict", "Largest rise", "Kept", "File"]]
    for name, each in shifts:
        at, distances = each.risen, (f"{each.distance:.2f}", f"{each.by_chance:.2f}")
        rise = shown(each.names[at]), f"{each.kept[at]:.0%}", f"{each.file[at]:.0%}"
        table.append([name, *distances, each.verdict, *rise])
    shifted = sum(each.verdict == SHIFTED for _, each in shifts)
    text = [
        f"Shifted: {shifted:,} of {len(shifts):,}, beside the model's {len(kept):,} kept rows.",
        "The distance is the share of the file's rows that would have to change for a match.",
    ]
    return Section("Columns", text, table, [_chart(*each) for each in shifts[:MOST_CHARTS]])


def _chart(name: str, found: Shift) -> charts.Chart:
    seen = np.flatnonzero(np.maximum(found.kept, found.file) > LEAST_BAR)
    shares = {"kept rows": found.kept[seen], "file": found.file[seen]}
    return charts.bars(name, [shown(found.names[at]) for at in seen], shares)


def _shifts(features: FeatureColumns, sample: pa.Table, kept: Rows) -> Iterator[tuple[str, Shift]]:
    model, readings = features.model, either.readings(features.model)
    encoded = either.encoded(model, features.named(sample))
    both = [_by_column(x, encoded.shape[1]) for x in (kept.x, encoded)]
    weights = kept.w.astype(float), np.ones(len(sample))
    for name, (slot, words) in either.slots(model).items():
        ours, theirs = (Sample(_values(x, slot), w) for x, w in zip(both, weights, strict=True))
        if (kind := readings[name].kind) == Kind.TEXT:
            found = shift.of_texts(ours, theirs, (both[0][:, words], both[1][:, words]))
        elif kind == Kind.CATEGORY:
            cells = sample[str(name)].to_pylist() if str(name) in sample.column_names else []
            found = shift.of_levels(ours, theirs, cells)
        else:
            found = (shift.of_times if kind == Kind.TIME else shift.of_numbers)(ours, theirs)
        yield shown(name), found


def _by_column(x: matrices.Matrix, width: int) -> csc_array:
    rows, slots, values = matrices.cells(x)
    return csc_array((values.astype(float), (rows, slots)), (len(x), width))


def _values(x: csc_array, slot: int) -> np.ndarray:
    values, own = np.full(x.shape[0], np.nan), slice(*x.indptr[slot : slot + 2])
    values[x.indices[own]] = x.data[own]
    return values
