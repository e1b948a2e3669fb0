"""Cold, a low supply and a long rest are allowed for, and no more than that."""

import re
from dataclasses import replace

import numpy as np
import pytest

from daqmon_models.conditions import Conditions
from daqmon_models.judging.portrait import portrait
from tests.support.outdoors import commissioned, operation
from tests.support.signals import BREAKER


def judged(model, count=4, **how):
    rng = np.random.default_rng(12)
    return [model.diagnose(operation(rng, **how)) for _ in range(count)]


def verdicts(model, **how):
    return {diagnosis.verdict for diagnosis in judged(model, **how)}


@pytest.mark.parametrize("wired", [False, True])
@pytest.mark.parametrize(("commissioned_c", "today_c"), [(20.0, -30.0), (-15.0, 35.0)])
def test_fifty_degrees_either_way_raise_no_alarm(wired, commissioned_c, today_c):
    for diagnosis in judged(commissioned(wired, commissioned_c), temperature_c=today_c, wired=wired):
        measures = diagnosis.measures
        assert diagnosis.verdict == "normal"
        assert abs(measures.compensated_duration_ms) < 0.7 * abs(measures.duration_ms)
        assert "allowing for the conditions" in diagnosis.details


def test_the_slowness_of_a_frost_is_a_fault_on_a_mild_day():
    assert verdicts(commissioned(False), wired=False, breaker=BREAKER.slowed(0, 1.05), latch_ms=2.0) == {"new_fault"}


@pytest.mark.parametrize("wired", [False, True])
def test_operations_from_service_narrow_the_allowance(wired):
    frost = operation(np.random.default_rng(1), -25.0, wired=wired)

    def allowed_ms(model):
        [check] = [check for check in portrait(frost, model).checks if check.name == "delay"]
        assert check.low < check.value < check.high
        return check.high - check.low

    assert allowed_ms(commissioned(wired, from_service=20)) < 0.75 * allowed_ms(commissioned(wired))


def test_a_low_supply_is_flagged_and_is_no_fault():
    for diagnosis in judged(commissioned(), supply=0.65):
        assert (diagnosis.verdict, diagnosis.low_supply) == ("normal", True)
        assert diagnosis.supply_percent == pytest.approx(65, abs=2)
        assert diagnosis.measures.delay_ms > 2.5 > 1 > abs(diagnosis.measures.compensated_delay_ms)
    assert verdicts(commissioned(), supply=0.65, latch_ms=5) == {"new_fault"}


def test_a_hot_coil_is_no_low_supply():
    assert not any(diagnosis.low_supply for diagnosis in judged(commissioned(temperature_c=-15.0), temperature_c=40))


def test_a_linear_isolator_tells_the_supply_too():
    model, sagging = commissioned(False), operation(np.random.default_rng(1), supply=0.62, wired=False)
    drift = model.reference.profile.drift
    knowing = drift.model_copy(update={"usual": drift.usual.model_copy(update={"command_v": 4.0})})
    profile = model.reference.profile.model_copy(update={"drift": knowing})
    model = model.model_copy(update={"reference": model.reference.model_copy(update={"profile": profile})})
    assert model.diagnose(sagging).verdict == "new_fault"
    diagnosis = model.diagnose(replace(sagging, conditions=Conditions(command_v=0.62 * 4)))
    assert (diagnosis.verdict, diagnosis.low_supply) == ("normal", True)


def test_a_rest_excuses_only_a_little():
    assert verdicts(commissioned(), idle_h=9_000, latch_ms=1.5) == {"normal"}
    assert verdicts(commissioned(), idle_h=90_000, latch_ms=4.5) == {"new_fault"}


def test_a_missing_condition_falls_back_on_the_pitch():
    assert verdicts(commissioned(), temperature_c=-25, wired=False) == {"normal"}


@pytest.mark.parametrize(
    ("how", "words", "part"),
    [
        ({"breaker": BREAKER.slowed(9)}, r"plunger [89]\.\d ms slow at the usual current", "plunger"),
        ({"latch_ms": 7}, r"latch [67]\.\d ms slow, with the plunger on time", "latch"),
        ({"copper_c": 100}, r"coil circuit's resistance \+[34]\d%", "resistance"),
    ],
)
def test_the_coil_places_a_fault_in_the_chain(how, words, part):
    for diagnosis in judged(commissioned(), 2, **how):
        assert (diagnosis.verdict, diagnosis.low_supply) == ("new_fault", False)
        assert re.search(words, diagnosis.details)
        assert part in diagnosis.advice


def test_a_dead_probe_is_not_blamed_on_the_breaker():
    rng = np.random.default_rng(1)
    diagnosis = commissioned().diagnose(replace(operation(rng), coil_a=rng.normal(0, 0.01, 3_840)))
    assert (diagnosis.verdict, diagnosis.low_supply) == ("normal", False)
    assert "check the probe" in diagnosis.details


def test_another_poles_slow_armature_is_not_this_ones():
    rng = np.random.default_rng(1)
    jammed = operation(rng, breaker=BREAKER.slowed(4))
    assert commissioned().diagnose(replace(operation(rng), coil_a=jammed.coil_a)).verdict == "normal"
