"""The closing command and the current probe."""

import numpy as np
import pytest

from daqmon.domain.capture import Role
from daqmon_drivers.device import to_samples
from daqmon_drivers.sim import breaker
from tests.support import outside_data
from tests.support.streaming import StreamRunner, Wires, run_stream

SHARED = {"closing_input": 3}
REAL_COILS = outside_data.FOLDER / "lv-breaker/coil.csv"


@pytest.mark.parametrize(("trigger", "closing"), [(SHARED, {"volts": -4}), ({"closing_input": 2}, {"line": 1})])
def test_a_closing_is_captured_with_its_own_line_and_knows_of_the_trip_that_follows(trigger, closing):
    wires = Wires(1, lines=1 + closing.get("line", 0))
    wires.command(0.2, **closing)
    wires.command(0.28, 0.03, volts=3)
    result = run_stream(wires, trigger=trigger)
    assert (result.triggers, result.alarms) == ([("closing", 200), ("opening", 280)], [])
    assert [capture.context.next_command_ms for capture in result.captures] == [80, None]
    assert [capture.context.conditions.command_v for capture in result.captures] == pytest.approx([4, 3], abs=0.01)
    lines_v = [capture.rows(Role.COMMAND)[0] for capture in result.captures]
    assert [np.count_nonzero(abs(line_v) > 1) for line_v in lines_v] == [1_280, 768]
    assert all(line_v.min() > -0.1 for line_v in lines_v)


@pytest.mark.parametrize("gap_ms", [0, 1, 5, 30])
def test_on_one_line_an_opening_may_follow_a_closing_at_once(gap_ms):
    wires = Wires(1)
    wires.command(0.2, volts=-4)
    wires.command(0.25 + gap_ms / 1e3)
    result = run_stream(wires, trigger=SHARED)
    assert (result.triggers, result.alarms) == ([("closing", 200), ("opening", 250 + gap_ms)], [])


@pytest.mark.parametrize("closing_s", [0.07, 0.4])
def test_on_one_line_a_larger_opening_is_timed_through_a_closing_command(closing_s):
    wires = Wires(1)
    wires.command(0.2, closing_s, volts=-2.2)
    wires.command(0.26, volts=4.5)
    result = run_stream(wires, trigger=SHARED | {"threshold_v": 1.2, "hysteresis_v": 0.6})
    assert (result.triggers, result.alarms) == ([("closing", 200), ("opening", 260)], [])


def test_on_one_line_an_opening_that_a_held_closing_cancels_is_kept_but_not_judged():
    wires = Wires(1)
    wires.command(0.2, 0.4, volts=-4)
    wires.command(0.26)
    result = run_stream(wires, trigger=SHARED)
    assert result.triggers == [("closing", 200), ("opening", 260)]
    assert "cancelled" in result.captures[1].context.flaw


@pytest.mark.parametrize(("trigger", "closing"), [(SHARED, {"volts": -4}), ({"closing_input": 2}, {"line": 1})])
def test_a_stuck_closing_command_blinds_only_a_shared_input(trigger, closing):
    wires = Wires(3, lines=1 + closing.get("line", 0))
    wires.command(0.2, 2.5, **closing)
    result = run_stream(wires, trigger=trigger)
    assert result.alarms == ["stuck closing command", "-stuck closing command"]
    assert result.conditions[0].blinding == (trigger == SHARED)


def energise(wires, at_s, steady_v, supply=1.0):
    shape = breaker.current(supply, 20, armature_ms=12 / supply, cut_ms=50)
    wires.lines_v[0, to_samples(at_s) :][: len(shape)] += steady_v * shape


@pytest.mark.parametrize("steady_a", [1, 3, 20])
@pytest.mark.parametrize("supply", [0.7, 1.1])
@pytest.mark.parametrize(("zero_a", "edge"), [(0, "rising"), (0.8, "rising"), (-0.8, "rising"), (0.5, "falling")])
def test_a_probe_dates_each_command_from_the_start_of_its_current(steady_a, supply, zero_a, edge):
    wires, sign = Wires(1), 1 if edge == "rising" else -1
    wires.lines_v += zero_a / 10
    energise(wires, 0.2, -sign * steady_a / 10, supply)
    energise(wires, 0.6, sign * steady_a / 10, supply)
    wires.spike(0.6, 30)
    result = run_stream(wires, trigger=SHARED | {"amperes_per_volt": 10, "edge": edge})
    assert ([command for command, _ in result.triggers], result.alarms) == (["closing", "opening"], [])
    assert [one.context.trigger_sample for one in result.captures] == pytest.approx([5_120, 15_360], abs=3)
    for capture in result.captures:
        assert [channel.role for channel in capture.context.channels] == [Role.VIBRATION, Role.COIL]
        assert np.median(capture.from_trigger(Role.COIL)[800:1_200]) == pytest.approx(steady_a * supply, abs=0.02)
        assert capture.context.conditions.command_v is None


def test_a_probes_drifting_zero_is_followed_and_a_held_current_is_not():
    wires = Wires(9)
    wires.lines_v += 0.09 * np.minimum(wires.time_s / 5, 1)
    wires.command(5.5, 3, volts=0.1)
    result = run_stream(wires, trigger={"amperes_per_volt": 10})
    assert (result.triggers, result.alarms) == ([("opening", 5_500)], ["stuck command", "-stuck command"])
    assert np.median(result.captures[0].from_trigger(Role.COIL)) == pytest.approx(1, abs=0.02)


def test_a_probes_captures_do_not_depend_on_the_blocks():
    wires = Wires(1)
    energise(wires, 0.4, 0.2)
    first, second = (
        StreamRunner(trigger={"amperes_per_volt": 10}).run_stream(*wires.blocks(size)) for size in (97, 25_600)
    )
    assert np.array_equal(first.captures[0].samples, second.captures[0].samples)


@outside_data.needs(REAL_COILS, "a real breaker's coil currents")
def test_real_coil_currents_are_dated_from_their_first_sample():
    time_s, *traces_a = np.loadtxt(REAL_COILS, delimiter=",", skiprows=1).T
    for trace_a in traces_a:
        wires = Wires(0.5)
        wires.lines_v[0] += np.interp(wires.time_s - 0.2, time_s, trace_a / 10, left=0, right=0)
        result = run_stream(wires, trigger={"amperes_per_volt": 10})
        assert [one.context.trigger_sample for one in result.captures] == pytest.approx([5_120], abs=4)
        assert result.alarms == []
