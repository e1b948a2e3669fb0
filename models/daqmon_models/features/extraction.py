"""The feature vector of a record, measured against one sensor's healthy reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from daqmon_models.arrays import RECORD_SAMPLES, Floats, decibels, finite_median
from daqmon_models.features.aligner import FRAME_MS, Alignment, Curves, Template, align_curves
from daqmon_models.features.levels import BLOCK_MS, GROUPS, MODES, Blocks, ModeBank, block_powers
from daqmon_models.features.record import CleanedRecord
from daqmon_models.features.spectra import (
    impact_spectra,
    line_correlations,
    line_spectrum,
    mean_lines,
    pitch_change_percent,
    shape_changes_db,
)
from daqmon_models.signal.decomposition import Decomposition

_LEVEL_RANGE = 3e-4  # in power, below a group's loudest block; anything weaker is not judged
_NOISE_MARGIN = 2.0  # the noise may be this much more powerful than was measured
_MOST_SHIFT_SD_MS = (0.3, 3.0)  # at the stroke's start, and at its end
_SAME_IMPACT_MS = 2.5  # an impact this near a usual one is that one
_EXTRA_REACH_FRAMES = 13  # 4 ms, over which the template's envelope is taken at its highest
_EXTRA_LASTS_FRAMES = 7  # an impact rings for 2 ms at least, and a spike does not
_EXTRA_RISE_FRAMES = 6


class Feature(StrEnum):
    """The parts of the feature vector, in order. Each name ends with its unit."""

    SHIFT = "shift_ms"  # of each impact
    LSVD = "lsvd_db"  # of each group of modes in each block
    MODE = "mode_db"  # each mode's power in the whole record
    SPECTRUM = "spectrum_change_db"  # of each impact
    PITCH = "pitch_percent"
    RESONANCES = "line_mismatch"  # 1 less the correlation with the usual lines: the broad ones, then the fine
    EXTRA_IMPACT = "extra_impact_db"
    ARMATURE = "armature_ms"
    RESISTANCE = "coil_resistance_percent"  # -100 log of the current's rise time, L/R
    CUTOFF = "cutoff_ms"


@dataclass(frozen=True)
class Features:
    """One record's features, and what was found on the way to them."""

    record: CleanedRecord
    values: Floats  # NaN where a feature could not be measured
    noise_sd: Floats  # the standard deviation that the record's background noise adds to each
    alignment: Alignment
    decomposition: Decomposition
    lines: Floats
    extra_impact_ms: float  # in the record's time


@dataclass(frozen=True)
class _Stroke:
    """A record that has been aligned and decomposed, before it is compared with the usual levels and spectra."""

    record: CleanedRecord
    curves: Curves
    alignment: Alignment
    impact_ms: Floats
    decomposition: Decomposition
    block_power: Floats
    mode_power: Floats  # over the default window's length, so that it does not depend on the record's own
    lines: Floats

    @classmethod
    def of(
        cls, record: CleanedRecord, template: Template, bank: ModeBank, blocks: Blocks, covered_ms: float = 0.0
    ) -> Self:
        curves = Curves.of(record.vibration_g, template.curves.floor)
        alignment = align_curves(curves, template, covered_ms)
        decomposition = bank.decompose(record.vibration_g)
        return cls(
            record=record,
            curves=curves,
            alignment=alignment,
            impact_ms=template.impact_ms + alignment.shift_ms,
            decomposition=decomposition,
            block_power=block_powers(decomposition.modes, blocks, template, alignment.shift_ms),
            mode_power=np.vecdot(decomposition.modes, decomposition.modes) / RECORD_SAMPLES,
            lines=line_spectrum(record.vibration_g, record.background.rms_g),
        )

    def spectra(self, pitch_percent: float) -> Floats:
        return impact_spectra(self.record.vibration_g, self.impact_ms, pitch_percent)


@dataclass(frozen=True)
class Extractor:
    """What is learned from the healthy records in order to measure any other in the same way."""

    template: Template
    blocks: Blocks
    bank: ModeBank
    lines: Floats
    spectra: Floats  # of each impact
    usual_power: Floats  # LSVD² of each group and block, with its floor
    floor: Floats  # of each group
    mode_db: float  # the modes' usual mean level

    @classmethod
    def fit(cls, records: Sequence[CleanedRecord]) -> tuple[Self, list[Features]]:
        """Learn the template, the modes and the usual levels and spectra from healthy records, and measure those."""
        vibrations = [record.vibration_g for record in records]
        template, bank = Template.fit(vibrations), ModeBank.fit(vibrations)
        blocks = Blocks.of(template, min(record.length_ms for record in records))
        strokes = [_Stroke.of(record, template, bank, blocks) for record in records]
        lines = mean_lines([stroke.lines for stroke in strokes])
        spectra = [stroke.spectra(pitch_change_percent(stroke.lines, lines)) for stroke in strokes]
        levels_db = [decibels(stroke.mode_power).mean() for stroke in strokes]
        usual_power = finite_median(np.array([stroke.block_power for stroke in strokes]))
        floor = _LEVEL_RANGE * usual_power.max(axis=1, keepdims=True) + 1e-100
        extractor = cls(
            template=template,
            blocks=blocks,
            bank=bank,
            lines=lines,
            spectra=np.median(spectra, axis=0) + 1e-100,
            usual_power=usual_power + floor,
            floor=floor,
            mode_db=float(np.median(levels_db)),
        )
        return extractor, [extractor._features(stroke, covered_ms=0.0) for stroke in strokes]

    @cached_property
    def usual_db(self) -> Floats:
        """The usual level of each group of modes (rows) in each span (columns)."""
        return self.blocks.span_means(decibels(self.usual_power))

    @cached_property
    def span_ms(self) -> Floats:
        """The middle of each span."""
        return self.blocks.span_means(self.blocks.start_ms + BLOCK_MS / 2)

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each `Feature` lies in the vector."""
        sizes = {
            Feature.SHIFT: self.template.impact_ms.size,
            Feature.SPECTRUM: self.template.impact_ms.size,
            Feature.LSVD: self.usual_db.size,
            Feature.MODE: MODES,
            Feature.RESONANCES: len(self.lines),
        }
        places, start = {}, 0
        for kind in Feature:
            places[kind.value] = slice(start, start + sizes.get(kind, 1))
            start = places[kind].stop
        return places

    @cached_property
    def kinds(self) -> NDArray[np.str_]:
        """The `Feature` of each element of the vector."""
        return np.repeat(list(self.places), [place.stop - place.start for place in self.places.values()])

    @cached_property
    def span_rank(self) -> Floats:
        """For each element of the vector, how many spans of its impact come before its own."""
        impact = self.blocks.impact[self.blocks.span_starts]
        return self.vector(lsvd_db=np.arange(impact.size) - np.searchsorted(impact, impact))

    @cached_property
    def _most_shift_sd_ms(self) -> Floats:
        """For each impact, the cap on the alignment uncertainty that is allowed for, as a standard deviation in ms.

        It grows toward the end of the stroke, where rebounds vary between operations.
        """
        impact_ms, (first_ms, last_ms) = self.template.impact_ms, _MOST_SHIFT_SD_MS
        travel = (impact_ms - impact_ms[0]) / max(float(np.ptp(impact_ms)), 1e-9)
        return np.asarray(first_ms + (last_ms - first_ms) * travel**3)

    def vector(self, **parts: ArrayLike) -> Floats:
        """A feature vector that is zero but for these parts, which are named as in `Feature`."""
        vector = np.zeros(self.kinds.size)
        for name, values in parts.items():
            part = vector[self.places[name]]
            if name == Feature.LSVD:
                part = part.reshape(self.usual_db.shape)
            part[:] = values
        return vector

    @property
    def names(self) -> list[str]:
        """A name for each element of the vector. Times in them are the template's."""
        return [
            *(f"shift_ms_at_{at_ms:.1f}" for at_ms in self.template.impact_ms),
            *(f"lsvd_db_{group}_at_{at_ms:.1f}" for group in GROUPS for at_ms in self.span_ms),
            *(f"mode_db_{number}" for number in range(1, MODES + 1)),
            *(f"spectrum_change_db_at_{at_ms:.1f}" for at_ms in self.template.impact_ms),
            *(Feature.PITCH.value, "line_mismatch_broad", "line_mismatch_fine"),
            *(kind.value for kind in (Feature.EXTRA_IMPACT, Feature.ARMATURE, Feature.RESISTANCE, Feature.CUTOFF)),
        ]

    def extract(self, record: CleanedRecord, covered_ms: float = 0.0) -> Features:
        """Measure a record. `covered_ms` is as for `align`."""
        return self._features(_Stroke.of(record, self.template, self.bank, self.blocks, covered_ms), covered_ms)

    def _features(self, stroke: _Stroke, covered_ms: float) -> Features:
        record, alignment, lines = stroke.record, stroke.alignment, stroke.lines
        background = record.background
        steady, possible = self.bank.power_response @ background.steady, self.bank.power_response @ background.possible

        def of_groups(power: Floats) -> Floats:
            return np.maximum.reduceat(power, [group.start for group in GROUPS.values()])[:, None]

        # What was taken for a spike may have been an impact's first swing, so its block's level is unknown.
        power = np.where(self.blocks.holding(record.spikes_ms, alignment.shift_ms), np.nan, stroke.block_power)
        noise_power = steady * record.vibration_g.size / RECORD_SAMPLES
        mode_power = np.maximum(stroke.mode_power - noise_power, stroke.mode_power / 2)
        # The floor follows the record's level, so that a change of gain moves every block alike.
        gain = 10 ** ((decibels(mode_power).mean() - self.mode_db) / 10)
        if covered_ms:  # the closing's share of that level is unknown
            gain = min(gain, 1.0)
        clear = np.maximum(power - of_groups(steady), 0) + gain * self.floor
        pitch_percent = pitch_change_percent(lines, self.lines)
        extra_db, extra_ms = self._extra_impact(stroke, covered_ms)
        coil_values, coil_sd = _coil_features(record)
        values = self.vector(
            shift_ms=alignment.shift_ms - (0.0 if record.timed else alignment.delay_ms),
            lsvd_db=self.blocks.span_medians(decibels(clear / self.usual_power)),
            mode_db=decibels(mode_power),
            spectrum_change_db=shape_changes_db(stroke.spectra(pitch_percent), self.spectra, background.possible),
            pitch_percent=pitch_percent,
            line_mismatch=1 - line_correlations(lines, self.lines, pitch_percent),
            extra_impact_db=extra_db,
            **coil_values,
        )
        noise_sd = self.vector(
            shift_ms=np.minimum(alignment.shift_sd_ms, self._most_shift_sd_ms),
            lsvd_db=self.blocks.span_means(decibels(1 + _NOISE_MARGIN * of_groups(possible) / self.usual_power)),
            mode_db=decibels(1 + _NOISE_MARGIN * possible / mode_power),
            **coil_sd,
        )
        return Features(record, values, noise_sd, alignment, stroke.decomposition, lines, extra_ms)

    def as_if_held_out(self, rows: Floats) -> Floats:
        """The training records' features, corrected to what they would be had each been left out of the fit.

        Without this, a record would match the mean spectra and lines too well, since it is part of them.
        """
        rows, count = rows.copy(), len(rows)
        if count == 1:  # no other record shows how well two healthy ones match
            rows[:, np.isin(self.kinds, (Feature.SPECTRUM, Feature.RESONANCES))] = np.nan
            return rows
        rows[:, self.places[Feature.SPECTRUM]] *= np.sqrt((count + 1) / (count - 1))
        correlations = 1 - rows[:, self.places[Feature.RESONANCES]]
        length = correlations.sum(axis=0)  # of the sum of their unit vectors
        others = np.sqrt(np.maximum(length**2 - 2 * correlations * length + 1, 1e-9))
        rows[:, self.places[Feature.RESONANCES]] = 1 - (correlations * length - 1) / others
        return rows

    def _extra_impact(self, stroke: _Stroke, covered_ms: float) -> tuple[float, float]:
        """The largest lasting rise of the envelope above both the template and the noise, in dB, and its time."""
        template, curves, impact_ms = self.template, stroke.curves, stroke.impact_ms
        own_ms = FRAME_MS * np.arange(curves.onset.size, dtype=np.float64)
        usual_db = np.interp(
            template.template_ms(own_ms, stroke.alignment.shift_ms),
            FRAME_MS * np.arange(template.curves.onset.size),
            template.curves.envelope_db,
        )
        usual_db = maximum_filter1d(usual_db, _EXTRA_REACH_FRAMES)
        usual_db = np.maximum(usual_db, curves.noise_db(_NOISE_MARGIN * stroke.record.background.possible))
        lasting_db = minimum_filter1d(curves.envelope_db, _EXTRA_LASTS_FRAMES, origin=-(_EXTRA_LASTS_FRAMES // 2))
        earlier_db = curves.envelope_db.take(np.arange(own_ms.size) - _EXTRA_RISE_FRAMES, mode="clip")
        extra_db = lasting_db - np.maximum(usual_db, earlier_db)
        is_usual = np.abs(own_ms - impact_ms[:, None]).min(axis=0) < _SAME_IMPACT_MS
        extra_db[is_usual | (own_ms < max(covered_ms, impact_ms[0]))] = 0
        return max(float(extra_db.max()), 0.0), float(own_ms[extra_db.argmax()])


def _coil_features(record: CleanedRecord) -> tuple[dict[str, float], dict[str, float]]:
    """The coil's features by name, with NaN for those that cannot be measured, and their standard deviations."""
    current = record.current
    if current is None:
        return dict.fromkeys((Feature.ARMATURE, Feature.RESISTANCE, Feature.CUTOFF), np.nan), {}
    # A dip or a cut-off that never comes is at least as late as the record's end.
    no_dip_ms = record.length_ms if current.would_show_dip else np.nan
    values: dict[str, float] = {
        Feature.ARMATURE: current.figures.armature_ms or no_dip_ms,
        Feature.RESISTANCE: -100 * np.log(current.rise_ms or np.nan),
        Feature.CUTOFF: current.figures.cutoff_ms or record.length_ms,
    }
    return values, {Feature.ARMATURE: current.armature_sd_ms, Feature.RESISTANCE: current.rise_sd_percent}
