"""The errors by which drift is judged.

They are no evidence if other shares of the targets explain them, as in a sorted file. So they are
measured at the shares of the last `labels`, in place of the `totals` that were learned.
"""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._shared.predictive import Predictive
from streamvcl._shared.rows import Rows, resized
from streamvcl._shared.runs import independence
from streamvcl._variational.snapshot import VariationalSnapshot

CURRENT = 0.5  # the count of a label that is in use


class Errors(NamedTuple):
    """A snapshot's, on some rows."""

    sizes: np.ndarray
    tolerance: np.ndarray | float
    forecast: Predictive

    @classmethod
    def of(
        cls,
        snapshot: VariationalSnapshot,
        rows: Rows,
        labels: np.ndarray,
        totals: np.ndarray | None = None,
    ) -> Self:
        """To predict a label that has been absent lately is to remember it, and is no error."""
        past = labels if totals is None else resized(totals, len(labels))
        shift = np.where(labels > CURRENT, np.log((labels + CURRENT) / (past + CURRENT)), -np.inf)
        forecast = snapshot.plug_in(rows, len(labels))
        return cls(forecast.errors(rows, shift), snapshot.likelihood.tolerance(forecast), forecast)

    @property
    def wrong(self) -> np.ndarray:
        return self.sizes > self.tolerance

    def randomness(self, rows: Rows) -> float:
        """From 1, to 0 if numbers were so sorted that their errors say nothing.

        Sorted targets move far less from row to row than their forecasts. A series' do not.
        """
        if rows.numbers is None:
            return 1.0
        targets, means = (np.abs(np.diff(a)).sum() for a in (rows.numbers, self.forecast.mean()))
        return max(independence(rows), min(float(targets / (means + 1e-200)), 1) ** 2)


def agreed(snapshot: VariationalSnapshot, rows: Rows) -> np.ndarray:
    return ~Errors.of(snapshot, rows, np.ones(snapshot.outputs)).wrong
