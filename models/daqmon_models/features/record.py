"""A waveform made ready for analysis, without spikes and hum, and its envelope and spectrum as they are plotted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, decibels, smoothed
from daqmon_models.diagnosis import Coil
from daqmon_models.features.aligner import FRAME_MS, HOP_SAMPLES
from daqmon_models.signal.cleaning import Background, without_hum, without_spikes
from daqmon_models.signal.coil import CoilCurrent
from daqmon_models.waveform import Conditions, Waveform

SPECTRUM_HZ = np.linspace(200, 11_400, 321)  # up to the edge of the NI 9234's passband
_SMOOTHING_MS = 1.0
_ONSET_RANGE_DB = 30.0
_COMMAND_SPIKE_SAMPLES = 8  # the command's own spike may peak this long before it
_LEAST_COIL_A = 0.05  # any less is the probe's own noise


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
    return decibels(smoothed(vibration_g**2, _SMOOTHING_MS * RATE_HZ / 1e3)[::HOP_SAMPLES])


def onset_ms(curve_db: Floats) -> float:
    """The time at which an `envelope_db` first comes within 30 dB of its peak, and clear of its background."""
    clear_db = min(np.quantile(curve_db, 0.02) + 10, curve_db.max() - 3)
    return FRAME_MS * float(np.argmax(curve_db > max(curve_db.max() - _ONSET_RANGE_DB, clear_db)))


def spectrum_db(vibration_g: Floats) -> Floats:
    """The power in each band of `SPECTRUM_HZ`, in dB re 1 g."""
    size = vibration_g.size
    bins_a_band = (SPECTRUM_HZ[1] - SPECTRUM_HZ[0]) * size / RATE_HZ
    power = smoothed(2 * np.abs(fft.rfft(vibration_g) / size) ** 2, bins_a_band / 2) * bins_a_band
    return decibels(np.interp(SPECTRUM_HZ, fft.rfftfreq(size, 1 / RATE_HZ), power))


@dataclass(frozen=True)
class CleanedRecord:
    """One sensor's cleaned vibration in one operation, at 25.6 kS/s."""

    vibration_g: Floats  # from the command on; with no command, from the first sample that was captured
    spikes_ms: list[float]
    background: Background
    timed: bool  # whether it starts at a command
    conditions: Conditions
    current: CoilCurrent | None  # None if no probe is fitted, or it saw no current
    has_probe: bool
    lead_ms: float  # how long before the trigger `vibration_g` begins. It is 0 for a timed record

    @property
    def length_ms(self) -> float:
        return 1e3 * self.vibration_g.size / RATE_HZ

    @property
    def coil(self) -> Coil | None:
        return self.current.figures if self.current else None

    @property
    def coil_rise_ms(self) -> float | None:
        return self.current.rise_ms if self.current else None

    @classmethod
    def of(cls, waveform: Waveform) -> Self:
        """Clean a waveform, and measure its background noise and coil current."""
        before = np.empty(0)
        if waveform.before_g is not None and np.isfinite(waveform.before_g).all():
            before = np.asarray(waveform.before_g[-RECORD_SAMPLES:], dtype=np.float64)
        whole, spikes = without_spikes(np.concatenate([before, waveform.window]))
        whole = without_hum(whole)
        # A vibration trigger may be passed by any impact, so the stroke's start can lie before it.
        start = before.size if waveform.timed else 0
        return cls(
            vibration_g=whole[start:],
            spikes_ms=[max(1e3 * (at - start) / RATE_HZ, 0.0) for at in spikes if at > start - _COMMAND_SPIKE_SAMPLES],
            background=Background.of(whole[:start], whole[start:]),
            timed=waveform.timed,
            conditions=waveform.conditions,
            current=_coil_current(waveform),
            has_probe=waveform.coil_a is not None and waveform.timed,
            lead_ms=1e3 * (before.size - start) / RATE_HZ,
        )


def _coil_current(waveform: Waveform) -> CoilCurrent | None:
    if waveform.coil_a is None or not waveform.timed:
        return None
    current_a = np.asarray(waveform.coil_a[: waveform.window_samples], dtype=np.float64)
    if current_a.size < waveform.window.size or not np.isfinite(current_a).all():
        return None
    current = CoilCurrent.of(current_a, RATE_HZ)
    return current if current.figures.steady_a >= _LEAST_COIL_A else None
