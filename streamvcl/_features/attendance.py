"""The columns that every row so far has had. If one is absent, that is likely a slip."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.columns import Columns
from streamvcl._features.inference import key
from streamvcl._features.tables import Table
from streamvcl._shared import matrices

ENOUGH = 10  # rows, which all of a text's words will not have been in


class Attendance(NamedTuple):
    regulars: tuple[str, ...] = ()
    rows: int = 0  # up to `ENOUGH`

    def after(self, table: Table) -> Self:
        if self.rows == ENOUGH and not self.regulars:
            return self
        values, names = table.values, table.names
        if len(values) == 1 and isinstance(values, np.ndarray):  # most calls, in short
            full = {name for name, v in zip(names, values[0].tolist(), strict=True) if v == v}
        else:
            full = {
                names[j] for j in np.flatnonzero(matrices.counts(values) == len(values)).tolist()
            }
        if self.rows == ENOUGH and full.issuperset(self.regulars):
            return self
        before = self.regulars if self.rows else sorted(n for n in full if isinstance(n, str))
        rows = min(self.rows + len(table.values), ENOUGH)
        return type(self)(tuple(name for name in before if name in full), rows)

    def absent(self, table: Table) -> list[str]:
        if self.rows < ENOUGH or not self.regulars:
            return []
        return sorted({*self.regulars}.difference(table.names))

    def matched(self, table: Table, columns: Columns) -> Table:
        """With an absent column's name for a new one that differs from it only in case."""
        if not (lacking := self.absent(table)):
            return table
        absent = {key(name): name for name in lacking}
        names = [name if name in columns else absent.pop(key(name), name) for name in table.names]
        ours: dict[Hashable, Hashable] = dict(zip(table.names, names, strict=True))
        theirs = {our: their for their, our in ours.items()}
        return table._replace(
            names=names,
            odd=[ours[name] for name in table.odd],
            coded=[ours[name] for name in table.coded],
            written=lambda name: table.written(theirs[name]),
        )
