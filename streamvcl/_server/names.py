"""A client's names of columns to the model's own, and the slips that it must not learn."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

from streamvcl._server.bodies import Features, Refusal

ALIKE = 0.8  # the share of their letters that a name and its misspelling have in common
WIDEST = 256  # columns of a table. More are words or pixels, whose names are alike by nature


class Read(NamedTuple):
    row: dict[Any, Any]
    unknown: list[str]  # its columns that the model does not know


class Columns:
    def __init__(self, known: Iterable[Hashable], left_out: Iterable[str]) -> None:
        """Those `left_out`, such as the target's, must never become features."""
        self.exact = {str(name): name for name in known}
        self.folded = {_folded(text): name for text, name in self.exact.items()}
        self.left_out = {*map(_folded, left_out)}

    def read(self, items: list[Features]) -> list[Read]:
        found, new = [Read({}, []) for _ in items], dict[str, str]()
        for features, (row, unknown) in zip(items, found, strict=True):
            for given, value in features.items():
                if given in self.exact:
                    name = self.exact[given]
                elif (key := _folded(given)) in self.folded:
                    name = self.folded[key]
                elif key in self.left_out:
                    continue
                else:
                    unknown.append(name := new.setdefault(key, given))
                if name in row:
                    raise Refusal(422, f"column {name!r} is given twice, in two spellings", name)
                row[name] = value
        return found

    def check(self, found: list[Read]) -> None:
        """Refuse a row that has none of the model's columns, or seems to misspell one."""
        suspects = [each for each in found if each.unknown or not each.row]
        if not (suspects and 0 < len(self.exact) <= WIDEST):
            return
        look_alikes = cache(self._look_alikes)
        for row, unknown in suspects:
            for given in unknown if len(row) - len(unknown) < len(self.exact) else ():
                if look_alikes.cache_info().currsize == WIDEST:  # each is slow to compare
                    break
                for name in (name for name in look_alikes(given) if name not in row):
                    raise Refusal(
                        422,
                        f"the model has no column {given!r}, and the row lacks {name!r}. If they "
                        f"are two columns, send null for {name!r}",
                        given,
                    )
            if len(unknown) == len(row):
                problem = f"the row has the columns {unknown}, and the model has {[*self.exact]}"
                raise Refusal(422, problem, next(iter(unknown), None))

    def _look_alikes(self, given: str) -> list[Hashable]:
        digits = re.findall(r"\d+", given)  # "shop 12" is no slip for "shop 13"
        close = get_close_matches(_folded(given), self.folded, WIDEST, ALIKE)
        return [self.folded[key] for key in close if re.findall(r"\d+", key) == digits]


def check_new_classes(new: list[Any], classes: list[Any]) -> None:
    """A class is for good, and `true` beside "yes" and "no" is surely a client's slip."""
    forms = {*map(_form, classes)} if new and len(classes) > 1 else None
    for label in (label for label in new if forms and _form(label) not in forms):
        problem = f"the target {label!r} would be a new class, and is unlike {classes}"
        raise Refusal(422, problem, "target")


def _form(label: object) -> str:
    text = _folded(str(label))
    if re.fullmatch(r"true|false|[+-]?\d+(\.0*)?", text):
        return "whole"
    return "fraction" if re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", text) else "word"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()
