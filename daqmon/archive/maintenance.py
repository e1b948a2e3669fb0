"""Maintenance mode, in which operations are marked as tests and latch no alarm."""

import time

from daqmon.archive import audit
from daqmon.archive.database import Db, insert
from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc


def until(db: Db, at_s: float) -> float | None:
    """When the maintenance in force at `at_s` ends."""
    end_s: float | None = db.execute(
        "SELECT max(end_s) FROM maintenance WHERE start_s <= ? AND ? < end_s", (at_s, at_s)
    ).fetchone()[0]
    return end_s


def start(db: Db, hours: float, author: str, note: str) -> float:
    now_s = time.time()
    end_s = now_s + hours * 3_600
    _end(db, now_s)
    insert(db, "maintenance", start_s=now_s, end_s=end_s)
    audit.record(db, author, "maintenance start", f"until {utc(end_s, 'seconds')}", note)
    return end_s


def stop(db: Db, author: str) -> None:
    if not _end(db, time.time()):
        raise DaqmonError("maintenance mode is not on")
    audit.record(db, author, "maintenance stop", "alarms latch again")


def _end(db: Db, now_s: float) -> int:
    return db.execute("UPDATE maintenance SET end_s = ? WHERE end_s > ?", (now_s, now_s)).rowcount
