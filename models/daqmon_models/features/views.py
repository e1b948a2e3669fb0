"""The separate things that are judged about a record, once it is aligned to a class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.signal.windows import hann

from daqmon_models.arrays import RATE_HZ, RECORD_MS, RECORD_SAMPLES, Floats, Stored, StoredFloats, decibels
from daqmon_models.features.alignment import Template, Warp
from daqmon_models.features.modes import AlignedModes, mode_gains
from daqmon_models.features.observation import FRAME_MS, FRAME_TIMES_MS, Observation
from daqmon_models.features.resonances import RECORD_TAPER, lines_of, pitch_of, usual_lines
from daqmon_models.features.singular_values import BLOCKS, largest_singular_values
from daqmon_models.signal.interference import NOISE_HZ


class View(StrEnum):
    """The values are stored in model files."""

    DELAY = "delay"
    RELEASE = "release"
    STROKE = "stroke"
    LEVEL = "level"
    STRENGTH = "impact strength"
    TILT = "tilt"
    PITCH = "pitch"
    RESONANCES = "resonances"
    IMPACT_TIMES = "impact times"
    IMPACT_LEVELS = "impact levels"
    ONE_PART = "impacts of one part"
    MOUNTING = "strength, tilt and damping"
    EXTRA_IMPACT = "extra impact"
    DAMPING = "damping"
    MODE_DECAYS = "mode decays"
    MODE_CENTRES = "mode centres"
    MODE_ENERGIES = "mode energies"
    ENVELOPE = "LSVD envelope"
    SPECTRUM = "spectrum"
    LOCAL_SPECTRA = "local spectra"
    ARMATURE = "armature"
    COIL_RESISTANCE = "coil resistance"
    CUTOFF = "cut-off"


BLOCK_MS = (np.arange(BLOCKS, dtype=np.float64) + 0.5) * RECORD_MS / BLOCKS
WINDOW_MS = (np.arange(10, dtype=np.float64) + 0.5) * RECORD_MS / 10
# Up to the edge of the NI 9234's alias-free band. Steel rings in lines a few tens of Hz wide.
SPECTRUM_HZ = np.linspace(200, 11_400, 321)
LOCAL_SPECTRUM_HZ = np.linspace(200, 11_400, 97)

# Tapered, overlapping blocks: with hard edges, an impact near one would flip between two blocks.
_BLOCK_TAPER = np.sqrt(hann(2 * RECORD_SAMPLES // BLOCKS))
_WINDOW_TAPER = hann(2 * RECORD_SAMPLES // len(WINDOW_MS))
_IMPACT_AGES_MS = np.linspace(0, 3, 11)  # over which an impact's level is taken
_BLUR_BY_NOISE = 0.7  # the loss of correlation, for noise as loud as the whole record
_FADES_DB = 3.0  # by which a true impact may have faded, once it has rung for a moment
_TILT_BANDS = (LOCAL_SPECTRUM_HZ > 400) & (LOCAL_SPECTRUM_HZ < 10_650)
_TILT_OCTAVES = np.log2(np.maximum(LOCAL_SPECTRUM_HZ[_TILT_BANDS], 700))  # or the lowest few would outweigh the rest
_LEAST_OWN_SHARE = 0.1  # of the power, however much of it seems to be noise
_USUAL_WITHIN_MS = 2.5  # a rise within a span this wide of a usual one is no extra impact
_OWN_WITHIN_MS = 1.5  # nor is one this near an impact that was found


class Pattern(Stored):
    """What a record is read against: a class's impacts, resonances and ringing. A view is not read without its part."""

    template: Template
    lines: StoredFloats | None
    mode_power: StoredFloats | None  # (modes, cells), in g²
    pitches: StoredFloats  # the spectra are read at each of these multiples of the record's own pitch

    @classmethod
    def fit(cls, members: Sequence[Observation]) -> Self:
        recipe = members[0].recipe
        template = Template.fit([seen.onsets_db for seen in members], recipe)
        powers = np.array([AlignedModes.of(s, template.warp(s), recipe.splice_ms or 0).power for s in members])
        totals = np.maximum(powers.sum(axis=(1, 2), keepdims=True), 1e-300)
        return cls(
            template=template,
            lines=usual_lines([lines_of(seen.vibration, seen.background.rms_g, recipe) for seen in members], recipe),
            mode_power=np.median(totals) * (powers / totals).mean(axis=0),
            pitches=np.ones(1),
        )


@dataclass(frozen=True)
class Shape:
    """Curves in dB about their mean power, shaped (pitches, windows, values)."""

    curves_db: Floats
    noise: Floats  # (windows, values): the power, on the same scale, that background may add

    @classmethod
    def of(
        cls, power: Floats, steady: Floats | float, possible: Floats | float, range_db: float, lift: float = 0
    ) -> Self:
        """With a floor `range_db` down. `lift` adds that share of the mean power throughout."""
        own = np.maximum(power - steady, 0)
        own += lift * own[0].mean()
        mean = np.maximum(own.mean(axis=-1, keepdims=True), 1e-300)
        return cls(decibels(own / mean + 10 ** (-range_db / 10)), np.broadcast_to(possible / mean[0], power.shape[1:]))


@dataclass(frozen=True)
class Reading:
    warp: Warp
    values: dict[View, Floats]  # those that could be measured
    shapes: dict[View, Shape] = field(default_factory=dict)
    extra_impact_ms: float = 0.0  # where the largest unexpected onset lies
    band_power: Floats = field(default_factory=lambda: np.zeros(SPECTRUM_HZ.size))  # in g², at the usual pitch
    mode_power: Floats | None = None  # (modes, cells), in g²
    from_ms: float | None = None  # the time from which it was read, if something covers its start
    doubts: dict[View, float] = field(default_factory=dict)  # standard deviations added by noise or by that cover

    @property
    def whole(self) -> bool:
        return self.from_ms is None

    @property
    def shows_stretch(self) -> bool:
        """False where so few impacts stand clear that a slow stroke reads as a late one."""
        return self.whole or View.STROKE in self.doubts


def read(seen: Observation, pattern: Pattern) -> Reading:
    recipe, warp = seen.recipe, pattern.template.warp(seen)
    unexpected_db = _unexpected_db(seen, pattern.template, warp)
    extra_ms = float(FRAME_TIMES_MS[unexpected_db.argmax()])
    power = float(np.mean(seen.vibration**2))
    values = _impact_values(seen, warp) | coil_values(seen, warp)
    values[View.EXTRA_IMPACT] = np.maximum(unexpected_db.max(keepdims=True), 0)
    values[View.LEVEL] = decibels(np.array([max(power - seen.background.steady.sum(), _LEAST_OWN_SHARE * power)]))

    pitch = 1.0
    if pattern.lines is not None:
        pitch, likeness = pitch_of(lines_of(seen.vibration, seen.background.rms_g, recipe), pattern.lines, recipe)
        values[View.PITCH] = np.array([100 * (pitch - 1)])
        values[View.RESONANCES] = np.array([likeness])

    aligned = None if recipe.splice_ms is None else AlignedModes.of(seen, warp, recipe.splice_ms)
    pitches = pitch * pattern.pitches
    spectrum = _band_power(seen.vibration[None] * RECORD_TAPER, SPECTRUM_HZ, pitches)
    shapes = {
        View.SPECTRUM: Shape.of(spectrum, *_band_noise(seen, SPECTRUM_HZ, RECORD_TAPER), recipe.spectrum_range_db),
        View.LOCAL_SPECTRA: _local_shape(seen, warp, aligned, pitches),
        View.ENVELOPE: _lsvd_shape(seen, warp, aligned),
    }
    values[View.TILT] = _tilt_db(shapes[View.LOCAL_SPECTRA], warp)

    if aligned and pattern.mode_power is not None:
        rises_ms = pattern.template.rises_ms(recipe)
        if unexpected_db.max() > recipe.least_rise_db:
            rises_ms = np.append(rises_ms, extra_ms - warp.shift_ms(np.array([extra_ms])))
        damping, decays = aligned.decays(pattern.mode_power, rises_ms, recipe.decay_range_db, recipe.noise_margin or 0)
        values[View.DAMPING] = np.array([damping])
        values[View.MODE_DECAYS] = decays - damping
        values[View.MODE_CENTRES] = seen.decomposition.center_hz
        energies = aligned.power.mean(axis=1)[None, None]
        shapes[View.MODE_ENERGIES] = Shape.of(energies, 0, aligned.noise, recipe.mode_range_db)
    return Reading(
        warp=warp,
        values=values,
        shapes=shapes,
        extra_impact_ms=extra_ms,
        band_power=spectrum[0, 0],
        mode_power=aligned.power if aligned else None,
        doubts={View.RESONANCES: _BLUR_BY_NOISE * seen.background.rms_g / np.sqrt(max(power, 1e-300))},
    )


def _impact_values(seen: Observation, warp: Warp) -> dict[View, Floats]:
    impact_db = _impact_levels_db(seen, warp)
    strength_db = impact_db[warp.first :].mean(keepdims=True)
    values = {
        View.STROKE: np.array([100 * (warp.stretch - 1)]),
        View.IMPACT_TIMES: warp.slip_ms[warp.first :],
        View.IMPACT_LEVELS: impact_db - strength_db,
    }
    if seen.timed:
        values[View.DELAY] = np.array([warp.delay_ms])
    if warp.first:
        values[View.STRENGTH] = strength_db
    if warp.first and warp.found[0]:
        values[View.RELEASE] = -warp.slip_ms[:1]
    return values


def _local_shape(seen: Observation, warp: Warp, aligned: AlignedModes | None, pitches: Floats) -> Shape:
    if aligned:
        windows = _windows(aligned.vibration, WINDOW_MS, _WINDOW_TAPER)
    else:
        windows = _windows(seen.vibration, warp.record_ms(WINDOW_MS), _WINDOW_TAPER)
    steady, possible = _band_noise(seen, LOCAL_SPECTRUM_HZ, _WINDOW_TAPER)
    power = _band_power(windows, LOCAL_SPECTRUM_HZ, pitches)
    return Shape.of(power, steady, possible, seen.recipe.local_range_db, seen.recipe.quiet_window_share)


def _impact_levels_db(seen: Observation, warp: Warp) -> Floats:
    at_ms = warp.record_ms(warp.impact_ms)[:, None] + _IMPACT_AGES_MS
    return decibels(np.mean(10 ** (np.interp(at_ms, FRAME_TIMES_MS, seen.excitation_db) / 10), axis=1))


def _tilt_db(shape: Shape, warp: Warp) -> Floats:
    """The slope of the spectrum, in dB an octave, with each window of the stroke counting alike."""
    reach_ms = WINDOW_MS[0]
    during = (warp.impact_ms[warp.first] - reach_ms / 2 < WINDOW_MS) & (warp.impact_ms[-1] + 1.5 * reach_ms > WINDOW_MS)
    during[-1] |= not during.any()
    curve_db = shape.curves_db[0, during].mean(axis=0)[_TILT_BANDS]
    octaves = _TILT_OCTAVES - _TILT_OCTAVES.mean()
    return np.array([curve_db @ octaves / (octaves @ octaves)])


def _unexpected_db(seen: Observation, template: Template, warp: Warp) -> Floats:
    usual_db = np.interp(FRAME_TIMES_MS, np.sort(warp.record_ms(FRAME_TIMES_MS)), template.onsets_db)
    unexpected_db = seen.onsets_db - maximum_filter1d(usual_db, round(_USUAL_WITHIN_MS / FRAME_MS))
    if rings_for_ms := seen.recipe.rings_for_ms:
        # A spike that hides in loud ringing still makes a rise, but leaves the level as it would have been.
        ahead = np.round(np.array([rings_for_ms, 1.5 * rings_for_ms]) / FRAME_MS).astype(int)
        frames, level_db = np.arange(FRAME_TIMES_MS.size), seen.excitation_db
        later_db = level_db.take(frames + ahead[:, None], mode="clip").mean(axis=0)
        lasting_db = later_db - level_db.take(frames - ahead[0] // 2, mode="clip")
        unexpected_db = np.minimum(unexpected_db, lasting_db + _FADES_DB)
        unexpected_db = np.minimum(unexpected_db, maximum_filter1d(seen.lasting_onsets_db, ahead[0]))
    found_ms = warp.record_ms(warp.impact_ms)[warp.found, None]
    unexpected_db[(np.abs(FRAME_TIMES_MS - found_ms) < _OWN_WITHIN_MS).any(axis=0)] = 0
    return np.asarray(unexpected_db)


def coil_values(seen: Observation, warp: Warp) -> dict[View, Floats]:
    """A dip or a cut-off that never comes counts as coming at the record's end."""
    if seen.coil is None:
        return {}
    cutoff_ms = np.array([seen.coil.cutoff_ms or RECORD_MS])
    values = {
        View.ARMATURE: np.array([seen.coil.armature_ms or RECORD_MS]),
        # The mechanism drives the auxiliary contact, so a late stroke makes a sound contact late too.
        View.CUTOFF: cutoff_ms - warp.shift_ms(cutoff_ms) if seen.coil.cutoff_ms else cutoff_ms,
    }
    if seen.coil_rise_ms:
        values[View.COIL_RESISTANCE] = -100 * np.log([seen.coil_rise_ms])
    return values


def _lsvd_shape(seen: Observation, warp: Warp, aligned: AlignedModes | None) -> Shape:
    if aligned:
        blocks = _windows(aligned.modes, BLOCK_MS, _BLOCK_TAPER)
    else:
        blocks = _windows(seen.decomposition.modes, warp.record_ms(BLOCK_MS), _BLOCK_TAPER)
    gains = mode_gains(seen) * np.sum(_BLOCK_TAPER**2)
    steady, possible = (float((gains @ noise).max()) for noise in (seen.background.steady, seen.background.possible))
    power = largest_singular_values(blocks.swapaxes(0, 1)) ** 2
    return Shape.of(power[None, None], steady, possible, seen.recipe.envelope_range_db)


def _windows(signal: Floats, centers_ms: Floats, taper: Floats) -> Floats:
    """Mirrored at the record's ends."""
    last = RECORD_SAMPLES - 1
    centers = np.clip(np.round(centers_ms * RATE_HZ / 1e3).astype(int), 0, last)
    samples = np.abs(centers[:, None] + np.arange(len(taper)) - len(taper) // 2)
    return np.asarray(np.take(signal, last - np.abs(last - samples), axis=-1) * taper)


def _band_power(windows: Floats, bands_hz: Floats, pitches: Floats) -> Floats:
    """(pitches, windows, bands), in g² a band; each pitch reads the bands at that multiple of their frequency."""
    size = windows.shape[-1]
    bins_a_band = (bands_hz[1] - bands_hz[0]) * size / RATE_HZ
    power = gaussian_filter1d(np.abs(fft.rfft(windows)) ** 2, 0.41 * bins_a_band) * 2 * bins_a_band / size**2
    bins_hz, wanted_hz = fft.rfftfreq(size, 1 / RATE_HZ), np.outer(pitches, bands_hz)
    return np.array([np.interp(wanted_hz, bins_hz, row) for row in power]).swapaxes(0, 1)


def _band_noise(seen: Observation, bands_hz: Floats, taper: Floats) -> tuple[Floats, Floats]:
    """The steady and the possible background, as `_band_power` would give them."""
    scale = (bands_hz[1] - bands_hz[0]) / NOISE_HZ[1] * np.mean(taper**2)
    noise = seen.background
    return scale * np.interp(bands_hz, NOISE_HZ, noise.steady), scale * np.interp(bands_hz, NOISE_HZ, noise.possible)
