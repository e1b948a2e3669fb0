"""Find the commands on one line, of a voltage or of a clip-on probe, however the samples are divided into blocks."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daqmon_drivers.device import RATE_HZ, Floats, to_samples
from daqmon_drivers.settings import Trigger

LONGEST_RISE = to_samples(0.010)  # from the start of a coil's current until it passes the threshold

_REST = to_samples(0.100)  # whole cycles of 50 and 60 Hz
_STRIDE = 5  # of the samples that are enough to measure a rest
_FIRST_LOOK = 64
_SPIKE_FILTER = 5
_FOOT, _KNEE = 0.1, 0.35  # shares of the first peak, between which an inductor's current is nearly straight


class ProbeZero:
    """Follows a Hall probe's zero, which drifts with temperature by more than a small coil's threshold."""

    def __init__(self, trigger: Trigger) -> None:
        self._threshold_v, self._most_v = trigger.on_v, trigger.most_zero_v
        self._zero_v: float | None = None
        self._rest = np.empty(_REST)
        self._filled = 0

    def feed(self, volts: Floats) -> Floats:
        """Return the samples with the probe's zero offset subtracted, and update the estimate of that offset."""
        if self._zero_v is None:
            first_v = float(np.median(volts[:_FIRST_LOOK]))
            self._zero_v = first_v if abs(first_v) <= self._most_v else 0.0
        pieces = []
        while volts.size:
            taken, volts = np.split(volts, [_REST - self._filled])
            pieces.append(taken - self._zero_v)
            self._rest[self._filled : self._filled + len(taken)] = taken
            self._filled = (self._filled + len(taken)) % _REST
            if not self._filled:
                self._zero_v = self._followed(self._zero_v)
        return np.concatenate(pieces)

    def _followed(self, zero_v: float) -> float:
        ordered = np.sort(self._rest[::_STRIDE])
        outliers = len(ordered) // 20
        low_v, level_v, high_v = (float(ordered[at]) for at in (outliers, len(ordered) // 2, -outliers))
        # A level far from the zero is a current, unless it is 0 V: then someone has zeroed the probe.
        is_near = min(abs(level_v - zero_v), abs(level_v)) < self._threshold_v
        is_steady = high_v - low_v < self._threshold_v
        return level_v if is_near and is_steady and abs(level_v) <= self._most_v else zero_v


def rise_start(current: Floats, edge: int) -> int:
    """Where a current that passes a threshold at `edge` left zero, whatever its size.

    The threshold's own moment would come later as the supply sags, and hide part of the delay that this causes.
    """
    first = max(edge - LONGEST_RISE, 0)
    around = np.nan_to_num(current[first : edge + LONGEST_RISE], posinf=0, neginf=0)
    smooth = np.median(sliding_window_view(np.pad(around, _SPIKE_FILTER // 2, mode="edge"), _SPIKE_FILTER), axis=1)
    at = edge - first
    peak = smooth[at:].max()
    knee = at + int(np.argmax(smooth[at:] >= _KNEE * peak))
    below = np.flatnonzero(smooth[:knee] <= _FOOT * peak)
    if peak <= 0 or not below.size:
        return edge
    foot = int(below[-1])
    slope, height = np.polyfit(np.arange(knee + 1 - foot), smooth[foot : knee + 1], 1)
    if slope <= 0:
        return edge
    return int(np.clip(round(first + foot - height / slope), first, edge))


_LONGEST_BOUNCE = to_samples(0.100)  # under a window's length, so that captures still leave in order
RELEASE = to_samples(0.020)  # the line must rest this long before another command counts

_BOUNCE_GAP = to_samples(0.005)  # pulses closer than this are one contact bouncing
_LEAST_DUTY = 0.05  # a long train of pulses that is on for less of its time is interference
_DEBOUNCES_OF_CHATTER = 4  # brief pulses that add up to this many debounce times are an attempt to operate
_STUCK = to_samples(2.0)
_RECENT_COMMANDS = 16
_LONG_AGO = -(2**62)

_SPIKE = 4  # samples; the module's filter widens the briefest spike to two or three
_STEADY = to_samples(0.012)  # longer than a half cycle of the mains
_CHATTER_PULSES = 3
_RAPID_COMMANDS, _RAPID_WITHIN = 4, to_samples(0.4)  # no protection repeats itself so fast


@dataclass
class Span:
    """One command, from its first edge to its last."""

    began: int
    ended: int | None = None  # None while it is on
    was_on: bool = False  # as the stream started, so that `began` is not its edge

    def reaches(self, sample: int) -> bool:
        """Whether the sample lies within it, or in the moment after it when a coil kicks back."""
        return self.began <= sample and (self.ended is None or sample <= self.ended + RELEASE)


class _Train:
    """Pulses with no rest between them. A bouncing contact settles, and a chattering one does not."""

    def __init__(self, began: int, debounce: int) -> None:
        self.began = self.fell = self._unsettled_from = began
        self.reported = False
        self._debounce = debounce
        self._on_samples = self._unsettled_pulses = self._dropouts = 0
        self._settled = False

    def add(self, rose: int, fell: int) -> None:
        length = fell - rose
        if length >= _SPIKE and rose - self.fell > _BOUNCE_GAP:
            self._dropouts += 1
        if length >= _STEADY:
            self._settled, self._unsettled_from, self._unsettled_pulses = True, fell, 0
        elif length >= _SPIKE or rose - self.fell < _SPIKE:
            self._unsettled_pulses += 1
        self._on_samples += length
        self.fell = fell

    def chatters(self, is_over: bool) -> bool:
        if self._on_samples < self._debounce:
            return False
        if self._dropouts >= _CHATTER_PULSES:
            return True
        if self._unsettled_pulses < _CHATTER_PULSES:
            return False
        unsettled = self.fell - self._unsettled_from
        never_settled = is_over and not self._settled and unsettled > _BOUNCE_GAP
        return never_settled or unsettled > _LONGEST_BOUNCE


class CommandDetector:
    """Detects commands: pulses that outlast the debounce time, or chatter that would energise a coil.

    A command is dated from the first edge of its bounce.
    """

    def __init__(self, trigger: Trigger) -> None:
        self.recent: deque[Span] = deque(maxlen=_RECENT_COMMANDS)
        self._sign, self._on_v, self._off_v = trigger.sign, trigger.on_v, trigger.off_v
        self._debounce = math.ceil(trigger.debounce_ms * RATE_HZ / 1e3)
        self._on: bool | None = None
        self._fired = False
        self._on_from_start: int | None = None  # the first sample, if the line was on already
        self._began = self._rose = self._fell = self._end = _LONG_AGO
        self._on_samples = 0  # since `_began`
        self._train: _Train | None = None
        self._chatter: list[int] = []

    @property
    def is_at_rest(self) -> bool:
        return self._on is False and self._end - self._fell >= RELEASE

    @property
    def stuck_since(self) -> int | None:
        """The sample from which the line has stayed on, or chattered, for longer than any real command."""
        return self._began if self._fired and not self.is_at_rest and self._end - self._began > _STUCK else None

    def take_chatter(self) -> list[int]:
        """Where each chatter began that has been found since the last call."""
        found, self._chatter = self._chatter, []
        return found

    def feed(self, volts: Floats, first_sample: int) -> list[Span]:
        """Take the next samples, and return the new commands."""
        level = self._sign * volts
        if self._on is None:
            self._on = bool(level[0] >= self._on_v)
            self._began = self._rose = first_sample
            self._on_from_start = first_sample if self._on else None
        commands: list[Span] = []
        if self._on or not level.max() < self._on_v:  # false for nearly every block of the daemon's life
            decided = np.flatnonzero((level >= self._on_v) | (level <= self._off_v))
            states = level[decided] >= self._on_v
            for index in decided[np.diff(states, prepend=self._on)]:
                now = first_sample + int(index)
                self._catch_up(now, commands)
                if self._on:
                    self._fall(now)
                else:
                    self._rise(now)
        self._end = first_sample + len(volts)
        self._catch_up(self._end, commands)
        return commands

    def _catch_up(self, now: int, commands: list[Span]) -> None:
        """Report any command or chatter that follows from the line having stayed as it is until now."""
        if not self._on:
            if self._train and now - self._fell >= RELEASE:
                self._judge(self._train, is_over=True)
                self._train = None
            return
        pulse = now - self._rose
        in_all = self._on_samples + pulse
        if not self._fired and (pulse >= self._debounce or in_all >= _DEBOUNCES_OF_CHATTER * self._debounce):
            self._fired = True
            self.recent.append(Span(self._began, was_on=self._began == self._on_from_start))
            commands.append(self.recent[-1])
            if len(self.recent) >= _RAPID_COMMANDS:
                first = self.recent[-_RAPID_COMMANDS].began
                if self._began - first < _RAPID_WITHIN:
                    self._chatter.append(first)

    def _rise(self, now: int) -> None:
        self._on, self._rose = True, now
        rested, bounced = now - self._fell, now - self._began
        self._fired = self._fired and rested < RELEASE
        if self._fired:
            self.recent[-1].ended = None
            return
        is_sparse = bounced > RELEASE and self._on_samples < _LEAST_DUTY * bounced
        if rested > _BOUNCE_GAP or bounced > _LONGEST_BOUNCE or is_sparse:
            self._began, self._on_samples = now, 0

    def _fall(self, now: int) -> None:
        self._on, self._fell = False, now
        self._on_samples += now - self._rose
        if self._fired:
            self.recent[-1].ended = now
        self._train = self._train or _Train(self._rose, self._debounce)
        self._train.add(self._rose, now)
        self._judge(self._train, is_over=False)

    def _judge(self, train: _Train, is_over: bool) -> None:
        if not train.reported and train.chatters(is_over):
            train.reported = True
            self._chatter.append(train.began)
