"""How one more chunk turns a snapshot into the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from streamvcl._shared.devices import moved
from streamvcl._shared.layout import Layout, padded, size, split
from streamvcl._shared.matrices import Matrix
from streamvcl._shared.randomness import Purpose, rng_for
from streamvcl._shared.rows import NO_ROWS, Kind, Rows, as_wide_as
from streamvcl._variational import diagnostics
from streamvcl._variational.batches import resampled
from streamvcl._variational.encoder import Encoder
from streamvcl._variational.evidence import LearnedPrior
from streamvcl._variational.likelihoods.base import Kept, Likelihood
from streamvcl._variational.likelihoods.categorical import Categorical
from streamvcl._variational.networks.network import Network
from streamvcl._variational.objective import Objective
from streamvcl._variational.paper_update import paper_update
from streamvcl._variational.parts.composition import Composition
from streamvcl._variational.parts.rehearsal import ReplayPlan
from streamvcl._variational.posteriors.anchor import Anchor, merge
from streamvcl._variational.posteriors.posterior import Eigenbasis, Posterior
from streamvcl._variational.replay import Policy, Reservoir, evicted
from streamvcl._variational.snapshot import Runtime, VariationalSnapshot
from streamvcl._variational.solvers import PaperSolver, Solver
from streamvcl._variational.tracking import tracked
from streamvcl._variational.update import update

TESTED_ROWS = 256  # of a chunk


@dataclass(frozen=True)
class VariationalLearner:
    network: Network
    likelihood: Likelihood  # as it is before the first row
    encoder: Encoder  # likewise
    heads: Sequence[int]  # each output's task, if there are tasks; the reader appends to it
    kinds: Sequence[Kind]  # of each feature, likewise
    folds: Mapping[int, int | None]  # merged outputs to the one that new rows name; None if retired
    composition: Composition
    solver: Solver | PaperSolver
    replay: Policy | None
    samples: int | None
    seed: int
    device_for: Callable[[int], torch.device]  # given the number of weights
    augment: Callable[[Matrix, int], Matrix] | None = None  # of raw rows, given a seed
    is_background: bool = False

    def learn(self, last: VariationalSnapshot | None, chunk: Rows) -> VariationalSnapshot:
        chunk = replace(chunk, counted=None)  # an inherited row was another snapshot's
        t = last.updates + 1 if last else 1
        rng = rng_for(self.seed, Purpose.UPDATE, t)
        with self.network.context(int(rng.integers(2**63))):
            grown = self._grown(last, chunk) if last else self._prior(chunk)
            start, network = _adapted(grown, chunk, last), self.network.holding(grown.buffers)
            network.gather(split(start.window[0].mean, start.layout), chunk.x, start.seen)
            new, plan = replace(self, network=network)._next(start, chunk, t, rng)
        if new.buffer is None or (totals := self.totals(new)) is None:
            return new
        kept = Kept(new.held, new.buffer.is_held_out, totals)
        if (
            isinstance(self.replay, Reservoir)
            and plan.shift is not None
            and not self.network.own_classes
        ):
            room = self.replay._room(new.buffer)
            new = replace(new, statistics=tracked(last, new, plan.rows, room, rng))
        new = replace(new, likelihood=new.likelihood.calibrated(chunk, kept, new.tested))
        retired = [output for output, into in self.folds.items() if into is None]
        return replace(new, buffer=new.buffer.without(retired)) if retired and new.buffer else new

    def assigned(self, snapshot: VariationalSnapshot | None, rows: Rows) -> Rows:
        """A merged class keeps its outputs as subclasses, and each row goes to its likeliest.

        So the stream looks as it did, and nothing has to be learned again.
        """
        merged = {output: into for output, into in self.folds.items() if into is not None}
        if not (snapshot and (is_merged := np.isin(rows.output, [*merged.values()])).any()):
            return rows
        own, output = rows[is_merged], rows.output.copy()
        logits = as_wide_as(snapshot.at_mean(own.x), max(snapshot.outputs, max(merged) + 1))
        classes = np.array([merged.get(at, at) for at in range(logits.shape[1])])
        output[is_merged] = np.where(classes == own.output[:, None], logits, -np.inf).argmax(1)
        return replace(rows, output=output)

    def _next(
        self, last: VariationalSnapshot, chunk: Rows, t: int, rng: np.random.Generator
    ) -> tuple[VariationalSnapshot, ReplayPlan]:
        """Merge the window, choose the rows, fit them, and roll the window."""
        penalty, rehearsal = self.composition.penalty, self.composition.rehearsal
        prior = self.composition.family.prior_precision(last.layout)
        if last.prior and last.eigenbasis_is_due:
            basis = Eigenbasis.of(last.window[0].curvature, last.layout)
            learned, window = last.prior.updated(
                last.window, basis, prior, penalty.weight, last.rows
            )
            last = replace(
                last, prior=learned, window=window, eigenbasis=basis, rows_since_eigenbasis=0
            )
        reused = None if last.eigenbasis_is_due else last.eigenbasis
        c = penalty.coefficients(len(last.window))
        anchor = merge(last.window[: len(c)], c, prior, last.layout, reused)

        keys = rng_for(self.seed, Purpose.REPLAY, t).random(len(chunk))
        plan = rehearsal.plan(self.replay, last, chunk, keys)
        posterior = self._fit(plan, anchor, last, rng) if plan.rows else last.window[0]
        refined = None
        if plan.coreset:
            held_to = merge([posterior], [1.0], prior, last.layout)
            refined = self._fit(ReplayPlan(plan.coreset), held_to, last, rng)

        encoder, buffer = last.encoder, plan.buffer
        # With heads, one task's targets would change another's inputs.
        if encoder.counts_targets and not self.heads:
            gone = evicted(last.buffer, chunk, keys, buffer) if buffer else chunk
            encoder = encoder.counted(chunk, gone, buffer.rows if buffer else chunk[:0])
        new = replace(
            last,
            encoder=encoder,
            window=(posterior, *penalty.older(anchor)),
            eigenbasis=anchor.eigenbasis,
            buffer=buffer and buffer.counted(),
            refined=refined,
            buffers=self.network.buffers,
            chunk_weights=plan.chunk_weights,
            updates=t,
            rows=last.rows + len(chunk),
            seen=last.seen + len(chunk),
            rows_since_eigenbasis=len(chunk) + (last.rows_since_eigenbasis if reused else 0),
            shifted=last.shifted + (plan.shift or 0) * float(plan.rows.w.sum()),
            statistics=None,
        )
        return new, plan

    def _fit(
        self, plan: ReplayPlan, anchor: Anchor, last: VariationalSnapshot, rng: np.random.Generator
    ) -> Posterior:
        chunk, replayed, augment, solver = plan.rows, plan.replayed, self.augment, self.solver
        if isinstance(solver, Solver):
            novelty = self._novelty(last, chunk) if replayed or self.is_background else 0.0
            solver = solver._suited(novelty, plan.emphasis)
            if replayed:  # to encode is costly, so keep as many as the steps and the probe draw
                drawn = solver._steps(len(chunk)) * solver.replay_batch_size + len(chunk) // 4
                replayed = resampled(replayed, drawn, rng)
        if augment is None:
            chunk = _encoded(chunk, last.encoder)
            replayed = replayed and _encoded(replayed, last.encoder)
        objective = Objective(
            network=self.network,
            likelihood=last.likelihood,
            chunk=chunk,
            replayed=replayed or chunk[:0],
            anchor=anchor,
            composition=self.composition.at(last.prior.tau) if last.prior else self.composition,
            offsets=plan.offsets,
            varied=augment and (lambda x, seed: last.encoder.read(augment(x, seed))[0]),
        )
        if isinstance(solver, PaperSolver):
            return paper_update(objective, solver, rng, t=last.updates + 1)
        return update(objective, solver, rng)

    def totals(self, last: VariationalSnapshot) -> np.ndarray | None:
        """A reservoir keeps count of them."""
        return self.replay._class_totals(last.buffer) if self.replay and last.buffer else None

    def diagnose(self, snapshot: VariationalSnapshot, chunk: Rows) -> list[str]:
        causes = [*diagnostics.scale_warnings(chunk.x)] if self.network.minds_scale else []
        return causes or [*diagnostics.stall_warnings(snapshot, chunk)]

    def test(self, snapshot: VariationalSnapshot, chunk: Rows) -> float:
        rows = chunk.spaced(TESTED_ROWS)
        errors = snapshot.plug_in(rows, snapshot.outputs).errors(rows)
        return float(np.average(errors**2, weights=rows.w))

    @property
    def adaptive(self) -> Self | None:
        """With heads, error rates would mix up the tasks."""
        return None if self.heads else self

    def _novelty(self, last: VariationalSnapshot, rows: Rows) -> float:
        """From 0 to 1: the share that these rows would have in all that is known of their kind."""
        if self.is_background:
            return len(rows) / (len(rows) + last.seen)
        if not (self.replay and last.buffer):
            return 0.0
        return max(self.replay._novelty(last.buffer, rows), last.likelihood.surprise)

    def sharing(self, rows: int) -> Self:
        return replace(self, replay=self.replay and self.replay._less(rows))

    def without_replay(self) -> Self:
        penalty = self.composition.penalty.without_replay()
        composition = self.composition.model_copy(update={"penalty": penalty})
        return replace(self, composition=composition, replay=None)

    def for_background(self) -> Self:
        return replace(self.without_replay(), is_background=True)

    def inheriting(self, shared: int) -> Self:
        return replace(self.sharing(shared), is_background=True)

    @property
    def runtime(self) -> Runtime:
        tau = self.composition.penalty.weight or 1.0
        return Runtime(self.network, self.composition.family, self.samples, self.seed, tau)

    def placed(self, snapshot: VariationalSnapshot) -> VariationalSnapshot:
        return snapshot.to(self.device_for(size(snapshot.layout)))

    def _prior(self, chunk: Rows) -> VariationalSnapshot:
        classes = 0 if self.heads else self.network.own_classes
        first = Categorical.of_trained(classes) if classes else self.likelihood
        likelihood = first.covering(chunk.output, self.heads)
        if (features := self.network.features) is None:
            encoder = self.encoder.grown(chunk.x, self.kinds, NO_ROWS)
        else:
            encoder = self.encoder.as_given(features)
        layout = self.network.layout(encoder.summary, likelihood.outputs, ())
        mean = self._first_weights(layout)
        curvature = tuple(self.composition.family.zero_curvature(block, mean) for block in layout)
        window, eigenbasis = (Posterior(mean, curvature),), Eigenbasis.identity(layout)
        penalty = self.composition.penalty
        prior = LearnedPrior(mean, penalty.weight) if penalty.is_learned and not features else None
        return self.placed(
            VariationalSnapshot(self.runtime, likelihood, window, eigenbasis, encoder, prior=prior)
        )

    def _grown(self, last: VariationalSnapshot, chunk: Rows) -> VariationalSnapshot:
        """With room for the chunk's new features and outputs."""
        likelihood = last.likelihood.covering(chunk.output, self.heads)
        last = replace(last, likelihood=moved(likelihood, last.window[0].mean.device))
        if self.network.features is None:
            last = replace(last, encoder=last.encoder.grown(chunk.x, self.kinds, last.held))
        layout = self.network.layout(
            last.encoder.summary, likelihood.outputs, last.layout, last.rows
        )
        if layout == last.layout:
            return last
        window = tuple(posterior.grown(last.layout, layout) for posterior in last.window)
        means, prior = [posterior.mean for posterior in window], last.prior
        if prior:
            prior = prior._replace(mean=padded(prior.mean, last.layout, layout))
            means.append(prior.mean)
        if len(layout) > 1 and (units := last.layout[0].rows) < layout[0].rows:
            first = split(self._first_weights(layout), layout)[0]
            for mean in means:  # new units must differ, or they would all learn the same
                split(mean, layout)[0][units:] = first[units:]
        eigenbasis = last.eigenbasis.grown(layout)
        return self.placed(replace(last, window=window, eigenbasis=eigenbasis, prior=prior))

    def _first_weights(self, layout: Layout) -> torch.Tensor:
        return self.network.first_weights(layout, rng_for(self.seed, Purpose.FIRST_WEIGHTS, 0))


def _encoded(rows: Rows, encoder: Encoder) -> Rows:
    return replace(rows, x=encoder.read(rows.x, rows)[0])


def _adapted(
    grown: VariationalSnapshot, chunk: Rows, last: VariationalSnapshot | None
) -> VariationalSnapshot:
    """With the likelihood suited to the chunk. If its units change, so does the last layer."""
    likelihood, factors = grown.likelihood.adapted(chunk, grown.held, last.tested if last else None)
    if factors is None:
        return replace(grown, likelihood=likelihood)
    window = tuple(posterior.rescaled(grown.layout, factors) for posterior in grown.window)
    return replace(grown, likelihood=likelihood, window=window)
