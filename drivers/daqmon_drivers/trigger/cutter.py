"""Cut captures from a stream, with history and with no dead time: windows may overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daqmon_drivers.device import BLOCK_SAMPLES, RATE_HZ, Block, Command, Floats, to_samples
from daqmon_drivers.settings import Trigger
from daqmon_drivers.trigger.detectors import LONGEST_RISE, rise_start
from daqmon_drivers.trigger.lines import CommandLines, DetectedCommand
from daqmon_drivers.trigger.vibration import Onset, VibrationDetector

PRE_SAMPLES = to_samples(0.050)
OWN_WINDOW_MS = 90.0  # vibration that begins later than this in a window gets a window of its own
CLICK_LEAD_MS = 30.0  # a stroke follows its own armature's click sooner than this

_HISTORY = RATE_HZ
_CHUNK = 4_096
_EARLY = to_samples(0.002)  # a trip coil can shake a sensor before the isolator has passed its command


@dataclass(frozen=True)
class Window:
    """The samples around one command or onset of vibration."""

    command: Command | None
    trigger_sample: int
    sensors_g: NDArray[np.float32]  # shorter than a full window if a gap cut it off
    command_v: NDArray[np.float32]  # its own command's line, or else the opening command's
    pre_samples: int
    history: NDArray[np.float32]  # the sensors, over up to a second before the trigger
    held_samples: int = 0  # how much of the window its command lasted
    is_masked: bool = False  # its command was cancelled by a closing command on the same input
    was_on: bool = False  # its command was already on as the stream started
    next_command: int | None = None  # samples until a command of another kind that begins within it

    @property
    def commanded(self) -> bool:
        return self.command is not None


class Cutter:
    """Cuts windows from one unbroken run of samples. After a gap, `finish` it and make another."""

    def __init__(self, sensors: int, trigger: Trigger, first_sample: int = 0) -> None:
        self._trigger = trigger.as_streamed
        self.lines = CommandLines(self._trigger)
        self._vibration = [VibrationDetector(trigger.vibration_g, first_sample) for _ in range(sensors)]
        self._sensors = sensors
        self._window = trigger.window_samples
        self.longest_wait = self._window + LONGEST_RISE  # samples from a trigger until its window is cut
        self._kept = _HISTORY + self.longest_wait
        self._buffer = np.empty((sensors + len(self._trigger.inputs), 2 * self._kept + _CHUNK), dtype=np.float32)
        self._start = self.end = first_sample
        self._commands: list[DetectedCommand] = []
        self._onsets: list[Onset] = []
        self._latest: Window | None = None

    @property
    def is_cutting(self) -> bool:
        return bool(self._commands or self._onsets)

    @property
    def enough_samples(self) -> int:
        """How many samples to read next: a whole block, or what would finish a command's window."""
        lacking = (detected.span.began + self._window - self.end for detected in self._commands)
        return max(min([BLOCK_SAMPLES, *lacking]), 1)

    def ignore_below(self, level_g: float) -> None:
        """From now on, let only vibration past both this level and the configured one begin a window."""
        for detector in self._vibration:
            detector.level_g = max(level_g, self._trigger.vibration_g)

    def feed(self, block: Block) -> list[Window]:
        """Take the next block, and return the windows that it completes."""
        windows = []
        for offset in range(0, block.length, _CHUNK):
            chunk = block.part(offset, offset + _CHUNK)
            rows, commands = self.lines.feed(chunk.commands_v, self.end)
            self._commands += commands
            for detector, row in zip(self._vibration, chunk.sensors_g, strict=True):
                self._onsets += detector.feed(row, self.end)
            self._append(np.vstack([chunk.sensors_g, *rows]))
            windows += self._release(self.end - self._window)
        return windows

    def finish(self) -> list[Window]:
        """Return the unfinished windows, cut short."""
        return self._release(self.end)

    def _append(self, chunk: Floats) -> None:
        used = self.end - self._start
        if used + chunk.shape[1] > self._buffer.shape[1]:
            self._buffer[:, : self._kept] = self._buffer[:, used - self._kept : used]
            self._start, used = self.end - self._kept, self._kept
        self._buffer[:, used : used + chunk.shape[1]] = chunk
        self.end += chunk.shape[1]

    def _release(self, up_to: int) -> list[Window]:
        self._commands.sort(key=lambda detected: detected.span.began)
        self._onsets.sort(key=lambda onset: (onset.sample, onset.is_fresh))
        windows: list[Window] = []
        while True:
            edge = self._commands[0].span.began if self._commands else up_to + 1
            if self._onsets and self._onsets[0].sample < min(edge, up_to + 1):
                onset = self._onsets.pop(0)
                if self._is_explained(onset):
                    continue
                self._latest = self._cut(onset.sample, None)
            elif edge <= up_to:
                detected = self._commands.pop(0)
                self._latest = self._cut(self._start_of(detected), detected)
            else:
                return windows
            windows.append(self._latest)

    def _is_explained(self, onset: Onset) -> bool:
        """Whether this onset needs no window of its own, because a command's window or the latest one covers it."""
        if self._commands and self._start_of(self._commands[0]) - onset.sample <= _EARLY:
            return True
        if self._latest is None:
            return False
        # A window that a spike or a knock began is no place to measure a stroke from.
        reach_ms = CLICK_LEAD_MS if onset.is_fresh and not self._latest.commanded else OWN_WINDOW_MS
        return onset.sample - self._latest.trigger_sample < to_samples(reach_ms / 1e3)

    def _start_of(self, detected: DetectedCommand) -> int:
        """The sample at which a command began. With a probe, that is the start of the current's rise."""
        edge = detected.span.began
        if not self._trigger.amperes_per_volt or detected.is_masked or detected.span.was_on:
            return edge
        first = max(edge - LONGEST_RISE, self._start)
        rows = self._held(first, edge + LONGEST_RISE)[self._sensors :]
        current = self._trigger.sign * self.lines.own_line(detected.command, rows)
        return first + rise_start(current, edge - first)

    def _held(self, start: int, stop: int) -> Floats:
        """The buffered samples between two sample numbers, as far as there are any."""
        return self._buffer[:, max(start - self._start, 0) : min(stop, self.end) - self._start].astype(np.float64)

    def _cut(self, sample: int, detected: DetectedCommand | None) -> Window:
        pre, stop = min(sample - self._start, PRE_SAMPLES), sample + self._window
        sensors_g, lines_v = np.split(self._held(sample - pre, stop), [self._sensors])
        command = detected.command if detected else None
        later = (self._start_of(other) for other in self._commands if other.command is not command)
        return Window(
            command=command,
            trigger_sample=sample,
            sensors_g=sensors_g.astype(np.float32),
            command_v=(self.lines.own_line(command, lines_v) if command else lines_v[0]).astype(np.float32),
            pre_samples=pre,
            history=self._held(sample - _HISTORY, sample)[: self._sensors].astype(np.float32),
            held_samples=min(detected.span.ended or stop, stop) - sample if detected else 0,
            is_masked=bool(detected and detected.is_masked),
            was_on=bool(detected and detected.span.was_on),
            next_command=next((start - sample for start in later if sample <= start < stop), None),
        )
