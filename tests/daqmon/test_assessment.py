import json
import logging

import numpy as np
import pytest

from benchmarks.field import Site
from daqmon.archive import events
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Expectation
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import COMMAND_CHANNEL, Channel
from daqmon.domain.reference import ReferenceStroke, Stroke
from daqmon.monitor.log_lines import log_level
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import Measures
from tests.support.signals import BREAKER, capture, made, trained

[HEALTHY], [LATE], [STILL] = (made(condition, 1, seed=9) for condition in ("normal", "core_jam", "no_movement"))


def with_crackle(*signals):
    """On the first sensor, just before the command."""
    one = capture(*signals)
    one.samples[0, 980:1_280] += np.random.default_rng(0).normal(0, 0.3, 300).astype(np.float32)
    count = len(signals)
    model = BreakerModel(
        sensors=one.context.sensors, openings=(trained().model_,) * count, rest_noise_g=(None,) * count, simulated=False
    )
    return assess(one, model)


def test_one_crackling_sensor_hides_no_other_poles_fault():
    found = with_crackle(HEALTHY, LATE, HEALTHY)
    assert (found.fault, found.channel, found.channels["A"].verdict.is_fault) == ("core_jam", "B", False)
    assert not with_crackle(HEALTHY, HEALTHY, HEALTHY).verdict.is_fault


def test_no_movement_is_reported_whatever_came_before_the_command():
    assert with_crackle(STILL).fault == "no_movement"


def with_serials(*serials):
    return tuple(Channel(name=name, identity=serial) for name, serial in zip("AB", serials, strict=True))


def two_pole_model():
    parts = (trained().model_,) * 2
    return BreakerModel(sensors=with_serials("1", "2"), openings=parts, rest_noise_g=(None,) * 2, simulated=False)


def test_sensors_in_another_order_are_not_taken_for_changed_ones():
    assert two_pole_model().refusal(with_serials("1", "2")[::-1], "ni9234").endswith("in the order A, B")


def test_a_changed_sensor_does_not_stop_the_other_poles():
    model = two_pole_model()
    found = assess(capture(LATE, HEALTHY).with_context(channels=(*with_serials("1", "9"), COMMAND_CHANNEL)), model)
    assert (found.fault, "another sensor set-up" in found.channels["B"].reason) == ("core_jam", True)


@pytest.mark.parametrize(("delay_ms", "stretch", "words"), [(2, 1.02, None), (25, 1, "ms late")])
def test_a_closing_onto_a_fault_is_checked_as_far_as_the_trip(delay_ms, stretch, words):
    closer = BREAKER.slowed(delay_ms, stretch)
    trip_ms, rng = closer.start_ms[4] + 5, np.random.default_rng(0)
    signal = closer.record(rng) + np.pad(LATE, (round(25.6 * trip_ms), 0))[:3_840]
    one = capture(signal, command="closing", next_command_ms=trip_ms)
    found = assess(
        one,
        BreakerModel(sensors=one.context.sensors, closings=(trained().model_,), rest_noise_g=(None,), simulated=False),
    )
    assert (found.verdict, found.routine) == (("new_fault", False) if words else ("unassessed", True))
    assert (words or "first part") in found.details


def test_the_first_operation_says_that_the_window_cuts_a_main_impact():
    slow = BREAKER.slowed(4, 2.1).record(np.random.default_rng(0))
    assert "Set trigger.window_ms" in assess(capture(slow), None).details
    assert "window" not in assess(capture(HEALTHY), None).details


def test_a_start_that_could_be_either_of_two_impacts_stays_with_one():
    site = Site("pneumatic", 30, False, np.random.default_rng([30, 2]))
    waveforms = [waveform for _, waveform in site.afternoon()[:8]]
    strokes = list(map(Stroke.whole, waveforms))
    assert np.ptp([stroke.movement.start_ms for stroke in strokes]) > 8
    first_ms = assess(capture(waveforms[0].samples_g), None).measures.start_ms
    later_ms = [ReferenceStroke(strokes[:count]).start_of(strokes[count]) for count in range(1, 8)]
    assert later_ms == pytest.approx([first_ms] * 7, abs=1.5)

    def is_fault(latest_ms):
        limit = Expectation(latest_start_ms=latest_ms)
        return assess(capture(waveforms[0].samples_g), None, expectation=limit).verdict.is_fault

    assert (round(first_ms), is_fault(12), is_fault(5)) == (17, False, True)


def judged_as(signals, *diagnoses, **expected):
    """The assessment where the caller's judge gives each pole one of these diagnoses."""
    one, count = capture(*signals), len(signals)
    model = BreakerModel(
        sensors=one.context.sensors, openings=(trained().model_,) * count, rest_noise_g=(None,) * count, simulated=False
    )
    return assess(one, model, expectation=Expectation(**expected), judge=lambda sensor, *_: diagnoses[sensor])


MARGINAL = Diagnosis(verdict="new_fault", grade="watch", measures=Measures(distance=1.9))
CLEAR = Diagnosis(verdict="new_fault", grade="defective", measures=Measures(distance=1.2))


def test_a_marginal_fault_is_a_warning_and_a_clear_one_outranks_it():
    assert log_level(judged_as([HEALTHY], MARGINAL)) == logging.WARNING
    found = judged_as([HEALTHY] * 2, MARGINAL, CLEAR)
    assert (found.channel, found.grade, log_level(found)) == ("B", "defective", logging.ERROR)


@pytest.mark.parametrize(
    ("signal", "expected"), [(STILL, {}), (STILL, {"late_start_ms": (400,)}), (HEALTHY, {"latest_start_ms": 1})]
)
def test_a_fault_that_needs_no_model_is_never_marginal(signal, expected):
    found = judged_as([signal], MARGINAL, **expected)
    assert found.verdict.is_fault
    assert found.grade != "watch"
    assert log_level(found) >= logging.ERROR


def test_pole_spread_is_found_again_from_what_is_stored():
    poles = [Diagnosis(verdict="normal", measures=Measures(delay_ms=delay_ms)) for delay_ms in (-1.5, 1.5)]
    found = judged_as([HEALTHY] * 2, *poles, most_spread_ms=2)
    assert [finding.key for finding in found.findings] == ["pole spread"]
    stored = type(found).model_validate(json.loads(events.assessment_json(found, signatures=True)))
    assert judged_as([HEALTHY] * 2, *poles, **dict(stored.expectation)) == found
