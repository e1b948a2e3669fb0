"""Parse dates and times of day, as instruments write them."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import chain

from daqmon.base.text import DAY_S, HOUR_S

YEAR_S = 365.25 * DAY_S
LABVIEW_EPOCH_S = datetime(1904, 1, 1, tzinfo=UTC).timestamp()
LATEST_S = datetime(2100, 1, 1, tzinfo=UTC).timestamp()

# A clock that was never set counts from its maker's epoch: Excel's, NTP's, LabVIEW's or Unix's.
_EPOCHS_S = (datetime(1899, 12, 30, tzinfo=UTC).timestamp(), LABVIEW_EPOCH_S, 0.0)
_DATE = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}"
_TIME_OF_DAY = (
    r"(?:(?P<h>\d\d?):)?(?P<m>\d\d?):(?P<s>\d\d(?:[.,]\d+)?)(?:\.\d{3})*"  # WaveForms groups a fraction's digits
    r" ?(?P<half>[AP]M)? ?(?P<zone>(?:Z|UTC|GMT)(?![-+])|(?:UTC|GMT)?[-+][01]\d:?[0-5]\d)?"
)
_CLOCK_CELL = re.compile(rf"(?:{_DATE}[ T_]+)?(?P<minus>-)?{_TIME_OF_DAY}(?: +{_DATE})?", re.I)
_CLOCK_IN_TEXT = re.compile(rf"(?:T ?)?{_TIME_OF_DAY}", re.I)
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.I)
_PLAIN_DATE_FORMS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_FORMS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}


def clock_s(cell: str) -> float | None:
    """Seconds since midnight in `10:11:12.5`, `3/4/2026 1:11:12,5 PM` or `11:12.5`."""
    minute, _, seconds = cell.rpartition(":")
    if "." not in seconds or not seconds.replace(".", "", 1).isdecimal():
        return _parsed_clock_s(cell)
    minute_s = _parsed_clock_s(f"{minute}:00")  # cached, since a million rows may share their minute
    return None if minute_s is None else minute_s + math.copysign(float(seconds), minute_s)


@lru_cache(maxsize=1)
def _parsed_clock_s(cell: str) -> float | None:
    found = _CLOCK_CELL.fullmatch(cell)
    return math.copysign(_seconds(found), -1 if found["minus"] else 1) if found else None


def _seconds(clock: re.Match[str]) -> float:
    hour = int(clock["h"] or 0)
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
    return hour * HOUR_S + int(clock["m"]) * 60 + float(clock["s"].replace(",", "."))


def split_stamp(text: str) -> tuple[str, str]:
    """The date and the time of day in a text, as they are written. Either may be empty."""
    clock = re.search(_TIME_OF_DAY, text, re.I)
    return _WEEKDAY.sub("", _CLOCK_IN_TEXT.sub(" ", text)).strip(), clock[0] if clock else ""


def possible_days(text: str, order: str | None = None) -> set[date]:
    """The days that the date in `text` may mean. `3/4/2026` means two, unless `order` is `dmy`, `mdy` or `ymd`."""
    if not order and re.search(r"\d\.\d\d?\.\d{4}", text):  # dots go with the day first
        order = "dmy"
    words = re.findall(r"[0-9]+|[A-Za-z]+", split_stamp(text)[0])
    return set(_parsed_days(" ".join(words), order))


@lru_cache(maxsize=100)  # trying every form takes longer than reading a short file
def _parsed_days(words: str, order: str | None) -> list[date]:
    days = []
    for form in chain(_PLAIN_DATE_FORMS, *([_FORMS_BY_ORDER[order]] if order else _FORMS_BY_ORDER.values())):
        with suppress(ValueError):
            days.append(datetime.strptime(words, form).date())  # noqa: DTZ007
    return days


def timestamp_s(text: str, order: str | None = None) -> float | None:
    """Parse a date and time to seconds since 1970; None if it is ambiguous. With no zone, it is local time."""
    days, clock = possible_days(text, order), re.search(_TIME_OF_DAY, text, re.I)
    if len(days) != 1 or not clock or min(days).year == date.min.year:
        return None
    offset = re.sub("UTC|GMT", "", (clock["zone"] or "").upper()) or "Z"
    zone = datetime.strptime(offset, "%z").tzinfo if clock["zone"] else None
    return since_1970_s(days.pop(), _seconds(clock) * (1 if clock["h"] else 60), zone)


def since_1970_s(day: date, since_midnight_s: float, zone: tzinfo | None = None) -> float:
    """Convert a day and a time of day to seconds since 1970. With no `zone`, the time is local."""
    return (datetime.combine(day, time(), zone) + timedelta(seconds=since_midnight_s)).timestamp()


def is_unset(time_s: float) -> bool:
    """Whether a time comes from a clock that was never set."""
    return any(-DAY_S <= time_s - epoch_s < YEAR_S for epoch_s in _EPOCHS_S)
