import fcntl
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from daqmon.archive import alarms, database, facts
from daqmon.status.status_file import is_running, read_status
from tests.support.kills import kill_repeatedly
from tests.support.patches import output_to, runs_in_own_mounts
from tests.support.processes import until
from tests.support.signals import made, write_wavs
from tests.support.standin import frames


def breaking_analysis(how):
    """A patch that makes the analysis of any capture with a large offset evaluate `how`."""
    return f"""
import os, daqmon.monitor.pipeline as module
working = module.assess
module.assess = lambda one, *rest, **by: {how} if one.samples[0].mean() > 0.5 else working(one, *rest, **by)
"""


@contextmanager
def locked(station, _daemon):
    with closing(sqlite3.connect(station.archive, timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def disk_full(_station, daemon):
    """No file of the daemon's may reach past 40 kB, which is less than one capture."""
    resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (40_000, resource.RLIM_INFINITY))
    yield
    if daemon.popen.poll() is None:
        resource.prlimit(daemon.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def test_random_kills_lose_nothing_committed(station, model_file):
    logged, _ = kill_repeatedly(station, model_file, 5, np.random.default_rng(0))
    assert logged >= 5


def test_a_capture_that_breaks_the_analysis_does_not_stop_the_next(station, model_file):
    station.ni.play(frames(station.vibration() + 1))
    station.operate("normal")
    daemon = station.launch("run", "--model", model_file, "--operations", 2, patch=breaking_analysis("1 / 0"))
    assert daemon.wait() == 0
    assert [entry["reason"] for entry in daemon.logged("operation")] == [
        "the analysis failed: ZeroDivisionError: division by zero",
        None,
    ]


def test_a_capture_that_kills_the_process_is_kept_and_causes_no_restart_loop(station):
    station.ni.play(frames(station.vibration() + 1))
    deadly = breaking_analysis("os.abort()")
    assert [station.launch("run", patch=deadly).wait() for _ in range(3)] == [-6] * 3
    assert "stopped the daemon" in station.start(patch=deadly).logged("operation", id=1, recovered=True)[0]["reason"]
    assert len(station.capture(1).waveforms[0].samples_g) == 3_840


def test_a_capture_left_without_a_verdict_gets_one_at_the_next_start(station, model_file):
    station.ni.play(frames(station.vibration("core_jam") + 1))
    assert station.launch("run", patch=breaking_analysis("os.abort()")).wait() == -6
    assert station.start("--model", model_file).logged("operation", id=1, fault="core_jam", recovered=True)


@pytest.mark.parametrize("trouble", [locked, disk_full])
def test_verdicts_are_logged_while_the_archive_fails_and_saved_in_order_after(station, model_file, trouble):
    daemon = station.start("--model", model_file)
    with trouble(station, daemon):
        station.operate("core_jam", "normal", "loose_base")
        daemon.wait_for("operation", 3, saved=False)
        daemon.wait_for("alarm", alarm="archive")
        until(lambda: sum(alarm.kind == "breaker" for alarm in read_status(station.state).alarms) == 2)
        assert "2 unacknowledged" in station.daqmon("status", code=2).stdout
    daemon.wait_for("alarm cleared", alarm="archive")
    assert [event.assessment.answer for event in station.events()] == ["core_jam", "normal", "loose_base"]
    assert station.daqmon("ack").stdout.count("acknowledged") == 2
    assert not list(station.state.glob("rescue/*"))


def test_a_held_capture_and_its_verdict_outlive_a_kill_and_the_model(station, model_file):
    daemon = station.start("--model", model_file)
    with locked(station, daemon):
        station.operate("core_jam")
        daemon.wait_for("operation", saved=False)
        daemon.kill()
    assert station.start().logged("saved", id=1)
    [event] = station.events()
    assert (event.assessment.fault, event.model_version) == ("core_jam", 1)
    assert "1 unacknowledged" in station.daqmon("status", code=2).stdout


def test_memory_for_unsaved_captures_is_bounded_and_the_loss_recorded(station):
    daemon = station.start(patch="import daqmon.monitor.write_queue as queue; queue.MOST_CAPTURES = 2")
    with disk_full(station, daemon):
        station.operate(*["normal"] * 4)
        daemon.wait_for("operation", 4, saved=False)
    daemon.wait_for("alarm cleared", alarm="captures lost")
    assert len(station.events()) == 2
    assert any("being lost" in interval.cause for interval in station.blind())


def test_a_failure_to_trip_on_a_full_disk_is_still_an_alarm_after_a_restart(station):
    daemon = station.start()
    with disk_full(station, daemon):
        station.operate("no_movement")
        daemon.wait_for("operation", saved=False)
        assert daemon.stop() == 1
    for _ in range(2):
        daemon = station.start()
        [alarm] = json.loads(station.daqmon("status", "--json", code=2).stdout)["alarms"]
        assert (alarm["key"], "capture was not saved" in alarm["message"]) == ("no_movement", True)
        daemon.stop()


def with_own_mounts(station, *steps, last="true"):
    """The log of a daemon that runs for one operation after each shell command, in a private mount namespace."""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], check=False).returncode:
        pytest.skip("this host allows no private mounts")
    runs = station.launch("run", "--operations", 1, patch=runs_in_own_mounts(station.state.parent, steps, last))
    assert runs.wait() == 0, runs.output
    return [json.loads(line) for line in runs.lines if line.startswith("{")]


def test_reserved_space_saves_a_capture_on_a_disk_that_is_really_full(station):
    station.state.mkdir()
    station.operate("normal", "no_movement", "normal")
    steps = ["mount -t tmpfs -o size=6m none state", "cat /dev/zero > state/filler; true", "rm state/filler"]
    log = with_own_mounts(station, *steps, last="cp -r state after")
    assert [entry["saved"] for entry in log if entry["event"] == "operation"] == [None, False, None]
    with database.opened(station.state.with_name("after")) as db:
        assert [(alarm.key, alarm.event_id) for alarm in alarms.list_open(db, "breaker")] == [("no_movement", 2)]


@pytest.mark.parametrize("has_model", [True, False], ids=["commissioned", "empty"])
def test_on_a_read_only_disk_operations_are_still_judged_and_logged(station, model_file, has_model):
    station.state.mkdir()
    if has_model:
        station.start().stop()
        station.daqmon("model", "add", model_file)
        station.daqmon("model", "approve", 1, "--by", "the engineer")
    station.operate("core_jam" if has_model else "no_movement")
    log = with_own_mounts(station, "mount --bind state state && mount -o remount,bind,ro state")
    [operation] = [entry for entry in log if entry["event"] == "operation"]
    assert (operation["fault"], operation["saved"]) == ("core_jam" if has_model else "no_movement", False)
    assert {entry["alarm"] for entry in log if entry["event"] == "alarm"} == {"archive", "state directory"}
    if has_model:
        assert "condition       defective" in station.daqmon("status", code=2).stdout
    station.start().wait_for("alarm", kind="breaker")
    assert "condition       defective" in station.daqmon("status", code=2).stdout


def test_the_daemon_warns_of_a_breaker_that_has_not_moved_for_long(station):
    station.configure(limits={"exercise_days": 30})
    with database.opened(station.state, "rwc") as db:
        facts.put(db, facts.LAST_MOVED_S, time.time() - 31 * 86_400)
    assert station.start().wait_for("alarm", alarm="exercise")["level"] == "warning"


def test_a_blocked_log_reader_does_not_stall_acquisition(station):
    station.operate(*["normal"] * 12)
    os.mkfifo(pipe := station.config.with_name("pipe"))
    patch = f"{output_to(pipe)}; import daqmon.monitor.log as log; log._DRAIN_WAIT_S = 0.1"
    with pipe.open("r+b", buffering=0) as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4_096)
        assert station.launch("run", "--operations", 12, patch=patch).wait() == 0
        assert reader.read(10**6).count(b"\n") < 8
    assert len(station.events()) == 12


@pytest.mark.parametrize("cause", ["damaged", "another sensor set-up"])
def test_a_bad_model_leaves_capture_running(station, model_file, tmp_path, cause):
    model = shutil.copy(model_file, tmp_path / "model.json")
    if cause == "damaged":
        model.write_text(model.read_text().replace('"peak_g":', '"peak_g":1', 1))
    else:
        station.configure(sensor=[{}, {"name": "B", "input": 1}])
    station.ni.play(frames(station.vibration(), station.vibration()))
    daemon = station.start("--model", model)
    assert cause in daemon.wait_for("operation", id=1, verdict="unassessed")["reason"]
    assert cause in daemon.logged("alarm", alarm="model")[0]["message"]
    assert "learning" not in station.daqmon("status", code=2).stdout


def test_a_damaged_archive_is_left_alone_and_captures_wait_for_a_new_one(station, model_file):
    station.state.mkdir()
    station.archive.write_bytes(wreck := b"not a database " * 1_000)
    station.operate("core_jam")
    daemon = station.start("--model", model_file)
    daemon.wait_for("operation", fault="core_jam", saved=False)
    assert "damaged" in daemon.wait_for("alarm", alarm="archive")["message"]
    assert station.archive.read_bytes() == wreck
    station.archive.rename(station.state / "wreck")
    daemon.wait_for("saved", id=1)
    assert station.events()[0].assessment.fault == "core_jam"


def test_an_archive_from_a_newer_version_is_refused(station):
    with database.opened(station.state, "rwc") as db:
        db.execute("PRAGMA user_version = 99")
    before = station.archive.read_bytes()
    for name in ("run", "events"):
        assert "newer daqmon" in station.daqmon(name, code=1).stderr
    assert station.archive.read_bytes() == before


def test_a_second_instance_is_refused(station):
    first = station.start()
    assert "already running" in station.daqmon("run", code=1).stderr
    assert len(station.ni.calls("create")) == 1
    assert first.stop() == 0


def test_a_clock_stepped_back_does_not_reorder_events(station, tmp_path):
    step = tmp_path / "step"
    daemon = station.start(
        patch=f"import os, time; real = time.time; time.time = lambda: real() - 9e4 * os.path.exists({str(step)!r})"
    )
    station.operate("normal")
    daemon.wait_for("operation")
    step.touch()
    assert daemon.wait_for("clock stepped")["by_s"] == -90_000
    station.operate("normal")
    daemon.wait_for("operation", 2)
    first, second = station.events()
    assert first.context.trigger_sample < second.context.trigger_sample
    assert first.time_s > second.time_s
    assert "last operation  2 " in station.daqmon("status", code=1).stdout


def test_a_host_that_boots_in_2099_is_blind_only_until_it_was_armed(station, tmp_path):
    station.start().stop()
    step = tmp_path / "step"
    error_s = f"2e9 * (not os.path.exists({str(step)!r}))"
    daemon = station.start(patch=f"import os, time; real = time.time; time.time = lambda: real() + {error_s}")
    daemon.wait_for("alarm")
    step.touch()
    daemon.wait_for("clock stepped")
    assert station.blind()[-1].end_s < time.time()
    assert "exercise" not in station.daqmon("status", code=1).stdout


@pytest.mark.parametrize("how", ["restored", "emptied", "moved while running"])
def test_a_replaced_archive_takes_no_open_alarm_with_it(station, model_file, tmp_path, how):
    station.operate("normal")
    daemon = station.start("--model", model_file)
    daemon.wait_for("operation")
    station.daqmon("backup", tmp_path / "backup")
    station.operate("core_jam")
    until(lambda: read_status(station.state).alarms)
    if how == "moved while running":
        station.archive.rename(tmp_path / "moved")
    else:
        daemon.stop()
        station.archive.write_bytes((tmp_path / "backup").read_bytes() * (how == "restored"))
        daemon = station.start("--model", model_file)
    daemon.wait_for("alarm", alarm="history")
    assert "from the earlier archive: known_fault core_jam" in station.daqmon("status", code=2).stdout
    assert any("replaced archive" in interval.cause for interval in station.blind())
    assert station.daqmon("ack").stdout.count("acknowledged") == 2
    assert "defective" in station.daqmon("status", code=None).stdout
    station.daqmon("repair", "--note", "cleaned the plunger")
    station.operate("normal")
    until(lambda: station.daqmon("status", code=None).returncode == 0)


def test_a_damaged_row_stops_nothing(station):
    station.operate("normal")
    assert station.launch("run", "--operations", 1).wait() == 0
    station.archive.write_bytes(station.archive.read_bytes().replace(b'"trigger_sample"', b'#trigger_sample"'))
    station.operate("normal")
    assert station.launch("run", "--operations", 1).wait() == 0
    first, second = station.daqmon("events").stdout.splitlines()
    assert ("damaged" in first, "learning" in second) == (True, True)


def page_that_holds(station, table, overflow):
    """The first page of a table, or one that the model's text spills into."""
    with closing(sqlite3.connect(station.archive)) as db:
        root = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()[0]
        size = db.execute("PRAGMA page_size").fetchone()[0]
        text = db.execute("SELECT substr(document, length(document) / 2, 30) FROM models").fetchone()[0]
    return (station.archive.read_bytes().index(text.encode()) // size if overflow else root - 1) * size, size


@pytest.mark.parametrize(
    ("table", "overflow", "key"),
    [("models", True, "model"), ("models", False, "model"), ("activations", False, "archive")],
)
def test_a_damaged_page_under_the_model_is_one_steady_alarm(station, model_file, table, overflow, key):
    database.connect(station.state, "rwc").close()
    station.daqmon("model", "add", model_file)
    station.daqmon("model", "approve", 1, "--by", "the engineer")
    start, size = page_that_holds(station, table, overflow)
    with station.archive.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * size)
    station.configure(log={"heartbeat_s": 0.1})
    station.operate("normal")
    daemon = station.start()
    assert "learning" not in daemon.wait_for("operation")["reason"]
    daemon.wait_for("heartbeat", 4)
    assert [entry["alarm"] for entry in daemon.logged("alarm") + daemon.logged("alarm cleared")] == [key]
    assert "damaged" in station.daqmon("status", code=2).stdout
    assert len(until(station.events)) == 1


def test_a_state_directory_that_is_moved_away_is_locked_and_reported_again(station, model_file, tmp_path):
    station.operate("core_jam")
    daemon = station.start("--model", model_file)
    daemon.wait_for("operation")
    station.state.rename(tmp_path / "moved")
    daemon.wait_for("state directory moved")
    daemon.wait_for("alarm", alarm="history")
    daemon.wait_for("alarm cleared", alarm="archive")
    station.operate("normal")
    daemon.wait_for("operation", id=2, verdict="normal")
    status = json.loads(station.daqmon("status", "--json", code=2).stdout)
    assert (status["armed"], [alarm["key"] for alarm in status["alarms"]]) == (True, ["fault", "history"])
    assert "already running" in station.daqmon("run", code=1).stderr
    assert not is_running(tmp_path / "moved")


def test_importing_many_files_raises_no_alarm_in_the_daemon(station, tmp_path):
    station.ni.set(paced=1)
    daemon = station.start()
    [signal] = made("normal", 1)
    write_wavs(tmp_path / "many", [signal * (1 + number / 1e4) for number in range(300)])
    station.operate(*["normal"] * 4)
    station.daqmon("import", tmp_path / "many")
    daemon.wait_for("operation", 4, saved=None)
    assert (daemon.logged("alarm"), len(station.events())) == ([], 304)
