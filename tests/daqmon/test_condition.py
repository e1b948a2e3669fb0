"""A defect stands until it is repaired."""

import errno
import sqlite3
import time
from contextlib import closing
from unittest.mock import patch

import pytest

from daqmon.archive import alarms, baselines, blind_intervals, events, facts, model_versions, verdicts
from daqmon.archive.history_queries import measured
from daqmon.condition.record import breaker_condition
from daqmon.domain.alarm import DEPARTURE, FAULT, LOW_SUPPLY, NO_MOVEMENT, breaker_alarm
from daqmon.domain.assessment import Assessment, Expectation, Finding, alarms_of
from daqmon.domain.capture import Kind
from daqmon.monitor.continuity import Continuity
from daqmon.status import status_file
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.concerns import Level, StationState
from daqmon.status.health import exercise_warning
from daqmon.status.points import readings
from daqmon.status.status_file import UNWRITABLE, ModelState, ModelStatus
from daqmon.status.trend import _followed
from daqmon.web.pages import application
from daqmon_models.diagnosis import Diagnosis, Grade
from daqmon_models.measures import Measures
from tests.support.processes import daqmon, json_lines
from tests.support.scripted import ScriptedDaemon
from tests.support.signals import capture, made

DAY_S = 86_400
NORMAL = Diagnosis(verdict="normal", measures=Measures(delay_ms=0.2, distance=0.4))
LATE = Diagnosis(verdict="new_fault", evidence=("starts 7.0 ms late",), measures=Measures(delay_ms=7, distance=2))
SPRING = Diagnosis(verdict="known_fault", fault="weak_spring")
MARGINAL = LATE.model_copy(update={"grade": Grade.WATCH, "grade_reason": "just past the boundary"})
SLOWER = NORMAL.model_copy(update={"grade": Grade.WATCH, "grade_reason": "it has grown slower"})
GOOD = NORMAL.model_copy(update={"grade": Grade.GOOD})
STUCK = Diagnosis(verdict="known_fault", fault="no_movement")
CLIPPED = Diagnosis(verdict="unassessed", reason="clipped")
[SAMPLES] = made("normal", 1)


class Breaker(ScriptedDaemon):
    def operate(self, *poles, kind="opening", names="ABC", context=None, **whole):
        """One diagnosis for each pole."""
        assessment = Assessment(
            **dict(max(poles, key=lambda pole: pole.severity)) | whole, channels=dict(zip(names, poles, strict=False))
        )

        def store(db):
            captured = capture(*[SAMPLES] * len(poles), time_s=time.time(), command=kind, names=names)
            event = events.add(db, captured.with_context(**context or {}))
            verdicts.add(db, event, assessment, None)
            for alarm in alarms_of(assessment, event.time_s, event.id):
                alarms.latch(db, alarm)
            return event

        return self.write(store)

    def run(self, *words, **options):
        return daqmon(*words, "--state-dir", self.state, **options)

    @property
    def condition(self):
        return self.source.health().condition

    @property
    def grades(self):
        return [pole.grade for pole in self.condition.poles]

    def points(self, *names):
        found = readings(self.source.health())
        return [found[name].value for name in names]

    def concerns(self):
        return self.source.health().concerns

    def open_alarms(self):
        return sorted((alarm.event_id, alarm.key) for alarm in self.source.health().breaker_alarms)


@pytest.fixture
def breaker(tmp_path):
    with Breaker(tmp_path) as scripted:
        yield scripted


def test_a_defect_outlasts_ack_healthy_operations_and_a_new_baseline_until_its_repair_is_proven(breaker):
    assert breaker.condition.grade == "unknown"
    breaker.operate(NORMAL)
    assert breaker.points("condition", "breaker_level") == [0, 0]
    first, *_ = [breaker.operate(LATE) for _ in range(3)]
    assert "stays defective" in breaker.run("ack").stdout
    breaker.operate(NORMAL)
    breaker.write(lambda db: baselines.start(db, "new sensor"))
    assert breaker.points("condition", "breaker_level", "breaker_alarm") == [2, 1, 0]
    [status] = json_lines("status", "--state-dir", breaker.state, code=1)
    assert (status["condition"], breaker.condition.since_s) == ("defective", first.time_s)
    assert status["condition_reason"] == "opening 4, new_fault: starts 7.0 ms late (first seen in event 2)"

    breaker.run("repair", "--note", "freed the plunger", "--by", "fitter")
    assert "fitter  repair  breaker: freed the plunger" in breaker.run("audit").stdout
    breaker.operate(NORMAL, kind="closing")
    breaker.operate(CLIPPED)
    assert breaker.points("condition", "breaker_level") == [1, 1]
    proof = breaker.operate(NORMAL)
    assert breaker.points("condition", "breaker_level") == [0, 0]
    assert breaker.condition.since_s == proof.time_s
    breaker.run("repair", "--note", "greased it too")
    assert breaker.condition.since_s == proof.time_s
    breaker.operate(STUCK)
    assert breaker.condition.grade == "defective"


def test_an_unwired_trip_within_a_closings_window_leaves_the_condition_unknown(breaker):
    breaker.operate(NORMAL)
    breaker.operate(CLIPPED, kind="closing", routine=True, expectation=Expectation(opens_behind=True))
    assert (breaker.grades, "was not assessed" in breaker.condition.reason) == (["unknown"], True)
    breaker.operate(NORMAL, kind="closing")
    assert breaker.grades == ["good"]


@pytest.mark.parametrize(
    "circumstance",
    [
        {"context": {"command": None, "recognised": Kind.OPENING}},
        {"context": {"recharge_g": 5.0}},
        {"context": {"recognised": Kind.CLOSE_OPEN}},
        {"expectation": Expectation(responses=("stroke", "not commanded"))},
        {"expectation": Expectation(earlier_lasts_ms=7.0)},
    ],
    ids=["second coil", "recharge", "close-open", "single pole", "behind one pole's closing"],
)
def test_an_operation_that_cannot_show_every_fault_confirms_no_repair(breaker, circumstance):
    breaker.operate(LATE, NORMAL)
    breaker.run("repair", "--sensor", "A", "--note", "freed the plunger")
    breaker.operate(NORMAL, NORMAL, **circumstance)
    assert breaker.grades == ["watch", "good"]
    breaker.operate(NORMAL, NORMAL)
    breaker.operate(NORMAL, NORMAL, **circumstance)
    assert breaker.grades == ["good", "good"]


@pytest.mark.parametrize(
    ("label", "grade"),
    [
        ("healthy", "good"),
        ("test", "good"),
        ("sensor_problem", "unknown"),
        ("undetermined", "defective"),
        ("core_jam", "defective"),
    ],
)
def test_only_a_label_that_clears_the_breaker_ends_a_defect_and_only_while_it_is_the_latest(breaker, label, grade):
    breaker.operate(LATE)
    breaker.run("label", 1, label)
    assert breaker.condition.grade == grade
    breaker.run("label", 1, "worn_latch")
    assert breaker.condition.grade == "defective"


def test_each_pole_has_its_own_condition_label_and_repair(breaker):
    breaker.operate(NORMAL, NORMAL, NORMAL)
    breaker.operate(LATE, STUCK, NORMAL, kind="closing")
    assert breaker.grades == ["defective", "defective", "good"]
    assert "no_movement" in breaker.condition.poles[1].reason
    breaker.run("label", 2, "healthy", "--sensor", "A")
    assert breaker.condition.reason.startswith("pole B: closing 2")
    breaker.run("repair", "--sensor", "c", "--note", "greased")
    assert breaker.grades == ["good", "defective", "good"]
    for note in ("new latch", "and its spring"):
        breaker.run("repair", "--sensor", "B", "--note", note)
    breaker.operate(NORMAL, NORMAL, NORMAL)
    assert breaker.grades == ["good", "watch", "good"]
    breaker.operate(NORMAL, NORMAL, NORMAL, kind="closing")
    assert breaker.grades == ["good"] * 3


def test_a_pole_stays_defective_by_name_when_its_sensor_is_removed(breaker):
    breaker.operate(STUCK, NORMAL)
    breaker.operate(NORMAL, names="B")
    breaker.run("repair", "--sensor", "B", "--note", "greased")
    assert {pole.name: pole.grade for pole in breaker.condition.poles} == {"A": "defective", "B": "good"}
    breaker.run("repair", "--sensor", "A", "--note", "new coil")
    assert breaker.grades == ["good"]


def test_an_acknowledged_defect_outlasts_a_restore_and_a_repair_before_the_restart_ends_it(breaker):
    breaker.operate(NORMAL)
    restore, continuity = breaker.back_up(), Continuity()
    breaker.operate(STUCK)
    breaker.run("ack", 2)
    breaker.write(lambda db: continuity.follow(db, 10))
    breaker.beat(open_defects=continuity.open_defects)
    restore()
    assert breaker.condition.reason == "opening 2, known_fault no_movement"
    assert "no label can end it" in breaker.concerns()[0].advice
    breaker.run("repair", "--note", "new coil")
    breaker.write(continuity.record_break)
    assert breaker.condition.grade == "watch"


@pytest.mark.parametrize(
    ("words", "code"),
    [(["label", 1, "healthy"], 0), (["baseline", "build"], 1), (["retrain"], 1), (["model", "add", "none.json"], 1)],
)
def test_a_label_or_a_model_takes_in_a_defect_that_outlived_a_restore_and_does_not_end_it(breaker, words, code):
    breaker.operate(NORMAL)
    restore, continuity = breaker.back_up(), Continuity()
    breaker.operate(STUCK)
    breaker.write(lambda db: continuity.follow(db, 10))
    breaker.beat(open_defects=continuity.open_defects)
    restore()
    assert breaker.write(breaker_condition).grade == "good"  # by the archive alone
    breaker.run(*words, code=code)
    assert breaker.write(breaker_condition).reason == "opening 2, known_fault no_movement"


def test_a_watch_that_a_restore_loses_leaves_the_condition_unknown(breaker):
    breaker.operate(NORMAL)
    restore, continuity = breaker.back_up(), Continuity()
    breaker.operate(MARGINAL)
    breaker.write(lambda db: continuity.follow(db, 10))
    restore()
    breaker.write(continuity.record_break)
    assert breaker.condition.grade == "unknown"


def test_a_copy_that_nothing_remembers_is_unknown_until_the_next_opening(breaker):
    breaker.operate(NORMAL)
    breaker.write(Continuity().record_break)
    assert breaker.condition.grade == "unknown"
    breaker.operate(NORMAL)
    assert breaker.condition.grade == "good"


@pytest.mark.parametrize(("has_memory", "grade"), [(True, "defective"), (False, "unknown")])
def test_a_failure_to_trip_on_a_read_only_disk_is_never_good(breaker, tmp_path, monkeypatch, has_memory, grade):
    monkeypatch.setattr(status_file, "_SHARED_MEMORY", tmp_path if has_memory else tmp_path / "missing")
    breaker.operate(NORMAL)
    breaker.hold_status()
    with patch("os.write", side_effect=OSError(errno.EROFS, "read-only")):
        breaker.beat(alarms=[breaker_alarm(NO_MOVEMENT, "stuck", time.time(), poles="A")])
    if not has_memory:
        monkeypatch.setattr("daqmon.status.health.STALE_S", 0)
    assert breaker.condition.grade == grade
    breaker.beat(alarms=[])
    assert not list(tmp_path.glob("daqmon-*"))
    breaker.fail(UNWRITABLE, archived=False)
    assert breaker.condition.grade == "unknown"


def test_a_faults_label_on_a_normal_operation_is_a_defect_unless_a_repair_came_after_it(breaker):
    breaker.operate(NORMAL)
    breaker.run("repair", "--note", "new rod")
    breaker.operate(NORMAL)
    breaker.run("label", 1, "cracked_rod")
    assert breaker.condition.grade == "good"
    breaker.run("label", 2, "cracked_rod")
    assert (breaker.condition.grade, breaker.condition.reason) == ("defective", "opening 2, labelled cracked_rod")


def test_a_last_opening_that_is_labelled_a_sensor_problem_is_a_warning(breaker):
    breaker.operate(NORMAL)
    breaker.run("label", 1, "sensor_problem")
    assert "condition unknown" in breaker.run("status", code=1).stdout
    assert breaker.points("condition", "breaker_level") == [3, 1]


def test_a_label_concerns_only_its_own_poles(breaker):
    breaker.operate(NORMAL, NORMAL)
    breaker.operate(NORMAL, LATE)
    breaker.run("label", 1, "sensor_problem", "--sensor", "B")
    breaker.run("label", 2, "core_jam", "--sensor", "B")
    breaker.run("label", 2, "healthy", "--sensor", "A")
    with breaker.source.reading() as db:
        assert [events.get(db, 2).label_of(pole) for pole in "AB"] == ["normal", "core_jam"]
        followed = [
            _followed(db, pole, measured(db, ["A", "B"], sensor, Kind.OPENING, 9)) for sensor, pole in enumerate("AB")
        ]
    assert [[one.event_id for one in some] for some in followed] == [[1, 2], [2]]
    assert breaker.grades == ["good", "defective"]


def test_a_lesser_defect_is_listed_after_a_failure_to_trip(breaker):
    breaker.operate(STUCK)
    breaker.operate(SPRING)
    breaker.run("ack", 1, 2)
    words = ["opening 1, known_fault no_movement", "opening 2, known_fault weak_spring"]
    assert [concern.words for concern in breaker.concerns()] == words
    assert breaker.condition.reason == "; also ".join(words)
    assert "(warning, cannot wait until morning)" in breaker.run("status", code=1).stdout


def test_each_step_names_its_pole_and_its_repair_lists_what_it_ends(breaker):
    breaker.operate(LATE, SPRING)
    breaker.run("ack")
    assert [concern.poles for concern in breaker.concerns()] == [("A",), ("B",)]
    said = breaker.run(*breaker.concerns()[1].command.split()[1:]).stdout
    assert said.splitlines()[:-1] == ["ended on pole B: opening 1, known_fault weak_spring"]
    assert breaker.grades == ["defective", "watch"]


def test_a_marginal_fault_and_a_lasting_change_are_watched_until_a_later_graded_operation(breaker):
    breaker.operate(MARGINAL)
    assert (breaker.open_alarms(), breaker.condition.reason) == ([(1, "marginal")], "opening 1, just past the boundary")
    assert breaker.points("condition", "breaker_level", "breaker_alarm") == [1, 1, 0]
    assert {concern.urgency for concern in breaker.concerns()} == {"warning, can wait until morning"}
    breaker.operate(SLOWER, kind="closing")
    breaker.operate(GOOD)
    breaker.operate(NORMAL, kind="closing")
    assert str(breaker.condition).endswith(": closing 2, it has grown slower")
    breaker.operate(GOOD, kind="closing")
    assert breaker.condition.grade == "good"


def test_a_worse_supply_is_reported_again(breaker):
    for percent in (88, 87, 60, 70):
        breaker.operate(NORMAL, supply_percent=percent, findings=[Finding(key=LOW_SUPPLY, message=f"{percent}%")])
    assert [alarm.message for alarm in breaker.source.health().breaker_alarms] == ["60%", "88%"]
    assert [concern.words for concern in breaker.concerns()] == ["60%"]


def test_the_next_step_follows_a_repair(breaker):
    breaker.operate(NORMAL)
    breaker.operate(LATE, kind="closing")
    assert "inspection" in breaker.concerns()[0].advice
    breaker.run("repair", "--note", "new latch")
    alarm, repair = breaker.concerns()
    assert (alarm.step, alarm.command) == ("Acknowledge the alarm", "daqmon ack 2 --by NAME")
    assert "until the model has learned closings" in repair.advice
    assert not any(word in alarm.advice + repair.advice for word in ("inspect", "trend"))


@pytest.mark.parametrize(("changed", "command"), [(False, "daqmon model approve 1 --by NAME"), (True, None)])
def test_the_next_step_is_no_approval_that_would_be_refused(breaker, changed, command):
    review = model_versions.Review(summary="a baseline", timing_changed=changed)
    breaker.write(lambda db: model_versions.add(db, "{}", review, "engineer"))
    breaker.beat(model_status=ModelStatus(state=ModelState.LEARNING, waiting=1))
    assert [(concern.state, concern.command) for concern in breaker.concerns()] == [(StationState.NO_MODEL, command)]


def test_a_page_waits_for_a_locked_archive_only_once(breaker, monkeypatch):
    monkeypatch.setattr("daqmon.status.health.LOCK_WAIT_S", 0.2)
    breaker.operate(LATE)
    client = application(ArchiveReader(breaker.state), []).test_client()
    with closing(sqlite3.connect(breaker.archive)) as other, patch("sqlite3.connect", wraps=sqlite3.connect) as connect:
        other.execute("BEGIN EXCLUSIVE")
        assert "holds it locked" in client.get("/history").text
    assert [call.kwargs["timeout"] for call in connect.call_args_list].count(0.2) == 1


@pytest.mark.parametrize(
    ("words", "cause"), [(["--note", " "], "what was done"), (["--note", "x", "--sensor", "Q"], "Q")]
)
def test_a_repair_that_is_refused_changes_nothing(breaker, words, cause):
    breaker.operate(LATE)
    assert cause in breaker.run("repair", *words, code=1).stderr
    assert breaker.condition.grade == "defective"


def test_an_alarm_with_no_archived_event_is_a_defect_too(breaker):
    breaker.operate(NORMAL)
    alarm = breaker_alarm(FAULT, "from the earlier archive", time.time(), 77)
    breaker.beat(alarms=[alarm])
    assert breaker.condition.grade == "defective"
    breaker.latch(alarm)
    breaker.beat(alarms=[])
    assert breaker.condition.grade == "defective"
    breaker.run("repair", "--note", "overhauled")
    assert breaker.condition.grade == "watch"


def test_a_departure_while_learning_is_a_defect_of_every_pole(breaker):
    event = breaker.operate(CLIPPED, CLIPPED)
    assert breaker.grades == ["unknown"] * 2
    breaker.latch(breaker_alarm(DEPARTURE, "12 ms later than the others", time.time(), event.id))
    assert (breaker.grades, breaker.condition.reason) == (["defective"] * 2, "opening 1, 12 ms later than the others")


def test_only_a_faulty_closing_replaces_the_last_openings_verdict_and_delay(breaker):
    breaker.operate(LATE)
    for _ in range(6):
        breaker.operate(NORMAL, kind="closing")
    assert breaker.points("last_verdict", "last_delay_ms") == [3, 7]
    assert "last opening    1 " in breaker.run("status", code=2).stdout
    breaker.operate(NORMAL)
    breaker.operate(STUCK, kind="closing")
    assert breaker.points("last_verdict", "last_fault") == [2, 1]


def test_a_filter_matches_any_poles_verdict_and_counts_take_each_event_once(breaker):
    breaker.operate(LATE, STUCK, NORMAL)
    breaker.operate(NORMAL, NORMAL, NORMAL)
    with breaker.source.reading() as db:
        for verdict, ids in {"new_fault": [1], "known_fault": [1], "normal": [2], "unassessed": []}.items():
            assert [event.id for event in events.every(db, events.Filter(verdict=verdict))] == ids
            assert events.ids_from(db, events.Filter(imported=False, verdict=verdict), 0, 9) == ids
        assert events.answer_counts(db, events.LIVE) == {"normal": 1, "no_movement": 1}


def test_a_failure_to_trip_in_maintenance_is_an_alarm_at_once_and_stays_a_defect(breaker):
    breaker.run("maintenance", "start")
    for opening in (NORMAL, STUCK, NORMAL):
        breaker.operate(opening)
    assert breaker.points("no_movement", "condition") == [1, 2]
    summary = "3 openings, 1 faulty: as found normal (event 1), as left normal (event 3)"
    assert summary in breaker.run("maintenance", "stop").stdout
    assert summary in breaker.run("audit").stdout
    assert (breaker.open_alarms(), breaker.condition.grade) == ([(2, "no_movement")], "defective")


def test_a_fault_in_maintenance_is_a_defect_at_once_and_one_alarm_at_its_end(breaker):
    breaker.run("maintenance", "start")
    breaker.operate(LATE)
    breaker.run("repair", "--note", "freed the plunger")
    for opening in (LATE, LATE, NORMAL):
        breaker.operate(opening)
    assert breaker.points("breaker_alarm", "condition") == [0, 2]
    assert "maintenance left 2 alarms standing" in breaker.run("maintenance", "stop").stdout
    assert breaker.points("breaker_alarms", "condition") == [1, 2]


@pytest.mark.parametrize("ending", [("label", 1, "test"), ("repair", "--note", "freed the plunger")])
@pytest.mark.parametrize(("sensors", "level"), [("A", Level.CRITICAL), ("AB", Level.OK)])
def test_the_end_of_maintenance_wakes_nobody_for_a_fault_that_has_ended_on_all_poles(breaker, ending, sensors, level):
    breaker.run("maintenance", "start")
    breaker.operate(LATE, LATE, NORMAL)
    for sensor in sensors:
        breaker.run(*ending, "--sensor", sensor)
    breaker.operate(NORMAL, NORMAL, NORMAL)
    breaker.run("maintenance", "stop")
    assert breaker.source.health().level is level


def test_maintenance_that_expired_while_no_daemon_ran_is_ended_by_the_next(breaker):
    breaker.run("maintenance", "start")
    breaker.operate(NORMAL)
    breaker.write(lambda db: db.execute("UPDATE maintenance SET start_s = start_s - 7200, end_s = start_s - 3600"))
    breaker.run("maintenance", "start")
    breaker.operate(LATE)
    assert breaker.condition.grade == "defective"
    assert "1 opening, 1 faulty" in breaker.run("maintenance", "stop").stdout


def test_an_idle_breaker_gets_one_exercise_warning_a_period_until_it_moves(breaker):
    now_s = time.time()
    breaker.write(lambda db: blind_intervals.add(db, "down", "starting up", now_s - 366 * DAY_S, now_s - 365.9 * DAY_S))

    def warning(days_on, limit_days=365):
        return breaker.write(lambda db: exercise_warning(db, limit_days, now_s + days_on * DAY_S))

    assert warning(-2) is warning(0, limit_days=0) is None
    breaker.latch(warning(0))
    breaker.acknowledge()
    assert (warning(300), warning(366).key) == (None, "exercise")
    assert "due for exercise" in breaker.run("status", code=1).stdout
    breaker.write(lambda db: facts.put(db, facts.LAST_MOVED_S, now_s))
    assert breaker.source.health().level is Level.OK
