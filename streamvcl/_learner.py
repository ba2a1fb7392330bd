"""How one more chunk turns what has been learned into its successor."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from streamvcl._evidence import Diagonal, Kronecker
from streamvcl._heads import Heads
from streamvcl._horizon import coefficients
from streamvcl._knowledge import Knowledge
from streamvcl._layout import Layout, size
from streamvcl._likelihood import Categorical
from streamvcl._network import Network
from streamvcl._objective import Objective
from streamvcl._paper_update import paper_update
from streamvcl._posterior import Anchor, Frame, Posterior, merge
from streamvcl._random import Purpose, rng_for
from streamvcl._recipe import Anchoring, Recipe, Rehearsal
from streamvcl._replay import Memory, Policy, Reservoir, let_go
from streamvcl._rows import Rows
from streamvcl._solver import PaperSolver, Solver
from streamvcl._update import update

PRIOR_VARIANCE = 0.25  # over the fan-in, unless the method gives a variance


@dataclass(frozen=True)
class Learner:
    network: Network
    recipe: Recipe
    solver: Solver | PaperSolver
    replay: Policy | None
    heads: Heads
    seed: int
    device_for: Callable[[int], torch.device]  # given the number of weights

    def classes(self, known: Knowledge | None, chunk: Rows) -> int:
        """How many outputs are in use by the end of `chunk`."""
        return max(known.classes if known else self.heads.declared, int(chunk.y.max()) + 1)

    def learn(self, known: Knowledge | None, chunk: Rows) -> Knowledge:
        recipe, classes = self.recipe, self.classes(known, chunk)
        t = known.updates + 1 if known else 1
        rng = rng_for(self.seed, Purpose.UPDATE, t)
        with self.network.session(int(rng.integers(2**63))):
            known = self._grown(known, chunk, classes) if known else self._prior(chunk, classes)
            layout, device = known.frame.layout, known.window[0].mean.device
            prior = self.prior_precision(layout)
            likelihood = Categorical(classes, recipe.smoothing, self.heads.of(classes, device))

            def fitted(rows: Rows, replayed: Rows, anchor: Anchor) -> Posterior:
                shift = self._label_shift(known.memory, rows, classes) if replayed else None
                objective = Objective(
                    self.network, likelihood, rows, replayed, anchor, recipe, shift
                )
                if isinstance(self.solver, PaperSolver):
                    return paper_update(objective, self.solver, rng, is_early=t <= recipe.n)
                return update(objective, self.solver, rng, is_afresh=t > 1 and not known.rows)

            a, c = coefficients(recipe.n, recipe.lam, t)
            if recipe.anchoring is not Anchoring.WINDOW:
                c = [1.0] * len(known.window)
            due = known.frame_is_due
            anchor = merge(known.window, c, prior, layout, None if due else known.frame)
            memory, keys = self._remembered(known.memory, chunk, t)
            refined = None
            if memory and recipe.rehearsal is Rehearsal.CORESET:
                rows = let_go(known.memory, chunk, keys, memory)
                posterior = fitted(rows, chunk[:0], anchor) if rows else known.window[0]
                refined = fitted(memory.rows, chunk[:0], merge([posterior], [1.0], prior, layout))
            else:
                posterior = fitted(chunk, self._replayed(known, a, chunk), anchor)
            window = (posterior, *self._older(known.window, anchor))

        return Knowledge(
            window=window,
            frame=anchor.frame,
            features=chunk.x.shape[1],
            classes=classes,
            memory=memory,
            refined=refined,
            chunk_weights=(float(chunk.w.sum(dtype=float)), *known.chunk_weights)[: recipe.n - 1],
            updates=t,
            rows=known.rows + len(chunk),
            rows_since_frame=len(chunk) + (0 if due else known.rows_since_frame),
        )

    def prior_precision(self, layout: Layout) -> list[float]:
        if self.recipe.prior_log_variance is not None:
            return [math.exp(-self.recipe.prior_log_variance)] * len(layout)
        variance = PRIOR_VARIANCE if self.recipe.unit_beta is None else 1.0  # UCL's own 2r
        return [block.fan_in / variance for block in layout]

    def _prior(self, chunk: Rows, classes: int) -> Knowledge:
        layout = self.network.layout(chunk.x, classes, ())
        rng = rng_for(self.seed, Purpose.FIRST_WEIGHTS, 0)
        mean = self.network.first_weights(layout, rng).to(self.device_for(size(layout)))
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
        grown = replace(known, window=window, frame=known.frame.grown(after))
        return grown.to(self.device_for(size(after)))

    def _older(self, window: tuple[Posterior, ...], anchor: Anchor) -> tuple[Posterior, ...]:
        """What stays in the window behind the new posterior."""
        if self.recipe.anchoring is Anchoring.EVERY_CHUNK:
            return (Posterior(anchor.mean, anchor.evidence),)
        return window[: self.recipe.n - 1] if self.recipe.anchoring is Anchoring.WINDOW else ()

    def _remembered(
        self, memory: Memory | None, chunk: Rows, t: int
    ) -> tuple[Memory | None, np.ndarray]:
        keys = rng_for(self.seed, Purpose.REPLAY, t).random(len(chunk))
        return (self.replay._keep(memory, chunk, keys) if self.replay else None), keys

    def _replayed(self, known: Knowledge, a: list[float], chunk: Rows) -> Rows:
        if known.memory is None or self.replay is None:
            return chunk[:0]
        if self.recipe.rehearsal is Rehearsal.UNWEIGHTED:
            return known.memory.rows
        owed = [a_i * weight for a_i, weight in zip(a[1:], known.chunk_weights, strict=True)]
        weights = self.replay._weights(known.memory, owed).astype(np.float32)
        return replace(known.memory.rows, w=weights)[weights > 0]

    def _label_shift(self, memory: Memory | None, chunk: Rows, classes: int) -> np.ndarray | None:
        is_weighted = self.recipe.rehearsal is Rehearsal.WEIGHTED
        if memory and isinstance(self.replay, Reservoir) and is_weighted and not self.heads.tasks:
            shift = self.replay._label_shift(memory, chunk, classes)
            return shift if shift.any() else None
        return None
