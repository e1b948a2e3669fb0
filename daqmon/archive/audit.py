"""Who did what. Each entry is written in the transaction that does the thing."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from daqmon.archive.database import Db, insert
from daqmon.base.errors import DaqmonError

_MOST_NAME, _MOST_DETAIL = 100, 4_000


@dataclass(frozen=True)
class Entry:
    id: int
    time_s: float
    author: str
    action: str
    detail: str


def record(db: Db, author: str, action: str, detail: str, note: str = "", models: Iterable[int] = ()) -> None:
    """Add an entry to the audit trail. `models` are the versions that it concerns."""
    if not 0 < len(author.strip()) <= _MOST_NAME:
        raise DaqmonError(f"--by needs a person's name of 1 to {_MOST_NAME} characters")
    if len(note) > _MOST_DETAIL:
        raise DaqmonError(f"a note may have at most {_MOST_DETAIL} characters")
    audit_id = insert(
        db, "audit", time_s=time.time(), author=author, action=action, detail=f"{detail}: {note}" if note else detail
    )
    for version in models:
        insert(db, "audit_models", audit_id=audit_id, version=version)


def entries(db: Db) -> list[Entry]:
    return [Entry(*row) for row in db.execute("SELECT * FROM audit ORDER BY id").fetchall()]


def about_model(db: Db, version: int) -> list[Entry]:
    query = "SELECT audit.* FROM audit JOIN audit_models ON audit_id = id WHERE version = ? ORDER BY id"
    return [Entry(*row) for row in db.execute(query, (version,)).fetchall()]
