"""A coil's current and its armature's pace. The shape and exponents follow traces of a real low-voltage breaker."""

import numpy as np

from daqmon_drivers.device import RATE_HZ, Floats

USUAL_C = 20.0

_COPPER_PER_C = 0.0039
_RESISTANCE_EXPONENT = 0.5  # 40% more resistance made the real armature 20% slower
_RISE_MS = 1.6  # inductance over resistance
_DIP = 0.42  # the share of the current that the armature's speed takes away, just before it stops
_CUT_MS = 0.3  # the arc across the auxiliary contact
_TAIL_MS = 5.0


def resistance(temperature_c: float) -> float:
    """The coil's resistance, as a share of the usual."""
    return 1 + _COPPER_PER_C * (temperature_c - USUAL_C)


def armature_slowing(supply: float, temperature_c: float) -> float:
    """How many times longer than usual the armature takes. `supply` is a share of the usual voltage."""
    return float(resistance(temperature_c) ** _RESISTANCE_EXPONENT / supply)


def current(supply: float, temperature_c: float, armature_ms: float | None, cut_ms: float) -> Floats:
    """The coil current from the command on, as a share of its usual steady value. A jammed armature gives no dip."""
    ms = np.arange(round((cut_ms + _TAIL_MS) * RATE_HZ / 1e3)) * 1e3 / RATE_HZ
    rise_ms = _RISE_MS / resistance(temperature_c)
    shape = -np.expm1(-ms / rise_ms)
    if armature_ms is not None:
        gathering = (ms / armature_ms) ** 2
        recovering = np.exp(-np.maximum(ms - armature_ms, 0) / rise_ms)
        shape *= 1 - _DIP * np.where(ms < armature_ms, gathering, recovering)
    return np.asarray(shape * np.exp(-np.maximum(ms - cut_ms, 0) / _CUT_MS) * supply / resistance(temperature_c))
