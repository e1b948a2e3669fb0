"""Which breaker alarms an assessment latches."""

from collections import defaultdict

from daqmon.domain.alarm import FAULT, NO_MOVEMENT, Alarm, breaker_alarm
from daqmon.domain.assessment import Assessment, Outcome, summary
from daqmon_models import diagnosis


def alarms_of(assessment: Assessment, time_s: float, event_id: int | None = None) -> list[Alarm]:
    """One for each different fault among the poles, and one for each finding."""
    sensors_by_answer: dict[str, list[str]] = defaultdict(list)
    for name, found in assessment.channels.items():
        if found.verdict.is_fault:
            sensors_by_answer[found.answer].append(name)
    alarms = []
    for answer, names in sensors_by_answer.items():
        shown = assessment.channel if assessment.channel in names else names[0]
        where = ", ".join(names) if len(assessment.channels) > 1 else None
        # A breaker that moves only after the window has failed as far as protection is concerned.
        failed = answer == diagnosis.NO_MOVEMENT or (assessment.outcome is Outcome.LATE and answer == assessment.answer)
        message = summary(assessment.channels[shown], where)
        alarms.append(breaker_alarm(NO_MOVEMENT if failed else FAULT, message, time_s, event_id))
    return alarms + [breaker_alarm(found.key, found.message, time_s, event_id) for found in assessment.findings]
