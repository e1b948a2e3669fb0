"""Concerns: the things at a station that need attention, each with its level, its words and what ends it.

`Health.concerns` is their one ordered list, which `status`, the page, the points, the messages and the fleet all read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Any

from daqmon.base.system import shell_word
from daqmon.base.text import counted, utc
from daqmon.condition.rules import BreakerCondition, Cause, Reason
from daqmon.domain.alarm import BREAKER_CAUSES, MARGINAL, NO_MOVEMENT, TREND, Alarm, urgency
from daqmon.domain.capture import Kind
from daqmon.status.status_file import DaemonStatus, ModelState, ModelStatus
from daqmon_models.diagnosis import Grade
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS


@dataclass(frozen=True)
class Delivery:
    """The state of delivery to one recipient. Nothing here holds any part of its URL."""

    destination: str  # its place among the URLs, and its service, such as "2 (E-Mail)"
    waiting: int  # notices not yet delivered
    problem: str | None  # None while all is well
    failing_since_s: float | None


class Level(IntEnum):
    """Nagios's exit codes."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class StationState(Enum):
    """A kind of concern, as the fleet lists it: its level, its subject and its words, from the worst to the best."""

    UNREACHABLE = Level.CRITICAL, "station", "not answering"
    NO_MOVEMENT = Level.CRITICAL, "breaker", "failed to operate"
    FAULT = Level.CRITICAL, "breaker", "fault"
    DEFECTIVE = Level.WARNING, "breaker", "defective, and not yet repaired"
    MONITOR_FAILED = Level.CRITICAL, "monitor", "monitor failed"
    DRIFTING = Level.WARNING, "breaker", "drifting toward a boundary"
    WATCH = Level.WARNING, "breaker", "to be watched"
    BREAKER_WARNING = Level.WARNING, "breaker", "breaker warning"
    NOTIFICATIONS_FAILING = Level.WARNING, "station", "notifications are failing"
    MONITOR_WARNING = Level.WARNING, "monitor", "monitor warning"
    MAINTENANCE = Level.WARNING, "monitor", "in maintenance"
    NO_MODEL = Level.WARNING, "monitor", "a sensor has no model"
    OK = Level.OK, "station", "OK"

    def __init__(self, level: Level, subject: str, words: str) -> None:
        self.level, self.subject, self.words = level, subject, words

    @property
    def key(self) -> str:
        """Its name in metrics and in JSON."""
        return self.name.lower()

    @property
    def rank(self) -> int:
        return list(StationState).index(self)


@dataclass(frozen=True)
class Concern:
    """One thing that needs attention."""

    state: StationState
    title: str  # a few words, for a line that lists several
    words: str  # the cause in full
    step: str  # what to do, in a few words
    advice: str = ""  # sentences, with commands between backticks
    command: str | None = None  # that ends it, if one does
    poles: tuple[str, ...] = ()
    since_s: float | None = None
    event_id: int | None = None
    urgent: bool = False  # of a warning: whether it cannot wait until morning

    @property
    def level(self) -> Level:
        return self.state.level

    @property
    def can_wait(self) -> bool:
        return self.level is not Level.CRITICAL and not self.urgent

    @property
    def urgency(self) -> str:
        return "no warning" if self.level is Level.OK else urgency(self.level is Level.CRITICAL, self.can_wait)

    def __str__(self) -> str:
        where = f"pole {', '.join(self.poles)}: " if any(self.poles) else ""
        what = self.words if self.words.startswith(self.title) else f"{self.title}: {self.words}"
        ending = f"; end it with `{self.command}`" if self.command else ""
        return f"{where}{what} ({self.urgency}){ending}"

    def public(self) -> dict[str, Any]:
        return {
            "state": self.state.key,
            "level": self.level.name,
            "can_wait": self.can_wait,
            "poles": list(filter(None, self.poles)),
            "title": self.title,
            "words": self.words,
            "advice": self.advice,
            "command": self.command,
            "since": None if self.since_s is None else utc(self.since_s),
            "event_id": self.event_id,
        }


def of_alarms(counts: Counter[str], listed: Sequence[Alarm], condition: BreakerCondition) -> Iterator[Concern]:
    """A concern for each different open breaker alarm. `counts` has them all by key, and `listed` the worst few."""
    latest = {(alarm.key, alarm.poles): alarm for alarm in reversed(listed)}
    for key, cause in BREAKER_CAUSES.items():
        alarms = [alarm for alarm in latest.values() if alarm.key == key]
        for alarm in alarms:
            yield _of_alarm(alarm, condition)
        if counts[key] and not alarms:
            words, state = counted(counts[key], "open alarm"), _state_of_alarm(key, cause.critical)
            yield Concern(state, cause.state, words, "Attend to the alarm", cause.advice, "daqmon ack --by NAME")


def _state_of_alarm(key: str, critical: bool) -> StationState:
    if critical:
        return StationState.NO_MOVEMENT if key == NO_MOVEMENT else StationState.FAULT
    return StationState.DRIFTING if key == TREND else StationState.BREAKER_WARNING


def _of_alarm(alarm: Alarm, condition: BreakerCondition) -> Concern:
    cause = BREAKER_CAUSES[alarm.key]
    step, advice = f"Attend to the {'alarm' if alarm.critical else 'warning'}", cause.advice
    has_lasting_cause = any(
        reason.cause.is_trouble and (reason.pole in alarm.poles or not alarm.poles) for reason in condition.reasons
    )
    if (alarm.critical or alarm.key in (MARGINAL, TREND)) and not has_lasting_cause:
        step, advice = "Acknowledge the alarm", "What it found has since ended."
    command = None  # while the archive does not hold it
    if alarm.id is not None:
        command = f"daqmon ack {alarm.event_id or f'--alarm {alarm.id}'} --by NAME"
    state = _state_of_alarm(alarm.key, alarm.critical)
    where = alarm.poles, alarm.raised_s, alarm.event_id
    return Concern(state, cause.state, alarm.message, step, advice, command, *where, urgent=cause.urgent)


_NOT_AT_FAULT = "If the inspection finds nothing wrong, label the event healthy, sensor_problem or test."
_NO_EVENT = "The archive lacks its event, so no label can end it."
_STEPS = {
    Cause.FAILURE: ("Repair the breaker", "Treat it as unable to operate. {ending}"),
    Cause.DEFECT: ("Repair the breaker", "{ending}"),
    Cause.MARGINAL: ("Watch the breaker", "The next {kinds} will show whether the fault lasts."),
    Cause.CHANGE: ("Watch the breaker", "`daqmon trend` gives the outlook. Plan maintenance."),
    Cause.REPAIR: (
        "Confirm the repair",
        "A normal {kinds} ends this. It must be of all poles, and in no close-open, recharge or unwired trip.",
    ),
    Cause.NOT_KNOWN: ("Find out the breaker's condition", "The next {kinds} that is judged will show it."),
}
_STATES = {Grade.DEFECTIVE: StationState.DEFECTIVE, Grade.WATCH: StationState.WATCH}
_LEARN_CLOSINGS = (
    "No closing can be normal until the model has learned closings: close the breaker several times, run"
    " `daqmon baseline build`, and approve the result."
)


def of_condition(reasons: Sequence[Reason], judges_closings: bool) -> Iterator[Concern]:
    """A concern for each reason that a pole is not good. Poles with the very same reason share one."""
    alike: dict[tuple[Cause, str], list[Reason]] = {}
    for reason in reasons:
        alike.setdefault((reason.cause, reason.words), []).append(reason)
    for (cause, words), group in alike.items():
        first, poles = group[0], tuple(reason.pole for reason in group)
        state = _STATES.get(cause.grade, StationState.BREAKER_WARNING)
        step, advice = _STEPS[cause]
        ending = _NOT_AT_FAULT if first.event_id else _NO_EVENT
        advice = advice.format(kinds=" and ".join(first.kinds) or "operation", ending=ending)
        if cause is Cause.REPAIR and Kind.CLOSING in first.kinds and not judges_closings:
            advice += f" {_LEARN_CLOSINGS}"
        is_defect = cause.grade is Grade.DEFECTIVE
        sensors = "".join(f" --sensor {shell_word(pole)}" for pole in poles if pole)
        command = f"daqmon repair{sensors} --note TEXT --by NAME" if is_defect or cause is Cause.CHANGE else None
        title = state.words if is_defect else cause.words
        yield Concern(state, title, words, step, advice, command, poles, first.since_s, first.event_id, is_defect)


def of_dead_daemon(daemon_status: DaemonStatus | None, running: bool) -> Concern:
    title = f"the daemon is not {'responding' if running else 'running'}"
    seen = f", last seen {utc(daemon_status.time_s, 'seconds')}" if daemon_status else ""
    advice = "Nothing is listening to the breaker. Start or restart its service. If it stops again, its log says why."
    return Concern(StationState.MONITOR_FAILED, title, title + seen, "Start the monitor", advice)


def of_monitor(daemon_status: DaemonStatus, alarms: Sequence[Alarm], alive: bool) -> Iterator[Concern]:
    """The daemon's own alarms, or that it is not armed yet. Its death takes the place of any other failure."""
    if not daemon_status.armed:
        title = "the monitor is blind"
    elif daemon_status.model_status.state is ModelState.UNUSABLE:
        title = "the model cannot be used"
    else:
        title = "the monitor has failed"
    for alarm in alarms:
        if not alarm.critical:
            yield Concern(StationState.MONITOR_WARNING, alarm.headline, alarm.message, "Check the monitor")
        elif alive:
            yield of_failure(title, alarm.message)
    if alive and not daemon_status.armed and not any(alarm.critical for alarm in alarms):
        yield of_failure(title, "not armed yet")


def of_failure(title: str, words: str) -> Concern:
    return Concern(StationState.MONITOR_FAILED, title, words, "Restore the monitor")


def of_deliveries(deliveries: Sequence[Delivery]) -> Iterator[Concern]:
    state = StationState.NOTIFICATIONS_FAILING
    for delivery in deliveries:
        if delivery.problem:
            words = f"destination {delivery.destination}: {delivery.problem}"
            yield Concern(state, state.words, words, "Restore the notifications", since_s=delivery.failing_since_s)


def of_model(
    model: ModelStatus, waiting: int | None, objections: Sequence[str], may_operate: bool
) -> Iterator[Concern]:
    """The next step toward a model that judges every sensor, or toward a better one.

    `waiting` is the version that awaits approval, and `objections` are the reasons why that would be refused.
    """
    if model.has_trouble and not (waiting or may_operate):
        return  # its alarm says what to do, and learning would not help
    is_learning = model.state is not ModelState.IN_FORCE or bool(model.learning_sensors)
    command = None
    if waiting and objections:
        step = f"Do not approve model {waiting} as it is"
        advice = f"It would be refused: {', and '.join(objections)}. Read `daqmon model show {waiting}`."
    elif waiting:
        step, advice = f"Approve model {waiting}, which is waiting", f"Read `daqmon model show {waiting}`."
        command = f"daqmon model approve {waiting} --by NAME"
    elif not is_learning and model.outdated:
        step, advice, command = "Retrain the model", "It is from an earlier release.", "daqmon retrain"
    elif not is_learning:
        return
    elif not may_operate:
        step, advice = "Learn the baseline later", "Only a healthy breaker and a working monitor can give one."
    elif model.learned >= ADVISED_HEALTHY_RECORDS:
        step, advice, command = "Build the model", "There are enough openings.", "daqmon baseline build"
    else:
        step = "Operate the breaker"
        advice = f"The baseline has {model.learned} of the {ADVISED_HEALTHY_RECORDS} healthy openings that it needs."
    if not is_learning:
        yield Concern(StationState.OK, "the model can be improved", str(model), step, advice, command)
    elif model.learning_sensors:
        title = f"sensor {', '.join(model.learning_sensors)} is learning a new baseline"
        yield Concern(StationState.NO_MODEL, title, str(model), step, advice, command)
    else:
        yield Concern(StationState.NO_MODEL, "the monitor is still learning", str(model), step, advice, command)
