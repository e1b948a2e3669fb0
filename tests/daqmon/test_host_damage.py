"""Damage to what is stored, and archives that go back in time. The daemon runs in this process."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from daqmon.archive import blind_intervals, database, events, maintenance, verdicts
from daqmon.condition.record import breaker_condition
from daqmon.domain.assessment import not_assessed
from daqmon.domain.capture import Context
from daqmon.migration import copy_archive
from daqmon.monitor.capture_store import Rescue
from daqmon.status import status_file
from daqmon_models.waveform import Conditions
from tests.support.processes import daqmon, json_lines
from tests.support.scene import Played, Scene
from tests.support.signals import capture, made


@pytest.fixture
def play(tmp_path, capfd):
    return lambda scene, *options: Played(scene, tmp_path, capfd, *options)


@pytest.fixture
def state(tmp_path):
    return "--state-dir", tmp_path / "state"


def recorded_outages(state):
    with database.opened(state[1]) as db:
        return blind_intervals.between(db, 0, float("inf"))


def test_a_damaged_rescue_file_is_kept_and_reported_once_as_a_lost_capture(play, state):
    paths = [Rescue(state[1]).save(capture(signal, source="replay")) for signal in made("normal", 2)]
    spoilt = bytearray(paths[0].read_bytes())
    spoilt[20_000] ^= 1
    paths[0].write_bytes(spoilt)
    first = play(Scene(1))
    assert (len(first.operations), first.keys) == (1, ["history"])
    assert "is lost: rescue/000000001.npz is damaged" in first.logged("alarm")[0]["message"]
    assert any("rescue file" in interval.cause for interval in recorded_outages(state))
    daqmon("ack", *state)
    assert (play(Scene(1)).keys, paths[0].read_bytes()) == ([], spoilt)


@pytest.fixture
def backup_s(play, state, tmp_path, model_file):
    """Event 1 is in the backup. Events 2 and 3, a failure to move, came after it."""
    play(Scene(2).open(1), "--model", model_file)
    daqmon("backup", tmp_path / "backup", *state)
    made_s = time.time()
    play(Scene(4).open(2).command(3.7), "--model", model_file)
    return made_s


def test_a_backup_restored_in_place_hides_no_outage_and_reuses_no_id(play, state, tmp_path, backup_s):
    shutil.copy(tmp_path / "backup", state[1] / database.FILE_NAME)
    played = play(Scene(2, seed=1).open(1))
    assert [event.id for event in played.operations] == [1, 4]
    assert [(alarm.key, alarm.event_id) for alarm in played.alarms] == [("no_movement", 3), ("history", None)]
    [gap] = [interval for interval in recorded_outages(state) if "replaced" in interval.cause]
    assert gap.start_s <= backup_s < gap.end_s
    assert "acknowledged event 3" in daqmon("ack", 3, *state).stdout


def test_a_backup_restored_on_a_new_host_says_that_ids_may_repeat(play, state, tmp_path, backup_s):
    shutil.rmtree(state[1])
    state[1].mkdir()
    shutil.copy(tmp_path / "backup", state[1] / database.FILE_NAME)
    began_s = time.time()
    played = play(Scene(2, seed=1).open(1))
    assert "event ids above 1 may have been used before" in played.alarms[0].message
    assert blind_intervals.total_s(recorded_outages(state), backup_s, began_s) == pytest.approx(began_s - backup_s)
    assert play(Scene(1)).keys == ["history"]


def test_a_state_directory_that_was_copied_while_stopped_latches_nothing(play, state, tmp_path):
    play(Scene(2).open(1))
    shutil.copytree(state[1].rename(tmp_path / "original"), state[1])
    played = play(Scene(1))
    assert (played.keys, len(played.logged("archive moved"))) == ([], 1)


def test_a_host_that_went_down_under_the_daemon_leaves_the_condition_unknown(play, state, model_file, monkeypatch):
    def grade_after(scene, boot, stopped=True):
        if not stopped:  # as a disk keeps it that has turned read-only
            running = status_file.read_status(state[1]).model_copy(update={"stopped": False})
            (state[1] / status_file.FILE_NAME).write_text(running.model_dump_json())
        monkeypatch.setattr("daqmon.monitor.continuity.boot_id", lambda: boot)
        play(scene, "--model", model_file)
        with database.opened(state[1]) as db:
            return breaker_condition(db).grade

    assert grade_after(Scene(2).open(1), "first") == "good"
    assert grade_after(Scene(1), "first", stopped=False) == "good"  # shared memory would have kept an alarm
    assert grade_after(Scene(1), "second") == "good"
    assert grade_after(Scene(1), "third", stopped=False) == "unknown"
    assert grade_after(Scene(2, seed=1).open(1), "third") == "good"


def test_a_label_that_makes_a_defect_is_a_warning_in_the_log_at_once(play, state, model_file):
    play(Scene(2).open(1), "--model", model_file)
    daqmon("label", 1, "cracked_rod", *state)
    played = play(Scene(1), "--model", model_file)
    assert "no warning" not in played.logged("label")[0]["summary"]
    assert [(line["level"], line["condition"]) for line in played.logged("heartbeat")] == [("warning", "defective")]


def test_maintenance_that_has_ended_stays_ended_when_the_clock_goes_back(play, state):
    play(Scene(1))
    real_s = time.time()
    for hours, end in [(8, lambda: daqmon("maintenance", "stop", *state)), (1e-6, lambda: play(Scene(1)))]:
        daqmon("maintenance", "start", "--hours", hours, *state)
        with database.opened(state[1]) as db:
            db.execute("UPDATE maintenance SET start_s = ? WHERE NOT ended", (real_s - 3_600,))
            end()
            assert maintenance.until(db, real_s - 1_800) is None


def test_an_archive_with_an_absurd_time_in_it_still_works(state, tmp_path):
    with database.opened(state[1], "rwc") as db:
        for time_s, signal in zip([1e15, -1e12], made("normal", 2), strict=True):
            verdicts.add(
                db, events.add(db, capture(signal, time_s=time_s, source="import")), not_assessed("none"), None
            )
    assert [event["time"] for event in json_lines("events", *state)] == ["1970-01-01T00:00:00.000Z"] * 2
    daqmon("show", 1, *state)
    for form in ("csv", "tdms", "comtrade", "wav"):
        daqmon("export", "--all", "--format", form, "--out", tmp_path / form, *state)


def test_a_report_from_the_year_1(play, state, tmp_path):
    play(Scene(2).open(1))
    for since in ("0001-01-01", "0001-01-01T00:00+05:00"):
        daqmon("report", "--since", since, "--until", "9999-12-31T23:59", "--out", tmp_path / "report.html", *state)
        assert "1 operation" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("spoilt", [b'#verdict"', b'\xffverdict"'])
def test_a_damaged_verdict_takes_nothing_else_with_it(play, state, tmp_path, model_file, spoilt):
    play(Scene(3).open(1, "core_jam").open(2), "--model", model_file)
    daqmon("export", 1, "--out", tmp_path / "before", *state)
    archive = state[1] / database.FILE_NAME
    archive.write_bytes(archive.read_bytes().replace(b'{"verdict":"known_fault"', b"{" + spoilt + b':"known_fault"'))
    first, second = json_lines("events", *state)
    assert ("verdict in the archive is damaged" in first["reason"], second["verdict"]) == (True, "normal")
    daqmon("export", 1, "--out", tmp_path / "after", *state)
    [before], [after] = (list((tmp_path / name).iterdir()) for name in ("before", "after"))
    assert after.read_bytes() == before.read_bytes()
    assert "now: known_fault core_jam" in daqmon("recompute", 1, *state, code=1).stdout


def test_a_failed_backup_leaves_nothing_behind(play, state, tmp_path):
    def interrupt(_done, _total):
        raise KeyboardInterrupt

    play(Scene(2).open(1))
    (folder := tmp_path / "backups").mkdir()
    with database.opened(state[1]) as db, pytest.raises(KeyboardInterrupt):
        copy_archive(db, folder / "copy", interrupt)
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
    assert "disk is full" in daqmon("backup", folder / "copy", *state, patch=full_disk, code=1).stderr
    assert list(folder.iterdir()) == []


def test_a_backup_that_keeps_being_restarted_is_whole(state, tmp_path, monkeypatch):
    monkeypatch.setattr("daqmon.migration._PAGES_A_STEP", 1_000)  # more than SQLite keeps in memory
    with database.opened(state[1], "rwc") as db, database.opened(state[1]) as writer:
        with database.transaction(db):
            db.execute("CREATE TABLE filler AS SELECT randomblob(9000000)")
        writes = []

        def write_meanwhile(_done, _total):
            writes.append(writer.execute("INSERT INTO filler VALUES (1)"))

        copy_archive(db, tmp_path / database.FILE_NAME, write_meanwhile)
    with database.opened(tmp_path) as copy:
        assert database.scalar(copy, "SELECT count(*) FROM filler") == 1 + len(writes) > 5


def test_each_import_costs_the_archive_the_same_however_many_came_before(state):
    def steps_of(db, number):
        count = [0]
        db.set_progress_handler(lambda: count.__setitem__(0, count[0] + 1), 1)
        one = capture(np.full(3_840, number), time_s=1.8e9 + number, source="import")
        events.with_samples(db, one)
        verdicts.add(db, events.add(db, one), not_assessed("none"), None)
        # What the daemon and `status` ask twice a second.
        events.last_time_s(db), events.has_time(db, 1.0), events.latest(db, 4, events.CONCLUDED)
        return count[0]

    with database.opened(state[1], "rwc") as db, database.transaction(db):
        steps = [steps_of(db, number) for number in range(200)]
    assert steps[-1] <= 1.05 * steps[5]


def test_a_context_keeps_every_field_through_its_stored_form():
    conditions = Conditions(**dict.fromkeys(Conditions.model_fields, 2.0))
    changes = {"recognised": "closing", "next_command_ms": 3.0, "conditions": conditions, "failed_sensors": (0,)}
    context = capture(*made("normal", 1), flaw="x", origin="y", **changes).context
    assert json.loads(events.context_json(context)).keys() == Context.model_fields.keys()
    assert Context.model_validate(json.loads(events.context_json(context))) == context


@pytest.mark.parametrize(
    "damage", ["UPDATE events SET kind = 'opejing'", "DELETE FROM waveforms", "DELETE FROM events WHERE id = 1"]
)
def test_a_damaged_or_missing_row_costs_no_capture(play, state, damage):
    play(Scene(3).open(1).open(2))
    with closing(sqlite3.connect(state[1] / database.FILE_NAME)) as db:
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE name LIKE 'no_%'").fetchall():
            db.execute(f"DROP TRIGGER {name}")
        db.executescript(damage)
    assert play(Scene(2, seed=1).open(1)).operations[-1].id == 3
    daqmon("status", *state, code=2)


def test_a_failure_to_move_that_was_a_test_leaves_the_condition_unknown_until_it_opens(play, state, model_file):
    def condition():
        return json_lines("status", *state, code=2)[0]["condition"]

    play(Scene(4).open(0.5).close(1.2).command(2), "--model", model_file)
    daqmon("label", 3, "test", *state)
    assert condition() == "unknown"
    play(Scene(2, seed=1).open(1), "--model", model_file)
    assert condition() == "good"
