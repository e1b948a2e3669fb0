"""A station's health: what its status file and its archive say, and the one list of concerns that follows."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from daqmon.archive import (
    alarms,
    blind_intervals,
    database,
    events,
    facts,
    journal,
    labels,
    maintenance,
    model_versions,
    verdicts,
)
from daqmon.archive.database import Db
from daqmon.base.text import DAY_S, counted, utc
from daqmon.condition.approval import changes_to_accept
from daqmon.condition.record import read_record
from daqmon.condition.rules import BreakerCondition, Cause, Record, condition_of
from daqmon.domain.alarm import BREAKER_CAUSES, EXERCISE, Alarm, breaker_alarm
from daqmon.domain.capture import REPLAY_SOURCE, Kind
from daqmon.domain.event import Event
from daqmon.status import concerns, status_file
from daqmon.status.concerns import Concern, Delivery, Level, StationState
from daqmon.status.status_file import STALE_S, UNWRITABLE, DaemonStatus, ModelState, ModelStatus
from daqmon_models.diagnosis import Grade, Verdict
from daqmon_models.history import Experience

BLIND_WINDOW_S = 30 * DAY_S
LOCK_WAIT_S = 2.0
UNNAMED = "breaker"  # what a station is called until its daemon first runs
UNREADABLE = BreakerCondition(Grade.UNKNOWN, "the archive cannot be read")


def _still_since_s(db: Db) -> float | None:
    """When the breaker last moved or, if it has not been seen to, when monitoring began."""
    return facts.get(db, facts.LAST_MOVED_S) or blind_intervals.first_start_s(db)


def overdue_message(db: Db, exercise_days: float, now_s: float) -> str | None:
    """The warning's text; None if the breaker has moved within `exercise_days`, or if that is 0."""
    since_s = _still_since_s(db)
    if not exercise_days or since_s is None or now_s - since_s <= exercise_days * DAY_S:
        return None
    return (
        f"it has not been seen to move since {utc(since_s, 'seconds')}, and is due for exercise"
        f" after {exercise_days:g} days"
    )


def exercise_warning(db: Db, exercise_days: float, now_s: float) -> Alarm | None:
    """The exercise alarm to latch now, if any. While the breaker is idle it comes once in every `exercise_days`."""
    message, last = overdue_message(db, exercise_days, now_s), alarms.latest(db, EXERCISE)
    if message is None or (last and last.closed_s is None):
        return None
    period_s = exercise_days * DAY_S
    due_s = (_still_since_s(db) or now_s) + period_s
    # One from before it was due, or from the future, came from a wrong clock and does not count.
    if last and max(due_s, now_s - period_s) < last.raised_s <= now_s:
        return None
    return breaker_alarm(EXERCISE, message, now_s)


class State(NamedTuple):
    """The level of the breaker or of the monitor, with its cause in words."""

    level: Level
    words: str  # for people only


@dataclass
class Health:
    """A snapshot of a station: its daemon, its latest operations, its condition and its open alarms."""

    running: bool  # whether a daemon holds the lock
    daemon_status: DaemonStatus | None
    alive: bool = False  # and its status file is fresh
    archive_trouble: str | None = None
    journal_id: int = 0  # the last entry that all this takes in
    last: Event | None = None  # the latest operation that has its verdict
    last_opening: Event | None = None
    condition: BreakerCondition = UNREADABLE
    exercise_overdue: str | None = None  # says how long the breaker has not moved, if that is too long
    breaker_alarms: list[Alarm] = field(default_factory=list)  # the latest few
    open_counts: Counter[str] = field(default_factory=Counter)  # of all open breaker alarms, by key
    monitor_alarms: list[Alarm] = field(default_factory=list)
    tallies: dict[str, int] = field(default_factory=dict)
    fault_codes: dict[str, int] = field(default_factory=dict)
    blind_s: float = 0.0  # in the last 30 days
    maintenance_until_s: float | None = None
    waiting_model: int | None = None  # the version that awaits approval
    objections: Sequence[str] = ()  # why its approval would be refused
    experience: Mapping[tuple[str, Kind], Experience] = field(default_factory=dict)  # by pole and kind
    deliveries: Sequence[Delivery] = ()  # known only to `serve`

    @property
    def breaker(self) -> str:
        """The breaker's name. A restored backup has no status file, so its last operation gives the name."""
        if self.daemon_status:
            return self.daemon_status.breaker
        return (self.last.context.breaker if self.last else None) or UNNAMED

    @property
    def simulated(self) -> bool:
        sources = (self.daemon_status, self.last.context if self.last else None)
        return any(source.simulated for source in sources if source)

    @property
    def reported(self) -> Event | None:
        """The operation that other systems are told of: the last opening, unless a closing since was as bad or worse.

        A closing that is normal, or that is unassessed as a matter of course, never replaces it.
        """
        last, opening = self.last, self.last_opening
        if last is None or opening is None or last.direction is Kind.OPENING:
            return last
        closing = last.assessment
        is_abnormal = closing.verdict is not Verdict.NORMAL and not closing.routine
        return last if is_abnormal and closing.severity >= opening.assessment.severity else opening

    def with_operation(self, event: Event) -> "Health":
        """This state after one more operation, for replaying the journal."""
        is_opening = event.kind in (Kind.OPENING, Kind.CLOSE_OPEN)
        return replace(self, last=event, last_opening=event if is_opening else self.last_opening)

    def with_alarm(self, alarm: Alarm) -> "Health":
        """This state with one more open breaker alarm."""
        counts = self.open_counts + Counter([alarm.key])
        return replace(self, open_counts=counts, breaker_alarms=[*self.breaker_alarms, alarm])

    def without_alarm(self, alarm: Alarm) -> "Health":
        others = [other for other in self.breaker_alarms if (other.id, other.key) != (alarm.id, alarm.key)]
        return replace(self, open_counts=self.open_counts - Counter([alarm.key]), breaker_alarms=others)

    @property
    def armed(self) -> bool:
        return self.alive and self.daemon_status is not None and self.daemon_status.armed

    @property
    def known_alarms(self) -> list[Alarm]:
        """The alarms in the status file: the monitor's own, and the latest breaker alarms."""
        return self.daemon_status.alarms if self.daemon_status else []

    @property
    def _model(self) -> ModelStatus:
        return self.daemon_status.model_status if self.daemon_status else ModelStatus()

    @property
    def judging(self) -> bool:
        return self._model.state is ModelState.IN_FORCE

    @property
    def judging_every_sensor(self) -> bool:
        return self.judging and not self._model.learning_sensors

    @property
    def open_faults(self) -> int:
        return sum(self.open_counts[key] for key, cause in BREAKER_CAUSES.items() if cause.critical)

    @cached_property
    def concerns(self) -> list[Concern]:
        """All that needs attention, the most pressing first."""
        of_monitor = list(self._of_monitor())
        found = [*self._of_breaker(), *of_monitor, *concerns.of_deliveries(self.deliveries)]
        if self.daemon_status:
            has_failed = any(concern.state is StationState.MONITOR_FAILED for concern in of_monitor)
            # It may be unsafe to operate a defective breaker, and a baseline would take the defect for healthy.
            may_operate = not has_failed and self.condition.grade is not Grade.DEFECTIVE
            found += concerns.of_model(self._model, self.waiting_model, self.objections, may_operate)
        return sorted(found, key=lambda concern: (-concern.level, concern.state.rank))

    def _of_breaker(self) -> Iterator[Concern]:
        yield from concerns.of_alarms(self.open_counts, self.breaker_alarms, self.condition)
        reasons = self.condition.reasons
        if not (self.last and self.armed and self.judging_every_sensor):
            # Either it has never operated, or a concern of the monitor says why nothing is known.
            reasons = tuple(reason for reason in reasons if reason.cause is not Cause.NOT_KNOWN)
        yield from concerns.of_condition(reasons, self._model.judges_closings)
        if self.exercise_overdue and not self.open_counts[EXERCISE]:
            words, advice = self.exercise_overdue, BREAKER_CAUSES[EXERCISE].advice
            yield Concern(StationState.BREAKER_WARNING, words, words, "Exercise the breaker", advice)

    def _of_monitor(self) -> Iterator[Concern]:
        if not self.alive:
            yield concerns.of_dead_daemon(self.daemon_status, self.running)
        if self.archive_trouble:
            yield concerns.of_failure("the archive cannot be read", self.archive_trouble)
        if self.maintenance_until_s:
            state, words = StationState.MAINTENANCE, f"in maintenance until {utc(self.maintenance_until_s, 'seconds')}"
            yield Concern(state, state.words, words, "Finish the maintenance", command="daqmon maintenance stop")
        if self.daemon_status:
            yield from concerns.of_monitor(self.daemon_status, self.monitor_alarms, self.alive)

    @property
    def states(self) -> list[StationState]:
        """The state of each concern, for the fleet."""
        return [one.state for one in self.concerns if one.level is not Level.OK] or [StationState.OK]

    @property
    def level(self) -> Level:
        return self.states[0].level

    @property
    def outage(self) -> Concern | None:
        """Why the next operation might not be captured and judged at every sensor."""
        states = (StationState.MONITOR_FAILED, StationState.NO_MODEL)
        return next((concern for concern in self.concerns if concern.state in states), None)

    @property
    def breaker_state(self) -> State:
        own = [concern for concern in self.concerns if concern.state.subject == "breaker"]
        if self.open_faults:
            failed = f"; {own[0].title}" if own[0].state is StationState.NO_MOVEMENT else ""
            return State(Level.CRITICAL, counted(self.open_faults, "unacknowledged fault alarm") + failed)
        if self.archive_trouble:
            return State(Level.UNKNOWN, "unknown, since the archive cannot be read")
        if own:
            return State(own[0].level, "; ".join(dict.fromkeys(concern.title for concern in own)))
        return State(Level.OK, "no open alarm" if self.last else "no operation yet")

    @property
    def breaker_level(self) -> Level:
        """The breaker's level for the control room and the page: OK only if the next operation would be judged."""
        level = self.breaker_state.level
        return Level.UNKNOWN if level is Level.OK and self.outage else level

    @property
    def monitor_state(self) -> State:
        for concern in self.concerns:
            if concern.state in (StationState.MAINTENANCE, StationState.NO_MODEL):
                return State(concern.level, f"armed, {concern.words}")
            if concern.state.subject == "monitor":
                return State(concern.level, concern.words)
        return State(Level.OK, "armed")

    @property
    def experience_lines(self) -> list[str]:
        """For each pole and kind of operation, how much has been learned and what can be detected."""
        return [f"{kind}s of {pole}: {learned}" for (pole, kind), learned in self.experience.items()]

    def public(self) -> dict[str, Any]:
        return {
            "level": self.level.name,
            "breaker": self.breaker,
            "simulated": self.simulated,
            "breaker_state": self.breaker_state.words,
            **self.condition.public(),
            "monitor_state": self.monitor_state.words,
            "running": self.alive,
            "armed": self.armed,
            "model": self.daemon_status and str(self.daemon_status.model_status),
            "sensors": [sensor.model_dump() for sensor in self.daemon_status.sensors] if self.daemon_status else [],
            "live": self.daemon_status.live.model_dump() if self.daemon_status and self.armed else None,
            "last_operation": self.last and self.last.public(),
            "last_opening": self.last_opening and self.last_opening.public(),
            "alarms": [
                alarm.model_dump() | {"advice": alarm.advice} for alarm in (*self.breaker_alarms, *self.monitor_alarms)
            ],
            "concerns": [concern.public() for concern in self.concerns],
            "blind_s": self.blind_s,
            "learned": [
                {"sensor": pole, "kind": kind, **learned.model_dump(exclude={"scatter"})}
                for (pole, kind), learned in self.experience.items()
            ],
        }


def check(state_dir: Path, mode: database.Mode = "read", wait_s: float = LOCK_WAIT_S) -> Health:
    """Read a station's health. An archive that cannot be read sets `archive_trouble`, and raises nothing."""
    running, daemon_status = status_file.is_running(state_dir), status_file.read_status(state_dir)
    health = Health(running, daemon_status)
    health.alive = running and daemon_status is not None and 0 <= time.monotonic() - daemon_status.monotonic_s < STALE_S
    health.monitor_alarms = [alarm for alarm in health.known_alarms if alarm.kind == "monitor"]
    try:
        with database.opened(state_dir, mode, wait_s) as db, database.snapshot(db):
            _read_archive(db, health)
    except database.ERRORS as error:
        health.archive_trouble = database.describe_error(error)
    # What the daemon last knew stands in for an archive that cannot be read, and adds what it could not write.
    for alarm in health.known_alarms:
        if alarm.kind == "breaker" and (health.archive_trouble or alarm.id is None):
            health = health.with_alarm(alarm)
    if health.archive_trouble and daemon_status and daemon_status.known_defects:
        health.condition = condition_of(Record(defects=daemon_status.known_defects))
    return health


def _record_trouble(health: Health) -> str | None:
    """Why the daemon may have seen an operation that it could keep nowhere."""
    if any(alarm.key == UNWRITABLE for alarm in health.monitor_alarms):
        return "the state directory cannot be written, so operations may be missing"
    if health.running and health.daemon_status and not health.alive:
        return "the daemon does not report, so operations may be missing"
    return None


def _read_archive(db: database.Db, health: Health) -> None:
    now_s = time.time()
    since_s = now_s - BLIND_WINDOW_S
    health.journal_id = journal.last_id(db)
    health.last = events.last(db, events.CONCLUDED)
    if opening_id := verdicts.last_operation_id(db, Kind.OPENING):
        health.last_opening = events.get(db, opening_id)
    record = read_record(db, health.daemon_status.known_defects if health.daemon_status else [])
    health.condition = condition_of(replace(record, trouble=_record_trouble(health)))
    if health.daemon_status and health.daemon_status.source != REPLAY_SOURCE:
        health.exercise_overdue = overdue_message(db, health.daemon_status.exercise_days, now_s)
    health.waiting_model = model_versions.awaiting_approval(db)
    if health.waiting_model:
        with suppress(*database.BAD_ROWS):
            health.objections = changes_to_accept(db, health.waiting_model)
    with suppress(*database.BAD_ROWS):
        health.experience = facts.experience_of_model(db, model_versions.in_use(db))
    health.tallies = verdicts.tallies(db)
    health.fault_codes = labels.fault_codes(db)
    health.maintenance_until_s = maintenance.until(db, now_s)
    health.blind_s = blind_intervals.total_s(all_blind_intervals(db, health, since_s, now_s), since_s, now_s)
    health.breaker_alarms, health.open_counts = alarms.list_open(db, "breaker"), alarms.open_counts(db)


def all_blind_intervals(
    db: database.Db, health: Health, since_s: float, until_s: float
) -> list[blind_intervals.Interval]:
    """The period's blind intervals, with the one that a daemon which has died cannot yet have recorded."""
    intervals = blind_intervals.between(db, since_s, until_s)
    daemon_status = health.daemon_status
    if daemon_status is None or daemon_status.stopped or health.alive:
        return intervals
    died_s = daemon_status.watched_until_s
    if died_s and died_s < until_s:
        intervals.append(blind_intervals.Interval("the daemon died", died_s, None))
    return intervals
