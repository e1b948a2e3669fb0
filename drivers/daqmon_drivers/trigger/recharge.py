"""Detect the motor, ratchet or pump that recharges a drive after it has operated."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daqmon_drivers.device import Floats, to_samples
from daqmon_drivers.trigger.cutter import Window
from daqmon_drivers.trigger.vibration import FRAME_SAMPLES, Framer, strength

LATEST_START = to_samples(3.0)  # after an operation
SHORTEST = to_samples(1.0)

_LONGEST = to_samples(300.0)  # vibration that goes on for longer is left to the checks of the sensors at rest
_PAUSE = to_samples(1.0)  # no ratchet is this slow
_UNDER_WAY = to_samples(0.4)  # longer than a knock or a weak stroke rings
_RING_DOWN = to_samples(0.1)  # after an operation's window
_OVER_REST = 3.0
_STRONG_SHARE = 0.25  # of the strongest frame's level
_LEAST_G = 0.02  # for a recording that is silent at rest
_TRIGGER_MARGIN = 1.5  # one click of a ratchet is at most this much stronger than those before it
# Shares of a stroke's peak. A motor is weaker than the mechanism that it charges.
_NEGLIGIBLE_SHARE = 0.02
_OPERATION_SHARE = 0.4
_MOST_TRIGGER_SHARE = 0.6


@dataclass(frozen=True)
class Recharge:
    """What followed an operation: lasting vibration from `began` to `ended`, or none in all that time."""

    listened_from: int  # the trigger of the first operation that it may belong to
    began: int
    ended: int
    level_g: float  # the strength of its strongest frame; 0 if nothing was detected
    threshold_g: float  # that it had to pass, given the background


def _levels_g(frames: Floats) -> Floats:
    """The strength of each frame's first difference, which leaves out the hum of plant that a closing energises."""
    return strength(np.diff(frames))


def _frames(row_g: Floats) -> Floats:
    return Framer().feed(np.nan_to_num(row_g, posinf=0, neginf=0), 0)[0]


def _peak_g(window: Window) -> float:
    """The peak of a window's strong frames, among which is no electrical spike's."""
    frames = np.vstack([_frames(row_g) for row_g in window.sensors_g[:, window.pre_samples :].astype(np.float64)])
    levels_g = _levels_g(frames)
    is_strong = levels_g >= _STRONG_SHARE * levels_g.max(initial=0.0)
    return float(np.abs(frames[is_strong]).max(initial=0.0))


class _Frame(NamedTuple):
    start: int
    level_g: float
    peak_g: float


class RechargeDetector:
    """Follows the vibration after each operation, in one unbroken run of samples. At other times it does no work."""

    def __init__(self, sensors: int) -> None:
        self._framers = [Framer() for _ in range(sensors)]
        self._thresholds_g: list[float] | None = None  # for each sensor; None while no recharge is awaited
        self._listened_from = 0
        self._operation = range(0)  # the samples of the last one
        self._operation_g = 0.0  # the peak of the strongest since listening began
        self._loud: list[_Frame] = []  # those past a threshold, outside the operations

    @property
    def is_running(self) -> bool:
        """Whether the sensors' vibration is a recharge, or may turn out to be one."""
        return bool(self._loud)

    def trigger_level_g(self, sample: int) -> float:
        """A level that the recharge before this sample stays below, and that a stroke passes; 0 if there is none."""
        peak_g = max((frame.peak_g for frame in self._just_before(sample)), default=0.0)
        return min(_TRIGGER_MARGIN * peak_g, _MOST_TRIGGER_SHARE * self._operation_g)

    def peak_g_during(self, window: Window) -> float:
        """The peak of a recharge that was under way as this window began; 0 if none would show beside its stroke."""
        earlier = self._just_before(window.trigger_sample - window.pre_samples)
        if not earlier or earlier[-1].start - earlier[0].start <= _UNDER_WAY:
            return 0.0
        peak_g = max(frame.peak_g for frame in earlier)
        return peak_g if peak_g > _NEGLIGIBLE_SHARE * _peak_g(window) else 0.0

    def operated(self, window: Window) -> None:
        """Await a recharge after the stroke in this window. A far weaker stroke with no command may be its start."""
        peak_g = _peak_g(window)
        if self._thresholds_g is None:
            history_g = np.array([_levels_g(_frames(row_g)) for row_g in window.history.astype(np.float64)])
            if not history_g.size:
                return
            self._thresholds_g = np.maximum(_OVER_REST * np.median(history_g, axis=1), _LEAST_G).tolist()
            self._framers = [Framer() for _ in self._framers]
            self._listened_from, self._operation_g = window.trigger_sample, 0.0
        elif not window.commanded and peak_g < _OPERATION_SHARE * self._operation_g:
            return
        first = window.trigger_sample - window.pre_samples
        self._operation = range(first, first + window.sensors_g.shape[1] + _RING_DOWN)
        self._operation_g = max(self._operation_g, peak_g)
        self._loud = [frame for frame in self._loud if frame.start not in self._operation]

    def feed(self, sensors_g: Floats, first_sample: int) -> Recharge | None:
        """Take the next samples, and return a recharge once it has ended or has failed to begin."""
        if self._thresholds_g is None:
            return None
        loud = []
        for framer, row_g, threshold_g in zip(self._framers, sensors_g, self._thresholds_g, strict=True):
            frames, start = framer.feed(np.nan_to_num(row_g, posinf=0, neginf=0), first_sample)
            levels_g, peaks_g = _levels_g(frames).tolist(), np.abs(frames).max(axis=1).tolist()
            for index, level_g in enumerate(levels_g):
                if level_g > threshold_g:
                    loud.append(_Frame(start + index * FRAME_SAMPLES, level_g, peaks_g[index]))
        self._loud += sorted(frame for frame in loud if frame.start not in self._operation)
        return self._conclude(first_sample + sensors_g.shape[1], max(self._thresholds_g))

    def _just_before(self, sample: int) -> list[_Frame]:
        first, last = (bisect_left(self._loud, at, key=lambda frame: frame.start) for at in (sample - _PAUSE, sample))
        return self._loud[first:last]

    def _conclude(self, now: int, threshold_g: float) -> Recharge | None:
        if self._loud:
            began, ended = self._loud[0].start, self._loud[-1].start
            if now - ended < _PAUSE and ended - began < _LONGEST:
                return None
            level_g = max(frame.level_g for frame in self._loud)
            self._loud = []
            if ended - began >= SHORTEST:
                if ended > self._operation.start:  # or else a later operation still awaits its own
                    self._thresholds_g = None
                return Recharge(self._listened_from, began, ended, level_g, threshold_g)
        if now < self._operation.stop + LATEST_START:
            return None
        self._thresholds_g = None
        return Recharge(self._listened_from, self._operation.start, now, 0.0, threshold_g)
