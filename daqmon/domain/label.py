"""What an engineer found an event to be."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from daqmon.base.errors import DaqmonError
from daqmon_models.diagnosis import NO_MOVEMENT
from daqmon_models.settings import HEALTHY, RESERVED_LABELS

SENSOR_PROBLEM = "sensor_problem"
UNDETERMINED = "undetermined"
NOT_LEARNED = (SENSOR_PROBLEM, UNDETERMINED, NO_MOVEMENT)


@dataclass(frozen=True)
class Label:
    time_s: float
    label: str
    author: str
    note: str


def canonical(text: str, known: Iterable[str] = ()) -> str:
    """`Core Jam` is the fault already known as `core_jam`, not a second one."""

    def key(name: str) -> str:
        return re.sub(r"[\s_-]+", "_", name.strip().casefold())

    if not (0 < len(text.strip()) <= 64 and text.isprintable()):
        raise DaqmonError(f"a label is one line of 1 to 64 characters, not {text[:80]!r}")
    if key(text) in RESERVED_LABELS - {NO_MOVEMENT}:
        raise DaqmonError(f"{text!r} is a verdict, not a label; name the fault, or use {UNDETERMINED}")
    spellings = {key(name): name for name in (*known, HEALTHY, *NOT_LEARNED)} | {"healthy": HEALTHY}
    return spellings.get(key(text), text.strip())
