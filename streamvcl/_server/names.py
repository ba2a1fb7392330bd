"""A client's spellings of columns and labels to the model's own."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import Any

from streamvcl._server.bodies import Features, Refusal

NO_LABEL = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"}
ALIKE = 0.8  # the share of their letters that a name and its misspelling have in common
WIDEST = 256  # columns of a table. More are words or pixels, whose names are alike by nature


class Columns:
    def __init__(self, known: Iterable[Hashable], left_out: Iterable[str]) -> None:
        """Those `left_out`, such as the target's, must never become features."""
        self.exact = {str(name): name for name in known}
        self.folded = {_folded(text): name for text, name in self.exact.items()}
        self.left_out = {*map(_folded, left_out)}

    def read(self, features: Features) -> tuple[dict[Any, Any], list[str]]:
        """The row, and its columns that the model does not know."""
        row, unknown = {}, []
        for given, value in features.items():
            if given in self.exact:
                name = self.exact[given]
            elif (key := _folded(given)) in self.folded:
                name = self.folded[key]
            elif key in self.left_out:
                continue
            else:
                unknown.append(name := given)
            if name in row:
                raise Refusal(422, f"column {name!r} is given twice, in two spellings", name)
            row[name] = value
        if 0 < len(self.exact) <= WIDEST and (unknown or not row):
            self._refuse_misspelt(row, unknown)
        return row, unknown

    def _refuse_misspelt(self, row: dict[Any, Any], unknown: list[str]) -> None:
        lacking = {key: name for key, name in self.folded.items() if name not in row}
        for given in unknown[:WIDEST]:
            digits = re.findall(r"\d+", given)  # "shop 12" is no slip for "shop 13"
            rivals = [key for key in lacking if re.findall(r"\d+", key) == digits]
            for key in get_close_matches(_folded(given), rivals, 1, ALIKE):
                raise Refusal(
                    422,
                    f"the model has no column {given!r}, and the row lacks {lacking[key]!r}. If "
                    f"they are two columns, send null for {lacking[key]!r}",
                    given,
                )
        if len(unknown) == len(row):
            problem = f"the row has the columns {unknown}, and the model has {[*self.exact]}"
            raise Refusal(422, problem, next(iter(unknown), None))


def labels(targets: list[Any], classes: list[Any]) -> list[Any]:
    """Each in the form in which it first came: JSON's 1 is a CSV's "1", and "Yes" is "yes"."""
    exact = {label: label for label in classes}
    if new := [target for target in dict.fromkeys(targets) if target not in exact]:
        written = {str(label): label for label in classes}
        alike = {_spelling(label): label for label in reversed(classes)}
        for target in new:
            if (key := _spelling(target)) in NO_LABEL and key not in alike:
                raise Refusal(422, f"the target is {target!r}, which is no label", "target")
            label = target.strip() if isinstance(target, str) else target
            exact[target] = written.get(target, alike.setdefault(key, label))
    return [exact[target] for target in targets]


def numbers(targets: list[Any]) -> list[float]:
    try:
        return [*map(float, targets)]
    except (ValueError, OverflowError) as error:
        raise Refusal(422, f"the target must be a number: {error}", "target") from None


def _spelling(label: object) -> str:
    if (text := str(label).strip()).isalpha() and len(text) == 1:  # "a" and "A" may be two classes
        return text
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", _folded(text))
    return {"true": "1", "false": "0"}.get(text, text)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()
