"""Detect where a command, a coil current or a vibration begins, in a track of any size, sign or rate."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from daqmon.files.recording import Samples
from daqmon_drivers.trigger.detectors import LONGEST_RISE, rise_start
from daqmon_models.arrays import RATE_HZ, Floats

_SHORTEST_S = 0.001  # anything briefer is a spike
_BOUNCE_GAP_S = 0.003  # pulses closer than this are one contact bouncing
_RELEASE_S = 0.020  # the line must rest this long before another command counts
_MOST_CROSSINGS = 100_000  # more is noise
_DECIMATED_STEP_S = 0.00025
_MEDIAN_LENGTH = 5
_TWO_LEVEL_SLACK = 0.2  # of the swing
_TWO_LEVEL_SHARE = 0.9
_LEAST_PULSE_SAMPLES = 100
_LEAST_SAMPLES_A_CROSSING = 10  # while on; vibration has fewer
_REST_SHARE = 0.25  # of the level while on
_COIL_ON = 0.3  # of the current's peak
_COIL_CLEARANCE = 20  # its peak, over the noise from one sample to the next

# It stops offset and hum, and the ringing that an anti-alias filter gives a spike. A sharper one would smear an impact.
_BAND_PASS = (1, 1, -1, -1)
_LEVEL_SAMPLES = 51  # 2 ms, whose median an electrical spike does not move
_BACKGROUND_QUANTILE = 0.05
_ABOVE_BACKGROUND = 4.0
# Shares of the peak level.
_SILENT = 10 ** (-50 / 20)
_FIRST_IMPACT = 10 ** (-32 / 20)  # the faintest first impact
_LOUD = 10 ** (-26 / 20)  # a neighbour's vibration is fainter

_LEAST_MOVEMENT_S = 0.010
_SOONEST_S = 0.001  # no mechanism answers its command faster
_TRIGGER_LAG_S = 0.002  # from an impact's start until it fires a recorder
_CLOSING_S = 0.020  # in a close-open, the closing began longer than this before the opening command
_CROSSING_SAMPLES = 8  # either side of where a recorder's threshold was crossed
_NEW_HIGH = 0.9  # of the highest value so far; less than all, since the threshold had one sign


def _despiked(samples: Samples, rate: float) -> Samples:
    """A decimated copy of the samples, without spikes."""
    decimated = samples[:: max(int(_DECIMATED_STEP_S * rate), 1)]
    decimated = decimated[np.isfinite(decimated)]
    levels: Samples = median_filter(decimated, _MEDIAN_LENGTH, mode="nearest") if decimated.size else np.zeros(1)
    return levels


def _swings(levels: Samples) -> list[float]:
    """The excursions from the first level, the larger first. A line that carries both commands has one of each sign."""
    up, down = float(levels.max() - levels[0]), float(levels.min() - levels[0])
    larger, smaller = (up, down) if up >= -down else (down, up)
    if not larger:
        return []
    return [larger, smaller] if abs(smaller) > abs(larger) / 2 else [larger]


def _commands(on: NDArray[np.bool_], rate: float) -> list[int]:
    """The index at which each command starts. Brief pulses are ignored, and contact bounce counts as the start."""
    crossings = np.diff(on, prepend=False, append=False)
    if np.count_nonzero(crossings) > _MOST_CROSSINGS:
        return []
    commands: list[int] = []
    began, fell, fired = 0, -math.inf, False
    for rose, ends in np.flatnonzero(crossings).reshape(-1, 2).tolist():
        rested_s = (rose - fell) / rate
        fired = fired and rested_s < _RELEASE_S
        if rested_s > _BOUNCE_GAP_S:
            began = rose
        if not fired and ends - rose >= _SHORTEST_S * rate:
            commands.append(began)
            fired = True
        fell = ends
    return commands


def _past(samples: Samples, rest: float, swing: float) -> NDArray[np.bool_]:
    """Which samples are at least `swing` from `rest`, in the direction of `swing`."""
    return samples >= rest + swing if swing > 0 else samples <= rest + swing


def command_edges(samples: Samples, rate: float) -> list[int]:
    """Where each command passes half its height."""
    levels = _despiked(samples, rate)
    first = float(levels[0])
    return sorted(edge for swing in _swings(levels) for edge in _commands(_past(samples, first, swing / 2), rate))


def ends_switched_off(samples: Samples, rate: float) -> bool:
    """Whether a line starts live and ends near zero: it was on already, or the command pulls it down."""
    levels = _despiked(samples, rate)
    first, last = float(levels[0]), float(levels[-1])
    return abs(last) < _REST_SHARE * abs(first) and abs(first - last) > float(np.ptp(levels)) / 2


def is_pulse(samples: Samples, rate: float) -> bool:
    """Whether a track keeps to a resting level and a level while on, and seldom changes between them."""
    levels = _despiked(samples, rate)
    swings = _swings(levels)
    if len(samples) < _LEAST_PULSE_SAMPLES or not swings:
        return False
    on = _past(samples, float(levels[0]), swings[0] / 2)
    least_on = max(_LEAST_SAMPLES_A_CROSSING * int(np.count_nonzero(np.diff(on))), _SHORTEST_S * rate)
    if np.count_nonzero(on) < least_on:
        return False
    at_a_level = np.zeros(len(levels), bool)
    for swing in (0, *swings):
        at_a_level |= np.abs(levels - (levels[0] + swing)) < _TWO_LEVEL_SLACK * abs(swings[0])
    return bool(np.mean(at_a_level) > _TWO_LEVEL_SHARE)


def coil_rises(current: Samples, rate: float) -> list[int]:
    """The sample where each rise of a coil current starts, as the monitor would place it."""
    levels = _despiked(current, rate)
    swings = _swings(levels)
    noise = float(np.nanmedian(np.abs(np.diff(current[:_MOST_CROSSINGS])))) if len(current) > 1 and swings else 0
    if not swings or abs(swings[0]) < _COIL_CLEARANCE * noise:
        return []
    rest = float(levels[0])
    if abs(rest) > _REST_SHARE * np.abs(levels).max() and abs(rest + swings[0]) < abs(rest):
        return [0]  # it was already flowing
    rises = []
    around = np.arange(-LONGEST_RISE, LONGEST_RISE) * rate / RATE_HZ
    for swing in swings:
        for edge in _commands(_past(current, rest, _COIL_ON * swing), rate):
            nearest = np.clip(np.round(edge + around).astype(int), 0, len(current) - 1)
            start = rise_start((current[nearest].astype(np.float64) - rest) * np.sign(swing), LONGEST_RISE)
            rises.append(max(round(edge + around[start]), 0))
    return sorted(rises)


@dataclass(frozen=True)
class VibrationOnset:
    """When the vibration first reaches the level of an impact, and a loud level, in seconds from the command."""

    impact_s: float
    loud_s: float
    is_too_early: bool  # the command falls within the start of a movement, as when the vibration fired the recorder


def find_onset(samples_g: Floats, command: int) -> VibrationOnset | None:
    """The onset of vibration around sample `command`; None if nothing moves, or if that cannot be told."""
    least_samples = math.ceil(_LEAST_MOVEMENT_S * RATE_HZ)
    if len(samples_g) < least_samples or not np.isfinite(samples_g).all():
        return None
    band = np.convolve(np.pad(samples_g, (2, 1), mode="edge"), _BAND_PASS, mode="valid")
    level = median_filter(np.abs(band), _LEVEL_SAMPLES, mode="mirror")
    rest = _ABOVE_BACKGROUND * float(np.quantile(level, _BACKGROUND_QUANTILE))
    detectable, impact, loud = (level > max(rest, share * level.max()) for share in (_SILENT, _FIRST_IMPACT, _LOUD))
    if np.count_nonzero(loud) < least_samples:
        return None
    begins_s, impact_s, loud_s = ((int(past.argmax()) - command) / RATE_HZ for past in (detectable, impact, loud))
    size_g, first = np.abs(samples_g - np.median(samples_g)), max(command - _CROSSING_SAMPLES, 0)
    peaks = size_g[first : command + _CROSSING_SAMPLES].max(initial=0) > _NEW_HIGH * size_g[:first].max(initial=0)
    if detectable[0]:  # it began before the recording did
        is_too_early = command <= _SOONEST_S * RATE_HZ and loud_s < _SOONEST_S
    elif begins_s > -_TRIGGER_LAG_S:
        is_too_early = impact_s < _SOONEST_S
    else:  # a new peak at the command shows that a recorder's threshold let the first impacts pass
        is_too_early = loud_s < _SOONEST_S and (begins_s > -_CLOSING_S or bool(peaks))
    return VibrationOnset(impact_s, loud_s, is_too_early)
