"""The main job, end to end."""

import json
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

from daqmon.base.text import utc
from tests.support.patches import output_to
from tests.support.processes import Process, daqmon, json_lines, until
from tests.support.signals import RATE_HZ, made, write_wavs
from tests.support.standin import LEAD_SAMPLES, frames
from tests.support.station import DIGITAL


def test_the_simulator_needs_no_files_and_marks_every_line(tmp_path):
    env = {"XDG_STATE_HOME": str(tmp_path)}
    lines = daqmon("run", "--simulate", "--fast", "--operations", 4, env=env).stdout.splitlines()
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z [A-Z]+ +bench \[simulated\] ", line) for line in lines)
    names = [re.search(r"(\w+) \w+=", line)[1] for line in lines]
    assert names == ["starting", "armed", *["operation"] * 4, "shutdown"]
    assert "] breaker alarm on pole A (critical, cannot wait until morning): a clear fault, core_jam | " in lines[3]
    assert re.search(r'ERROR .* id=2 verdict=known_fault fault=core_jam evidence="starts 1\d\.\d ms late', lines[3])
    events = json_lines("events", "--state-dir", tmp_path / "daqmon")
    assert [event["verdict"] for event in events] == ["normal", "known_fault", "normal", "new_fault"]
    assert {event["source"] for event in events} == {"simulated"}


@pytest.mark.parametrize("trigger", [{}, DIGITAL], ids=["analog", "digital"])
def test_the_ni_driver_yields_verdicts(station, model_file, trigger):
    station.configure(trigger=trigger)
    station.operate("normal", "core_jam")
    daemon = station.launch("run", "--model", model_file, "--operations", 2)
    assert daemon.wait() == 0
    assert [(entry["verdict"], entry["fault"]) for entry in daemon.logged("operation", source="ni9234")] == [
        ("normal", None),
        ("known_fault", "core_jam"),
    ]
    [sensor] = station.ni.calls("accelerometer")
    assert (sensor["excitation"], sensor["sensitivity"], sensor["low"], sensor["high"]) == (0.002, 20, -249.75, 249.75)
    assert station.ni.calls("timing")[0]["rate"] == 25_600
    assert len(station.capture(1).waveforms[0].samples_g) == 3_840
    assert any("re-arming" in interval.cause for interval in station.blind()) == bool(trigger)


def test_the_daemon_is_armed_only_once_the_sensor_has_settled_yet_keeps_an_early_trip(station):
    station.configure(device={"settle_s": 3})
    station.ni.set(bias=1)
    station.ni.do("rest 51200")
    station.operate("normal")
    station.ni.do("rest 51200")
    daemon = station.start()
    assert [json.loads(line)["event"] for line in daemon.lines[:3]] == ["starting", "operation", "armed"]
    assert "settling" in daemon.logged("operation", verdict="unassessed")[0]["reason"]


def test_with_no_driver_the_message_says_what_to_install(station):
    daemon = Process("run", "--config", station.config, patch="import ctypes.util; ctypes.util.find_library = {}.get")
    assert daemon.wait() == 1
    assert "install ni-daqmx" in daemon.lines[-1]
    assert "simulated" not in daemon.output.replace('"simulated": false', "")


def test_a_replay_gives_the_verdicts_that_diagnose_gives(tmp_path, model_file):
    signals = [made(condition, 1, seed=9)[0] for condition in ("normal", "loose_base", "weak_spring")]
    tape = np.vstack([frames(signal, samples=20_001) for signal in signals])[:, [0, 3]]
    tape[:, 0] += np.where(tape[:, 0] == 0, np.random.default_rng(0).normal(0, 0.02, len(tape)), 0)
    wavfile.write(tmp_path / "tape.wav", RATE_HZ, tape)
    daqmon("run", "--replay", tmp_path / "tape.wav", "--model", model_file, "--state-dir", tmp_path, "--fast")
    events = json_lines("events", "--state-dir", tmp_path)
    assert [event["trigger_sample"] for event in events] == [LEAD_SAMPLES + 22_561 * n for n in range(3)]
    # Each file holds what the daemon captured, since the 50 ms before the command count too.
    cuts = [tape[event["trigger_sample"] - 1_280 :][:5_120] for event in events]
    files = json_lines("diagnose", "--model", model_file, "--command", 2, *write_wavs(tmp_path / "cut", cuts))
    assert [(e["verdict"], e["evidence"]) for e in events] == [(f["verdict"], f["evidence"]) for f in files]
    assert [event["verdict"] for event in events] == ["normal", "known_fault", "new_fault"]


def test_the_fast_extra_gives_the_same_verdicts(tmp_path, model_file):
    write_wavs(tmp_path, [s for c in ("normal", "core_jam", "loose_base", "late_impact") for s in made(c, 5, seed=9)])
    words = "diagnose", "--model", model_file, tmp_path
    with Process(*words) as plain:  # the tests' processes have no Numba, and this one has
        assert plain.wait() == 0
    assert plain.lines == daqmon(*words).stdout.splitlines()
    assert len(plain.lines) == 20


def test_systemd_is_sent_ready_then_watchdog_only_while_samples_come(station, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("s") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(60)
        station.configure(log={"heartbeat_s": 0.1})
        daemon = station.start(env={"NOTIFY_SOCKET": address})
        until(lambda: b"READY=1" in systemd.recv(200), "READY")
        assert systemd.recv(200) == b"WATCHDOG=1"

        def heard_over_heartbeats(count):
            now = utc(time.time())
            until(lambda: sum(entry["time"] > now for entry in daemon.logged("heartbeat")) >= count, "heartbeats")
            heard = []
            while True:
                try:
                    heard.append(systemd.recv(200))
                except BlockingIOError:
                    return heard

        systemd.setblocking(False)
        station.ni.do("hang")
        until(lambda: station.ni.calls("hang"), "the driver to hang")
        heard_over_heartbeats(2)  # the second one's check comes after the last samples
        assert heard_over_heartbeats(3) == []
    daemon.wait_for("alarm", alarm="hang")
    assert "stopped answering" in station.daqmon("status", code=2).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_capture_under_way_finish_and_exits_cleanly(station, number):
    station.ni.set(paced=1)
    daemon = station.start()
    station.operate("normal")
    until(lambda: station.ni.calls("command"))
    daemon.popen.send_signal(number)
    assert daemon.wait() == 0
    assert daemon.logged("shutdown", operations=1)
    assert daemon.logged("operation")[0]["reason"] == "learning 1 of 10"
    assert station.ni.calls("clear")


def test_the_journal_gets_priorities(station, model_file, tmp_path):
    station.operate("normal", "core_jam", "no_movement")
    station.ni.do("fail -200279 4500 0 0")
    station.operate("normal")
    (journal := tmp_path / "journal").touch()
    env = {"JOURNAL_STREAM": f"{journal.stat().st_dev}:{journal.stat().st_ino}"}
    assert (
        station.launch("run", "--model", model_file, "--operations", 4, env=env, patch=output_to(journal)).wait() == 0
    )
    lines = journal.read_text().splitlines()
    assert [line[:3] for line in lines if '"operation"' in line] == ["<6>", "<3>", "<2>", "<4>"]


def test_the_log_file_survives_logrotate(station, program, tmp_path):
    log = tmp_path / "daqmon.log"
    rules = (Path(__file__).parents[2] / "systemd/daqmon.logrotate").read_text()
    (tmp_path / "rules").write_text(rules.replace("/var/log/daqmon/daqmon.log", str(log)))
    (tmp_path / "rules").chmod(0o644)
    station.configure(log={"file": "daqmon.log"})
    daemon = station.start()
    until(lambda: log.exists() and "armed" in log.read_text())
    subprocess.run([program("logrotate"), "--force", "--state", tmp_path / "rotated", tmp_path / "rules"], check=True)
    assert daemon.stop() == 0
    assert "armed" in (tmp_path / "daqmon.log.1").read_text()
    assert [json.loads(line)["event"] for line in log.read_text().splitlines()] == ["shutdown"]


def test_field_and_bench_data_never_share_an_archive(station):
    assert station.start().stop() == 0
    assert "never mixed" in daqmon("run", "--simulate", "--state-dir", station.state, code=1).stderr
    assert "will not write over" in station.daqmon("report", "--out", station.archive, code=1).stderr
    assert "never operates a real breaker" in station.daqmon("simulate", code=1).stderr


def test_help_loads_no_numerical_library():
    guard = "import sys; sys.modules.update(numpy=None, scipy=None, sklearn=None, pydantic=None)"
    listing = daqmon("--help", patch=guard).stdout
    assert "--rate" in daqmon("train", "--help", patch=guard).stdout
    names = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", listing)
    assert {"run", "train", "diagnose", "events", "inspect", "serve"} < set(names)
    for name in names:
        assert "Usage" in daqmon(name, "--help").stdout
