"""A cable that opens or shorts, as the module's AC coupling shows it."""

import numpy as np
import pytest

from daqmon.monitor.messages import Armed
from tests.support.streaming import StreamRunner, Wires, run_stream


def test_a_step_of_any_size_at_any_moment_is_noticed_and_is_no_capture():
    rng = np.random.default_rng(0)
    for trial in range(120):
        wires, volts = Wires(1.2, seed=trial), rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(0.3), np.log(24)))
        wires.sever(rng.uniform(0.01, 0.95), volts)
        result = run_stream(wires)
        assert (result.alarms, result.captures) == (["sensor A"], []), volts
        assert ("is open" if volts > 0 else "is shorted") in result.conditions[0].problem


@pytest.mark.parametrize("after_ms", [0, 20, 33, 47, 61, 100, 140])
@pytest.mark.parametrize("volts", [9, -12, 2])
def test_a_cable_that_breaks_in_mid_stroke_marks_that_capture(after_ms, volts):
    wires = Wires(1)
    wires.open(0.2, gain=4)
    wires.sever(0.2 + after_ms / 1e3, volts)
    result = run_stream(wires)
    assert (result.alarms, result.triggers) == (["sensor A"], [("opening", 200)])
    assert result.captures[0].context.failed_sensors == (0,)


def test_a_connector_that_crackles_before_it_parts_is_noticed():
    wires = Wires(1)
    for number, at_ms in enumerate([200, 201, 204, 210, 211, 213, 220]):
        wires.step(at_ms / 1e3, -9 if number % 2 else 9)
    result = run_stream(wires)
    assert (result.alarms, result.captures) == (["sensor A"], [])


@pytest.mark.parametrize("after_s", [0.06, 0.3, 1, 4])
@pytest.mark.parametrize("volts", [9, -12])
def test_the_opposite_step_may_be_a_short_so_only_the_next_stroke_ends_the_alarm(after_s, volts):
    wires, later = Wires(after_s + 2.5), Wires(1)
    wires.sever(0.2, volts)
    wires.step(0.2 + after_s, -volts)
    result = run_stream(wires)
    assert result.alarms == ["sensor A"]
    later.open(0.2)
    assert result.run_stream(*later.blocks()).alarms == ["sensor A", "-sensor A"]
    assert [capture.context.failed_sensors for capture in result.captures] == [()]


def test_a_tap_ends_the_alarm():
    rng = np.random.default_rng(0)
    for _ in range(20):
        wires = Wires(3)
        wires.sever(0.2, 9)
        wires.step(0.5, -9)
        tap = np.exp(rng.uniform(np.log([2.4, 2, 1_000, 0.005]), np.log([2.5, 100, 8_000, 0.03])))
        wires.tap(*tap)
        assert run_stream(wires).alarms == ["sensor A", "-sensor A"], tap


@pytest.mark.parametrize("noise", ["hum", "hiss", "crackle", "spikes"])
def test_no_noise_on_a_broken_cable_passes_for_a_tap(noise):
    wires = Wires(4)
    wires.sever(0.2, 9)
    is_on = (wires.time_s > 2.5) & (wires.time_s < 3)
    if noise == "hum":
        wires.sensor_g += is_on * 3 * np.sin(2 * np.pi * 50 * wires.time_s)
    elif noise == "hiss":
        wires.sensor_g += is_on * wires.rng.normal(0, 1, is_on.size)
    elif noise == "crackle":
        for number in range(12):
            wires.step(2.5 + number / 1e3, 9 if number % 2 else -9)
    else:
        for at_s in np.arange(2.5, 2.52, 0.003):
            wires.spike(at_s, 50)
    assert run_stream(wires).alarms == ["sensor A"]


@pytest.mark.parametrize("for_ms", [2, 10, 30])
def test_a_contact_that_comes_back_at_once_leaves_no_alarm(for_ms):
    wires = Wires(2)
    wires.step(0.2, 9)
    wires.step(0.2 + for_ms / 1e3, -9)
    assert run_stream(wires).alarms == []


def test_the_alarm_outlasts_rest_spikes_and_commands_and_ends_with_a_real_operation():
    broken, later = Wires(4), Wires(1)
    broken.sever(0.2, 9)
    broken.spike(3, 200)
    broken.command(3.5)
    result = StreamRunner().run_stream(*broken.blocks(), *later.blocks(25_600) * 40)
    assert result.alarms == ["sensor A"]
    assert result.captures[-1].context.failed_sensors == (0,)
    later.open(0.2)
    result.run_stream(*later.blocks())
    assert result.alarms == ["sensor A", "-sensor A"]
    assert result.captures[-1].context.failed_sensors == ()


@pytest.mark.parametrize("gain", [1, 10, 100, 1_000])
def test_no_operation_or_spike_raises_a_cable_alarm(gain):
    wires = Wires(10)
    for at_s in np.arange(0.2, 9.5, 1.01):
        wires.open(at_s, gain)
        wires.spike(at_s + 0.35, 3 * gain)
    result = run_stream(wires)
    assert result.alarms == []
    assert not any(capture.context.failed_sensors for capture in result.captures)


@pytest.mark.parametrize("volts", [0.4, -1, 2.5])
def test_a_zero_shifted_by_a_hard_blow_does_not_raise_a_cable_alarm(volts):
    wires = Wires(2)
    wires.open(0.2, gain=10)
    wires.step(np.abs(wires.sensor_g).argmax() / 25_600, volts)
    assert run_stream(wires).alarms == []


class Powering:
    source, settle_samples = "ni9234", 4 * 25_600


def started(wires, stepping_device):
    runner = StreamRunner(Powering(), stepping_device)
    runner.stream.restart("this module")
    return runner.run_stream(*wires.blocks())


def test_on_a_rig_that_steps_the_bias_must_appear_and_a_tap_ends_the_alarm():
    intact, empty = Wires(5), Wires(5)
    intact.step(0, 12)
    assert started(intact, "this module").alarms == []
    result = started(empty, "this module")
    assert "no bias appeared at switch-on" in result.conditions[0].problem
    empty.step(1, -9)
    assert result.run_stream(*empty.blocks()).alarms == ["sensor A"]
    empty.tap(4)
    assert result.run_stream(*empty.blocks()).alarms == ["sensor A", "-sensor A"]


@pytest.mark.parametrize("stepping_device", [None, "another module"])
def test_on_any_other_rig_a_missing_step_is_a_note(stepping_device):
    result = started(Wires(5), stepping_device)
    assert result.alarms == []
    (armed,) = (message for message in result.messages if isinstance(message, Armed))
    assert armed.notes[0].startswith("sensor A: no bias step at switch-on")


@pytest.mark.parametrize("at_s", [0.45, 1, 3])
@pytest.mark.parametrize("volts", [9, -12])
def test_a_break_while_the_sensor_settles_is_noticed_and_outlasts_the_step_of_a_restart(at_s, volts):
    intact, broken = Wires(4), Wires(4)
    for wires in (intact, broken):
        wires.step(0, 12)
    broken.step(at_s, volts)
    result = StreamRunner(Powering()).run_stream(*broken.blocks())
    assert result.alarms == ["sensor A"]
    result.stream.restart("again")
    assert result.run_stream(*intact.blocks()).alarms == ["sensor A"]
