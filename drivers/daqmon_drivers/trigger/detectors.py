"""Find opening commands, and vibration, in a stream. Results depend on the samples, never on the blocks."""

import math

import numpy as np

from daqmon_drivers.device import RATE_HZ, Floats, to_samples
from daqmon_drivers.settings import Trigger

_BOUNCE_GAP = to_samples(0.003)  # pulses closer than this are one contact bouncing
LONGEST_BOUNCE = to_samples(0.020)
_RELEASE = to_samples(0.020)  # the line must rest this long before another command counts
_STUCK = to_samples(2.0)
_RING_GAP = to_samples(0.050)  # impacts closer than this belong to one movement
_LONG_AGO = -(2**62)


class CommandDetector:
    """A command is a pulse that outlasts the debounce time. It is dated from the first edge of its bounce."""

    def __init__(self, trigger: Trigger) -> None:
        self._sign = 1 if trigger.edge == "rising" else -1
        self._on_v = self._sign * trigger.threshold_v
        self._off_v = self._on_v - trigger.hysteresis_v
        self._debounce = math.ceil(trigger.debounce_ms * RATE_HZ / 1e3)
        self._on: bool | None = None
        self._fired = False
        self._began = self._rose = self._fell = self._end = _LONG_AGO

    @property
    def is_at_rest(self) -> bool:
        return self._on is False and self._end - self._fell >= _RELEASE

    @property
    def stuck_since(self) -> int | None:
        """The sample from which the line has stayed on, or chattered, for longer than any real command."""
        return self._began if self._fired and not self.is_at_rest and self._end - self._began > _STUCK else None

    def feed(self, volts: Floats, first_sample: int) -> list[int]:
        level = self._sign * volts
        if self._on is None:
            # A line that is already on has no edge to date a capture from.
            self._on = self._fired = bool(level[0] >= self._on_v)
            self._began = self._rose = first_sample
        if not self._on and level.max() < self._on_v:  # nearly every block of the daemon's life
            self._end = first_sample + len(volts)
            return []
        decided = np.flatnonzero((level >= self._on_v) | (level <= self._off_v))
        states = level[decided] >= self._on_v
        commands: list[int] = []
        for index in decided[np.diff(states, prepend=self._on)]:
            self._confirm(first_sample + int(index), commands)
            self._toggle(first_sample + int(index))
        self._end = first_sample + len(volts)
        self._confirm(self._end, commands)
        return commands

    def _confirm(self, now: int, commands: list[int]) -> None:
        if self._on and not self._fired and now - self._rose >= self._debounce:
            self._fired = True
            commands.append(self._began)

    def _toggle(self, now: int) -> None:
        self._on = not self._on
        if not self._on:
            self._fell = now
            return
        self._rose, rested = now, now - self._fell
        self._fired = self._fired and rested < _RELEASE
        if not self._fired and (rested > _BOUNCE_GAP or now - self._began > LONGEST_BOUNCE):
            self._began = now


class VibrationDetector:
    """Finds where one sensor passes a level after a quiet spell."""

    def __init__(self, level_g: float, first_sample: int) -> None:
        self._level_g = level_g
        self._last_loud = first_sample

    def feed(self, samples_g: Floats, first_sample: int) -> list[int]:
        loud = first_sample + np.flatnonzero(np.abs(samples_g) > self._level_g)
        if not loud.size:
            return []
        onsets = loud[np.diff(loud, prepend=self._last_loud) > _RING_GAP]
        self._last_loud = int(loud[-1])
        return [int(onset) for onset in onsets]
