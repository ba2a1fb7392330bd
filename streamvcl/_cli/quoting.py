"""Lines of a CSV or TSV to rows. Quotes must be sound, and a fault is named by its line."""

import csv
import re
from collections.abc import Iterator

QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def rows(
    lines: list[str], first: int, separator: str, width: int, is_last: bool
) -> tuple[list[list[str]], int]:
    """And how many lines they took, since the last may go on. Lines are numbered from `first`."""
    found, done = [], 0
    for cells, end in _records(lines, first, separator, width, is_last):
        if len(cells) == width:
            found.append(cells)
        elif "".join(cells).strip():
            raise ValueError(
                f"line {first + done} has {len(cells)} cells, and the header {width}: "
                f"{lines[done].rstrip()[:80]!r}. Correct or remove that line"
            )
        done = end
    return found, done


def _records(
    lines: list[str], first: int, separator: str, width: int, is_last: bool
) -> Iterator[tuple[list[str], int]]:
    done, is_tsv = 0, separator == "\t"  # which needs no quotes, and often has none
    while done < len(lines):
        start, rest = done, map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True)
        try:
            for cells in reader:
                end = start + reader.line_num
                is_joined = end > done + 1 and _has_swallowed(cells, separator, width)
                if is_joined or (is_tsv and len(cells) not in (0, width)):
                    where = f"lines {first + done} to {first + end - 1}"
                    problem = f"{where}: a stray quote makes these rows one cell"
                    break
                yield cells, (done := end)
            else:
                return
        except csv.Error:
            if start + reader.line_num == len(lines) and not is_last:
                return
            problem = f"line {first + done}: a quote opens a cell, and does not end it"
        if not is_tsv:
            raise ValueError(f"{problem}. Remove the quote, or double it and quote its cell")
        yield [*map(_unquoted, lines[done].rstrip("\r\n").split(separator))], (done := done + 1)


def _unquoted(cell: str) -> str:
    return whole[1].replace('""', '"') if (whole := QUOTED.fullmatch(cell)) else cell


def _has_swallowed(cells: list[str], separator: str, width: int) -> bool:
    """Whether its lines would be rows without the quotes. Prose has a space after its commas."""
    broken = [cell if "\n" in cell or "\r" in cell else "" for cell in cells]
    lines = separator.join(broken).splitlines()
    is_prose = not any(part[:1].strip() for part in "".join(broken).split(separator)[1:])
    return all(line.count(separator) == width - 1 for line in lines if line) and not is_prose
