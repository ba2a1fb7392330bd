"""Numbers and dates as people write them."""

import datetime as dt

import pytest

from streamvcl._features.cells import seconds
from streamvcl._features.notation import WORD, written


@pytest.mark.parametrize(
    ("text", "by_point", "by_comma", "unit"),
    [
        ("845", 845, 845, ""),
        ("1,421", 1421, 1.421, ""),
        ("0,421", None, 0.421, ""),
        ("1.212,46", None, 1212.46, ""),
        ("1\N{NO-BREAK SPACE}212,46 €", None, 1212.46, "€"),
        ("1'212.5", 1212.5, None, ""),
        ("12,34,567", 1234567, None, ""),
        ("($4.50)", -4.5, None, "$"),
        ("-R$ 4,50", None, -4.5, "r$"),
        ("4.5-", -4.5, None, ""),
        ("7.1%", 0.071, None, "%"),
        ("1,5E3", None, 1500, ""),
        ("12 kg", 12, 12, "kg"),
        ("\N{FULLWIDTH DIGIT ONE}\N{FULLWIDTH DIGIT TWO}", 12, 12, ""),
        ("$(4.50)", -4.5, None, "$"),
        ("$1.1 billion", 1.1, None, "$ billion"),
        ("2 days", 2, 2, "day"),
        ("kr 1,50", None, 1.5, "kr"),
        ("-1 days +23:00:00", -3600, -3600, "seconds"),
        ("1 days 00:00:05", 86405, 86405, "seconds"),
    ],
)
def test_numbers(text, by_point, by_comma, unit):
    _, values, found = written("", text)
    assert (values.get("."), values.get(","), found) == (by_point, by_comma, unit)


@pytest.mark.parametrize(
    "text",
    [
        "2025/3/24 21:05",
        "24-Mar-25 9:05 p.m.",
        "Monday, March 24th, 2025 21:05:00 UTC",
        "2025年3月24日 21:05",
        "24.3.2025, 21:05",
        "24Mar2025 21:05 CET",
        "March 24, 2025 at 9:05 PM",
    ],
)
def test_dates(text):
    assert {*written("", text).values.values()} == {seconds(dt.datetime(2025, 3, 24, 21, 5))}


def test_midnight_is_twelve_in_the_morning():
    assert [written("", f"12:30 {half}").values["dmy"] for half in ("am", "pm")] == [1800, 45_000]


@pytest.mark.parametrize(
    "text",
    [
        "10.0.0.1",
        "192.168.100.100",
        "55.55.0103",
        "3/4/25 called",
        "31/02/2025",
        "12A",
        "A17",
        "1,2,3",
        "(3",
        "25:00",
        ".",
        "9e1277",
    ],
)
def test_neither(text):
    assert written("", text) == WORD
