"""Grades, and learning in service. Every signal is synthetic."""

import pickle
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import FAULTS, Mechanism
from daqmon_models import BreakerClassifier, BreakerMonitor
from daqmon_models.diagnosis import Grade
from daqmon_models.history import History, PastOperation
from daqmon_models.training import model_file
from tests.support.signals import BREAKER, made, trained

START = datetime(2030, 4, 1, tzinfo=UTC)


class Life:
    """A monitor that is given an operation every two weeks."""

    def __init__(self, model=None, breaker=BREAKER, coldest_day=15, **options):
        self.monitor = BreakerMonitor(model or trained(labels=("normal",)), **options)
        self.breaker, self.coldest_day = breaker, coldest_day
        self.time, self.rng = START, np.random.default_rng(5)

    def operate(self, change=lambda breaker: breaker):
        self.time += timedelta(days=14)
        cold = 0
        if self.coldest_day is not None:
            cold = np.cos(2 * np.pi * (self.time.timetuple().tm_yday - self.coldest_day) / 365)
            cold += self.rng.normal(0, 0.25)
        self.last = self.monitor.observe(change(self.breaker.in_weather(cold)).record(self.rng), time=self.time)
        return self.monitor.grade

    def late(self, *delays_ms):
        return [self.operate(lambda breaker, ms=ms: breaker.slowed(ms)) for ms in delays_ms]


def indoors(**options):
    return Life(coldest_day=None, **options)


@cache
def seasoned(coldest_day=15):
    life = Life(coldest_day=coldest_day)
    grades = life.late(*[0] * 40)
    assert "defective" not in grades
    assert grades.count("good") >= 38
    return life


def test_a_clear_fault_is_defective_at_once_and_until_it_is_cleared():
    life = indoors()
    assert life.monitor.grade == "unknown"
    assert life.late(0, 12, 0, 0, 0, 0, 0) == ["good", *["defective"] * 6]
    assert life.monitor.experience().operations == 0
    life.monitor.repair()
    assert (life.monitor.grade, life.late(0)) == ("unknown", ["good"])


def test_a_marginal_fault_is_a_watch_that_later_operations_clear():
    life = indoors()
    assert life.late(0, 0, 3.3) == ["good", "good", "watch"]
    assert (life.last.verdict, life.last.grade_reason[:16]) == ("new_fault", "a marginal fault")
    assert life.late(0, 0)[-1] == "good"


@pytest.mark.parametrize(("delays_ms", "why"), [([3.3, 7], "a clear fault"), ([3] * 5, "a fault that")])
def test_a_marginal_fault_that_grows_or_persists_is_a_defect(delays_ms, why):
    life = indoors()
    grades = life.late(0, 0, 0, *delays_ms)
    assert (grades[3], grades[-1]) == ("watch", "defective")
    assert life.last.grade_reason.startswith(why)


def test_a_small_change_that_lasts_is_a_watch_and_is_never_learned():
    life = deepcopy(seasoned(None))
    learned = life.monitor.experience().operations
    life.late(*[1.4] * 6)
    assert life.late(*[1.4] * 12) == ["watch"] * 12
    assert (life.last.verdict, life.last.is_lasting_change) == ("normal", True)
    assert "starts 1." in life.last.grade_reason
    assert life.monitor.experience().operations <= learned + 5  # those that were waiting before the change


@pytest.mark.parametrize("coldest_day", [15, 200, None], ids=["north", "south", "indoors"])
def test_service_makes_it_surer_in_any_climate(coldest_day):
    life, new = deepcopy(seasoned(coldest_day)), trained(labels=("normal",))
    experience = life.monitor.experience()
    assert (experience.operations >= 25, experience.months) == (True, 12)
    assert experience.limits.duration_ms < 0.6 * new.limits().duration_ms
    assert [life.operate(lambda breaker: breaker.slowed(0, 1.05)) for _ in range(5)][-1] != "good"
    assert new.explain(BREAKER.slowed(0, 1.05).record(life.rng)).verdict == "normal"
    assert "°C" not in life.last.details


@pytest.mark.parametrize(("condition", "final"), [("core_jam", 0.2), ("weak_spring", 0.6), ("poor_lubrication", 0.6)])
def test_slow_wear_is_not_learned_and_is_watched_before_it_is_a_defect(condition, final):
    life = deepcopy(seasoned())
    was_watched = False
    for severity in np.linspace(0, final, 40):
        life.operate(lambda breaker, severity=severity: FAULTS[condition](breaker, severity))
        was_watched |= life.last.is_lasting_change and life.monitor.grade == "watch"
    assert was_watched
    assert life.monitor.grade != "good"


def test_a_label_teaches_it_a_false_alarm_at_once():
    life = indoors()
    assert life.late(0, 5) == ["good", "defective"]
    assert (life.monitor.label_healthy(), life.monitor.grade) == (None, "good")
    assert life.late(0, 4.8) == ["good", "good"]
    assert life.late(14) == ["defective"]


@pytest.mark.parametrize(
    ("delay_ms", "options", "why"), [(12, {}, "new baseline"), (5, {"learn_in_service": False}, "is off")]
)
def test_a_label_that_teaches_nothing_says_why(delay_ms, options, why):
    life = indoors(**options)
    life.late(delay_ms)
    assert why in life.monitor.label_healthy()
    assert (life.monitor.grade, life.late(delay_ms)) == ("good", ["defective"])


def test_a_record_that_cannot_be_judged_ends_no_watch_and_no_movement_is_a_defect():
    life = indoors()
    clipped = made("normal", 1, seed=3)[0].clip(-8, 8)
    life.monitor.observe(clipped, time=START)
    assert life.monitor.grade == "unknown"
    life.late(3.3)
    life.monitor.observe(clipped, time=life.time)
    assert life.monitor.grade == "watch"
    assert "not judged in full" in life.monitor.label_healthy()
    assert life.monitor.grade == "watch"
    assert life.monitor.observe(life.rng.normal(0, 0.02, 3_840), time=life.time).fault == "no_movement"
    assert life.monitor.grade == "defective"


def test_a_saved_monitor_keeps_what_it_learned_and_lends_it_to_a_sister(tmp_path):
    elder = seasoned().monitor
    elder.save(tmp_path / "cb1.json")
    loaded = BreakerClassifier.load(tmp_path / "cb1.json")
    assert BreakerMonitor(loaded).experience().operations == elder.experience().operations

    unit = Mechanism.healthy(7, sister=1)
    alone = BreakerClassifier().fit(made("normal", 5, breaker=unit))
    life = Life(BreakerClassifier().fit(made("normal", 5, breaker=unit), sisters=[loaded]), unit)
    assert "defective" not in life.late(*[0] * 8)
    assert life.monitor.experience().limits.duration_ms < 0.7 * alone.limits().duration_ms


def test_a_sister_of_another_design_is_refused():
    other = replace(BREAKER, start_ms=np.array([5.0, 9, 31, 37, 66, 100]))
    with pytest.raises(ValueError, match="another design"):
        BreakerClassifier().fit(made("normal", 5, breaker=other), sisters=[trained()])


def test_a_simulated_sister_marks_the_model_as_simulated(tmp_path):
    path = tmp_path / "model.json"
    trained(labels=("normal",)).save(path)
    path.write_text(model_file.dumps(replace(model_file.read(path), simulated=True)), encoding="utf-8")
    BreakerMonitor(BreakerClassifier().fit(made("normal", 5), sisters=[BreakerClassifier.load(path)])).save(path)
    assert model_file.read(path).simulated


@pytest.mark.parametrize("sisters", [None, "cb1.json", iter([])], ids=["none", "name", "iterator"])
def test_sisters_are_a_list_of_classifiers(sisters):
    with pytest.raises(ValueError, match="list of fitted classifiers"):
        BreakerClassifier().fit(made("normal", 5), sisters=sisters)


def test_a_time_with_no_zone_is_refused():
    with pytest.raises(ValueError, match="time zone"):
        BreakerMonitor(trained()).observe(made("normal", 1)[0], time=START.replace(tzinfo=None))


def test_a_file_name_is_no_model():
    with pytest.raises(ValueError, match=r"BreakerClassifier\.load"):
        BreakerMonitor("cb1.json")


def test_a_monitor_outlives_a_change_to_its_classifier_and_can_be_pickled():
    model = deepcopy(trained(labels=("normal",)))
    life = indoors(model=model)
    model.set_params(sample_rate_hz=51_200)
    life.monitor = pickle.loads(pickle.dumps(life.monitor))
    assert life.late(0) == ["good"]


def test_a_label_after_a_repair_does_not_confirm_the_repair():
    life = indoors()
    life.late(5)
    life.monitor.repair()
    assert (life.monitor.label_healthy(), life.monitor.grade) == (None, "unknown")
    assert life.monitor.experience().operations == 1


def test_a_new_baseline_ends_no_defect_and_an_undetermined_operation_is_not_learned():
    assert History(grade=Grade.DEFECTIVE).after_new_baseline().grade == "defective"
    history = History().after(PastOperation(0, 0, Grade.WATCH, 1.1, is_undetermined=True))
    for number in range(1, 6):
        history = history.after(PastOperation(number, number, Grade.GOOD, 0.4))
    assert [one.id for one in history.learned] == [1, 2]


def test_a_busy_breaker_learns_from_every_season_and_within_bounds():
    history = History()
    for number in range(5_000):
        history = history.after(PastOperation(number, number * 21_600, Grade.GOOD, 0.4))
    assert len(history.learned) == 120
    assert history.learned[-1].time_s > 1.5 * 365 * 86_400


def test_a_papers_method_claims_neither_learning_nor_limits_for_its_classifier():
    life = indoors(model=BreakerClassifier(method="vmd-mlc").fit(made("normal", 10)))
    words = str(life.monitor.experience())
    assert words.startswith("the method vmd-mlc does not learn in service")
    assert "can detect" not in words
