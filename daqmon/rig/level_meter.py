"""A peak-hold meter on a stream's sensors and command lines."""

from collections import deque
from typing import NamedTuple

import numpy as np

from daqmon.config import Config
from daqmon.domain.levels import HOLD_S, CommandState, LiveLevels, SensorPeak
from daqmon_drivers.device import Block, Command, Floats, to_samples
from daqmon_drivers.trigger.lines import CommandLines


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
