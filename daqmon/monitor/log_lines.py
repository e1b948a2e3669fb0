"""The log's lines for operations, alarms, actions and the heartbeat.

Each has a `summary` of what happened, to which poles and how urgent it is, in the words of its notification.
"""

import logging
from collections.abc import Sequence

from daqmon.archive.audit import AuditEntry
from daqmon.base.text import utc
from daqmon.condition.rules import BreakerCondition
from daqmon.domain.alarm import (
    BREAKER_CAUSES,
    FAULT,
    MARGINAL,
    NO_MOVEMENT,
    TREND,
    Alarm,
    breaker_alarm,
    on_poles,
    urgency,
)
from daqmon.domain.assessment import Assessment, Outcome, alarms_of
from daqmon.domain.capture import Capture, Kind, Role
from daqmon.domain.event import Event
from daqmon.monitor.log import Log
from daqmon.status import concerns
from daqmon.status.status_file import DaemonStatus
from daqmon_models.diagnosis import Grade, Verdict

_CALM = "no warning"
_GRADED = {FAULT: "a clear fault", MARGINAL: "a marginal fault", TREND: "a lasting change"}
# The actions of the audit trail that get a line.
_ACTIONS = {
    "ack": "alarm acknowledged",
    "label": "operation labelled",
    "repair": "repair recorded",
    "baseline new": "new baseline begun",
    "model approve": "model approved",
    "model activate": "model put in force",
    "model rollback": "model rolled back",
    "maintenance start": "maintenance begun",
    "maintenance stop": "maintenance ended",
}
CHANGE_THE_CONDITION = ("label", "repair")  # a heartbeat follows these, and says how urgent the result is


def log_verdict(
    log: Log, capture: Capture, assessment: Assessment, event: Event | None, is_saved: bool, recovered: bool
) -> None:
    """Log a capture's assessment. `event` is None if not even its samples are archived."""
    context = capture.context
    fields: dict[str, object] = {"time": utc(context.time_s), "id": event and event.id, "kind": capture.kind.value}
    if capture.kind is Kind.VIBRATION:
        fields["reason"] = assessment.details
    else:
        fields |= assessment.public()
    if assessment.measures and context.commanded:
        fields |= {"start_ms": assessment.measures.start_ms, "peak_g": assessment.measures.peak_g}
    elif not context.commanded:
        fields["peak_g"] = max(float(abs(row).max()) for row in capture.rows(Role.VIBRATION))
    if assessment.sequence and assessment.sequence.continues:
        step = assessment.sequence
        fields |= {"sequence": step.name, "dead_time_ms": step.dead_time_ms, "close_open_ms": step.close_open_ms}
    alarms = alarms_of(assessment, context.time_s)
    log.log(
        log_level(assessment),
        "operation" if context.commanded else "vibration",
        summary=verdict_summary(assessment, alarms, capture.kind, in_maintenance=bool(event and event.maintenance)),
        **fields,
        trigger_sample=context.trigger_sample,
        model=event.model_version if event and is_saved else None,
        maintenance=(event and event.maintenance) or None,
        recovered=recovered or None,
        saved=None if is_saved else False,
    )
    for alarm in alarms:
        if alarm.key == TREND:
            log.warning(
                "trend", summary=alarm_summary(alarm), id=fields["id"], poles=alarm.poles, message=alarm.message
            )


def log_level(assessment: Assessment) -> int:
    """The level of an assessment's line: that of its gravest alarm or, with none, of its verdict."""
    alarms = alarms_of(assessment, 0.0)
    if any(alarm.key == NO_MOVEMENT for alarm in alarms):
        return logging.CRITICAL
    if any(alarm.critical for alarm in alarms):
        return logging.ERROR
    if alarms or any(pole.is_lasting_change for pole in assessment.channels.values()):
        return logging.WARNING
    return logging.INFO if assessment.routine or assessment.verdict is Verdict.NORMAL else logging.WARNING


def verdict_summary(assessment: Assessment, latched: list[Alarm], kind: Kind, in_maintenance: bool = False) -> str:
    """What an event was: each of its alarms, the most pressing first, or else its verdict."""
    alarms = [alarm for alarm in latched if alarm.key != TREND]
    # A lasting change latches only once, and every operation that shows it says so.
    if changed := [name for name, pole in assessment.channels.items() if pole.is_lasting_change]:
        alarms.append(breaker_alarm(TREND, "", 0.0, poles=changed))
    if not alarms:
        return _summary_without_alarm(assessment, kind)
    worst, *others = sorted(alarms, key=_precedence)
    head = worst.announcement
    if in_maintenance and worst.key != NO_MOVEMENT:
        head = f"{on_poles(worst.headline, worst.poles)} (in maintenance, so nobody is woken)"
    also = [on_poles(_what(alarm, assessment), alarm.poles) for alarm in others]
    return "; also ".join([f"{head}: {_what(worst, assessment)}", *also])


def _precedence(alarm: Alarm) -> tuple[bool, bool, int]:
    rank = list(BREAKER_CAUSES).index(alarm.key) if alarm.cause else len(BREAKER_CAUSES)
    return not alarm.critical, alarm.can_wait, rank


def _what(alarm: Alarm, assessment: Assessment) -> str:
    """What one of an assessment's alarms found, with the name of its fault if that is known."""
    if alarm.key not in _GRADED:
        return BREAKER_CAUSES[alarm.key].state
    pole = assessment.channels[alarm.poles[0]]
    if alarm.key == MARGINAL and not pole.verdict.is_fault:
        return "a marginal departure from the first operations"
    words = _GRADED[alarm.key] if pole.grade else "a fault"
    return f"{words}, {pole.fault}" if pole.fault else words


def _summary_without_alarm(assessment: Assessment, kind: Kind) -> str:
    how_urgent = _CALM if log_level(assessment) == logging.INFO else urgency(critical=False, can_wait=True)
    if kind is Kind.VIBRATION:
        return f"vibration with no command ({how_urgent})"
    if assessment.outcome is Outcome.REPEATED:
        return f"repeated command ({how_urgent})"
    if assessment.verdict is Verdict.NORMAL:
        return f"normal {kind} ({how_urgent})"
    poles = []
    for sensor, (name, pole) in enumerate(assessment.channels.items()):
        if pole.verdict is Verdict.UNASSESSED and not assessment.expectation.is_idle(sensor):
            poles.append(name)
    return f"{on_poles(f'{kind} not assessed', poles)} ({how_urgent})"


def log_alarm(log: Log, alarm: Alarm) -> None:
    """Log an alarm that no operation's line reports."""
    log.log(
        logging.ERROR if alarm.critical else logging.WARNING,
        "alarm",
        summary=alarm_summary(alarm),
        kind=alarm.kind,
        alarm=alarm.key,
        id=alarm.event_id,
        message=alarm.message,
    )


def alarm_summary(alarm: Alarm) -> str:
    return f"{alarm.announcement}: {alarm.cause.state if alarm.cause else alarm.key}"


def log_actions(log: Log, entries: Sequence[AuditEntry]) -> None:
    """Log what people have done, such as an acknowledgement or a repair."""
    for entry in entries:
        if entry.action in _ACTIONS:
            subject, _, _ = entry.detail.partition(": ")  # the rest is a note
            summary = f"{_ACTIONS[entry.action]}: {subject}"
            if entry.action not in CHANGE_THE_CONDITION:
                summary += f" ({_CALM})"
            log.info(entry.action, summary=summary, time=utc(entry.time_s), by=entry.author, detail=entry.detail)


def log_heartbeat(log: Log, status: DaemonStatus, condition: BreakerCondition, operations: int) -> None:
    """Log the condition and the open alarms. It is a warning unless the breaker is good and watched, with no alarm."""
    concern = next(concerns.of_condition(condition.reasons, judges_closings=True), None)
    poles = [pole.name for pole in condition.poles if concern and pole.grade is condition.grade]
    summary = on_poles(f"condition {condition.grade}", poles)
    if status.alarms:
        summary += f"; still open: {alarm_summary(min(status.alarms, key=_precedence))}"
    elif not status.armed:
        summary += "; the monitor is not armed"
    else:
        summary += f" ({concern.urgency if concern else _CALM})"
    is_well = condition.grade is Grade.GOOD and status.armed and not status.alarms
    log.log(
        logging.INFO if is_well else logging.WARNING,
        "heartbeat",
        summary=summary,
        condition=condition.grade.value,
        condition_reason=condition.reason if concern else None,
        armed=status.armed,
        operations=operations,
        model=str(status.model_status),
        alarms=[f"{alarm.subject}: {alarm.message}" for alarm in status.alarms],
    )
