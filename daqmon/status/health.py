"""The state of the breaker and of the monitor, from the daemon's status file and the archive."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from daqmon.archive import (
    alarms,
    blind_intervals,
    database,
    events,
    journal,
    labels,
    maintenance,
    pole_verdicts,
    verdicts,
)
from daqmon.base.text import counted, utc
from daqmon.condition.record import read_record
from daqmon.condition.rules import BreakerCondition, Record, condition_of
from daqmon.domain.alarm import BREAKER_CAUSES, NO_MOVEMENT, TREND, Alarm
from daqmon.domain.capture import REPLAY_SOURCE, Kind
from daqmon.domain.event import Event
from daqmon.status.exercise import overdue_message
from daqmon.status.status_file import STALE_S, UNWRITABLE, DaemonStatus, ModelState, is_running, read_status
from daqmon_models.diagnosis import Grade, Verdict

BLIND_WINDOW_S = 30 * 86_400
_LOCK_WAIT_S = 2.0
_RECENT = 4  # operations, among which are the last opening and the last closing
UNREADABLE = BreakerCondition(Grade.UNKNOWN, "the archive cannot be read")


class Level(IntEnum):
    """Nagios's exit codes."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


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
    unassessed: Event | None = None  # the latest opening or closing, if it should have been judged and was not
    breaker_alarms: list[Alarm] = field(default_factory=list)  # the latest few
    open_counts: Counter[str] = field(default_factory=Counter)  # of all open breaker alarms, by key
    monitor_alarms: list[Alarm] = field(default_factory=list)
    tallies: dict[str, int] = field(default_factory=dict)
    fault_codes: dict[str, int] = field(default_factory=dict)
    blind_s: float = 0.0  # in the last 30 days
    maintenance_until_s: float | None = None

    @property
    def breaker(self) -> str:
        return self.daemon_status.breaker if self.daemon_status else "breaker"

    @property
    def simulated(self) -> bool:
        return bool(self.daemon_status and self.daemon_status.simulated) or bool(
            self.last and self.last.context.simulated
        )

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

    @property
    def armed(self) -> bool:
        return self.alive and self.daemon_status is not None and self.daemon_status.armed

    @property
    def judging(self) -> bool:
        return self.daemon_status is not None and self.daemon_status.model_status.state is ModelState.IN_FORCE

    @property
    def learning_sensors(self) -> tuple[str, ...]:
        """The sensors that are learning a new baseline, while the others are judged."""
        return self.daemon_status.model_status.learning_sensors if self.daemon_status else ()

    @property
    def judging_every_sensor(self) -> bool:
        return self.judging and not self.learning_sensors

    @property
    def open_faults(self) -> int:
        return sum(self.open_counts[key] for key, cause in BREAKER_CAUSES.items() if cause.critical)

    @property
    def open_no_movement(self) -> int:
        return self.open_counts[NO_MOVEMENT]

    @property
    def open_warnings(self) -> int:
        return self.open_counts.total() - self.open_faults

    @property
    def trend_warning(self) -> bool:
        return self.open_counts[TREND] > 0

    @property
    def monitor_failure(self) -> str | None:
        """Why the monitor cannot be relied on now; None if it can."""
        if not self.alive:
            seen = f", last seen {utc(self.daemon_status.time_s, 'seconds')}" if self.daemon_status else ""
            return f"the daemon is {'not responding' if self.running else 'not running'}{seen}"
        for alarm in self.monitor_alarms:
            if alarm.critical:
                return alarm.message
        if self.archive_trouble:
            return self.archive_trouble
        return None if self.armed else "not armed yet"

    @property
    def breaker_state(self) -> State:
        if self.open_faults:
            failed = f"; {BREAKER_CAUSES[NO_MOVEMENT].state}" if self.open_no_movement else ""
            return State(Level.CRITICAL, counted(self.open_faults, "unacknowledged fault alarm") + failed)
        if self.archive_trouble:
            return State(Level.UNKNOWN, "unknown, since the archive cannot be read")
        warnings = [cause.state for key, cause in BREAKER_CAUSES.items() if self.open_counts[key]]
        if self.condition.grade is Grade.DEFECTIVE:
            warnings.insert(0, "defective, and not yet repaired")
        elif self.condition.grade is Grade.WATCH and not warnings:
            warnings.append(f"to be watched: {self.condition.reason}")
        if warnings or self.exercise_overdue:
            return State(Level.WARNING, "; ".join(warnings) or str(self.exercise_overdue))
        if self.last is None:
            return State(Level.OK, "no operation yet")
        if self.unassessed:
            which = "operation" if self.unassessed.id == self.last.id else self.unassessed.kind.replace("_", "-")
            return State(Level.WARNING, f"the last {which} was not assessed")
        return State(Level.OK, "no open alarm")

    @property
    def monitor_state(self) -> State:
        if failure := self.monitor_failure:
            return State(Level.CRITICAL, failure)
        if self.monitor_alarms:
            return State(Level.WARNING, self.monitor_alarms[0].message)
        if self.maintenance_until_s:
            return State(Level.WARNING, f"armed, in maintenance until {utc(self.maintenance_until_s, 'seconds')}")
        if self.daemon_status and not self.judging_every_sensor:
            return State(Level.WARNING, f"armed, {self.daemon_status.model_status}")
        return State(Level.OK, "armed")

    @property
    def level(self) -> Level:
        levels = (self.breaker_state.level, self.monitor_state.level)
        return Level.CRITICAL if Level.CRITICAL in levels else max(levels)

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
            "blind_s": self.blind_s,
        }


def check(state_dir: Path, mode: database.Mode = "read") -> Health:
    """Read a station's health. An archive that cannot be read sets `archive_trouble`, and raises nothing."""
    running, daemon_status = is_running(state_dir), read_status(state_dir)
    health = Health(running, daemon_status)
    known = daemon_status.alarms if daemon_status else []
    health.alive = running and daemon_status is not None and 0 <= time.monotonic() - daemon_status.monotonic_s < STALE_S
    health.monitor_alarms = [alarm for alarm in known if alarm.kind == "monitor"]
    try:
        with database.opened(state_dir, mode, _LOCK_WAIT_S) as db, database.snapshot(db):
            _read_archive(db, health)
    except database.ERRORS as error:
        health.archive_trouble = database.describe_error(error)
    # What the daemon last knew stands in for an archive that cannot be read, and adds what it could not write.
    for alarm in known:
        if alarm.kind == "breaker" and (health.archive_trouble or alarm.id is None):
            health.breaker_alarms.append(alarm)
            health.open_counts[alarm.key] += 1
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
    recent = events.latest(db, _RECENT, events.CONCLUDED)
    health.last = recent[0] if recent else None
    last_of_each_kind = {event.direction: event for event in reversed(recent)}
    for event in last_of_each_kind.values():
        if event.assessment.verdict is Verdict.UNASSESSED and not event.assessment.routine:
            health.unassessed = event
    if opening_id := pole_verdicts.last_operation_id(db, Kind.OPENING):
        health.last_opening = events.get(db, opening_id)
    record = read_record(db, health.daemon_status.known_defects if health.daemon_status else [])
    health.condition = condition_of(replace(record, trouble=_record_trouble(health)))
    if health.daemon_status and health.daemon_status.source != REPLAY_SOURCE:
        health.exercise_overdue = overdue_message(db, health.daemon_status.exercise_days, now_s)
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
    if (
        daemon_status
        and not health.alive
        and not daemon_status.stopped
        and daemon_status.watched_until_s
        and daemon_status.watched_until_s < until_s
    ):
        intervals.append(blind_intervals.Interval("the daemon died", daemon_status.watched_until_s, None))
    return intervals
