"""Checks that need no model, from a sensor's vibration level over time: is the record usable, and did anything move?"""

from functools import lru_cache

import numpy as np

from daqmon_models.arrays import RATE_HZ, Floats, padded, rounding_swing, windows
from daqmon_models.diagnosis import NO_MOVEMENT, NO_MOVEMENT_ADVICE, Diagnosis, Verdict, unassessed
from daqmon_models.waveform import Waveform

STEP_SAMPLES = 32
STEP_MS = 1e3 * STEP_SAMPLES / RATE_HZ

_OFFSET_SAMPLES = 101  # 4 ms: a running median this long follows hum and a cable's step, but not ringing
_LASTING_STEPS = 5  # a spike touches two steps at most, and an impact rings through all of these
_MOST_RMS_TO_MEDIAN = 2.5  # of ringing's sizes; it is 1.5 for noise
_MOST_CREST = 2.0  # an impact's first step, against the level that lasts

_FRAME_SAMPLES = 128  # 5 ms
_OFFSET_AND_SLOPE = np.linalg.qr(np.vander(np.arange(_FRAME_SAMPLES), 2)).Q  # an orthonormal basis of a frame's lines
_MOVEMENT_RATIO = 3.0  # over 5 ms, plain noise stays under 1.4 times its own level
_STEADY_RATIO = 1.8
_RESTING_QUANTILE = 0.2
_JUST_BEFORE_SAMPLES = 512  # 20 ms, which bridges the lull between two impacts of a closing
_OWN_SHARE = 0.1  # of the operation's peak. A closing is louder than this, and a neighbour is not
_RINGING_SHARE = 0.02
_MOST_G, _FLAT_G = 1e6, 1e-9
_CLIPPED_SHARE = 0.99
_MOST_SPIKE_SAMPLES = 12  # at the limit, from a few spikes together
_MOST_CREST_FACTOR = 12.0  # of ringing, against the level that lasts
_LEAST_PINNED_SAMPLES = 5
_LEAST_DROPOUT_SAMPLES = 64
_STRONG_SHARE = 0.02  # of the record's swing, in the ringing that a dropout cuts into


def _stepwise_g(samples_g: Floats) -> tuple[Floats, Floats]:
    """The rms of each step, and the level that lasts around it."""
    return _stepwise_of_bytes(np.asarray(samples_g, dtype=np.float64).tobytes())


@lru_cache(maxsize=16)  # a dozen questions are asked of each window, for up to four sensors
def _stepwise_of_bytes(data: bytes) -> tuple[Floats, Floats]:
    from scipy.ndimage import median_filter  # here, so that reading the archive does not wait for SciPy

    samples_g = np.frombuffer(data)
    whole = samples_g[: len(samples_g) // STEP_SAMPLES * STEP_SAMPLES]
    whole = np.where(np.isfinite(whole), whole, 0)
    if len(whole) < _OFFSET_SAMPLES:
        return np.zeros(0), np.zeros(0)
    ringing = whole - median_filter(whole, _OFFSET_SAMPLES, mode="nearest")
    steps = ringing.reshape(-1, STEP_SAMPLES)
    rms_g = np.sqrt(np.vecdot(steps, steps) / STEP_SAMPLES)
    # Zeros beyond the ends, or a spike at the command's edge would be mirrored into something that lasts.
    lasting = median_filter(rms_g, _LASTING_STEPS, mode="constant")
    # A burst of spikes can touch every step, and still leaves most samples quiet.
    margin = STEP_SAMPLES * (_LASTING_STEPS // 2)
    width = _LASTING_STEPS * STEP_SAMPLES
    around = np.sort(windows(padded(np.abs(ringing), margin, margin), width)[::STEP_SAMPLES])
    median_g = (around[:, width // 2 - 1] + around[:, width // 2]) / 2
    return rms_g, np.minimum(lasting, _MOST_RMS_TO_MEDIAN * median_g)


def lasting_g(samples_g: Floats) -> Floats:
    """For each step, the rms level that lasts several ms. No spike shows in it."""
    return _stepwise_g(samples_g)[1].copy()


def loudness_g(samples_g: Floats) -> Floats:
    """The rms of each step, with spikes cut down to the ringing around them."""
    rms_g, lasting = _stepwise_g(samples_g)
    return np.minimum(rms_g, _MOST_CREST * lasting)


def frame_rms(signal: Floats) -> Floats:
    """The rms of each 5 ms, with each frame's own offset and slope (settling, mains hum) taken out."""
    frames = np.asarray(signal[len(signal) % _FRAME_SAMPLES :], dtype=np.float64).reshape(-1, _FRAME_SAMPLES)
    residuals = frames - frames @ _OFFSET_AND_SLOPE @ _OFFSET_AND_SLOPE.T
    return np.asarray(np.sqrt(np.vecdot(residuals, residuals) / _FRAME_SAMPLES))


def rest_noise_g(history: Floats) -> float | None:
    """The resting level in a stretch that may also hold other operations; None if it is too short to tell."""
    if len(history) < 2 * _FRAME_SAMPLES or not np.isfinite(history).all():
        return None
    return float(np.quantile(frame_rms(history), _RESTING_QUANTILE))


def moved(waveform: Waveform) -> bool:
    """Whether anything mechanical rises above the resting noise."""
    levels = lasting_g(waveform.window)
    if not levels.size:
        return False
    if waveform.rest_noise_g:
        return bool(levels.max() > _MOVEMENT_RATIO * waveform.rest_noise_g)
    # With nothing from before the command, only a record as steady as plain noise counts as still.
    return bool(levels.max() > _STEADY_RATIO * frame_rms(waveform.window).min(initial=np.inf))


def still_ringing(waveform: Waveform) -> bool:
    """Whether an earlier movement of this breaker is loud enough at the command to hide part of this one."""
    if waveform.before_g is None or waveform.rest_noise_g is None:
        return False
    before, after = lasting_g(waveform.before_g), lasting_g(waveform.window)
    if not (before.size and after.size) or before.max() < _OWN_SHARE * after.max():
        return False
    just_before_g = before[-_JUST_BEFORE_SAMPLES // STEP_SAMPLES :].max()
    return bool(just_before_g > max(_MOVEMENT_RATIO * waveform.rest_noise_g, _RINGING_SHARE * after.max()))


def unreadable(waveform: Waveform) -> str | None:
    """In words, why not even movement can be told from a record; None if it can."""
    samples = waveform.window
    if len(samples) < waveform.window_samples:
        length_ms, window_ms = 1e3 * len(samples) / RATE_HZ, 1e3 * waveform.window_samples / RATE_HZ
        return f"short record: {length_ms:.1f} ms of {window_ms:.0f} ms"
    if not (np.abs(samples) < _MOST_G).all():
        return "the record holds NaN or impossible values"
    if np.ptp(samples) < _FLAT_G:
        return "flat channel: the sensor or its cable gives no signal"
    return None


def no_movement(evidence: str) -> Diagnosis:
    reason = "either the breaker did not move or the sensor has come off"
    return Diagnosis(
        verdict=Verdict.KNOWN_FAULT, fault=NO_MOVEMENT, reason=reason, evidence=(evidence,), advice=NO_MOVEMENT_ADVICE
    )


def has_signal(waveform: Waveform) -> bool:
    """Whether a live sensor gives every part of a record, however short the record is."""
    samples = waveform.window
    is_real = len(samples) >= _FRAME_SAMPLES and bool((np.abs(samples) < _MOST_G).all())
    return is_real and bool(frame_rms(samples).min() > _FLAT_G)


def silence(waveform: Waveform) -> Diagnosis:
    return no_movement(f"nothing rises above the resting noise of {np.median(frame_rms(waveform.window)):.2g} g rms")


def screen(waveform: Waveform, *, may_clip: bool = False) -> Diagnosis | None:
    """The diagnosis of a record that has a flaw, with its worst flaw in words; None if it has none.

    With `may_clip`, a clipped record passes, since its timing can still be judged.
    """
    if reason := unreadable(waveform):
        return unassessed(reason)
    if not moved(waveform):
        return silence(waveform)
    if reason := clipping(waveform):
        return None if may_clip else unassessed(reason)
    if dropout_ms := _dropout_ms(waveform.window):
        return unassessed(f"gap: the signal drops out for {dropout_ms:.0f} ms")
    return None


def clipping(waveform: Waveform) -> str | None:
    """In words, the level at which a record's vibration is clipped; None if it is not."""
    if waveform.range_g is not None and _vibration_reaches(waveform.window, _CLIPPED_SHARE * waveform.range_g):
        return f"clipped at the ±{waveform.range_g:g} g range"
    level_g = pinned_level(waveform.window)
    return f"clipped at {level_g:.3g} g" if level_g else None


def _vibration_reaches(samples: Floats, limit_g: float) -> bool:
    """Whether vibration reaches the limit. A spike that does so spoils nothing, since it is removed later."""
    at_limit = np.flatnonzero(np.abs(samples) >= limit_g)
    if len(at_limit) > _MOST_SPIKE_SAMPLES:
        return True
    return bool(at_limit.size and lasting_g(samples)[at_limit // STEP_SAMPLES].max() > limit_g / _MOST_CREST_FACTOR)


def pinned_level(samples: Floats) -> float | None:
    """The level of the flat tops that clipping leaves, where the range is not known."""
    for extreme in (samples.max(), samples.min()):
        pinned = np.flatnonzero(samples == extreme)
        if (
            pinned.size >= _LEAST_PINNED_SAMPLES
            and (np.diff(pinned) == 1).any()
            and abs(extreme) > 0.5 * np.abs(samples).max()
        ):
            return float(abs(extreme))
    return None


def _dropout_ms(samples: Floats) -> float:
    """The longest run of one repeated value that begins while the vibration is still strong."""
    repeats = samples[1:] == samples[:-1]
    if np.count_nonzero(repeats) < _LEAST_DROPOUT_SAMPLES:
        return 0.0
    edges = np.flatnonzero(np.diff(padded(repeats, 1, 1))).reshape(-1, 2)
    strong = max(_STRONG_SHARE * np.ptp(samples), rounding_swing(samples))
    runs = [
        end - start
        for start, end in edges
        if end - start >= _LEAST_DROPOUT_SAMPLES and start and np.ptp(samples[:start][-STEP_SAMPLES:]) > strong
    ]
    return 1e3 * float(max(runs, default=0)) / RATE_HZ
