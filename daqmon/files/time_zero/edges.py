"""Where a command or a coil current begins, in a track of any size, sign or rate."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from daqmon.files.recording import Samples
from daqmon_drivers.trigger.probe import LONGEST_RISE, rise_start
from daqmon_models.arrays import RATE_HZ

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
    """The first sample of each pulse that lasts, with its bounce."""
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
