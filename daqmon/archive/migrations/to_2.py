"""From schema 1 to 2: channel roles, closings and sequences, conditions, labels for poles, and the journal."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NEW_PARTS = (
    "ALTER TABLE events ADD COLUMN commanded INTEGER NOT NULL DEFAULT 1",
    "DROP INDEX main.vibrations",
    "CREATE INDEX events_by_command ON events (commanded)",
    "CREATE INDEX seen_live ON events (commanded) WHERE source != 'import'",
    "ALTER TABLE verdicts ADD COLUMN kind TEXT NOT NULL DEFAULT 'opening'",
    "ALTER TABLE verdicts ADD COLUMN repeated INTEGER NOT NULL DEFAULT 0",
    "DROP INDEX main.verdicts_learnable",
    "CREATE INDEX verdicts_learnable ON verdicts (learnable_for, kind)",
    "ALTER TABLE baselines ADD COLUMN sensors TEXT",
    "ALTER TABLE labels ADD COLUMN sensors TEXT",
    "CREATE INDEX alarms_by_event ON alarms (event_id)",
    "ALTER TABLE maintenance ADD COLUMN ended INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE maintenance ADD COLUMN after_event_id INTEGER NOT NULL DEFAULT 0",
    """UPDATE maintenance SET ended = end_s <= CAST(strftime('%s', 'now') AS REAL),
        after_event_id = (SELECT coalesce(max(id), 0) FROM events WHERE time_s < start_s AND source != 'import')""",
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value REAL NOT NULL)",
    """INSERT INTO facts SELECT 'last_moved_s', time_s FROM events LEFT JOIN verdicts ON event_id = id
        WHERE source != 'import' AND NOT instr(coalesce(assessment, ''), '"fault":"no_movement"')
        ORDER BY id DESC LIMIT 1""",
    "UPDATE alarms SET key = 'no_movement' WHERE key = 'fault' AND instr(message, 'known_fault no_movement')",
    """CREATE TABLE sequences (
        event_id INTEGER PRIMARY KEY REFERENCES events, first_id INTEGER NOT NULL REFERENCES events,
        name TEXT NOT NULL, dead_time_ms REAL, close_open_ms REAL)""",
    "CREATE INDEX sequences_by_first ON sequences (first_id)",
    "CREATE INDEX events_listed ON events (id, source, kind, commanded, time_s)",
    "CREATE INDEX events_by_time ON events (time_s)",
    "CREATE TABLE audit_models (audit_id INTEGER NOT NULL REFERENCES audit, version INTEGER NOT NULL)",
    """CREATE TABLE journal (
        id INTEGER PRIMARY KEY, what TEXT NOT NULL, subject_id INTEGER NOT NULL, time_s REAL NOT NULL)""",
    """CREATE TRIGGER journal_raised AFTER INSERT ON alarms
        BEGIN INSERT INTO journal VALUES (NULL, 'raised', new.id, new.raised_s); END""",
    """CREATE TRIGGER journal_closed AFTER UPDATE OF closed_s ON alarms WHEN old.closed_s IS NULL
        BEGIN INSERT INTO journal VALUES (NULL, 'closed', new.id, new.closed_s); END""",
)
_MEASURES = """CREATE TABLE measures (
    baseline_id INTEGER NOT NULL REFERENCES baselines,
    kind TEXT NOT NULL,
    channel INTEGER NOT NULL,
    event_id INTEGER NOT NULL REFERENCES events,
    normal INTEGER NOT NULL,
    figures TEXT NOT NULL,
    PRIMARY KEY (baseline_id, kind, channel, event_id)
) WITHOUT ROWID"""
_MODELS_NAMED = re.compile(r"(?:from )?model (\d+)(?: to (\d+))?")


def migrate(db: sqlite3.Connection) -> None:
    for statement in _NEW_PARTS:
        db.execute(statement)
    _upgrade_contexts(db)
    _give_labels_to_poles(db)
    _name_measures(db)
    _link_audit_to_models(db)


def context(old: dict[str, Any], rows: int, idle_s: float | None = None) -> dict[str, Any]:
    """Convert a schema 1 context, from the archive or a rescue file. Any row after the sensors' was the command."""
    new = dict(old)
    channels = [sensor | {"role": "vibration"} for sensor in new.pop("sensors")]
    if rows > len(channels):
        channels.append({"name": "command", "role": "command", "identity": None, "range_g": None, "low_rate_hz": None})
    new["channels"] = channels
    new["command"] = "opening" if new.pop("commanded") else None
    new["conditions"] = {"idle_h": None if idle_s is None else idle_s / 3_600}
    return new


@contextmanager
def _rewriting(db: sqlite3.Connection, table: str) -> Iterator[None]:
    """Lift a table's append-only guard for the length of the block."""
    db.execute(f"DROP TRIGGER IF EXISTS main.no_update_{table}")
    yield
    db.execute(
        f"CREATE TRIGGER no_update_{table} BEFORE update ON {table} BEGIN SELECT RAISE(ABORT, 'append only'); END"
    )


def _upgrade_contexts(db: sqlite3.Connection) -> None:
    query = "SELECT id, CAST(context AS BLOB), channels, idle_s FROM events JOIN waveforms ON event_id = id"
    with _rewriting(db, "events"):
        db.execute("UPDATE events SET commanded = 0 WHERE kind = 'vibration'")
        for event_id, text, rows, idle_s in db.execute(query).fetchall():
            try:
                upgraded = context(json.loads(text), rows, idle_s)
            except (ValueError, KeyError, TypeError):
                continue  # a damaged row stays as it is, and is reported when it is read
            db.execute("UPDATE events SET context = ? WHERE id = ?", (json.dumps(upgraded), event_id))


def _give_labels_to_poles(db: sqlite3.Connection) -> None:
    """Limit each fault label to the poles that were abnormal, where a model said which of several they were."""
    query = """SELECT id, assessment FROM labels JOIN verdicts USING (event_id)
        WHERE label NOT IN ('normal', 'sensor_problem', 'undetermined', 'no_movement')"""
    with _rewriting(db, "labels"):
        for label_id, text in db.execute(query).fetchall():
            try:
                verdicts = [pole["verdict"] for pole in json.loads(text)["channels"].values()]
            except (ValueError, KeyError, TypeError, AttributeError):
                continue
            abnormal = [index for index, verdict in enumerate(verdicts) if verdict in ("known_fault", "new_fault")]
            if abnormal and len(verdicts) > 1:
                db.execute("UPDATE labels SET sensors = ? WHERE id = ?", (json.dumps(abnormal), label_id))


def _name_measures(db: sqlite3.Connection) -> None:
    keys = ("delay_ms", "duration_ms", "level_db", "distance")
    old = db.execute(f"SELECT baseline_id, channel, event_id, normal, {', '.join(keys)} FROM measures").fetchall()
    db.execute("DROP TABLE main.measures")
    db.execute(_MEASURES)
    rows = ((*row[:4], json.dumps(dict(zip(keys, row[4:], strict=True)))) for row in old)
    db.executemany("INSERT INTO measures VALUES (?, 'opening', ?, ?, ?, ?)", rows)


def _link_audit_to_models(db: sqlite3.Connection) -> None:
    for audit_id, detail in db.execute("SELECT id, detail FROM audit WHERE action LIKE 'model %'").fetchall():
        named = _MODELS_NAMED.match(detail)
        for version in filter(None, named.groups() if named else ()):
            db.execute("INSERT INTO audit_models VALUES (?, ?)", (audit_id, int(version)))
