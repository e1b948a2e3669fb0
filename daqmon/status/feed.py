"""Follow the archive's journal, and turn it into changes of the SCADA points, with those that came and went unseen."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from daqmon.archive import alarms, database, events, journal
from daqmon.archive.database import Db
from daqmon.archive.journal import EntryKind, JournalEntry
from daqmon.condition.rules import BreakerCondition
from daqmon.domain.alarm import Alarm
from daqmon.domain.event import Event
from daqmon.status.archive_reader import READ_ERRORS, ArchiveReader
from daqmon.status.health import Health
from daqmon.status.points import Reading, readings
from daqmon_models.diagnosis import Grade

_MOST_ENTRIES = 1_000  # in one read, so that a long backlog never holds the archive
_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Backlog:
    """What the journal has gained since a follower last read it. SCADA and each outbox keep a position of their own."""

    records: list[tuple[JournalEntry, Event | Alarm | None]]  # each entry, with its subject
    position: JournalEntry | None  # to go on from; None before the first entry
    is_continuous: bool  # False at a first start, and in a replaced or restored archive, whose ids mean other things
    is_complete: bool  # whether it reaches the health that it was read for


def read_backlog(db: Db, health: Health, position: JournalEntry | None, has_begun: bool) -> Backlog:
    """The journal from just after `position`, as far as `health` has taken it in."""
    position_id = position.id if position else 0
    if not has_begun or _entry_at(db, position_id) != position:
        return Backlog([], _entry_at(db, health.journal_id), is_continuous=False, is_complete=True)
    records = []
    for entry in journal.after(db, position_id, _MOST_ENTRIES):
        if entry.id <= health.journal_id:
            records.append((entry, _subject(db, entry)))
            position, position_id = entry, entry.id
    return Backlog(records, position, is_continuous=True, is_complete=position_id >= health.journal_id)


def _entry_at(db: Db, entry_id: int) -> JournalEntry | None:
    found = journal.after(db, entry_id - 1, 1)
    return found[0] if found and found[0].id == entry_id else None


def _subject(db: Db, entry: JournalEntry) -> Event | Alarm | None:
    if entry.what is EntryKind.JUDGED:
        return if_readable(events.get, db, entry.subject_id)
    return if_readable(alarms.get, db, entry.subject_id)


def if_readable(get: Callable[[Db, int], _Row], db: Db, row_id: int | None) -> _Row | None:
    """An event or an alarm, or None if its row is damaged or gone, which must not hide those after it."""
    try:
        return get(db, row_id) if row_id else None
    except database.BAD_ROWS:
        return None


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

    @classmethod
    def of(cls, entry: JournalEntry | None, health: Health) -> "Checkpoint":
        last_id = health.last.id if health.last else None
        opening_id = health.last_opening.id if health.last_opening else None
        counts, grade = dict(health.open_counts), health.condition.grade
        return cls(entry, counts, health.tallies, health.monitor_alarms, last_id, opening_id, grade)

    def health(self, db: Db, now: Health) -> Health:
        """The health at this checkpoint. What the journal does not record is as it is now."""
        return replace(
            now,
            open_counts=Counter(self.open_counts),
            breaker_alarms=[],
            tallies=self.tallies,
            monitor_alarms=self.monitor_alarms,
            last=if_readable(events.get, db, self.last_event_id),
            last_opening=if_readable(events.get, db, self.last_opening_id),
            condition=BreakerCondition.of_grade(self.grade, "as it was before the restart"),
        )


class Feed:
    """Turns the archive's journal into changes of points. It is for one thread at a time.

    It starts from `checkpoint`, with the readings that were `present` then, or else from the state at its first poll.
    """

    def __init__(
        self, reader: ArchiveReader, checkpoint: Checkpoint | None = None, present: Iterable[Reading] = ()
    ) -> None:
        self.checkpoint = checkpoint
        self.present = {reading.point: reading for reading in present}
        self.gaps = 0  # how often the archive was replaced, so that changes may have been missed
        self._reader = reader
        self._health: Health | None = None  # at the checkpoint; None until the archive has been read
        self._replayed_monitor_s = 0.0  # when a monitor alarm was last replayed, by the monotonic clock

    def poll(self) -> list[Reading]:
        """Each change of value or quality since the last call. `present` then holds the latest of every point."""
        now = self._reader.health()
        if now.archive_trouble:
            return self._update(readings(now))
        try:
            health, backlog = self._reader.query(lambda db: self._read(db, now))
        except READ_ERRORS:
            return self._update(readings(now))  # the checkpoint is kept, for a later poll to replay from
        if self.checkpoint and not backlog.is_continuous:
            self.gaps += 1
        changes = []
        for entry, subject in backlog.records:
            before, health = health, _after(health, entry, subject)
            changes += self._update(_moved(before, health, entry.time_s))
            if isinstance(subject, Alarm) and subject.kind == "monitor":
                self._replayed_monitor_s = time.monotonic()
        if backlog.is_complete:
            if now.alive and now.daemon_status and now.daemon_status.monotonic_s < self._replayed_monitor_s:
                # The status file lags the archive by up to half a second, and would undo what has just been replayed.
                now = replace(now, monitor_alarms=health.monitor_alarms)
            changes += self._update(readings(now))
            health = _archived_part(now)
        else:
            # More is to come, and the present values must not go before it. A point that is new has no past.
            self.present = readings(now) | self.present
        self._health, self.checkpoint = health, Checkpoint.of(backlog.position, health)
        return changes

    def _read(self, db: Db, now: Health) -> tuple[Health, Backlog]:
        """The health to replay from, and what has come since."""
        if self.checkpoint is None:
            return now, read_backlog(db, now, None, has_begun=False)
        start = replace(self._health or self.checkpoint.health(db, now), fault_codes=now.fault_codes)
        if not start.alive:
            start = replace(start, alive=now.alive, daemon_status=now.daemon_status)
        return start, read_backlog(db, now, self.checkpoint.entry, has_begun=True)

    def _update(self, found: dict[str, Reading]) -> list[Reading]:
        changes = []
        for name, reading in found.items():
            before = self.present.get(name)
            if before is None or (reading.value, reading.quality) != (before.value, before.quality):
                self.present[name] = reading
                if before is not None and name != "heartbeat":  # which moves with the clock, and is no news
                    changes.append(reading)
        return changes


def _moved(before: Health, after: Health, time_s: float) -> dict[str, Reading]:
    """The readings of the points that one entry moved. The others may be newer than it, and are left alone."""
    old = readings(before)
    return {name: new for name, new in readings(after, time_s).items() if new.value != old[name].value}


def _archived_part(health: Health) -> Health:
    """The health with unarchived breaker alarms left out of its counts. The journal adds them once they are stored."""
    for alarm in health.breaker_alarms:
        if alarm.id is None:
            health = health.without_alarm(alarm)
    return health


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
