"""Compare two visits: fit the classifier to the earlier one's records, and judge each of the later one's.

The classifier's covariance is widened by what one visit cannot show: a sensor that is mounted afresh, another breaker's
build, and the scatter that very few records hide. A sensor has changed when the later records' median is past the
boundary in any effect, or when one record is well past it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from statistics import median, stdev

import numpy as np

from daqmon.files.recording import unit_hint
from daqmon.visit.recordings import SHORTEST_MS, SensorRecords, Visit
from daqmon.visit.result import Difference, Result, VisitResult, VisitVerdict
from daqmon_models.arrays import RATE_HZ, RECORD_MS, Floats, decibels, finite_median
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.healthy import HealthyModel
from daqmon_models.classifier.reference import TIMING_ONLY, WHOLE, Comparison, Reference, Scope
from daqmon_models.explain.advice import advice
from daqmon_models.explain.evidence import describe
from daqmon_models.explain.main_effects import main_effects
from daqmon_models.features.extraction import Feature
from daqmon_models.features.record import CleanedRecord
from daqmon_models.settings import Settings
from daqmon_models.training.fitting import fit_healthy
from daqmon_models.training.outliers import unseen_faults
from daqmon_models.training.window import needed_window_ms
from daqmon_models.waveform import Waveform

ADVISED_RECORDS = 3

_WEATHER_C = (0.0, 30.0)  # that is allowed for, where the files state no temperature
_MILD_CHANGE_C = 20.0  # a larger stated change of temperature gets a note
_LONE_DISTANCE = 1.5  # at which one record is a change, whatever the others show
# Standard deviations, in each effect's unit: between two mountings, between sisters, and between two single records.
_MOUNTING = {
    EffectKind.LEVEL: 1.4,
    EffectKind.TILT: 0.2,
    EffectKind.MODE_LEVEL: 0.5,
    EffectKind.PITCH: 0.1,
    EffectKind.RESONANCES: 0.01,
}
_SISTER = {EffectKind.DELAY: 0.55, EffectKind.RELEASE: 0.4, EffectKind.STROKE: 2.5, EffectKind.IMPACT_TIME: 0.45}
_ONE_RECORD = {
    EffectKind.STROKE: 0.5,
    EffectKind.IMPACT_TIME: 0.4,
    EffectKind.TILT: 0.4,
    EffectKind.DAMPING: 6.0,
    EffectKind.IMPACT_LEVEL: 1.4,
    EffectKind.BLOCK_LEVEL: 0.7,
    EffectKind.BAND_LEVEL: 1.5,
    EffectKind.MODE_LEVEL: 1.3,
    EffectKind.PITCH: 0.2,
    EffectKind.EXTRA_IMPACT: 1.0,
}
# These measure a mismatch with the earlier records. Two of those give only a rough idea of how well a third will match,
# and one that matches better than they do is no change.
_MISMATCHES = (EffectKind.RESONANCES, EffectKind.SPECTRUM)
# The figures that are listed, by the reference's readout: the name, the unit, and the effects that say no more.
_LISTED = {
    "delay_ms": ("start", "ms", (EffectKind.DELAY, EffectKind.RELEASE)),
    "duration_ms": ("duration", "ms", (EffectKind.STROKE,)),
    "level_db": ("level", "dB", (EffectKind.LEVEL,)),
    "armature_ms": ("armature", "ms", ()),
    "tilt_db": ("balance", "dB/octave", (EffectKind.TILT,)),
    "pitch_percent": ("pitch", "%", (EffectKind.PITCH,)),
}
_HEADLINES = ("delay_ms", "duration_ms", "level_db")

_SAME_ADVICE = "No action is needed. Keep these files, to compare with the next visit's."
_UNASSESSED_ADVICE = "No change was found, but not everything could be judged. See the notes, and record again."
_NO_MOVEMENT_ADVICE = "Confirm the breaker's position. If it did move, check the sensor's mounting and cable."
_AFTER_REPAIR = (
    "It is quicker than before, as after a repair. If there was none, check the latch's engagement, the control supply,"
    " the damper's oil and the spring's setting."
)


@dataclass(frozen=True, kw_only=True)
class _VisitReference(Reference):
    """The earlier visit's reference, with the variance that each kind of effect gains at another visit."""

    variances: Mapping[EffectKind, float]

    @cached_property
    def healthy(self) -> HealthyModel:
        own = super().healthy
        variances = np.array([self.variances.get(kind, 0.0) for kind in own.kinds])
        return replace(own, covariance=own.covariance + own.patterns.T @ (variances[:, None] * own.patterns))


@dataclass(frozen=True)
class _Records:
    """One sensor's records at both visits, by file."""

    earlier: dict[str, Waveform]
    later: dict[str, Waveform]
    scope: Scope
    sister: bool
    shares_coil: bool

    @cached_property
    def against_earlier(self) -> dict[str, Comparison]:
        return self._against(list(self.earlier.values()))

    @cached_property
    def against_later(self) -> dict[str, Comparison]:
        return self._against(list(self.later.values()))

    @property
    def reference(self) -> Reference:
        return next(iter(self.against_earlier.values())).reference

    def _against(self, fitted: Sequence[Waveform]) -> dict[str, Comparison]:
        """Every record's comparison with the reference of one visit's."""
        window_ms = max(1e3 * fitted[0].window_samples / RATE_HZ, RECORD_MS)
        settings = Settings.model_validate({"temperature_range_c": _WEATHER_C, "window_ms": window_ms})
        own = fit_healthy(fitted, settings, shares_coil=self.shares_coil).reference
        between = _SISTER if self.sister else _MOUNTING
        assumed = 1 / len(fitted) ** 2  # the records' own scatter soon takes over
        variances = {kind: between.get(kind, 0) ** 2 + (assumed * _ONE_RECORD.get(kind, 0)) ** 2 for kind in EffectKind}
        reference = _VisitReference(**{one.name: getattr(own, one.name) for one in fields(own)}, variances=variances)
        every = self.earlier | self.later
        return {file: reference.compare(CleanedRecord.of(one), self.scope) for file, one in every.items()}


def compare_visits(before: Visit, after: Visit, sister: bool) -> VisitResult:
    """Compare two visits, sensor by sensor. With `sister` they are of two breakers, so only the timing is compared."""
    notes = [f"left out {file}: {why}" for one in (before, after) for file, why in (one.unusable | one.others).items()]
    notes += _limitations(before, after, sister)
    sensors = {}
    for earlier, later in zip(before.sensors, after.sensors, strict=True):
        result = compare_sensor(earlier, later, after.first_file, sister, len(before.sensors) > 1)
        notes += result.notes
        sensors[later.channel.name] = _never_same(result) if before.unusable or after.unusable else result

    deciding = max(sensors, key=lambda name: _severity(sensors[name]))
    shown = [name for name, result in sensors.items() if result.verdict is VisitVerdict.CHANGED] or [deciding]
    evidence = [f"{name}: {line}" if len(sensors) > 1 else line for name in shown for line in sensors[name].evidence]
    first_trip = max((result.first_trip for result in sensors.values() if result.first_trip), key=_severity)
    if after.may_lack_first_trip:
        notes.append("the later visit began with a movement that had no command, which may have been its first trip")
        first_trip = _never_same(first_trip)
    return VisitResult(
        **dict(sensors[deciding]) | {"evidence": evidence, "notes": notes, "first_trip": first_trip},
        kind=after.kind,
        sensor=deciding,
        sister=sister,
        simulated=any(one.context.simulated for visit in (before, after) for one in visit.captures.values()),
        before=list(before.captures),
        after=list(after.captures),
        sensors=sensors,
    )


def _severity(result: Result) -> tuple[int, bool, float]:
    return list(VisitVerdict).index(result.verdict), result.advice == _NO_MOVEMENT_ADVICE, result.distance or 0.0


def _never_same(result: Result) -> Result:
    """The result of a comparison that could not judge everything."""
    if result.verdict is VisitVerdict.CHANGED:
        return result
    return result.model_copy(update={"verdict": VisitVerdict.UNASSESSED, "advice": _UNASSESSED_ADVICE})


def _limitations(before: Visit, after: Visit, sister: bool) -> list[str]:
    """Notes on whatever makes this comparison less sensitive or less certain."""
    notes = []
    if min(len(before.captures), len(after.captures)) < ADVISED_RECORDS:
        notes.append(f"with fewer than {ADVISED_RECORDS} operations a side, the scatter is partly assumed")
    captures = [*before.captures.values(), *after.captures.values()]
    lengths_ms = {1e3 * len(capture.waveforms[0].window) / RATE_HZ for capture in captures}
    shortest_ms = min((length_ms for length_ms in lengths_ms if length_ms >= SHORTEST_MS), default=RECORD_MS)
    if shortest_ms < max(*lengths_ms, RECORD_MS) - 1:
        notes.append(f"only the first {shortest_ms:.0f} ms are compared, since one record ends there")
    if not all(waveform.timed for waveform in before.sensors[0].moving.values()):
        notes.append("each record is placed by its onset, so a delay would not show")
    if before.temperature_c is not None and after.temperature_c is not None:
        warmer_c = after.temperature_c - before.temperature_c
        if abs(warmer_c) > _MILD_CHANGE_C:
            notes.append(f"the temperature differs by {warmer_c:+.0f} °C, so the limits are wider")
    if not sister and before.breaker and after.breaker and before.breaker != after.breaker:
        notes.append(f"the files name different breakers, {before.breaker} and {after.breaker}; for two, add --sister")
    return notes


def compare_sensor(
    earlier: SensorRecords, later: SensorRecords, first_file: str, sister: bool = False, shares_coil: bool = False
) -> Result:
    """One sensor's result. `first_file` is that of the later visit's first operation."""
    name, notes = later.channel.name, []
    unlike = _why_levels_cannot_be_compared(earlier, later)
    if unlike and not sister:
        notes.append(f"only the timing of sensor {name} is compared, since {unlike}")
    if needed_ms := needed_window_ms(list(earlier.moving.values())):
        notes.append(
            f"the stroke at sensor {name} runs past the window, so its end is not compared; give --window-ms"
            f" {needed_ms:g}, and set trigger.window_ms to that for `daqmon record`"
        )
    length = min(len(waveform.window) for waveform in (earlier.moving | later.moving).values())
    before, after = (_comparable(visit.moving, length, sister) for visit in (earlier, later))
    records = _Records(before, after, TIMING_ONLY if sister or unlike else WHOLE, sister, shares_coil)
    left_out = earlier.left_out | later.left_out
    if odd := _odd_record(records):
        left_out[odd] = "its timing is unlike that of the others of its visit"
        records = replace(records, earlier={file: one for file, one in before.items() if file != odd})
    result, first_trip = _judge_each(records, later.still, first_file)

    notes += [f"left out sensor {name} of {file}: {why}" for file, why in left_out.items()]
    if hint := unit_hint(result.level_db):
        notes.append(f"sensor {name}: {hint}")
    if unseen := unseen_faults(records.reference):
        notes.append(f"the earlier records of sensor {name} scatter so much that it may {' or '.join(unseen)} unseen")
    result.notes, result.first_trip = notes, _never_same(first_trip) if unseen else first_trip
    return _never_same(result) if left_out or unseen else result


def _why_levels_cannot_be_compared(earlier: SensorRecords, later: SensorRecords) -> str | None:
    if earlier.is_clipped or later.is_clipped:
        return "it clipped; mount it further from the mechanism, or fit one with fewer mV/g"
    if earlier.channel.low_rate_hz != later.channel.low_rate_hz:
        return "the visits' sample rates hold different bands"
    return None


def _comparable(waveforms: Mapping[str, Waveform], length: int, sister: bool) -> dict[str, Waveform]:
    """The waveforms cut to one length, and without what only one breaker or one way of cutting them would share."""
    return {
        file: replace(
            one,
            samples_g=one.samples_g[:length],
            window_samples=length,
            before_g=one.before_g if one.timed else None,
            coil_a=None if sister or one.coil_a is None else one.coil_a[:length],
        )
        for file, one in waveforms.items()
    }


def _odd_record(records: _Records) -> str | None:
    """The earlier record whose timing the others would call changed, such as a first trip that stuck.

    It would widen the limits so far that they hid the same fault at the later visit.
    """
    if len(records.earlier) < ADVISED_RECORDS:
        return None
    distances = {}
    for index, file in enumerate(records.earlier):
        others = records.reference.with_rows([other for other in range(len(records.earlier)) if other != index])
        features = records.against_earlier[file].features
        distances[file] = others.compare_features(features, TIMING_ONLY).distance
    farthest = max(distances, key=distances.__getitem__)
    return farthest if distances[farthest] > _LONE_DISTANCE else None


def _judge_each(records: _Records, still: Sequence[str], first_file: str) -> tuple[Result, Result]:
    """The results of the later visit and of its first operation.

    The visit's is that of its median, unless one record has changed by itself or did not move.
    """
    result = Result(verdict=VisitVerdict.SAME, advice=_SAME_ADVICE)
    if records.later:
        result = _judge(records, list(records.later))
    have_most_changed = result.verdict is VisitVerdict.CHANGED

    singles = {}
    for file in records.later:
        # A long rest shows in the first trip's start, so that needs no second record to confirm it.
        is_stiff = file == first_file and records.against_earlier[file].is_outside(EffectKind.DELAY, EffectKind.RELEASE)
        singles[file] = _judge(records, [file], 1.0 if have_most_changed or is_stiff else _LONE_DISTANCE)
    lone = {file: one for file, one in singles.items() if one.verdict is VisitVerdict.CHANGED}
    if lone and not have_most_changed:
        worst = max(lone.values(), key=_severity)
        result.verdict, result.distance, result.advice = VisitVerdict.CHANGED, worst.distance, worst.advice
        result.evidence = [f"{', '.join(one.evidence)} in {file}, though not in most" for file, one in lone.items()]
    if still:
        changes = result.evidence if result.verdict is VisitVerdict.CHANGED else []
        result.evidence = [*(f"no movement in {file}" for file in still), *changes]
        result.verdict, result.advice = VisitVerdict.CHANGED, _NO_MOVEMENT_ADVICE
    if first_file in still:
        return result, Result(verdict=VisitVerdict.CHANGED, evidence=["no movement"], advice=_NO_MOVEMENT_ADVICE)
    return result, singles.get(first_file) or Result(verdict=VisitVerdict.UNASSESSED, advice=_UNASSESSED_ADVICE)


def _judge(records: _Records, files: Sequence[str], boundary: float = 1.0) -> Result:
    """The result of the median of one or more later records."""
    later = [records.against_earlier[file] for file in files]
    shares = np.array([one.departure.sizes / one.departure.limits for one in later])  # (records, effects)
    is_mismatch = np.isin(records.reference.healthy.kinds, _MISMATCHES)
    shares[:, is_mismatch] = shares[:, is_mismatch].clip(min=0)
    medians = np.median(shares, axis=0)
    worst = int(np.abs(medians).argmax())
    has_pattern = _most(map(_has_pattern, later))
    mirrored = {} if has_pattern else _mirrored_timing(records, files)
    direct = _differences(records.against_earlier, records.earlier, files)
    differences = mirrored | {name: one for name, one in direct.items() if name not in mirrored}
    result = Result(
        verdict=VisitVerdict.SAME,
        **{name: one.measured for name, one in differences.items() if name in _HEADLINES},
        distance=abs(medians[worst]),
        evidence=[str(one) for name, one in differences.items() if name in _HEADLINES],
        advice=_SAME_ADVICE,
        features=list(differences.values()),
        shifts=_shifts(later) if has_pattern else [],
        levels=_levels(later) if has_pattern and not records.scope.is_timing_only else [],
    )
    if has_pattern and abs(medians[worst]) <= boundary:
        return result

    for difference in differences.values():
        difference.changed = abs(difference.change) > difference.limit
    changes = {name: one for name, one in differences.items() if one.changed}
    result.verdict = VisitVerdict.CHANGED
    result.evidence = [str(one) for one in sorted(changes.values(), key=lambda one: -abs(one.change) / one.limit)]
    # The record that is just past the median in the deciding effect speaks for them all.
    typical = later[np.argsort(shares[:, worst] * np.sign(medians[worst]))[len(later) // 2]]
    found = [one for one in main_effects(typical) if one.kind not in _MISMATCHES or one.size > 0]
    if not changes.keys() & mirrored.keys():  # or else the earlier template has mistaken its impacts
        listed = [kind for name in changes for kind in _LISTED[name][2]]
        if unlisted := [one for one in found if one.kind not in listed]:
            result.evidence += describe(typical, unlisted)
        if not (result.evidence and _has_pattern(typical)):
            result.evidence.insert(0, "its impacts come in another pattern")
    result.advice = _AFTER_REPAIR if _is_like_a_repair(changes) else advice(typical, found, None)
    return result


def _is_like_a_repair(changes: Mapping[str, Difference]) -> bool:
    """Whether it is quicker, and no louder. A damper that has lost its oil makes it quicker and louder."""
    times_ms = [one.change for one in changes.values() if one.unit == "ms"]
    is_louder = "level_db" in changes and changes["level_db"].change > 0
    return bool(times_ms) and max(times_ms) < 0 and not is_louder


def _most(flags: Iterable[bool]) -> bool:
    return bool(np.mean(list(flags)) >= 0.5)


def _has_pattern(comparison: Comparison) -> bool:
    """Whether a record has the reference's pattern of impacts, so that its figures along the stroke hold."""
    alignment, template = comparison.features.alignment, comparison.reference.template
    found = alignment.found[template.first_main : template.last_main + 1]
    return alignment.matches and alignment.is_regular and bool(found.mean() > 0.5)


def _readings(name: str, compared: Mapping[str, Comparison], files: Collection[str], compensated: bool) -> list[float]:
    """One readout of each of these files that shows it. Empty unless most do."""
    shown = [compared[file] for file in files if name != "duration_ms" or _has_pattern(compared[file])]
    readings = [reading for one in shown if (reading := one.reading(name, compensated)) is not None]
    return readings if 2 * len(readings) >= len(files) else []


def _differences(
    compared: Mapping[str, Comparison], earlier: Collection[str], later: Sequence[str]
) -> dict[str, Difference]:
    """Each listed figure that both sides show, by its readout."""
    first = compared[later[0]]
    limits, differences = first.reference.limits(first.covariates), {}
    for name, (feature, unit, _) in _LISTED.items():
        raw_before, raw_after = (_readings(name, compared, side, compensated=False) for side in (earlier, later))
        before, after = (_readings(name, compared, side, compensated=True) for side in (earlier, later))
        if before and after and (limit := getattr(limits, name)):
            differences[name] = Difference(
                feature=feature,
                unit=unit,
                measured=median(raw_after) - median(raw_before),
                change=median(after) - median(before),
                limit=limit,
                scatter_before=stdev(before) if len(before) > 1 else None,
                scatter_after=stdev(after) if len(after) > 1 else None,
            )
    return differences


def _mirrored_timing(records: _Records, files: Sequence[str]) -> dict[str, Difference]:
    """The differences in timing against the later visit's own reference, if that shows the duration.

    A much slower stroke fits a healthy template better than the reverse, and a repair is its fault's mirror.
    """
    differences = _differences(records.against_later, records.earlier, files)
    # A stroke that stalls is the first part of a whole one, and its duration says nothing of that.
    own, earlier = records.against_later[files[0]].reference.template, records.reference.template
    is_whole = own.last_main - own.first_main >= earlier.last_main - earlier.first_main - 1
    if not is_whole or "duration_ms" not in differences:
        return {}
    return {name: one for name, one in differences.items() if one.unit == "ms"}


def _median_change(later: Sequence[Comparison], feature: Feature) -> Floats:
    of_feature = later[0].reference.extractor.kinds == feature
    return finite_median(np.array([one.change[of_feature] for one in later]))


def _shifts(later: Sequence[Comparison]) -> list[dict[str, float]]:
    """The median shift of each main impact that most of the records have."""
    template, shifts_ms = later[0].reference.template, _median_change(later, Feature.SHIFT)
    main = range(template.first_main, template.last_main + 1)
    found = [impact for impact in main if _most(one.features.alignment.found[impact] for one in later)]
    return [{"at_ms": template.impact_ms[impact], "shift_ms": shifts_ms[impact]} for impact in found]


def _levels(later: Sequence[Comparison]) -> list[dict[str, float]]:
    """The median change in the level of each span of the stroke."""
    extractor = later[0].reference.extractor
    usual_power = 10 ** (extractor.usual_db / 10)  # (groups of modes, spans)
    gain = 10 ** (_median_change(later, Feature.LSVD).reshape(usual_power.shape) / 10)
    levels_db = decibels((gain * usual_power).sum(axis=0) / usual_power.sum(axis=0))
    return [{"at_ms": at_ms, "level_db": db} for at_ms, db in zip(extractor.span_ms, levels_db, strict=True)]
