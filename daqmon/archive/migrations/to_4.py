"""From schema 3 to 4: defects, repairs and alarms name their poles, alarms can be shelved, and poles have grades.

Each event also says whether it is an operation, and those with no command are counted.
"""

import json
import sqlite3

_POLES = (
    "ALTER TABLE pole_verdicts ADD COLUMN pole TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE pole_verdicts ADD COLUMN grade TEXT",
    "ALTER TABLE pole_verdicts ADD COLUMN distance REAL",
    """UPDATE pole_verdicts SET pole = coalesce((SELECT json_extract(context, '$.channels[' || sensor || '].name')
        FROM events WHERE id = event_id AND json_valid(context)), '')""",
    "CREATE INDEX pole_verdicts_graded ON pole_verdicts (pole, kind, event_id) WHERE grade NOT NULL",
)
_ALARMS = (
    "ALTER TABLE alarms ADD COLUMN poles TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE alarms ADD COLUMN shelved INTEGER NOT NULL DEFAULT 0",
    "DROP TRIGGER journal_raised",
    """CREATE TRIGGER journal_raised AFTER INSERT ON alarms WHEN NOT new.shelved
        BEGIN INSERT INTO journal VALUES (NULL, 'raised', new.id, new.raised_s); END""",
)
_DEFECTS = (
    "ALTER TABLE defects RENAME TO old_defects",
    """CREATE TABLE defects (
        id INTEGER PRIMARY KEY, pole TEXT, key TEXT NOT NULL, time_s REAL NOT NULL, words TEXT NOT NULL, fault TEXT,
        kind TEXT NOT NULL, event_id INTEGER)""",
    "CREATE INDEX defects_by_time ON defects (time_s)",
    "CREATE INDEX defects_by_event ON defects (event_id)",
    """INSERT INTO defects
        SELECT d.rowid, nullif(pole, ''), key, raised_s, coalesce(d.kind || ' ' || d.event_id || ', ', '') || message,
            NULL, coalesce(d.kind, 'opening'), d.event_id
        FROM old_defects d JOIN alarms a ON a.id = alarm_id
        LEFT JOIN pole_verdicts p ON p.event_id = d.event_id AND p.sensor = d.sensor""",
    # Schema 3 left the faults of a maintenance unrecorded until its end, and so one that is still on has none.
    """INSERT INTO defects
        SELECT NULL, nullif(pole, ''), 'fault', time_s, p.kind || ' ' || id || ', ' || verdict || ' in maintenance',
            NULL, p.kind, id
        FROM pole_verdicts p JOIN events ON id = event_id
        WHERE verdict LIKE '%fault' AND p.kind NOT NULL AND id NOT IN (SELECT event_id FROM defects WHERE event_id)
            AND id > (SELECT min(after_event_id) FROM maintenance WHERE NOT ended)""",
    # A fault's label began no defect either. It counts if its pole has made no normal operation of that kind since.
    """INSERT INTO defects
        SELECT NULL, nullif(pole, ''), 'labelled', l.time_s, kind || ' ' || l.event_id || ', labelled ' || label,
            label, kind, l.event_id
        FROM labels l JOIN fault_codes ON name = label JOIN pole_verdicts p ON p.event_id = l.event_id
        WHERE kind NOT NULL AND l.id = (SELECT max(id) FROM labels WHERE event_id = p.event_id
                AND (sensors IS NULL OR p.sensor IN (SELECT value FROM json_each(sensors))))
            AND NOT EXISTS (SELECT 1 FROM pole_verdicts
                WHERE event_id > p.event_id AND sensor = p.sensor AND kind = p.kind AND verdict = 'normal')""",
)
_REPAIRS = (
    "ALTER TABLE repairs RENAME COLUMN sensors TO poles",
    "ALTER TABLE repairs RENAME COLUMN after_alarm_id TO after_defect_id",
    """UPDATE repairs SET after_defect_id =
        (SELECT coalesce(max(rowid), 0) FROM old_defects WHERE alarm_id <= after_defect_id)""",
    "DROP TABLE old_defects",
)
_OPERATIONS = (
    "DROP TRIGGER IF EXISTS main.no_update_events",
    "ALTER TABLE events ADD COLUMN operation INTEGER NOT NULL DEFAULT 0",
    """UPDATE events SET operation = CASE kind
        WHEN 'vibration' THEN EXISTS (SELECT 1 FROM verdicts WHERE event_id = id AND json_valid(assessment)
            AND json_extract(assessment, '$.outcome') IN ('uncommanded', 'moved'))
        ELSE NOT EXISTS (SELECT 1 FROM verdicts WHERE event_id = id AND repeated) END""",
    "DROP INDEX main.events_by_command",
    "DROP INDEX main.seen_live",
    "DROP INDEX main.events_listed",
    "CREATE INDEX events_listed ON events (id, source, kind, commanded, operation, baseline_id, time_s)",
    """CREATE INDEX live_events ON events (id, source, kind, commanded, operation, baseline_id, time_s)
        WHERE source != 'import'""",
    """CREATE TRIGGER no_update_events BEFORE UPDATE ON events WHEN old.id NOT IN (SELECT event_id FROM unjudged)
        BEGIN SELECT RAISE(ABORT, 'append only'); END""",
    "ALTER TABLE verdicts DROP COLUMN repeated",
    # Schema 3 counted only the operations that had a command.
    """INSERT INTO tallies
        SELECT verdict, count(*) FROM verdicts JOIN events ON id = event_id
        WHERE operation AND NOT commanded AND source != 'import' GROUP BY verdict
        ON CONFLICT (verdict) DO UPDATE SET count = count + excluded.count""",
)
_RECHARGES = (
    """CREATE TABLE recharges (
        event_id INTEGER PRIMARY KEY REFERENCES events,
        baseline_id INTEGER NOT NULL REFERENCES baselines,
        seconds REAL NOT NULL,
        level_g REAL NOT NULL
    )""",
    "CREATE INDEX recharges_by_baseline ON recharges (baseline_id)",
)
_LEARNING = (
    """CREATE TABLE experience (
        pole TEXT NOT NULL,
        kind TEXT NOT NULL,
        model_version INTEGER NOT NULL REFERENCES models,
        report TEXT NOT NULL,
        PRIMARY KEY (pole, kind, model_version)
    )""",
    # The plain operations that were normal can be learned from.
    """UPDATE pole_verdicts SET grade = 'good', distance = json_extract(m.figures, '$.distance') FROM measures m
        WHERE m.event_id = pole_verdicts.event_id AND channel = sensor
            AND verdict = 'normal' AND json_valid(figures)""",
    """UPDATE alarms SET poles = (
        SELECT json_group_array(DISTINCT pole) FROM drifts d JOIN pole_verdicts p USING (sensor)
        WHERE alarm_id = alarms.id AND p.event_id = alarms.event_id)
        WHERE id IN (SELECT alarm_id FROM drifts)""",
)


def migrate(db: sqlite3.Connection) -> None:
    for statement in (*_POLES, *_ALARMS, *_DEFECTS, *_REPAIRS, *_OPERATIONS, *_RECHARGES, *_LEARNING):
        db.execute(statement)
    _name_repaired_poles(db)
    _grade_drifts(db)


def _grade_drifts(db: sqlite3.Connection) -> None:
    """Give the grade `watch` to the last operation of each pole and kind that was drifting, and drop the drifts."""
    query = """SELECT d.sensor, message,
            (SELECT max(event_id) FROM pole_verdicts p WHERE p.kind = d.kind AND p.sensor = d.sensor)
        FROM drifts d JOIN alarms ON id = alarm_id WHERE ended_s IS NULL"""
    db.execute("DROP TRIGGER IF EXISTS main.no_update_verdicts")
    for sensor, message, event_id in db.execute(query).fetchall():
        row = db.execute("SELECT assessment FROM verdicts WHERE event_id = ? AND json_valid(assessment)", (event_id,))
        for (stored,) in row.fetchall():
            assessment = json.loads(stored)
            poles = list(assessment["channels"].values())
            diagnosis = poles[sensor] if sensor < len(poles) else assessment
            diagnosis |= {"grade": "watch", "grade_reason": message.partition(";")[0]}  # less its old forecast
            db.execute("UPDATE verdicts SET assessment = ? WHERE event_id = ?", (json.dumps(assessment), event_id))
            db.execute("UPDATE pole_verdicts SET grade = 'watch' WHERE event_id = ? AND sensor = ?", (event_id, sensor))
    db.execute(
        "CREATE TRIGGER no_update_verdicts BEFORE UPDATE ON verdicts BEGIN SELECT RAISE(ABORT, 'append only'); END"
    )
    db.execute("DROP TABLE drifts")


def _name_repaired_poles(db: sqlite3.Connection) -> None:
    """Replace each repaired position by every name that it had had, so that what the repair ended stays ended."""
    query = """SELECT DISTINCT pole FROM pole_verdicts
        WHERE sensor IN (SELECT value FROM json_each(?)) AND event_id <= ? AND kind NOT NULL ORDER BY pole"""
    for row in db.execute("SELECT id, poles, after_event_id FROM repairs WHERE poles NOT NULL").fetchall():
        repair_id, positions, after_event_id = row
        names = [name for (name,) in db.execute(query, (positions, after_event_id))]
        db.execute("UPDATE repairs SET poles = ? WHERE id = ?", (json.dumps(names), repair_id))
