"""The figures of a coil's current: it rises, dips as the armature moves, recovers when that stops, and is cut."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.signal import find_peaks

from daqmon_models.arrays import Floats
from daqmon_models.diagnosis import Coil

_SPIKE_MS = 0.3  # switching spikes are briefer than half of this
_SMOOTHING_MS = 0.15
_CUT_SHARE = 0.5  # of the steady current
_OFF_SHARE = 0.25  # of the highest current
_PLATEAU_SHARE = 0.9
_STEADY_MS = 5.0
_LEAST_DIP = 0.1  # of the steady current; real dips pass 20%, and a charger's ripple stays under this
_DIP_SIGMAS = 3.0  # of the unsmoothed noise
_RISE_SHARES = (0.15, 0.5)  # of the steady current: early enough that the armature has hardly moved


def coil_signature(current_a: ArrayLike, sample_rate_hz: float) -> Coil:
    """The armature's dip, the steady current and the cut-off in a trip coil's current of shape (samples,), in A.

    Times are in ms from the first sample. The armature stops at the last dip of at least 10% of the steady current.
    The probe may be clipped on either way round.
    """
    samples = np.asarray(current_a, dtype=np.float64)
    if samples.ndim != 1 or samples.size < 2 or not np.isfinite(samples).all():
        raise ValueError("the current must be one-dimensional and finite, with at least two samples")
    if not 0 < sample_rate_hz < np.inf:
        raise ValueError("sample_rate_hz must be positive")
    a_ms = sample_rate_hz / 1e3  # samples
    smooth = _smoothed(samples, a_ms)
    noise_a = float(np.median(np.abs(np.abs(samples) - np.abs(smooth))))

    is_cut = smooth[-1] < _OFF_SHARE * smooth.max()
    end = smooth.size
    if is_cut:
        # The plateau ends where the current last stands near its level of a moment before the fall.
        fallen = int(np.flatnonzero(smooth >= _CUT_SHARE * smooth.max())[-1])
        recent = smooth[max(fallen - round(2 * _STEADY_MS * a_ms), 0) : fallen + 1]
        end = fallen + 1 - int(np.argmax(recent[::-1] >= _PLATEAU_SHARE * recent.max()))
    steady_a = float(np.median(smooth[max(end - round(_STEADY_MS * a_ms) - 1, 0) : end]))

    dips, found = find_peaks(-smooth[:end], prominence=max(_LEAST_DIP * steady_a, _DIP_SIGMAS * noise_a, 1e-12))
    # A plunger that catches on its way makes an earlier dip, and stops only at the last.
    deep = dips[found["prominences"] >= 0.5 * found["prominences"].max(initial=0)]
    return Coil(
        armature_ms=float(deep[-1] / a_ms) if deep.size else None,
        steady_a=steady_a,
        cutoff_ms=float(np.flatnonzero(smooth >= _CUT_SHARE * steady_a)[-1] / a_ms) if is_cut else None,
    )


def rise_ms(current_a: Floats, sample_rate_hz: float, steady_a: float) -> float | None:
    """The circuit's time constant, L/R. A low supply leaves it alone, and added resistance shortens it."""
    a_ms = sample_rate_hz / 1e3
    smooth = _smoothed(current_a, a_ms)
    first, last = (int(np.argmax(smooth >= share * steady_a)) for share in _RISE_SHARES)
    if steady_a <= 0 or last - first < 3:
        return None
    slope = np.polyfit(np.arange(first, last) / a_ms, np.log1p(-smooth[first:last] / steady_a), 1)[0]
    return float(-1 / slope) if slope < 0 else None


def _smoothed(samples: Floats, a_ms: float) -> Floats:
    """The current without spikes and noise, and with its sign made positive."""
    plain = median_filter(samples, max(round(_SPIKE_MS * a_ms) | 1, 3), mode="nearest")
    return np.asarray(gaussian_filter1d(plain * np.copysign(1, plain.sum()), _SMOOTHING_MS * a_ms, mode="nearest"))
