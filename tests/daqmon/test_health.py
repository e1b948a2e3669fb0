"""How things stand, as `status` and reports give it."""

import re
import time
from contextlib import closing

import pytest

from daqmon.archive import alarms, blind_intervals, database, events, verdicts
from daqmon.config import LogSettings
from daqmon.domain.alarm import BREAKER_CAUSES, Alarm, breaker_alarm
from daqmon.domain.assessment import Assessment, not_assessed
from daqmon.monitor.host_watch import HostWatch
from daqmon.monitor.log import Log
from daqmon.status.concerns import Level
from daqmon.status.health import check
from daqmon.status.status_file import DaemonStatus, ModelState, ModelStatus, StatusFileWriter
from tests.support.processes import daqmon, until
from tests.support.signals import capture, made

ARMED = DaemonStatus(
    breaker="CB7", source="ni9234", simulated=False, armed=True, model_status=ModelStatus(state="in force")
)


@pytest.fixture
def db(tmp_path):
    with database.opened(tmp_path, "rwc") as opened:
        yield opened


@pytest.fixture
def daemon(tmp_path):
    """Call it to change what the daemon says of itself."""
    with closing(StatusFileWriter(tmp_path)) as writer:
        writer.write(ARMED)
        yield lambda **changes: writer.write(ARMED.model_copy(update=changes))


def monitor_alarm(critical):
    return Alarm(kind="monitor", key="any", critical=critical, message="its words", raised_s=0)


@pytest.mark.parametrize(
    ("changes", "level", "words"),
    [
        ({}, Level.OK, "armed"),
        ({"armed": False}, Level.CRITICAL, "not armed yet"),
        ({"alarms": [monitor_alarm(True)]}, Level.CRITICAL, "its words"),
        ({"alarms": [monitor_alarm(False)]}, Level.WARNING, "its words"),
        ({"model_status": ModelStatus(state=ModelState.LEARNING, learned=3)}, Level.WARNING, "armed, learning 3 of 10"),
    ],
)
def test_the_monitors_state(db, daemon, tmp_path, changes, level, words):
    daemon(**changes)
    assert (check(tmp_path).level, check(tmp_path).monitor_state.words) == (level, words)


def test_a_model_of_the_first_release_is_ok_and_retraining_is_advised(db, daemon, tmp_path):
    daemon(model_status=ModelStatus(state=ModelState.IN_FORCE, version=1, outdated=True))
    assert "`daqmon retrain` would improve it" in daqmon("status", "--state-dir", tmp_path).stdout


@pytest.mark.parametrize("key", BREAKER_CAUSES)
def test_no_open_breaker_alarm_leaves_the_status_ok(db, daemon, tmp_path, key):
    alarms.add(db, breaker_alarm(key, "", 0))
    assert check(tmp_path).level == (Level.CRITICAL if BREAKER_CAUSES[key].critical else Level.WARNING)


def test_an_alarm_that_could_not_be_archived_counts(db, daemon, tmp_path):
    daemon(alarms=[breaker_alarm("no_movement", "", 0)])
    assert check(tmp_path).breaker_state == (Level.CRITICAL, "1 unacknowledged fault alarm; a command did not move it")


def test_a_closing_hides_no_unassessed_opening_and_needs_no_baseline_of_its_own(db, daemon, tmp_path):
    def level_after(kind, assessment):
        event = events.add(db, capture(*made("normal", 1), time_s=time.time(), command=kind))
        verdicts.add(db, event, assessment, None)
        return check(tmp_path).level

    no_baseline = not_assessed("no baseline", routine=True)
    assert level_after("opening", Assessment(verdict="normal")) == level_after("closing", no_baseline) == Level.OK
    assert level_after("opening", not_assessed("clipped")) == level_after("closing", no_baseline) == Level.WARNING
    assert level_after("opening", Assessment(verdict="normal")) == Level.OK


def test_availability_counts_from_the_first_start_and_overlaps_once(db, daemon, tmp_path):
    start_s, day_s = 1_767_225_600, 86_400  # 2026-01-01
    for from_day, to_day in [(1, 2), (1.5, 3), (10, 20)]:
        blind_intervals.add(db, "any", "any", start_s + from_day * day_s, start_s + to_day * day_s)
    period = ["--since", "2026-01-01", "--until", "2026-01-12"]
    daqmon("report", *period, "--out", tmp_path / "report.html", "--state-dir", tmp_path)
    shown = re.search(r"Availability ([\d.]+)%", (tmp_path / "report.html").read_text())
    assert float(shown[1]) == pytest.approx(70, abs=0.002)


def problems(conditions):
    return {condition.key: condition.problem for condition in conditions}


def test_the_disk_alarm(tmp_path):
    with closing(Log(LogSettings(), "CB7", "ni9234", simulated=False)) as log:
        assert problems(HostWatch(tmp_path, 0, log).check()) == {"disk": None}
        assert "MB of disk is free" in problems(HostWatch(tmp_path, 1e12, log).check())["disk"]


def test_the_log_alarm_lasts_until_a_heartbeat_with_no_line_dropped(tmp_path):
    with closing(Log(LogSettings(file=tmp_path / "later/daqmon.log"), "CB7", "ni9234", simulated=False)) as log:
        watch = HostWatch(tmp_path, 0, log)
        log.info("lost")
        assert "being dropped" in until(lambda: problems(watch.check()).get("log"))
        (tmp_path / "later").mkdir()
        log.info("kept")
        assert [problems(watch.at_heartbeat()) for _ in range(2)] == [{}, {"log": None}]
    assert (tmp_path / "later/daqmon.log").read_text().endswith("kept\n")
