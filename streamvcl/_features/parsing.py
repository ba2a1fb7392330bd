"""A table's cells to numbers, each by its column's reading."""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from streamvcl._features import cells
from streamvcl._features.columns import Columns
from streamvcl._features.inference import ColumnTypes, Lenient, Revisions
from streamvcl._features.readings import NUMBERS
from streamvcl._features.tables import Table
from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.rows import Kind, Part

TextEncoder = Callable[[list[str]], Matrix]


def parsed(
    table: Table,
    types: ColumnTypes,
    revisions: Revisions | None,
    columns: Columns,
    encode: TextEncoder,
) -> Table:
    """With a column for each of the model's features. Rows to predict from have no `revisions`.

    A column that changes its type goes on as another feature, so that no input changes its meaning.
    """
    if not (table.odd or types.known or revisions):
        return table
    unusual = {*table.odd, *types.known, *(revisions or ())}
    if not (names := [name for name in table.names if name in unusual]):
        return table
    if len(table.values) == 1 and not revisions and (row := _row(table, names, types, columns)):
        return row  # most calls, in short
    count, places = len(table.values), [*map(table.names.index, names)]
    is_given = ~np.isnan(matrices.picked(table.values, np.array(places)))
    found: dict[Hashable, np.ndarray] = {name: np.full(count, np.nan) for name in names}
    kinds, texts = dict[Hashable, Kind](), []
    for name, given in zip(names, is_given.T, strict=True):
        first = columns.kind_of(name)
        changes = revisions.get(name, {}) if revisions else {}
        if first is None and revisions is None:
            continue  # the model does not know it
        written = table.written(name)
        spans = {0: types.known.get(name, NUMBERS)} | changes
        for (start, reading), (stop, _) in pairwise([*spans.items(), (count, NUMBERS)]):
            if not given[start:stop].any():
                continue
            # A text is a level too, beside its words.
            kind = Kind.CATEGORY if reading.kind == Kind.TEXT else Kind(reading.kind)
            first = kind if first is None else first
            feature = name if kind == first else Part(name, kind.name)
            kinds[feature], part = kind, written[start:stop]
            if revisions is None and name in types.open:
                values: Any = [Lenient(reading).read(name, cell) for cell in part]
            else:
                values = reading.read_all(name, part)
            found.setdefault(feature, np.full(count, np.nan))[start:stop] = values
            found[feature][~given] = np.nan
            if reading.kind == Kind.TEXT:
                rows = start + np.flatnonzero(~np.isnan(found[feature][start:stop]))
                texts.append((name, rows, encode([_text(written[i]) for i in rows.tolist()])))
    return _joined(table, places, found, kinds, texts)


def _row(table: Table, names: list[Hashable], types: ColumnTypes, columns: Columns) -> Table | None:
    """If each of these columns is decided, and is one known feature."""
    if isinstance(table.values, Sparse) or not types.open.keys().isdisjoint(names):
        return None
    values = table.values[0].tolist()
    for name in names:
        reading, place = types.known.get(name, NUMBERS), table.names.index(name)
        if columns.kind_of(name) != reading.kind:
            return None
        if values[place] == values[place]:
            values[place] = reading.read(name, table.written(name)[0])
    return table._replace(values=cells.rounded(np.array([values])))


def _text(cell: Any) -> str:
    return cells.as_text(cell) or str(cell).removesuffix(".0")


def _joined(
    table: Table,
    places: list[int],
    found: dict[Hashable, np.ndarray],
    kinds: dict[Hashable, Kind],
    texts: list[tuple[Hashable, np.ndarray, Matrix]],
) -> Table:
    """The first of those `found` replace the columns at these `places`, and the others are new."""
    names = [*table.names, *[*found][len(places) :]]
    at = np.array([*places, *range(len(table.names), len(names))])
    block = cells.rounded(np.array([*found.values()]).T)
    if not (texts or isinstance(table.values, Sparse)):
        values = matrices.with_width(table.values.astype(float), len(names))
        values[:, at] = block  # type: ignore[index]
        return table._replace(names=names, values=values, kinds=kinds)
    rows, columns, numbers = matrices.cells(table.values)
    is_kept = ~np.isin(columns, at)
    own_rows, own_columns, own = matrices.cells(block)
    parts = [(rows[is_kept], columns[is_kept], numbers[is_kept]), (own_rows, at[own_columns], own)]
    for name, of_texts, features in texts:
        rows, columns, numbers = matrices.cells(features)
        used, columns = np.unique(columns, return_inverse=True)
        parts.append((of_texts[rows], len(names) + columns, numbers))
        names += [Part(name, index) for index in used.tolist()]
    rows, columns, numbers = map(np.concatenate, zip(*parts, strict=True))
    values = Sparse.of_cells(rows, columns, numbers, (len(block), len(names)))
    return table._replace(names=names, values=values, kinds=kinds)
