"""How large a recording may be. Sizes are checked before anything is expanded."""

from daqmon.base.errors import DaqmonError

MOST_BYTES = 256_000_000
MOST_TEXT_BYTES = 64_000_000
MOST_VALUES = 64_000_000
MOST_CHANNELS = 1_024
MOST_LINE_CHARACTERS = 65_000


def refuse_if_too_many(values: int, channels: int = 1) -> None:
    if channels > MOST_CHANNELS:
        raise DaqmonError(f"holds more than the limit of {MOST_CHANNELS:,} channels; cut it down")
    if values > MOST_VALUES:
        raise DaqmonError(f"holds more than the limit of {MOST_VALUES:,} values; cut it down")


def refuse_if_too_large(size: int, limit: int = MOST_BYTES) -> None:
    if size > limit:
        raise DaqmonError(f"larger than the limit of {limit // 10**6} MB; cut it down")


def refuse_if_it_expands(size: int, limit: int = MOST_BYTES) -> None:
    if size > limit:
        raise DaqmonError(f"it expands to more than the limit of {limit // 10**6} MB; cut it down")


def refuse_long_lines(text: str) -> None:
    """`text` has only line feeds for line ends."""
    start = 0
    while start + MOST_LINE_CHARACTERS < len(text):
        end = text.rfind("\n", start, start + MOST_LINE_CHARACTERS + 1)
        if end < 0:
            number = text.count("\n", 0, start) + 1
            raise DaqmonError(f"line {number} is longer than the limit of {MOST_LINE_CHARACTERS:,} characters")
        start = end + 1
