"""What an export says of its event, in a note that every format can hold:

daqmon event 22 close_open at 2026-03-04T10:11:12.010000Z temperature_c=4.5 idle_h=0.1
"""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon_models.arrays import LONGEST_RECORD_MS, RECORD_MS
from daqmon_models.waveform import UNKNOWN_CONDITIONS, Conditions

_SIMULATED = "daqmon simulated data"
_UNCOMMANDED = "uncommanded"
_NOTE = re.compile(
    rf"(?P<maker>{_SIMULATED}|daqmon) event (?P<id>\d{{1,19}})"
    rf"(?: (?P<kind>{'|'.join(Kind)}))?(?P<uncommanded> {_UNCOMMANDED})?"
    r"(?: at (?P<time>[-+:.\dT]+Z))?(?P<details>(?: \w+=[-+.\w]+)*)",
    re.I,
)


class ExportNote(BaseModel, frozen=True):
    """The facts about an exported event that its samples do not hold."""

    event_id: int
    simulated: bool
    kind: Kind | None = None  # the first release did not say
    commanded: bool = True
    time_s: float | None = None
    conditions: Conditions = UNKNOWN_CONDITIONS
    next_command_ms: Annotated[float, Field(ge=0, le=LONGEST_RECORD_MS)] | None = None
    failed_sensors: tuple[int, ...] = ()
    flawed: bool = False
    window_ms: Annotated[float, Field(ge=RECORD_MS, le=LONGEST_RECORD_MS)] = RECORD_MS

    @classmethod
    def of(cls, event: Event) -> "ExportNote":
        copied = ("simulated", "commanded", "time_s", "conditions", "next_command_ms", "failed_sensors", "window_ms")
        fields = {name: getattr(event.context, name) for name in copied}
        return cls.model_construct(event_id=event.id, kind=event.kind, flawed=event.context.flaw is not None, **fields)

    def context_fields(self) -> dict[str, Any]:
        """The fields of a capture's context that the note restores, apart from the time and the conditions."""
        if self.kind is None:
            return {}
        command = Kind.CLOSING if self.kind is Kind.CLOSING else Kind.OPENING
        return {
            "command": command if self.commanded else None,
            "recognised": self.kind,
            "next_command_ms": self.next_command_ms,
            "failed_sensors": self.failed_sensors,
            "flaw": "the monitor found it flawed when it was captured" if self.flawed else None,
        }

    @property
    def title(self) -> str:
        words = [_SIMULATED if self.simulated else "daqmon", f"event {self.event_id}", self.kind]
        return " ".join(filter(None, [*words, None if self.commanded else _UNCOMMANDED]))

    @property
    def details(self) -> list[str]:
        values = self.conditions.model_dump() | {
            "next_command_ms": self.next_command_ms,
            "failed_sensors": "+".join(str(position + 1) for position in self.failed_sensors) or None,
            "flawed": "yes" if self.flawed else None,
            "window_ms": None if self.window_ms == RECORD_MS else self.window_ms,
        }
        return [f"{name}={value}" for name, value in values.items() if value is not None]

    @property
    def line(self) -> str:
        when = [] if self.time_s is None else [f"at {utc(self.time_s, 'microseconds')}"]
        return " ".join([self.title, *when, *self.details])


def find_note(text: str) -> ExportNote | None:
    """Parse the export note in a text; None if it has none."""
    found = _NOTE.search(text)
    if not found:
        return None
    details = dict(word.split("=") for word in found["details"].lower().split())
    try:
        return ExportNote(
            event_id=int(found["id"]),
            simulated=found["maker"].lower() == _SIMULATED,
            kind=Kind(found["kind"].lower()) if found["kind"] else None,
            commanded=not found["uncommanded"],
            time_s=datetime.fromisoformat(found["time"].upper()).timestamp() if found["time"] else None,
            conditions=Conditions.model_validate(details),
            next_command_ms=details.get("next_command_ms"),
            failed_sensors=tuple(int(number) - 1 for number in re.findall("[1-9]", details.get("failed_sensors", ""))),
            flawed="flawed" in details,
            window_ms=details.get("window_ms", RECORD_MS),
        )
    except ValueError as error:
        raise DaqmonError(f"its description has an absurd time or value: {found[0][:200]!r}") from error
