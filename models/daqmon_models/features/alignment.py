"""Find a record's impacts and map its time onto a class's, so that timing is judged apart from shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from daqmon_models.arrays import RECORD_MS, Floats, Stored, StoredFloats
from daqmon_models.features.observation import FRAME_MS, FRAME_TIMES_MS
from daqmon_models.features.recipe import Recipe

_DELAYS_MS = (-40.0, 130.0)
_STRETCHES = np.geomspace(0.7, 1.6, 57)


@dataclass(frozen=True)
class Warp:
    """Where a template's impacts fall in one record."""

    delay_ms: float  # of the stroke's start
    stretch: float  # of the time from the first impact on
    impact_ms: Floats  # the template's times
    slip_ms: Floats  # each impact's own shift, beyond the delay and the stretch; 0 where it was not found
    found: NDArray[np.bool_]

    def shift_ms(self, template_ms: Floats) -> Floats:
        steady = self.delay_ms + (self.stretch - 1) * np.maximum(template_ms - self.impact_ms[0], 0)
        return np.asarray(steady + np.interp(template_ms, self.impact_ms, self.slip_ms))

    def record_ms(self, template_ms: Floats) -> Floats:
        return template_ms + self.shift_ms(template_ms)


class Template(Stored):
    """A class's mean onset curve, and the impacts that all its records share."""

    onsets_db: StoredFloats
    impact_ms: StoredFloats
    rise_db: StoredFloats

    @classmethod
    def fit(cls, onsets: Sequence[Floats], recipe: Recipe) -> Self:
        curves = np.array(onsets)
        smooth = gaussian_filter1d(curves, 6.0)
        template = cls._of(
            curves[np.linalg.norm(smooth - np.median(smooth, axis=0), axis=1).argmin()], curves[:0], recipe
        )
        for _ in range(3):
            warps = [template.align(curve, recipe) for curve in curves]
            # Centre on the class's middle timing, whichever record the template began from.
            middle_ms = FRAME_TIMES_MS + np.median([warp.shift_ms(FRAME_TIMES_MS) for warp in warps], axis=0)
            source_ms = np.interp(FRAME_TIMES_MS, middle_ms, FRAME_TIMES_MS, left=-RECORD_MS, right=2 * RECORD_MS)
            aligned = np.array(
                [np.interp(w.record_ms(source_ms), FRAME_TIMES_MS, c, 0, 0) for w, c in zip(warps, curves, strict=True)]
            )
            template = cls._of(np.median(aligned, axis=0), aligned, recipe)
        return template

    @classmethod
    def _of(cls, curve: Floats, members: Floats, recipe: Recipe) -> Self:
        peaks, _ = find_peaks(
            curve, height=recipe.least_rise_db, prominence=recipe.least_rise_db / 2, distance=4 / FRAME_MS
        )
        if len(members) and peaks.size:
            rises = np.array([members[:, max(peak - 3, 0) : peak + 4].max(axis=1) for peak in peaks])
            peaks = peaks[np.quantile(rises, 0.1, axis=1) > 0.6 * curve[peaks]]
        if not peaks.size:
            peaks = curve.argmax(0, keepdims=True)
        return cls(onsets_db=curve, impact_ms=_peak_times_ms(curve, peaks), rise_db=curve[peaks])

    def align(self, onsets: Floats, recipe: Recipe) -> Warp:
        delay_ms, stretch = self._coarse(onsets, recipe)
        since_first_ms = self.impact_ms - self.impact_ms[0]
        peaks, _ = find_peaks(np.pad(onsets, 1))
        peaks = peaks - 1 if peaks.size else np.zeros(1, dtype=int)
        peak_ms, peak_db = _peak_times_ms(onsets, peaks), onsets[peaks]
        neighbour_ms = np.diff(self.impact_ms, prepend=-np.inf, append=np.inf)
        reach_ms = np.minimum(recipe.reach_ms, 0.6 * np.minimum(neighbour_ms[:-1], neighbour_ms[1:]))[:, None]
        # A faint rise may be only a beat of two resonances, with its like a few ms away, so it is not followed far.
        reach_ms = reach_ms * np.clip(self.rise_db / recipe.least_rise_db - 1, 0.25, 1)[:, None]
        for _ in range(2):
            miss_ms = peak_ms - (self.impact_ms[0] + delay_ms + stretch * since_first_ms)[:, None]
            likeness = (
                np.minimum(peak_db / np.maximum(self.rise_db, 1e-9)[:, None], 1) - 0.4 * np.abs(miss_ms) / reach_ms
            )
            best = np.where(np.abs(miss_ms) <= reach_ms, likeness, -np.inf).argmax(axis=1)
            near = np.abs(miss_ms[np.arange(best.size), best]) <= reach_ms[:, 0]
            found = near & (peak_db[best] > np.minimum(0.4 * self.rise_db, 1.5 * recipe.least_rise_db))
            shifts_ms = peak_ms[best] - self.impact_ms
            if found.any():
                delay_ms, stretch = _robust_line(since_first_ms[found], shifts_ms[found])
        slip_ms = np.where(found, shifts_ms - delay_ms - (stretch - 1) * since_first_ms, 0.0)
        return Warp(delay_ms, stretch, self.impact_ms, slip_ms, found)

    def _coarse(self, onsets: Floats, recipe: Recipe) -> tuple[float, float]:
        """The delay and stretch at which the onset curves overlap most."""
        stretches = _STRETCHES if self.impact_ms.size > 1 else np.ones(1)
        first_ms = self.impact_ms[0]
        # The root keeps one steep impact out of silence from outvoting all the others.
        pattern = np.sqrt(self.onsets_db * (self.onsets_db > recipe.least_rise_db / 2))
        stretched = np.interp(
            first_ms + (FRAME_TIMES_MS - first_ms) / stretches[:, None], FRAME_TIMES_MS, pattern, 0, 0
        )
        stretched /= np.maximum(np.linalg.norm(stretched, axis=1, keepdims=True), 1e-9)
        curve = gaussian_filter1d(np.sqrt(onsets), 1.5)
        overlap = fft.irfft(fft.rfft(curve - curve.mean(), 1024) * fft.rfft(stretched, 1024).conj())
        lags = np.arange(round(_DELAYS_MS[0] / FRAME_MS), round(_DELAYS_MS[1] / FRAME_MS))
        overlap = overlap[:, lags] * (1 - recipe.stretch_penalty * np.abs(np.log(stretches)))[:, None]
        row, column = np.unravel_index(overlap.argmax(), overlap.shape)
        return float(lags[column] * FRAME_MS), float(stretches[row])


def _peak_times_ms(curve: Floats, peaks: NDArray[np.intp]) -> Floats:
    """Between frames, by the parabola through each peak and its neighbours."""
    before, at, after = (curve[np.clip(peaks + step, 0, curve.size - 1)] for step in (-1, 0, 1))
    bend = np.minimum(before - 2 * at + after, -1e-9)
    return np.asarray((peaks + np.clip(0.5 * (before - after) / bend, -0.5, 0.5)) * FRAME_MS)


def _robust_line(since_first_ms: Floats, shifts_ms: Floats) -> tuple[float, float]:
    """Delay and stretch by least squares, leaving out an impact that has slipped alone."""
    if np.ptp(since_first_ms) < 10:
        return float(np.median(shifts_ms)), 1.0
    first, second = np.triu_indices(shifts_ms.size, 1)
    slope = np.median((shifts_ms[second] - shifts_ms[first]) / (since_first_ms[second] - since_first_ms[first]))
    rest_ms = shifts_ms - slope * since_first_ms
    weights = 1 / (1 + (rest_ms - np.median(rest_ms)) ** 2)
    slope, delay_ms = np.polyfit(since_first_ms, shifts_ms, 1, w=weights)
    return float(delay_ms), float(np.clip(1 + slope, 0.5, 2.0))
