"""How operations are judged before a model is approved. Every scene is synthetic."""

import re
from unittest import mock

import pytest

from daqmon.domain.assessing import assess
from daqmon.domain.assessment import not_assessed
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.provisional import FirstOperation, ProvisionalModel
from daqmon.monitor import pipeline
from daqmon_drivers.sim.mechanism import CONDITIONS
from daqmon_models.settings import Settings
from daqmon_models.training import fitting
from tests.support.processes import daqmon
from tests.support.scene import Played, Scene
from tests.support.signals import BREAKER, capture, made, trained

LATE = r"starts 1[123]\.\d ms late"


@pytest.fixture
def play(tmp_path, capfd):
    def played(*conditions, seed=0):
        scene = Scene(0.3 + 0.7 * len(conditions), seed=seed)
        for number, condition in enumerate(conditions):
            scene.open(0.3 + 0.7 * number, condition)
        return Played(scene, tmp_path, capfd)

    return played


def provisional_of(signals, sensors=1):
    captures = [capture(*[signal] * sensors) for signal in signals]
    events = [Event(n, one.kind, one.context, 1, False, not_assessed(""), None, None) for n, one in enumerate(captures)]
    return ProvisionalModel(list(map(FirstOperation, events, captures)), sensors, Settings())


@pytest.fixture(scope="module")
def of_three():
    return provisional_of(made("normal", 3))


@pytest.mark.parametrize(
    ("mechanism", "words"),
    [
        (BREAKER.slowed(7), r"starts [67]\.\d ms late"),
        (CONDITIONS["core_jam"](BREAKER, 5), r"starts (59|6[01])\.\d ms late"),
        (CONDITIONS["poor_lubrication"](BREAKER, 2.5), "longer"),
        (CONDITIONS["extra_bounce"](BREAKER, 3), "extra impact"),
        (BREAKER.louder(9), r"level \+\d"),
    ],
)
def test_three_operations_find_a_departure_in_the_fourth(of_three, mechanism, words):
    found = assess(capture(mechanism.record(Scene(0).rng)), None, provisional=of_three)
    [finding] = found.findings
    assert (found.verdict, finding.key) == ("unassessed", "departure")
    assert re.search(words, finding.message)


def test_a_healthy_operation_is_neither_a_departure_nor_normal(of_three):
    for signal in made("normal", 5, seed=3):
        found = assess(capture(signal), None, provisional=of_three)
        assert (found.verdict, found.findings) == ("unassessed", ())


def test_a_failed_buffer_is_a_departure_while_a_replaced_sensor_learns():
    one, part = capture(*made("normal", 1, seed=3), *made("failed_buffer", 1)), trained().model_
    model = BreakerModel(sensors=one.context.sensors, openings=(part, None), rest_noise_g=(None,) * 2, simulated=False)
    provisional = provisional_of(made("normal", 3), sensors=2)
    found = assess(one, model, provisional=provisional, earlier={(1, Kind.OPENING): (1, part)})
    assert [pole.verdict for pole in found.channels.values()] == ["normal", "unassessed"]
    assert [(finding.key, finding.sensors) for finding in found.findings] == [("departure", (1,))]


def test_a_jam_that_lasts_never_becomes_the_usual_and_recompute_finds_it_again(play):
    played = play("normal", "normal", *["core_jam"] * 5)
    assert [(alarm.key, alarm.critical, alarm.event_id) for alarm in played.alarms] == [
        ("departure", True, event_id) for event_id in range(3, 8)
    ]
    again = daqmon("recompute", 7, "--state-dir", played.state).stdout
    assert ": same: " in again
    assert played.alarms[-1].message in again


def test_a_late_first_trip_gets_its_alarm_once_the_next_ones_show_it(play):
    assert play("core_jam", "normal").keys == []
    [alarm] = play("normal", "normal", seed=1).alarms
    assert (alarm.key, alarm.event_id) == ("departure", 1)
    assert re.search(f"unlike the later openings: {LATE}", alarm.message)


@pytest.mark.parametrize("stuck", [2, 3])
def test_late_first_trips_are_outvoted_by_the_healthy_ones(play, stuck):
    messages = {one.event_id: one.message for one in play(*["core_jam"] * stuck, *["normal"] * (stuck + 2)).alarms}
    assert max(messages) <= 2 * stuck
    for event_id in range(1, stuck + 1):
        assert re.search(f"unlike the later openings: {LATE}", messages[event_id])


def test_no_verdict_waits_for_a_fit(play):
    steps = mock.Mock()
    with (
        mock.patch.object(fitting, "fit_healthy", wraps=fitting.fit_healthy) as fit,
        mock.patch.object(pipeline, "assess", wraps=assess) as judge,
        mock.patch.object(pipeline, "log_verdict", wraps=pipeline.log_verdict) as log,
    ):
        for name, step in {"fit": fit, "judge": judge, "log": log}.items():
            steps.attach_mock(step, name)
        play(*["normal"] * 4)
    assert [name for name, *_ in steps.mock_calls] == ["judge", "log"] * 2 + ["judge", "log", "fit"] * 2
