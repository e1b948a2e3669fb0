"""The user's options for reading recordings. The command line's options and Python's keywords are made from these."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from daqmon.base.options import Number, any_case, option

if TYPE_CHECKING:
    from daqmon.files.conditions import ConditionsTable

KIND = any_case("opening", "closing")
# As in `daqmon_models.arrays`, which `daqmon --help` must not load.
DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS = 150, 500


def _conditions_table(path: str | Path) -> "ConditionsTable":
    from daqmon.files.conditions import read_conditions

    return read_conditions(Path(path))


@dataclass(frozen=True)
class ReadOptions:
    """How to read a recording. Each option but `kind` overrides what the file says."""

    kind: str | None = option("--kind", None, "What the recordings are, where they do not say.", type=KIND)
    conditions: "ConditionsTable | None" = option(
        "--conditions", "FILE", "A table of file, temperature_c and idle_h.", type=_conditions_table
    )
    channels: tuple[str, ...] = option("--channel", "NAME", "An accelerometer, by name or number.", (), multiple=True)
    rate_hz: float | None = option("--rate", "HZ", "The sample rate.", type=Number(1, 1e12))
    unit: str | None = option("--unit", "UNIT", "g, m/s2, V or mV.")
    sensitivity_mv_per_g: float | None = option("--sensitivity", "MV_PER_G", "For volts.", type=Number(1e-3, 1e6))
    scale_g: float | None = option("--scale", "G", "g for each count.", type=Number(1e-12, 1e6))
    command: str | None = option("--command", "NAME", "The channel that holds the opening command.")
    command_at_ms: float | None = option("--command-at", "MS", "Or its time in the file.", type=Number(0, 1e9))
    onset: bool = option(
        "--onset", None, "Or place it by the vibration's onset, which hides any delay.", False, is_flag=True
    )
    decimal: str | None = option("--decimal", None, "The decimal mark.", type=any_case("point", "comma"))
    date_order: str | None = option("--date-order", None, "For a date like 3/4/26.", type=any_case("dmy", "mdy", "ymd"))
    window_ms: float | None = option(
        "--window-ms",
        "MS",
        f"How much to keep after the command; {DEFAULT_WINDOW_MS} by default. A model's own window outranks it.",
        type=Number(DEFAULT_WINDOW_MS, LONGEST_WINDOW_MS),
    )
    needs_date: bool = False  # whether to refuse an ambiguous date, rather than go by when the file was saved

    def __post_init__(self) -> None:
        if self.onset and self.command_at_ms is not None:
            raise click.UsageError("give --onset or --command-at, not both")

    @property
    def decimal_mark(self) -> str | None:
        return {"point": ".", "comma": ",", None: None}[self.decimal]
