"""A breaker's healthy operations, and how far one record departs from them. Every method shares it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from daqmon_models.arrays import RECORD_MS, Floats, Stored, StoredFloats, decibels
from daqmon_models.features.observation import Observation, envelope_db
from daqmon_models.features.recipe import Recipe
from daqmon_models.features.views import View
from daqmon_models.gates.profile import Comparison, Profile
from daqmon_models.measures import Measures
from daqmon_models.settings import Settings
from daqmon_models.signal.screening import frame_rms

# Two signatures nearer than this, by `separation`, depart from healthy in much the same way.
ALIKE = 0.4

ENVELOPE_SMOOTHING_MS = 1.0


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
    def fit(cls, healthy: Sequence[Observation], center_hz: Floats, settings: Settings) -> Self:
        profile = Profile.fit(healthy, settings, settings.false_alarm_rate)
        levels = np.array([frame_rms(seen.waveform) for seen in healthy])
        return cls(
            recipe=healthy[0].recipe,
            center_hz=center_hz,
            profile=profile,
            envelope=Band.of([envelope_db(seen.vibration, ENVELOPE_SMOOTHING_MS) for seen in healthy]),
            spectrum=Band.of([decibels(profile.compare(seen).reading.band_power) for seen in healthy]),
            peak_g=float(np.median(levels.max(axis=1))),
            background_g=float(np.median(levels.min(axis=1))),
        )

    @property
    def stroke_ms(self) -> float:
        """From the first impact to the last."""
        return float(np.ptp(self.profile.template.impact_ms))

    def measures(self, comparison: Comparison, distance: float) -> Measures:
        delay_ms, stroke_percent, level_db = self._headline(comparison)
        return Measures(
            delay_ms=delay_ms, duration_ms=stroke_percent / 100 * self.stroke_ms, level_db=level_db, distance=distance
        )

    def limits(self) -> Measures:
        """The changes that, each alone, reach the boundary."""
        delay_ms, stroke_percent, level_db = (float(self.profile.scalars[view].half_width[0]) for view in _HEADLINE)
        return Measures(
            delay_ms=delay_ms, duration_ms=stroke_percent / 100 * self.stroke_ms, level_db=level_db, distance=1
        )

    def drowned_by(self, noise_g: float) -> bool:
        """Whether this much background would by itself change the shapes that are judged."""
        return noise_g > max(1.5 * self.background_g, 0.003 * self.peak_g)

    def signature(self, comparison: Comparison) -> Floats:
        """The departure as one vector. Its scales are fixed, so signatures from different models compare."""
        reading = comparison.reading
        along_ms = np.linspace(0, RECORD_MS, 16)
        nearness = np.maximum(1 - np.abs(along_ms[:, None] - reading.warp.impact_ms) / 10, 0)
        extra = np.maximum(1 - np.abs(along_ms - reading.extra_impact_ms) / 10, 0)
        return np.concatenate(
            [
                np.array(self._headline(comparison)) / [2.0, 3.0, 2.5],
                nearness @ self.profile.change(reading, View.IMPACT_TIMES),
                nearness @ self.profile.change(reading, View.IMPACT_LEVELS) / 5,
                extra * np.maximum(self.profile.change(reading, View.EXTRA_IMPACT), 0) / 5,
                self.profile.change(reading, View.ENVELOPE)[0] / 12,
                self.profile.change(reading, View.SPECTRUM)[0, :320].reshape(64, 5).mean(axis=1) / 12,
                2 * np.maximum(comparison.distances[View.LOCAL_SPECTRA] - 0.7, 0).clip(max=1),
            ]
        )

    def _headline(self, comparison: Comparison) -> list[float]:
        return [float(self.profile.change(comparison.reading, view)[0]) for view in _HEADLINE]


_HEADLINE = (View.DELAY, View.STROKE, View.LEVEL)


def separation(signatures: Floats, signature: Floats) -> Floats:
    """Normalised distance from each of `signatures`: 0 for the same departure, about 0.7 for an unrelated one."""
    sizes = np.linalg.norm(signatures, axis=-1) + np.linalg.norm(signature)
    return np.asarray(np.linalg.norm(signatures - signature, axis=-1) / np.maximum(sizes, 1e-9))
