"""Find what a destination must be told, in the archive, in the daemon's pulse, and in the daemon's silence."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from daqmon.archive import alarms, database, events, journal
from daqmon.archive.database import Db
from daqmon.archive.journal import Entry, What
from daqmon.base.errors import NotFoundError
from daqmon.domain.alarm import NO_MOVEMENT, Alarm
from daqmon.domain.capture import REPLAY_SOURCE
from daqmon.domain.event import Event
from daqmon.outputs.notify.notice import Matter, Notice
from daqmon.outputs.notify.outbox import Outbox, mark
from daqmon.status.following import UNREADABLE, alarm_of, entry_at
from daqmon.status.health import Health
from daqmon.status.source import Source

_MOST_ENTRIES = 500  # at one look, so that a long backlog never holds the archive

# The failures that the daemon cannot report itself, and how long each must last. A restart takes a few seconds, and
# systemd allows three minutes for arming.
_DEAD, _CANNOT_READ, _UNARMED = "daemon", "reading the archive", "arming"
PATIENCE_S = {_DEAD: 10.0, _CANNOT_READ: 10.0, _UNARMED: 180.0}


@dataclass(frozen=True)
class _Suspicion:
    since_s: float
    since_monotonic_s: float


class Watch:
    def __init__(self, source: Source, outbox: Outbox) -> None:
        self._source, self._outbox = source, outbox
        self._suspicions: dict[str, _Suspicion] = {}

    def look(self, health: Health) -> None:
        if not health.archive_trouble:
            try:
                self._read_archive(health)
            except UNREADABLE as error:
                health = replace(health, archive_trouble=database.trouble(error))
        self._outbox.add([*_from_pulse(health), *self._from_outside(health)], self._outbox.place)

    def _read_archive(self, health: Health) -> None:
        with self._source.reading() as db, database.snapshot(db):
            notices, place = self._from_archive(db, health)
            caught_up = place == entry_at(db, journal.last_id(db))
            open_failures = alarms.open_ones(db, "monitor", -1)
        self._outbox.add(notices, place)
        if caught_up and health.alive:
            self._outbox.add(list(self._unarchived_ends(health, open_failures)), place)

    def _from_archive(self, db: Db, health: Health) -> tuple[list[Notice], Entry | None]:
        place = self._outbox.place
        if place and entry_at(db, place.id) == place:
            entries = journal.after(db, place.id, _MOST_ENTRIES)
            found, place = list(_alarms_of(db, entries)), entries[-1] if entries else place
        else:
            # A first start, another archive, or one from before there was a journal. Whatever was closed before
            # notifications began is history.
            found, place = alarms.between(db, self._outbox.began_s, math.inf), entry_at(db, journal.last_id(db))
        notices = []
        for alarm in filter(_is_told, found):
            if not self._outbox.knows(alarm):
                notices.append(_notice(alarm, health, _event_of(db, alarm)))
            if alarm.kind == "monitor" and alarm.closed_s is not None:
                notices.append(_end(alarm, health))
        return notices, place

    def _unarchived_ends(self, health: Health, open_in_archive: list[Alarm]) -> Iterator[Notice]:
        """Of failures whose ends no journal will give, since they were never archived or the archive was replaced."""
        lasting = set(map(mark, [*health.monitor_alarms, *open_in_archive]))
        for alarm in self._outbox.failures:
            if alarm.key not in PATIENCE_S and mark(alarm) not in lasting:
                yield _end(alarm, health)

    def _from_outside(self, health: Health) -> Iterator[Notice]:
        told = {alarm.key: alarm for alarm in self._outbox.failures}
        for key, problem in _seen_from_outside(health, _DEAD in told).items():
            if problem is None:
                self._suspicions.pop(key, None)
                if key in told and _is_over(key, health):
                    yield _end(told[key], health)
            elif key not in told:
                suspicion = self._suspicions.setdefault(key, _Suspicion(time.time(), time.monotonic()))
                if time.monotonic() - suspicion.since_monotonic_s >= PATIENCE_S[key]:
                    alarm = Alarm(kind="monitor", key=key, critical=True, message=problem, raised_s=suspicion.since_s)
                    yield _notice(alarm, health)


def _from_pulse(health: Health) -> Iterator[Notice]:
    """The pulse has what the daemon could not archive, and stands in for an archive that cannot be read."""
    for alarm in filter(_is_told, health.pulse.alarms if health.pulse else []):
        if alarm.kind == "breaker":
            if alarm.id is None or health.archive_trouble:
                yield _notice(alarm, health)
        elif health.alive:
            yield _notice(alarm, health)


def _seen_from_outside(health: Health, known_dead: bool) -> dict[str, str | None]:
    """Each problem, or None. One that another failure explains is left out."""
    reported = [alarm for alarm in health.monitor_alarms if alarm.critical]
    unreadable = health.alive and not any(alarm.key == "archive" for alarm in reported)
    # A daemon that keeps dying before it is armed may never be dead for long.
    unarmed = not health.armed and not reported and not known_dead
    return {
        _DEAD: None if health.alive else health.monitor_failure,
        _CANNOT_READ: health.archive_trouble if unreadable else None,
        _UNARMED: "the daemon keeps starting, or is starting slowly, and is not armed" if unarmed else None,
    }


def _is_over(key: str, health: Health) -> bool:
    """As against being hidden by another failure."""
    return {_DEAD: health.alive, _CANNOT_READ: not health.archive_trouble, _UNARMED: health.armed}[key]


def _alarms_of(db: Db, entries: list[Entry]) -> Iterator[Alarm]:
    return filter(None, (alarm_of(db, entry) for entry in entries if entry.what is not What.JUDGED))


def _event_of(db: Db, alarm: Alarm) -> Event | None:
    with suppress(NotFoundError):
        return events.get(db, alarm.event_id) if alarm.event_id else None
    return None


def _is_told(alarm: Alarm) -> bool:
    return alarm.kind == "breaker" or alarm.critical


def _matter(alarm: Alarm) -> Matter:
    if alarm.kind == "monitor":
        return Matter.MONITOR_FAILED
    if alarm.key == NO_MOVEMENT:
        return Matter.NO_MOVEMENT
    return Matter.FAULT if alarm.critical else Matter.WARNING


def _notice(alarm: Alarm, health: Health, event: Event | None = None) -> Notice:
    archived_name = event.context.breaker if event and not health.pulse else None
    return Notice(
        matter=_matter(alarm),
        alarm=alarm,
        breaker=archived_name or health.breaker,
        simulated=event.context.simulated if event else health.simulated,
        replayed=health.pulse is not None and health.pulse.source == REPLAY_SOURCE,
        operation=event.kind.replace("_", "-") if event else None,
        advice=_advice(event) if event and alarm.critical else None,
    )


def _advice(event: Event) -> str | None:
    """Of every faulty pole, since an alarm does not say which one it is for."""
    poles = {name: one.advice for name, one in event.assessment.channels.items() if one.verdict.is_fault and one.advice}
    if len(set(poles.values())) > 1:
        return " ".join(f"{name}: {advice}" for name, advice in poles.items())
    return event.assessment.advice


def _end(alarm: Alarm, health: Health) -> Notice:
    closed = alarm.model_copy(update={"closed_s": alarm.closed_s or time.time()})
    return _notice(closed, health).model_copy(update={"matter": Matter.MONITOR_RECOVERED})
