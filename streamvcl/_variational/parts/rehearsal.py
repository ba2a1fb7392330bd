"""Rehearsal rules: what becomes of the rows that a replay policy keeps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamvcl._shared.config import Horizon, Share
from streamvcl._shared.rows import Rows
from streamvcl._variational.horizon import coefficients
from streamvcl._variational.parts.part import Part
from streamvcl._variational.rebalancing import FIRST_ROWS, Rebalanced, rebalanced, upweighted
from streamvcl._variational.replay import Policy, ReplayBuffer, evicted
from streamvcl._variational.snapshot import VariationalSnapshot


class ReplayPlan(NamedTuple):
    """The rows of one update, and what is kept for the next."""

    rows: Rows
    replayed: Rows | None = None  # with their weights in the objective
    coreset: Rows | None = None  # refines a copy of the new posterior, which predicts
    buffer: ReplayBuffer | None = None
    chunk_weights: tuple[float, ...] = ()
    emphasis: float = 1.0  # by which rebalancing has multiplied the replay's weight over the rows'
    offsets: np.ndarray | None = None  # which it adds to the logits
    shift: float | None = None  # the label shift that it found, if the rule rebalances classes


class Rehearsal(Part):
    def plan(
        self, policy: Policy | None, last: VariationalSnapshot, chunk: Rows, keys: np.ndarray
    ) -> ReplayPlan:
        """`keys` are the chunk's rows' random keys, by which `policy` samples them."""
        raise NotImplementedError


class NoReplay(Rehearsal):
    def plan(
        self, policy: Policy | None, last: VariationalSnapshot, chunk: Rows, keys: np.ndarray
    ) -> ReplayPlan:
        return ReplayPlan(chunk)


class WeightedReplay(Rehearsal):
    """The kept rows stand for the last `n` - 1 chunks, with the a_i of `methods.TDVCL`."""

    n: Horizon = 4
    lam: Share = 0.5

    def plan(
        self, policy: Policy | None, last: VariationalSnapshot, chunk: Rows, keys: np.ndarray
    ) -> ReplayPlan:
        chunk_weights = (float(chunk.w.sum(dtype=float)), *last.chunk_weights)[: self.n - 1]
        if policy is None or self.n == 1:
            return ReplayPlan(chunk, chunk_weights=chunk_weights)
        if not (held := last.buffer):
            return ReplayPlan(
                chunk, buffer=policy._keep(None, chunk, keys), chunk_weights=chunk_weights
            )
        a = coefficients(self.n, self.lam, last.updates + 1).likelihood
        by_age = [a_i * weight for a_i, weight in zip(a[1:], last.chunk_weights, strict=True)]
        weights = policy._weights(held, by_age).astype(np.float32)
        replayed = replace(held.rows, w=weights)[weights > 0]
        found = Rebalanced()
        if (
            replayed
            and last.seen >= FIRST_ROWS
            and (totals := policy._class_totals(held)) is not None
        ):
            chunk = upweighted(chunk, totals)
            found = rebalanced(chunk, replayed, totals.sum(), last.likelihood.has_heads)
            replayed = replace(replayed, w=replayed.w * found.gain)
        is_shared = chunk.numbers is None and not last.likelihood.has_heads
        return ReplayPlan(
            chunk,
            replayed,
            buffer=policy._keep(held, chunk, keys),
            chunk_weights=chunk_weights,
            emphasis=found.gain,
            offsets=found.offsets,
            shift=found.shift if is_shared else None,
        )


class UnweightedReplay(Rehearsal):
    """The kept rows join each chunk as they are."""

    def plan(
        self, policy: Policy | None, last: VariationalSnapshot, chunk: Rows, keys: np.ndarray
    ) -> ReplayPlan:
        if policy is None:
            return ReplayPlan(chunk)
        replayed = last.buffer.rows if last.buffer else None
        return ReplayPlan(chunk, replayed, buffer=policy._keep(last.buffer, chunk, keys))


class Coreset(Rehearsal):
    """The kept rows refine a copy that predicts. The posterior learns them when they leave."""

    def plan(
        self, policy: Policy | None, last: VariationalSnapshot, chunk: Rows, keys: np.ndarray
    ) -> ReplayPlan:
        if policy is None:
            return ReplayPlan(chunk)
        buffer = policy._keep(last.buffer, chunk, keys)
        return ReplayPlan(
            evicted(last.buffer, chunk, keys, buffer), coreset=buffer.rows, buffer=buffer
        )
