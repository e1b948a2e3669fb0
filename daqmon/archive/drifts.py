"""Drifts: the pole, kind of operation and measure of each trend warning. A drift outlasts its acknowledgement."""

import time
from dataclasses import dataclass

from daqmon.archive.database import Db, insert, scalar
from daqmon.domain.capture import Kind


@dataclass(frozen=True)
class DriftRecord:
    """One drift, with the alarm that announced it."""

    alarm_id: int
    kind: Kind
    sensor: int
    measure: str | None  # its key; None for a warning from before schema 3


def add(db: Db, alarm_id: int, kind: Kind, sensor: int, measure: str) -> None:
    insert(db, "drifts", alarm_id=alarm_id, kind=kind, sensor=sensor, measure=measure)


def _records(db: Db, where: str, *values: object) -> list[DriftRecord]:
    rows = db.execute(f"SELECT alarm_id, kind, sensor, measure FROM drifts WHERE {where} ORDER BY rowid", values)
    return [DriftRecord(alarm_id, Kind(kind), sensor, measure) for alarm_id, kind, sensor, measure in rows]


def ongoing(db: Db, sensor: int) -> list[DriftRecord]:
    """This pole's drifts that have not ended, oldest first."""
    return _records(db, "ended_s IS NULL AND sensor = ?", sensor)


def of_alarm(db: Db, alarm_id: int) -> list[DriftRecord]:
    return _records(db, "alarm_id = ?", alarm_id)


def baseline_id(db: Db, drift: DriftRecord) -> int:
    """The baseline in which the drift was found."""
    return scalar(
        db, "SELECT baseline_id FROM alarms a JOIN events e ON e.id = event_id WHERE a.id = ?", drift.alarm_id
    )


def end(db: Db, drift: DriftRecord) -> None:
    query = "UPDATE drifts SET ended_s = ? WHERE alarm_id = ? AND kind = ? AND sensor = ? AND measure IS ?"
    db.execute(query, (time.time(), drift.alarm_id, drift.kind, drift.sensor, drift.measure))
