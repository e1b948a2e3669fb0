"""Compare two visits: fit the classifier to the earlier one's records, and judge each of the later one's.

The classifier's covariance is widened by what one visit cannot show: a sensor that is mounted afresh, another breaker's
build, and the scatter that very few records hide. A sensor has changed when the later records' median is past the
boundary in any effect, or when one record is well past it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from statistics import median, stdev
from typing import Any

import numpy as np

from daqmon.files.recording import unit_hint
from daqmon.visit.recordings import SHORTEST_MS, SensorRecords, Visit
from daqmon.visit.result import Difference, Result, SensorResult, VisitResult, VisitVerdict
from daqmon_models.arrays import RATE_HZ, RECORD_MS, decibels, finite_median
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.healthy import HealthyModel
from daqmon_models.classifier.reference import Comparison, Reference, Scope
from daqmon_models.explain.advice import advice
from daqmon_models.explain.evidence import describe
from daqmon_models.explain.findings import findings
from daqmon_models.features.aligner import Template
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

_Comparisons = dict[str, Comparison]  # by file


@dataclass(frozen=True, kw_only=True)
class _VisitReference(Reference):
    """The earlier visit's reference, with the variance that each kind of effect gains at another visit."""

    variances: Mapping[EffectKind, float]

    @cached_property
    def healthy(self) -> HealthyModel:
        own = super().healthy
        variances = np.array([self.variances.get(kind, 0.0) for kind in own.kinds])
        return replace(own, covariance=own.covariance + own.patterns.T @ (variances[:, None] * own.patterns))


def compare_visits(before: Visit, after: Visit, sister: bool) -> VisitResult:
    """Compare two visits, sensor by sensor. With `sister` they are of two breakers, so only the timing is compared."""
    notes = [f"left out {file}: {why}" for one in (before, after) for file, why in (one.unusable | one.others).items()]
    notes += _limitations(before, after, sister)
    sensors = {}
    for earlier, later in zip(before.sensors, after.sensors, strict=True):
        result, remarks = compare_sensor(earlier, later, after.first_file, sister, len(before.sensors) > 1)
        notes += remarks
        if before.unusable or after.unusable:
            _withhold_same(result)
        sensors[later.channel.name] = result

    deciding = max(sensors, key=lambda name: _severity(sensors[name]))
    shown = [name for name, result in sensors.items() if result.verdict is VisitVerdict.CHANGED] or [deciding]
    evidence = [f"{name}: {line}" if len(sensors) > 1 else line for name in shown for line in sensors[name].evidence]
    return VisitResult(
        **sensors[deciding].model_dump(include=set(Result.model_fields) - {"evidence"}),
        evidence=evidence,
        kind=after.kind,
        sensor=deciding,
        first_trip=max((result.first_trip for result in sensors.values()), key=_severity),
        sister=sister,
        simulated=any(one.context.simulated for visit in (before, after) for one in visit.captures.values()),
        before=list(before.captures),
        after=list(after.captures),
        notes=notes,
        sensors=sensors,
    )


def _severity(result: Result) -> tuple[int, bool, float]:
    return result.verdict.rank, result.advice == _NO_MOVEMENT_ADVICE, result.distance or 0.0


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
) -> tuple[SensorResult, list[str]]:
    """One sensor's result, and notes on it. `first_file` is that of the later visit's first operation."""
    name, notes = later.channel.name, []
    unlike = _why_levels_cannot_be_compared(earlier, later)
    if unlike and not sister:
        notes.append(f"only the timing of sensor {name} is compared, since {unlike}")
    if needed_ms := needed_window_ms(list(earlier.moving.values())):
        notes.append(
            f"the stroke at sensor {name} runs past the window, so its end is not compared; give --window-ms"
            f" {needed_ms:g}, and set trigger.window_ms to that for `daqmon record`"
        )
    waveforms = _comparable(earlier.moving | later.moving, sister)
    scope = Scope(other_sensor=sister or bool(unlike))

    def compared(fitted: Collection[str], judged: Collection[str]) -> tuple[_Comparisons, _Comparisons]:
        reference = _fit([waveforms[file] for file in fitted], sister, shares_coil)
        found = {file: reference.compare(CleanedRecord.of(waveforms[file]), scope) for file in (*fitted, *judged)}
        return {file: found[file] for file in fitted}, {file: found[file] for file in judged}

    left_out = earlier.left_out | later.left_out
    usual, judged = compared(earlier.moving, later.moving)
    if odd := _odd_record(usual):
        left_out[odd] = "its timing is unlike that of the others of its visit"
        usual, judged = compared([file for file in usual if file != odd], later.moving)
    reference = next(iter(usual.values())).reference
    result = _sensor_result(list(usual.values()), judged, later.still, first_file)
    if judged and result.duration_ms is None:
        # A much slower stroke fits a healthy template better than the reverse, and a repair is its fault's mirror.
        fitted, mirrored = compared(judged, usual)
        _take_mirrored_timing(result, list(fitted.values()), list(mirrored.values()), reference.template)

    notes += [f"left out sensor {name} of {file}: {why}" for file, why in left_out.items()]
    if hint := unit_hint(result.level_db):
        notes.append(f"sensor {name}: {hint}")
    if unseen := unseen_faults(reference):
        notes.append(f"the earlier records of sensor {name} scatter so much that it may {' or '.join(unseen)} unseen")
        _withhold_same(result.first_trip)
    if left_out or unseen:
        _withhold_same(result)
    return result, notes


def _withhold_same(result: Result) -> None:
    if result.verdict is VisitVerdict.SAME:
        result.verdict, result.advice = VisitVerdict.UNASSESSED, _UNASSESSED_ADVICE


def _sensor_result(
    usual: Sequence[Comparison], judged: _Comparisons, still: Sequence[str], first_file: str
) -> SensorResult:
    """The result of the later records' median, unless one of them has changed by itself or did not move."""
    later = list(judged.values())
    result = _judge(later, usual) if later else Result(verdict=VisitVerdict.SAME, advice=_SAME_ADVICE)
    have_most_changed = result.verdict is VisitVerdict.CHANGED
    features = list(_differences(later, usual, result).values()) if later else []

    singles = {}
    for file, one in judged.items():
        # A long rest shows in the first trip's start, so that needs no second record to confirm it.
        is_stiff = file == first_file and one.is_outside(EffectKind.DELAY, EffectKind.RELEASE)
        singles[file] = _judge([one], usual, 1.0 if have_most_changed or is_stiff else _LONE_DISTANCE)
    lone = {file: one for file, one in singles.items() if one.verdict is VisitVerdict.CHANGED}
    if lone and not have_most_changed:
        worst = max(lone.values(), key=_severity)
        result.verdict, result.distance, result.advice = VisitVerdict.CHANGED, worst.distance, worst.advice
        result.evidence = [f"{', '.join(one.evidence)} in {file}, though not in most" for file, one in lone.items()]
    if still:
        changes = result.evidence if result.verdict is VisitVerdict.CHANGED else []
        result.evidence = [*(f"no movement in {file}" for file in still), *changes]
        result.verdict, result.advice = VisitVerdict.CHANGED, _NO_MOVEMENT_ADVICE
    for file in still:
        singles[file] = Result(verdict=VisitVerdict.CHANGED, evidence=["no movement"], advice=_NO_MOVEMENT_ADVICE)

    first_trip = singles.get(first_file) or Result(verdict=VisitVerdict.UNASSESSED, advice=_UNASSESSED_ADVICE)
    return SensorResult(**dict(result), first_trip=first_trip, features=features, **_along_the_stroke(later))


def _take_mirrored_timing(
    result: SensorResult, later: Sequence[Comparison], earlier: Sequence[Comparison], earlier_template: Template
) -> None:
    """Give a result the timing that the earlier records show against the later ones, with its sign turned."""
    mirrored = _differences(earlier, later, result)
    # A stroke that stalls is the first part of a whole one, and its duration says nothing of that.
    own = later[0].reference.template
    is_whole = _main_impacts(own) >= _main_impacts(earlier_template) - 1
    if not is_whole or "duration_ms" not in mirrored:
        return
    timing = [
        one.model_copy(
            update={"change": -one.change, "scatter_before": one.scatter_after, "scatter_after": one.scatter_before}
        )
        for name, one in mirrored.items()
        if name in ("delay_ms", "duration_ms")
    ]
    result.features = timing + [one for one in result.features if one.unit != "ms"]
    result.delay_ms, result.duration_ms = (_mirrored_change(name, later, earlier) for name in _HEADLINES[:2])
    changes = [one for one in timing if one.changed]
    if changes and result.advice != _NO_MOVEMENT_ADVICE:
        result.evidence = _largest_first(changes)
        result.advice = _AFTER_REPAIR if _is_quicker(changes) else result.advice


def _main_impacts(template: Template) -> int:
    return template.last_main - template.first_main + 1


def _mirrored_change(name: str, later: Sequence[Comparison], earlier: Sequence[Comparison]) -> float | None:
    change = _change(name, earlier, later, compensated=False)
    return None if change is None else round(-change, 2)


def _why_levels_cannot_be_compared(earlier: SensorRecords, later: SensorRecords) -> str | None:
    if earlier.is_clipped or later.is_clipped:
        return "it clipped; mount it further from the mechanism, or fit one with fewer mV/g"
    if earlier.channel.low_rate_hz != later.channel.low_rate_hz:
        return "the visits' sample rates hold different bands"
    return None


def _comparable(waveforms: Mapping[str, Waveform], sister: bool) -> dict[str, Waveform]:
    """The waveforms cut to the shortest, and without what only one breaker or one way of cutting them would share."""
    length = min(len(waveform.window) for waveform in waveforms.values())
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


def _fit(waveforms: Sequence[Waveform], sister: bool, shares_coil: bool) -> Reference:
    """The reference of one visit's records, for judging those of another."""
    window_ms = max(1e3 * waveforms[0].window_samples / RATE_HZ, RECORD_MS)
    settings = Settings(temperature_range_c=_WEATHER_C, window_ms=window_ms)
    own = fit_healthy(waveforms, settings, shares_coil=shares_coil).reference
    between = _SISTER if sister else _MOUNTING
    assumed = 1 / len(waveforms) ** 2  # the records' own scatter soon takes over
    variances = {kind: between.get(kind, 0) ** 2 + (assumed * _ONE_RECORD.get(kind, 0)) ** 2 for kind in EffectKind}
    return _VisitReference(**{field.name: getattr(own, field.name) for field in fields(own)}, variances=variances)


def _odd_record(usual: _Comparisons) -> str | None:
    """The earlier record whose timing the others would call changed, such as a first trip that stuck.

    It would widen the limits so far that they hid the same fault at the later visit.
    """
    if len(usual) < ADVISED_RECORDS:
        return None
    distances = {}
    for index, (file, own) in enumerate(usual.items()):
        others = own.reference.with_rows([other for other in range(len(usual)) if other != index])
        distances[file] = others.compare_features(own.features, Scope(other_sensor=True)).distance
    farthest = max(distances, key=distances.__getitem__)
    return farthest if distances[farthest] > _LONE_DISTANCE else None


def _judge(later: Sequence[Comparison], usual: Sequence[Comparison], boundary: float = 1.0) -> Result:
    """The result of the median of one or more later records."""
    shares = np.array([one.departure.sizes / one.departure.limits for one in later])  # (records, effects)
    is_mismatch = np.array([kind in _MISMATCHES for kind in later[0].reference.healthy.kinds])
    shares[:, is_mismatch] = shares[:, is_mismatch].clip(min=0)
    medians = np.median(shares, axis=0)
    worst = int(np.abs(medians).argmax())
    distance = float(abs(medians[worst]))
    has_changed = distance > boundary or not _most(_has_pattern(one) for one in later)
    result = Result(
        verdict=VisitVerdict.CHANGED if has_changed else VisitVerdict.SAME,
        **{name: _change(name, later, usual, compensated=False) for name in _HEADLINES},
        distance=distance,
        advice=_SAME_ADVICE,
    )
    differences = _differences(later, usual, result)
    if not has_changed:
        result.evidence = [str(differences[name]) for name in _HEADLINES if name in differences]
        return result

    # The record that is just past the median in the deciding effect speaks for them all.
    typical = later[np.argsort(shares[:, worst] * np.sign(medians[worst]))[len(later) // 2]]
    found = [one for one in findings(typical) if one.kind not in _MISMATCHES or one.size > 0]
    changes = {name: one for name, one in differences.items() if one.changed}
    listed = [kind for name in changes for kind in _LISTED[name][2]]
    result.evidence = _largest_first(changes.values())
    if unlisted := [one for one in found if one.kind not in listed]:
        result.evidence += describe(typical, unlisted)
    if not (result.evidence and _has_pattern(typical)):
        result.evidence.insert(0, "its impacts come in another pattern")
    result.advice = _AFTER_REPAIR if _is_quicker(changes.values()) else advice(typical, found, None)
    return result


def _largest_first(changes: Iterable[Difference]) -> list[str]:
    return [str(one) for one in sorted(changes, key=lambda one: -abs(one.change) / one.limit)]


def _is_quicker(changes: Iterable[Difference]) -> bool:
    times_ms = [one.change for one in changes if one.unit == "ms"]
    return bool(times_ms) and max(times_ms) < 0


def _most(flags: Iterable[bool]) -> bool:
    return bool(np.mean(list(flags)) >= 0.5)


def _has_pattern(comparison: Comparison) -> bool:
    """Whether a record has the earlier stroke's pattern of impacts, so that its figures along the stroke hold."""
    alignment, template = comparison.features.alignment, comparison.reference.template
    found = alignment.found[template.first_main : template.last_main + 1]
    return alignment.matches and alignment.is_regular and bool(found.mean() > 0.5)


def _readings(name: str, comparisons: Sequence[Comparison], compensated: bool) -> list[float]:
    """One readout of each record that shows it."""
    if name == "duration_ms":
        comparisons = list(filter(_has_pattern, comparisons))
    readings = [one.reading(name, compensated) for one in comparisons]
    return [reading for reading in readings if reading is not None]


def _change(name: str, later: Sequence[Comparison], usual: Sequence[Comparison], compensated: bool) -> float | None:
    """A readout's later median less its earlier one. None unless most later records show it."""
    after, before = _readings(name, later, compensated), _readings(name, usual, compensated)
    if not before or 2 * len(after) < len(later):
        return None
    return median(after) - median(before)


def _differences(later: Sequence[Comparison], usual: Sequence[Comparison], result: Result) -> dict[str, Difference]:
    """Each listed figure that was measured, by its readout."""
    reference = later[0].reference
    limits = reference.limits(later[0].covariates)
    differences = {}
    for name, (feature, unit, _) in _LISTED.items():
        change, limit = _change(name, later, usual, compensated=True), getattr(limits, name)
        if change is None or not limit:
            continue
        before, after = _readings(name, usual, True), _readings(name, later, True)
        differences[name] = Difference(
            feature=feature,
            unit=unit,
            change=change,
            limit=limit,
            changed=result.verdict is VisitVerdict.CHANGED and abs(change) > limit,
            scatter_before=stdev(before) if len(before) > 1 else None,
            scatter_after=stdev(after) if len(after) > 1 else None,
        )
    return differences


def _along_the_stroke(later: Sequence[Comparison]) -> dict[str, Any]:
    """The median shift of each main impact and the median change in level of each span, where those are known."""
    if not later or not _most(map(_has_pattern, later)):
        return {}
    extractor, template = later[0].reference.extractor, later[0].reference.template
    change = finite_median(np.array([one.change for one in later]))
    shifts_ms = change[extractor.kinds == Feature.SHIFT]
    shifts = []
    for impact in range(template.first_main, template.last_main + 1):
        if _most(one.features.alignment.found[impact] for one in later):
            shifts.append({"at_ms": template.impact_ms[impact], "shift_ms": shifts_ms[impact]})
    if later[0].scope.is_timing_only:
        return {"shifts": shifts}
    usual_power = 10 ** (extractor.usual_db / 10)  # (groups of modes, spans)
    gain = 10 ** (change[extractor.kinds == Feature.LSVD].reshape(usual_power.shape) / 10)
    levels_db = decibels((gain * usual_power).sum(axis=0) / usual_power.sum(axis=0))
    levels = [{"at_ms": at_ms, "level_db": db} for at_ms, db in zip(extractor.span_ms, levels_db, strict=True)]
    return {"shifts": shifts, "levels": levels}
