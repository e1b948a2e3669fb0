"""The points' changes in order, with those that came and went between two looks."""

import time
from collections import Counter
from dataclasses import dataclass, replace

from daqmon.archive import events, journal
from daqmon.archive.database import Db
from daqmon.archive.journal import Entry, What
from daqmon.base.errors import NotFoundError
from daqmon.domain.alarm import Alarm
from daqmon.domain.event import Event
from daqmon.status.following import UNREADABLE, alarm_of, entry_at, look
from daqmon.status.health import Health
from daqmon.status.points import Reading, readings
from daqmon.status.source import Source

_MOST_ENTRIES = 1_000  # at one look, so that a long backlog never holds the archive
_TICKING = ("heartbeat", "blind_s")  # they move with the clock, which is no news


@dataclass(frozen=True)
class _Place:
    """How far the journal has been replayed, and how things stood there."""

    entry: Entry | None  # None before the first
    health: Health


class Feed:
    """For one thread at a time. It starts from how things stand when it is made."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._place: _Place | None = None  # None until the archive has been read
        self._replayed_monitor_s = 0.0  # when a monitor alarm was last replayed, by the monotonic clock
        self.present: dict[str, Reading] = {}
        self.poll()

    def poll(self) -> list[Reading]:
        """Each change of value or quality since the last call. `present` then holds the latest of every point."""
        now, changes = look(self._source), []
        if now.archive_trouble:
            return self._take(readings(now))
        try:
            with self._source.reading() as db:
                last = entry_at(db, now.journal_id)
                happenings = self._read_on(db, now.journal_id)
        except UNREADABLE:
            return self._take(readings(now))  # the place is kept, for a later look to replay from
        for entry, subject in happenings:
            changes += self._replay(entry, subject, now)
        if happenings and happenings[-1][0] != last:
            return changes
        if self._place and now.alive and now.pulse and now.pulse.monotonic_s < self._replayed_monitor_s:
            # The pulse lags the archive by up to half a second, and would undo what has just been replayed.
            now = replace(now, monitor_alarms=self._place.health.monitor_alarms)
        self._place = _Place(last, _archived_part(now))
        return changes + self._take(readings(now))

    def _read_on(self, db: Db, last_id: int) -> list[tuple[Entry, Event | Alarm | None]]:
        """Nothing from an archive that has been replaced or restored: its ids mean other things."""
        if self._place is None:
            return []
        place_id = self._place.health.journal_id
        if entry_at(db, place_id) != self._place.entry:
            self._place = None
            return []
        entries = journal.after(db, place_id, _MOST_ENTRIES)
        return [(entry, _subject(db, entry)) for entry in entries if entry.id <= last_id]

    def _replay(self, entry: Entry, subject: Event | Alarm | None, now: Health) -> list[Reading]:
        """Only the points that this entry moved, since the others may be newer than it."""
        assert self._place is not None
        before = self._place.health
        if not before.alive:
            before = replace(before, alive=now.alive, pulse=now.pulse)
        after = _after(replace(before, journal_id=entry.id, fault_codes=now.fault_codes), entry, subject)
        self._place = _Place(entry, after)
        if isinstance(subject, Alarm) and subject.kind == "monitor":
            self._replayed_monitor_s = time.monotonic()
        old, new = readings(before), readings(after, entry.time_s)
        return self._take({name: reading for name, reading in new.items() if reading.value != old[name].value})

    def _take(self, found: dict[str, Reading]) -> list[Reading]:
        changes = []
        for name, reading in found.items():
            before = self.present.get(name)
            if before is None or (reading.value, reading.quality) != (before.value, before.quality):
                self.present[name] = reading
                if name not in _TICKING:
                    changes.append(reading)
        return changes


def _archived_part(health: Health) -> Health:
    """Without the breaker alarms that the daemon still holds, which the journal will raise in its turn."""
    held = Counter(alarm.key for alarm in health.breaker_alarms if alarm.id is None)
    return replace(health, open_counts=health.open_counts - held)


def _subject(db: Db, entry: Entry) -> Event | Alarm | None:
    if entry.what is not What.JUDGED:
        return alarm_of(db, entry)
    try:
        return events.get(db, entry.subject_id)
    except NotFoundError:
        return None


def _after(health: Health, entry: Entry, subject: Event | Alarm | None) -> Health:
    """How things stood once this had happened."""
    if subject is None:
        return health
    if isinstance(subject, Event):
        tallies = Counter(health.tallies)
        tallies[subject.assessment.verdict] += 1
        return replace(health, last=subject, tallies=dict(tallies))
    raised = entry.what is What.RAISED
    if subject.kind == "breaker":
        one = Counter([subject.key])
        return replace(health, open_counts=health.open_counts + one if raised else health.open_counts - one)
    others = [other for other in health.monitor_alarms if other.key != subject.key]
    return replace(health, monitor_alarms=[*others, subject] if raised else others)
