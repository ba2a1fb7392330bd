"""What is suspect about a file, from a sample of its rows and before any is learned."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.spatial.distance import cdist
from scipy.special import bdtrc, entr

from streamvcl._cli import columns
from streamvcl._cli.messages import listed
from streamvcl._estimators import either
from streamvcl._estimators.classifier import ContinualClassifier
from streamvcl._estimators.either import Seen
from streamvcl._features.labels import spelling
from streamvcl._shared.rows import Rows

SAMPLE, FEWEST = 1000, 30  # rows
ALL_BUT = 0.99  # the share of rows that have a collapsed target's one value
SKILL = 0.05  # of a good model: the share of the targets' entropy or variance that it explains
SURE = 3.0  # standard errors
BY_CHANCE = 1e-6
APART = 0.7  # of two samples: the share of rows whose nearest is in their own
NEAR = 0.7  # in class radii. Drifting tables stay within 0.6, and new digits lie beyond 1
OTHER_UNIT = 50  # times as large or small
LEFT = 1 / 4  # of the relation between features and targets, at which it has all but gone
FLOOR = 1e-3  # of a probability, or a share of a deviation, so that no one row decides
TRUTHS = [{"0", "1"}, {"no", "yes"}, {"n", "y"}, {"f", "t"}]
UNRELATED = "its targets do not go with its features as before. They may be swapped or shuffled"


def why_broken(model: either.Model, X: Any, y: list[Any], last: Any, run: int) -> str | None:
    """By what the features say of the targets, to a model that is good and has no pending rows.

    So a file of one class passes if its rows look like that class, and a new class if they are new.
    The rows before it ended with a `run` of the `last` target, as a model's notes have it.
    """
    if len(y) < FEWEST or not (both := either.beside_kept(model, X)) or len(both[2]) < FEWEST:
        return None
    file, kept, rows = both
    if not isinstance(model, ContinualClassifier):
        return _of_numbers(np.array(y), file.answers, kept.answers, rows, is_sorted=run >= FEWEST)
    classes = model.classes_.tolist()
    places = {label: place for place, label in enumerate(classes)}
    outputs = np.array([places.get(label, -1) for label in y])
    if (is_new := outputs < 0).sum() >= FEWEST:
        return _of_new_labels(classes, y, outputs, file, kept, rows)
    outputs, p = outputs[~is_new], file.answers[~is_new]
    is_last = np.array([spelling(label) == last for label in classes])[rows.output]
    is_sorted = np.average(is_last, 0, rows.w) ** run < BY_CHANCE
    if len(outputs) < FEWEST:
        return None
    return _of_labels(classes, outputs, p, kept.answers, rows, bool(is_sorted))


def _of_new_labels(
    classes: list[Any], y: list[Any], outputs: np.ndarray, file: Seen, kept: Seen, rows: Rows
) -> str | None:
    is_new, is_gone = outputs < 0, ~np.isin(rows.output, outputs)
    some, others = file.hidden[is_new], kept.hidden[is_gone]
    if len(others) < FEWEST:
        return None
    new = [*dict.fromkeys(y[i] for i in np.flatnonzero(is_new))]
    gone = [classes[output] for output in np.unique(rows.output[is_gone])]
    are_alike = _skill(kept.answers, rows) > SKILL and _told_apart(some, others) < APART
    if not are_alike and len(new) == len(gone) == len(classes) > 1:  # a drift may hide the likeness
        words = [spelling(label).casefold() for label in new + gone]
        are_truths = {*words[: len(new)]} in TRUTHS and not "".join(words).isdigit()
        places = np.array([new.index(y[i]) for i in np.flatnonzero(is_new)])
        are_alike = are_truths or (
            _distance(some, others, rows.output[is_gone]) < NEAR
            and _are_renamed(places, file.answers[is_new], kept.answers, rows)
        )
    problem = f"its labels {listed(new, 5)} are new, but seem to stand for {listed(gone, 5)}"
    return problem if are_alike else None


def _are_renamed(new: np.ndarray, p: np.ndarray, past: np.ndarray, rows: Rows) -> bool:
    """Whether the answers tell the new labels apart half as well as they do the known ones."""
    one_hot = np.eye(p.shape[1])
    matches = (one_hot[new].T @ (p - p.mean(0))).argmax(1)
    usual = np.average(_slopes(one_hot[rows.output], past, rows.w), 0, rows.w)
    return bool(_slopes(one_hot[matches[new]], p).mean() > usual / 2)


def _distance(some: np.ndarray, others: np.ndarray, outputs: np.ndarray) -> float:
    """To the nearest of the others, in the radius of their classes."""
    radius = np.mean([others[outputs == each].var(0).sum() for each in np.unique(outputs)]) ** 0.5
    return float(np.median(cdist(some, others).min(1)) / (radius + FLOOR))


def _of_labels(
    classes: list[Any],
    outputs: np.ndarray,
    p: np.ndarray,
    past: np.ndarray,
    rows: Rows,
    is_sorted: bool,
) -> str | None:
    usual, shares = np.average(past, 0, rows.w), np.bincount(outputs) / len(outputs)
    if _skill(past, rows) < SKILL:
        return None
    gains = _gains(p, outputs, usual)
    if shares[top := shares.argmax()] >= ALL_BUT:
        is_real = gains.sum() > 0  # the log odds of that class's rows, against any rows
        is_usual = bdtrc(np.sum(outputs == top) - 1, len(p), p[:, top].mean()) > BY_CHANCE
        share, expected = f"{shares[top]:.0%}", f"{p[:, top].mean():.0%}"
        problem = f"{share} of its labels are {classes[top]!r}, but its features suggest {expected}"
        return None if is_real or is_usual or is_sorted else problem
    if _upper_bound(gains) > 0:
        return None
    one_hot = np.eye(len(usual))
    return (
        UNRELATED
        if _have_come_apart(one_hot[outputs], p, one_hot[rows.output], past, rows.w)
        else None
    )


def _skill(p: np.ndarray, rows: Rows) -> float:
    usual = np.average(p, 0, rows.w)
    return float(np.average(_gains(p, rows.output, usual), 0, rows.w) / (entr(usual).sum() + FLOOR))


def _of_numbers(
    y: np.ndarray, answers: np.ndarray, past: np.ndarray, rows: Rows, is_sorted: bool
) -> str | None:
    mean, deviation, noise = rows.numbers.mean(), rows.numbers.std(), (rows.numbers - past).std()
    if not noise**2 < (1 - SKILL) * deviation**2:
        return None
    values, counts = np.unique(y, return_counts=True)
    if (share := counts.max() / len(y)) >= ALL_BUT:
        noise += FLOOR * deviation
        squares = ((y - mean) / deviation) ** 2 - ((y - answers) / noise) ** 2
        gains = squares / 2 + np.log(deviation / noise)  # as in `_gains`, for Gaussians
        is_usual = np.mean(rows.numbers == (value := values[counts.argmax()])) > 1 / 2
        is_broken = _upper_bound(gains) < 0 and not (is_usual or is_sorted)
        return f"{share:.0%} of its targets are {value:g}" if is_broken else None
    size, expected = np.abs(y).mean(), np.abs(answers).mean()
    if not expected / OTHER_UNIT < size < expected * OTHER_UNIT:
        return f"its targets are about {size:.3g} in size, and its features suggest {expected:.3g}"
    is_a_slice = not abs(y.mean() - mean) < deviation < 2 * y.std()  # of sorted rows
    if is_a_slice:
        return None
    y, answers, past_y, past = (each[:, None] for each in (y, answers, rows.numbers, past))
    return UNRELATED if _have_come_apart(y, answers, past_y, past, rows.w) else None


def _gains(p: np.ndarray, outputs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """log p(x | y) / p(x). It is positive on average in any sample of a class's real rows."""
    return np.log(p[np.arange(len(p)), outputs] + FLOOR) - np.log(usual[outputs] + FLOOR)


def _have_come_apart(
    y: np.ndarray, answers: np.ndarray, past_y: np.ndarray, past: np.ndarray, w: np.ndarray
) -> bool:
    """Whether the slope of the answers on the targets has surely all but gone."""
    usual = float(np.average(_slopes(past_y, past, w), 0, w))
    return _upper_bound(_slopes(y, answers)) < LEFT * usual


def _slopes(y: np.ndarray, answers: np.ndarray, w: np.ndarray | None = None) -> np.ndarray:
    """Their mean is that of a least-squares line."""
    y, answers = (each - np.average(each, 0, w) for each in (y, answers))
    return (y * answers).sum(1) / (np.average(y**2, 0, w).sum() or np.nan)


def _upper_bound(values: np.ndarray) -> float:
    """Of their mean."""
    return float(values.mean() + SURE * values.std() / len(values) ** 0.5)


def _told_apart(some: np.ndarray, others: np.ndarray) -> float:
    """The nearest-neighbour test of two samples."""
    count = min(len(some), len(others))
    both = np.vstack(
        [each[np.linspace(0, len(each) - 1, count).astype(int)] for each in (some, others)]
    )
    distances = cdist(both, both)
    distances += np.random.default_rng(0).random(distances.shape) * 1e-9  # rows may be equal
    np.fill_diagonal(distances, np.inf)
    return float(np.mean(distances.argmin(1) // count == np.arange(2 * count) // count))


def copies_of_target(X: pa.Table, y: list[Any]) -> list[str]:
    """The columns that give it away: under other names, or in another unit."""
    _, targets = np.unique([*map(str, y)], return_inverse=True)
    levels, copies = targets.max() + 1, []
    for name in X.column_names if len(y) >= FEWEST and levels > 1 else ():
        array = columns.plain(X[name])
        different, places = columns.distinct(array)
        are_numbers = pa.types.is_floating(array.type) and isinstance(y[0], float)
        if 2 * levels <= len(y):
            pairs = np.unique(targets * len(different) + places)
            is_a_copy = len(different) == levels == len(pairs)
        elif are_numbers and len(different) > 1:
            is_a_copy = abs(np.corrcoef(array.to_numpy(zero_copy_only=False), y)[0, 1]) > 1 - 1e-6
        else:
            continue
        copies += [name] * bool(is_a_copy)
    return copies
