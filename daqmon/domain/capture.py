"""One event's samples and channels, and all that was known when they were taken."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from daqmon.base.errors import DaqmonError
from daqmon_models.arrays import RATE_HZ, RECORD_MS, Floats, samples_in
from daqmon_models.signal.screening import still_ringing
from daqmon_models.waveform import UNKNOWN_CONDITIONS, Conditions, Waveform

_RATE_SLACK = 0.1  # of two slow recordings, whose bands are then much the same


class Role(StrEnum):
    """What a channel carries."""

    VIBRATION = "vibration"
    COMMAND = "command"
    COIL = "coil"


_UNITS = {Role.VIBRATION: "g", Role.COMMAND: "V", Role.COIL: "A"}


class Channel(BaseModel, frozen=True):
    """The name, role and set-up of one row of a capture."""

    name: str
    role: Role = Role.VIBRATION
    identity: str | None = None  # all that would change its readings; unknown for a file
    range_g: float | None = None
    low_rate_hz: float | None = None  # for a file recorded too slowly to hold the whole band
    position: str | None = None  # this and the mounting are for people, and no model checks them
    mounting: str | None = None

    @property
    def unit(self) -> str:
        return _UNITS[self.role]


COMMAND_CHANNEL = Channel(name="command", role=Role.COMMAND)
COIL_CHANNEL = Channel(name="coil", role=Role.COIL)


def setup_difference(expected: tuple[Channel, ...], found: tuple[Channel, ...]) -> str | None:
    """In words, how two sets of sensors differ, or None. They are matched by position, not by name."""
    if len(expected) != len(found):
        return f"{len(found)} sensor(s) instead of {len(expected)}"
    for was, now in zip(expected, found, strict=True):
        if was.identity and now.identity and was.identity != now.identity:
            return f"sensor {now.name} is ({now.identity}) instead of ({was.identity})"
        was_hz, now_hz = was.low_rate_hz or RATE_HZ, now.low_rate_hz or RATE_HZ
        if abs(now_hz / was_hz - 1) > _RATE_SLACK:
            return f"recorded at {now_hz:g} S/s instead of {was_hz:g}"
    return None


def sensor_positions(names: Sequence[str], wanted: Sequence[str]) -> frozenset[int]:
    """The positions of the sensors that are named, in any letter case."""
    positions = {name.casefold(): index for index, name in enumerate(names)}
    for name in wanted:
        if name.casefold() not in positions:
            raise DaqmonError(f"no sensor is named {name!r}; there are {', '.join(names) or 'none'}")
    return frozenset(positions[name.casefold()] for name in wanted)


SIMULATED_SOURCE = "simulated"
REPLAY_SOURCE = "replay"
IMPORT_SOURCE = "import"


def is_field_source(source: str | None) -> bool:
    """Whether a source is a device on a real breaker."""
    return source not in (None, SIMULATED_SOURCE, REPLAY_SOURCE, IMPORT_SOURCE)


_ON_QUANTILE = 0.97  # of a command's window: its level, even if it is short
_LEAST_HELD_MS, _SURELY_HELD_MS = 120.0, 200.0  # a command is held if it is on as its record ends, or for the longer
_LAST_SAMPLES = 128
_HELD_SHARE = 0.35  # low enough for a line that chatters
_LEAST_SWING = 0.05  # in volts or amperes; any less is a line's noise


class Kind(StrEnum):
    """The kind of an event."""

    OPENING = "opening"
    CLOSE_OPEN = "close_open"  # an opening while the closing before it still rings
    CLOSING = "closing"
    VIBRATION = "vibration"  # with no command, and not known to be an operation


class Context(BaseModel, frozen=True):
    """A capture's metadata: its time, source, channels, command and conditions."""

    time_s: float  # of the trigger, since 1970 in UTC
    source: str
    simulated: bool
    channels: tuple[Channel, ...]  # one for each row of the samples
    breaker: str = ""
    command: Kind | None = Kind.OPENING  # what the breaker was told to do: an opening, a closing or nothing
    recognised: Kind | None = None  # its kind, where the events before it tell more than its samples
    next_command_ms: float | None = None  # when a command of another kind came within its window
    trigger_sample: int = 0  # among those received since the daemon started, or in the file
    pre_samples: int = 0
    window_ms: float = RECORD_MS  # how long after the trigger it was meant to run
    rest_noise_g: tuple[float | None, ...]  # for each sensor
    conditions: Conditions = UNKNOWN_CONDITIONS
    flaw: str | None = None  # why it cannot be judged, if acquisition knows
    command_was_on: bool = False  # as the stream started, so that the trigger is not the command's edge
    failed_sensors: tuple[int, ...] = ()  # by position: those known at the time to give no signal
    recharge_g: float = 0.0  # the peak of a motor or a pump that was running, and so is in the record
    origin: str | None = None  # the file that it came from
    later_stroke_s: float | None = None  # from that file's start, if it holds another stroke after the window

    @property
    def sensors(self) -> tuple[Channel, ...]:
        return tuple(channel for channel in self.channels if channel.role is Role.VIBRATION)

    @property
    def commanded(self) -> bool:
        return self.command is not None

    @property
    def imported(self) -> bool:
        return self.source == IMPORT_SOURCE


@dataclass(frozen=True)
class Capture:
    """The samples of one window, with their context."""

    context: Context
    samples: NDArray[np.float32]  # a row for each of the context's channels, in that channel's unit

    def rows(self, role: Role) -> list[Floats]:
        pairs = zip(self.context.channels, self.samples, strict=True)
        return [row.astype(np.float64) for channel, row in pairs if channel.role is role]

    def from_trigger(self, role: Role) -> Floats | None:
        """The command or the coil current from the trigger on; None if it was not recorded."""
        rows = self.rows(role)
        return rows[0][self.context.pre_samples :] if rows else None

    def with_context(self, **changes: object) -> "Capture":
        return Capture(self.context.model_copy(update=changes), self.samples)

    @cached_property
    def command_is_held(self) -> bool:
        """Whether the command is still on when an auxiliary contact would have ended it. False if not recorded."""
        pre = self.context.pre_samples
        for line in (*self.rows(Role.COMMAND), *self.rows(Role.COIL)):
            if len(line) - pre >= samples_in(_LEAST_HELD_MS):
                swing = np.abs(line[pre:][: samples_in(_SURELY_HELD_MS)] - (np.median(line[:pre]) if pre else 0.0))
                on = np.quantile(swing, _ON_QUANTILE)
                threshold = _HELD_SHARE * on
                has_command = threshold > _LEAST_SWING
                is_on_at_end = np.mean(swing[-_LAST_SAMPLES:]) > threshold
                return bool(has_command and is_on_at_end)
        return False

    @cached_property
    def waveforms(self) -> list[Waveform]:
        """Each sensor's part of the capture."""
        context, pre, coil_a = self.context, self.context.pre_samples, self.from_trigger(Role.COIL)
        sensors = zip(context.sensors, context.rest_noise_g, self.rows(Role.VIBRATION), strict=True)
        length = samples_in(context.window_ms)
        timed = context.commanded and not context.command_was_on
        return [
            Waveform(row[pre:], row[:pre], noise_g, sensor.range_g, coil_a, context.conditions, timed, length)
            for sensor, noise_g, row in sensors
        ]

    @cached_property
    def kind(self) -> Kind:
        if self.context.recognised:
            return self.context.recognised
        if self.context.command is not Kind.OPENING:
            return self.context.command or Kind.VIBRATION
        # By a majority, so that one crackling cable cannot excuse the other poles from judgement.
        ringing = sum(map(still_ringing, self.waveforms))
        return Kind.CLOSE_OPEN if 2 * ringing > len(self.waveforms) else Kind.OPENING

    @property
    def direction(self) -> Kind:
        """An operation's kind, with the opening of a close-open counted as an opening."""
        return Kind.CLOSING if self.kind is Kind.CLOSING else Kind.OPENING

    @cached_property
    def blob(self) -> bytes:
        return self.samples.astype("<f4").tobytes()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.blob).hexdigest()[:32]
