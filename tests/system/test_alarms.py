import json
import re
import signal
import time

from daqmon.status.status_file import read_status
from tests.support.processes import daqmon, until


def test_a_breaker_alarm_stays_latched_until_it_is_acknowledged(station, model_file):
    station.configure(log={"heartbeat_s": 0.2})
    daemon = station.start("--model", model_file)
    assert station.daqmon("status").stdout.startswith("OK: CB7: no operation yet; monitor: armed")
    station.operate("core_jam", "normal")
    daemon.wait_for("operation", 2)
    daemon.stop()

    daemon = station.start("--model", model_file)
    assert "event 1: known_fault core_jam" in daemon.wait_for("heartbeat", level="warning")["alarms"][0]
    status = json.loads(station.daqmon("status", "--json", code=2).stdout)
    assert (status["armed"], status["last_operation"]["verdict"], len(status["alarms"])) == (True, "normal", 1)
    assert status["blind_s"] > 0
    assert "no open alarm" in station.daqmon("ack", 2, code=1).stderr
    station.daqmon("ack", "--by", "shift A", "--note", "inspected")
    assert daemon.wait_for("ack", by="shift A")["summary"] == "alarm acknowledged: fault alarm of event 1 (no warning)"
    heartbeat = daemon.wait_for("heartbeat", alarms=[], level="warning", condition="defective")
    assert heartbeat["summary"] == "condition defective on pole A (warning, cannot wait until morning)"
    assert "defective, and not yet repaired" in station.daqmon("status", code=1).stdout
    assert json.loads(station.daqmon("audit", "--json").stdout.splitlines()[-1])["author"] == "shift A"
    assert [interval.cause for interval in station.blind()] == ["starting up", "the daemon was stopped"]


def test_each_action_gets_one_line_though_it_was_taken_while_the_daemon_was_down(station, model_file):
    station.configure(log={"heartbeat_s": 0.2})
    daemon = station.start("--model", model_file)
    station.operate("normal", "core_jam")
    daemon.wait_for("operation", 2)
    station.daqmon("maintenance", "start", "--by", "crew")
    daemon.wait_for("maintenance start", by="crew")
    daemon.stop()
    station.daqmon("ack", "--by", "crew")
    station.daqmon("label", 2, "core_jam", "--by", "crew")
    station.daqmon("repair", "--note", "new plunger", "--by", "crew")
    station.daqmon("maintenance", "stop", "--by", "crew")

    daemon = station.start("--model", model_file)
    station.daqmon("model", "approve", 1, "--by", "crew")
    station.operate("normal")
    daemon.wait_for("heartbeat", level="info", condition="good")
    daemon.wait_for("model activate", by="crew")
    told = [entry["event"] for entry in map(json.loads, daemon.lines[:]) if entry.get("by") == "crew"]
    assert told == ["ack", "label", "repair", "maintenance stop", "model approve", "model activate"]
    assert daemon.logged("repair")[0]["detail"] == "breaker: new plunger"


def test_status_knows_a_frozen_daemon_and_a_dead_one(station):
    daemon = station.start()
    assert "learning 0 of 10" in station.daqmon("status", code=1).stdout
    daemon.popen.send_signal(signal.SIGSTOP)
    later = "import time; real = time.monotonic; time.monotonic = lambda: real() + 20"
    assert "not responding" in station.daqmon("status", code=2, patch=later).stdout
    daemon.kill()
    assert "not running" in station.daqmon("status", code=2).stdout


def test_status_tells_a_daemon_that_never_ran_from_a_mistake(tmp_path):
    assert "not running" in daqmon("status", "--state-dir", tmp_path, code=2).stdout
    for option in ("--state-dir", "--config"):
        assert "No such file" in daqmon("status", option, tmp_path / "none", code=3).stderr
    assert not list(tmp_path.iterdir())


def test_a_configuration_overrides_the_environment(station, tmp_path):
    station.start()
    daqmon("status", "--config", station.config, env={"DAQMON_STATE_DIR": str(tmp_path / "other")}, code=1)


def test_maintenance_marks_operations_and_sums_their_faults_up_when_it_expires(station, model_file):
    def operate_after_now(*conditions):
        """A daemon that lags would date them earlier."""
        now_s = time.time()
        until(lambda: read_status(station.state).watched_until_s > now_s, "the stream to catch up")
        station.operate(*conditions)

    station.ni.set(paced=1)
    daemon = station.start("--model", model_file)
    station.daqmon("maintenance", "start", "--note", "timing test")
    operate_after_now("core_jam", "core_jam", "core_jam")
    daemon.wait_for("operation", 3, maintenance=True, fault="core_jam")
    assert "not yet repaired; monitor: armed, in maintenance" in station.daqmon("status", code=1).stdout
    station.daqmon("maintenance", "start", "--hours", 1e-4)
    until(lambda: "1 unacknowledged" in station.daqmon("status", code=None).stdout)
    operate_after_now("core_jam")
    daemon.wait_for("operation", 4)
    assert re.findall(r"acknowledged event (\d)", station.daqmon("ack").stdout) == ["4", "3"]


def test_slow_wear_brings_a_trend_warning_before_any_alarm(station):
    wear = {"condition": "core_jam", "severity": 0, "final_severity": 0.3, "count": 90}
    station.configure(device={"kind": "simulated"}, simulator={"interval_s": 0.5, "step": [wear]})
    daemon = station.launch("run", "--simulate", "--fast", "--operations", 90)
    assert daemon.wait() == 0
    [warning] = daemon.logged("trend")
    assert "a small change that lasts" in warning["message"]
    assert "ms late" in warning["message"]
    assert warning["id"] < min(entry["id"] for entry in daemon.logged("operation", level="error"))
    table = station.daqmon("trend", "--last", 5).stdout
    assert "warning: delay has drifted" in table
    assert "idle before" in table
