"""How one more chunk turns a snapshot into the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from streamvcl._networks.likelihoods import Likelihood
from streamvcl._networks.network import Network
from streamvcl._posteriors.anchor import Anchor, merge
from streamvcl._posteriors.posterior import Eigenbasis, Posterior
from streamvcl._shared.devices import moved
from streamvcl._shared.layout import size
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import Rows
from streamvcl._training.objective import Objective
from streamvcl._training.paper_update import paper_update
from streamvcl._training.parts.composition import Composition
from streamvcl._training.parts.rehearsal import Plan
from streamvcl._training.replay import Policy
from streamvcl._training.snapshot import Predictor, Snapshot
from streamvcl._training.solvers import PaperSolver, Solver
from streamvcl._training.update import update


@dataclass(frozen=True)
class Learner:
    network: Network
    likelihood: Likelihood  # as it is before the first row
    heads: Sequence[int]  # each output's task, if there are tasks; the encoding appends to it
    method: Composition
    solver: Solver | PaperSolver
    replay: Policy | None
    samples: int | None
    seed: int
    device_for: Callable[[int], torch.device]  # given the number of weights

    def learn(self, before: Snapshot | None, chunk: Rows) -> Snapshot:
        method, t = self.method, before.updates + 1 if before else 1
        rng = rng_for(self.seed, Purpose.UPDATE, t)

        def fit(plan: Plan, anchor: Anchor) -> Posterior:
            replayed, shift = plan.replayed or chunk[:0], None if self.heads else plan.label_shift
            objective = Objective(
                self.network, last.likelihood, plan.rows, replayed, anchor, method, shift
            )
            if isinstance(self.solver, PaperSolver):
                return paper_update(objective, self.solver, rng, t=t)
            return update(objective, self.solver, rng, is_restart=t > 1 and not last.rows)

        with self.network.context(int(rng.integers(2**63))):
            last = self._grown(before, chunk) if before else self._prior(chunk)
            layout, due = last.layout, last.eigenbasis_is_due
            prior = method.family.prior_precision(layout)
            c = method.penalty.coefficients(len(last.window))
            anchor = merge(last.window, c, prior, layout, None if due else last.eigenbasis)

            keys = rng_for(self.seed, Purpose.REPLAY, t).random(len(chunk))
            plan, refined = method.rehearsal.plan(self.replay, last, chunk, keys), None
            posterior = fit(plan, anchor) if plan.rows else last.window[0]
            if plan.coreset:
                refined = fit(Plan(plan.coreset), merge([posterior], [1.0], prior, layout))
            return replace(
                last,
                window=(posterior, *method.penalty.older(anchor)),
                eigenbasis=anchor.eigenbasis,
                buffer=plan.buffer,
                refined=refined,
                chunk_weights=plan.chunk_weights,
                updates=t,
                rows=last.rows + len(chunk),
                rows_since_eigenbasis=len(chunk) + (0 if due else last.rows_since_eigenbasis),
            )

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.network, self.method.family, self.samples, self.seed)

    def placed(self, snapshot: Snapshot) -> Snapshot:
        """On the device that suits its size."""
        return snapshot.to(self.device_for(size(snapshot.layout)))

    def _prior(self, chunk: Rows) -> Snapshot:
        likelihood = self.likelihood.covering(chunk.y, self.heads)
        layout = self.network.layout(chunk.x, likelihood.outputs, ())
        mean = self.network.first_weights(layout, rng_for(self.seed, Purpose.FIRST_WEIGHTS, 0))
        curvature = tuple(self.method.family.zero_curvature(block, mean) for block in layout)
        window = (Posterior(mean, curvature),)
        return self.placed(
            Snapshot(self.predictor, likelihood, window, Eigenbasis.identity(layout))
        )

    def _grown(self, last: Snapshot, chunk: Rows) -> Snapshot:
        """With room for the chunk's new features and outputs."""
        likelihood = last.likelihood.covering(chunk.y, self.heads)
        last = replace(last, likelihood=moved(likelihood, last.window[0].mean.device))
        layout = self.network.layout(chunk.x, likelihood.outputs, last.layout)
        if layout == last.layout:
            return last
        window = tuple(posterior.grown(last.layout, layout) for posterior in last.window)
        return self.placed(replace(last, window=window, eigenbasis=last.eigenbasis.grown(layout)))
