"""CSV and TSV files: where the header is, what separates cells, and whether quotes are sound."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamvcl._features.cells import folded

SEPARATORS = "\t,;|"
MOST_TITLES = 32  # lines above the header
LONGEST_LINE = 2**21  # bytes, which are also read at once


class Layout(NamedTuple):
    source: Path  # the file, or its copy in UTF-8
    separator: str
    above: int  # lines, with the header
    names: list[str]
    has_quotes: bool = True  # or else a quote is a character like any other


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def opened(path: Path, encoding: str = "utf-8") -> io.TextIOWrapper:
    """Arrow decompresses by the name's ending, and notices a stream that was cut short."""
    encoding = "utf-8-sig" if is_utf8(encoding) else encoding
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def layout(path: Path, source: Path, skip: int, wanted: set[str]) -> Layout:
    """The header is the first line that has most of the `wanted` names, and then most cells."""
    csv.field_size_limit(LONGEST_LINE)
    with opened(source) as text:
        lines = [*islice(iter(partial(text.readline, LONGEST_LINE), ""), skip, skip + MOST_TITLES)]
        candidates = []
        for separator in SEPARATORS if ".tsv" in path.suffixes else SEPARATORS[1:] + "\t":
            for start in range(len(lines)):
                rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
                names = [name.strip() for name in next(rows)]
                found = len(wanted.intersection(map(folded, names)))
                is_named = 2 * sum(map(bool, names)) >= len(names)  # a title is padded
                merit = found, bool(found or not start), is_named, len(names), -start
                candidates.append(
                    (merit, Layout(source, separator, skip + start + rows.line_num, names))
                )
    if not candidates:
        raise ValueError(f"{path} has no rows")
    best = max(candidates, key=lambda candidate: candidate[0])[1]
    if twice := [name for name, count in Counter(best.names).items() if name and count > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]!r}, or no header")
    if problem := _stray_quote(best):
        if best.separator != "\t":  # which needs no quotes, and often has none
            raise ValueError(
                f"{path}, {problem}. Remove the quote, or double it and quote its cell"
            )
        return best._replace(has_quotes=False)
    return best


def _stray_quote(layout: Layout) -> str | None:
    with opened(layout.source) as text:
        if not any('"' in block for block in iter(partial(text.read, LONGEST_LINE), "")):
            return None
    with opened(layout.source) as text:
        rows = csv.reader(islice(text, layout.above, None), delimiter=layout.separator, strict=True)
        done = 0
        try:
            for row in rows:
                if rows.line_num > done + 1 and _has_swallowed(row, layout):
                    lines = f"lines {layout.above + done + 1} to {layout.above + rows.line_num}"
                    return f"{lines}: a stray quote makes these rows one cell"
                done = rows.line_num
        except csv.Error:
            return f"line {layout.above + done + 1}: a quote opens a cell, and does not end it"
    return None


def _has_swallowed(row: list[str], layout: Layout) -> bool:
    """Whether its lines would be rows without the quotes. Prose has a space after its commas."""
    separator, columns = layout.separator, len(layout.names)
    lines = separator.join(
        cell if "\n" in cell or "\r" in cell else "" for cell in row
    ).splitlines()
    inside = "".join(cell for cell in row if "\n" in cell or "\r" in cell)
    is_prose = not any(part[:1].strip() for part in inside.split(separator)[1:])
    return all(line.count(separator) == columns - 1 for line in lines if line) and not is_prose


def tables(path: Path, layout: Layout) -> Iterator[pa.Table]:
    """Without repeats of the header, empty rows at the end, or unnamed columns like an index."""
    places, ragged = [*map(str, range(len(layout.names)))], []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(layout.separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    options = (
        pa.csv.ReadOptions(
            use_threads=False,
            block_size=LONGEST_LINE,
            skip_rows=layout.above,
            column_names=places,
        ),
        pa.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=layout.has_quotes and '"',
            newlines_in_values=True,
            invalid_row_handler=on_ragged,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    named = {place: name for place, name in zip(places, layout.names, strict=True) if name}
    held: list[pa.Table] = []  # empty rows, until a row follows them
    try:
        for batch in pa.csv.open_csv(pa.input_stream(layout.source), *options):
            table = (
                pa.Table.from_batches([batch]).select([*named]).rename_columns([*named.values()])
            )
            if len(named) < 2:  # then an empty cell is a row, and its name may be a value
                yield table
                continue
            table = pa.concat_tables([*held, _without_headers(table)])
            end = np.flatnonzero(~is_empty(table).to_numpy()).max(initial=-1) + 1
            held = [table[end:]]
            yield table[:end]
    except pa.ArrowInvalid as error:
        for row in ragged:
            raise ValueError(
                f"{path}, line {row.number} has {row.actual_columns} cells, and the header "
                f"{len(places)}: {row.text[:80]!r}. Correct or remove that line"
            ) from None
        if "straddles" in str(error):
            raise ValueError(
                f"{path} has a line beyond the limit of {LONGEST_LINE:,} bytes"
            ) from None
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise


def is_empty(table: pa.Table) -> pa.ChunkedArray:
    return reduce(pc.and_, map(pc.is_null, table.columns))


def _without_headers(table: pa.Table) -> pa.Table:
    """As joined files have them."""
    pairs = zip(table.column_names, table.columns, strict=True)
    differs = reduce(pc.or_, (pc.not_equal(column, name).fill_null(True) for name, column in pairs))
    return table if pc.all(differs).as_py() else table.filter(differs)
