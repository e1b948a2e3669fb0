"""A file's channels as it stores them, and what its names and time axes mean."""

import re
from dataclasses import dataclass

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon_models.arrays import Floats

MOST_BYTES = 256_000_000
MOST_TEXT_BYTES = 64_000_000
MOST_VALUES = 64_000_000
MOST_CHANNELS = 1_024

SIMULATED_MARK = "daqmon simulated data"
COIL_NAME = "coil"
COMMAND_NAMES = ("command", "cmd", "trigger")

_STANDARD_GRAVITY = 9.80665
G_PER_UNIT = {"g": 1.0, "gs": 1.0, "g's": 1.0, "mg": 1e-3} | dict.fromkeys(
    ("m/s^2", "m/s2", "m/s²", "m/s/s", "ms-2", "ms^-2", "m/s**2", "mps2"), 1 / _STANDARD_GRAVITY
)
VOLTS_PER_UNIT = {"v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3}
SECONDS_PER_UNIT = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0) | {
    "ms": 1e-3,
    "msec": 1e-3,
    "us": 1e-6,
    "μs": 1e-6,
    "ns": 1e-9,
}
AMPERES_PER_UNIT = dict.fromkeys(("a", "amp", "amps", "ampere", "amperes"), 1.0) | {"ma": 1e-3}
KNOWN_UNITS = G_PER_UNIT | VOLTS_PER_UNIT | SECONDS_PER_UNIT

TIME_NAME = re.compile(
    r"t|x|x[-_ ]?(axis|value)|time\*?|timestamp|(relative|elapsed)[ _]time|seconds?|zeit|temps|tiempo", re.I
)
RATE_NAME = re.compile(r"fs|sr|rate|sampl(e|ing)[ _]?(rate|freq(uency)?)", re.I)
STEP_NAME = re.compile(r"dt|delta[ _]?[tx]|sampl(e|ing)[ _]?(interval|period)|x?[ _]?increment", re.I)


@dataclass(frozen=True)
class Track:
    name: str
    samples: Floats
    unit: str | None = None
    rate_hz: float | None = None
    start_s: float = 0.0  # of the first sample; a negative start puts the command at zero

    @property
    def peak(self) -> float | None:
        finite = self.samples[np.isfinite(self.samples)]
        return float(np.abs(finite).max()) if finite.size else None


@dataclass(frozen=True)
class Recording:
    channels: list[Track]
    simulated: bool = False
    time_s: float | None = None  # of the command, where the file says


def unit_key(unit: str | None) -> str:
    return re.sub(r"[\s()\[\]]", "", unit or "").casefold()


def split_unit(heading: str) -> tuple[str, str | None]:
    """`accel (g)`, `accel [g]`, `accel_g` and `accel/g` are all `accel` in `g`."""
    heading = " ".join(heading[:200].split())
    if bracketed := re.fullmatch(r"(.*?) ?[(\[]([^()\[\]]+)[)\]]", heading):
        return bracketed[1], bracketed[2]
    for mark in re.finditer(r"[_/ ]", heading):
        if unit_key(heading[mark.end() :]) in KNOWN_UNITS or _is_current(heading, mark.start()):
            return heading[: mark.start()].rstrip(" ,"), heading[mark.end() :].strip()
    return heading, None


def _is_current(heading: str, split_at: int) -> bool:
    """`coil_a` is in amperes, but `pole_a` is a name."""
    return heading[:split_at].lower() == COIL_NAME and unit_key(heading[split_at + 1 :]) in AMPERES_PER_UNIT


def without_padding(column: Floats) -> Floats:
    """Tables pad their shorter columns with empty cells."""
    filled = np.flatnonzero(~np.isnan(column))
    return column[: filled[-1] + 1 if filled.size else 0]


def rate_of(times_s: Floats) -> float | None:
    """By a straight line through all the times, since each is rounded when it is printed."""
    if len(times_s) < 2:
        return None
    if not np.isfinite(times_s).all():
        raise DaqmonError(f"the time of sample {np.isfinite(times_s).argmin() + 1} is missing")
    index = np.arange(len(times_s)) - (len(times_s) - 1) / 2
    centered_s, steps_s = times_s - times_s.mean(), np.diff(times_s)
    step_s = float(index @ centered_s / (index @ index))
    resolution_s = max(step_s, float(np.quantile(steps_s, 0.98, method="lower")))
    # A spreadsheet's scientific format keeps three digits, so its later times are the coarser.
    three_digits = all(float(f"{time_s:.2e}") == time_s for time_s in times_s[-100:])
    slack_s = 0.75 * resolution_s + three_digits * 0.005 * np.abs(times_s)
    if step_s <= 0 or (np.abs(centered_s - step_s * index) > slack_s).any():
        where = int(np.abs(steps_s - step_s).argmax()) + 2
        raise DaqmonError(f"the times do not rise evenly, worst at sample {where}: rows are missing or out of order")
    return float(f"{1 / step_s:.5g}")


def refuse_if_too_many(values: int, channels: int = 1) -> None:
    if values > MOST_VALUES or channels > MOST_CHANNELS:
        raise DaqmonError(
            f"holds more than the limit of {MOST_VALUES:,} values or {MOST_CHANNELS:,} channels; cut it down"
        )
