"""A clip-on probe on a coil's wire: its wandering zero, and the moment at which a current began."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daqmon_drivers.device import Floats, to_samples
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
