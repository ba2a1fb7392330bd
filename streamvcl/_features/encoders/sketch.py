"""A level of a category, or a sparse feature, earns its input by coming again and again.

The price rises with the inputs already given, and counts fade. So an id gets none, the network
stays bounded, and what becomes frequent later still gets in.
"""

from typing import NamedTuple, Self

import numpy as np

DOUBLING = 2048  # inputs of one group that double the price
HALF_LIFE = 20_000  # rows
MOST_CANDIDATES = 16_384


class FrequencySketch(NamedTuple):
    slots: np.ndarray = np.zeros(0, np.int64)
    levels: np.ndarray = np.zeros(0)  # 0 for a sparse feature
    counts: np.ndarray = np.zeros(0, np.float32)

    @property
    def keys(self) -> np.ndarray:
        """As complex numbers, pairs sort quickly."""
        return self.slots + 1j * self.levels

    def where(self, kept: np.ndarray) -> Self:
        return type(self)(*(field[kept] for field in self))

    def plus(self, slots: np.ndarray, levels: np.ndarray | float, rows: int) -> Self:
        """With the cells of so many more rows."""
        keys, places = np.unique(np.append(self.keys, slots + 1j * levels), return_inverse=True)
        faded = self.counts * 0.5 ** (rows / HALF_LIFE)
        counts = np.bincount(places, np.append(faded, np.ones(len(slots))))
        return type(self)(keys.real.astype(np.int64), keys.imag, counts)

    def admitted(
        self, price: float, groups: np.ndarray, given: np.ndarray, most: np.ndarray | float = np.inf
    ) -> tuple[Self, Self]:
        """The candidates that wait, and those that have earned an input.

        Each candidate is in one of the `groups`, each of which has been `given` so many inputs.
        The price of a group that may have at `most` so many doubles twice on the way there.
        """
        order = np.lexsort([-self.counts, groups])
        ahead = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        limits = np.broadcast_to(most, len(given))[groups[order]]
        places = given[groups[order]] + ahead
        prices = np.log2(price) + places / np.minimum(limits / 2, DOUBLING)
        is_earned = np.zeros(len(order), bool)
        is_earned[order] = (np.log2(self.counts[order] + 1e-30) >= prices) & (places < limits)
        rest = self.where(~is_earned)
        rest = rest.where(np.sort(np.argsort(-rest.counts, kind="stable")[:MOST_CANDIDATES]))
        return rest._replace(counts=rest.counts.astype(np.float32)), self.where(is_earned)
