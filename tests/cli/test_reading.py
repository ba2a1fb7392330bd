"""Files to cells."""

import csv
import gzip
import threading
from encodings import cp1252
from functools import partial
from pathlib import Path

import pyarrow.csv
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamvcl._cli import delimited
from streamvcl._cli.reading import File

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

CELLS = st.sampled_from(["a", "", " é ", "007", 'a 5" nail', '"so"', "1, 2", "two\r\nlines\n"])


def read(content=None, name="in.csv", encoding="utf-8"):
    if content is not None:
        Path(name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
    tables = File(Path(name), ["y"], encoding)
    return [[*row.values()] for table in tables for row in table.to_pylist()]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CELLS, min_size=1), st.sampled_from(",;\t"), st.integers(1, 60))
def test_where_a_block_ends_does_not_matter(monkeypatch, cells, separator, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    with open("in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(["xy", *([cell, "b"] for cell in cells)])
    assert read() == [[cell or None, "b"] for cell in cells]


@pytest.mark.parametrize("block", [5, 1000])
@pytest.mark.parametrize("above", ["1,a\n\n\n", "1,a\n  \n,,,\n", '"one\nof\nthree",a\n'])
@pytest.mark.parametrize("fault", ["2\n", '"2,b\n'])
def test_a_fault_is_named_by_its_line(block, above, fault, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", block)
    with pytest.raises(ValueError, match="line 9"):
        read(f"Title\nx,y\n{2 * above}{fault}3,c\n")


def test_a_stray_quote_in_a_tsv_changes_no_other_cell():
    rows = read('x\ty\n"1"\t"fine"\n"2"\t"awful" he said\n"a\tb"\n"c\td\ne"\tf\n')
    assert rows == [["1", "fine"], ["2", '"awful" he said'], ['"a', 'b"'], ['"c', "d"], ['e"', "f"]]


@pytest.mark.parametrize(
    ("line", "cause"), [('"1,a\n', "line 2: a quote opens"), ("1" * 100 + ",a\n", "the limit")]
)
def test_an_endless_cell_is_refused(line, cause, monkeypatch, request):
    request.addfinalizer(partial(csv.field_size_limit, csv.field_size_limit()))
    monkeypatch.setattr(delimited, "LONGEST_LINE", 50)
    monkeypatch.setattr(delimited, "BLOCK", 20)
    with pytest.raises(ValueError, match=cause):
        read(f"x,y\n{line}" + "2,b\n" * 100)


def test_arrows_threads_run_no_python(monkeypatch):
    """Such a thread may outlive the interpreter, and the process then hangs or aborts."""
    threads, decode, read_csv = set(), cp1252.IncrementalDecoder.decode, pyarrow.csv.read_csv
    handlers = []

    def decoding(*arguments, **options):
        threads.add(threading.get_ident())
        return decode(*arguments, **options)

    def parsing(data, reading, parse, convert):
        handlers.append(parse.invalid_row_handler)
        return read_csv(data, reading, parse, convert)

    monkeypatch.setattr(cp1252.IncrementalDecoder, "decode", decoding)
    monkeypatch.setattr(pyarrow.csv, "read_csv", parsing)
    assert read("x,y\n€,a\n", encoding="cp1252") == [["€", "a"]]
    assert (threads, handlers) == ({threading.get_ident()}, [None])


def test_a_byte_of_another_encoding_is_shown_in_its_place():
    with pytest.raises(ValueError, match="Orl\ufffdans"):
        read("x,y\nsí,a\n".encode() + "Orléans,b\n".encode("cp1252"))


def test_an_archives_ending_may_be_in_capitals():
    assert read(gzip.compress(b"x,y\n1,a\n"), "IN.CSV.GZ") == [["1", "a"]]


def test_a_long_integer_may_stand_among_fractions():
    assert read(f'{{"y": 1.5}}\n{{"y": {2**53 + 1}}}\n', "in.jsonl") == [[1.5], [2.0**53]]
