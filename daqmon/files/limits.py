"""How large a recording may be. Sizes are checked before anything is expanded."""

from daqmon.base.errors import DaqmonError

MOST_BYTES = 256_000_000
MOST_TEXT_BYTES = 64_000_000
MOST_VALUES = 64_000_000
MOST_CHANNELS = 1_024


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise DaqmonError(f"holds more than the limit of {limit:,} {what}; cut it down")


def check_shape(values: int, channels: int = 1) -> None:
    check_count(channels, MOST_CHANNELS, "channels")
    check_count(values, MOST_VALUES, "values")


def check_bytes(size: int, limit: int = MOST_BYTES, *, expanded: bool = False) -> None:
    if size > limit:
        verb = "it expands to more" if expanded else "larger"
        raise DaqmonError(f"{verb} than the limit of {limit // 10**6} MB; cut it down")
