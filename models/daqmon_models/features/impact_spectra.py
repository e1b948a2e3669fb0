"""The spectrum of each impact's ringing, and how far its shape lies from the usual one."""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal.windows import tukey

from daqmon_models.arrays import RATE_HZ, Floats, decibels, samples_in
from daqmon_models.signal.cleaning import NOISE_HZ

_SAMPLES = 2 * (NOISE_HZ.size - 1)  # 10 ms, so that the bins are those of the noise's spectrum
_TAPER = tukey(_SAMPLES, 0.4)
_LEAD_SAMPLES = samples_in(1.0)
_BAND = (NOISE_HZ > 300) & (NOISE_HZ < 10_000)
_FLOOR = 0.03  # of the usual mean power; the depth of a gap between lines is mostly chance
_NOISE_MARGIN = 4.0


def impact_spectra(vibration_g: Floats, impact_ms: Floats, pitch_percent: float) -> Floats:
    """The power in g² at each of `NOISE_HZ` (columns) over the 10 ms from each impact (rows), at the usual pitch."""
    starts = np.round(impact_ms * RATE_HZ / 1e3).astype(np.intp) - _LEAD_SAMPLES
    frames = vibration_g.take(starts[:, None] + np.arange(_SAMPLES), mode="clip")
    power = np.abs(fft.rfft(frames * _TAPER)) ** 2 * 2 / (_SAMPLES * np.sum(_TAPER**2))
    hz = NOISE_HZ * (1 + pitch_percent / 100)
    return np.array([np.interp(hz, NOISE_HZ, row) for row in gaussian_filter1d(power, 1.0)])


def shape_changes_db(spectra: Floats, usual: Floats, noise: Floats) -> Floats:
    """For each impact, the standard deviation over frequency of its level against the usual, in dB."""
    usual = usual * spectra.sum(axis=1, keepdims=True) / usual.sum(axis=1, keepdims=True)
    floor = _FLOOR * usual.mean(axis=1, keepdims=True) + _NOISE_MARGIN * noise + 1e-100
    return np.asarray(decibels((spectra + floor) / (usual + floor))[:, _BAND].std(axis=1))
