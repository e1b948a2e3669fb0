"""Cold, a low supply and a long rest are allowed for, and no more than that."""

import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.field import Site, trained
from benchmarks.generators import drawn
from daqmon_drivers.sim.breaker import current as coil_current
from daqmon_models.settings import Settings
from daqmon_models.waveform import Conditions
from tests.support.outdoors import STEADY_A, commissioned, operation
from tests.support.signals import BREAKER, train


def judged(model, count=4, **how):
    rng = np.random.default_rng(12)
    return [model.diagnose(operation(rng, **how)) for _ in range(count)]


def verdicts(model, **how):
    return {diagnosis.verdict for diagnosis in judged(model, **how)}


@pytest.mark.parametrize("wired", [False, True])
@pytest.mark.parametrize(("commissioned_c", "today_c"), [(20.0, -30.0), (-15.0, 35.0)])
def test_fifty_degrees_either_way_raise_no_alarm(wired, commissioned_c, today_c):
    assert verdicts(commissioned(wired, commissioned_c), temperature_c=today_c, wired=wired) == {"normal"}


def test_a_low_supply_slows_only_the_time_to_the_first_impact_where_the_currents_dip_comes_later():
    rng = np.random.default_rng(12)

    def with_a_late_dip(supply):
        current = coil_current(supply, 20, BREAKER.start_ms[0] / supply + 15, BREAKER.start_ms[3] + 5)
        return replace(operation(rng, supply=supply), coil_a=STEADY_A * np.pad(current, (0, 3_840))[:3_840])

    model = train({"normal": {str(number): with_a_late_dip(1.0) for number in range(12)}}, Settings()).model
    assert model.diagnose(with_a_late_dip(0.75)).measures.compensated_delay_ms == pytest.approx(0, abs=0.7)


def test_nothing_is_allowed_for_when_no_condition_is_given():
    for diagnosis in judged(commissioned(False), temperature_c=-30, wired=False):
        assert diagnosis.measures.compensated_duration_ms == diagnosis.measures.duration_ms > 1
        assert "allowing for" not in diagnosis.details


def test_the_slowness_of_a_frost_is_a_fault_on_a_day_that_is_known_to_be_mild():
    assert verdicts(commissioned(), breaker=BREAKER.slowed(0, 1.05), latch_ms=2.0) == {"new_fault"}


def test_the_allowance_grows_with_the_distance_from_the_training_temperature():
    reference = commissioned().model_.reference
    limits_ms = [reference.limits(reference.nominal.at(today_c)).duration_ms for today_c in (20, 0, -25)]
    assert 1.5 * limits_ms[0] < limits_ms[2] > limits_ms[1] > limits_ms[0]


def test_a_narrower_temperature_range_narrows_the_allowance():
    outdoors = commissioned(False).model_.reference
    indoors = replace(outdoors, nominal=replace(outdoors.nominal, range_c=(15, 25)))
    assert indoors.usual_limits.duration_ms < 0.75 * outdoors.usual_limits.duration_ms


def test_operations_from_service_teach_the_response_and_narrow_the_allowance():
    frost = operation(np.random.default_rng(1), -25.0)
    taught, untaught = (commissioned(from_service=count).model_.compare(frost) for count in (20, 0))
    assert taught.limit("duration_ms") < 0.6 * untaught.limit("duration_ms")
    assert abs(taught.reading("duration_ms", compensated=True)) < 0.5 * taught.reading("duration_ms")
    assert "allowing for the conditions" in commissioned(from_service=20).diagnose(frost).details


def test_a_low_supply_is_flagged_and_is_no_fault():
    for diagnosis in judged(commissioned(), supply=0.65):
        assert (diagnosis.verdict, diagnosis.low_supply) == ("normal", True)
        assert diagnosis.supply_percent == pytest.approx(65, abs=2)
        assert diagnosis.measures.delay_ms > 2.5 > 1 > abs(diagnosis.measures.compensated_delay_ms)
    assert verdicts(commissioned(), supply=0.65, latch_ms=5) == {"new_fault"}


@pytest.mark.parametrize(("design", "supply"), [(61, 0.7), (60, 0.6)])
def test_a_low_supply_hides_no_jam_on_a_breaker_that_is_slow_to_start(design, supply):
    site = Site("drawn", design, True, np.random.default_rng(0))

    def opening(breaker, supply):
        waveform = site.waveform(breaker, drawn.Conditions(20, supply))
        known = Conditions(temperature_c=20, idle_h=0.05, command_v=5 * supply)
        return replace(waveform, coil_a=None, conditions=known)

    model = trained([("normal", opening(site.healthy, 1)) for _ in range(20)])
    assert model.diagnose(opening(site.healthy, supply)).verdict == "normal"
    assert model.diagnose(opening(drawn.core_jam(site.healthy, 1), supply)).verdict == "new_fault"


def test_a_drive_that_a_low_supply_does_not_slow_is_not_called_early():
    site = Site("magnetic", 60, True, np.random.default_rng(0))

    def opening(supply):
        waveform = site.waveform(site.healthy, site.world.Conditions(20, supply))
        return replace(waveform, coil_a=None, conditions=Conditions(command_v=5 * supply))

    model = trained([("normal", opening(1)) for _ in range(12)])
    assert [model.diagnose(opening(supply)).verdict for supply in (0.9, 0.8, 0.7, 1.1)] == ["normal"] * 4


def test_a_hot_coil_is_no_low_supply():
    assert not any(diagnosis.low_supply for diagnosis in judged(commissioned(temperature_c=-15.0), temperature_c=40))


def test_a_linear_isolator_tells_the_supply_too():
    model, sagging = commissioned(False), operation(np.random.default_rng(1), supply=0.62, wired=False)
    reference = model.model_.reference
    model = replace(model.model_, reference=replace(reference, nominal=replace(reference.nominal, command_v=4.0)))
    assert model.diagnose(sagging).verdict == "new_fault"
    diagnosis = model.diagnose(replace(sagging, conditions=Conditions(command_v=0.62 * 4)))
    assert (diagnosis.verdict, diagnosis.low_supply) == ("normal", True)


def test_a_rest_excuses_only_a_little():
    assert verdicts(commissioned(), idle_h=9_000, latch_ms=1.5) == {"normal"}
    assert verdicts(commissioned(), idle_h=90_000, latch_ms=4.5) == {"new_fault"}


def test_a_missing_condition_falls_back_on_the_whole_range():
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


@pytest.mark.parametrize(("armature_ms", "words"), [(15.0, "plunger 8."), (None, "no dip")])
def test_a_late_or_absent_dip_is_a_fault_unless_other_poles_share_the_probe(armature_ms, words):
    healthy = operation(np.random.default_rng(1))
    current_a = STEADY_A * np.pad(coil_current(1, 20, armature_ms, BREAKER.start_ms[3] + 5), (0, 3_840))[:3_840]
    waveform, model = replace(healthy, coil_a=current_a), commissioned().model_
    found = model.diagnose(waveform)
    assert (found.verdict, words in found.details, "plunger" in found.advice) == ("new_fault", True, True)
    assert replace(model, reference=replace(model.reference, shares_coil=True)).diagnose(waveform).verdict == "normal"
