"""New names for a classifier's classes, of which some may be merged or retired."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamvcl._features import vectors
from streamvcl._features.heads import Heads
from streamvcl._features.labels import Former, Labels


def renamed(labels: Labels, mapping: Mapping[Any, Any]) -> list[Hashable]:
    """The label that each class now goes by, or None if it is retired. It raises if it cannot."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"relabel takes a dict from old labels to new ones, not {mapping!r}")
    shown = labels.shown
    changes = {
        shown[labels.place(old)]: None if new is None else vectors.read_label(new)
        for old, new in mapping.items()
    }
    staying = Labels([label for label in shown if label not in changes], Heads())
    staying.check_spellings([label for label in changes.values() if label is not None])

    by_place: dict[int | None, Hashable]
    by_place = {labels.positions[label]: changes.get(label, label) for label in shown}
    names = [by_place.get(labels.folds.get(at, at)) for at in range(len(labels.positions))]
    left = {task for task, at in labels.heads.outputs if names[at] is not None}
    if emptied := [task for task in labels.heads.tasks if task not in left]:
        raise ValueError(f"task {emptied[0]!r} would have no class left")
    return names


def folded(labels: Labels, names: list[Hashable]) -> Labels:
    """With every class where it is. The first that has a name answers for the others too."""
    firsts: dict[Hashable, int] = {}
    classes: list[Hashable] = []
    for at, (old, name) in enumerate(zip(labels.classes, names, strict=True)):
        if at in labels.hidden and old not in names:
            classes.append(old)  # a module's spare output
        elif name is not None and firsts.setdefault(name, at) == at:
            classes.append(name)
        else:
            classes.append(Former(at, firsts.get(name)))
    new = copy.copy(labels)
    new.positions = {label: at for at, label in enumerate(classes)}
    if labels.spare:  # one that has been given a meaning is no longer free
        free = {labels.positions[label]: label for label in labels.spare}
        is_free = {at for at, old in free.items() if at in labels.hidden or classes[at] == old}
        new.spare = [classes[at] for at in free if at in is_free]
    return new.refolded()


def joined(labels: Labels, names: list[Hashable]) -> tuple[Labels, np.ndarray]:
    """With one class for each name, and where each output now is."""
    classes = [Former(at, None) if name is None else name for at, name in enumerate(names)]
    new = Labels([*dict.fromkeys(classes)], Heads(len({*classes[: labels.heads.declared]})))
    return new, new.placed(classes, labels.heads)
