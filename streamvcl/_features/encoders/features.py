"""All the columns' encoders together: how a snapshot reads raw rows.

An input never changes its meaning once it has settled, in its feature's first rows. When the data
outgrow the inputs, more are appended, with weights that start at 0. Rows are held raw, so a
replayed one has the newer inputs too. A target statistic keeps its meaning, and grows more exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from streamvcl._features.encoders.categories import CategoryEncoder
from streamvcl._features.encoders.column import Chunk, ColumnEncoder
from streamvcl._features.encoders.inputs import (
    GAP,
    LEVEL,
    PLAIN,
    PRESENT,
    Inputs,
    Lookup,
    evaluate,
    evaluate_sparsely,
)
from streamvcl._features.encoders.numeric import MANY, YOUTH, NumericEncoder
from streamvcl._features.encoders.statistics import TargetStatistics
from streamvcl._features.encoders.text import TextEncoder
from streamvcl._features.encoders.times import TimeEncoder
from streamvcl._shared import matrices
from streamvcl._shared.layout import InputSummary
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.rows import NO_ROWS, Kind, Rows, resized

FOLDS = 256  # columns in the embedding of a sparse row
GAPPY = 0.02  # the share of rows that must lack a feature of the shared scale, for an indicator
MANY_LEVELS = 512  # past these, a table is treated as sparse
TYPICAL_ROWS = 256  # the first few may be untypical, so the inputs' size is averaged over these
LARGEST_COUNTED = 8.0

ENCODERS: tuple[ColumnEncoder, ...] = (
    NumericEncoder(),
    CategoryEncoder(),
    TimeEncoder(),
    TextEncoder(),
)  # by `Kind`


@dataclass(frozen=True)
class FeatureEncoder:
    inputs: Inputs = Inputs()  # noqa: RUF009
    features: int = 0  # how many slots it has met
    summary: InputSummary = InputSummary(0)  # noqa: RUF009
    rows: int = 0
    by_kind: tuple[ColumnEncoder, ...] = ENCODERS
    zeros: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))  # of each feature
    statistics: TargetStatistics = TargetStatistics()  # noqa: RUF009

    @classmethod
    def as_given(cls, slots: int) -> Self:
        return cls(Inputs.of(np.arange(slots), PLAIN), slots, InputSummary(slots))

    @cached_property
    def embedding_width(self) -> int:
        return FOLDS if self.summary.is_sparse else self.features

    def read(self, x: Matrix, rows: Rows | None = None) -> tuple[Matrix, np.ndarray]:
        """An embedding has one number for each feature. Both are float32, and NaN stands for 0."""
        if (scale := self._only_scale) is not None:
            x = matrices.dense(matrices.with_width(x, self.features))
            x = (x if scale == 1 else x / scale).astype(np.float32, copy=False)
            return x, x
        raw, (width, _, is_sparse, _) = matrices.lines(x, float), self.summary
        embeddings = np.zeros((len(x), self.embedding_width), np.float32)
        if is_sparse:
            sparse = Sparse(*evaluate_sparsely(raw, self.lookup, embeddings), width)
            return self._with_statistics(sparse, x, rows), embeddings
        inputs = np.zeros((len(x), width), np.float32)
        evaluate(raw, self.lookup, inputs, embeddings)
        if self.statistics.columns:
            self.statistics.fill(inputs, self.places_of_statistics, x, self.aliases, rows)
        return inputs, embeddings

    def positions(self, x: Matrix) -> np.ndarray:
        """The embeddings and then the indicators, since two levels may have like embeddings."""
        inputs, embeddings = self.read(x)
        if isinstance(inputs, Sparse) or not (is_level := self.inputs.shapes == LEVEL).any():
            return embeddings
        return np.hstack([embeddings, inputs.compress(is_level, 1)])

    def _with_statistics(self, inputs: Sparse, x: Matrix, rows: Rows | None) -> Sparse:
        if not (places := self.places_of_statistics).size:
            return inputs
        values = np.zeros((len(x), places.size), np.float32)
        in_turn = np.arange(places.size).reshape(places.shape)
        self.statistics.fill(values, in_turn, x, self.aliases, rows)
        return matrices.plus_columns(inputs, places[places >= 0], values[:, places.ravel() >= 0])

    def unseen(self, x: Matrix) -> list[int]:
        """The categories that have values in these rows, and none that it has learned."""
        slots = np.unique(self.inputs.slots[self.inputs.shapes == LEVEL]).tolist()
        counted = {each.slot: each.values for each in self.statistics.columns}
        unseen = []
        for slot, column in zip(slots, matrices.picked(x, np.array(slots, int)).T, strict=True):
            own = self.inputs.centres[(self.inputs.slots == slot) & (self.inputs.shapes == LEVEL)]
            given = column[~np.isnan(column)]
            if len(given) > 1 and not np.isin(given, np.append(own, counted.get(slot, []))).any():
                unseen.append(slot)
        return unseen

    @property
    def counts_targets(self) -> bool:
        return bool(self.statistics.columns)

    def counted(self, chunk: Rows, gone: Rows, kept: Rows) -> Self:
        return replace(self, statistics=self.statistics.counted(chunk, gone, kept))

    def discounted(self, share: float) -> Self:
        return replace(self, statistics=self.statistics.discounted(share))

    def grown(self, x: Matrix, kinds: Sequence[Kind], kept: Rows = NO_ROWS) -> Self:
        slots = max(self.features, x.shape[1])
        x, of_slots = matrices.with_width(x, slots), np.array(kinds[:slots], np.int64)
        counts = matrices.counts(x)
        is_sparse = self.summary.is_sparse or matrices.is_mostly_missing(counts.sum(), *x.shape)
        is_regular = (counts > len(x) / 2) | (not is_sparse)  # the others must earn their inputs
        is_regular &= of_slots != Kind.TEXT
        cells = counts[of_slots != Kind.TEXT].sum()

        inputs, by_kind, is_new = self.inputs, [], np.ones(slots, bool)
        is_new[inputs.slots] = False
        has_statistics = np.zeros(slots, bool)
        has_statistics[self.statistics.slots] = bool(self.statistics.rows or self.statistics.codes)
        for kind, encoder in zip(Kind, self.by_kind, strict=True):
            is_own = of_slots == kind
            chunk = Chunk(x, is_own, is_own & is_new, is_regular, has_statistics, kept)
            encoder, inputs = encoder.grown(inputs, chunk)
            by_kind.append(encoder)
        numbers = np.flatnonzero(is_new & (of_slots == Kind.NUMBER))
        inputs = Inputs.join([inputs, _gaps(inputs, x, counts, is_regular, numbers, is_sparse)])
        statistics, inputs = self.statistics.grown(inputs)

        summary = self.summary._replace(
            width=len(inputs.slots),
            is_sparse=bool(is_sparse or np.count_nonzero(inputs.shapes == LEVEL) > MANY_LEVELS),
            is_wide=bool(self.summary.is_wide or cells >= MANY * len(x)),
        )
        zeros = resized(self.zeros, slots)
        if (inputs.shapes != PLAIN).any():
            _, columns, values = matrices.cells(x)
            zeros += np.bincount(columns[values == 0], minlength=slots)
        rows = self.rows + len(x)
        grown = type(self)(inputs, slots, summary, rows, tuple(by_kind), zeros, statistics)
        if self.rows < TYPICAL_ROWS or summary.width > self.summary.width:
            return grown._measured(x, past=min(max(self.rows - YOUTH, 0), TYPICAL_ROWS))
        return grown

    def _measured(self, x: Matrix, past: int) -> Self:
        """With the inputs' squared norm averaged over these rows and so many `past` ones."""
        inputs = self.read(x)[0]
        values = inputs.values[None] if isinstance(inputs, Sparse) else inputs
        slices = np.array_split(values, 1 + len(values) // 1024)  # to spare a whole copy
        newest = np.concatenate([*map(_squared_norms, slices)]).sum() / len(x)
        norm = (past * self.summary.squared_norm + len(x) * float(newest)) / (past + len(x))
        return replace(self, summary=self.summary._replace(squared_norm=norm))

    @cached_property
    def _only_scale(self) -> float | None:
        """If each input is just its feature over this, as with pixels."""
        slots, shapes, _, scales, *_ = self.inputs
        is_plain = np.array_equal(slots, np.arange(self.features)) and (shapes == PLAIN).all()
        if self.summary.is_sparse or not is_plain or len(set(scales)) > 1:
            return None
        return float(scales[0]) if self.features else 1.0

    @cached_property
    def aliases(self) -> np.ndarray:
        return self.inputs.aliases(resized(self.zeros, self.features) / max(self.rows, 1))

    @cached_property
    def lookup(self) -> Lookup:
        return self.inputs.lookup(*self.aliases)

    @cached_property
    def places_of_statistics(self) -> np.ndarray:
        return self.statistics.places(self.inputs)


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    squares = rows.clip(-LARGEST_COUNTED, LARGEST_COUNTED)
    return np.fmax(np.square(squares, out=squares), 0, out=squares).sum(1)  # NaN counts as 0


def _gaps(
    inputs: Inputs,
    x: Matrix,
    counts: np.ndarray,
    is_regular: np.ndarray,
    new: np.ndarray,
    is_sparse: bool,
) -> Inputs:
    """An indicator for each feature that has now been missing: of presence, if that is the news."""
    is_gappy = is_regular & (counts < len(x))
    is_gappy[inputs.slots[np.isin(inputs.shapes, (PRESENT, GAP))]] = False
    if not is_gappy.any():
        return Inputs()
    own = np.intersect1d(np.flatnonzero(is_gappy), inputs.slots[inputs.shapes != PLAIN])
    shared = np.intersect1d(np.flatnonzero(is_gappy), inputs.slots[inputs.shapes == PLAIN])
    shared = shared[len(x) - counts[shared] > 1 + GAPPY * len(x)]
    if len(shared) and not is_sparse:
        # In a row that lacks much, a missing pixel or word is only a zero that was left out.
        is_missing = np.isnan(matrices.dense(x))
        gaps = is_missing[is_missing.mean(1) < 1 / 4].sum(0)
        shared = shared[gaps[shared] > 1 + GAPPY * len(x)]
    slots = np.union1d(own, shared)
    is_news = np.isin(slots, new) & (counts[slots] <= len(x) / 2)
    return Inputs.of(slots, np.where(is_news, PRESENT, GAP))
