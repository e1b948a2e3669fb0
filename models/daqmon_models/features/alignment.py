"""Find a record's impacts and map its time onto a class's, so that timing is judged apart from shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from daqmon_models.arrays import RATE_HZ, RECORD_MS, Floats, Stored, StoredFloats
from daqmon_models.features.observation import FRAME_MS, FRAME_TIMES_MS, Observation
from daqmon_models.features.recipe import Recipe

_LAGS = np.arange(round(-40 / FRAME_MS), round(130 / FRAME_MS))  # the delays that are tried, in frames
_STRETCHES = np.geomspace(0.7, 1.6, 57)
_FFT_FRAMES = 1_024
_FITTING_PASSES = 3
_SHARED_RISE = 0.6  # of its usual rise: nine records in ten must show this much of an impact
_FOUND_RISE = 0.4  # and one record this much, for it to be found
_MISS_COST = 0.4  # in likeness, of lying a whole reach away
_LEAST_SPAN_MS = 10.0  # of the impacts, for a stretch to be measured
_RIVAL_STRENGTH = 0.7  # of the strongest rise before the stroke; among such, the nearest to its usual place wins
_LEAST_RELEASE_MS = 1.5  # before the stroke


@dataclass(frozen=True)
class Warp:
    """Where a template's impacts fall in one record."""

    delay_ms: float  # of the stroke's start
    stretch: float  # of the time from then on
    impact_ms: Floats  # the template's times
    slip_ms: Floats  # each impact's own shift, beyond the delay and the stretch; 0 where it was not found
    found: NDArray[np.bool_]
    first: int  # the stroke's first impact: 1 if a release comes before it, else 0

    def shift_ms(self, template_ms: Floats) -> Floats:
        steady = self.delay_ms + (self.stretch - 1) * np.maximum(template_ms - self.impact_ms[self.first], 0)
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
        most_typical = np.linalg.norm(smooth - np.median(smooth, axis=0), axis=1).argmin()
        template = cls._of(curves[most_typical], curves[:0], recipe)
        for _ in range(_FITTING_PASSES):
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
        least_db = recipe.least_rise_db
        peaks, _ = find_peaks(curve, least_db, prominence=least_db / 2, distance=recipe.impact_spacing_ms / FRAME_MS)
        if len(members) and peaks.size:
            rises = np.array([members[:, max(peak - 3, 0) : peak + 4].max(axis=1) for peak in peaks])
            peaks = peaks[np.quantile(rises, 0.1, axis=1) > np.minimum(_SHARED_RISE * curve[peaks], least_db)]
        if not peaks.size:
            peaks = curve.argmax(0, keepdims=True)
        return cls(onsets_db=curve, impact_ms=_peak_times_ms(curve, peaks), rise_db=curve[peaks])

    def rises_ms(self, recipe: Recipe) -> Floats:
        """The impacts, with those that are too faint to be followed."""
        return np.asarray(FRAME_TIMES_MS[find_peaks(self.onsets_db, recipe.least_rise_db / 2)[0]])

    def first_of_stroke(self, recipe: Recipe) -> int:
        if recipe.impacts_for_release is None or np.ptp(self.impact_ms) < _LEAST_SPAN_MS:
            return 0
        return int(self.impact_ms.size >= recipe.impacts_for_release)

    def warp(self, seen: Observation) -> Warp:
        share = seen.recipe.arrival_share
        if share is None or np.ptp(self.impact_ms) >= _LEAST_SPAN_MS:
            return self.align(seen.onsets_db, seen.recipe)
        energy = np.cumsum(seen.vibration**2 - seen.background.steady.sum())
        arrival_ms = 1e3 * float(np.argmax(energy >= share * energy[-1])) / RATE_HZ
        every = np.ones(self.impact_ms.size, dtype=bool)
        return Warp(arrival_ms - self.impact_ms[0], 1.0, self.impact_ms, np.zeros(every.size), every, 0)

    def align(self, onsets: Floats, recipe: Recipe) -> Warp:
        return self.follow(onsets, recipe, *self._coarse(onsets, recipe))

    def follow(self, onsets: Floats, recipe: Recipe, delay_ms: float, stretch: float) -> Warp:
        """Match each impact, starting from a rough delay and stretch."""
        first = self.first_of_stroke(recipe)
        since_ms = self.impact_ms - self.impact_ms[first]
        peaks, _ = find_peaks(np.concatenate([[0], onsets, [0]]))
        peaks = peaks - 1 if peaks.size else np.zeros(1, dtype=int)
        peak_ms, peak_db = _peak_times_ms(onsets, peaks), onsets[peaks]
        strength = np.minimum(peak_db / np.maximum(self.rise_db, 1e-9)[:, None], 1)
        enough_db = np.minimum(_FOUND_RISE * self.rise_db, 1.5 * recipe.least_rise_db)

        neighbour_ms = np.diff(self.impact_ms, prepend=-np.inf, append=np.inf)
        reach_ms = np.minimum(recipe.reach_ms, 0.6 * np.minimum(neighbour_ms[:-1], neighbour_ms[1:]))[:, None]
        # A faint rise may be only a beat of two resonances, with its like a few ms away, so it is not followed far.
        reach_ms = reach_ms * np.clip(self.rise_db / recipe.least_rise_db - 1, 0.25, 1)[:, None]
        for _ in range(2):
            miss = np.abs(peak_ms - (self.impact_ms[first] + delay_ms + stretch * since_ms)[:, None]) / reach_ms
            best = np.where(miss <= 1, strength - _MISS_COST * miss, -np.inf).argmax(axis=1)
            found = (miss[np.arange(best.size), best] <= 1) & (peak_db[best] > enough_db)
            found[:first] = False
            shifts_ms = peak_ms[best] - self.impact_ms
            if found.any():
                delay_ms, stretch = _robust_line(since_ms[found], shifts_ms[found])
        slip_ms = np.where(found, shifts_ms - delay_ms - (stretch - 1) * since_ms, 0.0)

        if first:
            # The latch may hold for any time, so the release is looked for anywhere before the stroke.
            stroke_ms = self.impact_ms[first] + delay_ms + slip_ms[first]
            earlier = np.flatnonzero((peak_ms < stroke_ms - _LEAST_RELEASE_MS) & (peak_db > enough_db[0]))
            if earlier.size:
                strong = earlier[strength[0, earlier] > _RIVAL_STRENGTH * strength[0, earlier].max()]
                release = strong[np.abs(peak_ms[strong] - self.impact_ms[0] - delay_ms).argmin()]
                found[0], slip_ms[0] = True, peak_ms[release] - self.impact_ms[0] - delay_ms
        return Warp(delay_ms, stretch, self.impact_ms, slip_ms, found, first)

    def _coarse(self, onsets: Floats, recipe: Recipe) -> tuple[float, float]:
        """The delay and stretch at which the onset curves overlap most."""
        first = self.first_of_stroke(recipe)
        # The root keeps one steep impact out of silence from outvoting all the others.
        pattern = np.sqrt(self.onsets_db * (self.onsets_db > recipe.least_rise_db / 2))
        if first:
            pattern[self.impact_ms[:2].mean() > FRAME_TIMES_MS] = 0
        stretches, spectra = _stretched(pattern.tobytes(), float(self.impact_ms[first]), self.impact_ms.size > 1)
        curve = gaussian_filter1d(np.sqrt(onsets), 1.5)
        overlap = fft.irfft(fft.rfft(curve - curve.mean(), _FFT_FRAMES) * spectra)[:, _LAGS]
        overlap *= (1 - recipe.stretch_penalty * np.abs(np.log(stretches)))[:, None]
        row, column = np.unravel_index(overlap.argmax(), overlap.shape)
        return float(_LAGS[column] * FRAME_MS), float(stretches[row])


@lru_cache(maxsize=16)
def _stretched(pattern: bytes, from_ms: float, stretchable: bool) -> tuple[Floats, NDArray[np.complex128]]:
    """The stretches to try, and the conjugate spectrum of the pattern at each. They are the same for every record."""
    stretches = _STRETCHES if stretchable else np.ones(1)
    source_ms = from_ms + (FRAME_TIMES_MS - from_ms) / stretches[:, None]
    curves = np.interp(source_ms, FRAME_TIMES_MS, np.frombuffer(pattern), 0, 0)
    curves /= np.maximum(np.linalg.norm(curves, axis=1, keepdims=True), 1e-9)
    return stretches, fft.rfft(curves, _FFT_FRAMES).conj()


def peak_offsets(curve: Floats, peaks: NDArray[np.intp]) -> Floats:
    """Each peak's place between samples, by the parabola through it and its neighbours."""
    before, at, after = curve[np.maximum(peaks - 1, 0)], curve[peaks], curve[np.minimum(peaks + 1, curve.size - 1)]
    bend = np.minimum(before - 2 * at + after, -1e-9)
    return np.asarray(peaks + np.clip(0.5 * (before - after) / bend, -0.5, 0.5))


def _peak_times_ms(curve: Floats, peaks: NDArray[np.intp]) -> Floats:
    return peak_offsets(curve, peaks) * FRAME_MS


def _robust_line(since_ms: Floats, shifts_ms: Floats) -> tuple[float, float]:
    """Delay and stretch by least squares, leaving out an impact that has slipped alone."""
    if since_ms[-1] - since_ms[0] < _LEAST_SPAN_MS:
        return _median(shifts_ms), 1.0
    apart_ms = since_ms[:, None] - since_ms
    slope = _median((shifts_ms[:, None] - shifts_ms)[apart_ms > 0] / apart_ms[apart_ms > 0])
    rest_ms = shifts_ms - slope * since_ms
    weights = 1 / (1 + (rest_ms - _median(rest_ms)) ** 2) ** 2
    weights /= weights.sum()
    middle_ms = weights @ since_ms
    slope = float((weights * (since_ms - middle_ms)) @ shifts_ms / (weights @ (since_ms - middle_ms) ** 2))
    return float(weights @ shifts_ms - slope * middle_ms), float(min(max(1 + slope, 0.5), 2.0))


def _median(values: Floats) -> float:
    """Of a handful of values, for which this is ten times quicker than NumPy's."""
    return float(median(values.tolist()))
