"""The stream of changes of the SCADA points, in order, including those that came and went between two polls."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from daqmon.archive import events, journal
from daqmon.archive.database import Db
from daqmon.archive.journal import EntryKind, JournalEntry
from daqmon.base.errors import NotFoundError
from daqmon.condition.rules import BreakerCondition
from daqmon.domain.alarm import Alarm
from daqmon.domain.event import Event
from daqmon.status.health import Health
from daqmon.status.points import Reading, readings
from daqmon.status.station_reader import READ_ERRORS, StationReader, alarm_of, entry_at
from daqmon_models.diagnosis import Grade

_MOST_ENTRIES = 1_000  # in one poll, so that a long backlog never holds the archive
_CLOCK_POINTS = ("heartbeat", "blind_s")  # they move with the clock, which is no news


@dataclass(frozen=True)
class Checkpoint:
    """What a feed needs to go on after a restart: its position in the journal, and the state at that position."""

    entry: JournalEntry | None
    open_counts: dict[str, int]
    tallies: dict[str, int]
    monitor_alarms: list[Alarm]
    last_event_id: int | None
    last_opening_id: int | None
    grade: Grade


@dataclass(frozen=True)
class _Position:
    """How far the journal has been replayed, and the health at that entry."""

    entry: JournalEntry | None  # None before the first
    health: Health


_Record = tuple[JournalEntry, Event | Alarm | None]  # an entry of the journal, and its subject


class Feed:
    """Turns the archive's journal into changes of points. It is for one thread at a time.

    It starts from `checkpoint`, with the readings that were `present` then, or else from the state at its first poll.
    """

    def __init__(
        self, reader: StationReader, checkpoint: Checkpoint | None = None, present: Iterable[Reading] = ()
    ) -> None:
        self._reader = reader
        self._resume_from = checkpoint
        self._position: _Position | None = None  # None until the archive has been read
        self._replayed_monitor_s = 0.0  # when a monitor alarm was last replayed, by the monotonic clock
        self.present = {reading.point: reading for reading in present}
        self.gaps = 0  # how often the archive was replaced, so that changes may have been missed

    @property
    def checkpoint(self) -> Checkpoint | None:
        if self._position is None:
            return self._resume_from
        entry, health = self._position.entry, self._position.health
        return Checkpoint(
            entry,
            dict(health.open_counts),
            health.tallies,
            health.monitor_alarms,
            health.last.id if health.last else None,
            health.last_opening.id if health.last_opening else None,
            health.condition.grade,
        )

    def poll(self) -> list[Reading]:
        """Each change of value or quality since the last call. `present` then holds the latest of every point."""
        now, changes = self._reader.health(), []
        if now.archive_trouble:
            return self._update(readings(now))
        try:
            start, records, newest = self._reader.query(lambda db: self._read_journal(db, now))
        except READ_ERRORS:
            return self._update(readings(now))  # the position is kept, for a later poll to replay from
        if start is None and self.checkpoint:
            self.gaps += 1
        self._position = start
        for entry, subject in records:
            changes += self._replay(entry, subject, now)
        if records and records[-1][0] != newest:
            # More is to come, and the present values must not go before it. A point that is new has no past.
            self.present = readings(now) | self.present
            return changes
        if (
            self._position
            and now.alive
            and now.daemon_status
            and now.daemon_status.monotonic_s < self._replayed_monitor_s
        ):
            # The status file lags the archive by up to half a second, and would undo what has just been replayed.
            now = replace(now, monitor_alarms=self._position.health.monitor_alarms)
        self._position = _Position(newest, _archived_part(now))
        return changes + self._update(readings(now))

    def _read_journal(self, db: Db, now: Health) -> tuple[_Position | None, list[_Record], JournalEntry | None]:
        """The position to replay from, the records after it, and the newest entry.

        There is no position in an archive that has been replaced or restored, whose ids mean other things.
        """
        start, newest = self._position, entry_at(db, now.journal_id)
        if start is None and self._resume_from:
            start = _resumed(db, self._resume_from, now)
        if start is None or entry_at(db, start.health.journal_id) != start.entry:
            return None, [], newest
        entries = journal.after(db, start.health.journal_id, _MOST_ENTRIES)
        return start, [(entry, _subject(db, entry)) for entry in entries if entry.id <= now.journal_id], newest

    def _replay(self, entry: JournalEntry, subject: Event | Alarm | None, now: Health) -> list[Reading]:
        """The changes of the points that this entry moved. The others may be newer than it, and are left alone."""
        assert self._position is not None
        before = self._position.health
        if not before.alive:
            before = replace(before, alive=now.alive, daemon_status=now.daemon_status)
        after = _after(replace(before, journal_id=entry.id, fault_codes=now.fault_codes), entry, subject)
        self._position = _Position(entry, after)
        if isinstance(subject, Alarm) and subject.kind == "monitor":
            self._replayed_monitor_s = time.monotonic()
        old, new = readings(before), readings(after, entry.time_s)
        return self._update({name: reading for name, reading in new.items() if reading.value != old[name].value})

    def _update(self, found: dict[str, Reading]) -> list[Reading]:
        changes = []
        for name, reading in found.items():
            before = self.present.get(name)
            if before is None or (reading.value, reading.quality) != (before.value, before.quality):
                self.present[name] = reading
                if before is not None and name not in _CLOCK_POINTS:
                    changes.append(reading)
        return changes


def _resumed(db: Db, checkpoint: Checkpoint, now: Health) -> _Position:
    health = replace(
        now,
        journal_id=checkpoint.entry.id if checkpoint.entry else 0,
        open_counts=Counter(checkpoint.open_counts),
        breaker_alarms=[],
        tallies=checkpoint.tallies,
        monitor_alarms=checkpoint.monitor_alarms,
        last=_event(db, checkpoint.last_event_id) if checkpoint.last_event_id else None,
        last_opening=_event(db, checkpoint.last_opening_id) if checkpoint.last_opening_id else None,
        condition=BreakerCondition.of_grade(checkpoint.grade, "as it was before the restart"),
    )
    return _Position(checkpoint.entry, health)


def _archived_part(health: Health) -> Health:
    """The health with unarchived breaker alarms left out of its counts. The journal adds them once they are stored."""
    for alarm in health.breaker_alarms:
        if alarm.id is None:
            health = health.without_alarm(alarm)
    return health


def _subject(db: Db, entry: JournalEntry) -> Event | Alarm | None:
    return _event(db, entry.subject_id) if entry.what is EntryKind.JUDGED else alarm_of(db, entry)


def _event(db: Db, event_id: int) -> Event | None:
    try:
        return events.get(db, event_id)
    except NotFoundError:
        return None


def _after(health: Health, entry: JournalEntry, subject: Event | Alarm | None) -> Health:
    """The health just after this entry of the journal."""
    if subject is None:
        return health
    if isinstance(subject, Event):
        tallies = Counter(health.tallies)
        tallies[subject.assessment.verdict] += 1
        return replace(health.with_operation(subject), tallies=dict(tallies))
    raised = entry.what is EntryKind.RAISED
    if subject.kind == "breaker":
        if raised and subject.begins_defect:
            health = replace(health, condition=BreakerCondition.of_grade(Grade.DEFECTIVE, subject.message))
        return health.with_alarm(subject) if raised else health.without_alarm(subject)
    others = [other for other in health.monitor_alarms if other.key != subject.key]
    return replace(health, monitor_alarms=[*others, subject] if raised else others)
