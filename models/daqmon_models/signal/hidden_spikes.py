"""Spikes that are no taller than the ringing around them. Ringing is predictable, so they stand out of what is not."""

import numpy as np
from scipy import fft
from scipy.linalg import solve_toeplitz
from scipy.ndimage import uniform_filter1d

from daqmon_models.arrays import Floats
from daqmon_models.signal.interference import without_hum

_LAGS = np.arange(-12, 13)
# An impulse through the module's filter, which passes 0.45 of the sample rate, at six times between two samples.
_SINCE = _LAGS - np.arange(-3, 3)[:, None] / 6
_IMPULSES = np.sinc(0.9 * _SINCE) * np.cos(np.pi * _SINCE / _LAGS.size) ** 2
_TAPS, _LOADING = 40, 1.002
_SPAN = 49  # samples of the residual, around an impulse
_LEAST_SHARE = 0.4  # of their energy, that the impulse must account for
_LEAST_HEIGHT = 0.02  # of the record's tallest swing
_MOST_SPIKES = 4


def predictor(signal: Floats, taps: int, loading: float) -> Floats:
    """The filter that leaves what linear prediction cannot foresee."""
    correlation = fft.irfft(np.abs(fft.rfft(signal, fft.next_fast_len(signal.size + 256))) ** 2)[: taps + 1]
    loaded = correlation[:-1].copy()
    loaded[0] = loading * loaded[0] + 1e-300
    return np.append(1, -solve_toeplitz(loaded, correlation[1:]))


def without_hidden_spikes(signal: Floats) -> tuple[Floats, list[int]]:
    """Subtract each impulse that accounts for much of the residual around it. Gives their places."""
    vibration, cleaned = without_hum(signal), np.pad(signal, _LAGS.size)
    whitening = predictor(vibration, _TAPS, _LOADING)
    residual = np.pad(np.convolve(vibration, whitening), _LAGS.size)
    traces = np.array([np.convolve(impulse, whitening) for impulse in _IMPULSES])
    energies = np.sum(traces**2, axis=1, keepdims=True)
    # Column n is for the impulse whose trace begins at sample n of the padded residual.
    heights = np.array([np.correlate(residual, trace) for trace in traces])[:, : signal.size + _LAGS.size] / energies
    around = _SPAN * uniform_filter1d(residual**2, _SPAN)[_SPAN // 2 :][: heights.shape[1]]
    shares = heights**2 * energies / np.maximum(around, 1e-300)
    shares[np.abs(heights) < _LEAST_HEIGHT * np.abs(vibration).max()] = 0

    found: list[int] = []
    while len(found) < _MOST_SPIKES and shares.max() > _LEAST_SHARE:
        phase, start = np.unravel_index(shares.argmax(), shares.shape)
        cleaned[start : start + _LAGS.size] -= heights[phase, start] * _IMPULSES[phase]
        shares[:, max(int(start) - _SPAN, 0) : start + _SPAN] = 0
        found.append(int(np.clip(start - _LAGS.size - _LAGS[0], 0, signal.size - 1)))
    return cleaned[_LAGS.size : -_LAGS.size], found
