"""Blind intervals: the times when an operation could have gone unrecorded. Those with different keys may overlap."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from daqmon.archive.database import Db, column, insert, value

DOWN = "down"  # the key of the daemon's own downtime
FIRST_START = "starting up"  # the cause of a downtime that follows no known run


@dataclass(frozen=True)
class Interval:
    """One period in which the monitor could have missed an operation."""

    cause: str
    start_s: float
    end_s: float | None  # None while it lasts. As stored, it precedes the start if the clock was behind by then
    id: int = 0  # until it is archived


def begin(db: Db, key: str, cause: str, start_s: float) -> None:
    """Open a blind interval, unless one with this key is open already."""
    if key not in open_keys(db):
        insert(db, "blind", key=key, cause=cause, start_s=start_s)


def end(db: Db, key: str, end_s: float) -> None:
    db.execute("UPDATE blind SET end_s = ? WHERE end_s IS NULL AND key = ?", (end_s, key))


def add(db: Db, key: str, cause: str, start_s: float, end_s: float) -> None:
    """Record a blind interval that has already ended."""
    insert(db, "blind", key=key, cause=cause, start_s=start_s, end_s=max(end_s, start_s))


def open_keys(db: Db) -> set[str]:
    return set(column(db, "SELECT key FROM blind WHERE end_s IS NULL"))


def with_keys(db: Db, keys: Collection[str]) -> list[Interval]:
    return _select(db, f"key IN ({', '.join('?' * len(keys))})", *keys)


def from_id(db: Db, first_id: int | None) -> list[Interval]:
    """The interval with this id, and all later ones."""
    return _select(db, "id >= ?", first_id)


def _select(db: Db, where: str, *values: object) -> list[Interval]:
    query = f"SELECT cause, start_s, end_s, id FROM blind WHERE {where} ORDER BY id"
    return [Interval(*row) for row in db.execute(query, values)]


def set_times(db: Db, interval_id: int, start_s: float, end_s: float | None) -> None:
    db.execute("UPDATE blind SET start_s = ?, end_s = ? WHERE id = ?", (start_s, end_s, interval_id))


def first_start_s(db: Db) -> float | None:
    """When monitoring began: the daemon's first act is to record its own start-up."""
    return value(db, float, "SELECT start_s FROM blind ORDER BY id LIMIT 1")


def last_time_s(db: Db) -> float | None:
    """The last moment at which a daemon is known to have written here."""
    return value(db, float, "SELECT coalesce(max(end_s, start_s), start_s) FROM blind ORDER BY id DESC LIMIT 1")


def between(db: Db, since_s: float, until_s: float) -> list[Interval]:
    """The blind intervals that overlap the period, in order of their start."""
    query = """SELECT cause, start_s, max(end_s, start_s) FROM blind
        WHERE (end_s IS NULL OR end_s >= ?) AND start_s < ? ORDER BY start_s"""
    return [Interval(*row) for row in db.execute(query, (since_s, until_s)).fetchall()]


def total_s(intervals: Iterable[Interval], since_s: float, until_s: float) -> float:
    """The blind time within the period, counting overlaps once."""
    total, covered_s = 0.0, since_s
    for interval in sorted(intervals, key=lambda interval: interval.start_s):
        end_s = until_s if interval.end_s is None else min(interval.end_s, until_s)
        total += max(end_s - max(interval.start_s, covered_s), 0)
        covered_s = max(covered_s, end_s)
    return total
