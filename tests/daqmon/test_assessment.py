import numpy as np

from daqmon.domain.assessing import assess
from daqmon.domain.breaker_model import BreakerModel
from tests.support.signals import capture, made, trained

[HEALTHY], [LATE], [STILL] = (made(condition, 1, seed=9) for condition in ("normal", "core_jam", "no_movement"))


def with_crackle(*signals):
    """On the first sensor, just before the command."""
    one = capture(*signals)
    one.samples[0, 980:1_280] += np.random.default_rng(0).normal(0, 0.3, 300).astype(np.float32)
    count = len(signals)
    model = BreakerModel(
        sensors=one.context.sensors, openings=(trained(),) * count, rest_noise_g=(None,) * count, simulated=False
    )
    return assess(one, model)


def test_one_crackling_sensor_hides_no_other_poles_fault():
    found = with_crackle(HEALTHY, LATE, HEALTHY)
    assert (found.fault, found.channel, found.channels["A"].verdict.is_fault) == ("core_jam", "B", False)
    assert not with_crackle(HEALTHY, HEALTHY, HEALTHY).verdict.is_fault


def test_no_movement_is_reported_whatever_came_before_the_command():
    assert with_crackle(STILL).fault == "no_movement"
