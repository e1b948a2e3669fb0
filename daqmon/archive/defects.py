"""Defects, which critical breaker alarms begin, and the repairs that end them."""

import json
import sqlite3
import time
from collections.abc import Collection
from dataclasses import dataclass

from daqmon.archive import events
from daqmon.archive.database import Db, insert, poles_as_json, scalar
from daqmon.domain.capture import Kind
from daqmon.domain.label import SENSOR_PROBLEM, Poles
from daqmon_models.settings import HEALTHY

_NOT_A_DEFECT = (HEALTHY, SENSOR_PROBLEM)
_LATEST_LABEL = """SELECT label FROM labels l WHERE l.event_id = {event_id}
    AND (sensors IS NULL OR :sensor IN (SELECT value FROM json_each(sensors))) ORDER BY id DESC LIMIT 1"""
# A pole's defects since its last repair, less those whose latest label says that the breaker was not at fault.
_UNREPAIRED = f"""
    FROM defects d WHERE (sensor IS NULL OR sensor = :sensor)
    AND coalesce(d.event_id > :after_event_id, alarm_id > :after_alarm_id)
    AND coalesce(({_LATEST_LABEL.format(event_id="d.event_id")}), '') NOT IN {_NOT_A_DEFECT}"""


@dataclass(frozen=True)
class Repair:
    """A recorded repair. It covers the defects up to `after_event_id` and `after_alarm_id`."""

    time_s: float
    author: str
    note: str
    kinds: list[Kind]  # of the operations that must be normal again to prove it
    after_event_id: int
    after_alarm_id: int


def _affected_poles(db: Db, event_id: int | None, sensors: Collection[int] = ()) -> list[sqlite3.Row]:
    """The event's poles at these positions, or else its abnormal ones, or all of them where none is singled out."""
    poles = db.execute("SELECT sensor, kind FROM pole_verdicts WHERE event_id = ?", (event_id,)).fetchall()
    if poles and event_id is not None and not sensors:
        sensors = events.get(db, event_id).assessment.abnormal_poles
    return [pole for pole in poles if pole["sensor"] in sensors] or poles


def is_cleared(db: Db, event_id: int) -> bool:
    """Whether every pole that the event affected has since been repaired, or labelled as not at fault."""
    poles = _affected_poles(db, event_id)
    for pole in poles:
        parameters = {"event_id": event_id, "sensor": pole["sensor"]}
        label = db.execute(_LATEST_LABEL.format(event_id=":event_id"), parameters).fetchone()
        repair = last_repair(db, pole["sensor"])
        if not (label and label[0] in _NOT_A_DEFECT) and not (repair and repair.after_event_id >= event_id):
            return False
    return bool(poles)


def add(db: Db, alarm_id: int, event_id: int | None, sensors: Collection[int] = ()) -> None:
    """Record a defect on the poles at these positions or, with none given, on those that the event affected."""
    poles = _affected_poles(db, event_id, sensors)
    for pole in poles:
        insert(db, "defects", alarm_id=alarm_id, event_id=event_id, sensor=pole["sensor"], kind=pole["kind"])
    if not poles:
        insert(db, "defects", alarm_id=alarm_id)


def poles_of(db: Db, event_id: int) -> frozenset[int]:
    """The poles on which this event's alarms recorded a defect."""
    rows = db.execute("SELECT sensor FROM defects WHERE event_id = ? AND sensor NOT NULL", (event_id,))
    return frozenset(sensor for (sensor,) in rows)


def add_repair(db: Db, author: str, note: str, sensors: Poles, kinds: set[Kind]) -> None:
    """Record a repair that covers every defect of these poles so far."""
    insert(
        db,
        "repairs",
        time_s=time.time(),
        author=author,
        note=note,
        sensors=poles_as_json(sensors),
        kinds=json.dumps(sorted(kinds)),
        after_event_id=events.highest_id(db),
        after_alarm_id=scalar(db, "SELECT max(id) FROM alarms"),
    )


def last_repair(db: Db, sensor: int, *, needing_proof: bool = False) -> Repair | None:
    """The latest repair that covers this pole, or None.

    With `needing_proof`, only repairs that needed a normal operation afterwards count.
    """
    query = """SELECT time_s, author, note, kinds, after_event_id, after_alarm_id FROM repairs
        WHERE (sensors IS NULL OR ? IN (SELECT value FROM json_each(sensors))) AND (kinds != '[]' OR NOT ?)
        ORDER BY id DESC LIMIT 1"""
    row = db.execute(query, (sensor, needing_proof)).fetchone()
    if row is None:
        return None
    time_s, author, note, kinds, after_event_id, after_alarm_id = row
    return Repair(time_s, author, note, [Kind(kind) for kind in json.loads(kinds)], after_event_id, after_alarm_id)


def _select_unrepaired(db: Db, sensor: int, query: str) -> list[sqlite3.Row]:
    repair = last_repair(db, sensor)
    parameters = {
        "sensor": sensor,
        "after_event_id": repair.after_event_id if repair else 0,
        "after_alarm_id": repair.after_alarm_id if repair else 0,
    }
    return db.execute(query, parameters).fetchall()


def unrepaired_alarm_ids(db: Db, sensor: int) -> tuple[int, int] | None:
    """The first and the latest alarm of this pole's present defect; None if it has none."""
    first = _select_unrepaired(db, sensor, f"SELECT alarm_id {_UNREPAIRED} ORDER BY rowid LIMIT 1")
    latest = _select_unrepaired(db, sensor, f"SELECT alarm_id {_UNREPAIRED} ORDER BY rowid DESC LIMIT 1")
    return (first[0][0], latest[0][0]) if first and latest else None


def unrepaired_kinds(db: Db, sensor: int) -> set[Kind]:
    """The kinds of operation in which this pole is defective. An unknown kind counts as the opening."""
    rows = _select_unrepaired(db, sensor, f"SELECT DISTINCT kind {_UNREPAIRED}")
    return {Kind(kind or Kind.OPENING) for (kind,) in rows}


def pole_count(db: Db) -> int:
    """The number of poles that covers every defect, even one whose sensor has since been removed."""
    return scalar(db, "SELECT max(sensor) + 1 FROM defects")
