"""The user's options for reading recordings."""

from dataclasses import dataclass

# As in `daqmon_models.arrays`, which `daqmon --help` must not load.
DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS = 150.0, 500.0
DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ",", None: None}
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a recording. Each option overrides what the file says."""

    channels: tuple[str, ...] = ()
    rate_hz: float | None = None
    unit: str | None = None
    sensitivity_mv_per_g: float | None = None
    scale_g: float | None = None
    command: str | None = None
    command_at_ms: float | None = None
    onset: bool = False
    decimal: str | None = None
    window_ms: float = DEFAULT_WINDOW_MS  # how much to keep after the command
    date_order: str | None = None  # one of `DATE_ORDERS`
    needs_date: bool = False  # whether to refuse an ambiguous date, rather than go by when the file was saved
