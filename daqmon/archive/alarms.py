"""Breaker alarms, which stay until a person acknowledges them, and monitor alarms, which end with their cause."""

import time
from collections import Counter
from collections.abc import Sequence

from daqmon.archive import audit
from daqmon.archive.database import Db, insert, scalar
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import Alarm, AlarmKind


def add(db: Db, alarm: Alarm) -> int:
    return insert(db, "alarms", **alarm.model_dump())


def clear(db: Db, key: str, time_s: float) -> None:
    db.execute("UPDATE alarms SET closed_s = ? WHERE closed_s IS NULL AND kind = 'monitor' AND key = ?", (time_s, key))


def open_ones(db: Db, kind: AlarmKind, most: int = 20) -> list[Alarm]:
    """The latest, critical ones first."""
    query = "SELECT * FROM alarms WHERE closed_s IS NULL AND kind = ? ORDER BY critical DESC, id DESC LIMIT ?"
    return [Alarm(**row) for row in db.execute(query, (kind, most))]


def was_raised(db: Db, alarm: Alarm) -> bool:
    return bool(scalar(db, "SELECT id FROM alarms WHERE key = ? AND raised_s = ?", alarm.key, alarm.raised_s))


def get(db: Db, alarm_id: int) -> Alarm:
    return Alarm(**db.execute("SELECT * FROM alarms WHERE id = ?", (alarm_id,)).fetchone())


def open_counts(db: Db) -> Counter[str]:
    """Of the breaker's alarms, by key."""
    query = "SELECT key, count(*) FROM alarms WHERE closed_s IS NULL AND kind = 'breaker' GROUP BY key"
    return Counter(dict(db.execute(query).fetchall()))


def last_event(db: Db, key: str) -> int | None:
    return scalar(db, "SELECT event_id FROM alarms WHERE key = ? ORDER BY id DESC LIMIT 1", key) or None


def between(db: Db, since_s: float, until_s: float) -> list[Alarm]:
    query = "SELECT * FROM alarms WHERE raised_s < ? AND (closed_s IS NULL OR closed_s >= ?) ORDER BY id"
    return [Alarm(**row) for row in db.execute(query, (until_s, since_s)).fetchall()]


def acknowledge(db: Db, event_ids: Sequence[int], author: str, note: str) -> list[Alarm]:
    """The alarms of these events, or with none given, every open breaker alarm."""
    chosen = [alarm for alarm in open_ones(db, "breaker", -1) if not event_ids or alarm.event_id in event_ids]
    if missing := set(event_ids) - {alarm.event_id for alarm in chosen}:
        raise DaqmonError(f"event {min(missing)} has no open alarm; `daqmon status` lists them")
    for alarm in chosen:
        db.execute("UPDATE alarms SET closed_s = ?, closed_by = ? WHERE id = ?", (time.time(), author, alarm.id))
        audit.record(
            db, author, "ack", f"{alarm.key} alarm of event {alarm.event_id}" if alarm.event_id else alarm.message, note
        )
    return chosen
