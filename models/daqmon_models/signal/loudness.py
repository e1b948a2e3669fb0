"""A sensor's vibration level over time, with electrical spikes, hum and offset steps suppressed."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daqmon_models.arrays import RATE_HZ, Floats

STEP_SAMPLES = 32
STEP_MS = 1e3 * STEP_SAMPLES / RATE_HZ

_OFFSET_SAMPLES = 101  # 4 ms: a running median this long follows hum and a cable's step, but not ringing
_LASTING_STEPS = 5  # a spike touches two steps at most, and an impact rings through all of these
_MOST_RMS_TO_MEDIAN = 2.5  # of ringing's sizes; it is 1.5 for noise
_MOST_CREST = 2.0  # an impact's first step, against the level that lasts


def _stepwise_g(samples_g: Floats) -> tuple[Floats, Floats]:
    """The rms of each step, and the level that lasts around it."""
    return _stepwise_of_bytes(np.asarray(samples_g, dtype=np.float64).tobytes())


@lru_cache(maxsize=16)  # a dozen questions are asked of each window, for up to four sensors
def _stepwise_of_bytes(data: bytes) -> tuple[Floats, Floats]:
    from scipy.ndimage import median_filter  # here, so that reading the archive does not wait for SciPy

    samples_g = np.frombuffer(data)
    whole = np.nan_to_num(samples_g[: len(samples_g) // STEP_SAMPLES * STEP_SAMPLES], posinf=0, neginf=0)
    if len(whole) < _OFFSET_SAMPLES:
        return np.zeros(0), np.zeros(0)
    ringing = whole - median_filter(whole, _OFFSET_SAMPLES, mode="nearest")
    rms_g = np.sqrt(np.mean(ringing.reshape(-1, STEP_SAMPLES) ** 2, axis=1))
    # Zeros beyond the ends, or a spike at the command's edge would be mirrored into something that lasts.
    lasting = median_filter(rms_g, _LASTING_STEPS, mode="constant")
    # A burst of spikes can touch every step, and still leaves most samples quiet.
    margin = STEP_SAMPLES * (_LASTING_STEPS // 2)
    around = sliding_window_view(np.pad(np.abs(ringing), margin), _LASTING_STEPS * STEP_SAMPLES)[::STEP_SAMPLES]
    return rms_g, np.minimum(lasting, _MOST_RMS_TO_MEDIAN * np.median(around, axis=1))


def lasting_g(samples_g: Floats) -> Floats:
    """For each step, the rms level that lasts several ms. No spike shows in it."""
    return _stepwise_g(samples_g)[1].copy()


def loudness_g(samples_g: Floats) -> Floats:
    """The rms of each step, with spikes cut down to the ringing around them."""
    rms_g, lasting = _stepwise_g(samples_g)
    return np.minimum(rms_g, _MOST_CREST * lasting)
