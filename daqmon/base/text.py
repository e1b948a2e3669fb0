"""Decode a file's bytes, and format text, times and counts for display."""

from datetime import UTC, datetime, timedelta

from daqmon.base.errors import DaqmonError

HOUR_S, DAY_S = 3_600, 86_400

# What Linux, Notepad, Excel, LabVIEW and fault recorders write. GB 2312 is GBK's everyday Chinese;
# the rest of GBK would also fit Western text, such as `µs`.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251", "gb2312"]
# Only the head is examined: an instrument's text is there, and the numbers below say nothing of the encoding.
_HEAD_BYTES = 256


def decode(data: bytes) -> str:
    """Decode text in whichever supported encoding fits it. Raises `DaqmonError` if none does."""
    import charset_normalizer  # here, since most commands read no text file

    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=_HEAD_BYTES, threshold=1.0, cp_isolation=_ENCODINGS
    ).best()
    if match is None:
        raise DaqmonError("not a text file; save it as UTF-8")
    return str(match)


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
    for unit, size in (("d", DAY_S), ("h", HOUR_S), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"
