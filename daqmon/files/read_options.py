"""The user's options for reading recordings. The command line's options and Python's keywords are made from these."""

from dataclasses import dataclass, field, fields
from typing import Any

# As in `daqmon_models.arrays`, which `daqmon --help` must not load.
DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS = 150, 500


@dataclass(frozen=True)
class Option:
    """How users give one field of `ReadOptions`. It is text, unless it has limits or choices."""

    flag: str
    metavar: str | None
    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()


def _option(flag: str, metavar: str | None, help_text: str, default: object = None, **allowed: Any) -> Any:
    return field(default=default, metadata={"option": Option(flag, metavar, help_text, **allowed)})


@dataclass(frozen=True)
class ReadOptions:
    """How to read a recording. Each option overrides what the file says."""

    channels: tuple[str, ...] = _option("--channel", "NAME", "An accelerometer, by name or number.", default=())
    rate_hz: float | None = _option("--rate", "HZ", "The sample rate.", limits=(1, 1e12))
    unit: str | None = _option("--unit", "UNIT", "g, m/s2, V or mV.")
    sensitivity_mv_per_g: float | None = _option("--sensitivity", "MV_PER_G", "For volts.", limits=(1e-3, 1e6))
    scale_g: float | None = _option("--scale", "G", "g for each count.", limits=(1e-12, 1e6))
    command: str | None = _option("--command", "NAME", "The channel that holds the opening command.")
    command_at_ms: float | None = _option("--command-at", "MS", "Or its time in the file.", limits=(0, 1e9))
    onset: bool = _option("--onset", None, "Or place it by the vibration's onset, which hides any delay.", False)
    decimal: str | None = _option("--decimal", None, "The decimal mark.", choices=("point", "comma"))
    date_order: str | None = _option("--date-order", None, "For a date like 3/4/26.", choices=("dmy", "mdy", "ymd"))
    window_ms: float | None = _option(
        "--window-ms",
        "MS",
        f"How much to keep after the command; {DEFAULT_WINDOW_MS} by default. A model's own window outranks it.",
        limits=(DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS),
    )
    needs_date: bool = False  # whether to refuse an ambiguous date, rather than go by when the file was saved

    @property
    def decimal_mark(self) -> str | None:
        return {"point": ".", "comma": ",", None: None}[self.decimal]


OPTIONS: dict[str, Option] = {one.name: one.metadata["option"] for one in fields(ReadOptions) if one.metadata}
