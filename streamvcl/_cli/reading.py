"""A user's file to Arrow tables, a few rows at a time.

Text stays text. A reader's own guess at a column's type would depend on the file's first rows.
"""

import json
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich.console import Console
from rich.progress import Progress

from streamvcl._cli import delimited, ledger
from streamvcl._cli.messages import listed
from streamvcl._features.cells import folded

CELLS_AT_ONCE = 2**17
OBJECTS_AT_ONCE = 4096
NULL = {type(None)}
JSON_TYPES: dict[tuple[type, ...], pa.DataType] = {
    (bool,): pa.bool_(),
    (int,): pa.int64(),
    (int, float): pa.float64(),
    (list, dict): pa.list_(pa.string()),
}


class File:
    def __init__(
        self, path: Path, wanted: Iterable[Hashable], encoding: str = "utf-8", skip: int = 0
    ) -> None:
        """A header is known by the names that are `wanted` of it."""
        if not path.is_file():
            raise FileNotFoundError(f"{path} is not a file")
        self.path, self.encoding, self.layout = path, encoding, None
        self.mixed: set[str] = set()  # JSON columns whose fractions come as text, beside strings
        suffixes = [s for s in map(str.lower, path.suffixes) if s not in delimited.COMPRESSED]
        self._ending = "".join(suffixes[-1:])
        self._is_parquet = self._ending in (".parquet", ".pq")
        if self._ending in (".xlsx", ".xls", ".ods", ".zip"):
            raise ValueError(f"{path} cannot be read: save its table as a CSV")
        with self._reading():
            self._as_found, _ = ledger.looked_up(path, [])
            if not self._is_parquet and self._ending not in (".jsonl", ".ndjson", ".json"):
                self.layout = delimited.layout(
                    path, encoding, skip, {folded(str(n)) for n in wanted}
                )

    def __iter__(self) -> Iterator[pa.Table]:
        """Each has all the columns, with the same types."""
        with self._reading():
            if self.layout:
                tables = delimited.tables(self.path, self.layout)
            else:
                tables = self._records() if self._is_parquet else self._objects()
            is_empty = True
            for table in filter(len, tables):
                is_empty = False
                yield table
        if is_empty:
            raise ValueError(f"{self.path} has no rows")

    def check_unchanged(self) -> None:
        """Every pass opens the file anew. It may have grown at its end meanwhile, as a log does."""
        if not ledger.looked_up(self.path, [self._as_found])[1]:
            raise ValueError(f"{self.path} was changed while it was being read. Run it again")

    def with_progress(self, doing: str, rows: int | None, is_wanted: bool) -> Iterator[pa.Table]:
        console = Console(stderr=True)
        if not (is_wanted and console.is_terminal):
            yield from self
            return
        with Progress(console=console, transient=True) as progress:
            task = progress.add_task(doing, total=rows)
            for table in self:
                yield table
                progress.advance(task, len(table))

    @cached_property
    def schema(self) -> pa.Schema:
        return next(iter(self)).schema

    @property
    def columns(self) -> list[str]:
        names: list[str] = self.schema.names
        return names

    def find(self, name: object) -> str | None:
        """The column of this name, whatever its case."""
        alike = self._by_folded_name.get(folded(str(name)), [])
        return str(name) if str(name) in alike else next(iter(alike), None)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for column in self.columns:
            alike.setdefault(folded(column), []).append(column)
        return alike

    def column(self, name: str, flag: str) -> str:
        if (found := self.find(name)) is None:
            raise ValueError(f"{flag} names {name!r}, but {self.description}")
        return found

    def named(self, names: list[str] | None, flag: str) -> list[str]:
        """Each may be a list with commas, unless a column has that very name."""
        parts = (
            part
            for name in names or []
            for part in ([name] if self.find(name) else name.split(","))
        )
        return [self.column(part, flag) for part in parts]

    @property
    def description(self) -> str:
        hint = ". It needs a header, and the right --encoding" * bool(self.layout)
        return f"the columns of {self.path} are {listed(self.columns)}{hint}"

    def _records(self) -> Iterator[pa.Table]:
        from pyarrow.parquet import ParquetFile

        with pa.OSFile(str(self.path)) as handle:
            file = ParquetFile(handle, pre_buffer=False, buffer_size=CELLS_AT_ONCE)
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            rows = max(CELLS_AT_ONCE // max(len(names), 1), 1)
            for batch in file.iter_batches(rows, use_threads=False):
                yield pa.Table.from_batches([batch]).select(names)

    def _objects(self) -> Iterator[pa.Table]:
        for rows in self._parsed():
            yield pa.table(
                {
                    name: _array([row.get(name) for row in rows], kind)
                    for name, kind in self._types.items()
                }
            )

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        """Of a JSON file's columns. One that has values of several types is read as text."""
        seen: dict[str, set[type]] = {}
        for rows in self._parsed():
            for row in rows:
                for name, value in row.items():
                    is_long = type(value) is int and not -(2**63) <= value < 2**63
                    seen.setdefault(name, set()).add(str if is_long else type(value))
        self.mixed = {name for name, types in seen.items() if types >= {float, str}}
        return {
            name: next(
                (JSON_TYPES[own] for own in JSON_TYPES if types - NULL <= {*own}), pa.string()
            )
            for name, types in seen.items()
        }

    def _parsed(self) -> Iterator[list[dict[str, Any]]]:
        with delimited.opened(self.path, self.encoding) as text:
            lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
            while some := [*islice(lines, OBJECTS_AT_ONCE)]:
                yield [self._object(number, line) for number, line in some]

    def _object(self, number: int, line: str) -> dict[str, Any]:
        try:
            row = json.loads(line)
        except ValueError as error:
            row = error
        if not isinstance(row, dict):
            raise ValueError(
                f"{self.path}, line {number} is not a JSON object. JSON Lines has one on each line"
            )
        return row

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            sample = error.object[max(error.start - 30, 0) : error.end + 30]
            raise ValueError(
                f"{self.path} is not in {self.encoding} at {sample.decode(errors='replace')!r}. "
                "Correct that, or if the whole file is in another encoding, pass its --encoding: "
                "Excel writes cp1252 in the West, and utf-16 for Unicode text"
            ) from None
        except (pa.ArrowException, OSError, UnicodeError, LookupError) as error:
            raise ValueError(f"{self.path} cannot be read: {error}") from None


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind in (pa.string(), pa.list_(pa.string())):
        values = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    if kind == pa.float64():
        values = [v and float(v) for v in values]  # Arrow would refuse to round a long integer
    return pa.array([v and [v] for v in values] if pa.types.is_list(kind) else values, kind)
