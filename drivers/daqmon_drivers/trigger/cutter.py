"""Cut captures from a stream, with history and with no dead time: windows may overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daqmon_drivers.device import RATE_HZ, WINDOW_SAMPLES, Block, Floats, to_samples
from daqmon_drivers.settings import Trigger
from daqmon_drivers.trigger.detectors import CommandDetector, VibrationDetector

PRE_SAMPLES = to_samples(0.050)
_HISTORY = RATE_HZ
_CHUNK = 4_096
_KEPT = _HISTORY + WINDOW_SAMPLES
_EARLY = to_samples(0.002)  # a trip coil can shake a sensor before the isolator has passed its command


@dataclass(frozen=True)
class Window:
    commanded: bool
    trigger_sample: int
    sensors_g: NDArray[np.float32]  # shorter than a full window if a gap cut it off
    command_v: NDArray[np.float32]
    pre_samples: int
    history: NDArray[np.float32]  # the sensors, over up to a second before the trigger


class Cutter:
    """For one unbroken run of samples. After a gap, `finish` it and make another."""

    def __init__(self, sensors: int, trigger: Trigger, first_sample: int = 0) -> None:
        self.commands = CommandDetector(trigger.as_streamed)
        self._vibration = [VibrationDetector(trigger.vibration_g, first_sample) for _ in range(sensors)]
        self._sensors = sensors
        self._buffer = np.empty((sensors + 1, 2 * _KEPT + _CHUNK), dtype=np.float32)
        self._start = self.end = first_sample
        self._pending: list[tuple[int, bool]] = []
        self._covered_until = first_sample

    @property
    def is_cutting(self) -> bool:
        return bool(self._pending)

    def feed(self, block: Block) -> list[Window]:
        cuts = []
        for offset in range(0, block.length, _CHUNK):
            chunk = block.part(offset, offset + _CHUNK)
            self._pending += [(sample, True) for sample in self.commands.feed(chunk.commands_v[0], self.end)]
            for detector, row in zip(self._vibration, chunk.sensors_g, strict=True):
                self._pending += [(sample, False) for sample in detector.feed(row, self.end)]
            self._append(np.vstack([chunk.sensors_g, chunk.commands_v]))
            cuts += self._release(self.end - WINDOW_SAMPLES)
        return cuts

    def finish(self) -> list[Window]:
        return self._release(self.end)

    def _append(self, chunk: Floats) -> None:
        used = self.end - self._start
        if used + chunk.shape[1] > self._buffer.shape[1]:
            self._buffer[:, :_KEPT] = self._buffer[:, used - _KEPT : used]
            self._start, used = self.end - _KEPT, _KEPT
        self._buffer[:, used : used + chunk.shape[1]] = chunk
        self.end += chunk.shape[1]

    def _release(self, up_to: int) -> list[Window]:
        self._pending.sort()
        cuts = []
        while self._pending and self._pending[0][0] <= up_to:
            sample, commanded = self._pending.pop(0)
            answered = any(is_command and later - sample <= _EARLY for later, is_command in self._pending)
            if commanded or not (answered or sample < self._covered_until):
                self._covered_until = sample + WINDOW_SAMPLES
                cuts.append(self._cut(sample, commanded))
        return cuts

    def _cut(self, sample: int, commanded: bool) -> Window:
        at, used = sample - self._start, self.end - self._start
        pre = min(at, PRE_SAMPLES)
        window = self._buffer[:, at - pre : min(at + WINDOW_SAMPLES, used)].copy()
        history = self._buffer[: self._sensors, max(at - _HISTORY, 0) : at].copy()
        return Window(commanded, sample, window[: self._sensors], window[self._sensors], pre, history)
