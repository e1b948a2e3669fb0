"""The audit trail: who did what. Each entry is written in the same transaction as its action."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from daqmon.archive.database import Db, insert, scalar
from daqmon.base.errors import DaqmonError

_LONGEST_NAME, _LONGEST_NOTE = 100, 4_000


@dataclass(frozen=True)
class AuditEntry:
    """One action in the audit trail."""

    id: int
    time_s: float
    author: str
    action: str
    detail: str


def record(db: Db, author: str, action: str, detail: str, note: str = "", models: Iterable[int] = ()) -> None:
    """Add an entry to the audit trail. `models` are the versions that it concerns."""
    if not 0 < len(author.strip()) <= _LONGEST_NAME:
        raise DaqmonError(f"--by needs a person's name of 1 to {_LONGEST_NAME} characters")
    if len(note) > _LONGEST_NOTE:
        raise DaqmonError(f"a note may have at most {_LONGEST_NOTE} characters")
    audit_id = insert(
        db, "audit", time_s=time.time(), author=author, action=action, detail=f"{detail}: {note}" if note else detail
    )
    for version in models:
        insert(db, "audit_models", audit_id=audit_id, version=version)


def last_id(db: Db) -> int:
    return scalar(db, "SELECT max(id) FROM audit")


def entries(db: Db, after_id: int = 0) -> list[AuditEntry]:
    """The entries after this one, oldest first."""
    return [AuditEntry(*row) for row in db.execute("SELECT * FROM audit WHERE id > ? ORDER BY id", (after_id,))]


def about_model(db: Db, version: int) -> list[AuditEntry]:
    """The entries that concern a model version, oldest first."""
    query = "SELECT audit.* FROM audit JOIN audit_models ON audit_id = id WHERE version = ? ORDER BY id"
    return [AuditEntry(*row) for row in db.execute(query, (version,))]
