"""Format text, times and counts for display."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_DAY_S, _LAST_DAY_S = -62_135_596_800, 253_402_214_400  # of the years 1 and 9999


def printable(text: str) -> str:
    """Escape line breaks and terminal controls, so that a user's text cannot forge a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def utc(time_s: float, timespec: str = "milliseconds") -> str:
    """Format seconds since 1970 as ISO 8601 in UTC, clamped to the years 1 to 9999."""
    moment = _EPOCH + timedelta(seconds=min(max(time_s, _FIRST_DAY_S), _LAST_DAY_S))
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in `1 alarm` or `2 alarms`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    """Format a length of time in s, min, h or d, whichever suits it."""
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"
