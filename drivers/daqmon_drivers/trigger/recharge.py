"""Detect the motor, ratchet or pump that recharges a drive after it has operated."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from daqmon_drivers.device import Floats, to_samples
from daqmon_drivers.trigger.cutter import Window
from daqmon_drivers.trigger.frames import FRAME_SAMPLES, Framer, strength

LATEST_START = to_samples(3.0)  # after an operation
SHORTEST = to_samples(1.0)

_LONGEST = to_samples(300.0)  # vibration that goes on for longer is left to the checks of the sensors at rest
_PAUSE = to_samples(1.0)  # no ratchet is this slow
_UNDER_WAY = to_samples(0.1)  # longer than one knock rings
_RING_DOWN = to_samples(0.1)  # after an operation's window
_OVER_REST = 3.0
_LEAST_G = 0.02  # for a recording that is silent at rest
_SAME_SOURCE_RATIO = 2.0  # one click of a ratchet is at most this much stronger than those before it
_OPERATION_SHARE = 0.4  # of the last operation's strength. A motor is weaker than the mechanism that it charges


@dataclass(frozen=True)
class Recharge:
    """What followed an operation: lasting vibration from `began` to `ended`, or none in all that time."""

    began: int
    ended: int
    level_g: float | None  # the strength of its strongest frame; None if nothing was detected
    threshold_g: float  # that it had to pass, given the background


def _levels_g(frames: Floats) -> Floats:
    """The strength of each frame's first difference, which leaves out the hum of plant that a closing energises."""
    return strength(np.diff(np.nan_to_num(frames, posinf=0, neginf=0)))


def _each_sensors_levels_g(sensors_g: NDArray[np.float32]) -> Floats:
    return np.array([_levels_g(Framer().feed(row_g.astype(np.float64), 0)[0]) for row_g in sensors_g])


def _peak_g(window: Window) -> float:
    return float(_each_sensors_levels_g(window.sensors_g[:, window.pre_samples :]).max(initial=0.0))


class RechargeDetector:
    """Follows the vibration after each operation, in one unbroken run of samples. At other times it does no work."""

    def __init__(self, sensors: int) -> None:
        self._framers = [Framer() for _ in range(sensors)]
        self._thresholds_g: list[float] | None = None  # for each sensor; None while no recharge is awaited
        self._operation = range(0)  # the samples of the last one
        self._operation_g = 0.0
        self._loud: list[tuple[int, float]] = []  # the start and strength of each frame past a threshold

    @property
    def is_running(self) -> bool:
        """Whether the sensors' vibration is a recharge, or may turn out to be one."""
        return bool(self._loud)

    def overlaps(self, window: Window) -> bool:
        """Whether a recharge was under way as this window began."""
        earlier = self._loud_before(window)
        return bool(earlier) and earlier[-1][0] - earlier[0][0] > _UNDER_WAY

    def explains(self, window: Window) -> bool:
        """Whether a window with no command holds only more of the vibration that came before it."""
        earlier = self._loud_before(window)
        if not earlier:
            return False
        earlier_g = max(level_g for _, level_g in earlier)
        return _peak_g(window) < min(_SAME_SOURCE_RATIO * earlier_g, _OPERATION_SHARE * self._operation_g)

    def operated(self, window: Window) -> None:
        """Await a recharge after the stroke in this window. A far weaker stroke with no command may be its start."""
        peak_g = _peak_g(window)
        if self._thresholds_g is None:
            history_g = _each_sensors_levels_g(window.history)
            if not history_g.size:
                return
            self._thresholds_g = np.maximum(_OVER_REST * np.median(history_g, axis=1), _LEAST_G).tolist()
            self._framers, self._operation_g = [Framer() for _ in self._framers], 0.0
        elif not window.commanded and peak_g < _OPERATION_SHARE * self._operation_g:
            return
        first = window.trigger_sample - window.pre_samples
        self._operation = range(first, first + window.sensors_g.shape[1] + _RING_DOWN)
        self._operation_g = max(self._operation_g, peak_g)
        self._loud = [frame for frame in self._loud if frame[0] not in self._operation]

    def feed(self, sensors_g: Floats, first_sample: int) -> Recharge | None:
        """Take the next samples, and return a recharge once it has ended or has failed to begin."""
        if self._thresholds_g is None:
            return None
        loud = []
        for framer, row_g, threshold_g in zip(self._framers, sensors_g, self._thresholds_g, strict=True):
            frames, start = framer.feed(row_g, first_sample)
            levels_g = _levels_g(frames)
            for index in np.flatnonzero(levels_g > threshold_g):
                loud.append((start + int(index) * FRAME_SAMPLES, float(levels_g[index])))
        self._loud += sorted(frame for frame in loud if frame[0] not in self._operation)
        return self._conclude(first_sample + sensors_g.shape[1], max(self._thresholds_g))

    def _loud_before(self, window: Window) -> list[tuple[int, float]]:
        return self._loud[: bisect_left(self._loud, (window.trigger_sample - window.pre_samples,))]

    def _conclude(self, now: int, threshold_g: float) -> Recharge | None:
        if self._loud:
            began, ended = self._loud[0][0], self._loud[-1][0]
            if now - ended < _PAUSE and ended - began < _LONGEST:
                return None
            level_g = max(level_g for _, level_g in self._loud)
            self._loud = []
            if ended - began >= SHORTEST:
                if ended > self._operation.start:  # or else a later operation still awaits its own
                    self._thresholds_g = None
                return Recharge(began, ended, level_g, threshold_g)
        if now < self._operation.stop + LATEST_START:
            return None
        self._thresholds_g = None
        return Recharge(self._operation.start, now, None, threshold_g)
