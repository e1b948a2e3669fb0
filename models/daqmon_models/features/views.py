"""The separate things that are judged about a record, once it is aligned to a class."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.signal.windows import hann, tukey

from daqmon_models.arrays import RATE_HZ, RECORD_MS, RECORD_SAMPLES, Floats, decibels
from daqmon_models.features.alignment import Template, Warp
from daqmon_models.features.observation import FRAME_MS, FRAME_TIMES_MS, Observation
from daqmon_models.features.singular_values import BLOCKS, largest_singular_values


class View(StrEnum):
    DELAY = "delay"
    STROKE = "stroke"
    LEVEL = "level"
    IMPACT_TIMES = "impact times"
    IMPACT_LEVELS = "impact levels"
    EXTRA_IMPACT = "extra impact"
    ENVELOPE = "LSVD envelope"
    SPECTRUM = "spectrum"
    LOCAL_SPECTRA = "local spectra"


BLOCK_MS = (np.arange(BLOCKS, dtype=np.float64) + 0.5) * RECORD_MS / BLOCKS
WINDOW_MS = (np.arange(10, dtype=np.float64) + 0.5) * RECORD_MS / 10
# Up to the edge of the NI 9234's alias-free band. Steel rings in lines a few tens of Hz wide.
SPECTRUM_HZ = np.linspace(200, 11_400, 321)
LOCAL_SPECTRUM_HZ = np.linspace(200, 11_400, 97)

# Tapered, overlapping blocks: with hard edges, an impact near one would flip between two blocks.
_BLOCK_TAPER = np.sqrt(hann(2 * RECORD_SAMPLES // BLOCKS))
_WINDOW_TAPER = hann(2 * RECORD_SAMPLES // len(WINDOW_MS))
_RECORD_TAPER = tukey(RECORD_SAMPLES, 0.05)


@dataclass(frozen=True)
class Reading:
    warp: Warp
    values: dict[View, Floats]
    extra_impact_ms: float  # where the largest unexpected onset lies
    band_power: Floats  # at SPECTRUM_HZ, with the overall level left in


def read(seen: Observation, template: Template, frequency_tolerance_percent: float) -> Reading:
    recipe = seen.recipe
    warp = template.align(seen.onsets_db, recipe)
    pitches = 1 + frequency_tolerance_percent / 100 * np.array([0, -1, -0.5, 0.5, 1])

    blocks = _windows(seen.decomposition.modes, warp.record_ms(BLOCK_MS), _BLOCK_TAPER)
    lsvd_power = largest_singular_values(blocks.swapaxes(0, 1)) ** 2
    spectrum = _band_power((seen.vibration * _RECORD_TAPER)[None], SPECTRUM_HZ, pitches)
    local = _band_power(_windows(seen.vibration, warp.record_ms(WINDOW_MS), _WINDOW_TAPER), LOCAL_SPECTRUM_HZ, pitches)

    impact_ms = warp.record_ms(template.impact_ms)
    impact_power = 10 ** (
        np.interp(impact_ms[:, None] + np.linspace(0, 3, 11), FRAME_TIMES_MS, seen.excitation_db) / 10
    )
    impact_db = decibels(impact_power.mean(axis=1))
    usual_db = np.interp(FRAME_TIMES_MS, np.sort(warp.record_ms(FRAME_TIMES_MS)), template.onsets_db)
    unexpected_db = seen.onsets_db - maximum_filter1d(usual_db, round(2.5 / FRAME_MS))
    unexpected_db[(np.abs(FRAME_TIMES_MS - impact_ms[warp.found, None]) < 1.5).any(axis=0)] = 0

    values = {
        View.DELAY: np.array([warp.delay_ms]),
        View.STROKE: np.array([100 * (warp.stretch - 1)]),
        View.LEVEL: decibels(np.mean(seen.vibration**2, keepdims=True)),
        View.IMPACT_TIMES: warp.slip_ms,
        View.IMPACT_LEVELS: impact_db - impact_db.mean(),
        View.EXTRA_IMPACT: np.maximum(unexpected_db.max(keepdims=True), 0),
        View.ENVELOPE: _shape_db(lsvd_power, recipe.envelope_range_db)[None, None],
        View.SPECTRUM: _centered(_shape_db(spectrum, recipe.spectrum_range_db)),
        View.LOCAL_SPECTRA: _centered(
            _shape_db(local + recipe.quiet_window_share * local[0].mean(), recipe.local_range_db)
        ),
    }
    return Reading(warp, values, float(FRAME_TIMES_MS[unexpected_db.argmax()]), spectrum[0, 0])


def _windows(signal: Floats, centers_ms: Floats, taper: Floats) -> Floats:
    half = len(taper) // 2
    centers = np.clip(np.round(centers_ms * RATE_HZ / 1e3).astype(int), 0, RECORD_SAMPLES - 1)
    padded = np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(half, half)], mode="reflect")
    return padded[..., centers[:, None] + np.arange(len(taper))] * taper


def _band_power(windows: Floats, bands_hz: Floats, pitches: Floats) -> Floats:
    """(pitches, windows, bands), in g² a band; each pitch reads the bands at that multiple of their frequency."""
    size = windows.shape[-1]
    bins_a_band = (bands_hz[1] - bands_hz[0]) * size / RATE_HZ
    power = gaussian_filter1d(np.abs(fft.rfft(windows)) ** 2, 0.41 * bins_a_band) * 2 * bins_a_band / size**2
    bins_hz = fft.rfftfreq(size, 1 / RATE_HZ)
    return np.array([np.interp(np.outer(pitches, bands_hz), bins_hz, row) for row in power]).swapaxes(0, 1)


def _shape_db(power: Floats, range_db: float) -> Floats:
    """Relative to its own mean, with a floor `range_db` down so that background noise does not count."""
    return decibels(power / np.maximum(power.mean(axis=-1, keepdims=True), 1e-300) + 10 ** (-range_db / 10))


def _centered(curves_db: Floats) -> Floats:
    return np.asarray(curves_db - curves_db.mean(axis=-1, keepdims=True))
