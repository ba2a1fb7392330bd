"""Weighted least squares, a batch of rows at a time."""

from typing import NamedTuple, Self

import numpy as np

from streamvcl._shared.rows import resized


class Ridge(NamedTuple):
    """A feature that is appended later starts with weight 0."""

    products: np.ndarray = np.zeros((0, 0))  # sum w f f^T
    crossed: np.ndarray = np.zeros(0)  # sum w f u

    def plus(self, f: np.ndarray, u: np.ndarray, w: np.ndarray, share: float) -> Self:
        """The rows so far keep a `share` of their weight."""
        d, weighted = f.shape[1], (f * w[:, None]).T.astype(float)
        return type(self)(
            share * resized(self.products, d, d) + weighted @ f,
            share * resized(self.crossed, d) + weighted @ u,
        )

    def solved(self, penalties: np.ndarray) -> np.ndarray:
        d = len(penalties)
        precision = resized(self.products, d, d) + np.diag(penalties)
        return np.linalg.solve(precision, resized(self.crossed, d))
