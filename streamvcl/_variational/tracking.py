"""Keeps a snapshot's class statistics up to date, where its reservoir is short of room."""

from dataclasses import replace

import numpy as np

from streamvcl._shared.layout import split
from streamvcl._shared.rows import Rows
from streamvcl._variational.batches import resampled
from streamvcl._variational.discriminant import ClassStatistics
from streamvcl._variational.posteriors.curvature import WIDEST_FACTOR
from streamvcl._variational.snapshot import VariationalSnapshot

AMPLE_ROOM = 500  # kept rows of each class, beside which the statistics are not worth their cost
MOST_ROWS = 2048  # of a chunk, and half as many kept ones, by which the hidden layer is followed
OUTLYING = 3  # times the length that a tenth of the rows exceed
ROWS_AT_ONCE = 256
ROUNDING = 0.05  # which even bfloat16 stays within


def tracked(
    last: VariationalSnapshot | None,
    new: VariationalSnapshot,
    chunk: Rows,
    room: float,
    rng: np.random.Generator,
) -> ClassStatistics | None:
    """`new` has learned the chunk, and has `room` for so many kept rows of each class."""
    units = new.layout[new.last_layer].columns - 1
    if not new.buffer or units > WIDEST_FACTOR or room >= AMPLE_ROOM:
        return None
    if last and last.statistics:
        chunk, kept = resampled(chunk, MOST_ROWS, rng), resampled(last.held, MOST_ROWS // 2, rng)
        counted = replace(chunk, counted=chunk.counts)  # or its inputs would hold its own targets
        after = _hidden(new, Rows.join([counted, kept]))
        statistics = last.statistics.moved(_hidden(last, Rows.join([chunk, kept])), after)
    elif _ends_in_a_layer(new, chunk[:2]):  # so far the reservoir stands for the stream
        chunk, statistics = new.buffer.weighted(), ClassStatistics()
        after = _hidden(new, chunk)
    else:
        return None
    statistics = statistics.plus(after[: len(chunk)], chunk.output, chunk.w.astype(float))
    # Kept rows fit the layer better once a class has more of them than it has weights.
    weights = units * new.shifted / float(new.buffer.totals.sum())
    return statistics._replace(share=weights / (weights + room))


def _hidden(snapshot: VariationalSnapshot, rows: Rows) -> np.ndarray:
    """Winsorised: a module passes an outlying cell on, and one would swamp the covariance."""
    network = replace(snapshot, statistics=None).mean_network
    parts = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
    layers = [network.with_hidden(snapshot.encoder.read(part.x, part)[0])[0] for part in parts]
    norms = np.linalg.norm(hidden := np.concatenate(layers, dtype=float), axis=1, keepdims=True)
    longest = OUTLYING * np.quantile(norms, 0.9, method="lower") + 1e-300
    shortened: np.ndarray = hidden * (longest / np.maximum(norms, longest))
    return shortened


def _ends_in_a_layer(snapshot: VariationalSnapshot, rows: Rows) -> bool:
    """A module may do anything after its last linear layer."""
    layer = split(snapshot.window[0].mean, snapshot.layout)[snapshot.last_layer].cpu().numpy()
    hidden, outputs = snapshot.mean_network.with_hidden(snapshot.encoder.read(rows.x)[0])
    if layer.shape != (outputs.shape[1], 1 + hidden.shape[1]):
        return False
    logits = layer[:, 0] + hidden @ layer[:, 1:].T
    return bool((outputs - logits).std(1).max() <= ROUNDING * logits.std(1).max())
