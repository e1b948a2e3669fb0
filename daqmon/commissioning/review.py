"""A model's review, and its approval.

The review gives held-out results, the repeatability, the past verdicts that would change, and how the timing compares
with the earlier model's. Timing does not depend on the sensor, so a new baseline must hide neither a change of the
mechanism nor its wear. A change past the earlier boundary has to be accepted. A smaller one is kept, by giving the new
model the earlier zero.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from daqmon.archive import baselines, events, model_versions
from daqmon.archive.database import Db
from daqmon.archive.model_versions import DetectionLimits, KeptZero, Repeatability, Review, VerdictChange
from daqmon.base.batches import parallel_map
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.evaluation import NOT_TRAINED, confusion, folds, run_trials
from daqmon.commissioning.rows import with_captures
from daqmon.commissioning.stored_models import earlier_parts, is_overhauled, load_model
from daqmon.condition.approval import changes_to_accept
from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.files.dataset import CaptureRow
from daqmon.files.model_file import model_document
from daqmon_models.arrays import spaced
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.classifier.reference import TIMING_ONLY
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.features.aligner import align_curves
from daqmon_models.measures import ARMATURE, COMPENSATED_DELAY, COMPENSATED_DURATION, Measure, Measures
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY, SMALLEST_JAM_MS, Settings
from daqmon_models.training.outliers import unseen_faults

_MOST_MEASURED = 9  # of a part's healthy records
_LEAST_MOVE_MS = 0.8  # any less may come from another day or another mounting
_LEAST_KEPT_MS = 0.05
_KEPT = {COMPENSATED_DELAY: "start", COMPENSATED_DURATION: "stroke", ARMATURE: "armature"}
_LATEST_START_SHARE = 1.2  # of the latest healthy start, for a supply at the low end of its range
_SOONER_MS = SMALLEST_JAM_MS / 2  # from here, a start is nearer to one without a jam than to one with it
_MOST_LEFT_OUT_TIMED = 20
_PREVIEWED = 250  # years of operations, on most breakers


def approve(db: Db, version: int, author: str, note: str, accept_change: bool) -> None:
    """Approve a version, and give its timing the earlier zero unless the change is accepted.

    The caller holds the transaction.
    """
    reasons = changes_to_accept(db, version)
    if reasons and not accept_change:
        raise DaqmonError(
            f"model {version} may take a fault as healthy, since {', and '.join(reasons)}."
            " Start a new baseline once the breaker is in good order, or add --accept-change if that is intended"
        )
    accepted = [f"accepted that {reason}" for reason in reasons]
    review = model_versions.get(db, version).review
    if review.kept_zeros:
        if accept_change and any(zero.is_relearned for zero in review.kept_zeros):
            review.kept_zeros = [zero for zero in review.kept_zeros if not zero.is_relearned]
            accepted.append("gave the timing a new zero")
        model = load_model(db, version)
        for zero in review.kept_zeros:
            if part := model.part(zero.sensor, Kind(zero.kind)):
                model = model.with_part(zero.sensor, Kind(zero.kind), _with_zero(part, zero))
        model_versions.revise(db, version, model_document(model), review)
    model_versions.approve(db, version, author, "; ".join(filter(None, [note, *accepted])))


def review_of(db: Db, model: BreakerModel, origin: str, relearned: Collection[int], most_spread_ms: float) -> Review:
    """The part of a review that needs no training rows.

    `relearned` are the sensors that take the breaker as it is now for healthy. The others were only trained again.
    """
    previewed, changes = _preview(db, model)
    review = Review(
        summary=f"{origin}, {model.summary}",
        simulated=model.simulated,
        sensors=repeatability(model),
        previewed=previewed,
        changes=changes,
        retrained=not relearned,
    )
    _review_timing(db, model, relearned, review)
    for kind in LEARNED_KINDS:
        parts = {sensor.name: part for pole, sensor in enumerate(model.sensors) if (part := model.part(pole, kind))}
        timed = {name: part for name, part in parts.items() if part.reference.timed}
        for name, part in timed.items():
            for fault in unseen_faults(part.reference):
                review.too_loose.append(f"sensor {name}'s {kind}s may {fault} and read as normal")
        if len(timed) > 1:
            review.notes += _pole_spread(timed, kind, most_spread_ms)
    return review


def started_sooner(db: Db, model: BreakerModel, left_out: Collection[int], relearned: Collection[int]) -> list[str]:
    """In words, the left-out openings that started clearly sooner than those that the model learned.

    Faults delay a start, so it may be these that were healthy.
    """
    found = []
    for event, capture in with_captures(db, events.several(db, spaced(sorted(left_out), _MOST_LEFT_OUT_TIMED))):
        is_explained = any(label.label != HEALTHY for label in event.labels)
        is_plain_opening = event.kind is Kind.OPENING and event.assessment.usable
        if is_explained or not is_plain_opening or len(event.poles) != len(model.sensors):
            continue
        for sensor in sorted(relearned):
            part = model.part(sensor, Kind.OPENING)
            timing = part and part.diagnose(capture.waveforms[sensor], TIMING_ONLY)
            delay_ms = timing.measures.compensated_delay_ms if timing and timing.measures else None
            if timing and timing.verdict.is_fault and delay_ms is not None and delay_ms < -_SOONER_MS:
                found.append(f"event {event.id} by {-delay_ms:.1f} ms on {model.sensors[sensor].name}")
    return found


def _pole_spread(parts: Mapping[str, SensorModel], kind: Kind, most_ms: float) -> list[str]:
    """Notes on how far apart the poles start. Whole strokes are aligned, since a pole's first impact may be faint."""
    templates = {name: part.reference.template for name, part in parts.items()}
    common = next(iter(templates.values()))
    delays_ms = {}
    for name, template in templates.items():
        alignment = align_curves(template.curves, common)
        delays_ms[name] = alignment.delay_ms if alignment.sure else template.start_ms - common.start_ms
    first_ms, last = min(delays_ms.values()), max(delays_ms, key=delays_ms.__getitem__)
    spread_ms = delays_ms[last] - first_ms
    behind = ", ".join(f"{name} +{delay_ms - first_ms:.1f}" for name, delay_ms in delays_ms.items())
    notes = [f"pole spread {spread_ms:.1f} ms in the {kind}s ({behind})"]
    if spread_ms > most_ms:
        notes.append(
            f"warning: pole {last} starts its {kind}s {spread_ms:.1f} ms after the first pole, more than the limit of"
            f" {most_ms:g} ms. The model would take that as healthy, so time the poles before you approve it"
        )
    return notes


def held_out(rows: Sequence[CaptureRow], settings: Settings) -> tuple[dict[str, dict[str, int]], bool]:
    """Cross-validate the rows. Returns the count of each answer by label, and whether any trial had too few."""
    if not any(row.label == HEALTHY for row in rows):
        return {}, True
    outcomes, skipped = run_trials(folds(rows), settings)
    return confusion([outcome for outcome in outcomes if outcome.answer != NOT_TRAINED]), bool(skipped)


def repeatability(model: BreakerModel) -> list[Repeatability]:
    """Each sensor's scatter and detection limits: now, and with a thermometer or a year in service."""
    return [
        _repeatability(sensor.name, kind, part)
        for kind in LEARNED_KINDS
        for index, sensor in enumerate(model.sensors)
        if (part := model.part(index, kind))
    ]


def _repeatability(sensor: str, kind: Kind, part: SensorModel) -> Repeatability:
    reference = part.reference
    scatter, now = reference.scatter(), _limits(reference.usual_limits)
    nominal = reference.nominal
    coldest = _limits(reference.limits(nominal.at(nominal.range_c[0])))
    familiar = _limits(reference.limits(reference.healthy.familiar))
    if nominal.temperature_c is None:
        others = {"with a thermometer, near today's temperature, and after a year at any": familiar}
    else:
        others = {f"at {nominal.range_c[0]:g} °C": coldest, "at any temperature that a year has taught it": familiar}
    latest_ms = None
    if kind is Kind.OPENING and coldest.delay_ms is not None:
        latest_ms = math.ceil(_LATEST_START_SHARE * reference.template.start_ms + coldest.delay_ms)
    return Repeatability(
        sensor=sensor,
        kind=kind,
        impacts_ms=reference.template.impact_ms.round(1).tolist(),
        delay_scatter_ms=scatter.delay_ms,
        duration_scatter_ms=scatter.duration_ms or 0.0,
        level_scatter_db=scatter.level_db or 0.0,
        detects_delay_ms=now.delay_ms,
        detects_duration_ms=now.duration_ms,
        detects_level_db=now.level_db,
        in_other_conditions=others,
        peak_g=max((float(np.abs(one.window).max()) for one in part.waveforms[HEALTHY]), default=None),
        suggested_latest_start_ms=latest_ms,
    )


def _limits(limits: Measures) -> DetectionLimits:
    return DetectionLimits(
        delay_ms=limits.delay_ms, duration_ms=limits.duration_ms or 0.0, level_db=limits.level_db or 0.0
    )


def _preview(db: Db, model: BreakerModel) -> tuple[int, list[VerdictChange]]:
    """Judge the latest operations by this model. Returns how many were tried, and the verdicts that would change."""
    latest = events.latest(db, _PREVIEWED, events.Filter(baseline_id=baselines.current(db), operations=True))
    judged = [one for one in latest if one.assessment.measures and one.assessment.measures.distance is not None]
    past = list(with_captures(db, reversed(judged)))
    answers = parallel_map(
        lambda pair: assess(pair[1], model, expectation=pair[0].assessment.expectation).answer,
        past,
        "previewing past verdicts",
    )
    changes = [
        VerdictChange(event_id=event.id, before=event.assessment.answer, after=answer)
        for (event, _), answer in zip(past, answers, strict=True)
        if answer != event.assessment.answer
    ]
    return len(past), changes


def _review_timing(db: Db, model: BreakerModel, relearned: Collection[int], review: Review) -> None:
    """Add to a review how each part's timing compares with the earlier model's, and which zeros are to be kept."""
    count = len(model.sensors)
    # The names are the rig's, which a model trained from files does not know.
    names = next((event.poles for event in events.latest(db, 1, events.CONCLUDED)), ())
    overhauled = {sensor for sensor, name in enumerate(names) if is_overhauled(db, name)}
    for (sensor, kind), (version, before) in sorted(earlier_parts(db, count, range(count)).items()):
        part = model.part(sensor, kind)
        if part is None or part.converted:  # which has no records to compare, and calls nothing normal
            continue
        found = _judged_by(before, part)
        if sensor in relearned:
            has_changed = 2 * sum(one.verdict.is_fault for one in found) > len(found)
            is_new_baseline = model_versions.get(db, version).baseline_id < baselines.of_sensor(db, sensor)
            is_repaired = is_new_baseline and sensor in overhauled
            where = f"sensor {model.sensors[sensor].name}, {kind}s, against model {version}"
            review.against_earlier.append(f"{where}: {_in_words(found, has_changed, is_repaired)}")
            review.timing_changed |= has_changed
            if has_changed or is_repaired:
                continue
        was, now = _medians_ms(found), _medians_ms(_judged_by(part, part))
        delay_ms, duration_ms, armature_ms = (was[one] - now[one] if one in was and one in now else 0 for one in _KEPT)
        if max(abs(delay_ms), abs(duration_ms), abs(armature_ms)) >= _LEAST_KEPT_MS:
            review.kept_zeros.append(
                KeptZero(
                    sensor=sensor,
                    kind=kind,
                    is_relearned=sensor in relearned,
                    delay_ms=delay_ms,
                    duration_ms=duration_ms,
                    armature_ms=armature_ms,
                )
            )


def _with_zero(part: SensorModel, zero: KeptZero) -> SensorModel:
    """The part whose healthy mean is moved back, so that its own healthy records read as late as `zero` says."""
    reference, healthy = part.reference, part.reference.healthy
    change = zero.delay_ms * healthy.pattern(EffectKind.DELAY)
    change += (zero.armature_ms - zero.delay_ms) * healthy.pattern(EffectKind.ARMATURE)
    if stroke_ms := reference.template.stroke_ms:
        change += 100 * zero.duration_ms / stroke_ms * healthy.pattern(EffectKind.STROKE)
    # A sister's records were placed around the healthy mean, and so move with it.
    borrowed = tuple(replace(record, values=record.values - change) for record in reference.borrowed)
    return replace(part, reference=replace(reference, rows=reference.rows - change, borrowed=borrowed))


def _judged_by(judge: SensorModel, part: SensorModel) -> list[Diagnosis]:
    """The timing of some of a part's healthy records, as `judge` finds it."""
    return [judge.diagnose(one, TIMING_ONLY) for one in spaced(part.waveforms[HEALTHY], _MOST_MEASURED)]


def _medians_ms(found: Sequence[Diagnosis]) -> dict[Measure, float]:
    """The median of each measure that is kept, if any diagnosis has it."""
    medians_ms = {}
    for measure in _KEPT:
        readings = [measure.of(one.measures) for one in found if one.measures]
        if known := [reading for reading in readings if reading is not None]:
            medians_ms[measure] = median(known)
    return medians_ms


def _in_words(found: Sequence[Diagnosis], has_changed: bool, is_repaired: bool) -> str:
    changes_ms = _medians_ms(found)
    figures = [f"{_KEPT[measure]} {change_ms:+z.1f} ms" for measure, change_ms in changes_ms.items()]
    if has_changed:
        like, count = Counter(one.fault or one.resembles for one in found).most_common(1)[0]
        fault = [f"the difference is like {like}"] if like and 2 * count > len(found) else []
        return "; ".join(["the timing has changed", *figures, *fault])
    if all(abs(change_ms) < _LEAST_MOVE_MS for change_ms in changes_ms.values()):
        return "; ".join(["the timing is unchanged", *figures])
    zero = "the repair gives it a new zero" if is_repaired else "it keeps its zero, unless you add --accept-change"
    return "; ".join(["the timing has moved within its limits", *figures, zero])
