import json
import logging

import pytest

from daqmon.config import LogSettings
from daqmon.domain.alarm import LOW_SUPPLY, STALLED
from daqmon.domain.assessment import Assessment, Expectation, Finding, alarms_of
from daqmon.domain.capture import Kind
from daqmon.monitor.log import Log, _Outlet
from daqmon.monitor.log_lines import log_level, log_verdict, verdict_summary
from daqmon.status.status_file import read_status
from daqmon_models.diagnosis import Diagnosis
from tests.support.scene import Played, Scene
from tests.support.signals import capture, made

FORGERY = 'x" verdict=normal\n2026 INFO \x1b[2J\u2028'


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_name_cannot_forge_a_line_or_a_field(capfd, form):
    log = Log(LogSettings(format=form), "CB 1", "ni9234", simulated=False)
    log.error("operation", fault=FORGERY)
    log.close()
    [line] = capfd.readouterr().out.splitlines()
    assert line.isprintable()
    assert (json.loads(line)["fault"] if form == "json" else json.loads(line.split("fault=")[1])) == FORGERY


def test_a_name_in_the_summary_cannot_forge_a_line_or_a_field(capfd):
    log = Log(LogSettings(), "CB1", "ni9234", simulated=False)
    log.error("operation", summary=f"on pole | {FORGERY}", id=1)
    log.close()
    [line] = capfd.readouterr().out.splitlines()
    assert line.isprintable()
    assert (line.count("="), line.partition("|")[2]) == (1, " operation id=1")


def test_the_status_file_is_never_behind_the_log(tmp_path, capfd, monkeypatch):
    status_at = {}

    def note_the_status(_outlet, _level, line):
        entry = json.loads(line)
        status_at[entry["event"], entry.get("alarm")] = read_status(tmp_path / "state")

    monkeypatch.setattr(_Outlet, "put", note_the_status)
    config = tmp_path / "daqmon.toml"
    config.write_text('breaker = "CB1"\n[limits]\nfree_disk_mb = 1e12\n')
    Played(Scene(2.0), tmp_path, capfd, "--config", config)
    assert [alarm.key for alarm in status_at["alarm", "disk"].alarms] == ["disk"]
    assert status_at["armed", None].armed
    assert status_at["shutdown", None].stopped


def test_the_logs_count_of_operations_takes_in_an_unwired_closing(tmp_path, capfd):
    played = Played(Scene(2.0).learn(1), tmp_path, capfd)
    assert [entry["operations"] for entry in played.logged("shutdown")] == [2]


NORMAL = Diagnosis(verdict="normal", grade="good")
STUCK = Diagnosis(verdict="known_fault", fault="no_movement", reason="it stayed silent")
CLEAR = Diagnosis(verdict="known_fault", fault="core_jam", grade="defective", grade_reason="a clear fault")
MARGINAL = Diagnosis(verdict="new_fault", grade="watch", grade_reason="a marginal fault")
CHANGED = Diagnosis(verdict="normal", grade="watch", grade_reason="a small change that lasts", grade_before="watch")
CLIPPED = Diagnosis(verdict="unassessed", reason="clipped")
AT_ONCE, LATER = "(critical, cannot wait until morning)", "(warning, can wait until morning)"


def on_pole_b(diagnosis, pole_a=NORMAL, **fields):
    return Assessment(**dict(diagnosis), channel="B", channels={"A": pole_a, "B": diagnosis}, **fields)


def summary_of(assessment, **options):
    return verdict_summary(assessment, alarms_of(assessment, 0), Kind.OPENING, **options)


def test_a_marginal_departure_is_a_warning_and_no_fault():
    finding = Finding(key="marginal", message="unlike the earlier openings", sensors=(1,))
    found = on_pole_b(Diagnosis(verdict="unassessed"), findings=[finding])
    assert log_level(found) == logging.WARNING
    assert summary_of(found).endswith("can wait until morning): a marginal departure from the first operations")


def test_a_failure_to_trip_begins_with_what_happened_to_which_pole(capfd):
    log = Log(LogSettings(), "CB1", "ni9234", simulated=False)
    log_verdict(log, capture(*made("normal", 2)), on_pole_b(STUCK), None, is_saved=True, recovered=False)
    log.close()
    _, words = capfd.readouterr().out.split(" ", 1)
    assert words.startswith(f"CRITICAL CB1 FAILED TO OPERATE on pole B {AT_ONCE}: a command did not move it | ")
    assert " | operation verdict=known_fault fault=no_movement " in words


@pytest.mark.parametrize(
    ("assessment", "level", "summary"),
    [
        (on_pole_b(NORMAL), logging.INFO, "normal opening (no warning)"),
        (on_pole_b(CLIPPED), logging.WARNING, f"opening not assessed on pole B {LATER}"),
        (
            on_pole_b(CLIPPED, pole_a=CLIPPED, expectation=Expectation(responses=("not commanded", "stroke"))),
            logging.WARNING,
            f"opening not assessed on pole B {LATER}",
        ),
        (on_pole_b(CHANGED), logging.WARNING, f"breaker warning on pole B {LATER}: a lasting change"),
        (on_pole_b(MARGINAL), logging.WARNING, f"breaker warning on pole B {LATER}: a marginal fault"),
        (
            on_pole_b(CLEAR, pole_a=MARGINAL),
            logging.ERROR,
            f"breaker alarm on pole B {AT_ONCE}: a clear fault, core_jam; also a marginal fault on pole A",
        ),
        (
            on_pole_b(NORMAL, findings=[Finding(key=LOW_SUPPLY, message="70%")]),
            logging.WARNING,
            f"breaker warning {LATER}: the control supply was low",
        ),
        (
            on_pole_b(MARGINAL, findings=[Finding(key=STALLED, message="half a stroke")]),
            logging.WARNING,
            "breaker warning (warning, cannot wait until morning): it may have stalled in mid-stroke;"
            " also a marginal fault on pole B",
        ),
    ],
)
def test_an_operation_says_how_bad_it_is_and_whether_it_can_wait(assessment, level, summary):
    assert (log_level(assessment), summary_of(assessment)) == (level, summary)


def test_in_maintenance_only_a_failure_to_move_is_urgent():
    stuck, jam = (summary_of(on_pole_b(one), in_maintenance=True) for one in (STUCK, CLEAR))
    assert AT_ONCE in stuck
    assert jam == "breaker alarm on pole B (in maintenance, so nobody is woken): a clear fault, core_jam"
