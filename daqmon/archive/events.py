"""Events with their waveforms, the JSON in which they are stored, and the one filter by which they are selected."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from daqmon.archive import baselines, facts, labels, maintenance
from daqmon.archive.database import NO_ID, Db, column, insert, scalar, value
from daqmon.base.errors import DaqmonError, NotFoundError
from daqmon.domain import assessment as sequences
from daqmon.domain.assessment import Assessment, SequenceStep, not_assessed
from daqmon.domain.capture import IMPORT_SOURCE, SIMULATED_SOURCE, Capture, Context, Kind
from daqmon.domain.event import Event
from daqmon.domain.label import in_force
from daqmon_models.diagnosis import Verdict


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
_WITH_VERDICT = "WHERE verdict = ? AND event_id = id"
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


def find(db: Db, event_id: int | None) -> Event | None:
    """The event with this id, if the archive has it."""
    row = db.execute(f"{_SELECT} WHERE e.id = ?", (min(max(event_id or 0, 0), NO_ID),)).fetchone()
    return _event(db, row) if row else None


def get(db: Db, event_id: int) -> Event:
    """The event with this id. Raises `NotFoundError` if there is none."""
    event = find(db, event_id)
    if event is None:
        raise NotFoundError(f"there is no event {event_id}; `daqmon events` lists them")
    return event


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
    return value(db, int, "SELECT id FROM events WHERE digest = ?", wanted.digest)


def around(db: Db, time_s: float, within_s: float, most: int) -> list[Event]:
    """Up to `most` events within `within_s` of a time."""
    query = "SELECT id FROM events WHERE time_s BETWEEN ? AND ? LIMIT ?"
    return several(db, column(db, query, time_s - within_s, time_s + within_s, most))


def has_time(db: Db, time_s: float) -> bool:
    return bool(scalar(db, "SELECT id FROM events WHERE time_s = ? ORDER BY id DESC LIMIT 1", time_s))


def several(db: Db, event_ids: Iterable[int]) -> list[Event]:
    """The events with these ids, each once, in the order given."""
    return [get(db, event_id) for event_id in dict.fromkeys(event_ids)]


def existing(db: Db, event_ids: Iterable[int | None]) -> list[Event]:
    """Those of the events that the archive has, each once, oldest first."""
    found = [find(db, event_id) for event_id in sorted(set(filter(None, event_ids)))]
    return [event for event in found if event]


def sequence_of(db: Db, event: Event) -> list[Event]:
    """The events of this one's sequence that the archive still has, or this one alone."""
    return existing(db, event.sequence.event_ids if event.sequence else [event.id])


@dataclass(frozen=True)
class Period:
    """A span of time in seconds since 1970, from `since_s` up to but not including `until_s`."""

    since_s: float = float("-inf")
    until_s: float = float("inf")

    def includes(self, time_s: float) -> bool:
        return self.since_s <= time_s < self.until_s


ALL_TIME = Period()


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which events a query selects. A field that is left out does not restrict it."""

    imported: bool | None = None
    commanded: bool | None = None
    operations: bool = False  # only those that are one, by `Event.is_operation`
    concluded: bool = False  # only those that have their verdict
    kinds: tuple[Kind, ...] = ()
    verdict: str | None = None  # of any pole, except that an event is normal only if every pole is
    period: Period = ALL_TIME
    baseline_id: int | None = None

    def rows(self) -> tuple[str, list[object]]:
        """The FROM and WHERE clauses that select these events, and their parameters."""
        clauses = ["time_s >= ?", "time_s < ?"]
        values: list[object] = [self.period.since_s, self.period.until_s]
        if self.imported is not None:
            clauses.append(f"NOT ({_LIVE})" if self.imported else _LIVE)
        if self.commanded is not None:
            clauses.append("commanded" if self.commanded else "NOT commanded")
        if self.operations:
            clauses.append("operation")
        if self.concluded:
            clauses.append("id NOT IN (SELECT event_id FROM unjudged)")
        if self.kinds:
            clauses.append(f"kind IN ({', '.join('?' * len(self.kinds))})")
            values += self.kinds
        if self.verdict:
            table = "verdicts" if self.verdict == Verdict.NORMAL else "pole_verdicts"
            clauses.append(f"EXISTS (SELECT 1 FROM {table} INDEXED BY {table}_by_verdict {_WITH_VERDICT})")
            values.append(self.verdict)
        if self.baseline_id is not None:
            clauses.append("baseline_id = ?")
            values.append(self.baseline_id)
        # Both indexes are in order of id and hold every column above, so that no query sorts or reads a context.
        index = "live_events" if self.imported is False else "events_listed"
        return f"FROM events INDEXED BY {index} WHERE {' AND '.join(clauses)}", values


COMMANDED = Filter(commanded=True)
UNCOMMANDED = Filter(commanded=False)
OPERATIONS = Filter(operations=True)
LIVE = Filter(imported=False)
CONCLUDED = Filter(imported=False, operations=True, concluded=True)


def ids_before(db: Db, only: Filter, before_id: int, most: int) -> list[int]:
    """The ids of the selected events before `before_id`, newest first."""
    rows, values = only.rows()
    return column(db, f"SELECT id {rows} AND id < ? ORDER BY id DESC LIMIT ?", *values, before_id, most)


def ids_from(db: Db, only: Filter, first_id: int, most: int) -> list[int]:
    """The ids of the selected events from `first_id` on, oldest first."""
    rows, values = only.rows()
    return column(db, f"SELECT id {rows} AND id >= ? ORDER BY id LIMIT ?", *values, first_id, most)


def latest(db: Db, most: int, only: Filter = COMMANDED) -> list[Event]:
    """The latest of the selected events, newest first."""
    return several(db, ids_before(db, only, NO_ID, most))


def last(db: Db, only: Filter) -> Event | None:
    return next(iter(latest(db, 1, only)), None)


def every(db: Db, only: Filter = COMMANDED, after_id: int = 0) -> Iterator[Event]:
    """Every selected event after `after_id`, oldest first."""
    while event_ids := ids_from(db, only, after_id + 1, _PAGE_ROWS):
        yield from (get(db, event_id) for event_id in event_ids)
        after_id = event_ids[-1]


def count(db: Db, only: Filter, after_id: int = 0) -> int:
    rows, values = only.rows()
    return scalar(db, f"SELECT count(*) {rows} AND id > ?", *values, after_id)


def answer_counts(db: Db, only: Filter) -> Counter[str]:
    """The number of selected events with each answer: a known fault's name, or else the verdict."""
    rows, values = only.rows()
    query = f"""SELECT (
            SELECT CASE WHEN verdict = ? AND json_valid(assessment) THEN json_extract(assessment, '$.fault')
                ELSE verdict END FROM verdicts WHERE event_id = id
        ) AS answer, count(*) {rows} GROUP BY answer ORDER BY answer != ?"""
    counts: Counter[str] = Counter()
    for answer, number in db.execute(query, (Verdict.KNOWN_FAULT, *values, Verdict.NORMAL)):
        counts[answer or Verdict.UNASSESSED.value] += number
    return counts


def last_time_s(db: Db, before_s: float = ALL_TIME.until_s) -> float | None:
    """The time of the daemon's last event. A change in it can reveal that the archive was replaced or restored."""
    rows, values = Filter(imported=False, period=Period(until_s=before_s)).rows()
    return value(db, float, f"SELECT time_s {rows} ORDER BY id DESC LIMIT 1", *values)


def latest_source(db: Db) -> str | None:
    """The source of the daemon's last event."""
    event = last(db, LIVE)
    return event.context.source if event else None
