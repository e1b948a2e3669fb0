"""A file's channels as it stores them, their units as it spells them, and the limits on their size."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqmon.base.errors import DaqmonError
from daqmon.files.export_note import ExportNote

MOST_BYTES = 256_000_000
MOST_TEXT_BYTES = 64_000_000
MOST_VALUES = 64_000_000
MOST_CHANNELS = 1_024

Samples = NDArray[np.floating[Any]]

COIL_NAME = "coil"

_STANDARD_GRAVITY = 9.80665
G_PER_UNIT = {"g": 1.0, "gs": 1.0, "g's": 1.0, "gravities": 1.0, "mg": 1e-3} | dict.fromkeys(
    ("m/s^2", "m/s2", "m/s/s", "ms-2", "ms^-2", "m/s**2", "mps2", "m/sec^2", "m/sec2"),
    1 / _STANDARD_GRAVITY,
)
VOLTS_PER_UNIT = {"v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3}
AMPERES_PER_UNIT = dict.fromkeys(("a", "amp", "amps", "ampere", "amperes"), 1.0) | {"ma": 1e-3}
SECONDS_PER_UNIT = (
    dict.fromkeys(("s", "sec", "secs", "second", "seconds", "秒"), 1.0)
    | dict.fromkeys(("ms", "msec", "millisecond", "milliseconds", "мс", "毫秒"), 1e-3)
    | dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds", "мкс"), 1e-6)
    | {"ns": 1e-9}
)
HERTZ_PER_UNIT = {
    prefix + unit: factor
    for prefix, factor in {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}.items()
    for unit in ("hz", "s/s", "sa/s", "sps", "samples/s")
}
DECIBELS = ("db", "dba", "dbfs", "dbg", "dbm", "dbu", "dbv")
# Without amperes, since a lone `A` is more often a pole's name.
KNOWN_UNITS = (*G_PER_UNIT, *VOLTS_PER_UNIT, *SECONDS_PER_UNIT, *DECIBELS)
SIGNAL_UNITS = G_PER_UNIT | VOLTS_PER_UNIT | AMPERES_PER_UNIT

_GRAVITY_DB = 20 * math.log10(_STANDARD_GRAVITY)
_HINT_WITHIN_DB = 4.0  # which allows for a sensor that was mounted afresh
_LONGEST_HEADING = 200
_FULL_WIDTH_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d\u3010\u3011", "()[][]")


@lru_cache(maxsize=1_000)
def unit_key(unit: str | None) -> str:
    """Normalise a unit for look-up, so that `m/s²` and `[M/S2]` are the same."""
    return re.sub(r"[\s()\[\]]", "", unicodedata.normalize("NFKC", unit or "")).casefold()


def split_unit(heading: str) -> tuple[str, str | None]:
    """Split a heading into its name and unit.

    `accel (g)`, `accel [g]`, `accel_g`, `accel - g`, `accel/g` and `accel in g` are all `accel` in `g`.
    """
    heading = " ".join(heading[:_LONGEST_HEADING].translate(_FULL_WIDTH_BRACKETS).split())
    bracketed = re.fullmatch(r"(.*?) ?[(\[]([^()\[\]]+)[)\]]", heading)
    if bracketed and not bracketed[2].isdecimal():  # LabVIEW numbers its channels as `Y[0]`
        return bracketed[1], bracketed[2].removeprefix("in ")
    for mark in re.finditer(r"[_/ ]", heading):
        name = re.sub(r"(?i)(^| )in$", "", heading[: mark.start()].rstrip(" ,-"))
        unit = heading[mark.end() :].strip(" <>{}")
        if unit_key(unit) in KNOWN_UNITS or (name.lower() == COIL_NAME and unit_key(unit) in AMPERES_PER_UNIT):
            return name, unit
    return heading, None


def unit_hint(level_db: float | None) -> str | None:
    """A warning of mixed units, if a change in level is about the factor between m/s² and g; else None."""
    if level_db is None or abs(abs(level_db) - _GRAVITY_DB) > _HINT_WITHIN_DB:
        return None
    if level_db > 0:
        return "its level is about 9.81 times the baseline's, so it may be in m/s² and read as g; see --unit"
    return "the baseline's level is about 9.81 times its own, so the baseline may be in m/s² and read as g; see --unit"


@dataclass(frozen=True, eq=False)
class Track:
    """One series of samples in a file."""

    name: str
    samples: Samples  # NaN where one is missing, and infinite where it is marked as over-range
    unit: str | None = None
    rate_hz: float | None = None
    start_s: float | None = None  # of the first sample, on the file's own time axis if it has one
    zero_time_s: float | None = None  # when that axis is zero, since 1970 in UTC
    ratio: float = 1.0  # from the stored values to the measured ones, as through a transformer
    lead_samples: float | None = None  # before time zero, where the file gives no rate to make `start_s` of them
    part_starts: tuple[int, ...] = ()  # the first sample of each later block or segment that was joined on
    is_later_part: bool = False  # whether it holds more of an earlier track's channel, and could not be joined on
    # Each of these is a clause for a message, which is shown only if the track is used and no option settles it.
    rate_problem: str = "it does not state its sample rate"
    start_problem: str | None = None
    scale_problem: str | None = None
    defect: str | None = None  # no option settles this one

    @property
    def peak(self) -> float | None:
        finite = np.isfinite(self.samples)
        if not finite.any():
            return None
        return float(max(self.samples.max(where=finite, initial=0), -self.samples.min(where=finite, initial=0)))


@dataclass(frozen=True)
class Recording:
    """What one file holds."""

    channels: list[Track]
    dialect: str  # its format, or the instrument whose header it has
    note: ExportNote | None = None  # only daqmon's own exports have one
    stamp: str | None = None  # the date and time in its header, as text, since the date may be ambiguous
    gap: str | None = None  # a message, if its channels were cut short at a gap

    @property
    def simulated(self) -> bool:
        return self.note is not None and self.note.simulated


def as_samples(values: NDArray[Any]) -> Samples:
    """The values as floats: in 32 bits where those hold them exactly, so that the largest file fits in memory."""
    samples: Samples = np.asarray(values, np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    return samples


def with_unique_names(tracks: Sequence[tuple[str, Track]]) -> list[Track]:
    """The tracks of (group prefix, track) pairs, with the prefix added to any name that several share."""
    counts = Counter(track.name for _, track in tracks)
    return [track if counts[track.name] == 1 else replace(track, name=prefix + track.name) for prefix, track in tracks]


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
