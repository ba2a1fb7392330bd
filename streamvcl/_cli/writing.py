"""Answers to a file, a few rows at a time."""

import csv
import io
import json
import math
import shutil
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamvcl._features.cells import PLAIN_NUMBER
from streamvcl._shared.atomic import check_writable, write_atomically

TYPED = (".jsonl", ".parquet")
FORMULA = r"^\s*[=+\-@]\s*\S"


def write(tables: Iterable[pa.Table], out: Path | None) -> None:
    """In the format that its name ends in. Without a name it is a CSV on standard output."""
    if out is None:
        return _delimited(",", tables, sys.stdout.buffer)
    if (writer := WRITERS.get(out.suffix.lower())) is None:
        raise ValueError(f"--out must end in one of {', '.join(WRITERS)}, not {out.name!r}")
    check_writable(out)
    # The tables come once, and a write may be repeated.
    with TemporaryFile(dir=out.resolve().parent) as staged:
        writer(iter(tables), staged)
        return write_atomically(out, partial(_copy, staged))


def _copy(source: IO[bytes], file: BinaryIO) -> None:
    source.seek(0)
    shutil.copyfileobj(source, file)


def _delimited(separator: str, tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for number, table in enumerate(tables):
        if not number:
            header, names = io.StringIO(), _as_text(pa.chunked_array([table.column_names]))
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names.to_pylist())
            file.write(header.getvalue().encode())
        table, lines = pa.table([*map(_as_text, table.columns)], table.column_names), io.BytesIO()
        texts = (each for each in table.columns if pa.types.is_string(each.type))
        needs_quotes = any(
            pc.any(pc.match_substring_regex(each, f'[{separator}"\r\n]')).as_py() for each in texts
        )
        style = "needed" if needs_quotes else "none"  # Arrow's first quotes every text
        options = pa.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=style
        )
        pa.csv.write_csv(table, lines, options)
        file.write(lines.getvalue())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe keeps a spreadsheet from running it. A number such as -1 needs none."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    if not pa.types.is_string(column.type):
        column = pa.chunked_array(
            [[c if c is None else str(c) for c in column.to_pylist()]], pa.string()
        )
    is_formula = pc.match_substring_regex(column, FORMULA)
    if not pc.any(is_formula).as_py():
        return column
    is_a_number = pc.match_substring_regex(column, rf"^\s*({PLAIN_NUMBER.pattern})\s*$")
    quoted = pc.binary_join_element_wise("'", column, "")
    return pc.if_else(pc.and_not(is_formula, is_a_number), quoted, column)


def _json_lines(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for row in chain.from_iterable(table.to_pylist() for table in tables):
        row = {
            k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()
        }
        file.write(json.dumps(row, ensure_ascii=False, default=str).encode() + b"\n")


def _parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


WRITERS: dict[str, Any] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".parquet": _parquet,
}
