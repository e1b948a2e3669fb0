"""Events with their waveforms, and the JSON in which their context and assessment are stored."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from daqmon.archive import baselines, facts, labels, maintenance, pole_verdicts
from daqmon.archive.database import NO_ID, Db, insert, scalar
from daqmon.base.errors import DaqmonError, NotFoundError
from daqmon.domain import assessment as sequences
from daqmon.domain.assessment import Assessment, SequenceStep, not_assessed
from daqmon.domain.capture import IMPORT_SOURCE, SIMULATED_SOURCE, Capture, Context, Kind
from daqmon.domain.event import Event
from daqmon.domain.label import in_force


def context_json(context: Context) -> str:
    """A context as the archive and rescue files hold it. A field's name changes only with a migration."""
    return json.dumps(context.model_dump(warnings=False))  # pydantic's own JSON would turn NaN into null


def assessment_json(assessment: Assessment, signatures: bool) -> str:
    """An assessment as JSON. The archive leaves `signatures` out, since it keeps them in a column of their own."""
    fields = assessment.model_dump(exclude={"conditions"}, warnings=False)  # those are stored with the context
    for diagnosis in (fields, *fields["channels"].values()):
        if not signatures:
            del diagnosis["signature"]
    return json.dumps(fields, separators=(",", ":"))


JSON_ERRORS = (ValueError, KeyError, TypeError, AttributeError)  # what reading damaged JSON can raise
_LAST_TIME_S = 253_370_764_800  # the year 9999
_KINDS = {kind.value: kind for kind in Kind}
_SAMPLE_BYTES = 4
_PAGE_ROWS = 500  # rows per query, so that a long listing never holds the daemon's writes up
_LIVE = f"source != '{IMPORT_SOURCE}'"  # spelt out, or SQLite would not use its index of these
_SELECT = """
    SELECT e.*, v.assessment, v.model_version, v.software, s.name, s.dead_time_ms, s.close_open_ms,
           (SELECT group_concat(event_id) FROM sequences WHERE first_id = s.first_id) AS members,
           (SELECT seconds FROM recharges WHERE event_id = e.id) AS recharge_s,
           EXISTS (SELECT 1 FROM labels WHERE event_id = e.id) AS labelled
    FROM events e LEFT JOIN verdicts v ON v.event_id = e.id
    LEFT JOIN sequences s ON s.event_id =
        (SELECT max(event_id) FROM sequences WHERE first_id = (SELECT first_id FROM sequences WHERE event_id = e.id))
"""


def _context(row: sqlite3.Row) -> Context:
    """The row's capture context or, if that is damaged, a minimal one that says so."""
    try:
        context = Context.model_validate(json.loads(row["context"]))
    except JSON_ERRORS:
        context = Context(
            time_s=row["time_s"],
            source=row["source"],
            simulated=row["source"] == SIMULATED_SOURCE,
            channels=(),
            command=Kind.OPENING if row["commanded"] else None,
            rest_noise_g=(),
            flaw="its record in the archive is damaged",
        )
    # The first release imported whatever time a file gave. One that is out of range reads as 1970.
    return context if 0 <= context.time_s < _LAST_TIME_S else context.model_copy(update={"time_s": 0.0})


def _assessment(row: sqlite3.Row, context: Context) -> Assessment:
    """The row's assessment or, if it is missing or damaged, an `unassessed` one that says why."""
    if row["assessment"] is None:
        reason = context.flaw or ("vibration with no command" if row["kind"] == Kind.VIBRATION else "not yet analysed")
    elif not context.channels:
        reason = str(context.flaw)
    else:
        try:
            return Assessment.model_validate(json.loads(row["assessment"]) | {"conditions": context.conditions})
        except JSON_ERRORS:
            reason = "its verdict in the archive is damaged; `daqmon recompute` works it out again"
    return not_assessed(reason, conditions=context.conditions)


def _event(db: Db, row: sqlite3.Row) -> Event:
    """Build an event from its row. A damaged part reads as missing, so that it cannot stop the daemon."""
    context, sequence = _context(row), None
    if row["name"]:
        step = SequenceStep(name=row["name"], dead_time_ms=row["dead_time_ms"], close_open_ms=row["close_open_ms"])
        sequence = sequences.Sequence(step, tuple(sorted(map(int, row["members"].split(",")))))
    return Event(
        id=row["id"],
        kind=_KINDS.get(row["kind"]) or context.command or Kind.VIBRATION,
        context=context,
        baseline_id=row["baseline_id"],
        maintenance=bool(row["maintenance"]),
        assessment=_assessment(row, context),
        model_version=row["model_version"],
        software=row["software"],
        labels=tuple(in_force(labels.history(db, row["id"]), len(context.sensors))) if row["labelled"] else (),
        sequence=sequence,
        recharge_s=row["recharge_s"],
    )


def add(db: Db, capture: Capture) -> Event:
    """Store a capture as an unjudged event. A capture that is already stored gives its existing event."""
    context, idle_h = capture.context, capture.context.conditions.idle_h
    if known := scalar(db, "SELECT id FROM events WHERE digest = ? AND time_s = ?", capture.digest, context.time_s):
        return get(db, known)
    event_id = insert(
        db,
        "events",
        id=highest_id(db) + 1,
        kind=capture.kind,
        commanded=context.commanded,
        operation=capture.kind is not Kind.VIBRATION,  # until its verdict says
        time_s=context.time_s,
        source=context.source,
        baseline_id=baselines.current(db),
        maintenance=not context.imported and maintenance.until(db, context.time_s) is not None,
        idle_s=None if idle_h is None else 3_600 * idle_h,
        digest=capture.digest,
        context=context_json(context),
    )
    insert(db, "waveforms", event_id=event_id, channels=len(capture.samples), samples=capture.blob)
    insert(db, "unjudged", event_id=event_id)
    return get(db, event_id)


def recognise(db: Db, event: Event, capture: Capture) -> Event:
    """The event with the kind that its analysis has recognised. One that has its verdict stays as it is."""
    if event.software or capture.context.recognised in (None, event.context.recognised):
        return event
    values = (capture.kind, context_json(capture.context), event.id)
    db.execute("UPDATE events SET kind = ?, context = ? WHERE id = ?", values)
    return replace(event, kind=capture.kind, context=capture.context)


def last_id(db: Db) -> int:
    return scalar(db, "SELECT max(id) FROM events")


def highest_id(db: Db) -> int:
    """The highest event id that this archive, or one that it replaced, has given out."""
    return max(last_id(db), int(facts.get(db, facts.HIGHEST_EVENT_ID) or 0))


def exists(db: Db, event_id: int) -> bool:
    return bool(scalar(db, "SELECT id FROM events WHERE id = ?", event_id))


def get(db: Db, event_id: int) -> Event:
    """The event with this id. Raises `NotFoundError` if there is none."""
    row = db.execute(f"{_SELECT} WHERE e.id = ?", (min(max(event_id, 0), NO_ID),)).fetchone()
    if row is None:
        raise NotFoundError(f"there is no event {event_id}; `daqmon events` lists them")
    return _event(db, row)


def capture(db: Db, event: Event) -> Capture:
    """Load an event's samples. Raises `DaqmonError` if they do not match their digest."""
    query = "SELECT channels, samples, digest FROM waveforms JOIN events ON id = event_id WHERE id = ?"
    channels, blob, digest = db.execute(query, (event.id,)).fetchone() or (0, b"", "")
    if 0 < channels == len(event.context.channels) and len(blob) % (_SAMPLE_BYTES * channels) == 0:
        stored = Capture(event.context, np.frombuffer(blob, "<f4").reshape(channels, -1))
        if stored.digest == digest:
            return stored
    raise DaqmonError(f"the waveform of event {event.id} is damaged; restore it from a backup")


def with_samples(db: Db, wanted: Capture) -> int | None:
    """The id of an event whose samples are identical to this capture's, if there is one."""
    return scalar(db, "SELECT id FROM events WHERE digest = ?", wanted.digest) or None


def around(db: Db, time_s: float, within_s: float, most: int) -> list[Event]:
    """Up to `most` events within `within_s` of a time."""
    query = "SELECT id FROM events WHERE time_s BETWEEN ? AND ? LIMIT ?"
    return several(db, [row[0] for row in db.execute(query, (time_s - within_s, time_s + within_s, most))])


def _last_live(db: Db) -> sqlite3.Row | None:
    newest = f"(SELECT max(id) FROM events INDEXED BY seen_live WHERE {_LIVE} AND commanded = ?)"
    query = f"SELECT time_s, source FROM events WHERE id IN ({newest}, {newest}) ORDER BY id DESC LIMIT 1"
    row: sqlite3.Row | None = db.execute(query, (True, False)).fetchone()
    return row


def last_time_s(db: Db) -> float | None:
    """The time of the daemon's last event. A change in it can reveal that the archive was replaced or restored."""
    row = _last_live(db)
    return row["time_s"] if row else None


def has_time(db: Db, time_s: float) -> bool:
    return bool(scalar(db, "SELECT id FROM events WHERE time_s = ? ORDER BY id DESC LIMIT 1", time_s))


def time_before_s(db: Db, time_s: float) -> float | None:
    """The time of the last event before `time_s` that was not imported."""
    row = db.execute(
        f"SELECT time_s FROM events WHERE time_s < ? AND {_LIVE} ORDER BY time_s DESC", (time_s,)
    ).fetchone()
    return row[0] if row else None


def latest_source(db: Db) -> str | None:
    """The source of the last event that was not imported."""
    row = _last_live(db)
    return row["source"] if row else None


@dataclass(frozen=True)
class Filter:
    """Which events a query selects. A field that is None does not restrict it."""

    vibration: bool = False  # the events with no command, in place of those with one
    verdict: str | None = None
    since_s: float | None = None
    until_s: float | None = None
    baseline_id: int | None = None
    imported: bool = True
    kind: Kind | None = None
    operations: bool = False  # the operations, commanded or not, in place of the events with a command
    concluded: bool = False  # only those that have their verdict

    def where(self) -> tuple[str, list[object]]:
        """The SQL condition, and its parameters."""
        # A unary plus keeps SQLite walking ids in order, rather than sorting all that an index finds.
        column = "e.operation" if self.operations else "e.commanded"
        clauses = [f"+{column} = ?" if self.verdict else f"{column} = ?"]
        values: list[object] = [self.operations or not self.vibration]
        if self.verdict is not None:
            clauses.append(f"e.id IN ({pole_verdicts.matching(self.verdict)})")
            values.append(self.verdict)
        if self.since_s is not None:
            clauses.append("+e.time_s >= ?")
            values.append(self.since_s)
        if self.until_s is not None:
            clauses.append("+e.time_s < ?")
            values.append(self.until_s)
        if self.baseline_id is not None:
            clauses.append("e.baseline_id = ?")
            values.append(self.baseline_id)
        if self.kind is not None:
            clauses.append("e.kind = ?")
            values.append(self.kind)
        if self.concluded:
            clauses.append("v.event_id NOT NULL")
        if not self.imported:
            clauses.append(f"e.{_LIVE}")
        return " AND ".join(clauses), values


COMMANDED = Filter()
OPERATIONS = Filter(operations=True)
CONCLUDED = Filter(imported=False, operations=True, concluded=True)


def latest(db: Db, count: int, only: Filter = COMMANDED, before_id: int = NO_ID) -> list[Event]:
    """The latest `count` events that pass the filter, newest first."""
    where, values = only.where()
    query = f"{_SELECT} WHERE {where} AND e.id < ? ORDER BY e.id DESC LIMIT ?"
    found: list[Event] = []
    while len(found) < count:
        rows = db.execute(query, (*values, before_id, min(count - len(found), _PAGE_ROWS))).fetchall()
        found += (_event(db, row) for row in rows)
        if len(rows) < _PAGE_ROWS:
            break
        before_id = found[-1].id
    return found


def every(db: Db, only: Filter = COMMANDED, after_id: int = 0) -> Iterator[Event]:
    """Every event after `after_id` that passes the filter, oldest first."""
    where, values = only.where()
    query = f"{_SELECT} WHERE {where} AND e.id > ? ORDER BY e.id LIMIT {_PAGE_ROWS}"
    while rows := db.execute(query, (*values, after_id)).fetchall():
        yield from (_event(db, row) for row in rows)
        after_id = rows[-1]["id"]


def several(db: Db, event_ids: Sequence[int]) -> list[Event]:
    """The events with these ids, each once, in the order given."""
    return [get(db, event_id) for event_id in dict.fromkeys(event_ids)]
