"""The engineer's work beyond the manual's walk-through."""

import re
import shutil

import pytest

from daqmon.archive import database
from daqmon_drivers.sim.mechanism import Mechanism
from tests.support.processes import daqmon, json_lines
from tests.support.signals import made, write_wavs
from tests.support.standin import frames

THREE = [{"name": name, "input": number} for number, name in enumerate("ABC")]


def commission(station, daemon, count, *options):
    daemon.wait_for("operation", count)
    review = station.daqmon("baseline", "build").stdout
    station.daqmon("model", "approve", re.match(r"model (\d+)", review)[1], "--by", "the engineer", *options)
    return review


@pytest.mark.usefixtures("_short_review")
def test_three_poles_each_have_their_own_baseline(station):
    def operate(*conditions):
        return frames(*(station.vibration(c, Mechanism.healthy(7, pole)) for pole, c in enumerate(conditions)))

    station.configure(sensor=THREE)
    station.ni.play(*(operate("normal", "normal", "normal") for _ in range(10)))
    daemon = station.start()
    commission(station, daemon, 10)
    station.ni.play(operate("normal", "normal", "normal"), operate("normal", "core_jam", "normal"))
    station.ni.do("sensor 0 0 0 0", "rest 130000")
    station.ni.play(operate("no_movement", "normal", "normal"), operate("no_movement", "normal", "core_jam"))
    daemon.wait_for("operation", 14)
    healthy, late, dead, both = daemon.logged("operation")[10:]
    assert healthy["verdict"] == "normal"
    assert (late["verdict"], late["channel"]) == ("new_fault", "B")
    assert 11 < late["spread_ms"] < 13.5
    assert (dead["verdict"], dead["channels"]) == ("unassessed", {"A": "unassessed", "B": "normal", "C": "normal"})
    assert (both["verdict"], both["channel"]) == ("new_fault", "C")
    assert daemon.logged("alarm", alarm="sensor A")
    station.daqmon("report", "--event", 14, "--out", station.state / "report.html")


def test_a_replaced_sensor_needs_a_new_baseline_and_the_history_stays(station):
    station.operate(*["normal"] * 6, "core_jam", "no_movement", *["normal"] * 4)
    daemon = station.start()
    daemon.wait_for("operation", 12)
    assert "too few healthy operations: 4 usable" in station.daqmon("baseline", "build", "--to", 4, code=1).stderr
    review = commission(station, daemon, 12, "--accept-change")  # since the jam and the failure are not repaired
    assert "left out event 7: " in review
    assert "left out event 8: known_fault no_movement" in review
    assert 2 <= float(re.search(r"smallest delay detected: ([\d.]+) ms", review)[1]) < 4
    station.operate("weak_spring")
    daemon.wait_for("operation", id=13, verdict="new_fault")
    daemon.stop()

    station.configure(sensor=[{"serial": "B-2"}])
    station.operate("normal")
    daemon = station.start()
    assert "serial B-2" in daemon.wait_for("operation", verdict="unassessed")["reason"]
    station.daqmon("baseline", "new", "--reason", "sensor replaced")
    daemon.wait_for("alarm cleared", alarm="model")
    station.operate("normal")
    daemon.wait_for("operation", reason="learning 1 of 10")
    assert "earlier baseline" in station.daqmon("model", "activate", 1, code=1).stderr
    assert station.daqmon("recompute", 1, 8, 13, 14).stdout.count(": same: ") == 4


def test_a_backup_taken_under_load_is_whole(station, tmp_path):
    station.operate(*["normal"] * 60)
    daemon = station.start()
    daemon.wait_for("operation", 5)
    (tmp_path / "restored").mkdir()
    station.daqmon("backup", tmp_path / "restored" / database.FILE_NAME)
    assert "exists already" in station.daqmon("backup", station.archive, code=1).stderr
    daemon.wait_for("operation", 60)
    copied = json_lines("events", "--state-dir", tmp_path / "restored")
    assert len(copied) >= 5
    assert copied[:-1] == json_lines("events", "--state-dir", station.state)[: len(copied) - 1]


@pytest.mark.usefixtures("_short_review")
def test_imports_are_learned_only_when_labelled_and_never_twice(tmp_path):
    state = ("--state-dir", tmp_path / "state")
    healthy = write_wavs(tmp_path / "healthy", made("normal", 10))
    (tmp_path / "healthy/broken.wav").write_text("RIFF")
    done = daqmon("import", tmp_path / "healthy", *state, code=1)
    assert "broken.wav: it is damaged" in done.stderr
    assert done.stdout.count(": event ") == 10
    assert "too few" in daqmon("baseline", "build", *state, code=1).stderr
    copy = shutil.copy(healthy[0], tmp_path / "copy.wav")
    assert daqmon("import", *healthy, copy, "--label", "Healthy", *state).stdout.count("already there") == 11
    assert len(json_lines("events", *state)) == 10
    assert "from 10 normal" in daqmon("baseline", "build", *state).stdout
    assert "not approved" in daqmon("model", "activate", 1, *state, code=1).stderr
    assert "--by" in daqmon("model", "approve", 1, "--by", " ", *state, code=1).stderr


def test_a_model_file_can_be_approved_and_saved_again(station, model_file, tmp_path):
    daemon = station.start()
    station.daqmon("model", "add", model_file)
    station.daqmon("model", "approve", 1, "--by", "the engineer")
    station.operate("loose_base")
    daemon.wait_for("operation", fault="loose_base", model=1)
    station.daqmon("model", "save", 1, "--out", tmp_path / "saved.json")
    assert (tmp_path / "saved.json").read_text() == model_file.read_text()


def test_init_never_overwrites(tmp_path):
    (tmp_path / "daqmon.toml").write_text("mine")
    assert "exists" in daqmon("init", cwd=tmp_path, code=1).stderr
    assert (tmp_path / "daqmon.toml").read_text() == "mine"
