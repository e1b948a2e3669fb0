"""Each tolerance lets its own kind of change pass, and no other."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from daqmon_drivers.sim.mechanism import FAULTS
from daqmon_models.settings import Settings
from daqmon_models.waveform import Waveform
from tests.support.signals import BREAKER, dataset, made, train, trained

WIDENED = {
    "delay_tolerance_ms": (8, BREAKER.slowed(4.5)),
    "stroke_tolerance_percent": (12, BREAKER.slowed(0, 1.06)),
    "impact_tolerance_ms": (4, FAULTS["late_impact"](BREAKER, 0.5)),
    "level_tolerance_db": (12, BREAKER.louder(-7)),
    "frequency_tolerance_percent": (3, replace(BREAKER, frequency_hz=BREAKER.frequency_hz * 0.985)),
}
INDOORS = {"temperature_range_c": (15, 25)}  # so that no allowance for weather hides the tolerance


@cache
def indoors():
    return train(dataset(normal=made("normal")), Settings(**INDOORS)).model


def normal_share(model, mechanism):
    rng = np.random.default_rng(5)
    return np.mean([model.diagnose(Waveform(mechanism.record(rng))).verdict == "normal" for _ in range(10)])


@pytest.mark.parametrize("key", WIDENED)
def test_a_wider_tolerance_lets_its_own_change_pass(key):
    width, changed = WIDENED[key]
    tolerant = train(dataset(normal=made("normal")), Settings(**{key: width}, **INDOORS)).model
    assert normal_share(indoors(), changed) <= 0.1
    assert normal_share(tolerant, changed) >= 0.9
    other = "level_tolerance_db" if key == "delay_tolerance_ms" else "delay_tolerance_ms"
    assert normal_share(tolerant, WIDENED[other][1]) == 0


def test_a_higher_false_alarm_rate_draws_the_boundary_closer():
    eager = train(dataset(normal=made("normal")), Settings(false_alarm_percent=20)).model
    assert eager.limits().level_db < trained(labels=("normal",)).limits().level_db
