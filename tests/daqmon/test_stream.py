"""From blocks to captures and alarms, with the papers' wiring."""

from dataclasses import replace

import numpy as np
import pytest

from daqmon.monitor.messages import MOST_CAPTURES, Gap, Watched
from tests.support.streaming import StreamRunner, Wires, run_stream


def test_bounce_gives_one_capture_from_its_first_edge_and_a_spike_none():
    wires = Wires(1.5)
    wires.command(0.2, 24 / 25_600)
    wires.open(0.6)
    for start in (5, 30, 70):
        wires.lines_v[0, 15_360 + start :][:15] = 0
    wires.open(1.1)
    result = run_stream(wires)
    assert [capture.context.trigger_sample for capture in result.captures] == [15_360, 28_160]
    assert result.alarms == []


@pytest.mark.parametrize("bounce_ms", [10, 40, 90])
def test_a_bounce_that_settles_raises_no_alarm(bounce_ms):
    wires = Wires(1)
    for at_ms in range(bounce_ms):
        wires.command(0.2 + at_ms / 1e3, 0.4e-3)
    wires.command(0.2 + bounce_ms / 1e3)
    result = run_stream(wires)
    assert (result.triggers, result.alarms) == ([("opening", 200)], [])


@pytest.mark.parametrize(
    ("on_ms", "off_ms", "for_ms", "is_captured"),
    [
        (0.5, 0.5, 40, True),
        (0.5, 0.5, 10, True),
        (0.1, 0.1, 40, True),
        (0.8, 3, 300, True),
        (2, 2, 40, True),
        (10, 10, 100, True),
        (15, 15, 300, True),
        (25, 25, 300, True),
        (0.5, 0.5, 1_500, True),
        (0.5, 9.5, 100, False),  # too little to move an armature
    ],
)
def test_a_chattering_command_latches_an_alarm_and_is_captured_from_its_first_edge(on_ms, off_ms, for_ms, is_captured):
    wires = Wires(2)
    for at_ms in np.arange(0, for_ms, on_ms + off_ms):
        wires.command(0.2 + at_ms / 1e3, on_ms / 1e3)
    result = run_stream(wires)
    [alarm] = result.conditions
    assert (alarm.key, alarm.kind) == ("chattering command", "breaker")
    assert result.triggers[:1] == ([("opening", 200)] if is_captured else [])


def test_a_reversed_command_latches_an_alarm_and_a_coils_kick_does_not():
    wires = Wires(1)
    wires.open(0.2)
    wires.command(0.25, 0.01, volts=-4)
    assert run_stream(wires).alarms == []
    wires.command(0.6, volts=-4)
    result = run_stream(wires)
    assert [(alarm.key, alarm.kind) for alarm in result.conditions] == [("reversed command", "breaker")]
    assert result.triggers == [("opening", 200)]


def test_an_isolator_that_rests_high_has_no_reverse_and_no_level():
    wires = Wires(1)
    wires.open(0.2)
    wires.lines_v = 4 - wires.lines_v
    result = run_stream(wires, trigger={"edge": "falling"})
    assert (result.triggers, result.alarms) == ([("opening", 200)], [])
    assert result.captures[0].context.conditions.command_v is None


def test_the_isolators_level_is_measured():
    wires = Wires(1)
    wires.command(0.2, volts=3.3)
    assert run_stream(wires).captures[0].context.conditions.command_v == pytest.approx(3.3, abs=0.002)


def test_a_stuck_command_is_blind_from_its_edge_until_it_is_released():
    wires = Wires(3)
    wires.command(0.2, 2.5)
    result = run_stream(wires)
    assert (result.triggers, result.alarms) == ([("opening", 200)], ["stuck command", "-stuck command"])
    began, ended = result.conditions
    assert began.blinding
    assert ended.time_s - began.time_s > 2


def test_blips_with_spikes_cost_neither_an_opening_nor_a_stuck_command():
    wires = Wires(9)
    for at_s in np.arange(0.2, 8, 0.2):
        wires.command(at_s, 0.002)
        wires.spike(at_s, 100)
    wires.open(8.1)
    wires.command(8.5, 0.3)
    result = run_stream(wires)
    assert result.triggers[20:] == [("opening", 8_100), ("opening", 8_500)]
    assert result.alarms == ["trigger storm"]


def rest(seconds):
    return Wires(1).blocks(25_600) * seconds


def test_a_storm_ends_by_itself_but_a_command_that_it_cost_stays_latched():
    wires = Wires(0.5)
    wires.command(0.1, 0.3)
    result = StreamRunner().run_stream(*wires.blocks() * 25, *rest(62))
    assert len(result.captures) == 20
    assert result.alarms == ["trigger storm", "commands dropped", "-trigger storm"]
    assert result.conditions[1].kind == "breaker"


def test_closings_with_no_wire_raise_no_storm():
    wires = Wires(1)
    wires.open(0.1)
    wires.shake(0.6)
    result = StreamRunner().run_stream(*wires.blocks() * 30)
    assert [command for command, _ in result.triggers] == ["opening", None] * 30
    assert result.alarms == []


def test_an_inbox_that_nobody_empties_is_an_overload():
    wires = Wires(0.3)
    wires.open(0.06)
    runner = StreamRunner()
    for block in wires.blocks(25_600) * (MOST_CAPTURES + 3):
        runner.stream.feed(block)
    assert len(runner.drain().captures) == MOST_CAPTURES
    assert runner.alarms == ["overload", "commands dropped"]
    assert runner.conditions[0].blinding
    runner.run_stream(*wires.blocks(), *rest(62))
    assert len(runner.captures) == MOST_CAPTURES + 1
    assert runner.alarms[2:] == ["-overload"]


def test_samples_are_never_joined_across_a_gap():
    wires = Wires(1)
    wires.open(0.2)
    blocks = wires.blocks()
    result = StreamRunner().run_stream(*blocks[:5], replace(blocks[6], gap="re-arming"), *blocks[7:])
    assert result.captures[0].waveforms[0].samples_g == pytest.approx(wires.sensor_g[5_120:6_400])
    assert result.captures[0].context.flaw == "gap: the samples stop 50 ms after the command"
    assert [message.cause for message in result.messages if isinstance(message, Gap)] == ["re-arming"]


@pytest.mark.parametrize("at_s", [0.83, 0.85, 0.9])
def test_no_capture_arrives_from_a_time_already_called_watched(at_s):
    wires = Wires(2)
    wires.open(at_s)
    result = run_stream(wires)
    earlier = result.messages[: result.messages.index(result.captures[0])]
    assert all(one.sample < result.captures[0].context.trigger_sample for one in earlier if isinstance(one, Watched))
    assert result.messages[-1].sample > 25_600


@pytest.mark.parametrize(
    ("word", "spoil"),
    [
        ("flat", lambda wires: 0 * wires.sensor_g),
        ("noise", lambda wires: 45 * wires.sensor_g),
        ("offset", lambda wires: wires.sensor_g + 30),
        ("mains hum", lambda wires: wires.sensor_g + 2 * np.sin(2 * np.pi * 50 * wires.time_s)),
    ],
)
def test_a_failed_sensor_is_reported_at_rest_and_cleared_when_mended(word, spoil):
    wires = Wires(5)
    wires.sensor_g = spoil(wires)
    wires.command(4.5)
    result = StreamRunner().run_stream(*rest(2), *wires.blocks(), *rest(32))
    assert result.alarms == ["sensor A", "-sensor A"]
    assert result.conditions[0].problem.startswith(f"sensor A: {word}")
    assert result.captures[-1].context.failed_sensors == ((0,) if word == "flat" else ())
