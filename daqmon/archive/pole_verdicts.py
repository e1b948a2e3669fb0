"""Each sensor's own verdict on each event, indexed for filters and for the breaker's condition."""

from daqmon.archive.database import Db, insert, scalar
from daqmon.domain.capture import Kind
from daqmon_models.diagnosis import Verdict


def add(db: Db, event_id: int, kind: Kind | None, verdicts: list[Verdict]) -> None:
    """Store each sensor's verdict. `kind` is None for an event that is not an operation seen by the daemon."""
    for sensor, verdict in enumerate(verdicts):
        insert(db, "pole_verdicts", event_id=event_id, sensor=sensor, kind=kind, verdict=verdict)


def last_operation_id(db: Db, kind: Kind) -> int | None:
    """The id of the last opening, or closing, that has its verdict."""
    return scalar(db, "SELECT max(event_id) FROM pole_verdicts WHERE kind = ?", kind) or None


def neighbour_ids(db: Db, kind: Kind, event_id: int) -> tuple[int, int]:
    """The ids of the operations of this kind just before and just after an event; 0 where there is none."""
    return (
        scalar(db, "SELECT max(event_id) FROM pole_verdicts WHERE kind = ? AND event_id < ?", kind, event_id),
        scalar(db, "SELECT min(event_id) FROM pole_verdicts WHERE kind = ? AND event_id > ?", kind, event_id),
    )


def last_fault_id(db: Db, sensor: int) -> int:
    """The id of this pole's last faulty operation, or 0."""
    query = """SELECT event_id FROM pole_verdicts INDEXED BY pole_verdicts_by_verdict
        WHERE verdict = ? AND sensor = ? AND kind NOT NULL ORDER BY event_id DESC LIMIT 1"""
    return max(scalar(db, query, verdict, sensor) for verdict in Verdict if verdict.is_fault)


def next_normal_s(db: Db, sensor: int, after_id: int, kind: Kind | None = None) -> float | None:
    """The time of this pole's first normal operation after that event: of the given kind, or of either."""
    query = """SELECT time_s FROM pole_verdicts p INDEXED BY pole_verdicts_by_verdict JOIN events ON id = event_id
        WHERE verdict = ? AND event_id > ? AND sensor = ? AND p.kind = coalesce(?, p.kind) ORDER BY event_id LIMIT 1"""
    row = db.execute(query, (Verdict.NORMAL, after_id, sensor, kind)).fetchone()
    return float(row[0]) if row else None


def matching(verdict: str) -> str:
    """SQL for the ids of the events that a filter by this verdict finds. It takes the verdict as its one parameter.

    Any pole's verdict matches, except that an event is normal only if every pole is.
    """
    table = "verdicts" if verdict == Verdict.NORMAL else "pole_verdicts"
    return f"SELECT event_id FROM {table} INDEXED BY {table}_by_verdict WHERE verdict = ?"
