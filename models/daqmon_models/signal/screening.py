"""Checks that need no model: is the record usable, and did anything move?"""

import numpy as np

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats
from daqmon_models.diagnosis import NO_MOVEMENT, Diagnosis, Verdict, unassessed
from daqmon_models.waveform import Waveform

_FRAME_SAMPLES = 128  # 5 ms
_MOVEMENT_RATIO = 3.0  # over 5 ms, plain noise stays under 1.4 times its own level
_STEADY_RATIO = 1.8
_MOST_G = 1e6


def frame_rms(signal: Floats) -> Floats:
    """Over each 5 ms, with each frame's own offset and slope (settling, mains hum) taken out."""
    frames = np.asarray(signal[len(signal) % _FRAME_SAMPLES :], dtype=np.float64).reshape(-1, _FRAME_SAMPLES)
    ramp = np.linspace(-1, 1, _FRAME_SAMPLES)
    ramp /= np.linalg.norm(ramp)
    return np.asarray((frames - np.outer(frames @ ramp, ramp)).std(axis=1))


def rest_noise_g(history: Floats) -> float | None:
    """The resting level in a stretch that may also hold other operations; None if it is too short to tell."""
    if len(history) < 2 * _FRAME_SAMPLES or not np.isfinite(history).all():
        return None
    return float(np.quantile(frame_rms(history), 0.2))


def moved(waveform: Waveform) -> bool:
    levels = frame_rms(waveform.window)
    if not levels.size:
        return False
    if waveform.rest_noise_g:
        return bool(levels.max() > _MOVEMENT_RATIO * waveform.rest_noise_g)
    # With nothing from before the command, only a record as steady as plain noise counts as still.
    return bool(levels.max() > _STEADY_RATIO * levels.min())


def still_ringing(waveform: Waveform) -> bool:
    """Whether an earlier movement is loud enough at the command to colour this one."""
    if (
        waveform.before_g is None
        or waveform.rest_noise_g is None
        or min(len(waveform.before_g), len(waveform.window)) < 256
    ):
        return False
    before = float(frame_rms(waveform.before_g)[-2:].min())
    # 50 dB below the operation's peak, it lies under the floor of every feature.
    return before > max(_MOVEMENT_RATIO * waveform.rest_noise_g, 0.003 * float(frame_rms(waveform.window).max()))


def screen(waveform: Waveform) -> Diagnosis | None:
    """The diagnosis of a record that no classifier should see, or None."""
    samples = waveform.window
    if len(samples) < RECORD_SAMPLES:
        return unassessed(f"short record: {1e3 * len(samples) / RATE_HZ:.1f} ms of 150 ms")
    if not (np.abs(samples) < _MOST_G).all():
        return unassessed("the record holds NaN or impossible values")
    if np.ptp(samples) < 1e-9:
        return unassessed("flat channel: the sensor or its cable gives no signal")
    if waveform.range_g is not None and np.abs(samples).max() >= 0.99 * waveform.range_g:
        return unassessed(f"clipped at the ±{waveform.range_g:g} g range")
    if not moved(waveform):
        return Diagnosis(
            verdict=Verdict.KNOWN_FAULT,
            fault=NO_MOVEMENT,
            reason="either the breaker did not move or the sensor has come off",
            evidence=(f"nothing rises above the resting noise of {np.median(frame_rms(samples)):.2g} g rms",),
        )
    if level_g := pinned_level(samples):
        return unassessed(f"clipped at {level_g:.3g} g")
    if dropout_ms := _dropout_ms(samples):
        return unassessed(f"gap: the signal drops out for {dropout_ms:.0f} ms")
    return None


def pinned_level(samples: Floats) -> float | None:
    """The level of the flat tops that clipping leaves, where the range is not known."""
    for extreme in (samples.max(), samples.min()):
        pinned = np.flatnonzero(samples == extreme)
        if pinned.size >= 5 and (np.diff(pinned) == 1).any() and abs(extreme) > 0.5 * np.abs(samples).max():
            return float(abs(extreme))
    return None


def _dropout_ms(samples: Floats) -> float:
    """The longest run of one repeated value that begins while the vibration is still strong."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], np.diff(samples) == 0, [0]]))).reshape(-1, 2)
    strong = 0.02 * np.ptp(samples)
    runs = [
        end - start for start, end in edges if end - start >= 64 and start and np.ptp(samples[:start][-32:]) > strong
    ]
    return 1e3 * float(max(runs, default=0)) / RATE_HZ
