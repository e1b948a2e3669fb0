"""What is computed once from a record, whichever class it is then compared with."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft
from scipy.linalg import solve_toeplitz
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, decibels
from daqmon_models.features.recipe import Recipe
from daqmon_models.signal.decomposition import Decomposition, spectral_peaks, vmd

MODES = 10

_HOP = 8
FRAME_MS = 1e3 * _HOP / RATE_HZ
FRAME_TIMES_MS = np.arange(RECORD_SAMPLES // _HOP, dtype=np.float64) * FRAME_MS


def without_hum(signal: Floats, hum_hz: tuple[float, float] = Recipe().hum_hz) -> Floats:
    """Remove offset, drift and mains hum."""
    hz = np.arange(signal.shape[-1]) * RATE_HZ / (2 * signal.shape[-1])
    return np.asarray(fft.idct(fft.dct(signal) * np.interp(hz, hum_hz, (0, 1))))


def envelope_db(signal: Floats, smoothing_ms: float = 0.4) -> Floats:
    """Mean square at each of `FRAME_TIMES_MS`, in dB re 1 g."""
    return decibels(gaussian_filter1d(signal**2, smoothing_ms * RATE_HZ / 1e3)[::_HOP])


def onset_ms(curve_db: Floats) -> float:
    """Where an envelope first comes within 30 dB of its peak, and clear of its background."""
    background_db = np.quantile(curve_db, 0.02)
    return FRAME_MS * float(np.argmax(curve_db > max(curve_db.max() - 30, min(background_db + 10, curve_db.max() - 3))))


def usual_centers_hz(records: Floats) -> Floats:
    """Where VMD should start for records like these: the peaks of their mean spectrum, each record counting alike."""
    vibration = without_hum(records)
    return spectral_peaks(vibration / vibration.std(axis=1, keepdims=True), MODES) * RATE_HZ


def _excitation_db(vibration: Floats, recipe: Recipe) -> Floats:
    """The envelope of what linear prediction cannot foresee.

    Ringing is predictable and an impact is not, so a weak impact stands clear even of a louder one's tail.
    """
    correlation = fft.irfft(np.abs(fft.rfft(vibration, 4_096)) ** 2)[: recipe.predictor_taps + 1]
    loaded = correlation[:-1].copy()
    loaded[0] = recipe.predictor_loading * loaded[0] + 1e-300
    power = 10 ** (envelope_db(lfilter([1, *-solve_toeplitz(loaded, correlation[1:])], 1, vibration)) / 10)
    return decibels(power + power.max() * 10 ** (-recipe.impact_range_db / 10))


@dataclass(frozen=True)
class Observation:
    recipe: Recipe
    waveform: Floats  # as captured
    vibration: Floats  # without offset and hum
    decomposition: Decomposition
    excitation_db: Floats
    onsets_db: Floats  # how far the excitation rises across each frame

    @classmethod
    def of(cls, waveform: Floats, center_hz: Floats, recipe: Recipe) -> Self:
        """VMD starts from the breaker's usual centres, so that every record is split into the same modes."""
        vibration = without_hum(waveform, recipe.hum_hz)
        decomposition = vmd(
            vibration, RATE_HZ, MODES, recipe.vmd_alpha, center_hz, recipe.vmd_tolerance, recipe.vmd_iterations
        )
        excitation_db = _excitation_db(vibration, recipe)
        padded = np.pad(excitation_db, 3, mode="edge")
        onsets_db = gaussian_filter1d(np.maximum(padded[6:] - padded[:-6], 0), 1.0)
        return cls(recipe, waveform, vibration, decomposition, excitation_db, onsets_db)
