"""From schema 2 to 3: each pole's verdict, defects, repairs, drifts, and the note of an acknowledgement."""

import json
import re
import sqlite3

_NEW_PARTS = (
    "ALTER TABLE alarms ADD COLUMN note TEXT NOT NULL DEFAULT ''",
    """CREATE TABLE pole_verdicts (
        event_id INTEGER NOT NULL REFERENCES events, sensor INTEGER NOT NULL, kind TEXT, verdict TEXT NOT NULL,
        PRIMARY KEY (event_id, sensor)) WITHOUT ROWID""",
    "CREATE INDEX pole_verdicts_by_kind ON pole_verdicts (kind, event_id)",
    "CREATE INDEX pole_verdicts_by_verdict ON pole_verdicts (verdict, event_id)",
    "CREATE TABLE defects (alarm_id INTEGER NOT NULL REFERENCES alarms, event_id INTEGER, sensor INTEGER, kind TEXT)",
    """CREATE TABLE repairs (
        id INTEGER PRIMARY KEY, time_s REAL NOT NULL, author TEXT NOT NULL, note TEXT NOT NULL, sensors TEXT,
        kinds TEXT NOT NULL, after_event_id INTEGER NOT NULL, after_alarm_id INTEGER NOT NULL)""",
    """CREATE TABLE drifts (
        alarm_id INTEGER NOT NULL REFERENCES alarms, kind TEXT NOT NULL, sensor INTEGER NOT NULL, measure TEXT,
        ended_s REAL)""",
)
# No repair could be recorded before this schema, so a closed alarm with a normal operation since is taken as repaired.
_DEFECTS = """
    INSERT INTO defects
    WITH last_normal AS (
        SELECT kind, sensor, max(event_id) AS event_id FROM pole_verdicts WHERE verdict = 'normal' GROUP BY 1, 2)
    SELECT a.id, p.event_id, p.sensor, p.kind FROM alarms a
    LEFT JOIN pole_verdicts p ON p.event_id = a.event_id AND (p.verdict LIKE '%fault' OR NOT EXISTS
        (SELECT 1 FROM pole_verdicts WHERE event_id = a.event_id AND verdict LIKE '%fault'))
    LEFT JOIN last_normal n ON n.kind = coalesce(p.kind, 'opening') AND n.sensor = p.sensor
    WHERE a.kind = 'breaker' AND a.critical AND (a.closed_s IS NULL OR p.event_id > coalesce(n.event_id, 0))
    ORDER BY a.id, p.sensor"""
_ACK_DETAIL = re.compile(r"(.+?) alarm of event (\d+): (.*)", re.DOTALL)
_DRIFT_PLACE = re.compile(r"(closings: )?(?:sensor (.+?): )?[a-z ]+ has drifted")


def migrate(db: sqlite3.Connection) -> None:
    for statement in _NEW_PARTS:
        db.execute(statement)
    _add_pole_verdicts(db)
    db.execute(_DEFECTS)
    _add_open_drifts(db)
    _copy_notes_from_audit(db)


def _verdicts_by_sensor(assessment: str) -> dict[str, str]:
    """Each sensor's verdict; empty for a damaged row, or if the sensors were not assessed one by one."""
    try:
        return {name: str(pole["verdict"]) for name, pole in json.loads(assessment)["channels"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}


def _add_pole_verdicts(db: sqlite3.Connection) -> None:
    query = """SELECT id, verdict, assessment,
        CASE WHEN source != 'import' AND e.kind != 'vibration' AND NOT repeated THEN v.kind END
        FROM verdicts v JOIN events e ON id = event_id"""
    rows = [
        (event_id, sensor, kind, verdict)
        for event_id, overall, assessment, kind in db.execute(query)
        for sensor, verdict in enumerate(_verdicts_by_sensor(assessment).values() or [overall])
    ]
    db.executemany("INSERT INTO pole_verdicts VALUES (?, ?, ?, ?)", rows)


def _add_open_drifts(db: sqlite3.Connection) -> None:
    """Add a drift for each open trend warning, whose poles and kinds are named only in its message."""
    query = """SELECT id, message, assessment FROM alarms LEFT JOIN verdicts USING (event_id)
        WHERE key = 'trend' AND closed_s IS NULL"""
    for alarm_id, message, assessment in db.execute(query).fetchall():
        positions = {name: index for index, name in enumerate(_verdicts_by_sensor(assessment))}
        matches = filter(None, map(_DRIFT_PLACE.match, message.split("; ")))
        for kind, sensor in {("closing" if one[1] else "opening", positions.get(one[2], 0)) for one in matches}:
            db.execute("INSERT INTO drifts VALUES (?, ?, ?, NULL, NULL)", (alarm_id, kind, sensor))


def _copy_notes_from_audit(db: sqlite3.Connection) -> None:
    query = "UPDATE alarms SET note = ? WHERE +key = ? AND event_id = ? AND closed_s IS NOT NULL"
    for (detail,) in db.execute("SELECT detail FROM audit WHERE action = 'ack' ORDER BY id").fetchall():
        if match := _ACK_DETAIL.fullmatch(detail):
            db.execute(query, (match[3], match[1], int(match[2])))
