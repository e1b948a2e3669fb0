"""A second trip coil, single-pole tripping and recharging. Every scene is synthetic."""

import re

import numpy as np
import pytest

from tests.support.processes import daqmon, json_lines
from tests.support.scene import CLOSER, CONTACTS_MAKE_S, THREE_POLES, Played, Scene
from tests.support.signals import BREAKER, RATE_HZ
from tests.support.streaming import Wires, run_stream

pytestmark = pytest.mark.usefixtures("_shared_models")


@pytest.fixture
def play(tmp_path, capfd):
    return lambda scene, *options: Played(scene, tmp_path, capfd, *options)


@pytest.fixture(scope="module")
def three_pole_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three poles")
    (folder / "set/normal").mkdir(parents=True)
    for number in range(10):
        scene = Scene(0.15, THREE_POLES, seed=number, crosstalk=0.3).shake(0)
        scene.rows = scene.rows[:-1]
        scene.write(folder / f"set/normal/{number}.wav")
    daqmon("train", folder / "set", "--out", folder / "model.json")
    return "--model", folder / "model.json"


@pytest.fixture
def single_pole(tmp_path):
    (tmp_path / "daqmon.toml").write_text("[trigger]\nsingle_pole = true\n[limits]\npole_open_s = 1")
    return "--config", tmp_path / "daqmon.toml"


def only(*moving):
    """The conditions in which only these poles move."""
    return ["normal" if pole in moving else "no_movement" for pole in range(3)]


def close_alone(scene, at_s, pole):
    return scene.add(pole, at_s, CLOSER.vibration(scene.rng))


def three_poles(seconds):
    return Scene(seconds, THREE_POLES, crosstalk=0.3)


def raised(played):
    return [(alarm.key, *alarm.poles) for alarm in played.alarms]


def grades(played):
    [status] = json_lines("status", "--state-dir", played.state, code=2)
    return [pole["condition"] for pole in status["poles"]]


def test_a_trip_by_an_unwired_coil_is_judged_on_each_pole(play, three_pole_model):
    played = play(three_poles(3).shake(0.5).close(1.2).shake(2.2, only(0, 2)), *three_pole_model)
    healthy, _, stuck = played.uncommanded
    assert (healthy.kind, healthy.assessment.verdict, healthy.assessment.usable) == ("opening", "normal", False)
    assert raised(played) == [("uncommanded",), ("no_movement", "2"), ("uncommanded",)]
    assert grades(played) == ["good", "defective", "good"]
    assert ": same" in daqmon("recompute", stuck.id, "--state-dir", played.state).stdout


def test_a_late_pole_shows_in_a_trip_by_an_unwired_coil(play, three_pole_model):
    late = Scene(3, THREE_POLES, crosstalk=0.1).shake(0.5).close(1.2).shake(2.2, ["normal", "core_jam", "normal"])
    played = play(late, *three_pole_model)
    healthy, _, jammed = (event.assessment for event in played.uncommanded)
    assert (healthy.spread_ms, jammed.spread_ms) == pytest.approx((0, 12), abs=2)
    assert [key for key in played.keys if key != "uncommanded"] == ["pole spread"]
    assert jammed.findings[-1].message.startswith("pole 2 is 1")


@pytest.mark.parametrize("is_own", [True, False])
def test_a_very_weak_stroke_with_no_command_is_a_warning_if_it_is_this_breakers(play, is_own):
    scene = Scene(4).learn(3)
    played = play(scene.shake(3.5, "weak_spring", 3.2) if is_own else scene.neighbour(3.5, gain=0.2))
    assert played.keys == ["stalled"] * is_own


@pytest.mark.parametrize(("model", "key"), [(True, "fault"), (False, "departure")])
def test_a_slow_weak_trip_by_an_unwired_coil_is_critical(play, model_file, model, key):
    played = play(Scene(4).learn(3).shake(3.5, "poor_lubrication", 2.5), *["--model", model_file] * model)
    assert sorted(played.keys) == [key, "uncommanded"]
    assert "longer" in played.uncommanded[-1].assessment.details


def test_a_marginal_fault_that_lasts_becomes_critical_in_trips_by_an_unwired_coil_too(play, model_file):
    scene = Scene(5.5)
    for number in range(4):
        scene.add(0, 0.3 + 1.3 * number, BREAKER.slowed(0, 1.12).vibration(scene.rng)).close(0.9 + 1.3 * number)
    played = play(scene, "--model", model_file)
    faults = [alarm.key for alarm in played.alarms if alarm.key != "uncommanded"]
    assert faults == ["marginal"] * 3 + ["fault"]


def test_a_trip_that_is_unlike_the_usual_ones_is_still_known_by_the_breakers_position(play, model_file):
    played = play(Scene(3).open(0.5).close(1.2).shake(2.2, "cracked_frame"), "--model", model_file)
    assert (played.uncommanded[-1].kind, played.keys) == ("opening", ["fault", "uncommanded"])


def test_one_pole_may_trip_and_reclose_alone(play, three_pole_model, single_pole):
    scene = three_poles(5).open(0.3).close(0.9)
    close_alone(scene.open(1.6, only(1)), 2.2, 1).open(2.2 + CONTACTS_MAKE_S).close(2.9)  # onto a lasting fault
    played = play(close_alone(scene.open(3.6, only(0)), 4.2, 0), *three_pole_model, *single_pole)
    assert (played.answers, played.keys, grades(played)) == (["normal"] * 4, [], ["good"] * 3)
    assert "a single-pole operation of 1" in played.operations[-1].assessment.evidence
    assert ": same" in daqmon("recompute", played.operations[-1].id, "--state-dir", played.state).stdout


@pytest.mark.parametrize(
    ("happens", "alarms"),
    [
        (lambda s: s.open(0.3, only(0)), [("pole open", "1")]),
        (lambda s: s.open(0.3, only(0)).open(0.6, only(1, 2)), []),
        (lambda s: s.open(0.3, only(0)).command(0.6), [("no_movement", "2", "3")]),
        (lambda s: s.shake(0.3, only(0)).command(0.3), [("no_movement", "2", "3")]),
        (lambda s: s.open(0.3, only(0, 2)), [("no_movement", "2")]),
        (lambda s: close_alone(s.open(0.2).close(0.7).open(1.2), 1.7, 0), [("no_movement", "2", "3")]),
    ],
    ids=["stays open", "others follow", "others stick", "command stays on", "two of three", "one of three closes"],
)
def test_single_pole_tripping_excuses_no_failure(play, three_pole_model, single_pole, happens, alarms):
    assert raised(play(happens(three_poles(2)), *three_pole_model, *single_pole)) == alarms


def test_a_pole_that_is_open_alone_as_the_daemon_restarts_gets_its_alarm_once(play, three_pole_model, single_pole):
    assert raised(play(three_poles(0.6).open(0.3, only(0)), *three_pole_model, *single_pole)) == []
    for _ in range(2):
        [alarm] = play(three_poles(1.3), *three_pole_model, *single_pole).alarms
        assert (alarm.key, alarm.poles, alarm.event_id) == ("pole open", ("1",), 1)
        assert "unless it reclosed" in alarm.message


def test_a_pole_may_reclose_alone_after_a_restart(play, three_pole_model, single_pole, tmp_path):
    (tmp_path / "daqmon.toml").write_text("[trigger]\nsingle_pole = true\n[limits]\npole_open_s = 60")
    play(three_poles(0.6).open(0.3, only(0)), *three_pole_model, *single_pole)
    played = play(close_alone(three_poles(1), 0.3, 0), *three_pole_model, *single_pole)
    assert (played.keys, played.uncommanded[-1].kind) == ([], "closing")


def test_a_pole_is_judged_clear_of_anothers_reclosure_however_faintly_it_picks_that_up(
    play, three_pole_model, single_pole
):
    scene = close_alone(Scene(1.3, THREE_POLES, crosstalk=0.05).open(0.3, only(1)), 0.9, 1)
    trip = play(scene.open(0.9 + CONTACTS_MAKE_S), *three_pole_model, *single_pole).operations[-1]
    assert ["clear of the closing" in pole.details for pole in trip.assessment.channels.values()] == [True] * 3


def test_without_the_setting_one_pole_alone_is_a_failure_of_the_others(play, three_pole_model):
    assert raised(play(three_poles(1).open(0.3, only(0)), *three_pole_model)) == [("no_movement", "2", "3")]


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


@pytest.mark.parametrize("sound_g", [ratchet_g(3.5), pump_g(3.5)], ids=["ratchet", "pump"])
def test_a_trip_during_a_recharge_is_judged(play, model_file, sound_g):
    scene = Scene(4.5).close(0.5).add(0, 0.9, sound_g).open(1.56).open(2.56, "core_jam").command(3.56)
    played = play(scene, "--model", model_file)
    assert (played.answers[::2], played.keys) == (["normal", "no_movement"], ["fault", "no_movement"])


@pytest.mark.parametrize("sound_g", [ratchet_g(3.5), pump_g(3.5)], ids=["ratchet", "pump"])
def test_a_trip_during_a_recharge_is_judged_on_its_levels_too_and_says_what_was_not(play, model_file, sound_g):
    scene = Scene(4.5).close(0.5).add(0, 0.9, sound_g).open(1.56).open(2.56, "failed_buffer", severity=2)
    played = play(scene.stall(3.56, 5).command(3.56, 0.045), "--model", model_file)
    healthy, violent, unfinished = (event.assessment for event in played.operations)
    assert (healthy.verdict, violent.verdict.is_fault, unfinished.verdict.is_fault) == ("normal", True, True)
    assert re.search(
        r"recharging, at up to [678](\.\d)? g, so what is fainter than that was not assessed", healthy.details
    )
    assert all(": same" in daqmon("recompute", one.id, "--state-dir", played.state).stdout for one in played.operations)


@pytest.mark.parametrize("model", [True, False])
def test_a_pump_that_drowns_the_armatures_click_raises_no_alarm_and_hides_no_stall(play, model_file, model):
    scene = Scene(6.2).learn(3).add(0, 3.5, pump_g(2.7)).stall(4.8, 6).command(4.8, 0.045)
    played = play(scene.stall(5.8, 4).command(5.8, 0.045), *["--model", model_file] * model)
    [alarm] = played.alarms
    assert (alarm.event_id, "may have stalled" in alarm.message) == (played.operations[-1].id, True)
    assert "the drive was recharging" in played.operations[-2].assessment.details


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
