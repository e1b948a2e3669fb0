"""Dates and times of day, as instruments write them."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

from daqmon.base.errors import DaqmonError

DAY_S = 86_400
HOUR_S = 3_600
LABVIEW_EPOCH_S = datetime(1904, 1, 1, tzinfo=UTC).timestamp()

_YEAR_S = 365.25 * DAY_S
_LATEST_S = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
# A clock that was never set counts from its maker's epoch: Excel's, NTP's, LabVIEW's or Unix's.
_EPOCHS_S = (datetime(1899, 12, 30, tzinfo=UTC).timestamp(), LABVIEW_EPOCH_S, 0.0)
_CENTURY_PIVOT = 70
_CLOCK = re.compile(
    r"(?:(?P<date>\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4})[ T_]+)?"
    r"(?P<minus>-)?(?:(?P<h>\d\d?):)?(?P<m>\d\d?):(?P<s>\d\d(?:[.,]\d+)?)"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|[-+]\d\d:?\d\d)?"
    r"(?: +\d{1,4}[-/.]\d\d?[-/.]\d{1,4})?",  # LabVIEW puts the date last
    re.I,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")


def clock_s(text: str) -> float | None:
    """Seconds since midnight in `10:11:12.5`, `3/4/2026 1:11:12,5 PM` or `11:12.5`."""
    minute, _, seconds = text.rpartition(":")
    if "." not in seconds or not seconds.replace(".", "", 1).isdecimal():
        return _clock_s(text)
    minute_s = _minute_s(minute)
    return None if minute_s is None else minute_s + math.copysign(float(seconds), minute_s)


@lru_cache(maxsize=1)
def _minute_s(minute: str) -> float | None:
    """A million rows of a table may share it."""
    return _clock_s(f"{minute}:00")


def _clock_s(text: str) -> float | None:
    found = _CLOCK.fullmatch(text)
    if not found:
        return None
    _, minus, hours, minutes, seconds, half, _ = found.groups()
    hour = int(hours or 0)
    if half:
        hour = hour % 12 + (12 if half.upper() == "PM" else 0)
    total_s = hour * HOUR_S + int(minutes) * 60 + float(seconds.replace(",", "."))
    return -total_s if minus else total_s


def dated_s(text: str) -> float | None:
    """Since 1970, if the year comes first: `3/4/2026` may be either of two days. With no zone, it is local time."""
    found = _CLOCK.fullmatch(text.strip())
    date = _YEAR_FIRST.fullmatch(found["date"] or "") if found else None
    if not found or not date:
        return None
    zone = datetime.strptime(found["zone"].upper(), "%z").utcoffset() if found["zone"] else None
    year, month, day = map(int, date.groups())
    return moment_s(year, month, day, clock_s(found[0]) or 0.0, zone)


def moment_s(year: int, month: int, day: int, since_midnight_s: float, zone: timedelta | None = None) -> float:
    """Since 1970. With no `zone`, which is the offset from UTC, it is local time."""
    try:
        midnight = datetime(year, month, day, tzinfo=None if zone is None else timezone(zone))
        return (midnight + timedelta(seconds=since_midnight_s)).timestamp()
    except (ValueError, OverflowError, OSError) as error:
        raise DaqmonError(f"its time is absurd: there is no date {year:04}-{month:02}-{day:02}") from error


def full_year(year: str) -> int:
    if len(year) > 2:
        return int(year)
    return int(year) + (1900 if int(year) >= _CENTURY_PIVOT else 2000)


def is_unset(time_s: float) -> bool:
    return any(-DAY_S <= time_s - epoch_s < _YEAR_S for epoch_s in _EPOCHS_S)


def refuse_if_absurd(time_s: float) -> None:
    if not -DAY_S <= time_s < _LATEST_S:
        year = 1970 + time_s // _YEAR_S
        raise DaqmonError(f"its time is absurd: about the year {year:.6g}, which is outside 1970 to 2099")
