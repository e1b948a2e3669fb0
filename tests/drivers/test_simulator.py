import numpy as np
import pytest

from daqmon_drivers.device import Command
from daqmon_drivers.settings import Scenario, Sensor, Step, Trigger
from daqmon_drivers.sim.breaker import SimulatedBreaker
from daqmon_drivers.sim.device import SimulatedDevice
from daqmon_drivers.trigger.cutter import Cutter


def cuts(count, wiring=None, **scenario):
    trigger = Trigger(**wiring or {})
    device = SimulatedDevice([Sensor()], trigger, Scenario(**scenario), paced=False)
    device.open()
    cutter, found = Cutter(1, trigger), []
    while len(found) < count:
        found += cutter.feed(device.read())
    return found


def onset_ms(cut):
    return np.argmax(np.abs(cut.sensors_g[0, cut.pre_samples :]) > 1) / 25.6


def test_a_seed_fixes_the_stream_and_operations_still_scatter():
    steps = [Step(count=2)]
    first, second = cuts(2, step=steps)
    assert np.array_equal(first.sensors_g, cuts(1, step=steps)[0].sensors_g)
    assert not np.allclose(first.sensors_g, second.sensors_g, atol=1)
    assert not np.allclose(first.sensors_g, cuts(1, step=steps, seed=2)[0].sensors_g, atol=1)


def test_a_script_is_followed_at_its_interval():
    found = cuts(3, interval_s=1, step=[Step(condition="core_jam", severity=0, final_severity=2, count=3)])
    assert np.diff([cut.trigger_sample for cut in found]).tolist() == [25_600, 25_600]
    assert np.allclose(np.diff([onset_ms(cut) for cut in found]), 12, atol=1.5)


def test_a_reclose_has_two_commands_and_a_closing_between():
    assert [cut.commanded for cut in cuts(3, step=[Step(action="reclose")])] == [True, False, True]


@pytest.mark.parametrize("closing_input", [2, 3])
@pytest.mark.parametrize("amperes_per_volt", [None, 10])
def test_a_wired_reclose_waits_a_third_of_a_second_and_trips_while_the_closing_rings(closing_input, amperes_per_volt):
    found = cuts(
        3, {"closing_input": closing_input, "amperes_per_volt": amperes_per_volt}, step=[Step(action="reclose")]
    )
    assert [cut.command for cut in found] == [Command.OPEN, Command.CLOSE, Command.OPEN]
    dead_ms, close_open_ms = np.diff([cut.trigger_sample for cut in found]) / 25.6
    assert 330 < dead_ms < 360
    assert 60 < close_open_ms < 90
    assert np.abs(found[2].sensors_g[0, found[2].pre_samples - 256 : found[2].pre_samples]).max() > 1


def test_a_cycle_opens_and_closes_in_turn_and_its_condition_is_in_one_stage():
    step = Step(action="cycle", count=2, condition="core_jam", stage="closing")
    found = cuts(4, {"closing_input": 3}, interval_s=0.5, step=[step])
    assert [cut.command for cut in found] == [Command.OPEN, Command.CLOSE] * 2
    assert [onset_ms(cut) > 15 for cut in found] == [False, True] * 2


def played(**step):
    """One pole's vibration, and the current of both coils."""
    breaker = SimulatedBreaker(1, "A", Trigger(amperes_per_volt=1, closing_input=2))
    signals = breaker.play(Step(**step), np.random.default_rng(0))
    return signals.sensors_g[0], *signals.commands_v


def dip_ms(current_a):
    falling = np.flatnonzero(np.diff(current_a[: np.flatnonzero(current_a > 0.99 * current_a.max())[-1]]) < 0)
    return (falling[-1] + 1) / 25.6 if falling.size else None


def held_ms(current_a):
    return np.count_nonzero(current_a > 0.1) / 25.6


@pytest.mark.parametrize(
    "step", [{}, {"condition": "core_jam"}, {"supply_percent": 70}, {"temperature_c": -30}], ids=str
)
def test_the_current_dips_at_the_armatures_impact_and_is_cut_in_mid_stroke(step):
    vibration_g, current_a, _ = played(**step)
    assert dip_ms(current_a) == pytest.approx(np.flatnonzero(vibration_g)[0] / 25.6, abs=0.1)
    assert 35 < held_ms(current_a) - dip_ms(current_a) < 55


def test_the_coil_answers_to_the_supply_and_the_cold():
    usual_a, weak_a, cold_a = (played(**step)[1] for step in ({}, {"supply_percent": 75}, {"temperature_c": -30}))
    assert weak_a.max() / usual_a.max() == pytest.approx(0.75, rel=0.01)
    assert dip_ms(weak_a) / dip_ms(usual_a) == pytest.approx(1 / 0.75, rel=0.03)
    assert usual_a.max() / cold_a.max() == pytest.approx(1 - 50 * 0.0039, rel=0.01)
    assert held_ms(cold_a) > held_ms(usual_a) + 2


def test_a_breaker_that_fails_to_close_holds_its_coil_on_and_is_not_tripped_again():
    _, opening_a, closing_a = played(action="reclose", condition="no_movement", stage="closing")
    assert dip_ms(closing_a) is None
    assert held_ms(closing_a) > 250
    assert held_ms(opening_a) < 60


def test_a_second_coil_opens_the_breaker_with_no_command():
    assert [cut.commanded for cut in cuts(2, step=[Step(second_coil=True), Step()])] == [False, True]


def test_one_pole_recloses_alone_and_then_all_trip():
    breaker = SimulatedBreaker(1, "ABC", Trigger(single_pole=True))
    sensors_g = breaker.play(Step(action="reclose", pole="B"), np.random.default_rng(0)).sensors_g
    first_ms = [np.flatnonzero(row_g)[0] / 25.6 for row_g in sensors_g]
    assert first_ms[1] < 10 < 400 < min(first_ms[0], first_ms[2])


def test_where_each_pole_has_its_own_contact_one_that_sticks_keeps_the_command_on():
    breaker = SimulatedBreaker(1, "ABC", Trigger(single_pole=True))
    stuck = breaker.play(Step(condition="no_movement", sensor="B"), np.random.default_rng(0))
    assert held_ms(stuck.commands_v[0]) == 300


def test_a_recharge_clicks_for_its_time_and_a_trip_can_come_during_it():
    found = cuts(11, interval_s=1.5, step=[Step(action="close", recharge_s=1.9), Step()])
    assert [cut.commanded for cut in found] == [False] * 6 + [True] + [False] * 4
    assert [found[at].trigger_sample / 25_600 for at in (1, -2, -1)] == pytest.approx([0.5, 2.25, 3.1], abs=0.06)
