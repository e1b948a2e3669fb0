"""A second trip coil, single-pole tripping and recharging. Every scene is synthetic."""

import numpy as np
import pytest

from tests.support.processes import daqmon
from tests.support.scene import Played, Scene
from tests.support.signals import RATE_HZ
from tests.support.streaming import Wires, run_stream


@pytest.fixture
def play(tmp_path, capfd):
    return lambda scene, *options: Played(scene, tmp_path, capfd, *options)


def ratchet_g(seconds, period_s=0.2):
    age_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ % period_s
    return 8 * np.sin(2 * np.pi * 3_000 * age_s) * np.exp(-age_s / 0.003)


def pump_g(seconds, rms_g=1.5):
    return np.random.default_rng(0).normal(0, rms_g, round(seconds * RATE_HZ))


def recharges(result):
    return [message for message in result.messages if hasattr(message, "listened_from")]


@pytest.mark.parametrize(
    "sound_g",
    [ratchet_g(5), ratchet_g(5, 0.07), pump_g(5), pump_g(5, 2), pump_g(5, 0.1)],
    ids=["ratchet", "fast ratchet", "pump", "loud pump", "quiet motor"],
)
def test_a_recharge_is_timed_and_raises_no_alarm_and_hides_no_stroke(sound_g):
    wires = Wires(8)
    wires.shake(1)
    wires.sensor_g[round(1.4 * RATE_HZ) :][: sound_g.size] += sound_g
    wires.open(3.1)
    wires.shake(4.5)
    result = run_stream(wires)
    [found] = recharges(result)
    assert ((found.ended - found.began) / RATE_HZ, result.alarms) == (pytest.approx(5, abs=0.25), [])
    assert [round(ms, -2) for _, ms in result.triggers if not 1_350 < ms < 1_650] == [1_000, 3_100, 4_500]
    assert len(result.captures) <= 5


def test_the_hum_of_energised_plant_is_no_recharge_and_is_still_a_sensors_problem():
    wires = Wires(6)
    wires.shake(1)
    wires.sensor_g += (wires.time_s > 1.1) * np.sin(2 * np.pi * 50 * wires.time_s)
    result = run_stream(wires)
    assert ([found.level_g for found in recharges(result)], result.alarms) == ([0], ["sensor A"])


def cycles(*lengths_s):
    """An opening and a closing for each length, with a pump that runs for so long after the closing."""
    scene, at_s = Scene(sum(length_s + 2.5 if length_s else 4.7 for length_s in lengths_s) + 0.5), 0.5
    for length_s in lengths_s:
        scene.open(at_s).close(at_s + 0.6).add(0, at_s + 1, pump_g(length_s, 0.5))
        at_s += length_s + 2.5 if length_s else 4.7
    return scene


def test_a_recharge_that_has_always_come_is_missed_until_a_label_says_that_it_need_not(play):
    played = play(cycles(1.2, 1.3, 1.2, 1.5, 0, 2.5))
    closings = [event for event in played.uncommanded if event.kind == "closing"]
    assert [event.public()["measures"]["recharge_s"] for event in closings] == [1.2, 1.3, 1.2, 1.5, None, 2.5]
    assert [(alarm.key, alarm.critical, alarm.event_id) for alarm in played.alarms] == [
        ("recharge", False, closings[4].id)
    ]
    assert [entry["message"] for entry in played.logged("alarm")] == [
        "no recharge followed the closing; it usually takes up to 1.3 s",
        "the recharge took 2.5 s; it usually takes up to 1.3 s",
    ]
    assert played.logged("recharge")[0]["recharge_s"] == 1.2
    assert "1.2 s" in daqmon("show", closings[0].id, "--state-dir", played.state).stdout

    daqmon("label", closings[4].id, "healthy", "--state-dir", played.state)
    assert play(cycles(0)).logged("alarm") == []
