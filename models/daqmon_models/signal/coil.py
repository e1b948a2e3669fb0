"""The figures of a coil's current: it rises, dips as the armature moves, recovers when that stops, and is cut."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # `scipy.signal` is slow to load, and only a rig with a coil probe needs it
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d, median_filter

from daqmon_models.arrays import Floats
from daqmon_models.diagnosis import Coil

_SPIKE_MS = 0.3  # switching spikes are briefer than half of this
_SMOOTHING_MS = 0.15
_CUT_SHARE = 0.5  # of the steady current
_OFF_SHARE = 0.25  # of the highest current
_PLATEAU_SHARE = 0.9
_STEADY_MS = 5.0

_LEAST_DIP = 0.02  # of the steady current
_LEAST_DIP_MS = 0.5  # a burst of interference is briefer
_MOST_ARMATURE_DIPS = 3  # any more are noise, or a charger's ripple
_ABOVE_RIPPLE = 2.0
_CLEAR_DIP = 3.0  # times the least that can be seen, so that no healthy change hides it
_DEEP_SHARES = (0.35, 0.5, 0.65)  # of the deepest dip: the least, the usual and the most that may count as deep

_RISE_SHARES = (0.15, 0.3, 0.5)  # of the steady current. A release must not operate at 30% of its rated supply
_STALLED_SLOPE = 0.6  # of the slope between the first two shares; a still armature keeps more until the third
_LEAST_RISE_SAMPLES = 3


@dataclass(frozen=True)
class CoilCurrent:
    """The figures of one operation's coil current, and how sure they are."""

    figures: Coil
    armature_sd_ms: float  # large where another dip could as well be the armature's stop
    has_clear_dip: bool
    would_show_dip: bool  # whether noise and ripple are too small to hide a clear dip
    rise_ms: float | None  # the circuit's L/R. A low supply leaves it alone, and added resistance shortens it
    rise_sd_percent: float

    @classmethod
    def of(cls, current_a: Floats, sample_rate_hz: float) -> Self:
        """Measure a finite current of shape (samples,), in A. Times are in ms from the first sample."""
        a_ms = sample_rate_hz / 1e3  # samples
        smooth = _smoothed(current_a, a_ms)
        is_cut = smooth[-1] < _OFF_SHARE * smooth.max()
        on = smooth[: _plateau_end(smooth, a_ms)] if is_cut else smooth
        steady_a = float(np.median(on[-round(_STEADY_MS * a_ms) - 1 :]))
        cutoff_ms = float(np.flatnonzero(smooth >= _CUT_SHARE * steady_a)[-1] / a_ms) if is_cut else None

        dips_ms, depths_a, least_a = _dips(on, a_ms, _LEAST_DIP * steady_a)
        armature_ms, armature_sd_ms = _armature_stop_ms(dips_ms, depths_a)
        noise_a = float(np.median(np.abs(np.abs(current_a) - np.abs(smooth))[: on.size]))
        rise_ms, rise_sd_percent = _rise(on, a_ms, steady_a, noise_a)
        return cls(
            figures=Coil(armature_ms=armature_ms, steady_a=steady_a, cutoff_ms=cutoff_ms),
            armature_sd_ms=armature_sd_ms,
            has_clear_dip=bool(depths_a.max(initial=0) > _CLEAR_DIP * least_a),
            would_show_dip=least_a < _CLEAR_DIP * _LEAST_DIP * steady_a,
            rise_ms=rise_ms,
            rise_sd_percent=rise_sd_percent,
        )


def coil_signature(current_a: ArrayLike, sample_rate_hz: float) -> Coil:
    """The armature's dip, the steady current and the cut-off in a trip coil's current of shape (samples,), in A.

    Times are in ms from the first sample. The armature stops at the last deep dip, which must be 2% of the steady
    current and stand clear of the noise and ripple. The probe may be clipped on either way round.
    """
    samples = np.asarray(current_a, dtype=np.float64)
    if samples.ndim != 1 or samples.size < 2 or not np.isfinite(samples).all():
        raise ValueError("the current must be one-dimensional and finite, with at least two samples")
    if not 0 < sample_rate_hz < np.inf:
        raise ValueError("sample_rate_hz must be positive")
    return CoilCurrent.of(samples, sample_rate_hz).figures


def _smoothed(samples: Floats, a_ms: float) -> Floats:
    """The current without spikes and noise, and with its sign made positive."""
    plain = median_filter(samples, max(round(_SPIKE_MS * a_ms) | 1, 3), mode="nearest")
    return np.asarray(gaussian_filter1d(plain * np.copysign(1, plain.sum()), _SMOOTHING_MS * a_ms, mode="nearest"))


def _plateau_end(smooth: Floats, a_ms: float) -> int:
    """The sample at which a current that is cut last stands near its level of a moment before the fall."""
    fallen = int(np.flatnonzero(smooth >= _CUT_SHARE * smooth.max())[-1])
    recent = smooth[max(fallen - round(2 * _STEADY_MS * a_ms), 0) : fallen + 1]
    return fallen + 1 - int(np.argmax(recent[::-1] >= _PLATEAU_SHARE * recent.max()))


def _dips(on: Floats, a_ms: float, least_a: float) -> tuple[Floats, Floats, float]:
    """The times and depths of the dips that stand clear of the ripple, and the least depth that does."""
    dips, found = scipy.signal.find_peaks(-on, prominence=0, width=0)
    depths_a = found["prominences"]
    ripple_a = np.sort(depths_a)[:-_MOST_ARMATURE_DIPS].max(initial=0)
    least_a = max(least_a, _ABOVE_RIPPLE * float(ripple_a))
    is_clear = (depths_a > least_a) & (found["widths"] >= _LEAST_DIP_MS * a_ms)
    return dips[is_clear] / a_ms, depths_a[is_clear], least_a


def _armature_stop_ms(dips_ms: Floats, depths_a: Floats) -> tuple[float | None, float]:
    """The last deep dip, and its standard deviation. A plunger that catches on its way makes an earlier one."""
    if not dips_ms.size:
        return None, 0.0
    latest_ms, stop_ms, earliest_ms = (dips_ms[depths_a >= share * depths_a.max()][-1] for share in _DEEP_SHARES)
    return float(stop_ms), float(latest_ms - earliest_ms) / 2


def _rise(on: Floats, a_ms: float, steady_a: float, noise_a: float) -> tuple[float | None, float]:
    """The time constant of the rise before the armature moves, in ms, and its standard deviation in percent."""
    first, middle, last = (int(np.argmax(on >= share * steady_a)) for share in _RISE_SHARES)
    if steady_a <= 0 or middle <= first:
        return None, 0.0
    # A moving armature flattens the rise. That is where the current stands highest above a line of the stalled slope.
    stalled_slope = _STALLED_SLOPE * (on[middle] - on[first]) / (middle - first)
    last = first + int(np.argmax(on[first : last + 1] - stalled_slope * np.arange(last + 1 - first)))
    if last - first < _LEAST_RISE_SAMPLES:
        return None, 0.0
    slope = np.polyfit(np.arange(first, last) / a_ms, np.log1p(-on[first:last] / steady_a), 1)[0]
    # The standard error of a straight line's slope, as a share of that slope.
    error = noise_a * np.sqrt(12 / (last - first)) / (on[last] - on[first])
    return (float(-1 / slope), 100 * float(error)) if slope < 0 else (None, 0.0)
