"""Notice that the archive is not the one that the daemon last wrote to: emptied, replaced or restored.

The condition is then unknown until the next opening, as it is when the host went down under the daemon.
"""

import time
from dataclasses import dataclass, field

from daqmon.archive import alarms, blind_intervals, defects, events, facts
from daqmon.archive.database import Db
from daqmon.archive.defects import Defect
from daqmon.base.system import boot_id
from daqmon.base.text import utc
from daqmon.condition.record import defects_to_remember
from daqmon.domain.alarm import HISTORY, Alarm, breaker_alarm
from daqmon.status.status_file import DaemonStatus

_REPLACED = "lost with a replaced archive"


def record_loss(db: Db) -> int:
    """Record that operations after the archive's last event may be missing, and return that event's id."""
    last_id = events.last_id(db)
    facts.put(db, facts.LOST_AFTER_EVENT_ID, last_id)
    return last_id


@dataclass
class Continuity:
    """What the daemon remembers of the archive. It outlives the process in the status file."""

    remembers: bool = False  # False where no status file of this very folder says how far the archive had come
    last_event_s: float | None = None
    last_event_id: int | None = None
    watched_until_s: float | None = None
    breaker_alarms: list[Alarm] = field(default_factory=list)
    open_defects: list[Defect] = field(default_factory=list)
    # A disk that turned read-only leaves the same trace as a power cut, and what the daemon saw since is gone.
    was_cut_off: bool = False
    _defects_revision: object = None

    @classmethod
    def after(cls, before: DaemonStatus | None, is_original: bool) -> "Continuity":
        """What the last run's status file records. `is_original` is False if that file is a copy."""
        if before is None:
            return cls()
        known = [alarm for alarm in before.alarms if alarm.kind == "breaker" and alarm.id is not None]
        ended_with_host = not before.stopped and before.boot_id not in (None, boot_id())
        return cls(
            is_original and before.knows_archive,
            before.last_event_s,
            before.last_event_id,
            before.watched_until_s,
            known,
            before.open_defects,
            before.was_cut_off or ended_with_host,
        )

    def is_broken(self, db: Db) -> bool:
        """Whether the archive has been emptied, replaced or restored since the daemon last read it."""
        is_backup = facts.get(db, facts.BACKED_UP_S) is not None
        if is_backup or self._lacks_events(db) or defects.lacking(db, self.open_defects):
            return True
        return not self.remembers and blind_intervals.last_time_s(db) is not None

    def record_break(self, db: Db) -> Alarm | str | None:
        """Record the gap, carry the open alarms and defects over, and keep ids from repeating.

        Returns the alarm that it latched, or else any warning for the log.
        """
        defects.adopt(db, self.open_defects)
        self._defects_revision = None
        backed_up_s = facts.get(db, facts.BACKED_UP_S)
        facts.forget(db, facts.BACKED_UP_S)
        known_s = max(
            filter(None, [backed_up_s, events.last_time_s(db), blind_intervals.last_time_s(db)]), default=None
        )
        now_s, lacks_events = time.time(), self._lacks_events(db)
        reuse = f"event ids above {events.highest_id(db)} may have been used before"
        if self.last_event_id and self.last_event_id > events.highest_id(db):
            facts.put(db, facts.HIGHEST_EVENT_ID, self.last_event_id)
        if lacks_events and self.last_event_s:
            since_s = backed_up_s or events.last_time_s(db, self.last_event_s) or self.last_event_s
            blind_intervals.add(db, HISTORY, _REPLACED, since_s, max(self.watched_until_s or 0, self.last_event_s))
            self._carry_alarms(db)
            until = utc(self.last_event_s, "seconds")
            message = f"the archive was replaced, and lacks operations up to {until}; check its model too"
            if self.last_event_id is None:
                message += f"; {reuse}"
        elif self.remembers:
            blind_intervals.add(db, HISTORY, _REPLACED, known_s or now_s, self.watched_until_s or now_s)
            self._carry_alarms(db)
            return None
        elif backed_up_s is None and blind_intervals.DOWN in blind_intervals.open_keys(db):
            # All the time since that stop is blind already.
            return f"the archive was copied while stopped; if the original ran on, {reuse}"
        else:
            blind_intervals.add(db, HISTORY, _REPLACED, known_s or now_s, now_s)
            message = (
                f"this archive is a copy from {utc(known_s or now_s, 'seconds')}: any later operations are missing,"
                f" and {reuse}"
            )
        record_loss(db)
        alarm = breaker_alarm(HISTORY, message, now_s)
        alarms.add(db, alarm)
        return alarm

    def follow(self, db: Db, most_alarms: int) -> None:
        """Remember the archive's latest event, its open alarms and its open defects."""
        if (revision := defects.revision(db)) != self._defects_revision:
            self.open_defects, self._defects_revision = defects_to_remember(db), revision
        self.breaker_alarms = alarms.list_open(db, "breaker", most_alarms)
        self.last_event_s, self.last_event_id = events.last_time_s(db), events.highest_id(db)
        self.remembers = True

    def copy_to(self, daemon_status: DaemonStatus) -> None:
        """Copy what must outlive the process into the daemon's status."""
        daemon_status.knows_archive, daemon_status.watched_until_s = self.remembers, self.watched_until_s
        daemon_status.last_event_s, daemon_status.last_event_id = self.last_event_s, self.last_event_id
        daemon_status.open_defects = self.open_defects
        daemon_status.boot_id, daemon_status.was_cut_off = boot_id(), self.was_cut_off

    def _lacks_events(self, db: Db) -> bool:
        return self.last_event_s is not None and not events.has_time(db, self.last_event_s)

    def _carry_alarms(self, db: Db) -> None:
        for alarm in reversed(alarms.lacking(db, self.breaker_alarms)):
            # Its event's id stays, so that it can be acknowledged by it, unless that id now means another event.
            event_id = None if events.find(db, alarm.event_id) else alarm.event_id
            carried = {"id": None, "event_id": event_id, "message": f"from the earlier archive: {alarm.message}"}
            alarms.add_row(db, alarm.model_copy(update=carried))
