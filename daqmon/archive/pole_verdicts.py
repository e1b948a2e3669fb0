"""Each pole's own verdict and grade on each event, indexed for filters and for the breaker's condition."""

from collections.abc import Iterator
from typing import NamedTuple

from daqmon.archive.database import Db, insert, scalar
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon_models.diagnosis import Grade, Verdict


def add_poles(db: Db, event: Event, kind: Kind | None) -> None:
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


def last_own_id(db: Db, pole: str, kind: Kind) -> int:
    """The id of the last operation of this kind in which this pole had a part, or 0."""
    query = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_kind
        WHERE kind = ? AND pole = ? ORDER BY event_id DESC LIMIT 1"""
    return scalar(db, query, kind, pole)


def last_graded_id(db: Db, pole: str, kind: Kind) -> int:
    """The id of this pole's last operation of this kind that was graded, or 0."""
    query = "SELECT max(event_id) FROM pole_verdicts WHERE pole = ? AND kind = ? AND grade NOT NULL"
    return scalar(db, query, pole, kind)


def last_fault_id(db: Db, pole: str) -> int:
    """The id of this pole's last faulty operation, or 0."""
    query = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_verdict
        WHERE verdict = ? AND pole = ? AND kind NOT NULL ORDER BY event_id DESC LIMIT 1"""
    return max(scalar(db, query, verdict, pole) for verdict in Verdict if verdict.is_fault)


def next_normal_id(db: Db, pole: str, kind: Kind, after_id: int) -> int:
    """The id of this pole's first normal operation of this kind after that event, or 0."""
    query = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_kind
        WHERE kind = ? AND event_id > ? AND pole = ? AND verdict = ? ORDER BY event_id LIMIT 1"""
    return scalar(db, query, kind, after_id, pole, Verdict.NORMAL)
