"""A record's envelope and spectrum, as they are plotted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from daqmon_models.arrays import RATE_HZ, Floats, decibels
from daqmon_models.features.aligner import FRAME_MS, HOP_SAMPLES

SPECTRUM_HZ = np.linspace(200, 11_400, 321)  # up to the edge of the NI 9234's passband
_SMOOTHING_MS = 1.0
_ONSET_RANGE_DB = 30.0


@dataclass(frozen=True)
class Band:
    """A curve's mean over the healthy records, and its standard deviation."""

    mean_db: Floats
    spread_db: Floats

    @classmethod
    def of(cls, curves_db: Sequence[Floats]) -> Self:
        length = min(map(len, curves_db))
        rows = np.array([curve_db[:length] for curve_db in curves_db])
        return cls(rows.mean(axis=0), rows.std(axis=0, ddof=min(len(rows) - 1, 1)))


def envelope_db(vibration_g: Floats) -> Floats:
    """The smoothed mean square in dB re 1 g, with one value for each of the aligner's frames."""
    return decibels(gaussian_filter1d(vibration_g**2, _SMOOTHING_MS * RATE_HZ / 1e3)[::HOP_SAMPLES])


def onset_ms(curve_db: Floats) -> float:
    """The time at which an `envelope_db` first comes within 30 dB of its peak, and clear of its background."""
    clear_db = min(np.quantile(curve_db, 0.02) + 10, curve_db.max() - 3)
    return FRAME_MS * float(np.argmax(curve_db > max(curve_db.max() - _ONSET_RANGE_DB, clear_db)))


def spectrum_db(vibration_g: Floats) -> Floats:
    """The power in each band of `SPECTRUM_HZ`, in dB re 1 g."""
    size = vibration_g.size
    bins_a_band = (SPECTRUM_HZ[1] - SPECTRUM_HZ[0]) * size / RATE_HZ
    power = gaussian_filter1d(2 * np.abs(fft.rfft(vibration_g) / size) ** 2, bins_a_band / 2) * bins_a_band
    return decibels(np.interp(SPECTRUM_HZ, fft.rfftfreq(size, 1 / RATE_HZ), power))
