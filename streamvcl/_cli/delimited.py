"""CSV and TSV files: where the header is, what separates cells, and their rows in blocks."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamvcl._cli import quoting
from streamvcl._features.cells import folded

SEPARATORS = "\t,;|"
MOST_TITLES = 32  # lines above the header
LONGEST_LINE = 2**21  # characters
BLOCK = 2**20  # characters that are read at once
COMPRESSED = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}


class Layout(NamedTuple):
    encoding: str
    separator: str
    above: int  # lines, with the header
    names: list[str]


def decompressed(path: Path) -> pa.NativeFile:
    """Arrow notices a stream that was cut short."""
    return pa.input_stream(path, COMPRESSED.get(path.suffix.lower()))


def opened(path: Path, encoding: str) -> io.TextIOWrapper:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(decompressed(path), "utf-8-sig" if is_utf8 else encoding, newline="")


def layout(path: Path, encoding: str, skip: int, wanted: set[str]) -> Layout:
    """The header is the first line that has most of the `wanted` names, and then most cells."""
    csv.field_size_limit(LONGEST_LINE)
    with opened(path, encoding) as text:
        lines = [*islice(iter(partial(text.readline, LONGEST_LINE), ""), skip, skip + MOST_TITLES)]
        candidates = []
        for separator in SEPARATORS if ".tsv" in path.suffixes else SEPARATORS[1:] + "\t":
            for start in range(len(lines)):
                rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
                names = []
                with suppress(csv.Error):  # a stray quote, which is named when its row is read
                    names = [name.strip() for name in next(rows)]
                found = len(wanted.intersection(map(folded, names)))
                is_named = 2 * sum(map(bool, names)) >= len(names)  # a title is padded
                merit = found, bool(found or not start), is_named, len(names), -start
                candidates.append(
                    (merit, Layout(encoding, separator, skip + start + rows.line_num, names))
                )
    if not candidates:
        raise ValueError(f"{path} has no rows")
    best = max(candidates, key=lambda candidate: candidate[0])[1]
    if twice := [name for name, count in Counter(best.names).items() if name and count > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]!r}, or no header")
    return best


def tables(path: Path, layout: Layout) -> Iterator[pa.Table]:
    """Without repeats of the header, empty rows at the end, or unnamed columns like an index."""
    named = {place: name for place, name in enumerate(layout.names) if name}
    held: list[pa.Table] = []  # empty rows, until a row follows them
    for block in _blocks(path, layout):
        table = block.select([*named]).rename_columns([*named.values()])
        if len(named) < 2:  # then an empty cell is a row, and its name may be a value
            yield table
            continue
        table = pa.concat_tables([*held, _without_headers(table)])
        end = np.flatnonzero(~is_empty(table).to_numpy()).max(initial=-1) + 1
        held = [table[end:]]
        yield table[:end]


def _blocks(path: Path, layout: Layout) -> Iterator[pa.Table]:
    places, number, left = [*map(str, range(len(layout.names)))], layout.above + 1, ""
    with opened(path, layout.encoding) as text:
        for _ in range(layout.above):
            text.readline(LONGEST_LINE)
        while block := left + (fresh := text.read(BLOCK) + text.readline(LONGEST_LINE)):
            lines = io.StringIO(block, newline="").readlines()
            if len(lines[-1]) >= LONGEST_LINE:
                raise ValueError(f"{path} has a line past the limit of {LONGEST_LINE:,} characters")
            table, used = _plain(block, layout.separator, places), len(lines)
            if table is None:
                try:
                    rows, used = quoting.rows(
                        lines, number, layout.separator, len(places), is_last=not fresh
                    )
                except ValueError as error:
                    raise ValueError(f"{path}, {error}") from None
                columns = ([row[j] or None for row in rows] for j in range(len(places)))
                table = pa.table([pa.array(each, pa.string()) for each in columns], places)
            number, left = number + used, "".join(lines[used:])
            if len(table):
                yield table


def _plain(block: str, separator: str, places: list[str]) -> pa.Table | None:
    """The fast way, for lines with no quote or fault.

    Arrow's threads must hold nothing of Python's, such as a callback, a decoder or bytes: one
    that outlives the interpreter aborts or hangs the process.
    """
    if '"' in block:
        return None
    data = pa.scalar(block).as_buffer()
    try:
        return pa.csv.read_csv(
            data,
            pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=places),
            pa.csv.ParseOptions(delimiter=separator),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None


def is_empty(table: pa.Table) -> pa.ChunkedArray:
    return reduce(pc.and_, map(pc.is_null, table.columns))


def _without_headers(table: pa.Table) -> pa.Table:
    """As joined files have them."""
    pairs = zip(table.column_names, table.columns, strict=True)
    differs = reduce(pc.or_, (pc.not_equal(column, name).fill_null(True) for name, column in pairs))
    return table if pc.all(differs).as_py() else table.filter(differs)
