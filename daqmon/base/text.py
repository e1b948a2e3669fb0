"""Text on its way out to people."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_DAY_S, _LAST_DAY_S = -62_135_596_800, 253_402_214_400  # of the years 1 and 9999


def printable(text: str) -> str:
    """With line breaks and terminal controls spelt out, so that nobody's text can forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def utc(time_s: float, timespec: str = "milliseconds") -> str:
    """A time before or after all calendars reads as the calendar's first or last day."""
    moment = _EPOCH + timedelta(seconds=min(max(time_s, _FIRST_DAY_S), _LAST_DAY_S))
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"
