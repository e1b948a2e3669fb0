"""Read the trend's figures and alarms, without reading every event."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from daqmon.archive import alarms, baselines, events, labels
from daqmon.archive.database import NO_ID, Db
from daqmon.archive.events import ALL_TIME, JSON_ERRORS, Period
from daqmon.domain.alarm import FAULT, TREND, Alarm
from daqmon.domain.capture import IMPORT_SOURCE, Kind
from daqmon.domain.event import Event
from daqmon_models.diagnosis import Verdict
from daqmon_models.measures import Measures

_EVERY_ID = range(NO_ID)


def revision(db: Db) -> str:
    """A token that changes whenever an event, a verdict, an alarm or a person's action is stored."""
    row = db.execute(
        """SELECT (SELECT max(id) FROM events), (SELECT count(*) FROM unjudged),
                  (SELECT max(id) FROM journal), (SELECT max(id) FROM audit)"""
    ).fetchone()
    return ".".join(str(number or 0) for number in row)


def trend_alarms(db: Db, period: Period, most: int) -> list[Alarm]:
    """The latest trend warnings that were open at some time in the period."""
    query = """SELECT * FROM alarms WHERE key = ? AND raised_s < ? AND (closed_s IS NULL OR closed_s >= ?)
        ORDER BY id DESC LIMIT ?"""
    return [alarms.from_row(row) for row in db.execute(query, (TREND, period.until_s, period.since_s, most))]


@dataclass(frozen=True)
class Measured:
    """One sensor's measures in one operation, with its time, conditions, model and label."""

    event_id: int
    baseline_id: int
    time_s: float
    idle_s: float | None
    temperature_c: float | None
    model_version: int | None
    normal: bool
    measures: Measures
    label: str | None


def id_range(db: Db, period: Period) -> range:
    """The smallest range of ids that includes every event of the period."""
    query = "SELECT min(id), max(id) FROM events WHERE time_s >= ? AND time_s < ?"
    first, last = db.execute(query, (period.since_s, period.until_s)).fetchone()
    return range(0) if first is None else range(first, last + 1)


def measured(
    db: Db, poles: Sequence[str], sensor: int, kind: Kind, most: int, period: Period = ALL_TIME, ids: range = _EVERY_ID
) -> list[Measured]:
    """The latest measured operations of one kind at one of the poles' sensors, through every baseline, oldest first.

    A sensor is known by its position, so it may be renamed. Operations from when the poles stood in another order are
    left out, since that position was then another pole's.
    """
    query = """
        SELECT m.event_id, time_s, idle_s,
               CASE WHEN json_valid(context) THEN json_extract(context, '$.conditions.temperature_c') END,
               model_version, normal, figures
        FROM measures m CROSS JOIN events e ON e.id = m.event_id LEFT JOIN verdicts v ON v.event_id = m.event_id
        WHERE m.baseline_id = :baseline_id AND m.kind = :kind AND channel = :sensor
            AND m.event_id >= :first AND m.event_id < :stop AND time_s >= :since_s AND time_s < :until_s
            AND NOT EXISTS (
                SELECT 1 FROM pole_verdicts was JOIN json_each(:poles) now ON now.value = was.pole
                WHERE was.event_id = m.event_id AND was.sensor != now.key AND :sensor IN (was.sensor, now.key))
        ORDER BY m.event_id DESC LIMIT :most"""
    selection = {"poles": json.dumps(poles), "sensor": sensor, "kind": kind, "first": ids.start, "stop": ids.stop}
    found: list[Measured] = []
    label_of = labels.of_sensor(db, sensor)
    for baseline_id in range(baselines.current(db), 0, -1):
        values = selection | asdict(period) | {"baseline_id": baseline_id, "most": most - len(found)}
        for event_id, time_s, idle_s, celsius, version, normal, figures in db.execute(query, values).fetchall():
            with suppress(*JSON_ERRORS):  # one decayed row must not hide ten years
                measures, label = Measures.model_validate_json(figures), label_of.get(event_id)
                found.append(
                    Measured(event_id, baseline_id, time_s, idle_s, celsius, version, bool(normal), measures, label)
                )
    return found[::-1]


def unmeasured_alarms(db: Db, kind: Kind, period: Period, ids: range, most: int) -> list[Event]:
    """The latest faulty or critically alarmed operations that the trend cannot plot as faults, oldest first.

    They have a fault verdict with no measured `distance`, or a critical alarm other than `fault`. Examples are a
    failure to move, and a gross departure while learning. Verdicts are searched too, since a fault in maintenance may
    have no alarm.
    """
    query = f"""
        WITH unmeasured AS (
            SELECT event_id FROM pole_verdicts p INDEXED BY pole_verdicts_by_verdict
            WHERE verdict IN (:known, :new) AND event_id >= :first AND event_id < :stop AND NOT EXISTS (
                SELECT 1 FROM measures
                WHERE baseline_id IN (SELECT id FROM baselines) AND kind = :kind AND channel = p.sensor
                    AND event_id = p.event_id
                    AND CASE WHEN json_valid(figures) THEN json_extract(figures, '$.distance') END NOT NULL)
            UNION SELECT event_id FROM alarms
            WHERE critical AND key != '{FAULT}' AND event_id >= :first AND event_id < :stop
        )
        SELECT id FROM unmeasured CROSS JOIN events e ON e.id = unmeasured.event_id JOIN verdicts v ON v.event_id = id
        WHERE v.kind = :kind AND time_s >= :since_s AND time_s < :until_s AND source != :imported
        ORDER BY id DESC LIMIT :most"""
    values = {"known": Verdict.KNOWN_FAULT, "new": Verdict.NEW_FAULT, "first": ids.start, "stop": ids.stop}
    rows = db.execute(query, values | asdict(period) | {"kind": kind, "imported": IMPORT_SOURCE, "most": most})
    return events.several(db, [row[0] for row in rows][::-1])


def lost_event_ids(db: Db) -> set[int]:
    """The ids of the events that an alarm names, and that the archive no longer has."""
    query = "SELECT DISTINCT event_id FROM alarms WHERE event_id NOT NULL AND event_id NOT IN (SELECT id FROM events)"
    return {row[0] for row in db.execute(query)}
