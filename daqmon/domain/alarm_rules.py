"""Which breaker alarms an assessment latches."""

from daqmon.domain.alarm import FAULT, NO_MOVEMENT, Alarm, breaker_alarm
from daqmon.domain.assessment import Assessment, summary
from daqmon_models import diagnosis
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import DELAY, DURATION, LEVEL

# Poles that share a mechanism show one unnamed fault within these of each other.
_SAME_CHANGE = {DELAY: 3.0, DURATION: 3.0, LEVEL: 2.0}


def alarms_of(assessment: Assessment, time_s: float, event_id: int | None = None) -> list[Alarm]:
    """The alarms of an assessment: one for each different fault among the poles, and one for each finding."""
    faults: list[tuple[str, Diagnosis, list[str]]] = []  # the alarm's key, the first such pole's diagnosis, the poles
    poles = list(enumerate(assessment.channels.items()))
    # The deciding pole first, so that an alarm quotes the same figures as its event.
    for index, (name, found) in sorted(poles, key=lambda pole: pole[1][0] != assessment.channel):
        if not found.verdict.is_fault:
            continue
        # A breaker that moves only after the window has failed as far as protection is concerned.
        is_late = assessment.expectation.is_late(index)
        key = NO_MOVEMENT if found.fault == diagnosis.NO_MOVEMENT or is_late else FAULT
        for other_key, other, names in faults:
            if other_key == key and _is_same_fault(found, other):
                names.append(name)
                break
        else:
            faults.append((key, found, [name]))
    several = len(assessment.channels) > 1
    messages = [(key, summary(found, ", ".join(sorted(names)) if several else None)) for key, found, names in faults]
    messages += [(finding.key, finding.message) for finding in assessment.findings]
    return [breaker_alarm(key, message, time_s, event_id) for key, message in messages]


def _is_same_fault(one: Diagnosis, other: Diagnosis) -> bool:
    if one.fault or other.fault:
        return one.fault == other.fault
    if not (one.measures and one.measures.distance and other.measures and other.measures.distance):
        return False
    return all(
        abs((measure.of(one.measures) or 0) - (measure.of(other.measures) or 0)) <= within
        for measure, within in _SAME_CHANGE.items()
    )
