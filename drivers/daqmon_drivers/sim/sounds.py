"""What a simulated sensor picks up besides the breaker's strokes: a tap, and the recharging of the spring."""

from collections.abc import Sequence

import numpy as np

from daqmon_drivers.device import RATE_HZ, Floats, to_samples
from daqmon_drivers.settings import Step

_PEAK_G = 2.0  # at severity 1: far above the noise, and below the default level at which vibration is archived
_RING_HZ, _DECAY_PER_S, _LENGTH_S = 2_000.0, 200.0, 0.05
_MOTOR_G = 0.6  # rms
_PAWL_G, _PAWL_PERIOD_S = 7.0, 0.25


def tap_g(sensors: Sequence[str], step: Step) -> Floats:
    """One row for each sensor. The step's sensor rings, or all of them if it names none."""
    ringing_g = _PEAK_G * step.severity * _ringing(np.arange(to_samples(_LENGTH_S)) / RATE_HZ)
    return np.outer([step.sensor in (None, name) for name in sensors], ringing_g)


def recharge_g(first_sample: int, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """A block of a motor's noise and its ratchet's clicks, this many samples after the motor started."""
    time_s = (first_sample + np.arange(shape[1])) / RATE_HZ
    return rng.normal(0, _MOTOR_G, shape) + _PAWL_G * _ringing(time_s % _PAWL_PERIOD_S)


def _ringing(age_s: Floats) -> Floats:
    return np.exp(-_DECAY_PER_S * age_s) * np.sin(2 * np.pi * _RING_HZ * age_s)
