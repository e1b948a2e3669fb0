"""A breaker's healthy operations, and how far one record departs from them. Every method shares it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from daqmon_models.arrays import Floats, Stored, StoredFloats, decibels
from daqmon_models.features.observation import Observation, envelope_db
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.views import Reading, View
from daqmon_models.gates.profile import Comparison, Profile
from daqmon_models.measures import Measures
from daqmon_models.signal.screening import frame_rms

ENVELOPE_SMOOTHING_MS = 1.0
_LOUDER_THAN_USUAL = 1.5  # background


class Band(Stored):
    """A curve's mean over the healthy records, and its standard deviation."""

    mean_db: StoredFloats
    spread_db: StoredFloats

    @classmethod
    def of(cls, curves_db: Sequence[Floats]) -> Self:
        return cls(mean_db=np.mean(curves_db, axis=0), spread_db=np.std(curves_db, axis=0, ddof=1))


class Reference(Stored):
    recipe: Recipe
    center_hz: StoredFloats
    profile: Profile
    envelope: Band
    spectrum: Band
    peak_g: float  # rms over the loudest 5 ms
    background_g: float  # and over the quietest

    @classmethod
    def of(
        cls, profile: Profile, healthy: Sequence[Observation], readings: Sequence[Reading], center_hz: Floats
    ) -> Self:
        levels = np.array([frame_rms(seen.waveform) for seen in healthy])
        return cls(
            recipe=healthy[0].recipe,
            center_hz=center_hz,
            profile=profile,
            envelope=Band.of([envelope_db(seen.vibration, ENVELOPE_SMOOTHING_MS) for seen in healthy]),
            spectrum=Band.of([decibels(reading.band_power) for reading in readings]),
            peak_g=float(np.median(levels.max(axis=1))),
            background_g=float(np.median(levels.min(axis=1))),
        )

    @property
    def timed(self) -> bool:
        """Whether its records began at a command, so that it knows their delay."""
        return View.DELAY in self.profile.scalars

    @property
    def impact_ms(self) -> Floats:
        return self.profile.pattern.template.impact_ms

    @property
    def stroke_ms(self) -> float:
        """From the stroke's first impact to its last."""
        return float(np.ptp(self.impact_ms[self.profile.pattern.template.first_of_stroke(self.recipe) :]))

    def measures(self, comparison: Comparison, distance: float) -> Measures:
        return self._measures(comparison.raw, comparison.changes if comparison.causes else {}, distance)

    def limits(self) -> Measures:
        """The changes that, each alone, reach the boundary in the conditions of the healthy records."""
        widths = {view: gate.half_width for view, gate in self.profile.scalars.items()}
        if self.profile.drift:
            widths[View.PITCH] = np.maximum(widths[View.PITCH], self.profile.drift.usual.seasonal_pitch_percent)
        return self._measures(widths, widths if self.profile.drift else {}, 1)

    def scatter(self) -> Measures:
        """The standard deviations of the healthy records, once their conditions are allowed for."""
        spreads = {view: gate.spread for view, gate in self.profile.scalars.items()}
        return self._measures(spreads, spreads if self.profile.drift else {}, 0)

    def _measures(self, raw: dict[View, Floats], compensated: dict[View, Floats], distance: float) -> Measures:
        def figure(table: dict[View, Floats], view: View, scale: float = 1.0) -> float | None:
            return scale * float(table[view][0]) if view in table else None

        ms_a_percent = self.stroke_ms / 100
        return Measures(
            delay_ms=figure(raw, View.DELAY),
            duration_ms=ms_a_percent * float(raw[View.STROKE][0]),
            level_db=float(raw[View.LEVEL][0]),
            distance=distance,
            compensated_delay_ms=figure(compensated, View.DELAY),
            compensated_duration_ms=figure(compensated, View.STROKE, ms_a_percent),
            compensated_level_db=figure(compensated, View.LEVEL),
            pitch_percent=figure(raw, View.PITCH),
            damping_percent=figure(compensated, View.DAMPING),
            tilt_db=figure(compensated, View.TILT),
            last_impact_db=float(compensated[View.IMPACT_LEVELS][-1]) if View.STRENGTH in compensated else None,
            armature_ms=figure(compensated, View.ARMATURE),
        )

    def is_above(self, noise_g: float, share_of_peak: float | None) -> bool:
        """Whether this background is unusual, and louder than that share of the usual peak."""
        if share_of_peak is None:
            return False
        return noise_g > max(_LOUDER_THAN_USUAL * self.background_g, share_of_peak * self.peak_g)
