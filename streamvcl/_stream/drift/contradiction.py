"""Which kept rows the newest ones contradict. Only rows with like inputs can."""

import numpy as np

from streamvcl._shared.rows import Rows, as_wide_as
from streamvcl._variational.encoder import Encoder
from streamvcl._variational.networks.perceptron import compress
from streamvcl._variational.snapshot import VariationalSnapshot, variance_features

FAMILIAR = 2.0  # a row's squared distance to a past one, over that one's to its own neighbour
DESERTED = 0.2  # the density of new rows over that of kept ones


def contradictions(
    rows: Rows, past: Rows, tolerance: np.ndarray | float, encoder: Encoder
) -> np.ndarray:
    """For each row that lies among `past` rows, 1 if its label differs from its neighbour's, less
    1 if that neighbour's differs from its own neighbour's, as noise makes it. 0 for the others."""
    x = compress(encoder.positions(Rows.join([past, rows]).x))
    norms, rng = np.vecdot(x, x), np.random.default_rng(0)

    def nearest(members: np.ndarray, among: int) -> tuple[np.ndarray, np.ndarray]:
        squares = norms[members, None] + norms[:among] - 2 * x[members] @ x[:among].T
        # Among equal rows, one pair must not stand for all.
        squares[:, : len(past)] -= 1e-5 * rng.random((len(members), len(past)), np.float32)
        squares[np.arange(len(members)), members] = np.inf
        return squares.argmin(1), squares.min(1)

    neighbours, distances = nearest(np.arange(len(past), len(x)), len(x))
    is_familiar = neighbours < len(past)  # a new kind of input is nearest to its own kind
    neighbours = neighbours * is_familiar
    theirs, their_distances = nearest(neighbours, len(past))
    is_familiar &= distances <= FAMILIAR * their_distances + 1e-4
    own, noise = (_differences(some, past[neighbours]) for some in (rows, past[theirs]))
    is_clear = np.maximum(own, noise) > 2 * np.minimum(own, noise) + tolerance
    return is_familiar * is_clear * np.sign(own - noise)


def _differences(rows: Rows, others: Rows) -> np.ndarray:
    if rows.numbers is None:
        return 1.0 * (rows.output != others.output)
    return np.abs(rows.numbers - others.numbers)


def described(snapshot: VariationalSnapshot, rows: Rows) -> np.ndarray:
    """A 1, and each row's variance features, in which densities are compared."""
    inputs, embeddings = snapshot.encoder.read(rows.x)
    own = variance_features(snapshot.with_hidden(inputs)[0], compress(embeddings))
    return np.hstack([np.ones((len(rows), 1)), own])


def are_deserted(kept: np.ndarray, new_sums: np.ndarray, is_absent: np.ndarray) -> np.ndarray:
    """Whether no new rows fall where each kept one lies, given both as `described`.

    The ratio of their densities is fitted by least squares (uLSIF), which needs only the new rows'
    sums. It is rough, so a low one counts only if the row's class `is_absent` from the new rows, or
    if all the low ones together are near 0.
    """
    count, centre = new_sums[0], kept.mean(0)
    kept, shift = kept - centre, as_wide_as(new_sums, len(centre)) / count - centre
    covariance = kept.T @ kept / len(kept)
    penalty = (1 / count + 1 / len(kept)) * covariance.trace() + 1e-12
    slopes = np.linalg.solve(covariance + penalty * np.eye(len(centre)), shift)
    ratios = 1 + kept @ slopes
    is_low = ratios < (1 + shift @ slopes) / 2  # half of the new rows' mean
    is_empty = np.append(ratios[is_low], [1, 1]).mean() < DESERTED  # a few may be low by chance
    is_deserted: np.ndarray = is_low & (is_absent | is_empty)
    return is_deserted
