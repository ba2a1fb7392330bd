"""Fixed random features of raw rows. They depend on the seed and on names, never on other rows.

    f_u(x) = cos(u + sum_j g_uj x_j / sqrt(sum_j g_uj^2 x_j^2))

The sums include a constant term. The division makes a scaler needless, and so models that never
met agree on every feature, whatever their columns and scales.
"""

import hashlib
import numbers
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from streamvcl._shared import matrices
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.rows import Kind, Part

# The deviation of log |g|, in turn for each unit. Where it is 0 a unit reads all columns alike, as
# pixels and embeddings need. In the others, any column of a table may outweigh one of larger size.
SPREADS = (0, 0, 0, 3, 0, 0, 0, 6)
TERMS_AT_ONCE = 1024
HOUR, DAY, MONTH = 3600, 86_400, 365.2425 * 86_400 / 12
CONSTANT = -1  # its slot


class RandomFeatures:
    """A change to what they compute is a change to the file format."""

    def __init__(self, width: int, names: Sequence[Hashable], kinds: Sequence[Kind], seed: int):
        self.width, self.names, self.kinds, self.seed = width, names, kinds, seed
        self._gains = lru_cache(4)(self._drawn)

    def __call__(self, x: Matrix, device: torch.device) -> Tensor:
        """Rows by units, in float64."""
        rows, terms, sizes = self._terms(x)
        terms, places = np.unique(terms, return_inverse=True)
        sums = torch.zeros(2, len(x), self.width, dtype=torch.float64, device=device)
        for first in range(0, len(terms), TERMS_AT_ONCE):
            some = terms[first : first + TERMS_AT_ONCE]
            own = (first <= places) & (places < first + len(some))
            table = np.zeros((len(x), len(some)))
            table[rows[own], places[own] - first] = sizes[own]
            values = torch.from_numpy(table).to(device)
            gains = self._gains(tuple(some.tolist()), device)
            for total, part, g in zip(sums, (values, values.square()), gains, strict=True):
                total += (part.to_sparse() if own.sum() < table.size / 32 else part) @ g
        phases = torch.arange(self.width, device=device)
        return sums[0].div_(sums[1].sqrt_()).add_(phases).cos_()

    def _terms(self, x: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, identity (slot + i level) and amount of each x_j.

        A level has a term of its own, and a time one each for its hour, weekday and month.
        """
        rows, slots, values = matrices.cells(x)
        used = np.flatnonzero(np.bincount(slots))
        kinds = np.zeros(x.shape[1], np.int8)
        kinds[used] = [self.kinds[slot] for slot in used.tolist()]
        level, time = (kinds[slots] == kind for kind in (Kind.CATEGORY, Kind.TIME))
        number = ~(level | time)
        seconds = values[time].astype(float)
        cycles = seconds // HOUR % 24, 100 + seconds // DAY % 7, 200 + seconds // MONTH % 12
        ones = [
            (np.arange(len(x)), np.full(len(x), CONSTANT + 0j)),
            (rows[level], slots[level] + 1j * values[level].astype(float)),
            *((rows[time], slots[time] + 1j * cycle) for cycle in cycles),
        ]
        rows, terms = map(np.concatenate, zip((rows[number], slots[number]), *ones, strict=True))
        return rows, terms, np.append(values[number], np.ones(len(rows) - number.sum()))

    def _drawn(self, terms: tuple[complex, ...], device: torch.device) -> tuple[Tensor, Tensor]:
        """g and its square, terms by units. Unlike a library's generator, a hash never changes."""
        spreads, gains = np.resize(SPREADS, self.width), np.empty((len(terms), self.width))
        is_spread = spreads > 0
        for line, term in zip(gains, terms, strict=True):
            name = "" if term.real == CONSTANT else _spelled(self.names[int(term.real)])
            hashed = hashlib.shake_128(f"{self.seed} {name} {term.imag + 0.0}".encode())
            bits = np.frombuffer(hashed.digest(4 * (self.width + int(is_spread.sum()))), "<u4")
            line[:], logs = np.split(ndtri((bits + 0.5) / 2**32), [self.width])
            line[is_spread] *= np.exp(spreads[is_spread] * logs)
        drawn = torch.from_numpy(gains).to(device)
        return drawn, drawn.square()


def _spelled(name: Hashable) -> str:
    """The same for equal names, in every process."""
    if isinstance(name, Part) and isinstance(name.part, str):  # whichever type it began as
        return _spelled(name.column)
    if isinstance(name, tuple):
        return f"({', '.join(map(_spelled, name))})"
    if isinstance(name, numbers.Real):
        return str(int(name) if name % 1 == 0 else float(name))
    return ascii(str(name))
