"""Carry a pole's timing from one model to the next.

Timing does not depend on the sensor, so a new baseline must hide neither a change of the mechanism nor its wear. A
change past the earlier boundary has to be accepted. A smaller one is kept, by giving the new model the earlier zero.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from statistics import median

from daqmon.archive import baselines, defects, events, model_versions, pole_verdicts
from daqmon.archive.database import Db
from daqmon.archive.model_versions import KeptZero, Review
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.stored_models import load_model
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.pole_diagnosis import EarlierParts
from daqmon_models.arrays import spaced
from daqmon_models.classifier.effects import EffectKind
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import ARMATURE, COMPENSATED_DELAY, COMPENSATED_DURATION, Measure
from daqmon_models.sensor_model import SensorModel
from daqmon_models.settings import HEALTHY

_MOST_VERSIONS_TRIED = 4  # enough for each of three poles' sensors to have been replaced in turn
_MOST_MEASURED = 9  # of a part's healthy records
_LEAST_MOVE_MS = 0.8  # any less may come from another day or another mounting
_LEAST_KEPT_MS = 0.05
_KEPT = {COMPENSATED_DELAY: "start", COMPENSATED_DURATION: "stroke", ARMATURE: "armature"}


def earlier_parts(db: Db, sensors: int, wanted: Iterable[int]) -> EarlierParts:
    """The parts that last judged the wanted sensors. Empty for a breaker's first baseline."""
    found: dict[tuple[int, Kind], tuple[int, SensorModel]] = {}
    missing = set(wanted)
    for version in model_versions.latest_in_force(db, _MOST_VERSIONS_TRIED) if missing else ():
        try:
            model = load_model(db, version)
        except DaqmonError:
            continue
        if len(model.sensors) == sensors:
            for sensor in missing:
                parts = {kind: model.part(sensor, kind) for kind in LEARNED_KINDS}
                found |= {(sensor, kind): (version, part) for kind, part in parts.items() if part}
        missing -= {sensor for sensor, _ in found}
        if not missing:
            break
    return found


def is_overhauled(db: Db, pole: str) -> bool:
    """Whether the pole has not been normal since its last repair, so that its timing may have changed by intent."""
    repair = defects.last_repair(db, pole)
    if repair is None:
        return False
    return not any(pole_verdicts.next_normal_id(db, pole, kind, repair.after_event_id) for kind in LEARNED_KINDS)


def review_timing(db: Db, model: BreakerModel, relearned: Collection[int], review: Review) -> None:
    """Add to a review how each part's timing compares with the earlier model's, and which zeros are to be kept.

    `relearned` are the sensors that take the breaker as it is now for healthy. The others were only trained again.
    """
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


def with_zeros(model: BreakerModel, zeros: Iterable[KeptZero]) -> BreakerModel:
    """The model with the timing of these parts counted from their earlier zeros."""
    for zero in zeros:
        if part := model.part(zero.sensor, Kind(zero.kind)):
            model = model.with_part(zero.sensor, Kind(zero.kind), _with_zero(part, zero))
    return model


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
    return [judge.diagnose(one, timing_only=True) for one in spaced(part.waveforms[HEALTHY], _MOST_MEASURED)]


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
