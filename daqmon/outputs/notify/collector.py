"""Find the notices for an outbox: from the archive, from the status file, and from a daemon that has stopped."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from daqmon.archive import alarms, database, events, journal
from daqmon.archive.database import Db
from daqmon.archive.journal import EntryKind, JournalEntry
from daqmon.base.errors import NotFoundError
from daqmon.domain.alarm import NO_MOVEMENT, Alarm
from daqmon.domain.capture import REPLAY_SOURCE
from daqmon.domain.event import Event
from daqmon.outputs.notify.messages import Notice, NoticeCategory, fingerprint
from daqmon.outputs.notify.outbox import Outbox
from daqmon.status.concerns import StationState
from daqmon.status.health import Health
from daqmon.status.station_reader import READ_ERRORS, StationReader, alarm_of, entry_at

_MOST_ENTRIES = 500  # in one read, so that a long backlog never holds the archive
REMEMBERED_S = 30 * 86_400  # a closed alarm stays in the outbox's record for at least this long, and at most twice it

# The failures that the daemon cannot report itself, and how long each must last. A restart takes a few seconds, and
# systemd allows three minutes for arming.
_DEAD, _CANNOT_READ, _UNARMED = "daemon", "reading the archive", "arming"
GRACE_S = {_DEAD: 10.0, _CANNOT_READ: 10.0, _UNARMED: 180.0}


@dataclass(frozen=True)
class _FirstSeen:
    """When a failure was first seen."""

    time_s: float
    monotonic_s: float


@dataclass(frozen=True)
class _ArchiveRead:
    notices: list[Notice]
    last_entry: JournalEntry | None
    is_complete: bool  # whether it reached the end of the journal
    open_failures: list[Alarm]


class Collector:
    """Fills one outbox with the notices that it has not yet had."""

    def __init__(self, reader: StationReader, outbox: Outbox) -> None:
        self._reader, self._outbox = reader, outbox
        self._first_seen: dict[str, _FirstSeen] = {}

    def collect(self, health: Health) -> None:
        """Add every new notice to the outbox."""
        if not health.archive_trouble:
            try:
                self._collect_from_archive(health)
            except READ_ERRORS as error:
                health = replace(health, archive_trouble=database.describe_error(error))
        self._outbox.add([*_from_status_file(health), *self._unreported_failures(health)], self._outbox.last_entry)

    def _collect_from_archive(self, health: Health) -> None:
        read = self._reader.query(lambda db: self._read_archive(db, health))
        self._outbox.add(read.notices, read.last_entry)
        if read.last_entry and read.last_entry.id == health.journal_id:  # or `health` is older than the notices
            self._outbox.add(self._change_of_condition(health), read.last_entry)
        if not (read.is_complete and health.alive):
            return
        self._outbox.add(list(self._unarchived_recoveries(health, read.open_failures)), read.last_entry)
        before_s = time.time() - REMEMBERED_S
        if self._outbox.began_s < before_s - REMEMBERED_S:
            recent = self._reader.query(lambda db: alarms.between(db, before_s, math.inf))
            self._outbox.prune(before_s, [*recent, *(health.daemon_status.alarms if health.daemon_status else [])])

    def _read_archive(self, db: Db, health: Health) -> _ArchiveRead:
        with database.snapshot(db):
            last_entry, newest = self._outbox.last_entry, entry_at(db, journal.last_id(db))
            if last_entry and entry_at(db, last_entry.id) == last_entry:
                entries = journal.after(db, last_entry.id, _MOST_ENTRIES)
                found, last_entry = list(_alarms_of(db, entries)), entries[-1] if entries else last_entry
            else:
                # A first start, another archive, or one from before there was a journal.
                found, last_entry = alarms.between(db, self._outbox.began_s, math.inf), newest
            notices = []
            for alarm in filter(_is_notified, found):
                if not self._outbox.has_seen(alarm):
                    notices.append(_notice(alarm, health, _event_of(db, alarm)))
                if alarm.kind == "monitor" and alarm.closed_s is not None:
                    notices.append(_recovery(alarm, health))
            return _ArchiveRead(notices, last_entry, last_entry == newest, alarms.list_open(db, "monitor", -1))

    def _change_of_condition(self, health: Health) -> list[Notice]:
        """A notice of a defect that no alarm has told of, or of a defect's end. Both wait until maintenance ends."""
        defects = [concern for concern in health.concerns if concern.state is StationState.DEFECTIVE]
        if bool(defects) == self._outbox.told_defective or health.maintenance_until_s:
            return []
        poles = tuple(dict.fromkeys(pole for concern in defects for pole in concern.poles))
        message = str(health.condition)
        alarm = Alarm(
            kind="breaker", key="condition", critical=False, message=message, raised_s=time.time(), poles=poles
        )
        category = NoticeCategory.DEFECTIVE if defects else NoticeCategory.DEFECT_CLEARED
        advice = " ".join(f"{concern.advice} After a repair, run `{concern.command}`." for concern in defects[:1])
        return [_notice(alarm, health).model_copy(update={"category": category, "advice": advice})]

    def _unarchived_recoveries(self, health: Health, open_in_archive: list[Alarm]) -> Iterator[Notice]:
        """The recoveries that no journal will give, since the failure was never archived or the archive is new."""
        lasting = set(map(fingerprint, [*health.monitor_alarms, *open_in_archive]))
        for alarm in self._outbox.failures:
            if alarm.key not in GRACE_S and fingerprint(alarm) not in lasting:
                yield _recovery(alarm, health)

    def _unreported_failures(self, health: Health) -> Iterator[Notice]:
        """The notices of failures that the daemon cannot report itself, and of their recoveries."""
        told = {alarm.key: alarm for alarm in self._outbox.failures}
        for key, problem in _unreportable_problems(health, _DEAD in told).items():
            if problem is None:
                self._first_seen.pop(key, None)
                if key in told and _is_over(key, health):
                    yield _recovery(told[key], health)
            elif key not in told:
                first_seen = self._first_seen.setdefault(key, _FirstSeen(time.time(), time.monotonic()))
                if time.monotonic() - first_seen.monotonic_s >= GRACE_S[key]:
                    alarm = Alarm(kind="monitor", key=key, critical=True, message=problem, raised_s=first_seen.time_s)
                    yield _notice(alarm, health)


def _from_status_file(health: Health) -> Iterator[Notice]:
    """The alarms that the daemon could not archive, and its latest ones while the archive cannot be read."""
    for alarm in filter(_is_notified, health.daemon_status.alarms if health.daemon_status else []):
        if alarm.kind == "breaker":
            if alarm.id is None or health.archive_trouble:
                yield _notice(alarm, health)
        elif health.alive:
            yield _notice(alarm, health)


def _unreportable_problems(health: Health, known_dead: bool) -> dict[str, str | None]:
    """The message of each failure that the daemon cannot report, or None if it is absent or another explains it."""
    reported = [alarm for alarm in health.monitor_alarms if alarm.critical]
    unreadable = health.alive and not any(alarm.key == "archive" for alarm in reported)
    # A daemon that keeps dying before it is armed may never be dead for long.
    unarmed = not health.armed and not reported and not known_dead
    return {
        _DEAD: None if health.alive else "; ".join(filter(None, (health.monitor_state.words, health.archive_trouble))),
        _CANNOT_READ: health.archive_trouble if unreadable else None,
        _UNARMED: "the daemon keeps starting, or is starting slowly, and is not armed" if unarmed else None,
    }


def _is_over(key: str, health: Health) -> bool:
    """Whether a failure has ended, rather than being hidden by another."""
    return {_DEAD: health.alive, _CANNOT_READ: not health.archive_trouble, _UNARMED: health.armed}[key]


def _alarms_of(db: Db, entries: list[JournalEntry]) -> Iterator[Alarm]:
    return filter(None, (alarm_of(db, entry) for entry in entries if entry.what is not EntryKind.JUDGED))


def _event_of(db: Db, alarm: Alarm) -> Event | None:
    with suppress(NotFoundError):
        return events.get(db, alarm.event_id) if alarm.event_id else None
    return None


def _is_notified(alarm: Alarm) -> bool:
    return not alarm.shelved and (alarm.kind == "breaker" or alarm.critical)


def _category(alarm: Alarm) -> NoticeCategory:
    if alarm.kind == "monitor":
        return NoticeCategory.MONITOR_FAILED
    if alarm.key == NO_MOVEMENT:
        return NoticeCategory.NO_MOVEMENT
    return NoticeCategory.FAULT if alarm.critical else NoticeCategory.WARNING


def _notice(alarm: Alarm, health: Health, event: Event | None = None) -> Notice:
    archived_name = event.context.breaker if event and not health.daemon_status else None
    return Notice(
        category=_category(alarm),
        alarm=alarm,
        breaker=archived_name or health.breaker,
        simulated=event.context.simulated if event else health.simulated,
        replayed=health.daemon_status is not None and health.daemon_status.source == REPLAY_SOURCE,
        operation=event.kind.replace("_", "-") if event else None,
        advice=_advice(event, alarm.poles) if event and alarm.critical else None,
    )


def _advice(event: Event, poles: tuple[str, ...]) -> str:
    """The verdicts' advice for an alarm's poles."""
    return " ".join(dict.fromkeys(filter(None, (event.diagnosis_of(pole).advice for pole in poles or event.poles))))


def _recovery(alarm: Alarm, health: Health) -> Notice:
    closed = alarm.model_copy(update={"closed_s": alarm.closed_s or time.time()})
    return _notice(closed, health).model_copy(update={"category": NoticeCategory.MONITOR_RECOVERED})
