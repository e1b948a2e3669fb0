"""The log's line for an event, and its level."""

import logging

from daqmon.base.text import utc
from daqmon.domain.alarm import BREAKER_CAUSES
from daqmon.domain.assessment import Assessment, Outcome, is_marginal
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.channel import Role
from daqmon.domain.event import Event
from daqmon.monitor.log import Log

_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)  # by severity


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
    log.log(
        log_level(assessment),
        "operation" if context.commanded else "vibration",
        **fields,
        trigger_sample=context.trigger_sample,
        model=event.model_version if event and is_saved else None,
        maintenance=(event and event.maintenance) or None,
        recovered=recovered or None,
        saved=None if is_saved else False,
    )


def log_level(assessment: Assessment) -> int:
    """The level of an assessment's line: that of its verdict or of its gravest finding."""
    if assessment.outcome is Outcome.LATE:
        return logging.CRITICAL
    if assessment.routine:
        level = logging.INFO
    elif is_marginal(assessment):
        level = logging.WARNING
    else:
        level = _LEVELS[assessment.severity]
    for finding in assessment.findings:
        level = max(level, logging.ERROR if BREAKER_CAUSES[finding.key].critical else logging.WARNING)
    return level
