"""Watch a sensor at rest, so that it is found failed before the next trip and not by it."""

from functools import cache

import numpy as np

from daqmon.config import Limits
from daqmon.domain.levels import SensorLevels
from daqmon_drivers.device import RATE_HZ, Floats
from daqmon_drivers.settings import Sensor
from daqmon_models.signal.screening import rest_noise_g

_FLAT_MV = 0.005  # a tenth of the module's own noise
_BAD_SECONDS, _GOOD_SECONDS = 3, 30  # one operation spoils a second or two; a loose contact must not flap the alarm


@cache
def _mains() -> Floats:
    turns = 2 * np.pi * np.outer([50, 60], np.arange(RATE_HZ) / RATE_HZ)
    return np.stack([np.cos(turns), np.sin(turns)])


def measure(name: str, second_g: Floats) -> SensorLevels:
    """Levels over one second, by statistics that an operation within it barely moves."""
    second_g = np.nan_to_num(second_g, posinf=0, neginf=0)
    hum_g = float(np.hypot(*(_mains() @ second_g)).max()) * 2 / RATE_HZ
    return SensorLevels(
        name=name, noise_g=rest_noise_g(second_g), offset_g=float(np.median(second_g[::7])), hum_g=hum_g
    )


def problem(levels: SensorLevels, sensor: Sensor, limits: Limits, usual_noise_g: float | None = None) -> str | None:
    noise_g, offset_g, hum_g = levels.noise_g or 0.0, levels.offset_g or 0.0, levels.hum_g or 0.0
    usual_g = usual_noise_g or noise_g
    if abs(offset_g) > limits.rest_offset_g:
        return f"offset of {offset_g:.2g} g at rest; check for an open or shorted cable"
    if noise_g * sensor.sensitivity_mv_per_g < _FLAT_MV:
        return "flat at rest; check the sensor and its cable"
    if hum_g > limits.mains_hum_g:
        return f"mains hum of {hum_g:.2g} g at rest; check the shield, and that the sensor is isolated from the frame"
    if noise_g > min(limits.rest_noise_g, max(10 * usual_g, 0.2 * limits.rest_noise_g)):
        return f"noise of {noise_g:.2g} g rms at rest; check the connectors for looseness or moisture"
    if noise_g < usual_g / 4:
        return f"noise has fallen from {usual_g:.2g} to {noise_g:.2g} g rms; the sensor may be disconnected"
    return None


class SensorWatch:
    def __init__(self, sensor: Sensor, limits: Limits) -> None:
        self.levels = SensorLevels(name=sensor.name)
        self.problem: str | None = None
        self.usual_noise_g: float | None = None  # the model's, or else the first sound reading
        self._sensor, self._limits = sensor, limits
        self._contrary_seconds = 0

    def feed(self, second_g: Floats) -> None:
        self.levels = measure(self._sensor.name, second_g)
        found = problem(self.levels, self._sensor, self._limits, self.usual_noise_g)
        if not found and self.usual_noise_g is None:
            self.usual_noise_g = self.levels.noise_g
        self._contrary_seconds = self._contrary_seconds + 1 if bool(found) != bool(self.problem) else 0
        if self._contrary_seconds >= (_BAD_SECONDS if found else _GOOD_SECONDS):
            self.problem, self._contrary_seconds = found, 0
