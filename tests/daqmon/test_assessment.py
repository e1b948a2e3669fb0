import numpy as np
import pytest

from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.channel import COMMAND_CHANNEL, Channel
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


def test_a_changed_sensor_does_not_stop_the_other_poles():
    def with_serials(*serials):
        return tuple(Channel(name=name, identity=serial) for name, serial in zip("AB", serials, strict=True))

    model = BreakerModel(
        sensors=with_serials("1", "2"), openings=(trained().model_,) * 2, rest_noise_g=(None,) * 2, simulated=False
    )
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
