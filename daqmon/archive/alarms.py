"""Breaker alarms, which stay until a person acknowledges them, and monitor alarms, which end with their cause."""

import time
from collections import Counter
from collections.abc import Collection, Sequence

from daqmon.archive import audit, defects
from daqmon.archive.database import Db, insert, scalar
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import BREAKER_CAUSES, NO_MOVEMENT, Alarm, AlarmKind


def add(db: Db, alarm: Alarm, sensors: Collection[int] = ()) -> int:
    """Store an alarm, and return its id.

    A critical breaker alarm also records a defect: on `sensors`, or else on the poles that its event shows abnormal.
    """
    alarm_id = insert(db, "alarms", **alarm.model_dump())
    if alarm.kind == "breaker" and alarm.critical:
        defects.add(db, alarm_id, alarm.event_id, sensors)
    return alarm_id


def latch(db: Db, alarm: Alarm) -> None:
    """Store a breaker alarm. One about a lasting state is skipped while another with its key is open."""
    if BREAKER_CAUSES[alarm.key].each_time or not open_counts(db)[alarm.key]:
        add(db, alarm)


def clear(db: Db, key: str, time_s: float) -> None:
    """Close the open monitor alarm with this key."""
    db.execute("UPDATE alarms SET closed_s = ? WHERE closed_s IS NULL AND kind = 'monitor' AND key = ?", (time_s, key))


def list_open(db: Db, kind: AlarmKind | None, most: int = 20, skipped: int = 0) -> list[Alarm]:
    """The open alarms of one kind or both: failures to move, then other critical ones, then the rest.

    Each group is newest first, and a `most` of -1 means all.
    """
    query = f"""SELECT * FROM alarms WHERE closed_s IS NULL AND {"kind = ?" if kind else "? IS NULL"}
        ORDER BY key = ? DESC, critical DESC, id DESC LIMIT ? OFFSET ?"""
    return [Alarm(**row) for row in db.execute(query, (kind, NO_MOVEMENT, most, skipped))]


def list_all(db: Db, most: int, skipped: int) -> list[Alarm]:
    """Open and closed alarms, newest first."""
    return [
        Alarm(**row) for row in db.execute("SELECT * FROM alarms ORDER BY id DESC LIMIT ? OFFSET ?", (most, skipped))
    ]


def count(db: Db, only_open: bool) -> int:
    return scalar(db, f"SELECT count(*) FROM alarms{' WHERE closed_s IS NULL' if only_open else ''}")


def was_raised(db: Db, alarm: Alarm) -> bool:
    """Whether the archive already holds an alarm with this one's key and time."""
    return bool(scalar(db, "SELECT id FROM alarms WHERE key = ? AND raised_s = ?", alarm.key, alarm.raised_s))


def get(db: Db, alarm_id: int) -> Alarm:
    return Alarm(**db.execute("SELECT * FROM alarms WHERE id = ?", (alarm_id,)).fetchone())


def open_counts(db: Db) -> Counter[str]:
    """The number of open breaker alarms with each key."""
    query = "SELECT key, count(*) FROM alarms WHERE closed_s IS NULL AND kind = 'breaker' GROUP BY key"
    return Counter(dict(db.execute(query).fetchall()))


def between(db: Db, since_s: float, until_s: float) -> list[Alarm]:
    """The alarms that were open at any time in the period, oldest first."""
    query = "SELECT * FROM alarms WHERE raised_s < ? AND (closed_s IS NULL OR closed_s >= ?) ORDER BY id"
    return [Alarm(**row) for row in db.execute(query, (until_s, since_s)).fetchall()]


def of_event(db: Db, event_id: int) -> list[Alarm]:
    return [Alarm(**row) for row in db.execute("SELECT * FROM alarms WHERE event_id = ? ORDER BY id", (event_id,))]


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
    alarm_id = scalar(db, "SELECT max(id) FROM alarms WHERE key = ?", key)
    return get(db, alarm_id) if alarm_id else None
