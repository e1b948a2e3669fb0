"""A light tap beside a simulated sensor, for rehearsing the tap test."""

from collections.abc import Sequence

import numpy as np

from daqmon_drivers.device import RATE_HZ, Floats, to_samples
from daqmon_drivers.settings import Step

_PEAK_G = 2.0  # at severity 1: far above the noise, and below the default level at which vibration is archived
_RING_HZ, _DECAY_PER_S, _LENGTH_S = 2_000.0, 200.0, 0.05


def tap_g(sensors: Sequence[str], step: Step) -> Floats:
    """One row for each sensor. The step's sensor rings, or all of them if it names none."""
    time_s = np.arange(to_samples(_LENGTH_S)) / RATE_HZ
    ringing_g = _PEAK_G * step.severity * np.exp(-_DECAY_PER_S * time_s) * np.sin(2 * np.pi * _RING_HZ * time_s)
    return np.outer([step.sensor in (None, name) for name in sensors], ringing_g)
