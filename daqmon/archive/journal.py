"""The journal: each alarm raised or closed, and each operation judged, in order.

A reader that remembers its last entry misses nothing, however long it was away.
"""

from dataclasses import dataclass
from enum import StrEnum

from daqmon.archive.database import Db, insert, scalar


class EntryKind(StrEnum):
    """The kind of a journal entry."""

    RAISED = "raised"  # the schema's triggers write these two
    CLOSED = "closed"
    JUDGED = "judged"


@dataclass(frozen=True)
class JournalEntry:
    """One line of the journal."""

    id: int
    what: EntryKind
    subject_id: int  # an alarm's, or for a verdict the event's
    time_s: float


def judged(db: Db, event_id: int, time_s: float) -> None:
    """Record that an operation has been given its verdict."""
    insert(db, "journal", what=EntryKind.JUDGED, subject_id=event_id, time_s=time_s)


def last_id(db: Db) -> int:
    return scalar(db, "SELECT max(id) FROM journal")


def after(db: Db, entry_id: int, most: int) -> list[JournalEntry]:
    """Up to `most` entries after the given one, oldest first."""
    rows = db.execute("SELECT * FROM journal WHERE id > ? ORDER BY id LIMIT ?", (entry_id, most)).fetchall()
    return [JournalEntry(row["id"], EntryKind(row["what"]), row["subject_id"], row["time_s"]) for row in rows]
