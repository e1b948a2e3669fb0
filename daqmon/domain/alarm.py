"""Alarms and their causes. Breaker alarms stay until they are acknowledged, and monitor alarms end with their cause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

AlarmKind = Literal["breaker", "monitor"]

EXERCISE_DAYS = 365.0  # the default time without movement after which the status warns

_MOST_MESSAGE_CHARACTERS = 300


@dataclass(frozen=True)
class BreakerCause:
    """What one key of breaker alarm means, and what to do about it."""

    state: str  # what `status` says of the breaker while the alarm is open
    advice: str
    critical: bool = False
    lasts: bool = False  # whether it tells of a state, and so is not raised again while one is open
    urgent: bool = False  # of a warning: whether it cannot wait until morning


BREAKER_CAUSES: dict[str, BreakerCause] = {}  # by key, in the order below


def _declare(key: str, state: str, advice: str, **flags: bool) -> str:
    """Declare a breaker alarm, and return its key."""
    BREAKER_CAUSES[key] = BreakerCause(state, advice, **flags)
    return key


# The most pressing first.
NO_MOVEMENT = _declare(
    "no_movement",
    "a command did not move it",
    "Treat the breaker as unable to operate: confirm its position, tell the protection engineer, and isolate it"
    " through its neighbours. If it did move, check the sensor's mounting.",
    critical=True,
)
POLE_OPEN = _declare(
    "pole open",
    "a pole stayed open alone",
    "Confirm each pole's position, and tell the protection engineer that the pole neither reclosed nor was followed"
    " by the others. If it was a test, label the event `test`.",
    critical=True,
)
FAULT = _declare(
    "fault", "an operation was faulty", "Order an inspection, and label the event with what it finds.", critical=True
)
DEPARTURE = _declare(
    "departure",
    "an operation was unlike the earlier ones",
    "Inspect the breaker before you build a baseline, and label the event with what you find.",
    critical=True,
)
UNCONFIRMED = _declare(
    "unconfirmed",
    "a command stayed on, and it may not have moved",
    "Confirm its position. If it did move, and a relay holds the command, label the event healthy.",
    critical=True,
    lasts=True,
)
DEFECT_IN_MAINTENANCE = _declare(
    "defect in maintenance",
    "maintenance ended with a defect",
    "Record the repair if one was made, or label each deliberate test `test`. Otherwise, order an inspection.",
    critical=True,
)
WARNING_IN_MAINTENANCE = _declare(
    "warning in maintenance",
    "there was a warning in maintenance",
    "Ask the crew whether they caused it. The Alarms page lists each one.",
)
MARGINAL = _declare(
    "marginal", "an operation was marginal", "No crew is needed yet. Read the evidence, and watch the next operations."
)
STALLED = _declare(
    "stalled",
    "it may have stalled in mid-stroke",
    "Confirm that every pole is fully open or fully closed, unless someone was working on the mechanism.",
    urgent=True,
)
HIDDEN_TRIP = _declare(
    "hidden trip",
    "a trip may have failed during a closing command",
    "Look in the relay's record for a trip. If there was one, treat the breaker as unable to operate.",
    urgent=True,
)
UNCOMMANDED = _declare(
    "uncommanded",
    "it opened with no command",
    "Find out who tripped it. If protection did, its coil is not wired to daqmon, or the wire is broken.",
)
RECHARGE = _declare(
    "recharge",
    "it did not recharge as usual",
    "Check that the drive is charged, since it may not close again, and then the motor, its supply and any leak."
    " If all is well, label the event healthy.",
    urgent=True,
    lasts=True,
)
# Only archives of schema 3 have this one.
FAILED_IN_MAINTENANCE = _declare(
    "failed in maintenance",
    "it failed to move during maintenance",
    "Unless the crew blocked it on purpose, find out why it stuck.",
)
HISTORY = _declare(
    "history",
    "operations are missing from the archive",
    "Look in the log and the station's event record for what happened meanwhile.",
)
DROPPED = _declare(
    "commands dropped",
    "some commands were not archived",
    "Check the command wiring, and the station's event record for real trips among them.",
    lasts=True,
)
CHATTER = _declare(
    "chattering command",
    "a command chattered",
    "Check the trip relay's contacts, the terminals and the isolator.",
    lasts=True,
)
REVERSED = _declare(
    "reversed command", "a command came reversed", "Check the command's polarity, and `trigger.edge`.", lasts=True
)
LOW_SUPPLY = _declare(
    "low supply",
    "the control supply was low",
    "Check the station battery, its charger and the coil circuit.",
    lasts=True,
)
POLE_SPREAD = _declare(
    "pole spread", "its poles did not move together", "Time the poles, and check the late one's linkage.", lasts=True
)
TREND = _declare("trend", "a small change has lasted", "Look at `daqmon trend`, and plan maintenance.")
EXERCISE = _declare(
    "exercise",
    "it has not moved for a long time",
    "Open and close it when the system allows, since grease stiffens at rest.",
    lasts=True,
)


class Alarm(BaseModel):
    """One breaker alarm or monitor alarm, open or closed."""

    id: int | None = None  # None until it is archived
    kind: AlarmKind
    key: str
    critical: bool
    message: str
    raised_s: float
    event_id: int | None = None
    closed_s: float | None = None
    closed_by: str | None = None
    note: str = ""  # given with its acknowledgement
    poles: tuple[str, ...] = ()  # by name; empty for the breaker as a whole
    shelved: bool = False  # by maintenance, so that it woke nobody and needs no acknowledgement

    @property
    def begins_defect(self) -> bool:
        return self.kind == "breaker" and self.critical and self.key != DEFECT_IN_MAINTENANCE

    @property
    def subject(self) -> str:
        return f"event {self.event_id}" if self.event_id else self.kind

    @property
    def cause(self) -> BreakerCause | None:
        return BREAKER_CAUSES.get(self.key) if self.kind == "breaker" else None

    @property
    def advice(self) -> str | None:
        """What to do about a breaker alarm. A monitor alarm has none, since its message says what to do."""
        return self.cause.advice if self.cause else None

    @property
    def headline(self) -> str:
        """What has happened, in the words that begin its notification."""
        if self.kind == "monitor":
            return "monitor failed" if self.critical else "monitor warning"
        if self.key == NO_MOVEMENT:
            return "FAILED TO OPERATE"
        return "breaker alarm" if self.critical else "breaker warning"

    @property
    def can_wait(self) -> bool:
        """Whether it can wait until morning."""
        return not (self.critical or (self.cause and self.cause.urgent))

    @property
    def announcement(self) -> str:
        """What has happened, to which poles, and how urgent it is."""
        return f"{on_poles(self.headline, self.poles)} ({urgency(self.critical, self.can_wait)})"


def on_poles(words: str, poles: Sequence[str]) -> str:
    return f"{words} on pole {', '.join(poles)}" if any(poles) else words


def urgency(critical: bool, can_wait: bool) -> str:
    return f"{'critical' if critical else 'warning'}, {'can' if can_wait else 'cannot'} wait until morning"


def breaker_alarm(
    key: str, message: str, raised_s: float, event_id: int | None = None, poles: Iterable[str] = ()
) -> Alarm:
    """Build a breaker alarm, which is critical if its key is."""
    return Alarm(
        kind="breaker",
        key=key,
        critical=BREAKER_CAUSES[key].critical,
        message=message[:_MOST_MESSAGE_CHARACTERS],
        raised_s=raised_s,
        event_id=event_id,
        poles=tuple(poles),
    )
