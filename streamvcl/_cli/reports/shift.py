"""How far a column's values in a file are from those in a model's kept rows.

Both are put into the same bins. Their total variation distance is the share of the file's rows that
would have to change bins for the two to match.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from streamvcl._features.cells import EPOCH

BINS = 10
DAY = 86_400  # seconds. A time with no date is within the first
COMMON, FEW = 0.02, 5  # the share and the rows at which a level gets a bin of its own
SLIGHT = 0.1  # a distance that does not matter, however sure it is
DRAWS, SURE = 200, 4.0  # the latter in standard deviations
VERDICTS = SHIFTED, UNCLEAR, ALIKE, LATER = "shifted", "unclear", "alike", "later dates"


class Sample(NamedTuple):
    values: np.ndarray  # NaN where one is missing
    w: np.ndarray

    def only(self, rows: np.ndarray) -> Self:
        return type(self)(self.values[rows], self.w[rows])

    @property
    def size(self) -> int:
        """Kish's effective one."""
        return round(self.w.sum() ** 2 / np.square(self.w).sum())

    def shares(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Missing values get one more bin."""
        bins = np.where(np.isnan(self.values), count, bins)
        return np.bincount(bins, self.w, count + 1) / self.w.sum()


@dataclass
class Shift:
    names: list[str]  # of the bins
    kept: np.ndarray  # their shares
    file: np.ndarray
    sizes: tuple[int, int]
    is_later: bool = False  # its dates have moved on, as any stream's do

    @classmethod
    def of(cls, names: list[str], kept: Sample, file: Sample, *bins: np.ndarray) -> Self:
        shares = kept.shares(bins[0], len(names)), file.shares(bins[1], len(names))
        used = np.flatnonzero(shares[0] + shares[1])
        names = [[*names, "missing"][at] for at in used]
        return cls(names, shares[0][used], shares[1][used], (kept.size, file.size))

    @property
    def distance(self) -> float:
        return float(np.abs(self.kept - self.file).sum() / 2)

    @cached_property
    def by_chance(self) -> float:
        """That two such samples of one population seldom pass, by a parametric bootstrap."""
        rng, pooled = np.random.default_rng(0), np.average([self.kept, self.file], 0, self.sizes)
        one, other = (rng.multinomial(n, pooled / pooled.sum(), DRAWS) / n for n in self.sizes)
        distances = np.abs(one - other).sum(1) / 2
        return min(distances.mean() + SURE * distances.std(), 1.0)

    @property
    def verdict(self) -> str:
        if self.distance <= SLIGHT:
            return ALIKE
        return LATER if self.is_later else SHIFTED if self.distance > self.by_chance else UNCLEAR

    @property
    def risen(self) -> int:
        """The bin that has gained most."""
        return int(np.argmax(self.file - self.kept))


def of_numbers(
    kept: Sample, file: Sample, write: Callable[[float], str] = "{:.7g}".format
) -> Shift:
    """The bins are the kept rows' deciles, and all beyond their range on either side."""
    present = kept.only(~np.isnan(kept.values))
    if not len(present.w):
        return Shift.of(["present"], kept, file, *(np.zeros(len(s.w), int) for s in (kept, file)))
    places = np.linspace(0, 1, BINS + 1)
    edges = np.unique(np.quantile(present.values, places, weights=present.w, method="inverted_cdf"))
    texts = [*map(write, edges)]
    names = [f"below {texts[0]}", texts[0], *(f"{a} to {b}" for a, b in pairwise(texts))]
    for at, (low, high) in enumerate(pairwise(edges), 2):
        if not any(((low < s.values) & (s.values < high)).any() for s in (present, file)):
            names[at] = write(high)  # as with counts
    bins = (np.searchsorted(edges, s.values) + (s.values >= edges[0]) for s in (kept, file))
    return Shift.of([*names, f"above {texts[-1]}"], kept, file, *bins)


def of_times(kept: Sample, file: Sample) -> Shift:
    """Where a file's dates have moved on, only its early and missing ones can be amiss."""
    shift = of_numbers(kept, file, _date)
    if shift.names[shift.risen].startswith("above") and np.nanmax(kept.values) >= DAY:
        first = _date(start := np.nanmin(kept.values))
        bins = (1 * (each.values >= start) for each in (kept, file))
        coarse = Shift.of([f"before {first}", f"from {first}"], kept, file, *bins)
        if coarse.verdict == SHIFTED:
            return coarse
        shift.is_later = True
    shift.names = [n.replace("above", "after").replace("below", "before") for n in shift.names]
    return shift


def of_levels(kept: Sample, file: Sample, cells: Sequence[Any]) -> Shift:
    """Rare levels are only told into those that are kept, and new ones.

    A kept row's level counts as new if no other has it, which is Good and Turing's estimate of how
    many to expect. The model has only hashes, so a level has a name if the file's `cells` have it.
    """
    levels, firsts, at = np.unique(
        np.append(file.values, kept.values), return_index=True, return_inverse=True
    )
    theirs, ours = np.split(at, [len(file.w)])
    counts, given = (np.bincount(each, minlength=len(levels)) for each in (ours, theirs))
    shares = np.maximum(
        np.bincount(ours, kept.w, len(levels)) / kept.w.sum() * (counts >= FEW),
        given / len(theirs) * (given >= FEW),
    )
    shares[np.isnan(levels)] = 0
    common = [each for each in np.argsort(-shares, stable=True)[:BINS] if shares[each] >= COMMON]
    names = [
        repr(str(cells[firsts[each]]).strip()) if given[each] else "a level now absent"
        for each in common
    ]

    own = np.full(len(levels), rare := len(common))
    own[common] = range(rare)
    is_rare = (own == rare) & ~np.isnan(levels)
    lone, new = (is_rare & (counts == 1))[ours], (is_rare & (counts == 0))[theirs]
    has_more = new.mean() > np.average(lone, 0, kept.w)  # there are fewer if the file was learned
    bins = own[ours] + lone * has_more, own[theirs] + new * has_more
    return Shift.of([*names, "other levels", "new levels"], kept, file, *bins)


def of_texts(kept: Sample, file: Sample, words: tuple[Any, Any]) -> Shift:
    """A classifier two-sample test, with each sample's rows by their `words`.

    Half of the texts give the direction from the kept ones to the file's, and the others are binned
    along it. A text's hash chooses its half, so that no copy of it is in the other.
    """
    means, tested = [], []
    for sample, x in zip((kept, file), words, strict=True):
        w = sample.w * (np.nan_to_num(sample.values) % 2 >= 1)
        means.append(w @ x / (w.sum() or 1))
    for sample, x in zip((kept, file), words, strict=True):
        is_missing, is_used = np.isnan(sample.values), np.nan_to_num(sample.values) % 2 >= 1
        w, along = sample.w * ~is_used, np.where(is_missing, np.nan, x @ (means[1] - means[0]))
        if not w[~is_missing].any():  # too few texts, so only their presence is compared
            w, along = sample.w.astype(float), 0 * sample.values
        w[~is_missing] *= sample.w[~is_missing].sum() / (w[~is_missing].sum() or 1)
        tested.append(Sample(along, w).only(w > 0))
    return _split(*tested)


def _split(kept: Sample, file: Sample) -> Shift:
    """In two, where the file most exceeds the kept rows, among their upper deciles."""
    present, shifts = kept.values[~np.isnan(kept.values)], []
    present = present if len(present) else np.zeros(1)
    for edge in [np.inf, *np.quantile(present, np.arange(5, 11) / 10)]:
        bins = [1 * (each.values > edge) for each in (kept, file)]
        ours, theirs = (np.average(b, 0, s.w) for b, s in zip(bins, (kept, file), strict=True))
        shifts.append((theirs - ours, bins))
    _, bins = max(shifts, key=lambda each: each[0])
    return Shift.of(["usual wording", "other wording"], kept, file, *bins)


def _date(seconds: float) -> str:
    with suppress(OverflowError):
        when = EPOCH + dt.timedelta(seconds=seconds)
        return f"{when:%H:%M}" if 0 <= seconds < DAY else f"{when:%Y-%m-%d}"
    return f"{seconds:g}"
