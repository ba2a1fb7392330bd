"""Rehearsal rules: what becomes of the rows that a replay policy keeps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamvcl._shared.config import Horizon, Share
from streamvcl._shared.rows import Rows
from streamvcl._training.horizon import coefficients
from streamvcl._training.lessons import FIRST_ROWS, lifted, reminder
from streamvcl._training.parts.part import Part
from streamvcl._training.replay import Policy, ReplayBuffer, evicted
from streamvcl._training.snapshot import Snapshot


class Plan(NamedTuple):
    """The rows of one update, and what is kept for the next."""

    rows: Rows
    replayed: Rows | None = None  # with their weights in the objective
    label_shift: np.ndarray | None = None  # added to the logits of `rows`
    coreset: Rows | None = None  # refines a copy of the new posterior, which predicts
    buffer: ReplayBuffer | None = None
    chunk_weights: tuple[float, ...] = ()


class Rehearsal(Part):
    def plan(self, policy: Policy | None, last: Snapshot, chunk: Rows, keys: np.ndarray) -> Plan:
        """`keys` are the chunk's rows' random keys, by which `policy` samples them."""
        raise NotImplementedError


class NoReplay(Rehearsal):
    def plan(self, policy: Policy | None, last: Snapshot, chunk: Rows, keys: np.ndarray) -> Plan:
        return Plan(chunk)


class WeightedReplay(Rehearsal):
    """The kept rows stand for the last `n` - 1 chunks, with the a_i of `methods.TDVCL`."""

    n: Horizon = 4
    lam: Share = 0.5

    def plan(self, policy: Policy | None, last: Snapshot, chunk: Rows, keys: np.ndarray) -> Plan:
        chunk_weights = (float(chunk.w.sum(dtype=float)), *last.chunk_weights)[: self.n - 1]
        if policy is None or self.n == 1:
            return Plan(chunk, chunk_weights=chunk_weights)
        replayed, shift = None, None
        if held := last.buffer:
            a = coefficients(self.n, self.lam, last.updates + 1).likelihood
            by_age = [a_i * weight for a_i, weight in zip(a[1:], last.chunk_weights, strict=True)]
            if (totals := policy._class_totals(held)) is not None and last.seen >= FIRST_ROWS:
                by_age.append(reminder(policy._novelty(held, chunk), len(held.rows), chunk))
                chunk = lifted(chunk, totals, sum(by_age))
            weights = policy._weights(held, by_age).astype(np.float32)
            if replayed := replace(held.rows, w=weights)[weights > 0]:
                shift = policy._label_shift(held, chunk, last.likelihood.outputs)
        buffer = policy._keep(last.buffer, chunk, keys)
        return Plan(chunk, replayed, shift, buffer=buffer, chunk_weights=chunk_weights)


class UnweightedReplay(Rehearsal):
    """The kept rows join each chunk as they are."""

    def plan(self, policy: Policy | None, last: Snapshot, chunk: Rows, keys: np.ndarray) -> Plan:
        if policy is None:
            return Plan(chunk)
        replayed = last.buffer.rows if last.buffer else None
        return Plan(chunk, replayed, buffer=policy._keep(last.buffer, chunk, keys))


class Coreset(Rehearsal):
    """The kept rows refine a copy that predicts. The posterior learns them when they leave."""

    def plan(self, policy: Policy | None, last: Snapshot, chunk: Rows, keys: np.ndarray) -> Plan:
        if policy is None:
            return Plan(chunk)
        buffer = policy._keep(last.buffer, chunk, keys)
        return Plan(evicted(last.buffer, chunk, keys, buffer), coreset=buffer.rows, buffer=buffer)
