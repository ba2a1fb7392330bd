"""Changes of concept, without loss. An alarm opens a trial, and only later rows decide it.

The incumbent, which answers, goes on learning throughout. The trial is dismissed once the incumbent
as it was before the alarm predicts as well as it used to. If instead the labels stay changed, a
challenger with no evidence learns beside it, and takes over when it is decisively better. The old
concept then goes to a small shelf, from which it returns when it fits the newest rows again.
Either way, the successor inherits the kept rows that the new ones do not contradict.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from streamvcl._online import alarm
from streamvcl._online.alarm import Alarm, Moments, cusum, log_ratios
from streamvcl._online.contradiction import are_deserted, contradictions, described
from streamvcl._shared.rows import NO_ROWS, Rows, resized
from streamvcl._training.snapshot import Snapshot

SHELF = 3
MOST_NEIGHBOURS = 1000
DECISIVE = 7.0  # a log-likelihood ratio
ACQUITTED = 10.0  # more, since every stretch of a trial is another chance
WINNING = 0.75  # the share of their disagreements that a better predictor wins
CONTRADICTED = 0.15  # the share of rows that must contradict their neighbours, beyond noise
LATELY = 50  # rows in which a label's count fades by a factor e
CURRENT = 0.5  # the count of a label that is in use

# Rows since the alarm.
CHALLENGE = 150  # a challenger starts, if the labels have changed
UNCHALLENGED = 1000  # a trial without one ends
LONGEST = 3000
LEADING = 300  # it takes over after leading for this long, by when a glitch is over


class Errors(NamedTuple):
    """A snapshot's, on some rows."""

    sizes: np.ndarray
    tolerance: float

    @property
    def wrong(self) -> np.ndarray:
        return self.sizes > self.tolerance


class Retired(NamedTuple):
    """A concept as it was before an alarm."""

    snapshot: Snapshot
    usual: Moments
    since: Moments = Moments()  # its errors from the alarm to the end of the trial
    fit: float = 0.0  # the evidence that it predicts as it used to
    lead: float = 0.0  # and that it predicts better than the incumbent

    def mapped(self, change: Callable[[Snapshot], Snapshot]) -> Self:
        return self._replace(snapshot=change(self.snapshot))

    def tested(self, w: np.ndarray, errors: Errors, incumbents: Errors) -> Self:
        raised = max(self.since.error_rate, self.usual.raised_rate)
        fit = cusum(self.fit, w * log_ratios(errors.wrong, self.usual.error_rate, raised))
        return self._replace(
            fit=min(float(fit[-1]), 2 * DECISIVE), lead=_lead(self.lead, w, errors, incumbents)
        )


class Trial(NamedTuple):
    before: Retired
    newest: Moments = Moments()
    contradicted: float = 0.0  # a sum over the same rows as `newest`
    challenger: Snapshot | None = None
    lead: float = 0.0
    leading: float = 0.0  # for how many rows it has had one
    traits: np.ndarray = np.zeros(0)  # summed over those rows, as `before` describes them


class Verdict(NamedTuple):
    concepts: "Concepts"
    successor: Snapshot | None = None  # takes the incumbent's place
    onset: int | None = None  # the rows before this one still belong to the incumbent alone
    inherited: Rows = NO_ROWS  # for the successor to learn


class Concepts(NamedTuple):
    alarm: Alarm = Alarm()
    labels: np.ndarray = np.zeros(0)  # how many of the last rows had each
    trial: Trial | None = None
    shelf: tuple[Retired, ...] = ()  # the latest is first

    @property
    def challenger(self) -> Snapshot | None:
        return self.trial.challenger if self.trial else None

    @property
    def held_rows(self) -> int:
        return sum(len(old.snapshot.buffer.rows) for old in self.shelf if old.snapshot.buffer)

    def mapped(self, change: Callable[[Snapshot], Snapshot]) -> Self:
        """With `change` applied to every snapshot."""
        shelf, trial = tuple(old.mapped(change) for old in self.shelf), self.trial
        if trial:
            challenger = trial.challenger and change(trial.challenger)
            trial = trial._replace(before=trial.before.mapped(change), challenger=challenger)
        return self._replace(trial=trial, shelf=shelf)

    def observe(
        self, incumbent: Snapshot, totals: np.ndarray | None, rows: Rows, room: int
    ) -> Verdict:
        """Test rows that no one has learned yet. The shelf may hold `room` replayed rows.

        Errors are no evidence if other shares of the targets explain them, as in a sorted file. So
        they are measured at the recent shares, in place of the `totals` that were learned.
        """
        # A heavy row is still one observation, and a new class's errors say nothing of the old.
        w = np.minimum(rows.w, 1, dtype=float)
        labels = np.bincount(rows.y, w, max(len(self.labels), incumbent.likelihood.outputs))
        labels[: len(self.labels)] += self.labels * math.exp(-w.sum() / LATELY)
        w *= rows.y < incumbent.likelihood.outputs
        outputs = incumbent.at_mean(rows.x)
        w *= incumbent.likelihood.randomness(outputs, rows)
        errors = _errors(incumbent, rows, labels, totals, outputs)
        evidence = w * self.alarm.usual.independence
        shelf = tuple(
            old.tested(evidence, _errors(old.snapshot, rows, labels), errors) for old in self.shelf
        )
        now = self._replace(labels=labels, shelf=shelf)

        onset = None
        if now.trial is None:
            heard = self.alarm.observe(incumbent.coordinates.read(rows.x)[1], w, errors.wrong)
            if isinstance(heard, int):
                before = Retired(replace(incumbent, buffer=None), self.alarm.usual)
                now, onset = now._replace(trial=Trial(before)), heard
            else:
                now = now._replace(alarm=heard)
        if fitting := [old for old in shelf if min(old.fit, old.lead) > DECISIVE]:
            back = max(fitting, key=lambda old: old.lead)
            now = now._replace(shelf=tuple(old for old in shelf if old is not back))
            inherited = now._uncontradicted(incumbent, back.snapshot, rows)
            after = now._retire(incumbent, room, back.usual)
            return Verdict(after, back.snapshot, onset or 0, inherited)
        verdict = now._try(incumbent, totals, rows, w, errors, room) if now.trial else Verdict(now)
        return verdict._replace(onset=onset)

    def _try(
        self,
        incumbent: Snapshot,
        totals: np.ndarray | None,
        rows: Rows,
        w: np.ndarray,
        errors: Errors,
        room: int,
    ) -> Verdict:
        assert self.trial is not None
        before, newest, contradicted, challenger, lead, leading, traits = self.trial
        befores = _errors(before.snapshot, rows, self.labels, totals)
        evidence = w * before.usual.independence
        outlines = before.snapshot.coordinates.read(rows.x)[1]
        before = before._replace(since=before.since.plus(outlines, w, befores.wrong, math.inf))
        before = before.tested(evidence, befores, errors)
        if before.fit > ACQUITTED:
            return Verdict(self._replace(alarm=Alarm(before.usual), trial=None))
        if before.since.rows > (LONGEST if challenger else UNCHALLENGED):
            return Verdict(self._replace(alarm=Alarm(), trial=None))

        newest = newest.plus(outlines, w, befores.wrong, alarm.FEWEST_ROWS)
        contradicted *= math.exp(-w.sum() / alarm.FEWEST_ROWS)
        # It holds while the challenger leads, by when the kept rows have taken in the new labels.
        is_relabelled = leading > 0 or (
            newest.rows > 0 and not alarm.inputs_are_new(before.usual, newest)
        )
        if not is_relabelled and incumbent.buffer:
            past = incumbent.holding_at_most(MOST_NEIGHBOURS).held
            likelihood, coordinates = before.snapshot.likelihood, incumbent.coordinates
            contradicted += float(w @ contradictions(rows, past, likelihood, coordinates))
            is_relabelled = contradicted > CONTRADICTED * newest.rows

        if challenger:
            challengers = _errors(challenger, rows, self.labels)
            lead = _lead(lead, evidence, challengers, errors) * is_relabelled
            leading = leading + float(w.sum()) if lead > 1 else 0.0
        elif is_relabelled and before.since.rows >= CHALLENGE:
            challenger = before.snapshot.restarted()
        if challenger and lead > DECISIVE and leading >= LEADING:
            inherited = self._uncontradicted(incumbent, challenger, rows)
            after = self._replace(trial=Trial(before))._retire(incumbent, room, Moments())
            return Verdict(after, challenger, inherited=inherited)
        traits = _plus_traits(traits, before.snapshot, rows) if leading else np.zeros(0)
        trial = Trial(before, newest, contradicted, challenger, lead, leading, traits)
        return Verdict(self._replace(trial=trial))

    def _uncontradicted(self, incumbent: Snapshot, successor: Snapshot, rows: Rows) -> Rows:
        """The kept rows that lie where no new row does, or that the successor agrees with."""
        if not (kept := incumbent.held):
            return kept
        trial = self.trial or Trial(Retired(incumbent, self.alarm.usual))
        old = trial.before.snapshot
        sums, is_absent = _plus_traits(trial.traits, old, rows), self.labels[kept.y] < CURRENT
        is_deserted = are_deserted(described(old, kept), sums, is_absent)
        # Where a label has changed its meaning, the rows that still agree are a biased sample.
        agrees = _agreed(successor, kept)
        is_intact = np.bincount(kept.y, agrees | is_deserted) > WINNING * np.bincount(kept.y)
        return kept[is_deserted | (agrees & is_intact[kept.y])]

    def _retire(self, incumbent: Snapshot, room: int, usual: Moments) -> Self:
        """Shelve the incumbent as it was before any alarm. `usual` is its successor's."""
        old = self.trial.before if self.trial else Retired(incumbent, self.alarm.usual)
        if self.trial and (buffer := incumbent.buffer):
            own = buffer.only(_agreed(old.snapshot, buffer.rows))
            old = old._replace(snapshot=replace(old.snapshot, buffer=own))
        shelf = (old, *self.shelf)[:SHELF]
        shelf = tuple(
            each._replace(
                snapshot=each.snapshot.holding_at_most(room // len(shelf)), fit=0.0, lead=0.0
            )
            for each in shelf
        )
        return type(self)(Alarm(usual), self.labels, None, shelf)


def _errors(
    snapshot: Snapshot,
    rows: Rows,
    labels: np.ndarray,
    totals: np.ndarray | None = None,
    outputs: np.ndarray | None = None,
) -> Errors:
    """To predict a label that has been absent lately is to remember it, and is no error."""
    odds = 1 if totals is None else (labels + CURRENT) / (resized(totals, len(labels)) + CURRENT)
    shift = np.where(labels > CURRENT, np.log(odds), -np.inf)
    outputs = snapshot.at_mean(rows.x) if outputs is None else outputs
    return Errors(snapshot.likelihood.errors(outputs, rows, shift), snapshot.likelihood.tolerance)


def _agreed(snapshot: Snapshot, rows: Rows) -> np.ndarray:
    return ~_errors(snapshot, rows, np.ones(snapshot.likelihood.outputs)).wrong


def _plus_traits(sums: np.ndarray, snapshot: Snapshot, rows: Rows) -> np.ndarray:
    more: np.ndarray = described(snapshot, rows).sum(0)
    return more + resized(sums, len(more))


def _lead(start: float, w: np.ndarray, errors: Errors, incumbents: Errors) -> float:
    gains = incumbents.sizes - errors.sizes
    disagree = np.abs(gains) > min(errors.tolerance, incumbents.tolerance) / 2
    steps = w * disagree * log_ratios(gains > 0, WINNING, 0.5)
    return min(float(cusum(start, steps)[-1]), 2 * DECISIVE)
