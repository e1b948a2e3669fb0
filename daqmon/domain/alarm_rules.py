"""Which breaker alarms an assessment latches."""

from daqmon.domain.alarm import FAULT, LOW_SUPPLY, MARGINAL, NO_MOVEMENT, POLE_SPREAD, TREND, Alarm, breaker_alarm
from daqmon.domain.assessment import Assessment, summary
from daqmon_models import diagnosis
from daqmon_models.diagnosis import Diagnosis, Grade
from daqmon_models.measures import DELAY, DURATION, LEVEL

# Poles that share a mechanism show one unnamed fault within these of each other.
_SAME_CHANGE = {DELAY: 3.0, DURATION: 3.0, LEVEL: 2.0}
# A warning that is open is raised again when its figure has grown worse by this much.
_SUPPLY_STEP_PERCENT, _SPREAD_STEP_MS = 5.0, 2.0


def alarms_of(assessment: Assessment, time_s: float, event_id: int | None = None) -> list[Alarm]:
    """The alarms of an assessment: one for each different fault among the poles, lasting change and finding."""
    faults: list[tuple[str, Diagnosis, list[str]]] = []  # the alarm's key, the first such pole's diagnosis, the poles
    poles = list(enumerate(assessment.channels.items()))
    # The deciding pole first, so that an alarm quotes the same figures as its event.
    for index, (name, found) in sorted(poles, key=lambda pole: pole[1][0] != assessment.channel):
        if not found.verdict.is_fault:
            continue
        key = _key(found, assessment.expectation.is_late(index))
        for other_key, other, names in faults:
            if other_key == key and _is_same_fault(found, other):
                names.append(name)
                break
        else:
            faults.append((key, found, [name]))
    alarms = []
    for key, found, names in faults:
        message = summary(found, ", ".join(sorted(names)) if len(poles) > 1 else None)
        alarms.append(breaker_alarm(key, message, time_s, event_id, sorted(names)))
    for _, (name, found) in poles:
        # One warning serves for as long as the pole is not good.
        if found.is_lasting_change and found.grade_before not in (Grade.WATCH, Grade.DEFECTIVE):
            alarms.append(breaker_alarm(TREND, str(found.grade_reason), time_s, event_id, [name]))
    for finding in assessment.findings:
        names = [name for index, (name, _) in poles if index in finding.sensors]
        alarms.append(breaker_alarm(finding.key, finding.message, time_s, event_id, names))
    return alarms


def is_worse(key: str, now: Assessment, before: Assessment) -> bool:
    """Whether the figure that a warning with this key reports is markedly worse than it was."""
    if key == LOW_SUPPLY and now.supply_percent is not None and before.supply_percent is not None:
        return now.supply_percent <= before.supply_percent - _SUPPLY_STEP_PERCENT
    if key == POLE_SPREAD and now.spread_ms is not None and before.spread_ms is not None:
        return now.spread_ms >= before.spread_ms + _SPREAD_STEP_MS
    return False


def _key(fault: Diagnosis, is_late: bool) -> str:
    # A breaker that moves only after the window has failed as far as protection is concerned.
    if fault.fault == diagnosis.NO_MOVEMENT or is_late:
        return NO_MOVEMENT
    return MARGINAL if fault.grade is Grade.WATCH else FAULT


def _is_same_fault(one: Diagnosis, other: Diagnosis) -> bool:
    if one.fault or other.fault:
        return one.fault == other.fault
    if not (one.measures and one.measures.distance and other.measures and other.measures.distance):
        return False
    return all(
        abs((measure.of(one.measures) or 0) - (measure.of(other.measures) or 0)) <= within
        for measure, within in _SAME_CHANGE.items()
    )
