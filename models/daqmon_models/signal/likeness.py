"""A rough comparison of a stroke with the usual one, for where no model can judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from daqmon_models.arrays import RATE_HZ, RECORD_SAMPLES, Floats, decibels
from daqmon_models.signal.loudness import STEP_MS
from daqmon_models.signal.movement import Outline, loudness_of_envelope, window_loudness
from daqmon_models.waveform import Waveform

_FLOOR_DB = -30.0  # below each stroke's peak, so that the day's noise does not count
_SOUNDING_DB = 3.0  # above that floor
_STRETCHES = np.geomspace(0.75, 1.5, 29)
_SHIFTS_MS = np.arange(-60.0, 140.0, STEP_MS / 2)

_BAND_EDGES_HZ = np.linspace(400, 11_200, 91)  # wide enough that no season moves a resonance out of its band
_TILT_BANDS = 15

# Past any of these a stroke is plainly not the usual one. Frost, a long rest and a low battery together stay within.
_GROSS_DELAY_MS = 8.0
_GROSS_STRETCH = 1.18
_GROSS_LEVEL_DB = 7.0
_GROSS_MISFIT_DB = 9.0
# An opening and a closing strike other parts, in another rhythm.
_SAME_MISFIT_DB, _SAME_RESONANCE = 6.5, 0.65
_OTHER_RESONANCE = 0.45
# Behind a closing only a stroke's end is heard. Its last strong impact may be one or the next.
_STRONG_SHARE = 0.25
_GROSS_END_MS, _GROSS_TOGETHER_DB = 28.0, 10.0
_LEAST_CLEAR_MS = 25.0  # of a closing, before a trip
_CLEARLY_BETTER = 1.4


@dataclass(frozen=True)
class Stroke:
    """One operation's course and resonances, or the middle of several."""

    loudness_g: Floats
    resonances_db: Floats

    @classmethod
    def of(cls, waveform: Waveform) -> Self:
        power = np.abs(np.fft.rfft(np.nan_to_num(waveform.window, posinf=0, neginf=0), RECORD_SAMPLES)) ** 2
        return cls(window_loudness(waveform), _resonances_db(np.linspace(0, RATE_HZ / 2, len(power)), power))

    @classmethod
    def of_model(cls, envelope_db: Floats, spectrum_hz: Floats, spectrum_db: Floats) -> Self:
        return cls(loudness_of_envelope(envelope_db), _resonances_db(spectrum_hz, 10 ** (spectrum_db / 10)))

    @classmethod
    def most_typical(cls, strokes: Sequence[Self]) -> Self:
        """One of them, since a mean would blur the impacts of strokes that began at different times."""
        figures = np.array([(s.outline.start_ms, s.outline.end_ms, s.outline.energy_db) for s in strokes])
        return strokes[int(np.abs(figures - np.median(figures, axis=0)).sum(axis=1).argmin())]

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.loudness_g)

    def resonance_with(self, other: "Stroke") -> float:
        """The correlation of the two spectra's detail."""
        sizes = float(np.linalg.norm(self.resonances_db) * np.linalg.norm(other.resonances_db))
        return float(self.resonances_db @ other.resonances_db) / max(sizes, 1e-300)

    def is_a_neighbour_of(self, usual: "Stroke") -> bool:
        """Whether it is both much weaker and of another frame."""
        weaker = self.outline.energy_db - usual.outline.energy_db < -_GROSS_LEVEL_DB
        return weaker and self.resonance_with(usual) < _OTHER_RESONANCE


@dataclass(frozen=True)
class Likeness:
    delay_ms: float  # of the stroke's start
    stretch: float
    level_db: float
    misfit_db: float  # rms, of the course that those three leave unexplained
    resonance: float

    @property
    def is_same_stroke(self) -> bool:
        """Whether this is the same movement, however late or slow, rather than the opposite one."""
        return self.misfit_db < _SAME_MISFIT_DB and self.resonance > _SAME_RESONANCE

    def gross_changes(self, timed: bool, louder_db: float = _GROSS_LEVEL_DB) -> list[str]:
        """In words, the changes that no weather explains. A stroke with no command is not `timed`."""
        changes = []
        if timed and abs(self.delay_ms) > _GROSS_DELAY_MS:
            changes.append(f"starts {abs(self.delay_ms):.0f} ms {'late' if self.delay_ms > 0 else 'early'}")
        if not 1 / _GROSS_STRETCH < self.stretch < _GROSS_STRETCH:
            changes.append(f"stroke takes {abs(self.stretch - 1):.0%} {'longer' if self.stretch > 1 else 'less'}")
        if not -_GROSS_LEVEL_DB < self.level_db < louder_db:
            changes.append(f"level {self.level_db:+.0f} dB")
        if not changes and self.misfit_db > _GROSS_MISFIT_DB:
            changes.append("its impacts come in another pattern")
        return changes


def _resonances_db(hz: Floats, power: Floats) -> Floats:
    """The spectrum's detail, without the tilt that a loose mounting changes."""
    summed = np.interp(_BAND_EDGES_HZ, hz, np.cumsum(power))
    bands = np.diff(summed)
    bands_db = decibels(bands + bands.mean() * 10 ** (_FLOOR_DB / 10))
    padded_db = np.pad(bands_db, _TILT_BANDS // 2, mode="reflect")
    return np.asarray(bands_db - np.convolve(padded_db, np.full(_TILT_BANDS, 1 / _TILT_BANDS), "valid"))


def _course_db(loudness_g: Floats, peak_g: float | None = None) -> Floats:
    """Above a floor under its own peak, or the given one.

    It is smoothed, since an impact's first step depends on where in the step it fell.
    """
    power = np.convolve(loudness_g**2, [0.25, 0.5, 0.25], "same")
    peak = float(power.max()) if peak_g is None else peak_g**2
    return decibels(1 + power / max(peak, 1e-300) / 10 ** (_FLOOR_DB / 10))


def _misfits_db(heard_db: Floats, usual_db: Floats, start_ms: float) -> Floats:
    """For each stretch, and each shift, of the usual course from `start_ms` on."""
    times_ms = STEP_MS * np.arange(len(heard_db))
    source_ms = start_ms + (times_ms - start_ms - _SHIFTS_MS[:, None]) / _STRETCHES[:, None, None]
    expected_db = np.interp(source_ms, STEP_MS * np.arange(len(usual_db)), usual_db, left=0, right=0)
    sounding = max(np.count_nonzero(heard_db > _SOUNDING_DB), 1)
    return np.asarray(np.sqrt(((expected_db - heard_db) ** 2).sum(axis=-1) / sounding))


def compare(heard: Stroke, usual: Stroke) -> Likeness:
    misfits_db = _misfits_db(_course_db(heard.loudness_g), _course_db(usual.loudness_g), usual.outline.start_ms)
    # Among equal fits the least stretch is the likeliest, and one impact alone has none to find.
    stretches = np.abs(np.log(_STRETCHES))
    costs = misfits_db * (1 + stretches)[:, None]
    if not usual.outline.is_train:
        costs[stretches > stretches.min()] = np.inf
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    return Likeness(
        delay_ms=float(_SHIFTS_MS[column]),
        stretch=float(_STRETCHES[row]),
        level_db=heard.outline.energy_db - usual.outline.energy_db,
        misfit_db=float(misfits_db[row, column]),
        resonance=heard.resonance_with(usual),
    )


def _lateness_behind_closing_ms(heard: Stroke, usual: Stroke) -> float:
    """By the last strong impact. It is too rough to show anything but a gross delay, and is otherwise 0."""

    def last_strong_ms(stroke: Stroke) -> float:
        return STEP_MS * float(np.flatnonzero(stroke.loudness_g >= _STRONG_SHARE * usual.outline.peak_g).max(initial=0))

    late_ms = last_strong_ms(heard) - last_strong_ms(usual)
    return late_ms if late_ms > _GROSS_END_MS else 0.0


def gross_changes_behind_closing(heard: Stroke, usual: Stroke) -> list[str]:
    level_db = heard.outline.energy_db - usual.outline.energy_db
    if level_db > _GROSS_TOGETHER_DB:
        return [f"level {level_db:+.0f} dB"]
    late_ms = _lateness_behind_closing_ms(heard, usual)
    return [f"ends about {late_ms:.0f} ms late"] if late_ms else []


def gross_changes_before_trip(heard: Stroke, usual: Stroke, trip_ms: float, timed: bool) -> list[str]:
    """Of a closing, from the part that came before the trip. The opening covers the rest."""
    steps, peak_g = round(trip_ms / STEP_MS), usual.outline.peak_g
    if trip_ms - heard.outline.onset_ms < _LEAST_CLEAR_MS:
        return []
    misfits_db = _misfits_db(
        _course_db(heard.loudness_g, peak_g)[:steps], _course_db(usual.loudness_g, peak_g), usual.outline.onset_ms
    )
    row, column = np.unravel_index(misfits_db.argmin(), misfits_db.shape)
    best = Likeness(float(_SHIFTS_MS[column]), float(_STRETCHES[row]), 0.0, 0.0, 1.0)
    # So few impacts can fit in more than one way. It counts only if no ordinary timing fits nearly as well.
    ordinary = np.abs(np.log(_STRETCHES))[:, None] < np.log(_GROSS_STRETCH)
    ordinary = ordinary & ((np.abs(_SHIFTS_MS) <= _GROSS_DELAY_MS) | (not timed))
    return best.gross_changes(timed) if misfits_db[ordinary].min() > _CLEARLY_BETTER * misfits_db.min() else []
