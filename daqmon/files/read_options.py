"""What the user says of files. It overrides what they say of themselves."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    channels: tuple[str, ...] = ()
    rate_hz: float | None = None
    unit: str | None = None
    sensitivity_mv_per_g: float | None = None
    scale_g: float | None = None
    command: str | None = None
    command_at_ms: float | None = None
    onset: bool = False
    decimal: str | None = None
    window_ms: float = 150.0  # how much to keep after the command
