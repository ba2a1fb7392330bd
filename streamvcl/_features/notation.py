"""Numbers and dates as people write them. One text may have several readings, one for each style.

A number's style is its decimal mark, and a date's is the order of its day, month and year.
"""

import datetime as dt
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from streamvcl._features import cells
from streamvcl._shared.rows import Kind

STYLES = {Kind.NUMBER: (".", ","), Kind.TIME: ("dmy", "mdy", "ymd")}

CURRENCY = r"[a-z]{0,2}[$¢-¥₠-⃀]|(?:usd|eur|gbp|chf|sek|nok|dkk|pln|inr|jpy|cad|aud|kr|rs)\.?"
AMOUNT = re.compile(
    rf"(?P<sign>[(+-]?)(?P<before>(?:{CURRENCY}) ?)?(?P<inner>[(-]?)"
    r"(?P<digits>[\d.,](?:[\d.,'\u2019 ]*\d)?)(?P<power>e[+-]?\d+)?"
    r"(?P<after> ?[%$¢-¥₠-⃀°円元][a-z]?| [^\W\d][\w/]{0,7}|[a-z]{2,3})?(?P<end>[)-]?)"
)
IP_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.|$)){4}")
DIGITS = {  # in groups of three, or of two and then three as in India
    point: re.compile(
        rf"([1-9]\d{{0,2}}(?:[{other}'\u2019 ]\d{{2,3}})*[{other}'\u2019 ]\d{{3}}|\d*)"
        rf"(?:[{point}](\d+))?"
    )
    for point, other in (".,", ",.")
}
DURATION = re.compile(r"(-?\d+) days?,? \+?(\d+:[\d:.]+)|-?p(\d+d)?t[\d.hms]+|p\d+d")
DURATIONS = TypeAdapter(dt.timedelta)
SECONDS, CLOCK_ALONE = "seconds", "clock"  # the units of a duration, and of a time with no date

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
CLOCK = re.compile(
    r"(?:^|[ t,]| at )(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|[a-z]{1,3}[dsmt]t|[cew]et)?(?:[+-]\d\d:?(?:\d\d)?)?$"
)
WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
SPACERS = re.compile(r"[-/., 年月日]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)")
# To fail at every pattern is slow, and ids would.
DATE_PARTS = re.compile(r"((\d+|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)( |$))+")
DATES = {
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
    "ymd": ["%y %m %d"],
}
EVIDENT_DATES = [
    "%Y %m %d",
    *(
        each.replace("%b", month)
        for each in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
        for month in ("%b", "%B")
    ),
]


class Written(NamedTuple):
    kind: Kind  # CATEGORY, if it is neither a number nor a time
    values: dict[str, float]  # by each style in which it can be read
    unit: str = ""

    @classmethod
    def evident(cls, kind: Kind, value: float, unit: str = "") -> "Written":
        return cls(kind, dict.fromkeys(STYLES[kind], value), unit)


WORD = Written(Kind.CATEGORY, {})


def written(name: Any, cell: Any) -> Written:
    """Of a cell that is not missing."""
    if (text := cells.as_text(cell)) is not None:
        return _of_text(text)
    if (number := cells.plain_number(name, cell)) is None:
        return Written.evident(
            Kind.TIME, cells.seconds(cell), CLOCK_ALONE * isinstance(cell, dt.time)
        )
    return (
        Written(Kind.NUMBER, {".": number}) if number % 1 else Written.evident(Kind.NUMBER, number)
    )


def order_of(pattern: str) -> str:
    """The style of a `strptime` pattern."""
    order = "".join(re.findall("%([dmy])", pattern.replace("%Y", "%y")))
    return order if order in STYLES[Kind.TIME] else ""


@lru_cache(4096)
def _of_text(given: str) -> Written:
    if cells.POWER.search(given):
        return WORD
    text = cells.folded(given)
    if text in cells.BOOLS:
        return Written.evident(Kind.NUMBER, cells.BOOLS[text])
    if text.lstrip("+-") in ("inf", "infinity"):
        return Written.evident(Kind.NUMBER, float(text))
    with suppress(ValueError):
        if ISO_DATE.match(text):
            return Written.evident(
                Kind.TIME, cells.seconds(dt.datetime.fromisoformat(text.upper()))
            )
        if found := DURATION.fullmatch(text):
            rest = DURATIONS.validate_python(found[2].zfill(8) if found[2] else text.upper())
            return Written.evident(
                Kind.NUMBER, 86_400 * int(found[1] or 0) + rest.total_seconds(), SECONDS
            )
    return _amount(text) or _time(text) or WORD


def _amount(text: str) -> Written | None:
    if not (found := AMOUNT.fullmatch(text)) or IP_ADDRESS.fullmatch(text):
        return None
    if text.count("(") != text.count(")"):
        return None
    unit = " ".join(f"{found['before'] or ''} {found['after'] or ''}".split())
    unit = unit.removesuffix("s") if len(unit) > len("lbs") else unit  # 1 day, 2 days
    sign = "-" * bool(found["sign"] in ("-", "(") or found["inner"] or found["end"])
    power = found["power"] or "e-2" * (unit == "%")
    values = {}
    for point, digits in DIGITS.items():
        if parts := digits.fullmatch(found["digits"]):
            whole = re.sub(r"\D", "", parts[1])
            if abs(value := float(f"{sign}{whole}.{parts[2] or 0}{power}")) <= cells.LARGEST:
                values[point] = value
    return Written(Kind.NUMBER, values, unit) if values else None


def _time(text: str) -> Written | None:
    seconds = 0
    if clock := CLOCK.search(text):
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
        if clock[4]:
            hour = hour % 12 + 12 * (clock[4] == "p")
        if hour > 23 or max(minute, second) > 59:
            return None
        text, seconds = text[: clock.start()], 3600 * hour + 60 * minute + second
        if not text:
            return Written.evident(Kind.TIME, float(seconds), CLOCK_ALONE)
    parts = SPACERS.sub(" ", WEEKDAY_OR_ORDINAL.sub("", text)).split()
    days = _days(" ".join(parts).replace("sept ", "sep ")) if len(parts) == 3 else {}
    return Written(Kind.TIME, {s: day + seconds for s, day in days.items()}) if days else None


@lru_cache(4096)
def _days(text: str) -> dict[str, float]:
    days: dict[str, float] = {}
    for style, patterns in DATES.items() if DATE_PARTS.fullmatch(text) else ():
        for pattern in [*patterns, *EVIDENT_DATES]:
            with suppress(ValueError):
                days[style] = cells.seconds(dt.datetime.strptime(text, pattern))
                break
    return days
