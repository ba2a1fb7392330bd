"""Class rebalancing, for a chunk whose targets are unlike the stream's: sorted, or new."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamvcl._shared.rows import Rows, resized
from streamvcl._shared.runs import BURST

FIRST_ROWS = 64  # of a stream, in which every class is new, and none needs help
HEAVIEST_BURST = 64.0  # the most rows that a burst counts as, or it would skew the base rates
BINS = 8  # the strata of a number
SCARCE = 0.5  # of its share, below which a stratum begins to be lacking


def upweighted(chunk: Rows, totals: np.ndarray) -> Rows:
    """With each class of a burst as heavy as a usual one, given their `totals` so far."""
    classes = max(len(totals), int(chunk.output.max()) + 1)
    weights, totals = np.bincount(chunk.output, chunk.w, classes), resized(totals, classes)
    is_new = (weights > totals)[chunk.output]
    runs = np.cumsum(~is_new)  # the rows of one run share a number
    is_burst = is_new & (np.bincount(runs, is_new)[runs] >= BURST)
    if not is_burst.any():
        return chunk
    usual = min(totals.sum() / np.count_nonzero(totals + weights), HEAVIEST_BURST)
    counts = np.maximum(
        weights, np.bincount(chunk.output, minlength=classes)
    )  # light rows stay light
    factors = np.maximum(usual / counts[chunk.output], 1)
    return replace(chunk, w=np.where(is_burst, chunk.w * factors, chunk.w).astype(np.float32))


class Rebalanced(NamedTuple):
    shift: float = 0.0  # from 0 to 1: how far the chunk lacks the stream's strata, or they its own
    gain: float = 1.0  # of the replayed rows' weights
    offsets: np.ndarray | None = None  # of a shared softmax's logits


def rebalanced(chunk: Rows, replayed: Rows, seen: float, has_heads: bool) -> Rebalanced:
    """Corrections for label shift, given replayed rows that stand for a weight of `seen`.

    A chunk that lacks some targets would be learned as evidence against them, and the posterior
    alone does not resist that. So the replayed rows gain weight, and logit adjustment (Menon et
    al., 2021) explains how the classes' shares of the update differ from those of the stream.
    """
    new, old = _strata(chunk, replayed, has_heads)
    count = max(new.max(), old.max()) + 1
    in_chunk, in_replay = np.bincount(new, chunk.w, count), np.bincount(old, replayed.w, count)
    past = in_replay.sum()
    shares = in_replay / past
    own = in_chunk / in_chunk.sum()
    shift = max(_lacking(own, shares, len(chunk)), _lacking(shares, own, len(replayed)))
    if not shift:
        return Rebalanced()

    distance = np.abs(own - shares).sum() / 2  # the total variation
    most = min(len(replayed) * chunk.w.mean(), max(seen - past, 0))
    gain = float(1 + shift * distance * most / past)
    if has_heads or chunk.numbers is not None:
        return Rebalanced(shift, gain)
    in_update, in_stream = in_chunk + gain * in_replay, in_chunk + seen * shares
    ratios = (in_update / in_update.sum() + 1e-30) / (in_stream / in_stream.sum() + 1e-30)
    return Rebalanced(shift, gain, (shift * np.log(ratios)).astype(np.float32))


def _strata(chunk: Rows, replayed: Rows, has_heads: bool) -> tuple[np.ndarray, np.ndarray]:
    if chunk.numbers is None or has_heads:
        return chunk.output, replayed.output
    both = np.append(chunk.numbers, replayed.numbers)
    edges = np.quantile(both, np.arange(1, BINS) / BINS, method="lower")
    return np.searchsorted(edges, chunk.numbers), np.searchsorted(edges, replayed.numbers)


def _lacking(found: np.ndarray, shares: np.ndarray, rows: int) -> float:
    """From 0 to 1: how many of the strata that have `shares` so many rows lack, beyond chance."""
    is_known = shares > 0
    shortfalls = np.maximum(1 - found[is_known] / (SCARCE * shares[is_known]), 0)
    lacking = np.sum(shortfalls - (1 - shares[is_known]) ** rows)
    return float(np.clip(lacking / max(is_known.sum() - 1, 1), 0, 1))
