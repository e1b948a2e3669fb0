"""A defect stands until it is repaired."""

import time

import pytest

from daqmon.archive import alarms, baselines, blind_intervals, events, facts, history_queries, verdicts
from daqmon.domain.alarm import DEPARTURE, FAULT, breaker_alarm
from daqmon.domain.alarm_rules import alarms_of
from daqmon.domain.assessment import Assessment
from daqmon.status.exercise import exercise_warning
from daqmon.status.health import Level
from daqmon.status.points import readings
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import Measures
from tests.support.processes import daqmon, json_lines
from tests.support.scripted import ScriptedDaemon
from tests.support.signals import capture, made

DAY_S = 86_400
NORMAL = Diagnosis(verdict="normal", measures=Measures(delay_ms=0.2, distance=0.4))
LATE = Diagnosis(verdict="new_fault", evidence=("starts 7.0 ms late",), measures=Measures(delay_ms=7, distance=2))
STUCK = Diagnosis(verdict="known_fault", fault="no_movement")
CLIPPED = Diagnosis(verdict="unassessed", reason="clipped")
[SAMPLES] = made("normal", 1)


class Breaker(ScriptedDaemon):
    def operate(self, *poles, kind="opening"):
        """One diagnosis for each pole."""
        assessment = Assessment(
            **dict(max(poles, key=lambda pole: pole.severity)), channels=dict(zip("ABC", poles, strict=False))
        )

        def store(db):
            event = events.add(db, capture(*[SAMPLES] * len(poles), time_s=time.time(), command=kind))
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


@pytest.mark.parametrize(
    ("label", "grade"),
    [("healthy", "good"), ("sensor_problem", "unknown"), ("undetermined", "defective"), ("core_jam", "defective")],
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


def test_removing_a_sensor_does_not_repair_its_pole(breaker):
    breaker.operate(NORMAL, LATE)
    breaker.operate(NORMAL)
    assert breaker.grades == ["good", "defective"]
    breaker.run("repair", "--note", "overhauled")
    assert breaker.grades == ["watch"]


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
            assert history_queries.ids_from(db, history_queries.Selection(verdict=verdict), 0, 9) == ids
        assert history_queries.answer_counts(db, history_queries.Selection()) == {"normal": 1, "no_movement": 1}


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
