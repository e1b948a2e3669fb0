"""Find the notices for an outbox: from the archive, from the status file, and from what raises no alarm."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from daqmon.archive import alarms, database, events, journal
from daqmon.archive.database import Db
from daqmon.base.text import DAY_S
from daqmon.domain.alarm import NO_MOVEMENT, Alarm
from daqmon.domain.assessment import alarms_of
from daqmon.domain.capture import REPLAY_SOURCE
from daqmon.domain.event import Event
from daqmon.outputs.notify.messages import Notice, NoticeCategory, fingerprint
from daqmon.outputs.notify.outbox import Outbox
from daqmon.status.archive_reader import READ_ERRORS, ArchiveReader
from daqmon.status.concerns import StationState
from daqmon.status.feed import Backlog, if_readable, read_backlog
from daqmon.status.health import Health
from daqmon_models.diagnosis import Verdict

REMEMBERED_S = 30 * DAY_S  # a closed alarm stays in the outbox's record for at least this long, and at most twice it

# The failures that the daemon cannot report itself, and how long each must last. A restart takes a few seconds, and
# systemd allows three minutes for arming.
_DEAD, _CANNOT_READ, _UNARMED = "daemon", "reading the archive", "arming"
GRACE_S = {_DEAD: 10.0, _CANNOT_READ: 10.0, _UNARMED: 180.0}
LASTING_WARNING_S = 3_600.0  # a monitor warning is sent once it has lasted so long, since many end by themselves


class Collector:
    """Fills one outbox with the notices that it has not yet had."""

    def __init__(self, reader: ArchiveReader, outbox: Outbox) -> None:
        self._reader, self._outbox, self._stored = reader, outbox, outbox.stored
        self._first_seen_s: dict[str, tuple[float, float]] = {}  # of each failure, by the wall and monotonic clocks

    def collect(self, health: Health) -> None:
        """Add every new notice to the outbox."""
        if not health.archive_trouble:
            try:
                self._collect_from_archive(health)
            except READ_ERRORS as error:
                health = replace(health, archive_trouble=database.describe_error(error))
        self._outbox.add([*_from_status_file(health), *self._unreported_failures(health)], self._stored.place)

    def _collect_from_archive(self, health: Health) -> None:
        backlog, notices, open_failures = self._reader.query(lambda db: self._read(db, health))
        self._outbox.add(notices, backlog.position)
        if not backlog.is_complete:
            return  # `health` and the notices are of different times, and cannot be compared
        unassessed = list(_unassessed_operations(health))
        self._outbox.add([*self._change_of_condition(health), *unassessed], backlog.position)
        if not health.alive:
            return
        self._outbox.add(list(self._unarchived_recoveries(health, open_failures)), backlog.position)
        before_s = time.time() - REMEMBERED_S
        if self._stored.began_s < before_s - REMEMBERED_S:
            recent = self._reader.query(lambda db: alarms.between(db, before_s, math.inf))
            self._outbox.prune(before_s, [*recent, *health.known_alarms, *(one.alarm for one in unassessed)])

    def _read(self, db: Db, health: Health) -> tuple[Backlog, list[Notice], list[Alarm]]:
        """The journal's backlog, the notices of its alarms, and the monitor alarms that are open after it."""
        with database.snapshot(db):
            backlog = read_backlog(db, health, self._stored.place, has_begun=self._stored.place is not None)
            if backlog.is_continuous:
                found = [subject for _, subject in backlog.records if isinstance(subject, Alarm)]
            else:
                found = alarms.between(db, self._stored.began_s, math.inf)
            if journal.last_id(db) != health.journal_id:
                backlog = replace(backlog, is_complete=False)
            open_failures = alarms.list_open(db, "monitor", -1)
        notices = []
        for alarm in filter(_is_notified, found):
            if fingerprint(alarm) not in self._stored.marks:
                notices.append(_notice(alarm, health, if_readable(events.get, db, alarm.event_id)))
            if alarm.kind == "monitor" and alarm.closed_s is not None:
                notices.append(_recovery(alarm, health))
        return backlog, notices, open_failures

    def _change_of_condition(self, health: Health) -> list[Notice]:
        """A notice of a defect that no alarm has told of, or of a defect's end. Both wait until maintenance ends."""
        defects = [concern for concern in health.concerns if concern.state is StationState.DEFECTIVE]
        if bool(defects) == self._stored.told_defective or health.maintenance_until_s:
            return []
        poles = tuple(dict.fromkeys(pole for concern in defects for pole in concern.poles))
        alarm = _warning("condition", str(health.condition), time.time(), poles)
        category = NoticeCategory.DEFECTIVE if defects else NoticeCategory.DEFECT_CLEARED
        advice = " ".join(f"{concern.advice} After a repair, run `{concern.command}`." for concern in defects[:1])
        return [_notice(alarm, health).model_copy(update={"category": category, "advice": advice})]

    def _unarchived_recoveries(self, health: Health, open_in_archive: list[Alarm]) -> Iterator[Notice]:
        """The recoveries that no journal will give, since the failure was never archived or the archive is new."""
        lasting = set(map(fingerprint, [*health.monitor_alarms, *open_in_archive]))
        for alarm in self._stored.failures.values():
            if alarm.key not in GRACE_S and fingerprint(alarm) not in lasting:
                yield _recovery(alarm, health)

    def _unreported_failures(self, health: Health) -> Iterator[Notice]:
        """The notices of failures that the daemon cannot report itself, and of their recoveries."""
        told = {alarm.key: alarm for alarm in self._stored.failures.values()}
        for key, problem in _unreportable_problems(health, _DEAD in told).items():
            if problem is None:
                self._first_seen_s.pop(key, None)
                if key in told and _is_over(key, health):
                    yield _recovery(told[key], health)
            elif key not in told:
                time_s, monotonic_s = self._first_seen_s.setdefault(key, (time.time(), time.monotonic()))
                if time.monotonic() - monotonic_s >= GRACE_S[key]:
                    alarm = Alarm(kind="monitor", key=key, critical=True, message=problem, raised_s=time_s)
                    yield _notice(alarm, health)


def _from_status_file(health: Health) -> Iterator[Notice]:
    """A living daemon's own alarms, and the breaker alarms that the archive lacks or cannot give."""
    for alarm in health.known_alarms:
        if alarm.kind == "breaker":
            is_due = _is_notified(alarm) and (alarm.id is None or health.archive_trouble is not None)
        else:
            is_due = health.alive and (alarm.critical or time.time() - alarm.raised_s >= LASTING_WARNING_S)
        if is_due:
            yield _notice(alarm, health)


def _unassessed_operations(health: Health) -> Iterator[Notice]:
    """A warning for each latest operation that a model could not judge, unless it has an urgent alarm of its own."""
    for event in filter(None, (health.last_opening, health.last)):
        found = event.assessment
        poles = tuple(reason.pole for reason in health.condition.reasons if reason.event_id == event.id)
        is_expected = event.model_version is None or event.maintenance or found.usable or found.routine
        # The last word on an event that cannot wait must not be that it can.
        can_wait = all(alarm.can_wait for alarm in alarms_of(found, event.time_s))
        if found.verdict is Verdict.UNASSESSED and poles and can_wait and not is_expected:
            message = f"the breaker's condition is not known, since {event.name} was not assessed: {found.reason}"
            yield _notice(_warning("not assessed", message, event.time_s, poles, event.id), health, event)


def _warning(key: str, message: str, time_s: float, poles: tuple[str, ...], event_id: int | None = None) -> Alarm:
    """A breaker alarm that exists only in its notice."""
    return Alarm(
        kind="breaker", key=key, critical=False, message=message, raised_s=time_s, poles=poles, event_id=event_id
    )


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


def _is_notified(alarm: Alarm) -> bool:
    return not alarm.shelved and (alarm.kind == "breaker" or alarm.critical)


def _category(alarm: Alarm) -> NoticeCategory:
    if not alarm.critical:
        return NoticeCategory.WARNING
    if alarm.kind == "monitor":
        return NoticeCategory.MONITOR_FAILED
    return NoticeCategory.NO_MOVEMENT if alarm.key == NO_MOVEMENT else NoticeCategory.FAULT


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
