"""When a sensor begins to vibrate, relative to a supposed command."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from daqmon_models.arrays import RATE_HZ, Floats

# It stops offset and hum, and the ringing that an anti-alias filter gives a spike. A sharper one would smear an impact.
_BAND_PASS = (1, 1, -1, -1)
_LEVEL_SAMPLES = 51  # 2 ms, whose median an electrical spike does not move
_BACKGROUND_QUANTILE = 0.05
_ABOVE_BACKGROUND = 4.0
# Shares of the peak level.
_SILENT = 10 ** (-50 / 20)
_FIRST_IMPACT = 10 ** (-32 / 20)  # the faintest first impact
_LOUD = 10 ** (-26 / 20)  # a neighbour's vibration is fainter

_LEAST_MOVEMENT_S = 0.010
_SOONEST_S = 0.001  # no mechanism answers its command faster
_TRIGGER_LAG_S = 0.002  # from an impact's start until it fires a recorder
_CLOSING_S = 0.020  # in a close-open, the closing began longer than this before the opening command
_CROSSING_SAMPLES = 8  # either side of where a recorder's threshold was crossed
_NEW_HIGH = 0.9  # of the highest value so far; less than all, since the threshold had one sign


@dataclass(frozen=True)
class Onset:
    """When the vibration first passes each level, counted from the command."""

    begins_s: float | None  # None if it began before the recording did
    impact_s: float
    loud_s: float
    has_history: bool
    peaks_at_command: bool  # as when a recorder's threshold let the first impacts pass, and a later one fired it

    @property
    def is_too_early(self) -> bool:
        """Whether the command falls within the start of a movement, as when the vibration fired the recorder."""
        if self.begins_s is None:
            return not self.has_history and self.loud_s < _SOONEST_S
        if self.begins_s > -_TRIGGER_LAG_S:
            return self.impact_s < _SOONEST_S
        return self.loud_s < _SOONEST_S and (self.begins_s > -_CLOSING_S or self.peaks_at_command)


def find_onset(samples_g: Floats, command: int) -> Onset | None:
    """The onset of vibration around sample `command`; None if nothing moves, or if that cannot be told."""
    least_samples = math.ceil(_LEAST_MOVEMENT_S * RATE_HZ)
    if len(samples_g) < least_samples or not np.isfinite(samples_g).all():
        return None
    band = np.convolve(np.pad(samples_g, (2, 1), mode="edge"), _BAND_PASS, mode="valid")
    level = median_filter(np.abs(band), _LEVEL_SAMPLES, mode="mirror")
    rest = _ABOVE_BACKGROUND * float(np.quantile(level, _BACKGROUND_QUANTILE))
    detectable, impact, loud = (level > max(rest, share * level.max()) for share in (_SILENT, _FIRST_IMPACT, _LOUD))
    if np.count_nonzero(loud) < least_samples:
        return None
    begins_s, impact_s, loud_s = ((int(past.argmax()) - command) / RATE_HZ for past in (detectable, impact, loud))
    has_history = command > _SOONEST_S * RATE_HZ
    peaks_at_command = _peaks_at(samples_g, command)
    return Onset(None if detectable[0] else begins_s, impact_s, loud_s, has_history, peaks_at_command)


def _peaks_at(samples_g: Floats, command: int) -> bool:
    """Whether the vibration reaches a new peak at sample `command`."""
    size_g, first = np.abs(samples_g - np.median(samples_g)), max(command - _CROSSING_SAMPLES, 0)
    high_g = _NEW_HIGH * size_g[:first].max(initial=0)
    return bool(size_g[first : command + _CROSSING_SAMPLES].max(initial=0) > high_g)
