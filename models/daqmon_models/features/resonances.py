"""The lines in a record's spectrum, and their common shift in pitch."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal.windows import tukey

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, decibels
from daqmon_models.features.alignment import peak_offsets
from daqmon_models.features.recipe import Recipe

LINE_STEP = 0.002  # from one frequency to the next, as a natural logarithm: a change of pitch is then a shift
_BINS_HZ = fft.rfftfreq(RECORD_SAMPLES, 1 / RATE_HZ)
RECORD_TAPER = tukey(RECORD_SAMPLES, 0.05)
_LEVELLING_SAMPLES = 613  # 24 ms
_CLEAR_OF_NOISE = 30.0  # in power: what is nearer the background than this is not raised further
_SPECTRUM_FLOOR = 1e-4  # of its mean
_NEAR = 0.015  # as far as weather moves the pitch
_CLEARLY_BETTER = 0.15  # in correlation, for a pitch beyond that to be believed


@cache
def _frequencies_hz(band_hz: tuple[float, float]) -> Floats:
    return np.asarray(np.exp(np.arange(np.log(band_hz[0]), np.log(band_hz[1]), LINE_STEP)))


def lines_of(vibration: Floats, noise_g: float, recipe: Recipe) -> Floats:
    """How far a whole record's spectrum stands above its own surroundings, on a logarithmic axis.

    There are two unit vectors. Broad lines give the steadier pitch, and fine ones tell one structure from another.
    """
    loudness = uniform_filter1d(uniform_filter1d(vibration**2, _LEVELLING_SAMPLES), _LEVELLING_SAMPLES)
    floor = max(loudness.max() * 10 ** (-recipe.line_levelling_db / 10), _CLEAR_OF_NOISE * noise_g**2, 1e-300)
    levelled = vibration / np.sqrt(np.abs(loudness) + floor)
    power = np.abs(fft.rfft(levelled * RECORD_TAPER)) ** 2
    hz = _frequencies_hz(recipe.line_band_hz)

    def standing_out(width_hz: float, background_hz: float, depth_db: float) -> Floats:
        level_db = decibels(gaussian_filter1d(power, width_hz / _BINS_HZ[1]) + _SPECTRUM_FLOOR * power.mean())
        around_db = uniform_filter1d(level_db, 2 * round(background_hz / _BINS_HZ[1]) + 1)
        lines_db = np.maximum(level_db - around_db, -depth_db)
        # The root makes each hertz count alike, though the axis is denser at its low end.
        return np.asarray(np.interp(hz, _BINS_HZ, lines_db - lines_db.mean()) * np.sqrt(hz))

    return _unit(np.array([standing_out(*recipe.broad_lines), standing_out(*recipe.fine_lines)]))


def usual_lines(members: Sequence[Floats], recipe: Recipe) -> Floats:
    """The mean of several records' lines, each brought to their middle pitch."""
    usual = _unit(np.mean(members, axis=0))
    steps = np.arange(usual.shape[1])
    for _ in range(2):
        shifts = np.log([pitch_of(lines, usual, recipe)[0] for lines in members]) / LINE_STEP
        shifts -= np.median(shifts)
        moved = [
            [np.interp(steps + shift, steps, row, 0, 0) for row in lines]
            for lines, shift in zip(members, shifts, strict=True)
        ]
        usual = _unit(np.mean(moved, axis=0))
    return usual.round(5)


def pitch_of(lines: Floats, usual: Floats, recipe: Recipe) -> tuple[float, float]:
    """The ratio of the record's broad lines to the usual ones, and the correlation of its fine lines at that ratio."""
    most = round(np.log1p(recipe.pitch_range_percent / 100) / LINE_STEP)
    margin = np.zeros((2, most))
    broad, fine = map(np.correlate, np.hstack([margin, lines, margin]), usual)
    near = np.abs(np.arange(-most, most + 1)) * LINE_STEP <= _NEAR
    best = np.argmax(broad + _CLEARLY_BETTER * near, keepdims=True)
    likeness = fine[max(best[0] - 1, 0) : best[0] + 2].max()
    return float(np.exp((peak_offsets(broad, best)[0] - most) * LINE_STEP)), float(likeness)


def held_out(likenesses: Floats) -> Floats:
    """Each member's correlation with the mean of the others, from that with the mean of all, itself included."""
    length = likenesses.sum()  # of the sum of their unit vectors
    return np.asarray((likenesses * length - 1) / np.sqrt(np.maximum(length**2 - 2 * likenesses * length + 1, 1e-9)))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))
