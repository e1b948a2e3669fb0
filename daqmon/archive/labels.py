"""What engineers found. Labels are appended, and an event's latest one counts."""

import time
from collections.abc import Sequence

from daqmon.archive import audit
from daqmon.archive.database import Db, insert, scalar
from daqmon.domain.label import NOT_LEARNED, Label, canonical
from daqmon_models.settings import HEALTHY


def add(db: Db, event_ids: Sequence[int], text: str, author: str, note: str) -> str:
    label = canonical(text, fault_codes(db))
    if label not in (HEALTHY, *NOT_LEARNED):
        register_fault(db, label)
    for event_id in event_ids:
        insert(db, "labels", event_id=event_id, time_s=time.time(), label=label, author=author, note=note)
    audit.record(db, author, "label", f"event {', '.join(map(str, event_ids))} as {label}", note)
    return label


def history(db: Db, event_id: int) -> list[Label]:
    query = "SELECT time_s, label, author, note FROM labels WHERE event_id = ? ORDER BY id"
    return [Label(*row) for row in db.execute(query, (event_id,))]


def last_id(db: Db) -> int:
    return scalar(db, "SELECT max(id) FROM labels")


def in_force(db: Db) -> dict[int, str]:
    return dict(db.execute("SELECT event_id, label FROM labels ORDER BY id").fetchall())


def register_fault(db: Db, name: str) -> None:
    """A fault's code is given once and never changes, so SCADA's tables outlive retraining."""
    if not scalar(db, "SELECT code FROM fault_codes WHERE name = ?", name):
        insert(db, "fault_codes", name=name)


def fault_codes(db: Db) -> dict[str, int]:
    return dict(db.execute("SELECT name, code FROM fault_codes ORDER BY code").fetchall())
