"""What has been learned, and how one more chunk turns it into its successor."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch

from streamvcl._evidence import WIDEST_FACTOR, Diagonal, Kronecker
from streamvcl._horizon import coefficients
from streamvcl._layout import Layout
from streamvcl._likelihood import Categorical
from streamvcl._network import Network
from streamvcl._posterior import Frame, Posterior, merge
from streamvcl._random import Purpose, rng_for
from streamvcl._replay import Memory, Policy
from streamvcl._rows import Rows
from streamvcl._solver import Solver
from streamvcl._update import Objective, update

PRIOR_VARIANCE = 0.25  # over the fan-in, unless the method gives a variance
ROWS_PER_DECOMPOSITION = 4  # times the widest factor: then both cost about the same


class Recipe(NamedTuple):
    """The choices that make a method."""

    n: int = 1
    lam: float = 0.0
    tau: float = 0.0
    prior_log_variance: float | None = None
    samples_weights: bool = True
    factored: bool = False
    smoothing: float = 0.0


@dataclass(frozen=True)
class Knowledge:
    """Never changed in place, so an update that fails or is interrupted loses nothing."""

    window: tuple[Posterior, ...]  # slot k holds the posterior of k updates ago
    frame: Frame
    features: int
    classes: int
    memory: Memory | None = None
    chunk_weights: tuple[float, ...] = ()  # N_t, N_(t-1), ...
    updates: int = 0
    rows: float = 0  # how many the evidence stands for
    rows_since_frame: int = 0

    @property
    def frame_is_due(self) -> bool:
        """Small chunks reuse a frame, unless most of the evidence is newer than it."""
        sides = [side for block in self.frame.layout for side in block[:2] if side <= WIDEST_FACTOR]
        interval = min(ROWS_PER_DECOMPOSITION * max(sides, default=0), self.rows / 2)
        return self.rows_since_frame > interval

    def faded(self, share: float) -> Self:
        """As if only `share` of the past rows had been seen. The means stay where they are."""
        return replace(
            self,
            window=tuple(posterior.faded(share) for posterior in self.window),
            memory=self.memory and self.memory.thinned(share),
            chunk_weights=tuple(share * weight for weight in self.chunk_weights),
            rows=share * self.rows,
        )


@dataclass(frozen=True)
class Learner:
    network: Network
    recipe: Recipe
    solver: Solver
    replay: Policy | None
    declared_classes: int
    seed: int
    device: torch.device

    def classes(self, known: Knowledge | None, chunk: Rows) -> int:
        """How many classes exist by the end of `chunk`."""
        return max(known.classes if known else self.declared_classes, int(chunk.y.max()) + 1)

    def learn(self, known: Knowledge | None, chunk: Rows) -> Knowledge:
        recipe, classes = self.recipe, self.classes(known, chunk)
        t = known.updates + 1 if known else 1
        rng = rng_for(self.seed, Purpose.UPDATE, t)
        with self.network.session(int(rng.integers(2**63))):
            known = self._grown(known, chunk, classes) if known else self._prior(chunk, classes)
            layout, due = known.frame.layout, known.frame_is_due
            a, c = coefficients(recipe.n, recipe.lam, t)
            anchor = merge(
                known.window, c, self.prior_precision(layout), layout, None if due else known.frame
            )
            owed = [a_i * weight for a_i, weight in zip(a[1:], known.chunk_weights, strict=True)]
            objective = Objective(
                self.network,
                Categorical(classes, recipe.smoothing),
                chunk,
                self._replayed(known.memory, owed, chunk) or chunk[:0],
                anchor,
                recipe.tau,
                recipe.samples_weights,
            )
            posterior = update(objective, self.solver, rng)

        replay_rng = rng_for(self.seed, Purpose.REPLAY, t)
        return Knowledge(
            window=(posterior, *known.window)[: recipe.n],
            frame=anchor.frame,
            features=chunk.x.shape[1],
            classes=classes,
            memory=self.replay._keep(known.memory, chunk, replay_rng) if self.replay else None,
            chunk_weights=(float(chunk.w.sum(dtype=float)), *known.chunk_weights)[: recipe.n - 1],
            updates=t,
            rows=known.rows + len(chunk),
            rows_since_frame=len(chunk) + (0 if due else known.rows_since_frame),
        )

    def prior_precision(self, layout: Layout) -> list[float]:
        if self.recipe.prior_log_variance is None:
            return [block.fan_in / PRIOR_VARIANCE for block in layout]
        return [math.exp(-self.recipe.prior_log_variance)] * len(layout)

    def _prior(self, chunk: Rows, classes: int) -> Knowledge:
        layout = self.network.layout(chunk.x, classes, ())
        rng = rng_for(self.seed, Purpose.FIRST_WEIGHTS, 0)
        mean = self.network.first_weights(layout, rng).to(self.device)
        evidence = tuple(
            (Kronecker if self.recipe.factored and block.is_layer else Diagonal).zero(block, mean)
            for block in layout
        )
        return Knowledge((Posterior(mean, evidence),), Frame.identity(layout), 0, 0)

    def _grown(self, known: Knowledge, chunk: Rows, classes: int) -> Knowledge:
        before = known.frame.layout
        after = self.network.layout(chunk.x, classes, before)
        if after == before:
            return known
        window = tuple(posterior.grown(before, after) for posterior in known.window)
        return replace(known, window=window, frame=known.frame.grown(after))

    def _replayed(self, memory: Memory | None, owed: list[float], chunk: Rows) -> Rows | None:
        if memory is None or self.replay is None:
            return None
        weights = self.replay._weights(memory, owed, chunk).astype(np.float32)
        return replace(memory.rows, w=weights)[weights > 0]
