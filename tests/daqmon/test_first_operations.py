"""How operations are judged before a model is approved. Every scene is synthetic."""

import re
from unittest import mock

import numpy as np
import pytest

from benchmarks.generators import drawn, hydraulic, magnetic, pneumatic, spring
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Expectation, Response, alarms_of, not_assessed
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.measurement import Measurement
from daqmon.domain.provisional import FirstOperation, ProvisionalModel
from daqmon.monitor import pipeline
from daqmon_drivers.sim.mechanism import FAULTS
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.monitor import BreakerMonitor
from daqmon_models.settings import Settings
from daqmon_models.training import fitting
from tests.support.processes import daqmon
from tests.support.scene import CLOSER, CONTACTS_MAKE_S, Played, Scene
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
    ("mechanism", "key", "words"),
    [
        (BREAKER.slowed(3.5), "marginal", r"starts [34]\.\d ms late"),
        (BREAKER.slowed(7), "departure", r"starts [67]\.\d ms late"),
        (FAULTS["core_jam"](BREAKER, 5), "departure", r"starts (59|6[01])\.\d ms late"),
        (FAULTS["poor_lubrication"](BREAKER, 2.5), "departure", "longer"),
        (FAULTS["extra_bounce"](BREAKER, 3), "departure", "extra impact"),
        (BREAKER.louder(9), "departure", r"level \+\d"),
    ],
)
def test_three_operations_find_a_departure_in_the_fourth(of_three, mechanism, key, words):
    found = assess(capture(mechanism.record(Scene(0).rng)), None, provisional=of_three)
    [alarm] = alarms_of(found, 0)
    assert (found.verdict, alarm.key, alarm.critical) == ("unassessed", key, key == "departure")
    assert re.search(words, alarm.message)


def test_a_healthy_operation_is_neither_a_departure_nor_normal(of_three):
    for signal in made("normal", 5, seed=3):
        found = assess(capture(signal), None, provisional=of_three)
        assert (found.verdict, found.findings) == ("unassessed", ())


@pytest.mark.parametrize(("severity", "key"), [(1, "marginal"), (2, "departure")])
def test_a_failed_buffer_is_a_departure_while_a_replaced_sensor_learns(severity, key):
    one, part = capture(*made("normal", 1, seed=3), *made("failed_buffer", 1, severity=severity)), trained().model_
    model = BreakerModel(sensors=one.context.sensors, openings=(part, None), rest_noise_g=(None,) * 2, simulated=False)
    provisional = provisional_of(made("normal", 3), sensors=2)
    found = assess(one, model, provisional=provisional, earlier={(1, Kind.OPENING): (1, part)})
    assert [pole.verdict for pole in found.channels.values()] == ["normal", "unassessed"]
    assert [(finding.key, finding.sensors) for finding in found.findings] == [(key, (1,))]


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


def test_no_verdict_waits_for_a_fit_and_only_every_second_operation_brings_one(play):
    steps = mock.Mock()
    with (
        mock.patch.object(fitting, "fit_healthy", wraps=fitting.fit_healthy) as fit,
        mock.patch.object(pipeline, "assess", wraps=assess) as judge,
        mock.patch.object(pipeline, "log_verdict", wraps=pipeline.log_verdict) as log,
    ):
        for name, step in {"fit": fit, "judge": judge, "log": log}.items():
            steps.attach_mock(step, name)
        play(*["normal"] * 5)
    assert [name for name, *_ in steps.mock_calls] == ["judge", "log"] + ["judge", "log", "judge", "log", "fit"] * 2


def strokes(generator, design, count, fault=None, severity=0):
    breaker, rng = generator.build(design), np.random.default_rng(count)
    if fault:
        breaker = generator.FAULTS[fault](breaker, severity)
    return [generator.operate(breaker, generator.Conditions(), rng)[0][generator.TIME_S >= 0] for _ in range(count)]


@pytest.mark.parametrize(
    ("generator", "fault", "severity"),
    [
        (spring, "dry_linkage", 4),
        (hydraulic, "binding_piston_seals", 3),
        (magnetic, "dry_guide_bearings", 3),
        (pneumatic, "worn_piston_rings", 4),
    ],
)
def test_three_healthy_trips_show_one_whose_travel_does_not_finish(generator, fault, severity):
    [stalled] = strokes(generator, 20, 1, fault, severity)
    found = assess(capture(stalled), None, provisional=provisional_of(strokes(generator, 20, 3)))
    assert found.verdict.is_fault or found.findings


def test_a_quick_drive_is_learned_and_its_stalls_are_alarms_even_in_a_close_open(tmp_path, capfd):
    healthy, stalled = strokes(magnetic, 1, 4), strokes(magnetic, 1, 2, "dry_guide_bearings", 4)
    assert assess(capture(healthy[0], source="ni9234"), None).usable
    scene = Scene(7)
    for number, stroke in enumerate([*healthy[:3], stalled[0]]):
        scene.add(0, 0.3 + number, stroke).command(0.3 + number, 0.06)
    for at_s, stroke in [(4.5, healthy[3]), (6, stalled[1])]:
        trip_s = at_s + CONTACTS_MAKE_S + 0.02
        scene.close(at_s, CLOSER.louder(-8)).add(0, trip_s, stroke).command(trip_s, 0.06)
    played = Played(scene, tmp_path, capfd)
    *_, plain_stall, close_open, stall_in_close_open = played.operations
    assert (close_open.kind, stall_in_close_open.kind) == ("close_open", "close_open")
    assert [alarm.event_id for alarm in played.alarms] == [plain_stall.id, stall_in_close_open.id]


def test_a_close_open_whose_last_impacts_the_closing_hides_is_a_warning():
    *healthy, hidden = strokes(magnetic, 22, 4)
    found = assess(capture(hidden), None, "", Expectation(earlier_lasts_ms=45), provisional=provisional_of(healthy))
    [alarm] = alarms_of(found, 0)
    assert (alarm.key, "the closing hides its last impacts" in alarm.message) == ("marginal", True)


@pytest.mark.parametrize("generator", [spring, hydraulic, magnetic, pneumatic])
def test_two_healthy_trips_outvote_one_that_is_7_ms_late(generator):
    *healthy, late = strokes(generator, 22, 3)
    outliers = provisional_of([*healthy, np.roll(late, round(7 * 25.6))]).outliers([0])
    assert [event.id for event, _ in outliers] == [2]


@pytest.fixture(scope="module")
def evenly_spaced():
    """Healthy strokes, and one so slow that its impacts fall where the next ones usually do."""
    return strokes(drawn, 23, 5), *strokes(drawn, 23, 1, "poor_lubrication", 4)


def test_a_stroke_so_slow_that_its_impacts_pass_for_others_is_a_departure(evenly_spaced):
    healthy, slow = evenly_spaced
    found = assess(capture(slow), None, provisional=provisional_of(healthy[:3]))
    assert [finding.key for finding in found.findings] == ["departure"]
    assert [event.id for event, _ in provisional_of([slow, *healthy[:3]]).outliers([0])] == [0]


def test_such_a_stroke_is_never_marginal_to_an_approved_model(evenly_spaced):
    healthy, slow = evenly_spaced
    part = fitting.fit_healthy([capture(one).waveforms[0] for one in healthy], Settings())
    model = BreakerModel(sensors=capture(slow).context.sensors, openings=(part,), rest_noise_g=(None,), simulated=False)
    marginal = Diagnosis(verdict="new_fault", grade="watch")
    assert assess(capture(slow), model, judge=lambda *_: marginal).grade == "defective"
    assert assess(capture(healthy[0]), model, judge=lambda *_: marginal).grade == "watch"


@pytest.mark.parametrize(
    ("mechanism", "critical", "words"),
    [
        (BREAKER, None, None),
        (BREAKER.slowed(0, 1.25), True, "its vibration ends"),
        (BREAKER.slowed(0, 1.5), True, "its vibration ends"),
        (BREAKER.slowed(12), True, r"ends 1[123]\.\d ms late"),
        (BREAKER.louder(-6.5), False, r"6 dB weaker|-7\.\d dB"),
        (FAULTS["failed_buffer"](BREAKER, 2.5), False, r"\+\d+\.\d dB"),
    ],
)
def test_a_close_open_is_critical_by_its_timing_and_marginal_by_its_levels(of_three, mechanism, critical, words):
    rng, trip = Scene(0).rng, round((CONTACTS_MAKE_S + 0.01) * 25_600)
    one, part = capture(mechanism.record(rng)), trained().model_
    one.samples[0] += np.pad(CLOSER.vibration(rng), (0, 5_120))[trip - 1_280 :][:5_120].astype(np.float32)
    model = BreakerModel(sensors=one.context.sensors, openings=(part,), rest_noise_g=(None,), simulated=False)
    graded = BreakerMonitor(part).judge(one.waveforms[0], 0, after_closing=True)
    for found in assess(one, model, judge=lambda *_: graded), assess(one, None, provisional=of_three):
        alarms = alarms_of(found, 0)
        assert (one.kind, [alarm.critical for alarm in alarms]) == ("close_open", [critical] if words else [])
        assert all(re.search(words, alarm.message) for alarm in alarms)


def test_a_last_impact_that_comes_a_little_early_still_answers_the_trip_of_a_close_open():
    healthy = strokes(pneumatic, 21, 3)
    early = capture(np.roll(healthy[0], -round(3.7 * 25.6)))
    references = {Kind.OPENING: provisional_of(healthy).references, Kind.CLOSING: (None,)}
    assert Measurement(early, references, earlier_lasts_ms=40).responses == (Response.STROKE,)


def test_a_quick_drive_under_a_relay_is_unconfirmed_once_and_then_learned(tmp_path, capfd):
    scene = Scene(4)
    for number, stroke in enumerate(strokes(magnetic, 1, 4)):
        scene.add(0, 0.3 + number, stroke).command(0.3 + number)
    played = Played(scene, tmp_path, capfd)
    assert played.keys == ["unconfirmed"]
    assert played.operations[-1].assessment.findings == ()
