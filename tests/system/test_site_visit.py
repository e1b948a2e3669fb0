"""A visit through the real nidaqmx package and the stand-in library."""

import json
import re
import signal
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import soundfile
from nptdms import TdmsFile

from tests.support.manual import assert_shows, steps, toml_block
from tests.support.processes import daqmon, json_lines, until
from tests.support.standin import frames, operation

PAGE = Path(__file__).parents[2] / "docs/site-visit.md"


def test_the_manuals_first_hour_records_two_visits_and_compares_them(station, tmp_path):
    (tmp_path / "cb1.toml").write_text(toml_block(PAGE))
    for words, shown in steps(PAGE):
        station.play_the_visit(words)
        assert_shows(words, daqmon(*words, cwd=tmp_path, env=station.ni.environment).stdout, shown)

    (found,) = json_lines("compare", tmp_path / "2026", tmp_path / "2027")
    assert found["verdict"] == "changed"
    assert found["duration_ms"] == pytest.approx(0.12 * (found["sensors"]["A"]["shifts"][-1]["at_ms"] - 17), abs=1.5)
    (found,) = json_lines("compare", *sorted((tmp_path / "2026").iterdir())[:2])
    assert found["verdict"] == "same"
    file = TdmsFile.read(tmp_path / "2026/event-000003-CB1.tdms")
    assert file.properties["breaker"] == "CB1"
    assert re.search(r"opening at 2\d+-.*Z temperature_c=12", file.properties["description"])
    assert file["capture"]["A"].properties["sensor_mounting"] == "M5 stud, 2 N m"
    assert "above the damper" in (tmp_path / "report.html").read_text()
    assert "recordings/1/trouble.wav" in ZipFile(tmp_path / "support.zip").namelist()


def test_a_raw_recording_replays_to_the_verdicts_of_the_daemon_and_of_diagnose(station, model_file, tmp_path):
    """The closing command is on the lower input, so the file's order of lines differs from the driver's."""
    trigger = {"closing_input": 2}
    station.configure(trigger=trigger)
    conditions = ["normal", "core_jam", "cracked_frame"]
    played = [operation(condition, trigger=trigger, rng=station.rng) for condition in conditions]
    seconds = sum(map(len, played)) / 25_600

    def verdicts(log):
        entries = [json.loads(line) for line in log.splitlines()]
        return [(one["verdict"], one["fault"]) for one in entries if one["event"] == "operation"]

    station.ni.play(*played)
    live = verdicts(station.daqmon("run", "--model", model_file, "--operations", 3).stdout)
    assert live == [("normal", None), ("known_fault", "core_jam"), ("new_fault", None)]

    station.ni.do("rest 5000")
    station.ni.play(*played)
    station.daqmon("record", "--seconds", seconds, "--out", tmp_path / "raw.wav")
    assert soundfile.info(tmp_path / "raw.wav").frames == sum(map(len, played))
    replay = ("--replay", tmp_path / "raw.wav", "--fast", "--state-dir", tmp_path / "bench")
    assert verdicts(station.daqmon("run", "--model", model_file, *replay).stdout) == live

    station.ni.play(*played)
    station.daqmon("record", "--operations", 3, "--out", tmp_path / "files")
    found = json_lines("diagnose", tmp_path / "files", "--model", model_file)
    assert [(one["verdict"], one["fault"]) for one in found] == live


def test_recording_outlasts_a_device_failure_names_each_trouble_and_keeps_its_files(station, tmp_path):
    folder, stroke = tmp_path / "visit", station.vibration()
    folder.mkdir()
    (folder / "event-000007-CB7.tdms").write_text("an earlier recording")
    station.ni.play(frames((8 * stroke).clip(-250, 250)), frames(np.zeros(1)), frames(stroke, commands=()))
    station.ni.do("fail -88709 2000 0 0", "rest 20000")
    station.operate("normal")
    station.ni.play(frames(np.pad(stroke, (2_100, 0))))
    recorder = station.launch("record", "--operations", 9, "--out", folder)
    recorder.wait_for_text("event-000012")
    recorder.popen.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    wanted = [
        r"event-000008.*opening: start 1\d\.\d ms.*headroom 0\.0 dB\n.*clipped.*\n.*To stop the clipping",
        r"event-000009.*\n.*no_movement",
        r"event-000010.*movement with no command",
        r"not armed: trying again",
        r"event-000011.*\n.*event-000012.*\n.*past the end of the 150 ms window",
        r"recorded 4 operations of 9",
    ]
    for pattern in wanted:
        assert re.search(pattern, recorder.output), recorder.output
    assert (folder / "event-000007-CB7.tdms").read_text() == "an earlier recording"


def test_a_raw_recording_keeps_what_came_before_a_failure_and_is_never_overwritten(station, tmp_path):
    words = ("record", "--seconds", 5, "--out", tmp_path / "raw.wav")
    station.ni.do("fail -88709 25600 0 0", "rest 30000")
    assert "raw.wav has the first 1.0 s" in station.daqmon(*words, code=1).stderr
    assert "will not write over" in station.daqmon(*words, code=1).stderr
    assert soundfile.info(tmp_path / "raw.wav").duration == pytest.approx(1, abs=0.06)


def test_the_tap_test_runs_while_the_daemon_stays_armed(station):
    sensors = [{"name": "A"}, {"name": "B", "input": 1}]
    station.configure(device={"kind": "simulated"}, sensor=sensors, simulator={"step": [], "interval_s": 0.4})
    daemon = station.start()
    doctor = station.launch("doctor", "--live", 5, "--json")
    doctor.wait_for_text("Tap beside")
    assert station.daqmon("simulate", "--action", "tap", "--sensor", "B").stdout == "tapped\n"
    assert doctor.wait() == 1
    failed = [one for one in json.loads(doctor.lines[-1])["findings"] if one["state"] == "FAIL"]
    assert [(one["subject"], one["text"].split(";")[0]) for one in failed] == [
        ("sensor A", "felt no tap"),
        ("trigger", "no command seen"),
    ]
    station.daqmon("simulate")
    until(lambda: json.loads(station.daqmon("status", "--json", code=None).stdout)["live"]["commands"][0]["count"] == 1)
    assert daemon.output.count('"armed"') == 1
    assert station.events(vibration=True) == []


def test_support_needs_no_daemon_or_driver_and_holds_no_password(station, tmp_path):
    passwords = {"mail": "N0tify%2Fpw", "plain": "N0tify/pw", "scrape": "Pr0m-pw", "old": "Gone-pw", "file": "Fi1e-pw"}
    env = station.ni.environment | {
        "DAQMON_NOTIFY": f"mailtos://cb7:{passwords['mail']}@mail.example.net",
        "DAQMON_PROMETHEUS": f"https://me:{passwords['scrape']}@metrics.example.net",
    }
    (tmp_path / "serve.env").write_text(f"DAQMON_NOTIFY=mqtts://cb7:{passwords['file']}@broker.example.net/a\n")
    station.configure(log={"file": "daqmon.log"})
    station.operate("normal")
    station.daqmon("run", "--operations", 1)
    with station.config.open("a") as config, (tmp_path / "daqmon.log").open("a") as log:
        config.write(f"# was mailto://cb7:{passwords['old']}@mail.example.net, {passwords['old']}\n")
        log.write(
            f"json://cb7:{passwords['old']}@example.net refused {' '.join(set(passwords.values()) - {'Gone-pw'})}"
        )

    def bundle():
        said = daqmon("support", "--out", tmp_path / "s.zip", "--config", station.config, env=env).stdout
        with ZipFile(tmp_path / "s.zip") as opened:
            parts = {name: opened.read(name) for name in opened.namelist()}
        assert all(name in said for name in parts.keys() - {"contents.txt"})
        assert [one for one in passwords.values() if one.encode() in b"".join(parts.values()) or one in said] == []
        return said, parts

    station.ni.do("rest 60000")
    _, parts = bundle()
    assert b"range read back" in parts["doctor.txt"]
    assert b"nidaqmx==" in parts["versions.txt"]
    assert b'breaker = "CB7"' in parts["daqmon.toml"]
    assert b"refused" in parts["daqmon.log"]
    assert json.loads(parts["status.json"])["running"] is False
    assert "captures/event-000001-CB7.tdms" in parts

    station.ni.do("crash")
    station.archive.write_bytes(b"not a database" * 100)
    said, parts = bundle()
    assert b"killed by signal" in parts["doctor.txt"]
    assert "no captures: " in said

    station.config.write_text(f'mail_login = "{passwords["old"]}"\nstate_dir = "state"')
    said, parts = bundle()
    assert b"unknown key mail_login" in parts["doctor.txt"]
    assert json.loads(parts["daemon.status"])["breaker"] == "CB7"
    assert "--state-dir" not in said
