"""Named numbers that the archive keeps, such as when the breaker last moved."""

from daqmon.archive.database import Db

LAST_MOVED_S = "last_moved_s"
HIGHEST_EVENT_ID = "highest_event_id"  # that was given out before this archive replaced another
LOST_AFTER_EVENT_ID = "lost_after_event_id"  # the last event before operations went missing
BACKED_UP_S = "backed_up_s"  # only a backup has it, until a daemon runs on that backup


def get(db: Db, name: str) -> float | None:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return float(row[0]) if row else None


def put(db: Db, name: str, value: float) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))


def forget(db: Db, name: str) -> None:
    db.execute("DELETE FROM facts WHERE name = ?", (name,))
