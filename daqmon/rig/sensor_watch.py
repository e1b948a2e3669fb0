"""Check each sensor at rest, so that a failed one is found before the next trip, and meter each input's peaks."""

from collections import deque
from functools import cache
from typing import NamedTuple

import numpy as np

from daqmon.config import Config, Limits
from daqmon.domain.levels import HOLD_S, CommandState, LiveLevels, SensorLevels, SensorPeak
from daqmon.rig.cable_watch import CableWatch
from daqmon_drivers.device import RATE_HZ, Block, Command, Floats, to_samples
from daqmon_drivers.settings import Sensor
from daqmon_drivers.trigger.lines import CommandLines
from daqmon_models.signal.screening import rest_noise_g


class _Reading(NamedTuple):
    """The levels of one block."""

    end_sample: int
    peaks_g: Floats  # for each sensor
    lines: dict[Command, tuple[bool, float, float]]  # whether it is on, its last level, and its peak times the sign


class LevelMeter:
    """A peak-hold meter. One thread feeds it, and any may read `levels`."""

    def __init__(self, config: Config) -> None:
        self._names = [sensor.name for sensor in config.sensor]
        self._sign = config.trigger.as_streamed.sign
        self._readings: deque[_Reading] = deque()
        self._samples = 0
        self._counts = dict.fromkeys(Command, 0)
        self._last_began = dict.fromkeys(Command, -1)

    def feed(self, block: Block, lines: CommandLines) -> None:
        """Measure a block that `lines` has already been given."""
        if not block.length:
            return
        states = {}
        for command, detector in lines.detectors.items():
            spans = [span for span in detector.recent if span.began > self._last_began[command]]
            if spans:
                self._counts[command] += len(spans)
                self._last_began[command] = spans[-1].began
            volts = lines.own_line(command, block.commands_v)
            is_on = bool(detector.recent) and detector.recent[-1].ended is None
            states[command] = (is_on, float(volts[-1]), float((self._sign * volts).max()))
        with np.errstate(all="ignore"):  # a replay may hold any number
            peaks_g = np.abs(block.sensors_g - block.sensors_g.mean(axis=1, keepdims=True)).max(axis=1)
        self._samples += block.length
        self._readings.append(_Reading(self._samples, peaks_g, states))
        while self._readings[0].end_sample < self._samples - to_samples(HOLD_S):
            self._readings.popleft()

    @property
    def levels(self) -> LiveLevels:
        """The present levels. Every number is finite, since JSON has no other kind."""
        readings = self._readings.copy()
        if not readings:
            return LiveLevels()
        peaks_g = _finite([reading.peaks_g for reading in readings]).max(axis=0).round(3)
        sensors = [SensorPeak(name=name, peak_g=peak_g) for name, peak_g in zip(self._names, peaks_g, strict=True)]
        commands = []
        for command in readings[-1].lines:
            is_on, levels_v, peaks_v = _finite([reading.lines[command] for reading in readings]).round(3).T
            commands.append(
                CommandState(
                    name=command.value,
                    is_on=bool(is_on[-1]),
                    level_v=levels_v[-1],
                    peak_v=self._sign * peaks_v.max(),
                    count=self._counts[command],
                )
            )
        return LiveLevels(sensors=sensors, commands=commands)


def _finite(rows: object) -> Floats:
    return np.nan_to_num(np.array(rows, dtype=np.float64), posinf=0, neginf=0)


_FLAT_MV = 0.005  # a tenth of the module's own noise
_MAINS_HZ = (50, 60)
_HUM_SAMPLES = RATE_HZ // 10  # whole cycles of both
_OFFSET_STRIDE = 7  # of the samples that are enough for a median; it shares no factor with a cycle of the mains
_NOISIER_RATIO, _QUIETER_RATIO = 10, 4  # against the sensor's usual noise
_HARMLESS_SHARE = 0.2  # of the limit: noise below it is no fault, however quiet the sensor used to be
_BAD_SECONDS, _GOOD_SECONDS = 3, 30  # one operation disturbs a second or two; a loose contact must not flap the alarm


@cache
def _mains() -> Floats:
    turns = 2 * np.pi * np.outer(_MAINS_HZ, np.arange(_HUM_SAMPLES) / RATE_HZ)
    return np.stack([np.cos(turns), np.sin(turns)])


def measure(name: str, second_g: Floats) -> SensorLevels:
    """Levels over one second, by statistics that an operation within it barely moves."""
    second_g = np.nan_to_num(second_g, posinf=0, neginf=0)
    hums_g = np.hypot(*(_mains() @ second_g.reshape(-1, _HUM_SAMPLES).T)) * 2 / _HUM_SAMPLES
    hum_g = float(np.median(hums_g, axis=1).max())
    return SensorLevels(
        name=name, noise_g=rest_noise_g(second_g), offset_g=float(np.median(second_g[::_OFFSET_STRIDE])), hum_g=hum_g
    )


def _is_flat(noise_g: float | None, sensor: Sensor) -> bool:
    return (noise_g or 0.0) * sensor.sensitivity_mv_per_g < _FLAT_MV


def problem(levels: SensorLevels, sensor: Sensor, limits: Limits, usual_noise_g: float | None = None) -> str | None:
    """What is wrong with a sensor's resting levels, as an alarm's message; None if nothing is."""
    noise_g, offset_g, hum_g = levels.noise_g or 0.0, levels.offset_g or 0.0, levels.hum_g or 0.0
    usual_g = usual_noise_g or noise_g
    if abs(offset_g) > limits.rest_offset_g:
        return f"offset of {offset_g:.2g} g at rest; check for an open or shorted cable"
    if _is_flat(noise_g, sensor):
        return "flat at rest; check the sensor and its cable"
    if hum_g > limits.mains_hum_g:
        return f"mains hum of {hum_g:.2g} g at rest; check the shield, and that the sensor is isolated from the frame"
    if noise_g > min(limits.rest_noise_g, max(_NOISIER_RATIO * usual_g, _HARMLESS_SHARE * limits.rest_noise_g)):
        return f"noise of {noise_g:.2g} g rms at rest; check the connectors for looseness or moisture"
    if noise_g < usual_g / _QUIETER_RATIO:
        return f"noise has fallen from {usual_g:.2g} to {noise_g:.2g} g rms; the sensor may be disconnected"
    return None


class SensorWatch:
    """Checks one sensor's cable and, once a second, its resting levels."""

    def __init__(self, sensor: Sensor, limits: Limits) -> None:
        self.levels = SensorLevels(name=sensor.name)
        self.cable = CableWatch(sensor)
        self.usual_noise_g: float | None = None  # the model's, or else the first good reading
        self._sensor, self._limits = sensor, limits
        self._at_rest: str | None = None
        self._contrary_seconds = 0

    @property
    def problem(self) -> str | None:
        return self.cable.fault.value if self.cable.fault else self._at_rest

    def stays_flat(self, window_g: Floats) -> bool:
        """Whether the sensor was flat at rest, and is in this window too. A recording may be silent only at rest."""
        was_flat = self._at_rest is not None and _is_flat(self.levels.noise_g, self._sensor)
        return was_flat and _is_flat(float(np.nan_to_num(window_g, posinf=0, neginf=0).std()), self._sensor)

    def feed(self, second_g: Floats) -> None:
        self.levels = measure(self._sensor.name, second_g)
        found = problem(self.levels, self._sensor, self._limits, self.usual_noise_g)
        if not found and self.usual_noise_g is None:
            self.usual_noise_g = self.levels.noise_g
        self._contrary_seconds = self._contrary_seconds + 1 if bool(found) != bool(self._at_rest) else 0
        if self._contrary_seconds >= (_BAD_SECONDS if found else _GOOD_SECONDS):
            self._at_rest, self._contrary_seconds = found, 0
