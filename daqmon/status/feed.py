"""The points' changes in order, with those that came and went between two looks."""

from collections import Counter
from dataclasses import replace

from daqmon.archive import alarms, database, events, journal
from daqmon.archive.database import Db
from daqmon.archive.journal import What
from daqmon.status.health import Health
from daqmon.status.points import Reading, readings
from daqmon.status.source import Source

_MOST_ENTRIES = 1_000  # at one look, so that a long backlog never holds the archive
_TICKING = ("heartbeat", "blind_s")  # they move with the clock, which is no news


class Feed:
    """For one thread. It starts from how things stand when it is made."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._health = source.health()
        self.present = readings(self._health)

    def poll(self) -> list[Reading]:
        """Each change of value or quality since the last call. `present` then holds the latest of every point."""
        now = self._source.health()
        changes: list[Reading] = []
        if not self._health.archive_trouble and now.journal_id > self._health.journal_id:
            try:
                with self._source.reading() as db:
                    changes += self._replay(db, now.journal_id)
            except database.ERRORS:
                return changes  # the next look says what is wrong with the archive, or replays the rest
            if self._health.journal_id < now.journal_id:
                return changes
        self._health = now
        return changes + self._take(readings(now))

    def _replay(self, db: Db, last_id: int) -> list[Reading]:
        entries = [entry for entry in journal.after(db, self._health.journal_id, _MOST_ENTRIES) if entry.id <= last_id]
        states, health = [], self._health
        for entry in entries:
            health = _after(db, health, entry)
            states.append(readings(health, entry.time_s))
        self._health = health
        return [change for state in states for change in self._take(state)]

    def _take(self, found: dict[str, Reading]) -> list[Reading]:
        changes = []
        for name, reading in found.items():
            before = self.present[name]
            if (reading.value, reading.quality) != (before.value, before.quality):
                self.present[name] = reading
                if name not in _TICKING:
                    changes.append(reading)
        return changes


def _after(db: Db, health: Health, entry: journal.Entry) -> Health:
    """How things stood once this had happened."""
    health = replace(health, journal_id=entry.id)
    if entry.what is What.JUDGED:
        event = events.get(db, entry.subject_id)
        tallies = Counter(health.tallies)
        tallies[event.assessment.verdict] += 1
        return replace(health, last=event, tallies=dict(tallies))
    alarm = alarms.get(db, entry.subject_id)
    if alarm.kind == "breaker":
        counts = health.open_counts.copy()
        counts[alarm.key] = max(counts[alarm.key] + (1 if entry.what is What.RAISED else -1), 0)
        return replace(health, open_counts=counts)
    others = [other for other in health.monitor_alarms if other.key != alarm.key]
    return replace(health, monitor_alarms=[*others, alarm] if entry.what is What.RAISED else others)
