"""The periods of maintenance. `condition.actions` begins and ends them."""

import time

from daqmon.archive.database import Db, insert, scalar, value


def until(db: Db, at_s: float) -> float | None:
    """When the maintenance in force at `at_s` ends. One that has ended stays ended, whatever the clock does."""
    query = "SELECT max(end_s) FROM maintenance WHERE NOT ended AND start_s <= ? AND ? < end_s"
    return value(db, float, query, at_s, at_s)


def is_on(db: Db) -> bool:
    """Whether maintenance has begun and not been ended. The daemon ends it within a second of its time."""
    return bool(scalar(db, "SELECT id FROM maintenance WHERE NOT ended"))


def start(db: Db, hours: float) -> float:
    """Begin maintenance, or move its end if it is on already. Returns the time of its end."""
    now_s = time.time()
    end_s = now_s + hours * 3_600
    query = "UPDATE maintenance SET start_s = min(start_s, ?), end_s = ? WHERE NOT ended"
    if not db.execute(query, (now_s, end_s)).rowcount:
        insert(db, "maintenance", start_s=now_s, end_s=end_s, after_event_id=scalar(db, "SELECT max(id) FROM events"))
    return end_s


def last_event_before(db: Db) -> int:
    """The id of the last event before the maintenance that is on."""
    return scalar(db, "SELECT min(after_event_id) FROM maintenance WHERE NOT ended")


def end(db: Db) -> None:
    db.execute("UPDATE maintenance SET ended = 1, end_s = min(end_s, max(start_s, ?)) WHERE NOT ended", (time.time(),))
