"""One sensor's healthy reference, and the comparison of a record with it. This is the first layer: healthy or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from daqmon_models.arrays import RATE_HZ, Floats, decibels, samples_in, spaced
from daqmon_models.classifier.covariates import Covariates, NominalConditions
from daqmon_models.classifier.effects import Effect, EffectKind, effects_of
from daqmon_models.classifier.healthy import Departure, HealthyModel
from daqmon_models.classifier.service import ServiceRecord, service_rows, still_borrowed
from daqmon_models.features.aligner import FRAME_MS, Template
from daqmon_models.features.extraction import Extractor, Feature, Features
from daqmon_models.features.record import Band, CleanedRecord, envelope_db, spectrum_db
from daqmon_models.measures import AS_MEASURED, COMPENSATED, Measures
from daqmon_models.settings import Settings
from daqmon_models.signal.screening import frame_rms

CLOSING_LASTS_MS = 65.0  # after the trip command of a close-open, at most. It is assumed where it was not measured
EARLY_MS = 4.0  # how much sooner than usual a healthy stroke's last impacts may come

_MOST_EXTRACTOR_RECORDS = 30
_UNKNOWN_DELAY_MS = 100.0  # a standard deviation so large that any delay passes
_COVERED_SHIFT_MS, _COVERED_PITCH_PERCENT = 0.7, 0.3  # standard deviations that a closing on top adds
_CANCELLED_DB = 12.0  # the most by which a closing's vibration may cancel the opening's, over one block
_DECAY_DB_PER_MS = 0.5  # of a closing's ringing, at least. A loud closing ends as high as an opening's loudest block
_RINGING_MS = 25.0  # of one impact
_RINGING_SHARE = 0.01  # of a stroke's energy. A closing that is over may still leave as much
_FAINTEST_SHARE = 0.01  # of the last impact's usual energy. Any less is lost in what overlaps it
# Few healthy strokes end more weakly than the first, nor than the second with no onset to show for their last impact.
_LEAST_END_DB, _LEAST_UNSEEN_END_DB = -5.0, -3.0
_OTHER_SENSOR_MS = 0.2  # the standard deviation of an impact's time, as two mountings show it
_SHARED_CUTOFF_MS = 12.0  # the standard deviation of a cut-off that any pole may have made
# How far a converted model may differ from the records behind it: standard deviations, in each effect's unit.
_CONVERSION_ERRORS = {
    EffectKind.IMPACT_TIME: 0.4,
    EffectKind.LEVEL: 0.5,
    EffectKind.TILT: 0.3,
    EffectKind.MODE_LEVEL: 1.5,
    EffectKind.PITCH: 0.3,
}
_TIMING = (Feature.SHIFT, Feature.ARMATURE, Feature.RESISTANCE, Feature.CUTOFF)
_KIND_OF_READOUT = {
    "delay_ms": EffectKind.DELAY,
    "duration_ms": EffectKind.STROKE,
    "level_db": EffectKind.LEVEL,
    "pitch_percent": EffectKind.PITCH,
    "armature_ms": EffectKind.ARMATURE,
    "tilt_db": EffectKind.TILT,
    "damping_percent": EffectKind.DAMPING,
}


@dataclass(frozen=True)
class Scope:
    """The circumstances that leave some of a record's features unjudged."""

    covered_ms: float | None = None  # until when a closing covers its first part
    recharge_g: float = 0.0  # the peak of a motor, ratchet or pump that runs through it
    clipped: bool = False  # its levels are only lower bounds
    drowned: bool = False  # noise leaves only its timing
    other_levels: bool = False  # its levels are not the reference's, as from another sensor, so only timing compares

    @property
    def after_closing(self) -> bool:
        return self.covered_ms is not None

    @property
    def is_overlapped(self) -> bool:
        """Whether the breaker's other vibration may hide the stroke's end, or pass for it."""
        return self.after_closing or self.recharge_g > 0

    @property
    def is_timing_only(self) -> bool:
        return self.drowned or self.other_levels


WHOLE, TIMING_ONLY = Scope(), Scope(other_levels=True)


@dataclass(frozen=True)
class Comparison:
    """A record's features, and how they differ from the reference's."""

    reference: "Reference"
    scope: Scope
    features: Features
    covariates: Covariates
    departure: Departure
    noise_sd: Floats  # the standard deviation that this record's circumstances add to each feature

    def service_record(self, time_s: float) -> ServiceRecord:
        """What a monitor keeps of this record."""
        values = np.where(self.departure.judged, self.features.values, np.nan)
        is_whole = self.scope == WHOLE and self.timed == self.reference.timed and self.features.alignment.matches
        conditions = self.features.record.conditions
        return ServiceRecord(values, self.noise_sd, conditions, self.covariates.supply, time_s, is_whole)

    def mean_of(self, records: Sequence[ServiceRecord]) -> "Comparison":
        """The comparison of the mean of consecutive records, of which this is the last."""
        reference = self.reference
        rows = np.array([record.values for record in records])
        covariates = [reference.as_shown(record.covariates(reference.nominal), record.values) for record in records]
        noise_sd = np.sqrt(np.mean([record.noise_sd**2 for record in records], axis=0))
        departure = reference.healthy.mean_departure(rows, covariates, reference.own_covariance(noise_sd, self.timed))
        values = np.where(departure.judged, reference.healthy.mean + departure.expected + departure.residual, np.nan)
        return replace(self, features=replace(self.features, values=values), departure=departure, noise_sd=noise_sd)

    @cached_property
    def distance(self) -> float:
        return self.departure.distance

    @property
    def worst(self) -> Effect:
        return self.reference.healthy.effects[int(self.departure.distances.argmax())]

    @cached_property
    def change(self) -> Floats:
        """Each feature's difference from the healthy mean, as measured."""
        return np.asarray(self.features.values - self.reference.healthy.mean)

    @property
    def timed(self) -> bool:
        return self.features.record.timed

    @property
    def template_zero_ms(self) -> float:
        """What to add to a time in the template, to count it from this record's trigger as its waveform does.

        With no command, the trigger may fall anywhere in the stroke, so the template is placed by the stroke's start.
        """
        return 0.0 if self.timed else self.features.alignment.delay_ms - self.features.record.lead_ms

    @property
    def extra_impact_ms(self) -> float:
        """When the envelope rises furthest above the template's, from the trigger."""
        return self.features.extra_impact_ms - self.features.record.lead_ms

    @property
    def end_shift_ms(self) -> float:
        """How much later than usual the last main impact comes."""
        return float(self.change[self.reference.extractor.places[Feature.SHIFT]][self.reference.template.last_main])

    @property
    def shows_last_impact(self) -> bool:
        """Whether the record has an onset for the stroke's last main impact, clear of any closing."""
        alignment, template = self.features.alignment, self.reference.template
        last = template.last_main
        is_clear = template.impact_ms[last] + alignment.shift_ms[last] >= (self.scope.covered_ms or 0.0)
        # One that comes far too soon is more likely a late start, with nothing after it.
        return bool(alignment.found[last] and is_clear and self.end_shift_ms > -EARLY_MS)

    @cached_property
    def end_level_db(self) -> float | None:
        """The energy of the last main impact and its ringing, relative to the usual. None if that cannot be told."""
        reference, record, covered_ms = self.reference, self.features.record, self.scope.covered_ms or 0.0
        last = reference.template.last_main
        usual_ms = reference.template.impact_ms[last] - EARLY_MS
        own_ms = usual_ms + self.features.alignment.shift_ms[last]
        usual_power = 10 ** (reference.envelope.mean_db / 10)
        own_power = 10 ** (envelope_db(record.vibration_g) / 10) - record.background.steady.sum()
        usual = _ringing_energy(usual_power, max(usual_ms, covered_ms))
        own = _ringing_energy(own_power, max(own_ms, covered_ms))
        is_hidden = covered_ms > usual_ms and usual < _RINGING_SHARE * usual_power.sum()
        if is_hidden or self.scope.other_levels:
            return None
        return float(decibels(np.clip(own / usual, _FAINTEST_SHARE, None)))

    @property
    def may_have_stalled(self) -> bool:
        """Whether other vibration overlaps the stroke, and its end is too weak or too hidden to vouch for it."""
        if not self.scope.is_overlapped:
            return False
        if self.end_level_db is None:
            return not self.shows_last_impact
        return self.end_level_db < (_LEAST_END_DB if self.shows_last_impact else _LEAST_UNSEEN_END_DB)

    def is_outside(self, *kinds: EffectKind) -> bool:
        own_kinds = self.reference.healthy.kinds
        return any(own_kinds[index] in kinds for index in np.flatnonzero(self.departure.distances > 1))

    def reading(self, name: str, compensated: bool = False) -> float | None:
        """One of the reference's `readouts`, as measured or less what the conditions account for.

        None if it rests on a feature that this record does not show.
        """
        if name not in self._readings:
            return None
        measured, expected = self._readings[name]
        return measured - expected if compensated else measured

    @cached_property
    def _readings(self) -> dict[str, tuple[float, float]]:
        """The value of each readout that this record shows, and the part of it that the conditions account for."""
        readouts, is_seen = self.reference.readouts, np.isfinite(self.change)
        weights = np.array(list(readouts.values()))
        is_used = weights != 0
        is_partial = self.scope.after_closing or self.scope.is_timing_only
        is_hidden = ~self.departure.judged if is_partial else ~self.reference.healthy.known
        # A readout with no weights, such as the duration of a single impact, is zero.
        is_shown = ~(is_used @ is_hidden) & (is_used @ is_seen | ~is_used.any(axis=1))
        values = weights @ np.where(is_seen, [self.change, self.departure.expected], 0).T
        pairs = zip(readouts, values.tolist(), is_shown, strict=True)
        readings = {name: (measured, expected) for name, (measured, expected), shown in pairs if shown}
        if not self.features.alignment.is_regular:
            readings.pop("duration_ms", None)
        if not self.timed:
            readings.pop("delay_ms", None)
        return readings

    def limit(self, name: str) -> float:
        """The limit of that readout on its own, in this record's conditions."""
        weights = self.reference.readouts[name][self.departure.judged]
        return self.reference.healthy.threshold * float(np.sqrt(weights @ self.departure.covariance @ weights))

    def measures(self, distance: float) -> Measures:
        raw = {name: self.reading(name) for name in self._readings}
        compensated = {name: self.reading(name, compensated=True) for name in self._readings}
        return _measures(raw, compensated, distance)


@dataclass(frozen=True, eq=False)
class Reference:
    """What has been learned from one sensor's healthy records of one kind of operation."""

    settings: Settings
    extractor: Extractor
    nominal: NominalConditions
    rows: Floats  # the healthy records' features
    design: Floats  # and their covariates
    envelope: Band
    spectrum: Band
    peak_g: float  # rms over the loudest 5 ms
    background_g: float  # and over the quietest
    timed: bool  # whether its records began at a command, so that it knows their delay
    shares_coil: bool = False  # with other poles, whose plungers then show in the same current
    approximate: bool = False  # converted from a file with no waveforms, so that it lacks most features
    learned: tuple[ServiceRecord, ...] = ()  # its healthy operations in service, oldest first
    borrowed: tuple[ServiceRecord, ...] = ()  # a sister's, carried over to this sensor's features

    @classmethod
    def fit(cls, records: Sequence[CleanedRecord], settings: Settings) -> Self:
        """The reference of these healthy records."""
        fitted_to = spaced(range(len(records)), _MOST_EXTRACTOR_RECORDS)
        extractor, measured = Extractor.fit([records[index] for index in fitted_to])
        by_index = dict(zip(fitted_to, measured, strict=True))
        features = [by_index.get(index) or extractor.extract(record) for index, record in enumerate(records)]
        rows = np.array([one.values for one in features])
        rows[fitted_to] = extractor.as_if_held_out(rows[fitted_to])
        # A dip that the coil's current never shows is no feature, rather than a very late one.
        for kind in (Feature.ARMATURE, Feature.CUTOFF):
            column = rows[:, extractor.places[kind]]
            rows[:, extractor.places[kind]] = np.where(column < records[0].length_ms, column, np.nan)
        # Nor is a faint one, which a healthy change could hide.
        if np.mean([bool(record.current and record.current.has_clear_dip) for record in records]) < 0.5:
            rows[:, extractor.places[Feature.ARMATURE]] = np.nan
        nominal = NominalConditions.fit(records, extractor.template, settings.temperature_range_c)
        levels_g = [frame_rms(record.vibration_g) for record in records]
        return cls(
            settings=settings,
            extractor=extractor,
            nominal=nominal,
            rows=rows,
            design=nominal.design(records),
            envelope=Band.of([envelope_db(in_usual_time(one)) for one in features]),
            spectrum=Band.of([spectrum_db(record.vibration_g) for record in records]),
            peak_g=float(np.median([levels.max() for levels in levels_g])),
            background_g=float(np.median([levels.min() for levels in levels_g])),
            timed=records[0].timed,
        )

    @cached_property
    def _of_baseline(self) -> HealthyModel:
        return HealthyModel.fit(self.rows, self.design, effects_of(self.extractor), self.settings)

    @cached_property
    def healthy(self) -> HealthyModel:
        """The model of the baseline's records and of those from service."""
        borrowed = still_borrowed(self.borrowed, len(self.learned))
        if not (self.learned or borrowed):
            return self._of_baseline
        return self._of_baseline.with_service(
            self.rows, self.design, service_rows(self.learned, borrowed, self.nominal)
        )

    def having_learned(self, learned: Sequence[ServiceRecord]) -> "Reference":
        """The reference with these records from service in place of its own."""
        reference = replace(self, learned=tuple(learned))
        vars(reference)["_of_baseline"] = self._of_baseline  # which has not changed, and is slow to fit
        return reference

    @property
    def template(self) -> Template:
        return self.extractor.template

    @cached_property
    def _patterns(self) -> dict[str, Floats]:
        """The pattern of the effect that each readout measures."""
        healthy = self.healthy
        patterns = {name: healthy.pattern(kind) for name, kind in _KIND_OF_READOUT.items() if kind in healthy.kinds}
        patterns["last_impact_db"] = healthy.patterns_of(EffectKind.IMPACT_LEVEL)[self.template.last_main]
        return patterns

    @cached_property
    def readouts(self) -> dict[str, Floats]:
        """The weights that give each of the `Measures` from a change in the feature vector."""
        extractor, template, healthy = self.extractor, self.template, self.healthy
        impacts = np.eye(template.impact_ms.size)
        of_levels = [self._patterns[name] for name in ("level_db", "tilt_db", "damping_percent", "last_impact_db")]
        # Weighted least squares, so that each of these is measured apart from the others.
        scale = np.sqrt(np.diag(healthy.covariance))
        _, tilt, damping, last = np.linalg.pinv(np.transpose(of_levels / scale)) / scale
        center_hz = extractor.bank.center_hz
        return {
            "delay_ms": extractor.vector(shift_ms=impacts[template.first_main]),
            "duration_ms": extractor.vector(shift_ms=impacts[template.last_main] - impacts[template.first_main]),
            "level_db": extractor.vector(mode_db=1 / center_hz.size),
            "pitch_percent": extractor.vector(pitch_percent=1),
            "armature_ms": extractor.vector(armature_ms=1),
            "tilt_db": _without_rounding_noise(tilt),
            "damping_percent": _without_rounding_noise(damping),
            "last_impact_db": _without_rounding_noise(last),
        }

    def compare(self, record: CleanedRecord, scope: Scope = WHOLE, time_s: float | None = None) -> Comparison:
        """Measure a record, and test it against the healthy model. `time_s`, since 1970, gives its season."""
        return self.compare_features(self.extractor.extract(record, scope.covered_ms or 0.0), scope, time_s)

    def compare_features(self, features: Features, scope: Scope, time_s: float | None = None) -> Comparison:
        """Test those of a record's features that its scope leaves to be judged."""
        record, kinds = features.record, self.extractor.kinds
        values, noise_sd = features.values.copy(), features.noise_sd.copy()
        covariates = self.nominal.covariates(record.conditions, self.nominal.supply(record), time_s)
        covariates = self.as_shown(covariates, values)
        if scope.covered_ms is not None:
            # The closing only adds vibration, so a block that is far quieter than usual is so despite it.
            quieter = (kinds == Feature.LSVD) & (values < self.healthy.mean - _CANCELLED_DB)
            values[self._covered(features, scope.covered_ms) & ~quieter] = np.nan
            noise_sd += self.extractor.vector(shift_ms=_COVERED_SHIFT_MS, pitch_percent=_COVERED_PITCH_PERCENT)
        if scope.clipped or scope.is_timing_only:
            louder = np.isin(kinds, (Feature.LSVD, Feature.MODE)) & (values > self.healthy.mean)
            louder &= not scope.is_timing_only
            values[~np.isin(kinds, _TIMING) & ~louder] = np.nan
        if scope.drowned or scope.recharge_g:  # the noise may hide the faint impacts before the start
            values[self.extractor.places[Feature.SHIFT]][: self.template.first_main] = np.nan
        if scope.other_levels:
            noise_sd += self.extractor.vector(shift_ms=_OTHER_SENSOR_MS)
        if self.shares_coil:
            noise_sd += self.extractor.vector(cutoff_ms=_SHARED_CUTOFF_MS)
        extra = self.own_covariance(noise_sd, record.timed)

        def compared(judged: Floats) -> Comparison:
            departure = self.healthy.departure(judged, covariates, extra)
            return Comparison(self, scope, features, covariates, departure, noise_sd)

        if self.shares_coil:
            # A slow plunger is this pole's only if this pole starts late.
            own = compared(np.where(kinds == Feature.ARMATURE, np.nan, values))
            if not own.is_outside(EffectKind.DELAY, EffectKind.RELEASE):
                return own
        return compared(values)

    def as_shown(self, covariates: Covariates, values: Floats) -> Covariates:
        """A record's covariates, with the supply unsure if none of its features shows how it slowed the plunger."""
        has_dip = (self.healthy.known & np.isfinite(values))[self.extractor.places[Feature.ARMATURE]].any()
        if has_dip or self.template.first_main:
            return covariates
        return covariates.with_unsure_supply()

    def own_covariance(self, noise_sd: Floats, timed: bool) -> Floats:
        """The covariance that is a record's own: that of its noise, and of its delay if it had no command."""
        covariance = np.diag(noise_sd**2)
        if self.approximate:
            sizes = np.array([_CONVERSION_ERRORS.get(kind, 0.0) for kind in self.healthy.kinds])
            errors = sizes[:, None] * self.healthy.patterns
            covariance += errors.T @ errors
        if not timed:
            delay = self.healthy.pattern(EffectKind.DELAY)
            covariance += _UNKNOWN_DELAY_MS**2 * np.outer(delay, delay)
        return covariance

    def _covered(self, features: Features, covered_ms: float) -> NDArray[np.bool_]:
        """A mask of the features that the closing's vibration may distort in a close-open.

        The time of the last main impact is never masked.
        """
        extractor, shift_ms = self.extractor, features.alignment.shift_ms
        blocks, usual_db = extractor.blocks, extractor.usual_db
        # An impact that is due under the closing is not cleared by a late shift, which may have found another.
        starts_ms = blocks.start_ms + np.minimum(shift_ms, 0)[blocks.impact]
        since_ms = starts_ms[blocks.span_starts] - covered_ms
        # The closing's ringing outlasts its impacts, so the quieter a span usually is, the later it comes clear.
        below_loudest_db = usual_db.max(axis=1, keepdims=True) - usual_db
        is_covered = below_loudest_db > _DECAY_DB_PER_MS * since_ms
        # Once any closing would be over, it rings below the first span of an impact.
        is_covered[:, blocks.span[blocks.is_first & (starts_ms >= max(covered_ms, CLOSING_LASTS_MS))]] = False
        is_impact_covered = is_covered[:, blocks.span[blocks.is_first]].all(axis=0)
        is_impact_covered[self.template.last_main :] = False
        covered = extractor.vector(
            shift_ms=is_impact_covered, lsvd_db=is_covered, mode_db=1, spectrum_change_db=1, line_mismatch=1
        )
        return covered > 0

    @cached_property
    def usual_limits(self) -> Measures:
        """The `limits` in the conditions of the healthy records."""
        return self.limits(self.nominal.at(self.nominal.temperature_c))

    def limits(self, covariates: Covariates) -> Measures:
        """The changes that, each alone, reach the boundary in these conditions."""
        patterns, limits = self._patterns, {}
        distances = self.healthy.distances_of(np.array(list(patterns.values())), covariates).tolist()
        for (name, pattern), distance in zip(patterns.items(), distances, strict=True):
            limits[name] = abs(float(self.readouts[name] @ pattern)) / distance if distance else 0.0
        return self._of_healthy_records(limits, 1)

    def scatter(self) -> Measures:
        """The standard deviations of the healthy records, once their conditions are allowed for."""
        variances = {name: float(one @ self.healthy.scatter @ one) for name, one in self.readouts.items()}
        # Rounding can take a variance of zero just below it.
        spreads = {name: float(np.sqrt(max(variance, 0))) for name, variance in variances.items()}
        return self._of_healthy_records(spreads, 0)

    def _of_healthy_records(self, sizes: dict[str, float], distance: float) -> Measures:
        known = {
            name: size
            for name, size in sizes.items()
            if self.healthy.known[self.readouts[name] != 0].all() and (self.timed or name != "delay_ms")
        }
        return _measures({"duration_ms": 0.0} | known, known, distance)

    def with_rows(self, chosen: Sequence[int]) -> "Reference":
        """The reference that only these of the healthy records would give, on the same features."""
        return replace(self, rows=self.rows[list(chosen)], design=self.design[list(chosen)])


def in_usual_time(features: Features) -> Floats:
    """The record's vibration. One with no command is moved so that it starts when the template does."""
    vibration_g = features.record.vibration_g
    if features.record.timed:
        return vibration_g
    moved = np.arange(vibration_g.size) + samples_in(features.alignment.delay_ms)
    return np.asarray(np.pad(vibration_g, RATE_HZ, mode="symmetric")[moved + RATE_HZ])


def _ringing_energy(power: Floats, from_ms: float) -> float:
    """The sum of an envelope's power, over one impact's ringing from this time on."""
    return float(power[round(from_ms / FRAME_MS) : round((from_ms + _RINGING_MS) / FRAME_MS)].sum())


def _without_rounding_noise(weights: Floats) -> Floats:
    """The weights, with zeros for the tiny ones that rounding leaves on features that a readout does not use."""
    return np.where(np.abs(weights) > 1e-9, weights, 0.0)


def _measures(raw: Mapping[str, float | None], compensated: Mapping[str, float | None], distance: float) -> Measures:
    """The `Measures` of these readouts. One that is given as measured may have a second field, compensated."""
    values = dict(compensated) | {name: raw.get(name) for name in AS_MEASURED}
    values |= {COMPENSATED + name: value for name, value in compensated.items()}
    values["distance"] = distance
    return Measures(**{name: values.get(name) for name in Measures.model_fields})
