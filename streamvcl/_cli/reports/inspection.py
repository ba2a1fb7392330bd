"""What a model's file holds."""

from pathlib import Path

import numpy as np

from streamvcl._cli import ledger
from streamvcl._cli.file_pass import described
from streamvcl._cli.reports import charts
from streamvcl._cli.reports.document import Section, publish, shown
from streamvcl._estimators import either
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.explanation import UnexplainableError

PRINTED_SCORES = 5


def inspect_model(path: Path, report: Path | None) -> None:
    model = either.load(path)
    whole = either.flushed(model)  # so that the pending rows count
    sections = [
        _summary(model),
        _columns(whole),
        _target(whole),
        _files(model),
        _scores(model),
        _changes(model),
    ]
    publish(f"The model {shown(path.name)}", sections, report)


def _summary(model: either.Model) -> Section:
    status, target = model.status, either.notes(model).get("target")
    kind = "A classifier" if isinstance(model, ContinualClassifier) else "A regressor"
    kind += "" if target is None else f" of {target!r}"
    text = [
        f"{kind}, in {status.bytes_held / 1e6:,.1f} MB.",
        f"Rows seen: {status.rows_seen:,}, of which {status.rows_pending:,} wait for an update.",
        f"Updates: {status.updates:,}. Failed updates: {status.failed_updates:,}.",
    ]
    return Section("Summary", text)


def _columns(model: either.Model) -> Section:
    readings, names = either.readings(model), [*model.schema.columns]
    if not names:
        return Section("Columns", ["It has learned none."])
    try:
        shares = model.importances
        text = ["A column's importance is its share in the model's answers."]
    except UnexplainableError as error:
        shares, text = {}, [f"There are no importances, since {error}."]
    if ignored := either.notes(model).get("ignored"):
        text.append(f"Ignored: {', '.join(map(shown, ignored))}.")
    names.sort(key=lambda name: -shares.get(name, 0))
    table = [["Column", "Read as"], *([shown(name), described(readings[name])] for name in names)]
    if not shares:
        return Section("Columns", text, table)
    values = [shares.get(name, 0) for name in names]
    for row, cell in zip(table, ["Importance", *map("{:.1%}".format, values)], strict=True):
        row.append(cell)
    chart = charts.bars("Importances", [*map(shown, names)], {"": values})
    return Section("Columns", text, table, [chart])


def _target(model: either.Model) -> Section:
    kept = either.kept(model)
    if not isinstance(model, ContinualClassifier):
        if not kept:
            return Section("Target", ["A number."])
        places = {"Least": 0, "25%": 0.25, "Median": 0.5, "75%": 0.75, "Greatest": 1}
        values = np.quantile(
            kept.numbers, [*places.values()], weights=kept.w, method="inverted_cdf"
        )
        table = [[*places], [f"{value:,.6g}" for value in values]]
        return Section("Target", [f"A number. Among the {len(kept):,} kept rows:"], table)
    names = [*map(shown, model.classes_.tolist())]
    if not kept:
        return Section(
            "Classes", [f"{len(names):,} in all."], [["Class"], *zip(names, strict=True)]
        )
    shares = np.bincount(kept.output, kept.w, len(names)) / kept.w.sum()
    order = np.argsort(-shares, stable=True)
    table = [["Class", "Share"], *([names[at], f"{shares[at]:.1%}"] for at in order)]
    chart = charts.bars("Classes", [names[at] for at in order], {"": shares[order]})
    return Section("Classes", [f"{len(names):,} in all."], table, [chart])


def _files(model: either.Model) -> Section:
    """A file that grew has an entry for each of its lengths."""
    entries = [ledger.Entry(*each) for each in either.notes(model).get("files", ())]
    if not entries:
        return Section("Files learned", ["None is on record."])
    rows = [
        [shown(e.name), f"{e.rows:,}" + " (interrupted)" * (not e.is_finished), e.digest[:12]]
        for e in reversed(entries)
    ]
    return Section("Files learned", ["The newest is first."], [["File", "Rows", "SHA-256"], *rows])


def _scores(model: either.Model) -> Section:
    history, recent = either.history(model), model.status.recent_score
    if recent is None:
        return Section("Recent scores", ["There are none."])
    counts, misses = np.array(history.tests).T
    ends = history.rows + history.ahead - counts.sum() + counts.cumsum()
    measure, form, scores = "RMSE", "{:.4g}", misses**0.5
    if isinstance(model, ContinualClassifier):
        measure, form, scores = "Accuracy", "{:.3f}", 1 - misses
    text = [f"{measure} on the latest rows, before they were learned: {form.format(recent)}."]
    rows = [
        [f"{end - count + 1:,.0f} to {end:,.0f}", form.format(score)]
        for count, end, score in zip(counts, ends, scores, strict=True)
    ]
    table = [["Rows", measure], *reversed(rows[-PRINTED_SCORES:])]
    chart = charts.scores(measure, ends, scores, [row for row, _ in history.changes])
    return Section("Recent scores", text, table, [chart])


def _changes(model: either.Model) -> Section:
    history = either.history(model)
    rows = [
        [f"{row:,}", "an earlier posterior, from the pool" if is_a_return else "a new posterior"]
        for row, is_a_return in reversed(history.changes)
    ]
    text = [f"{history.concept_changes:,} in all." if history.concept_changes else "None."]
    return Section(
        "Changes of concept", text, [["At row", "What took over"], *rows] if rows else []
    )
