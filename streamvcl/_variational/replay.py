"""The only owner of past rows. A policy decides which are kept and what they stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from streamvcl._shared.config import Config
from streamvcl._shared.matrices import nbytes
from streamvcl._shared.rows import Rows, resized

HELD_OUT = 0.1  # the share of a regressor's reservoir that is not replayed
USUAL_ROWS = 2000  # the default budget, which grows with the classes as far as these allow:
ROWS_PER_CLASS, MOST_ROWS, MOST_BYTES = 1000, 10_000, 2**25


class ReplayBuffer(NamedTuple):
    rows: Rows
    groups: np.ndarray  # the sample that each row belongs to: its chunk's age, or its class
    keys: np.ndarray  # a group holds its rows of smallest random key, which is a uniform sample
    totals: np.ndarray  # the weight of all the rows that each group has been offered

    @property
    def is_held_out(self) -> np.ndarray:
        """Intervals are calibrated on these rows, as a network's errors on replayed ones are too
        small. A key's later digits do not decide whether its row is kept."""
        return (self.keys * 2**20 % 1 < HELD_OUT) & (self.rows.numbers is not None)

    def thinned(self, share: float) -> Self | None:
        """As if each row had been offered with probability `share`."""
        stay = self.keys < share
        if not stay.any():
            return None
        rows, keys, totals = self.rows[stay], self.keys[stay] / share, self.totals * share
        rows = rows if rows.counted is None else replace(rows, counted=share * rows.counted)
        return type(self)(rows, self.groups[stay], keys, totals)

    def counted(self) -> Self:
        """Once its rows are in the target statistics."""
        return self._replace(rows=replace(self.rows, counted=self.rows.counts))

    def only(self, part: np.ndarray) -> Self | None:
        """Some of the rows, which go on standing for all that their groups were offered."""
        rows = self.rows[part]
        return type(self)(rows, self.groups[part], self.keys[part], self.totals) if rows else None

    def without(self, groups: Sequence[int]) -> Self | None:
        totals = np.where(np.isin(np.arange(len(self.totals)), groups), 0, self.totals)
        return self._replace(totals=totals).only(~np.isin(self.groups, groups))

    def weighted(self) -> Rows:
        """Each with the weight of the rows that it stands for."""
        return replace(self.rows, w=_share(self, self.totals).astype(np.float32))

    def balanced(self, count: int) -> Self | None:
        return self.only(_balanced(self.groups, self.keys, count))


class RecentChunks(Config):
    """The paper's restricted replay: a uniform sample of `rows` from each of the last `chunks`.

    K rows of a chunk of N stand for all of it, so each weighs a_i N / K in the objective.
    """

    chunks: PositiveInt = 2
    rows: PositiveInt = 200

    def _keep(self, buffer: ReplayBuffer | None, chunk: Rows, keys: np.ndarray) -> ReplayBuffer:
        sample = np.argsort(keys)[: self.rows]
        ages, total = np.zeros(len(sample), np.int64), np.array([chunk.w.sum(dtype=float)])
        if buffer is None:
            return ReplayBuffer(chunk[sample], ages, keys[sample], total)
        stay = buffer.groups + 1 < self.chunks
        return ReplayBuffer(
            Rows.join([chunk[sample], buffer.rows[stay]]),
            np.concatenate([ages, buffer.groups[stay] + 1]),
            np.concatenate([keys[sample], buffer.keys[stay]]),
            np.concatenate([total, buffer.totals])[: self.chunks],
        )

    def _weights(self, buffer: ReplayBuffer, by_age: Sequence[float]) -> np.ndarray:
        """`by_age[i]` is a_(i+1) N_(t-i-1): what the objective gives the chunk of age i."""
        return _share(buffer, np.array([*by_age, *[0.0] * self.chunks]))

    def _class_totals(self, buffer: ReplayBuffer) -> None:
        """Its groups are chunks."""

    def _novelty(self, buffer: ReplayBuffer, chunk: Rows) -> float:
        return 0.0

    def _less(self, rows: int) -> Self:
        return self


class Reservoir(Config):
    """A class-balanced sample of the whole stream, uniform within each class.

    Together its rows take the weight that the objective gives to past chunks. The classes share
    that as they shared the stream, so balancing the sample does not skew the probabilities.
    """

    rows: PositiveInt
    grows: bool = False

    def _capacity(self, rows: Rows, totals: np.ndarray) -> int:
        """Given some rows of the usual size."""
        if not self.grows:
            return self.rows
        classes = int(np.count_nonzero(totals))
        fitting = MOST_BYTES * len(rows) // max(nbytes(rows.x), 1)
        return self.rows + max(min(ROWS_PER_CLASS * classes, MOST_ROWS, fitting) - USUAL_ROWS, 0)

    def _room(self, buffer: ReplayBuffer) -> float:
        """For each class."""
        return self._capacity(buffer.rows, buffer.totals) / int(np.count_nonzero(buffer.totals))

    def _keep(self, buffer: ReplayBuffer | None, chunk: Rows, keys: np.ndarray) -> ReplayBuffer:
        buffer = buffer or ReplayBuffer(chunk[:0], chunk.output[:0], np.empty(0), np.empty(0))
        totals = np.bincount(chunk.output, chunk.w, len(buffer.totals))
        totals[: len(buffer.totals)] += buffer.totals

        keys = np.concatenate([buffer.keys, keys])
        capacity = self._capacity(max(buffer.rows, chunk, key=len), totals)
        kept = _balanced(np.concatenate([buffer.groups, chunk.output]), keys, capacity)

        held = len(buffer.rows)
        rows = Rows.join([buffer.rows[kept[kept < held]], chunk[kept[kept >= held] - held]])
        return ReplayBuffer(rows, rows.output, keys[kept], totals)

    def _weights(self, buffer: ReplayBuffer, by_age: Sequence[float]) -> np.ndarray:
        replayed = replace(buffer.rows, w=buffer.rows.w * ~buffer.is_held_out)
        shares = buffer.totals / buffer.totals.sum()
        return _share(buffer._replace(rows=replayed), sum(by_age) * shares)

    def _class_totals(self, buffer: ReplayBuffer) -> np.ndarray:
        return buffer.totals

    def _novelty(self, buffer: ReplayBuffer, chunk: Rows) -> float:
        """The share of all that has been seen of a row's class that is in the chunk, on average."""
        new = np.bincount(chunk.output, chunk.w)
        return float(new @ (new / (new + resized(buffer.totals, len(new)) + 1e-300)) / new.sum())

    def _less(self, rows: int) -> Self:
        """With room for `rows` to be held elsewhere."""
        return type(self)(rows=self.rows - rows, grows=self.grows) if rows else self


def evicted(
    before: ReplayBuffer | None, chunk: Rows, keys: np.ndarray, after: ReplayBuffer
) -> Rows:
    """The rows of the chunk, and those held before it, that are not held after it."""
    offered = [(chunk, keys), *([(before.rows, before.keys)] if before else [])]
    return Rows.join([rows[~np.isin(own_keys, after.keys)] for rows, own_keys in offered])


def _balanced(groups: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The places of `count` rows: from each group in turn, the one of smallest key."""
    order = np.lexsort([keys, groups])
    rank_in_group = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.sort(order[np.argsort(rank_in_group, kind="stable")[:count]])


def _share(buffer: ReplayBuffer, group_weights: np.ndarray) -> np.ndarray:
    """Divide each group's weight among the rows held of it, by their sample weights."""
    held = np.bincount(buffer.groups, buffer.rows.w) + 1e-300
    return group_weights[buffer.groups] * buffer.rows.w / held[buffer.groups]


Policy = RecentChunks | Reservoir
