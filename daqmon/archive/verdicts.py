"""Verdicts, with each pole's own, and the measures, sequences and tallies that are stored with them."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daqmon import __version__
from daqmon.archive import baselines, events, facts, journal, labels
from daqmon.archive.database import NO_ID, Db, column, insert, scalar
from daqmon.domain.assessment import Assessment, Outcome, SequenceStep
from daqmon.domain.breaker_model import LEARNED_KINDS
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon_models.arrays import Floats
from daqmon_models.diagnosis import Grade, Verdict
from daqmon_models.measures import DELAY, DISTANCE, DURATION
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS

_MOST_HALF_FLOAT = 60_000


def add(db: Db, event: Event, assessment: Assessment, model_version: int | None) -> bool:
    """Store an event's verdict and measures. Returns False, with nothing changed, if it already has them."""
    if not scalar(db, "SELECT event_id FROM unjudged WHERE event_id = ?", event.id):
        return False
    event, seen_live = replace(event, assessment=assessment), not event.context.imported
    db.execute("UPDATE events SET operation = ? WHERE id = ?", (event.is_operation, event.id))
    db.execute("DELETE FROM unjudged WHERE event_id = ?", (event.id,))
    insert(
        db,
        "verdicts",
        event_id=event.id,
        verdict=assessment.verdict,
        kind=event.direction,
        learnable_for=event.baseline_id if assessment.usable and seen_live else None,
        model_version=model_version,
        software=__version__,
        signature=np.clip(assessment.signature, -_MOST_HALF_FLOAT, _MOST_HALF_FLOAT).astype("<f2").tobytes(),
        assessment=events.assessment_json(assessment, signatures=False),
    )
    is_counted = seen_live and event.is_operation
    _add_poles(db, event, event.direction if is_counted and event.kind is not Kind.VIBRATION else None)
    if assessment.fault:
        labels.register_fault(db, assessment.fault)
    if seen_live:
        _add_measures(db, event, assessment)
        _add_to_sequence(db, event, assessment.sequence)
        if assessment.start_ms is not None or assessment.outcome is Outcome.MOVED:
            facts.put(db, facts.LAST_MOVED_S, event.time_s)
    if is_counted:
        tally = "INSERT INTO tallies VALUES (?, 1) ON CONFLICT (verdict) DO UPDATE SET count = count + 1"
        db.execute(tally, (assessment.verdict,))
        journal.judged(db, event.id, event.time_s)
    return True


def _add_poles(db: Db, event: Event, kind: Kind | None) -> None:
    """Store each pole's verdict. `kind` is None for an event that is not an operation seen by the daemon."""
    for sensor, pole in enumerate(event.poles):
        diagnosis = event.diagnosis_of(pole)
        insert(
            db,
            "pole_verdicts",
            event_id=event.id,
            sensor=sensor,
            pole=pole,
            kind=None if event.leaves_idle(pole) else kind,
            verdict=diagnosis.verdict,
            grade=None if diagnosis.grade is Grade.UNKNOWN else diagnosis.grade,
            distance=diagnosis.measures.distance if diagnosis.measures else None,
        )


def _add_to_sequence(db: Db, event: Event, step: SequenceStep | None) -> None:
    if step is None:
        return
    before = db.execute("SELECT first_id, name FROM sequences ORDER BY event_id DESC LIMIT 1").fetchone()
    follows = before is not None and before["name"] == step.name[:-1]
    insert(
        db,
        "sequences",
        event_id=event.id,
        first_id=before["first_id"] if follows else event.id,
        name=step.name,
        dead_time_ms=step.dead_time_ms,
        close_open_ms=step.close_open_ms,
    )


def _add_measures(db: Db, event: Event, assessment: Assessment) -> None:
    if not event.is_plain:
        return  # its circumstances would show in the trend as a change of the breaker's
    for channel, diagnosis in enumerate(assessment.channels.values()):
        measures = diagnosis.measures
        is_against_baseline = measures and any(one.of(measures) is not None for one in (DISTANCE, DELAY, DURATION))
        if measures and is_against_baseline:
            insert(
                db,
                "measures",
                baseline_id=baselines.of_sensor(db, channel, event.baseline_id),
                kind=event.direction,
                channel=channel,
                event_id=event.id,
                normal=not diagnosis.verdict.is_fault,
                figures=json.dumps(measures.model_dump(exclude_none=True)),
            )


class PoleOperation(NamedTuple):
    """How one pole was judged in one operation."""

    event_id: int
    time_s: float
    baseline_id: int
    pole: str
    grade: Grade | None  # `defective` too for a fault that began a defect with no monitor, such as a failure to move
    distance: float | None


def pole_operations(db: Db, sensor: int, kind: Kind, ids: range) -> Iterator[PoleOperation]:
    """A sensor's operations of one kind among these events, oldest first.

    A fault that no monitor graded, such as a failure to move, counts as `defective` if it began a defect.
    """
    query = """SELECT event_id, time_s, baseline_id, pole, distance,
            CASE WHEN grade IS NULL AND verdict LIKE '%fault'
                AND EXISTS (SELECT 1 FROM defects d WHERE d.event_id = p.event_id AND d.pole = p.pole)
            THEN 'defective' ELSE grade END
        FROM pole_verdicts p INDEXED BY pole_verdicts_by_kind CROSS JOIN events ON id = event_id
        WHERE p.kind = ? AND event_id >= ? AND event_id < ? AND sensor = ? ORDER BY event_id"""
    rows = db.execute(query, (kind, ids.start, ids.stop, sensor)).fetchall()
    for event_id, time_s, baseline_id, pole, distance, grade in rows:
        yield PoleOperation(event_id, time_s, baseline_id, pole, Grade(grade) if grade else None, distance)


def last_operation_id(db: Db, kind: Kind) -> int | None:
    """The id of the last opening, or closing, that has its verdict."""
    return scalar(db, "SELECT max(event_id) FROM pole_verdicts WHERE kind = ?", kind) or None


def deciding_ids(db: Db, pole: str, repaired_after_id: int) -> list[int]:
    """The operations that can bear on a pole's condition, with 0 for each that it has not made.

    They are its last faulty one and, of each kind: its last, its last graded, and its first normal ones after that
    fault and after its repair.
    """
    last_fault = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_verdict
        WHERE verdict = ? AND pole = ? AND kind NOT NULL ORDER BY event_id DESC LIMIT 1"""
    last = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_kind
        WHERE pole = ? AND kind = ? ORDER BY event_id DESC LIMIT 1"""
    last_graded = "SELECT max(event_id) FROM pole_verdicts WHERE pole = ? AND kind = ? AND grade NOT NULL"
    fault_id = max(scalar(db, last_fault, verdict, pole) for verdict in Verdict if verdict.is_fault)
    ids = [fault_id]
    for kind in LEARNED_KINDS:
        ids += [scalar(db, query, pole, kind) for query in (last, last_graded)]
        ids += [next_normal_id(db, pole, kind, after_id) for after_id in {fault_id, repaired_after_id}]
    return ids


def next_normal_id(db: Db, pole: str, kind: Kind, after_id: int) -> int:
    """The id of this pole's first plain and normal operation of this kind after that event, or 0."""
    query = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_kind
        WHERE kind = ? AND event_id > ? AND pole = ? AND verdict = ? ORDER BY event_id LIMIT 1"""
    while after_id := scalar(db, query, kind, after_id, pole, Verdict.NORMAL):
        event = events.find(db, after_id)
        if event and event.is_plain:
            return event.id
    return 0


def unjudged(db: Db) -> list[int]:
    """The ids of the events that have no verdict yet, oldest first."""
    return column(db, "SELECT event_id FROM unjudged ORDER BY event_id")


def count_retry(db: Db, event_id: int) -> int:
    """Count one more attempt to judge an event, and return the total."""
    db.execute("UPDATE unjudged SET retries = retries + 1 WHERE event_id = ?", (event_id,))
    return scalar(db, "SELECT retries FROM unjudged WHERE event_id = ?", event_id)


def learnable_ids(db: Db, kind: Kind, most: int) -> list[int]:
    """The ids of the present baseline's first openings, or closings, that are usable for training."""
    query = "SELECT event_id FROM verdicts WHERE learnable_for = ? AND kind = ? ORDER BY event_id LIMIT ?"
    return column(db, query, baselines.current(db), kind, most)


def learnable(db: Db, kind: Kind = Kind.OPENING) -> int:
    """The number of operations that are usable for training, counted as far as a baseline needs."""
    return len(learnable_ids(db, kind, ADVISED_HEALTHY_RECORDS))


def tallies(db: Db) -> dict[str, int]:
    """The number of operations with each verdict, imports excluded."""
    return {verdict.value: 0 for verdict in Verdict} | dict(db.execute("SELECT verdict, count FROM tallies").fetchall())


def signatures(db: Db, verdict: str, count: int, before_id: int = NO_ID) -> dict[int, Floats]:
    """The signatures of the latest events with this verdict, by event id."""
    query = "SELECT event_id, signature FROM verdicts WHERE verdict = ? AND event_id < ? ORDER BY event_id DESC LIMIT ?"
    rows = db.execute(query, (verdict, before_id, count)).fetchall()
    return {event_id: np.frombuffer(blob, "<f2").astype(np.float64) for event_id, blob in rows if blob}
