"""An assessment as the archive and rescue files hold it. A key may be added, but changes only by migration."""

import json
from typing import Any

from daqmon.archive import stored_diagnosis
from daqmon.domain.assessment import Assessment, Finding, Outcome
from daqmon.domain.sequence import SequenceStep


def dumps(assessment: Assessment, signatures: bool) -> str:
    """An assessment as JSON. The archive leaves `signatures` out, since it keeps them in a column of their own."""
    whole = stored_diagnosis.to_stored(assessment)
    channels = {name: stored_diagnosis.to_stored(diagnosis) for name, diagnosis in assessment.channels.items()}
    if not signatures:
        for diagnosis in (whole, *channels.values()):
            del diagnosis["signature"]
    return json.dumps(
        {
            **whole,
            "channel": assessment.channel,
            "spread_ms": assessment.spread_ms,
            "channels": channels,
            "usable": assessment.usable,
            "outcome": assessment.outcome,
            "start_ms": assessment.start_ms,
            "impacts_ms": assessment.impacts_ms,
            "headroom_db": assessment.headroom_db,
            "routine": assessment.routine,
            "findings": [{"key": finding.key, "message": finding.message} for finding in assessment.findings],
            "sequence": assessment.sequence and _step_to_stored(assessment.sequence),
            "expectation": assessment.expectation.model_dump(mode="json", exclude_defaults=True),
        },
        separators=(",", ":"),
    )


def from_stored(stored: dict[str, Any]) -> Assessment:
    return Assessment(
        **dict(stored_diagnosis.from_stored(stored)),
        channel=stored["channel"],
        spread_ms=stored["spread_ms"],
        channels={name: stored_diagnosis.from_stored(diagnosis) for name, diagnosis in stored["channels"].items()},
        usable=stored["usable"],
        outcome=stored.get("outcome", Outcome.UNKNOWN),
        start_ms=stored.get("start_ms"),
        impacts_ms=stored.get("impacts_ms", ()),
        headroom_db=stored.get("headroom_db"),
        routine=stored.get("routine", False),
        findings=tuple(Finding(key=one["key"], message=one["message"]) for one in stored.get("findings", ())),
        sequence=_step_from_stored(stored["sequence"]) if stored.get("sequence") else None,
        expectation=stored.get("expectation", {}),
    )


def _step_to_stored(step: SequenceStep) -> dict[str, Any]:
    return {"name": step.name, "dead_time_ms": step.dead_time_ms, "close_open_ms": step.close_open_ms}


def _step_from_stored(stored: dict[str, Any]) -> SequenceStep:
    return SequenceStep(name=stored["name"], dead_time_ms=stored["dead_time_ms"], close_open_ms=stored["close_open_ms"])
