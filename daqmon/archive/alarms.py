"""Breaker alarms, which stay until a person acknowledges them, and monitor alarms, which end with their cause."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from daqmon.archive import audit, defects, events, maintenance
from daqmon.archive.database import Db, insert, scalar
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import BREAKER_CAUSES, NO_MOVEMENT, Alarm, AlarmKind
from daqmon.domain.assessment import is_worse


def add(db: Db, alarm: Alarm) -> int:
    """Store an alarm with the defects that it begins, and return its id.

    Maintenance shelves the alarm of an operation, unless it is a failure to move. It is then stored as closed.
    """
    event = events.find(db, alarm.event_id)
    defects.add_those_of(db, alarm, event)
    # Maintenance that ended before the verdict came will not tell of this alarm, so then it must latch.
    if event and event.maintenance and maintenance.is_on(db) and alarm.key != NO_MOVEMENT:
        alarm = alarm.model_copy(update={"shelved": True, "closed_s": alarm.raised_s, "closed_by": "maintenance"})
    return add_row(db, alarm)


def add_row(db: Db, alarm: Alarm) -> int:
    """Store an alarm just as it is, with no defect."""
    return insert(db, "alarms", **alarm.model_dump() | {"poles": json.dumps(alarm.poles)})


def latch(db: Db, alarm: Alarm) -> None:
    """Store a breaker alarm. One of a lasting state is skipped while a like one is open, unless it is worse.

    Its defects are stored even so, since a label on the open alarm's event says nothing of this one.
    """
    if not (BREAKER_CAUSES[alarm.key].lasts and _is_told(db, alarm)):
        add(db, alarm)
    else:
        defects.add_those_of(db, alarm, events.find(db, alarm.event_id))


def _is_told(db: Db, alarm: Alarm) -> bool:
    clauses = "WHERE closed_s IS NULL AND kind = 'breaker' AND key = ? AND poles = ? ORDER BY id DESC LIMIT 1"
    for told in _select(db, clauses, alarm.key, json.dumps(alarm.poles)):
        now, before = events.find(db, alarm.event_id), events.find(db, told.event_id)
        if alarm.critical and before:
            # Once its defect may have been ended, an alarm that is still open cannot stand for a new one.
            return not before.labels and all(repair.after_event_id < before.id for repair in defects.repairs(db))
        return not (now and before and is_worse(alarm.key, now.assessment, before.assessment))
    return False


def from_row(row: sqlite3.Row) -> Alarm:
    return Alarm(**dict(row) | {"poles": json.loads(row["poles"])})


def _select(db: Db, clauses: str, *values: object) -> list[Alarm]:
    return [from_row(row) for row in db.execute(f"SELECT * FROM alarms {clauses}", values).fetchall()]


def clear(db: Db, key: str, time_s: float) -> None:
    """Close the open monitor alarm with this key."""
    db.execute("UPDATE alarms SET closed_s = ? WHERE closed_s IS NULL AND kind = 'monitor' AND key = ?", (time_s, key))


def list_open(db: Db, kind: AlarmKind | None, most: int = 20, skipped: int = 0) -> list[Alarm]:
    """The open alarms of one kind or both: failures to move, then other critical ones, then the rest.

    Each group is newest first, and a `most` of -1 means all.
    """
    of_kind = "kind = ?" if kind else "? IS NULL"
    clauses = f"WHERE closed_s IS NULL AND {of_kind} ORDER BY key = ? DESC, critical DESC, id DESC LIMIT ? OFFSET ?"
    return _select(db, clauses, kind, NO_MOVEMENT, most, skipped)


def list_all(db: Db, most: int, skipped: int) -> list[Alarm]:
    """Open and closed alarms, newest first."""
    return _select(db, "ORDER BY id DESC LIMIT ? OFFSET ?", most, skipped)


def count(db: Db, only_open: bool) -> int:
    return scalar(db, f"SELECT count(*) FROM alarms{' WHERE closed_s IS NULL' if only_open else ''}")


def lacking(db: Db, remembered: Iterable[Alarm]) -> list[Alarm]:
    """Those of the daemon's alarms for whose key and time the archive holds none."""
    query = "SELECT id FROM alarms WHERE key = ? AND raised_s = ?"
    return [alarm for alarm in remembered if not scalar(db, query, alarm.key, alarm.raised_s)]


def get(db: Db, alarm_id: int) -> Alarm:
    return from_row(db.execute("SELECT * FROM alarms WHERE id = ?", (alarm_id,)).fetchone())


def open_counts(db: Db) -> Counter[str]:
    """The number of open breaker alarms with each key."""
    query = "SELECT key, count(*) FROM alarms WHERE closed_s IS NULL AND kind = 'breaker' GROUP BY key"
    return Counter(dict(db.execute(query).fetchall()))


def between(db: Db, since_s: float, until_s: float) -> list[Alarm]:
    """The alarms that were open at any time in the period, oldest first."""
    return _select(db, "WHERE raised_s < ? AND (closed_s IS NULL OR closed_s >= ?) ORDER BY id", until_s, since_s)


def of_event(db: Db, event_id: int) -> list[Alarm]:
    return _select(db, "WHERE event_id = ? ORDER BY id", event_id)


def shelved_after(db: Db, event_id: int) -> list[Alarm]:
    """The shelved alarms of the events after this one, oldest first."""
    return _select(db, "WHERE event_id > ? AND shelved ORDER BY id", event_id)


def acknowledge(db: Db, event_ids: Sequence[int], author: str, note: str, alarm_ids: Sequence[int] = ()) -> list[Alarm]:
    """Close the named breaker alarms, and return them. With none named, close all but failures to move."""
    opened = list_open(db, "breaker", -1)
    if missing := set(event_ids) - {alarm.event_id for alarm in opened}:
        raise DaqmonError(f"event {min(missing)} has no open alarm; `daqmon status` lists them")
    if missing := set(alarm_ids) - {alarm.id for alarm in opened}:
        raise DaqmonError(f"there is no open breaker alarm {min(missing)}; `daqmon ack` lists those that need an id")
    if event_ids or alarm_ids:
        chosen = [alarm for alarm in opened if alarm.event_id in event_ids or alarm.id in alarm_ids]
    else:
        chosen = [alarm for alarm in opened if alarm.key != NO_MOVEMENT]
    for alarm in chosen:
        query = "UPDATE alarms SET closed_s = ?, closed_by = ?, note = ? WHERE id = ?"
        db.execute(query, (time.time(), author, note, alarm.id))
        detail = f"{alarm.key} alarm of event {alarm.event_id}" if alarm.event_id else alarm.message
        audit.record(db, author, "ack", detail, note)
    return chosen


def latest(db: Db, key: str) -> Alarm | None:
    """The newest alarm with this key, open or closed."""
    return next(iter(_select(db, "WHERE key = ? ORDER BY id DESC LIMIT 1", key)), None)
