"""Changes of concept, without loss. An alarm opens a warning period, and later rows decide it.

The active model, which answers, goes on learning throughout. The warning ends once that model, as
it was before the alarm, predicts as well as it used to. If instead the labels stay changed, a
background model with no evidence learns beside it, and takes over when it is decisively better. The
old model then goes to a small pool, from which it returns when it fits the newest rows again.
Either way, the successor inherits the kept rows that the new ones do not contradict.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._shared.rows import NO_ROWS, Rows, resized
from streamvcl._stream.drift import detector
from streamvcl._stream.drift.contradiction import are_deserted, contradictions, described
from streamvcl._stream.drift.detector import DriftDetector, Moments, cusum, log_ratios
from streamvcl._stream.drift.errors import CURRENT, Errors, agreed
from streamvcl._variational.snapshot import VariationalSnapshot

POOL_SIZE = 3
MOST_NEIGHBOURS = 1000
DECISIVE = 7.0  # a log-likelihood ratio
WINNING = 0.75  # the share of their disagreements that a better predictor wins
CONTRADICTED = 0.15  # the share of rows that must contradict their neighbours, beyond noise
LATELY = 50  # rows in which a label's count fades by a factor e
LONGEST_WARNING = 3000  # rows
LEADING = 300  # rows for which a background model must lead, by when a glitch is over


class PooledModel(NamedTuple):
    """A model as it was before an alarm."""

    snapshot: VariationalSnapshot
    usual: Moments
    since: Moments = Moments()  # its errors from the alarm to the end of the warning period
    fit: float = 0.0  # the evidence that it predicts as it used to
    lead: float = 0.0  # and that it predicts better than the active model

    def mapped(self, change: Callable[[VariationalSnapshot], VariationalSnapshot]) -> Self:
        return self._replace(snapshot=change(self.snapshot))

    def tested(self, w: np.ndarray, errors: Errors, rivals: Errors) -> Self:
        raised = max(self.since.error_rate, self.usual.raised_rate)
        fit = cusum(self.fit, w * log_ratios(errors.wrong, self.usual.error_rate, raised))
        return self._replace(
            fit=min(float(fit[-1]), 2 * DECISIVE), lead=_lead(self.lead, w, errors, rivals)
        )


class WarningPeriod(NamedTuple):
    before: PooledModel
    newest: Moments = Moments()
    contradicted: float = 0.0  # a sum over the same rows as `newest`
    background: VariationalSnapshot | None = None
    lead: float = 0.0
    leading: float = 0.0  # for how many rows it has had one
    density_sums: np.ndarray = np.zeros(0)  # summed over those rows, as `before` describes them


class Decision(NamedTuple):
    drift: "DriftState"
    successor: Any = None  # a snapshot that takes the active model's place
    onset: int | None = None  # the rows before this one still belong to the active model alone
    inherited: Rows = NO_ROWS  # for the successor to learn


class DriftState(NamedTuple):
    detector: DriftDetector = DriftDetector()
    labels: np.ndarray = np.zeros(0)  # how many of the last rows had each
    warning: WarningPeriod | None = None
    pool: tuple[PooledModel, ...] = ()  # the latest is first

    @property
    def background(self) -> VariationalSnapshot | None:
        return self.warning.background if self.warning else None

    @property
    def held_rows(self) -> int:
        return sum(len(old.snapshot.buffer.rows) for old in self.pool if old.snapshot.buffer)

    def mapped(self, change: Callable[[VariationalSnapshot], VariationalSnapshot]) -> Self:
        """With `change` applied to every snapshot."""
        pool, warning = tuple(old.mapped(change) for old in self.pool), self.warning
        if warning:
            background = warning.background and change(warning.background)
            warning = warning._replace(before=warning.before.mapped(change), background=background)
        return self._replace(warning=warning, pool=pool)

    def observe(
        self, active: VariationalSnapshot, totals: np.ndarray | None, rows: Rows, replay_rows: int
    ) -> Decision:
        """Test rows that no one has learned yet. The pool may hold `replay_rows` kept rows."""
        w = rows.counts.astype(float)
        labels = np.bincount(rows.output, w, max(len(self.labels), active.outputs))
        labels[: len(self.labels)] += self.labels * math.exp(-w.sum() / LATELY)
        # A new class says nothing of the old ones: neither its errors, nor its untrained output.
        w *= rows.output < active.outputs
        errors = Errors.of(active, rows, labels[: active.outputs], totals)
        w *= errors.randomness(rows)
        evidence = w * self.detector.usual.independence
        pool = tuple(
            old.tested(evidence, Errors.of(old.snapshot, rows, labels), errors) for old in self.pool
        )
        now = self._replace(labels=labels, pool=pool)

        onset = None
        if now.warning is None:
            detected = self.detector.observe(active.encoder.positions(rows.x), w, errors.wrong)
            if isinstance(detected, int):
                before = PooledModel(replace(active, buffer=None), self.detector.usual)
                now, onset = now._replace(warning=WarningPeriod(before)), detected
            else:
                now = now._replace(detector=detected)
        if fitting := [old for old in pool if min(old.fit, old.lead) > DECISIVE]:
            back = max(fitting, key=lambda old: old.lead)
            now = now._replace(pool=tuple(old for old in pool if old is not back))
            inherited = now._uncontradicted(active, back.snapshot, rows)
            after = now._retire(active, replay_rows, back.usual)
            return Decision(after, back.snapshot, onset or 0, inherited)
        decision = (
            now._in_warning_period(active, totals, rows, w, errors, replay_rows)
            if now.warning
            else Decision(now)
        )
        return decision._replace(onset=onset)

    def _in_warning_period(
        self,
        active: VariationalSnapshot,
        totals: np.ndarray | None,
        rows: Rows,
        w: np.ndarray,
        errors: Errors,
        replay_rows: int,
    ) -> Decision:
        assert self.warning is not None
        before, newest, contradicted, background, lead, leading, density_sums = self.warning
        errors_before = Errors.of(before.snapshot, rows, self.labels, totals)
        evidence = w * before.usual.independence
        positions = before.snapshot.encoder.positions(rows.x)
        before = before._replace(
            since=before.since.plus(positions, w, errors_before.wrong, math.inf)
        )
        before = before.tested(evidence, errors_before, errors)
        if before.fit > DECISIVE:
            return Decision(self._replace(detector=DriftDetector(before.usual), warning=None))
        if before.since.rows > LONGEST_WARNING:
            return Decision(self._replace(detector=DriftDetector(), warning=None))

        newest = newest.plus(positions, w, errors_before.wrong, detector.FEWEST_ROWS)
        contradicted *= math.exp(-w.sum() / detector.FEWEST_ROWS)
        # It holds while the background model leads, since by then the kept rows have new labels.
        is_relabelled = leading > 0 or (
            newest.rows > 0 and not detector.inputs_are_new(before.usual, newest)
        )
        if not is_relabelled and active.buffer:
            past = active.holding_at_most(MOST_NEIGHBOURS).held
            contradicted += float(
                w @ contradictions(rows, past, errors_before.tolerance, active.encoder)
            )
            is_relabelled = contradicted > CONTRADICTED * newest.rows

        if background:
            own = Errors.of(background, rows, self.labels)
            lead = _lead(lead, evidence, own, errors) * is_relabelled
            leading = leading + float(w.sum()) if lead > 1 else 0.0
        elif is_relabelled:
            background = before.snapshot.restarted()
        if background and lead > DECISIVE and leading >= LEADING:
            inherited = self._uncontradicted(active, background, rows)
            after = self._replace(warning=WarningPeriod(before))._retire(
                active, replay_rows, Moments()
            )
            return Decision(after, background, inherited=inherited)
        density_sums = (
            _plus_density_sums(density_sums, before.snapshot, rows) if leading else np.zeros(0)
        )
        warning = WarningPeriod(
            before, newest, contradicted, background, lead, leading, density_sums
        )
        return Decision(self._replace(warning=warning))

    def _uncontradicted(
        self, active: VariationalSnapshot, successor: VariationalSnapshot, rows: Rows
    ) -> Rows:
        """The kept rows that lie where no new row does, or that the successor agrees with."""
        if not (kept := active.held):
            return kept
        warning = self.warning or WarningPeriod(PooledModel(active, self.detector.usual))
        old = warning.before.snapshot
        sums = _plus_density_sums(warning.density_sums, old, rows)
        is_absent = self.labels[kept.output] < CURRENT
        is_deserted = are_deserted(described(old, kept), sums, is_absent)
        # Where a label has changed its meaning, the rows that still agree are a biased sample.
        agrees = agreed(successor, kept)
        counts = np.bincount(kept.output)
        is_intact = np.bincount(kept.output, agrees | is_deserted) > WINNING * counts
        return kept[is_deserted | (agrees & is_intact[kept.output])]

    def _retire(self, active: VariationalSnapshot, replay_rows: int, usual: Moments) -> Self:
        """Pool the active model as it was before any alarm. `usual` is its successor's."""
        old = self.warning.before if self.warning else PooledModel(active, self.detector.usual)
        if self.warning and (buffer := active.buffer):
            own = buffer.only(agreed(old.snapshot, buffer.rows))
            old = old._replace(snapshot=replace(old.snapshot, buffer=own))
        pool = (old, *self.pool)[:POOL_SIZE]
        pool = tuple(
            each._replace(
                snapshot=each.snapshot.holding_at_most(replay_rows // len(pool)), fit=0.0, lead=0.0
            )
            for each in pool
        )
        return type(self)(DriftDetector(usual), self.labels, None, pool)


def _plus_density_sums(sums: np.ndarray, snapshot: VariationalSnapshot, rows: Rows) -> np.ndarray:
    more: np.ndarray = described(snapshot, rows).sum(0)
    return more + resized(sums, len(more))


def _lead(start: float, w: np.ndarray, errors: Errors, rivals: Errors) -> float:
    gains = rivals.sizes - errors.sizes
    disagree = np.abs(gains) > np.minimum(errors.tolerance, rivals.tolerance) / 2
    steps = w * disagree * log_ratios(gains > 0, WINNING, 0.5)
    return min(float(cusum(start, steps)[-1]), 2 * DECISIVE)
