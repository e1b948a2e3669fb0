"""Labels: what an inspection found an event to be, and the rules for their spelling."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from daqmon.base.errors import DaqmonError
from daqmon_models.diagnosis import NO_MOVEMENT
from daqmon_models.settings import HEALTHY, RESERVED_LABELS

SENSOR_PROBLEM = "sensor_problem"
UNDETERMINED = "undetermined"
TEST = "test"  # the crew caused it on purpose
SET_ASIDE = (SENSOR_PROBLEM, TEST)  # the operation says nothing of the breaker, and is neither followed nor trended
NOT_AT_FAULT = (HEALTHY, *SET_ASIDE)  # the labels that end a defect
NOT_LEARNED = (*SET_ASIDE, UNDETERMINED, NO_MOVEMENT)

_MOST_CHARACTERS = 64
_NO_FAULT = re.compile(r"false(alarm|positive|trip)?|none|ok(ay)?|fine|good|nothing|nff|no(fault|problem)(found)?")
_MISSPELLING_SIMILARITY = 0.84  # one wrong letter in a name of seven

Poles = frozenset[int] | None  # sensors by position; None for the event as a whole


@dataclass(frozen=True)
class Label:
    """One person's label on an event, or on some of its poles."""

    time_s: float
    label: str
    author: str
    note: str
    sensors: Poles = None

    def positions(self, sensor_count: int) -> frozenset[int]:
        return frozenset(range(sensor_count)) if self.sensors is None else self.sensors


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def is_fault(label: str) -> bool:
    """Whether the label names a fault that can be learned."""
    return label not in (HEALTHY, *NOT_LEARNED) and not means_no_fault(label)


def begins_defect(label: str) -> bool:
    """Whether the label finds the breaker at fault."""
    return is_fault(label) or label == NO_MOVEMENT


def means_no_fault(label: str) -> bool:
    """Whether the label is a word such as "ok", which the first release took for a fault's name."""
    return bool(_NO_FAULT.fullmatch(_letters(label)))


def canonical(text: str, known: Iterable[str] = ()) -> str:
    """The label in its known spelling, so that `Core Jam` is `core_jam`. Refuses text that is no label."""
    if not (0 < len(text.strip()) <= _MOST_CHARACTERS and text.isprintable()):
        raise DaqmonError(f"a label is one line of 1 to {_MOST_CHARACTERS} characters, not {text[:80]!r}")
    if _letters(text) in map(_letters, RESERVED_LABELS - {NO_MOVEMENT}):
        raise DaqmonError(f"{text!r} is a verdict, not a label; name the fault, or use {UNDETERMINED}")
    if means_no_fault(text):
        raise DaqmonError(f"{text!r} would become a fault's name; use healthy if nothing was wrong, or {UNDETERMINED}")
    spellings = {_letters(name): name for name in (*known, HEALTHY, *NOT_LEARNED)} | {"healthy": HEALTHY}
    return spellings.get(_letters(text), text.strip())


def refuse_misspelling(label: str, known: Iterable[str]) -> None:
    """Refuse a new name that looks like a misspelt known one, which would split a fault's examples in two."""
    names = ["healthy", HEALTHY, *NOT_LEARNED, *known]
    if label in names:
        return
    for name in names:
        new, old = _letters(label), _letters(name)
        numbered = re.sub(r"\d", "", new) == re.sub(r"\d", "", old)  # as in damper_1 and damper_2
        alike = sorted(new) == sorted(old) or difflib.SequenceMatcher(None, new, old).ratio() >= _MISSPELLING_SIMILARITY
        if alike and not numbered:
            raise DaqmonError(f"{label!r} looks like a slip for {name!r}; if it is another fault, add --new")


def label_for(labels: Iterable[Label], sensor: int) -> str | None:
    """Which of an event's labels in force is this sensor's."""
    return next((one.label for one in labels if one.sensors is None or sensor in one.sensors), None)


def in_force(history: Iterable[Label], sensor_count: int) -> list[Label]:
    """The labels of one event that still apply, oldest first.

    A later label replaces earlier ones on the poles that it names, and on no others. The one exception corrects a
    fault's name that was given to the whole event: a fault's name for some poles replaces it entirely.
    """
    current: list[Label] = []
    for new in history:
        kept = []
        for old in current:
            is_corrected = old.sensors is None and is_fault(old.label) and is_fault(new.label)
            left = old.positions(sensor_count) - new.positions(sensor_count)
            if left and not is_corrected:
                kept.append(replace(old, sensors=left))
        current = [*kept, new]
    return current
