"""An assessment as the archive and rescue files hold it. A key may be added, but changes only by migration."""

import json
from typing import Any

from daqmon.archive import stored_diagnosis
from daqmon.domain.assessment import Assessment


def dumps(assessment: Assessment, signatures: bool) -> str:
    """The archive keeps the signature in a column of its own, far more tightly."""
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
    )
