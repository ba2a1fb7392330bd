"""Which rows each step of an update sees, with what weights, and how they reach the device."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamvcl._shared.devices import large_like
from streamvcl._shared.matrices import Matrix, Sparse, stack
from streamvcl._shared.rows import Rows
from streamvcl._variational.networks.network import Network

LARGE = 2**22  # cells; a larger copy takes fresh memory, which is slow to touch first
SLICE = 512  # rows


class Batches(NamedTuple):
    """One line per batch. Each line's weighted loss is an unbiased estimate of the whole."""

    rows: np.ndarray  # positions in the chunk followed by the replayed rows
    weights: np.ndarray


def draw(
    chunk: Rows, replayed: Rows, count: int, sizes: tuple[int, int], rng: np.random.Generator
) -> Batches:
    """Pass over the chunk in shuffled epochs, and draw replayed rows in proportion to weight."""
    size, replay_size = min(sizes[0], len(chunk)), sizes[1]
    epochs = -(-count * size // len(chunk))
    shuffled = rng.permuted(np.tile(np.arange(len(chunk)), (epochs, 1)), axis=1)
    new = shuffled.ravel()[: count * size].reshape(count, size)

    if len(replayed) <= replay_size:
        old = np.tile(np.arange(len(replayed)), (count, 1))
        old_weights = replayed.w[old]
    else:
        places, total = _systematic(replayed.w, count * replay_size, rng)
        old = rng.permutation(places).reshape(count, replay_size)
        old_weights = np.full(old.shape, total / replay_size)

    return Batches(
        np.hstack([new, len(chunk) + old]),
        np.hstack([chunk.w[new] * (len(chunk) / size), old_weights], dtype=np.float32),
    )


def resampled(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """At most so many rows, which stand for all of them."""
    if len(rows) <= count:
        return rows
    places, total = _systematic(rows.w, count, rng)
    places, times = np.unique(places, return_counts=True)
    return replace(rows[places], w=(times * total / count).astype(np.float32))


def _systematic(w: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Evenly spaced points on the summed weights hit each row as often as it deserves, +-1."""
    edges = np.cumsum(w, dtype=float)
    points = (np.arange(count) + rng.random()) * edges[-1] / count
    return np.searchsorted(edges[:-1], points), edges[-1]


class Feed:
    """The chunk's rows, then the replayed. On a GPU nothing here waits, unless they are varied."""

    def __init__(
        self,
        network: Network,
        chunk: Matrix,
        replayed: Matrix,
        device: torch.device,
        varied: Callable[[Matrix, int], Matrix] | None,
        rng: np.random.Generator,
    ) -> None:
        self.chunk, self.replayed, self.varied, self.rng = chunk, replayed, varied, rng
        self.convert = partial(network.inputs, device=device)
        is_large = not isinstance(chunk, Sparse) and chunk.size > LARGE
        self.held: Tensor | None = None
        if not (varied or is_large):
            self.held = self.convert(stack([chunk, replayed]))
        elif not varied and device.type != "cpu":
            self.held = self._in_slices(lambda x: x)

    def __getitem__(self, rows: Tensor) -> Tensor:
        """The chunk's rows must come first among `rows`."""
        if self.held is not None:
            return self.held.index_select(0, rows)
        at, border = rows.cpu().numpy(), len(self.chunk)
        x = stack([self.chunk[at[at < border]], self.replayed[at[at >= border] - border]])
        return self.convert(self.varied(x, int(self.rng.integers(2**63))) if self.varied else x)

    def turn(self, basis: Tensor) -> None:
        """From now on, give coordinates along the rows of `basis`."""
        if self.held is None:
            self.held = self._in_slices(lambda x: x @ basis.T)
        else:
            self.held = self.held @ basis.T

    def _in_slices(self, then: Callable[[Tensor], Tensor]) -> Tensor:
        count = len(self.chunk) + len(self.replayed)
        slices = torch.arange(count, device="cpu").split(SLICE)
        whole = large_like(then(self[slices[0][:1]]), count)
        for rows in slices:
            whole[rows[0] : rows[-1] + 1] = then(self[rows])
        return whole
