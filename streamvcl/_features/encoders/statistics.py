"""Target statistics: for each level of a column, the mean target of the other rows that had it.

A row's own target must not be among them. A new row is read before its chunk is counted, and a
kept row's share is subtracted. To keep that exact, the kept rows are counted anew at each update,
apart from the rows that are gone, whose sums fade.

A target is summed as *codes*: a class as the bits of its place, and a number both as itself and by
its logarithm, which tells small levels apart.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamvcl._features.encoders.inputs import STATISTIC, Inputs
from streamvcl._shared import matrices
from streamvcl._shared.compiled import compiled
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import MOST_OUTLIERS, Rows, as_wide_as

MOST_COLUMNS, MOST_LEVELS, MOST_BITS = 128, 8192, 8
HALF_LIFE = 100_000  # rows
PRIOR_ROWS = 5.0  # that have the overall mean, beside each level's own
FEWEST_ROWS = 1.001  # so that no answer, and no exported module, gives one row's target away
TAIL = 0.005  # the share of numeric targets that is clipped at each end
KNEE = 0.1  # of the smallest of the first targets
TRACE = 1e-30  # a count that only says that a level has come, and fades as others do
HOUR = 3600.0
NO_TERMS = np.zeros((0, 0))


def asked(inputs: Inputs, slots: Iterable[int], period: float = np.inf) -> Inputs:
    """The inputs, with statistics for these slots, if they lack them and there is room."""
    is_first = (inputs.shapes == STATISTIC) & (inputs.centres == 0)
    served = {*inputs.slots[is_first & (inputs.scales == period)].tolist()}
    new = [slot for slot in slots if slot not in served][: MOST_COLUMNS - is_first.sum()]
    return Inputs.join([inputs, Inputs.of(new, STATISTIC, 0, period)]) if new else inputs


class Levels(NamedTuple):
    """One column's. Each line of sums has a level's count, and then its sum of each code."""

    slot: int
    period: float  # if it is finite, a level is the hour within it
    values: np.ndarray = np.zeros(0)  # ascending
    gone: np.ndarray = np.zeros((0, 1))
    kept: np.ndarray = np.zeros((0, 1))

    def counted(self, column: np.ndarray, terms: np.ndarray, gone: int, fading: float) -> Self:
        """From so many rows that are `gone`, followed by those that are kept."""
        column = column % self.period // HOUR if self.period < np.inf else column
        is_given, width = ~np.isnan(column), terms.shape[1]
        values, places = np.unique(np.append(self.values, column[is_given]), return_inverse=True)
        past, places = np.split(places, [len(self.values)])
        places = places + len(values) * (np.flatnonzero(is_given) >= gone)
        sums = [np.bincount(places, term, 2 * len(values)) for term in terms[is_given].T]
        old, new = np.stack(sums, 1, dtype=float).reshape(2, len(values), width)
        old[past] += fading * as_wide_as(self.gone, width)
        if gone == len(column):  # no row is kept, so a level's only row must leave no target
            is_alone = np.bincount(places, minlength=len(values)) == 1
            is_alone[past] = False
            old[is_alone] = TRACE * np.eye(1, width)

        counts = np.where(new[:, 0] > 0, np.inf, old[:, 0])
        stay = np.flatnonzero(counts)
        if len(stay) > MOST_LEVELS:
            stay = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
        return self._replace(values=values[stay], gone=old[stay], kept=new[stay])


class Table(NamedTuple):
    """All the columns' levels, end to end, as the compiled loop reads them."""

    slots: np.ndarray
    periods: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    sums: np.ndarray
    means: np.ndarray  # of each code, in each column
    gains: np.ndarray  # that standardise each code


@dataclass(frozen=True)
class TargetStatistics:
    columns: tuple[Levels, ...] = ()
    bounds: tuple[float, float] = (math.inf, -math.inf)  # of a numeric target; they only widen
    knee: float = 0.0  # above which its second code is logarithmic
    rows: float = 0.0
    moments: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))  # of each code

    @property
    def codes(self) -> int:
        return int(self.moments.shape[1])

    def grown(self, inputs: Inputs) -> tuple[Self, Inputs]:
        """With the columns that were `asked` for, and an input for each of their codes."""
        own = inputs.where(inputs.shapes == STATISTIC)
        keys = [*zip(own.slots.tolist(), own.scales.tolist(), strict=True)]
        firsts = [Levels(*key) for key in dict.fromkeys(keys)]
        columns = (*self.columns, *firsts[len(self.columns) :])
        more = [
            Inputs.of(slot, STATISTIC, np.arange(count, 1 + self.codes), period)
            for slot, period, *_ in columns
            if (count := keys.count((slot, period))) <= self.codes
        ]
        return replace(self, columns=columns), Inputs.join([inputs, *more])

    def places(self, inputs: Inputs) -> np.ndarray:
        """Among the inputs, of each column's rarity and then its codes. A new code has -1."""
        order = {column[:2]: j for j, column in enumerate(self.columns)}
        places = np.full((len(order), 1 + self.codes), -1)
        for at in np.flatnonzero(inputs.shapes == STATISTIC):
            places[order[inputs.slots[at], inputs.scales[at]], int(inputs.centres[at])] = at
        return places

    def counted(self, chunk: Rows, gone: Rows, kept: Rows) -> Self:
        """After a chunk, given the rows that are kept now and those that no longer are."""
        rows = Rows.join([gone, kept])
        if rows.numbers is None:
            codes = max(self.codes, min(int(rows.output.max()).bit_length(), MOST_BITS))
            new = replace(self, moments=as_wide_as(self.moments, codes))
        elif len(rows) <= 2 * MOST_OUTLIERS:  # too few to tell an outlier
            return self
        else:
            tail = max(int(TAIL * len(rows)), MOST_OUTLIERS)
            low, high = np.sort(rows.numbers)[[tail, -1 - tail]].tolist()
            bounds = min(low, self.bounds[0]), max(high, self.bounds[1])
            sizes = np.abs(rows.numbers.clip(*bounds))
            knee = self.knee or KNEE * float(sizes.min(where=sizes > 0, initial=sizes.max()))
            new = replace(self, moments=as_wide_as(self.moments, 2), bounds=bounds, knee=knee)
        fading, terms = 0.5 ** (len(chunk) / HALF_LIFE), new._terms(rows, rows.counts)
        x = zip(self.columns, matrices.picked(rows.x, self.slots).T, strict=True)
        columns = tuple(levels.counted(column, terms, len(gone), fading) for levels, column in x)

        w, targets = chunk.counts.astype(float), new._terms(chunk, np.ones(len(chunk)))[:, 1:]
        (mean, variance), past = new.moments, fading * self.rows
        total = past + w.sum() + 1e-300
        after = mean + w @ (targets - mean) / total
        variance = (past * (variance + (mean - after) ** 2) + w @ (targets - after) ** 2) / total
        return replace(new, columns=columns, rows=total, moments=np.stack([after, variance]))

    def discounted(self, share: float) -> Self:
        columns = [c._replace(gone=share * c.gone, kept=share * c.kept) for c in self.columns]
        return replace(self, columns=tuple(columns), rows=share * self.rows)

    def fill(
        self,
        inputs: np.ndarray,
        places: np.ndarray,
        x: Matrix,
        aliases: np.ndarray,
        rows: Rows | None,
    ) -> None:
        """With how rare each row's level is in each column, and with its effect on each code.

        The `rows` that `x` belongs to are left out, as far as they have been counted.
        """
        own = NO_TERMS if rows is None or rows.counted is None else self._terms(rows, rows.counted)
        _fill(inputs, places, matrices.picked(x, self.slots), aliases, own, *self.table)

    def of_levels(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """Column j's levels that count, with infinity for all others, and the inputs of each."""
        levels = self.columns[j]
        values = np.append(levels.values[(levels.gone + levels.kept)[:, 0] > FEWEST_ROWS], np.inf)
        x = np.full((len(values), len(self.columns)), np.nan)
        x[:, j] = values
        table = self.table._replace(periods=np.full(len(self.columns), np.inf))
        inputs = np.zeros((len(x), 1 + self.codes), np.float32)
        places = np.tile(np.arange(1 + self.codes), (len(self.columns), 1))
        _fill(inputs, places, x, np.zeros((2, self.slots.max() + 1), bool), NO_TERMS, *table)
        return values, inputs

    @cached_property
    def slots(self) -> np.ndarray:
        return np.array([column.slot for column in self.columns], np.int64)

    @cached_property
    def table(self) -> Table:
        sums = [as_wide_as(column.gone + column.kept, 1 + self.codes) for column in self.columns]
        totals = np.array([each.sum(0) for each in sums])
        deviations = np.sqrt(self.moments[1])
        is_varied = deviations > 1e-12 * np.abs(self.moments[0])  # beyond rounding
        return Table(
            self.slots,
            np.array([column.period for column in self.columns]),
            np.cumsum([0, *map(len, sums)]),
            np.concatenate([column.values for column in self.columns]),
            np.concatenate(sums),
            totals[:, 1:] / (totals[:, :1] + 1e-300),
            1 / np.where(is_varied, deviations, np.inf),
        )

    def _terms(self, rows: Rows, counts: np.ndarray) -> np.ndarray:
        """What each row adds to its level's sums."""
        if rows.numbers is None:
            codes = rows.output[:, None] >> np.arange(self.codes) & 1
        else:
            y = rows.numbers.clip(*self.bounds)
            codes = np.stack([y, np.arcsinh(y / (self.knee or 1))], 1)[:, : self.codes]
        return np.hstack([np.ones((len(rows), 1)), codes]) * counts[:, None]


@compiled
def _fill(
    inputs: np.ndarray,
    places: np.ndarray,
    x: np.ndarray,
    aliases: np.ndarray,
    own: np.ndarray,
    slots: np.ndarray,
    periods: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    means: np.ndarray,
    gains: np.ndarray,
) -> None:
    for j in range(x.shape[1]):
        zero_is_gap, gap_is_zero = aliases[0, slots[j]], aliases[1, slots[j]]
        for i in range(len(x)):
            level = 0.0 if gap_is_zero and math.isnan(x[i, j]) else x[i, j]
            if math.isnan(level) or (zero_is_gap and level == 0):
                continue
            level = level % periods[j] // HOUR if periods[j] < math.inf else level
            at, left, count = starts[j], starts[j + 1] - starts[j], 0.0
            while left > 1:  # a binary search with no branch to mispredict
                at += left // 2 * (values[at + left // 2] <= level)
                left -= left // 2
            if left and values[at] == level:
                count = sums[at, 0] - (own[i, 0] if len(own) else 0)
                count = count if count > FEWEST_ROWS else 0.0
                for code in range(len(gains) if count else 0):
                    total = sums[at, 1 + code] - (own[i, 1 + code] if len(own) else 0)
                    excess = total - count * means[j, code]
                    effect = gains[code] * excess / (count + PRIOR_ROWS)  # in deviations
                    if places[j, 1 + code] >= 0:
                        inputs[i, places[j, 1 + code]] = 2 * math.asinh(effect)
            inputs[i, places[j, 0]] = 0.5 / math.sqrt(1 + count)
