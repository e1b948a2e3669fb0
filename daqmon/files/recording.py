"""A file's channels as it stores them, and the limits on their size, which are checked before anything is expanded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
