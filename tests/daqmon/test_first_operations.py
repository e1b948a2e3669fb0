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
from daqmon.domain.pole_diagnosis import scope_of
from daqmon.domain.provisional import FirstOperation, ProvisionalModel
from daqmon.domain.reference import Stroke
from daqmon.monitor import pipeline
from daqmon_drivers.sim.mechanism import FAULTS
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.monitor import BreakerMonitor
from daqmon_models.settings import Settings
from daqmon_models.training import fitting
from daqmon_models.waveform import Waveform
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


def model_of(signals):
    captures = list(map(capture, signals))
    part = fitting.fit_healthy([one.waveforms[0] for one in captures], Settings())
    return BreakerModel(sensors=captures[0].context.sensors, openings=(part,), rest_noise_g=(None,), simulated=False)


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


def strokes(generator, design, count, fault=None, severity=0, **conditions):
    breaker, rng = generator.build(design), np.random.default_rng(count)
    if fault:
        breaker = generator.FAULTS[fault](breaker, severity)
    day = generator.Conditions(**conditions)
    return [generator.operate(breaker, day, rng)[0][generator.TIME_S >= 0] for _ in range(count)]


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


@pytest.mark.parametrize("design", [26, 27])
def test_a_drive_whose_impacts_run_together_is_no_lone_knock(design):
    for stroke in strokes(magnetic, design, 8):
        one = capture(stroke, source="ni9234")
        assert assess(one, None).usable
        assert not Stroke.whole(one.waveforms[0]).is_one_impact


def behind_a_closing(stroke, lasts_ms):
    """The capture of an opening whose command comes this long before the closing is over, and what is known of it."""
    one, closing_g = capture(stroke), CLOSER.vibration(Scene(0).rng)
    closing_g *= np.abs(stroke).max() / np.abs(closing_g).max()
    trip = round(25.6 * (Stroke(Waveform(closing_g)).movement.end_ms - lasts_ms))
    one.samples[0] += np.pad(closing_g, (1_280, 5_120))[trip:][:5_120].astype(np.float32)
    return one, Expectation(earlier_lasts_ms=lasts_ms)


@pytest.mark.parametrize(
    ("lasts_ms", "gain", "verdict", "words"),
    [
        (15, 1, "normal", "from 20 ms on"),
        (35, 1, "unassessed", "other vibration hides it"),
        (35, 0.55, "new_fault", "so it may have stalled"),
        (60, 1, "new_fault", "a stall would not show"),
    ],
)
def test_a_quick_drives_close_open_is_judged_from_where_the_closing_was_over(lasts_ms, gain, verdict, words):
    *healthy, last = strokes(magnetic, 29, 4)
    one, known = behind_a_closing(gain * last, lasts_ms)
    approved = assess(one, model_of(healthy), "", known)
    assert (approved.verdict, words in approved.details) == (verdict, True)
    alarms = alarms_of(assess(one, None, "", known, provisional=provisional_of(healthy)), 0)
    assert [(alarm.key, words in alarm.message) for alarm in alarms] == [("marginal", True)] * (verdict == "new_fault")


@pytest.mark.parametrize("design", [24, 28, 31, 34])
def test_an_end_stop_that_frost_softens_calls_no_crew_out_in_a_close_open(design):
    provisional = provisional_of(strokes(magnetic, design, 3))
    [cold] = strokes(magnetic, design, 1, temperature_c=-12)
    for lasts_ms in (5, 15, 25, 30):
        one, known = behind_a_closing(cold, lasts_ms)
        alarms = alarms_of(assess(one, None, "", known, provisional=provisional), 0)
        assert not any(alarm.critical or "early" in alarm.message for alarm in alarms)


def test_a_stall_whose_air_goes_on_hissing_is_critical_in_a_close_open():
    one, known = behind_a_closing(*strokes(pneumatic, 20, 1, "worn_piston_rings", 4), 25)
    found = assess(one, None, "", known, provisional=provisional_of(strokes(pneumatic, 20, 3)))
    assert [alarm.key for alarm in alarms_of(found, 0)] == ["departure"]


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
    model = model_of(healthy)
    marginal = Diagnosis(verdict="new_fault", grade="watch")
    assert assess(capture(slow), model, judge=lambda *_: marginal).grade == "defective"
    assert assess(capture(healthy[0]), model, judge=lambda *_: marginal).grade == "watch"


@pytest.mark.parametrize(
    ("mechanism", "critical", "words"),
    [
        (BREAKER, None, None),
        (BREAKER.slowed(0, 1.25), True, r"ends 1\d\.\d ms late"),
        (BREAKER.slowed(0, 1.5), True, r"ends [234]\d\.\d ms late"),
        (BREAKER.slowed(12), True, r"ends 1[123]\.\d ms late"),
        (BREAKER.louder(-6.5), False, r"-[67]\.\d dB"),
        (FAULTS["failed_buffer"](BREAKER, 2.5), True, r"\+\d+\.\d dB"),
    ],
)
def test_a_close_open_is_graded_by_what_follows_the_closing(of_three, mechanism, critical, words):
    one, known = behind_a_closing(mechanism.record(Scene(0).rng), 25)
    part = trained().model_
    model = BreakerModel(sensors=one.context.sensors, openings=(part,), rest_noise_g=(None,), simulated=False)
    graded = BreakerMonitor(part).judge(one.waveforms[0], 0, scope_of(one, 0, known))
    approved = assess(one, model, "", known, judge=lambda *_: graded)
    for found in approved, assess(one, None, "", known, provisional=of_three):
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
