"""Find where vibration begins on one sensor, in frames that do not depend on how the stream is divided into blocks."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from daqmon_drivers.device import Floats, to_samples

FRAME_SAMPLES = 64  # 2.5 ms: an electrical spike fills under half of one, and an impact rings through several


def strength(frames: Floats) -> Floats:
    """The median deviation in each frame, which neither a spike nor an offset moves."""
    return _medians(np.abs(frames - _medians(frames)[:, None]))


def _medians(frames: Floats) -> Floats:
    """Of each frame of finite samples. On rows this short, `np.median` takes several times as long as a sort."""
    ordered, length = np.sort(frames), frames.shape[1]
    return (ordered[:, (length - 1) // 2] + ordered[:, length // 2]) / 2


class Framer:
    """Splits a stream into frames, carrying any remainder over to the next call."""

    def __init__(self) -> None:
        self._left: Floats = np.empty(0)

    def feed(self, samples: Floats, first_sample: int) -> tuple[Floats, int]:
        """The frames that these samples complete, and the sample at which the first one starts."""
        start = first_sample - len(self._left)
        joined = np.concatenate([self._left, samples]) if self._left.size else samples
        whole = len(joined) - len(joined) % FRAME_SAMPLES
        self._left = joined[whole:]
        return joined[:whole].reshape(-1, FRAME_SAMPLES), start


_RING_GAP = to_samples(0.050)  # impacts closer than this belong to one movement
_STROKE = to_samples(0.100)  # a surge is measured against this much of what came before
_SURGE_RATIO = 3.0  # a stroke is at least this much stronger than the armature's click
_FRESH_RATIO = 8.0  # no impact of a stroke is this much stronger than the ones before it
_LONE_IMPACT_FRAMES = 6  # a click or a knock rings no longer
_RISE = 2 * FRAME_SAMPLES  # an impact may begin at the end of a frame, and peak in the next but one
_MOST_CREST = 10.0  # the trigger level over a ringing frame's strength; a spike's frame has next to none


@dataclass(frozen=True)
class Onset:
    """The start of vibration on one sensor."""

    sample: int
    is_fresh: bool = False  # it rings, and whatever came just before was no part of the same stroke


class VibrationDetector:
    """Detects the onsets of vibration on one sensor."""

    def __init__(self, level_g: float, first_sample: int) -> None:
        self.level_g = level_g
        self._first_sample = self._last_loud = first_sample
        self._framer = Framer()
        self._ringing: deque[tuple[int, float]] = deque(maxlen=_STROKE // FRAME_SAMPLES)  # start and strength

    def feed(self, samples_g: Floats, first_sample: int) -> list[Onset]:
        """Take the next samples, and return the onsets that they show."""
        frames, start = self._framer.feed(samples_g, first_sample)
        loud = first_sample + np.flatnonzero(np.abs(samples_g) > self.level_g)
        onsets = []
        if loud.size:
            after_quiet = loud[np.diff(loud, prepend=self._last_loud) > _RING_GAP]
            onsets = [Onset(int(sample)) for sample in after_quiet]
            self._last_loud = int(loud[-1])
        if self._last_loud >= start and frames.size:
            onsets += self._surges(np.nan_to_num(frames, posinf=0, neginf=0), start)
        return onsets

    def _surges(self, frames: Floats, start: int) -> list[Onset]:
        """Onsets where ringing grows sharply. They need no quiet spell, so no spike, click or offset hides them."""
        loud = np.abs(frames) > self.level_g
        swings = np.ptp(frames, axis=1) > self.level_g
        strengths_g = strength(frames)
        surges = []
        for index in np.flatnonzero(loud.any(axis=1) & swings & (_MOST_CREST * strengths_g > self.level_g)):
            at = start + int(index) * FRAME_SAMPLES
            earlier_g = [was_g for when, was_g in self._ringing if _RISE < at - when <= _STROKE]
            before_g = max(earlier_g, default=0.0)
            # What rings as the stream starts began unseen.
            if strengths_g[index] > _SURGE_RATIO * before_g and at - self._first_sample > _RING_GAP:
                is_fresh = len(earlier_g) <= _LONE_IMPACT_FRAMES or bool(strengths_g[index] > _FRESH_RATIO * before_g)
                surges.append(Onset(at + int(loud[index].argmax()), is_fresh))
            self._ringing.append((at, float(strengths_g[index])))
        return surges
