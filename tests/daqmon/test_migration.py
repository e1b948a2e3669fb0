"""An archive of each earlier release opens whole, before and after it is migrated."""

import itertools
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from unittest import mock

import pytest

from daqmon.archive import alarms, audit, database, defects, events, migrations, verdicts
from daqmon.condition.record import breaker_condition
from daqmon.migration import upgrade
from daqmon.monitor.write_queue import WriteQueue
from daqmon.status.status_file import StatusFileWriter
from tests.support.defects import defective_operations
from tests.support.processes import Process, daqmon, json_lines
from tests.support.stored import unpack

pytestmark = pytest.mark.usefixtures("_shared_fits", "_shared_models")


@pytest.fixture
def old(tmp_path):
    return unpack("station-1", tmp_path)


def holds(found, wanted):
    """Whether all that was there is there still; later releases add keys."""
    if isinstance(wanted, dict):
        return all(key in found and holds(found[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(holds, found, wanted))
    return found == (pytest.approx(wanted) if isinstance(wanted, float) else wanted)


def assert_whole(old, refitted=()):
    state, said = ("--state-dir", old / "state"), json.loads((old / "said.json").read_text())
    said["audit"] += [{"action": "model refit"} for _ in refitted]
    for name in ("events", "audit", "trend"):
        assert holds(json_lines(name, *state), said[name]), name
    [status], [before] = json_lines("status", *state, code=2), said["status"]
    assert {alarm["event_id"] for alarm in status["alarms"]} >= {15, 16, 17, 18}
    assert holds(status["last_operation"], before["last_operation"])
    with database.opened(old / "state", "read") as db:
        assert {events.capture(db, event).samples.shape for event in events.every(db)} == {(4, 5_120)}
        actions = ["model add", "model approve", "model activate", *["model refit"] * (2 in refitted)]
        assert [entry.action for entry in audit.about_model(db, 2)] == actions


def schema(path):
    with closing(sqlite3.connect(path)) as db:
        parts = db.execute("SELECT type, name FROM sqlite_master").fetchall()
        return {
            (kind, name): db.execute(f"PRAGMA {kind}_xinfo({name})").fetchall() if kind != "trigger" else None
            for kind, name in parts
        }


def test_commands_that_read_leave_an_old_archive_unchanged(old):
    before = (old / "state/archive.sqlite").read_bytes()
    assert_whole(old)
    daqmon("report", "--event", 16, "--out", old / "report.html", "--state-dir", old / "state")
    daqmon("backup", old / "copy", "--state-dir", old / "state")
    assert (old / "state/archive.sqlite").read_bytes() == before
    assert schema(old / "copy") == schema(old / "state/archive.sqlite")


def test_the_archive_migrates_after_a_backup_to_the_schema_of_a_new_archive(old):
    state, before = ("--state-dir", old / "state"), schema(old / "state/archive.sqlite")
    assert "archive-schema-1.sqlite" in daqmon("migrate", *state).stdout
    assert "up to date" in daqmon("migrate", *state).stdout
    assert_whole(old, refitted=(1, 2))
    assert daqmon("recompute", *range(1, 20), *state).stdout.count(": same: ") == 19
    database.connect(old / "new", "rwc").close()
    assert schema(old / "state/archive.sqlite") == schema(old / "new/archive.sqlite") != before
    assert schema(old / "state/archive-schema-1.sqlite") == before


def assert_the_second_releases_facts(db):
    assert {events.capture(db, event).samples.shape for event in events.several(db, range(1, 27))} == {(3, 5_120)}
    assert alarms.of_event(db, 24)[0].note == "inspection ordered"
    assert [event.id for event in events.every(db, events.Filter(verdict="known_fault"))] == [25, 26]
    operations = list(events.every(db, events.CONCLUDED))
    assert any(not event.context.commanded for event in operations)
    assert all(event.is_operation for event in operations)
    assert sum(verdicts.tallies(db).values()) == len(operations)
    # Event 21 was acknowledged and has a normal opening since, so B's defect dates from event 25.
    assert [(pole.grade, pole.since_s) for pole in breaker_condition(db).poles] == [
        ("defective", events.get(db, event_id).time_s) for event_id in (24, 25)
    ]


def assert_the_third_releases_facts(db):
    assert {events.capture(db, event).samples.shape for event in events.every(db)} == {(3, 5_120)}
    assert [(repair.poles, repair.note) for repair in defects.repairs(db)] == [(["A"], "cleaned the plunger")]
    assert defective_operations(db) == {(12, "B"), (14, "A")}


@pytest.mark.parametrize(
    ("version", "assert_facts"), [(2, assert_the_second_releases_facts), (3, assert_the_third_releases_facts)]
)
def test_a_later_releases_archive_opens_whole_before_and_after_it_migrates(tmp_path, version, assert_facts):
    old = unpack(f"station-{version}", tmp_path)
    state, said = ("--state-dir", old / "state"), json.loads((old / "said.json").read_text())
    before = (old / "state/archive.sqlite").read_bytes()

    def assert_as_it_said():
        for name in ("events", "audit"):
            assert holds(json_lines(name, *state)[: len(said[name])], said[name]), name
        assert holds(json_lines("trend", *state), said["trend"])
        if version == 2:
            assert holds(json_lines("events", "--vibration", *state), said["vibration"])
        with database.opened(old / "state", "read") as db:
            assert_facts(db)

    assert_as_it_said()
    assert (old / "state/archive.sqlite").read_bytes() == before
    assert f"archive-schema-{version}.sqlite" in daqmon("migrate", *state).stdout
    assert_as_it_said()
    database.connect(old / "new", "rwc").close()
    assert schema(old / "state/archive.sqlite") == schema(old / "new/archive.sqlite")


def test_an_open_trend_warning_of_the_second_release_keeps_its_poles(tmp_path):
    old = unpack("station-2", tmp_path)
    message = (
        "sensor B: delay has drifted to +1.9 ms; the boundary is at ±3.1 ms; closings: sensor A: level has drifted"
    )
    with closing(sqlite3.connect(old / "state/archive.sqlite")) as db, db:
        db.execute("INSERT INTO alarms VALUES (99, 'breaker', 'trend', 0, ?, 0, 23, NULL, NULL)", (message,))
    with database.opened(old / "state", "read") as db:
        assert set(alarms.get(db, 99).poles) == {"A", "B"}
        changes = [one for one in breaker_condition(db).reasons if one.cause.grade == "watch"]
        assert [(one.pole, one.kinds) for one in changes] == [("A", ("closing",)), ("B", ("opening",))]
        assert "delay has drifted to +1.9 ms" in changes[1].words


def test_a_change_migrates_the_archive_unless_a_daemon_is_running(old):
    state = ("--state-dir", old / "state")
    with closing(StatusFileWriter(old / "state")):
        assert "restart it" in daqmon("ack", 15, *state, code=1).stderr
    assert "acknowledged event 15" in daqmon("ack", 15, *state).stdout


@pytest.mark.parametrize(
    ("station", "event_id", "pole"), [("station-1", 20, "C"), ("station-2", 27, "A"), ("station-3", 16, "A")]
)
def test_the_daemon_migrates_the_archive_and_takes_in_its_rescue_file(tmp_path, station, event_id, pole):
    old = unpack(station, tmp_path)
    with Process("run", "--config", old / "daqmon.toml", "--log-format", "json") as daemon:
        daemon.wait_for("saved", id=event_id)
        daemon.wait_for("migrated")
    rescued = json_lines("events", "--state-dir", old / "state")[-1]
    assert (rescued["verdict"], rescued["channel"]) == ("new_fault", pole)
    assert rescued["model"] == (1 if station == "station-3" else 2)
    assert not list(old.glob("state/rescue/*"))


def upgrade_tracing(state_dir, at_each_statement):
    """Migrate, and call a function as each SQL statement begins."""

    def traced(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA cache_size = 1")  # so that changes reach the file before the commit
        db.set_trace_callback(lambda _sql: at_each_statement())
        return db

    with mock.patch("sqlite3.connect", traced):
        upgrade(state_dir)


def killed_at(state_dir, statement):
    """Whether a migration was killed as it began that SQL statement, rather than ending before it."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    begun = itertools.count(1)
    try:
        upgrade_tracing(state_dir, lambda: next(begun) == statement and os.kill(os.getpid(), signal.SIGKILL))
    finally:
        os._exit(0)


def contents(state_dir):
    with closing(sqlite3.connect(state_dir / "archive.sqlite")) as db:
        tables = [row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in [*tables, "sqlite_master"]}
        return rows, db.execute("PRAGMA user_version").fetchone(), db.execute("PRAGMA quick_check").fetchone()


def test_the_files_hold_the_old_archive_whole_at_every_statement_of_a_migration(old):
    """They are what a kill at that statement would leave."""
    before, copy, is_whole, count = contents(old / "state"), old / "copy", {}, itertools.count()

    def check_the_files():
        files = {path.name: path.read_bytes() for path in old.glob("state/archive.sqlite*")}
        if (key := hash(tuple(sorted(files.items())))) not in is_whole:
            is_whole[key] = False  # SQLite swallows any error of this function
            shutil.rmtree(copy, ignore_errors=True)
            copy.mkdir()
            for name, data in files.items():
                (copy / name).write_bytes(data)
            with mock.patch("sqlite3.connect", plain_connect):
                is_whole[key] = contents(copy) == before
        next(count)

    plain_connect = sqlite3.connect
    upgrade_tracing(old / "state", check_the_files)
    assert (next(count) > 50, len(is_whole) > 10, all(is_whole.values())) == (True, True, True)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_a_migration_that_is_killed_again_and_again_ends_whole_and_leaves_no_draft(old):
    before, statement = contents(old / "state"), 1
    while killed_at(old / "state", statement):
        assert contents(old / "state") == before
        for backup in old.glob("state/archive-schema-*"):
            backup.unlink()
        statement += 1 + statement // 4  # the first ones make the backup
    assert statement > 50
    assert contents(old / "state")[1:] == ((migrations.SCHEMA_VERSION,), ("ok",))
    assert not list(old.glob("state/.*"))
    assert_whole(old)


def test_a_migration_that_fails_leaves_no_backups_and_is_not_soon_tried_again(old, monkeypatch):
    attempts = []
    monkeypatch.setitem(migrations.STEPS, 2, lambda db: attempts.append(1) or db.execute("DROP TABLE missing"))
    with closing(WriteQueue(old / "state")) as writes:
        assert (writes.retry(), writes.retry(), "migration failed" in writes.trouble) == (False, False, True)
    assert (attempts, list(old.glob("state/archive-*"))) == ([1], [])
