"""Events and their waveforms."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from daqmon.archive import baselines, maintenance, stored_assessment, stored_context
from daqmon.archive.database import Db, insert, scalar
from daqmon.base.errors import DaqmonError, NotFoundError
from daqmon.domain.assessment import not_assessed
from daqmon.domain.capture import IMPORT_SOURCE, Capture, Context, Kind
from daqmon.domain.event import Event
from daqmon_models.conditions import Conditions

_DECAYED = (ValueError, KeyError, TypeError, AttributeError)  # what reading spoilt JSON can raise
_PAGE = 500  # rows a query, so that a long listing never holds the daemon's writes up
_SELECT = """
    SELECT e.*, v.assessment, v.model_version, v.software,
           (SELECT label FROM labels WHERE event_id = e.id ORDER BY id DESC LIMIT 1) AS label
    FROM events e LEFT JOIN verdicts v ON v.event_id = e.id
"""


def _event(row: sqlite3.Row) -> Event:
    """A decayed row reads as unassessed, so that it cannot hide the others or stop the daemon."""
    assessment = not_assessed("vibration with no command" if row["kind"] == Kind.VIBRATION else "not yet analysed")
    try:
        context = stored_context.from_stored(json.loads(row["context"]))
        if row["assessment"]:
            assessment = stored_assessment.from_stored(json.loads(row["assessment"]))
    except _DECAYED:
        flaw, source = "its record in the archive is damaged", row["source"]
        context = Context(
            time_s=row["time_s"],
            source=source,
            simulated=source == "simulated",
            channels=(),
            rest_noise_g=(),
            flaw=flaw,
        )
        assessment = not_assessed(flaw)
    return Event(
        id=row["id"],
        kind=Kind(row["kind"]),
        context=context,
        baseline_id=row["baseline_id"],
        maintenance=bool(row["maintenance"]),
        assessment=assessment,
        model_version=row["model_version"],
        software=row["software"],
        label=row["label"],
    )


def add(db: Db, capture: Capture) -> Event:
    """Adding the same capture again adds nothing."""
    context = capture.context
    if known := scalar(db, "SELECT id FROM events WHERE digest = ? AND time_s = ?", capture.digest, context.time_s):
        return get(db, known)
    seen_live = not context.imported
    before_s = last_time_s(db)
    idle_s = max(context.time_s - before_s, 0) if before_s and seen_live else None
    if idle_s is not None:
        context = context.model_copy(update={"conditions": Conditions(idle_h=idle_s / 3_600)})
    event_id = insert(
        db,
        "events",
        kind=capture.kind,
        time_s=context.time_s,
        source=context.source,
        baseline_id=baselines.current(db),
        maintenance=seen_live and maintenance.until(db, context.time_s) is not None,
        idle_s=idle_s,
        digest=capture.digest,
        context=stored_context.dumps(context),
    )
    insert(db, "waveforms", event_id=event_id, channels=len(capture.samples), samples=capture.blob)
    if context.commanded:
        insert(db, "unjudged", event_id=event_id)
    return get(db, event_id)


def get(db: Db, event_id: int) -> Event:
    row = db.execute(f"{_SELECT} WHERE e.id = ?", (min(max(event_id, 0), 2**62),)).fetchone()
    if row is None:
        raise NotFoundError(f"there is no event {event_id}; `daqmon events` lists them")
    return _event(row)


def capture(db: Db, event: Event) -> Capture:
    channels, blob, digest = db.execute(
        "SELECT channels, samples, digest FROM waveforms JOIN events ON id = event_id WHERE id = ?", (event.id,)
    ).fetchone()
    stored = Capture(event.context, np.frombuffer(blob, "<f4").reshape(channels, -1))
    if stored.digest != digest:
        raise DaqmonError(f"the waveform of event {event.id} is damaged; restore it from a backup")
    return stored


def with_samples(db: Db, wanted: Capture) -> int | None:
    return scalar(db, "SELECT id FROM events WHERE digest = ?", wanted.digest) or None


def last_time_s(db: Db) -> float | None:
    """Of the event added last. It tells one archive from another, and from its own backups."""
    row = db.execute(
        "SELECT time_s FROM events WHERE source != ? ORDER BY id DESC LIMIT 1", (IMPORT_SOURCE,)
    ).fetchone()
    return row[0] if row else None


def has_time(db: Db, time_s: float) -> bool:
    return bool(scalar(db, "SELECT id FROM events WHERE time_s = ? ORDER BY id DESC LIMIT 1", time_s))


def time_before_s(db: Db, time_s: float) -> float | None:
    found: float | None = db.execute("SELECT max(time_s) FROM events WHERE time_s < ?", (time_s,)).fetchone()[0]
    return found


def latest_source(db: Db) -> str | None:
    found = latest(db, 1, Filter(imported=False))
    return found[0].context.source if found else None


@dataclass(frozen=True)
class Filter:
    vibration: bool = False  # in place of the operations
    verdict: str | None = None
    since_s: float | None = None
    until_s: float | None = None
    baseline_id: int | None = None
    imported: bool = True

    def where(self) -> tuple[str, list[object]]:
        # The unary plus keeps SQLite walking ids in order, rather than sorting all that an index finds.
        tests = {
            "v.verdict = ?": self.verdict,
            "+e.time_s >= ?": self.since_s,
            "+e.time_s < ?": self.until_s,
            "e.baseline_id = ?": self.baseline_id,
            "e.source != ?": None if self.imported else IMPORT_SOURCE,
        }
        used = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join([f"e.kind {'=' if self.vibration else '!='} 'vibration'", *used]), list(used.values())

    @property
    def key(self) -> str:
        return "v.event_id" if self.verdict else "e.id"


OPERATIONS = Filter()


def latest(db: Db, count: int, only: Filter = OPERATIONS, before_id: int = 2**62) -> list[Event]:
    """Newest first."""
    where, values = only.where()
    query = f"{_SELECT} WHERE {where} AND {only.key} < ? ORDER BY {only.key} DESC LIMIT ?"
    found: list[Event] = []
    while len(found) < count:
        rows = db.execute(query, (*values, before_id, min(count - len(found), _PAGE))).fetchall()
        found += map(_event, rows)
        if len(rows) < _PAGE:
            break
        before_id = found[-1].id
    return found


def every(db: Db, only: Filter = OPERATIONS, after_id: int = 0) -> Iterator[Event]:
    """Oldest first."""
    where, values = only.where()
    query = f"{_SELECT} WHERE {where} AND {only.key} > ? ORDER BY {only.key} LIMIT {_PAGE}"
    while rows := db.execute(query, (*values, after_id)).fetchall():
        yield from map(_event, rows)
        after_id = rows[-1]["id"]


def several(db: Db, event_ids: Sequence[int]) -> list[Event]:
    return [get(db, event_id) for event_id in dict.fromkeys(event_ids)]
