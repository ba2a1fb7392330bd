"""A working copy of short-term evidence, which follows rows and answers for others."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamvcl._coordinates.coordinates import Coordinates
from streamvcl._networks.perceptron import compress
from streamvcl._online import kernel
from streamvcl._shared.matrices import Matrix, Sparse
from streamvcl._shared.rows import NO_ROWS, Rows, as_wide_as, resized
from streamvcl._training.snapshot import MOST_COLUMNS, Snapshot

if TYPE_CHECKING:
    from streamvcl._online.short_term import ShortTerm

MOST_ROWS = 128  # that vote, and as many older ones to compare with
MOST_UNLEARNED = 4096  # features by which rows are compared before the first update

Examples = tuple[Any, Rows]  # scores, and the rows that they were for


class Described(NamedTuple):
    """Rows as the kernel wants them."""

    outlines: np.ndarray
    hidden: np.ndarray  # the mean network's last hidden layer
    means: np.ndarray  # and its outputs


class Filters(NamedTuple):
    """The lasting parts of `kernel.Recent`."""

    rows: int = 0
    moments: np.ndarray = np.zeros((2, 0))
    weights: np.ndarray = np.zeros((2, 0, 0), np.float32)
    covariances: np.ndarray = np.zeros((2, 0, 0), np.float32)


class Layer:
    """A subclass says how scores are mixed."""

    def __init__(self, state: "ShortTerm", snapshot: Snapshot | None, features: int, outputs: int):
        """Without a snapshot, the first `features` are compared as they are."""
        self.state, self.snapshot, self.shape = state, snapshot, (features, outputs)
        self._coordinates = (
            snapshot.coordinates
            if snapshot
            else Coordinates.as_given(min(features, MOST_UNLEARNED))
        )
        width = self._coordinates.outline_width
        room, columns = reach(width), width if width <= MOST_COLUMNS else 0
        voters = (state.voters or NO_ROWS)[-room:]
        older = snapshot.held[::2].spaced(room) if snapshot else NO_ROWS
        self._width_hidden = snapshot.hidden_units if snapshot else 0
        d = 1 + self._width_hidden + columns
        covariances = resized(state.filters.covariances, 2, d, d)
        new = np.arange(state.filters.covariances.shape[1], d)
        covariances[:, new, new] = np.array(kernel.VARIANCES)[:, None] / d
        newest, oldest = (self._coordinates.read(rows.x)[1].T for rows in (voters, older))
        self.recent = kernel.Recent(
            compress(np.hstack([resized(newest, width, room), resized(oldest, *oldest.shape)])),
            resized(voters.y, room),
            resized(voters.w, room),
            np.array([len(voters), state.filters.rows]),
            resized(state.filters.moments, 2, columns),
            resized(state.filters.weights, 2, outputs, d),
            covariances,
            self._ring_of_numbers(voters, room),
        )
        self._arrays = tuple(self.recent)

    @property
    def filters(self) -> Filters:
        recent = self.recent
        return Filters(int(recent.counts[1]), recent.moments, recent.weights, recent.covariances)

    def ask(self, x: Matrix, *, out_of_place: bool = False) -> tuple[Any, np.ndarray]:
        """The scores and cues of rows, as if each came now.

        With no replayed rows, features that are moved `out_of_place` stand in for unrelated ones.
        """
        inputs, outlines = self._coordinates.read(x)
        if out_of_place:
            outlines = _rolled(outlines)
            # A module may raise on a row that was made up.
            is_built_in = not self.snapshot or self.snapshot.predictor.network.features is None
            inputs = _rolled(inputs) if is_built_in and not isinstance(inputs, Sparse) else inputs
        return self._scored(inputs, self._described(inputs, outlines), NO_ROWS)

    def test_and_follow(self, rows: Rows) -> tuple[Any, np.ndarray]:
        """The scores and cues that each row had just before it was followed."""
        inputs, outlines = self._coordinates.read(rows.x)
        return self._scored(inputs, self._described(inputs, outlines), rows)

    def predict(self, x: Matrix, newer: Rows) -> np.ndarray:
        """Follow the `newer` rows. Then give the likelihood's answers, as the snapshot would."""
        raise NotImplementedError

    def refitted(self, prompt: Examples, late: Examples, most: int) -> Any:
        """The state's `mixes`, after these examples from a chunk that gives at `most` so many."""
        raise NotImplementedError

    def misses(self, scores: Any, rows: Rows) -> np.ndarray:
        """As the likelihood's, for the answers that these rows got as the stream's next."""
        raise NotImplementedError

    def _scored(self, inputs: Matrix, described: Described, rows: Rows) -> tuple[Any, np.ndarray]:
        """`rows` have the targets of the first, each of which is followed once it is scored."""
        raise NotImplementedError

    def _ring_of_numbers(self, voters: Rows, room: int) -> np.ndarray:
        return kernel.NO_NUMBERS

    def _described(self, inputs: Matrix, outlines: np.ndarray, singly: int = 0) -> Described:
        """The first `singly` rows are passed one by one, or earlier calls would matter."""
        rows, outputs = len(outlines), self.shape[1]
        outlines = compress(outlines)
        if self.snapshot is None:
            return Described(
                outlines, outlines[:, :0].copy(), np.zeros((rows, outputs), np.float32)
            )
        hidden, means = self.snapshot.with_hidden(inputs, singly)
        # The kernel checks no bounds.
        return Described(
            outlines, as_wide_as(hidden, self._width_hidden), as_wide_as(means, outputs)
        )


def reach(features: int) -> int:
    """How many rows vote. Fewer do when rows are very wide."""
    return min(MOST_ROWS, 2**20 // max(features, 1))


def _rolled(x: np.ndarray) -> np.ndarray:
    return np.roll(x, x.shape[1] // 2, 1)
