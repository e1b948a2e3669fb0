"""A file's channels, as it stores them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqmon.files.note import Note

Samples = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Track:
    name: str
    samples: Samples  # NaN where one is missing, and infinite where it is marked as over-range
    unit: str | None = None
    rate_hz: float | None = None
    start_s: float | None = None  # of the first sample, on the file's own time axis if it has one
    zero_time_s: float | None = None  # when that axis is zero, since 1970 in UTC
    ratio: float = 1.0  # from the stored values to the measured ones, as through a transformer
    lead_samples: float | None = None  # before time zero, where the file gives no rate to make `start_s` of them
    # Each of these is a clause for a message, which is shown only if the track is used and no option settles it.
    rate_doubt: str | None = None
    start_doubt: str | None = None
    flaw: str | None = None

    @property
    def peak(self) -> float | None:
        finite = np.isfinite(self.samples)
        if not finite.any():
            return None
        return float(max(self.samples.max(where=finite, initial=0), -self.samples.min(where=finite, initial=0)))


@dataclass(frozen=True)
class Recording:
    channels: list[Track]
    note: Note | None = None  # only daqmon's own exports have one

    @property
    def simulated(self) -> bool:
        return self.note is not None and self.note.simulated


def as_samples(values: NDArray[Any]) -> Samples:
    """In 32 bits where those hold them exactly, so that the largest file still fits in memory."""
    samples: Samples = np.asarray(values, np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    return samples


def without_padding(column: Samples) -> Samples:
    """Tables pad their shorter columns with empty cells."""
    if not column.size or not np.isnan(column[-1]):
        return column
    filled = ~np.isnan(column)
    return column[: len(column) - int(filled[::-1].argmax())] if filled.any() else column[:0]


def with_unique_names(tracks: Sequence[tuple[str, Track]]) -> list[Track]:
    """Each comes with a prefix for its group, which it gains if another has its name."""
    counts = Counter(track.name for _, track in tracks)
    return [track if counts[track.name] == 1 else replace(track, name=prefix + track.name) for prefix, track in tracks]
