"""A report's sections, for the terminal or as one page. Only here does text become markup."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from streamvcl._cli.reports.charts import Chart, as_svg
from streamvcl._shared.atomic import check_writable, write_atomically

PRINTED_ROWS, WRITTEN_ROWS = 25, 1000  # of a table
LONGEST = 60  # characters of a user's value

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
  body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto;
    padding: 0 1rem; overflow-wrap: break-word }
  h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
  div { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: start; overflow-x: auto }
  section { max-height: 32rem; overflow: auto }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums }
  th, td { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #eee }
  img { max-width: 100% }
</style>
"""


class Section(NamedTuple):
    title: str
    text: Sequence[str] = ()  # paragraphs
    table: Sequence[Sequence[str]] = ()  # its first row is the header
    charts: Sequence[Chart] = ()


def shown(value: object) -> str:
    """A user's value, short and with nothing that a terminal or XML would act on."""
    text = str(value)
    text = text if len(text) <= LONGEST else f"{text[: LONGEST - 23]}...{text[-20:]}"
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def check_report(report: Path | None, *read: Path) -> None:
    if not report:
        return
    if report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report must end in .html, not {report.name!r}")
    if report.exists() and any(each.exists() and report.samefile(each) for each in read):
        raise ValueError(f"--report would overwrite {report}, which is being read")
    check_writable(report)


def publish(title: str, sections: Sequence[Section], report: Path | None) -> None:
    if report:  # first, since whoever reads the output may stop early
        parts = [HEAD, _tag("title", title), _tag("h1", title), *map(_as_html, sections)]
        write_atomically(report, lambda file: file.write("\n".join(parts).encode()))
    print("\n\n".join([title, *map(_as_text, sections)]))
    if report:
        print(f"\nWrote {report}")


def _as_text(section: Section) -> str:
    table, more = _cut(section.table, PRINTED_ROWS)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n  ".join([section.title, *section.text, *rows, *more])


def _as_html(section: Section) -> str:
    table, more = _cut(section.table, WRITTEN_ROWS)
    rows = "".join(
        f"<tr>{''.join(_tag('td' if at else 'th', cell) for cell in row)}</tr>\n"
        for at, row in enumerate(table)
    )
    images = "".join(
        f'<img alt="{escape(chart.title)}" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(as_svg(chart)).decode()}">\n'
        for chart in section.charts
    )
    text, rest = ("".join(_tag("p", line) for line in each) for each in (section.text, more))
    listing = f"<section><table>{rows}</table>{rest}</section>" if rows else ""
    return f"{_tag('h2', section.title)}{text}\n<div>{listing}{images}</div>"


def _cut(table: Sequence[Sequence[str]], most: int) -> tuple[Sequence[Sequence[str]], list[str]]:
    rest = len(table) - 1 - most
    return table[: most + 1], [f"and {rest:,} more"] * (rest > 0)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
