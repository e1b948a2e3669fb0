"""What an export says of its event, in one line of plain words that every format can carry.

daqmon event 22 close_open at 2026-03-04T10:11:12.010000Z temperature_c=4.5 idle_h=0.1
"""

import re
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from daqmon.base.errors import DaqmonError, first_problem
from daqmon.base.text import utc
from daqmon.domain.capture import Kind
from daqmon_models.conditions import UNKNOWN_CONDITIONS, Conditions

_SIMULATED = "daqmon simulated data"
_UNCOMMANDED = "uncommanded"
_NOTE = re.compile(
    rf"(?P<maker>{_SIMULATED}|daqmon) event (?P<id>\d{{1,19}})"
    rf"(?: (?P<kind>{'|'.join(Kind)}))?(?P<uncommanded> {_UNCOMMANDED})?"
    r"(?: at (?P<time>[-+:.\dT]+Z))?(?P<conditions>(?: \w+=[-+.\w]+)*)",
    re.I,
)


@dataclass(frozen=True)
class Note:
    event_id: int
    simulated: bool
    kind: Kind | None = None  # the first release did not say
    commanded: bool = True
    time_s: float | None = None
    conditions: Conditions = UNKNOWN_CONDITIONS

    @property
    def title(self) -> str:
        words = [_SIMULATED if self.simulated else "daqmon", f"event {self.event_id}"]
        if self.kind:
            words.append(self.kind)
        if not self.commanded:
            words.append(_UNCOMMANDED)
        return " ".join(words)

    @property
    def condition_words(self) -> list[str]:
        return [f"{name}={value!r}" for name, value in self.conditions.model_dump(exclude_none=True).items()]

    @property
    def line(self) -> str:
        when = [] if self.time_s is None else [f"at {utc(self.time_s, 'microseconds')}"]
        return " ".join([self.title, *when, *self.condition_words])


def find_note(text: str) -> Note | None:
    found = _NOTE.search(text)
    if not found:
        return None
    try:
        conditions = Conditions.model_validate(dict(word.split("=") for word in found["conditions"].lower().split()))
        time_s = datetime.fromisoformat(found["time"].upper()).timestamp() if found["time"] else None
    except ValidationError as error:
        raise DaqmonError(f"its description is damaged: {first_problem(error)}") from error
    except ValueError as error:
        raise DaqmonError(f"its time, {found['time'][:40]}, is no real time") from error
    kind = Kind(found["kind"].lower()) if found["kind"] else None
    simulated = found["maker"].lower() == _SIMULATED
    return Note(int(found["id"]), simulated, kind, not found["uncommanded"], time_s, conditions)
