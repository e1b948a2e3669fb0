"""What a command caused, and which alarm that raises. Every scene is synthetic."""

import re

import numpy as np
import pytest

from daqmon.archive import database, events
from daqmon_drivers.sim.mechanism import Mechanism
from tests.support.processes import daqmon, json_lines
from tests.support.scene import CLOSER, CONTACTS_MAKE_S, Played, Scene
from tests.support.signals import BREAKER


@pytest.fixture
def play(tmp_path, capfd, model_file):
    def played(scene, *options, model=True):
        return Played(scene, tmp_path, capfd, *options, *(["--model", model_file] if model else []))

    return played


def configured(tmp_path, text):
    (tmp_path / "daqmon.toml").write_text(text)
    return "--config", tmp_path / "daqmon.toml"


STUCK = {
    "in silence": lambda s: s.command(2),
    "closed onto a fault": lambda s: s.close(2).command(2 + CONTACTS_MAKE_S),
    "closed onto a fault, with a short command": lambda s: s.close(2).command(2 + CONTACTS_MAKE_S, 0.04),
    "in a reclosure": lambda s: s.open(2).close(2.3).command(2.3 + CONTACTS_MAKE_S),
    "beside a neighbour": lambda s: s.neighbour(1.95).command(2),
    "with a neighbour's breaker-failure trip": lambda s: s.command(2).neighbour(2.06, gain=0.05),
    "through a faint spike": lambda s: s.spike(2.001, 2).command(2),
    "through full-scale spikes": lambda s: s.spike(2.001, 300).spike(2.05, -300).command(2),
    "with the armature's click": lambda s: s.click(2),
    "early in a closing": lambda s: s.close(2).command(2.025),
    "after a weak reclosure": lambda s: s.open(1).close(1.28, CLOSER.louder(-14)).command(1.48),
    "after a reclosure behind a repeat": lambda s: s.open(1).command(1.15, 0.03).close(1.2).command(1.42),
    "through a burst of spikes": lambda s: s.spike(2, 50, count=20).command(2),
    "as the recording ends": lambda s: s.command(2.9),
    "a second after an opening": lambda s: s.open(1).command(2, 0.04),
}


@pytest.mark.parametrize("model", [True, False], ids=["model", "no model"])
@pytest.mark.parametrize("how", STUCK)
def test_a_command_that_does_not_open_the_breaker_is_critical(play, how, model):
    played = play(STUCK[how](Scene(3)), model=model)
    assert (played.answers[-1], played.keys) == ("no_movement", ["no_movement"])
    assert played.logged("operation")[-1]["level"] == "critical"
    assert daqmon("recompute", played.operations[-1].id, "--state-dir", played.state).stdout.count(": same") == 1


def test_a_held_command_counts_only_where_the_auxiliary_contact_usually_ends_it(play, tmp_path):
    def weak(relay):
        return Scene(4, relay=relay).learn(2).shake(3, gain=0.2).command(3)

    assert play(weak(relay=True)).answers == ["normal", "normal", "new_fault"]
    (tmp_path / "state").rename(tmp_path / "first")
    cut = play(weak(relay=False))
    assert cut.answers == ["normal", "normal", "no_movement"]
    assert "auxiliary contact" in cut.operations[-1].assessment.details


def test_a_held_command_alone_is_no_fault(play):
    played = play(Scene(4).learn(2).shake(3).command(3))
    assert (played.answers, played.keys) == (["normal"] * 3, [])


@pytest.mark.parametrize("late_ms", [135, 150, 400, 1_500])
def test_movement_after_the_window_is_reported_as_that_late_on_the_same_event(play, late_ms):
    played = play(Scene(4).click(1, gain=0.5).spike(1.3, 40).shake(1 + late_ms / 1e3))
    [event] = played.operations
    assert float(re.search(r"starts (\d+) ms late", event.assessment.details)[1]) == pytest.approx(late_ms, abs=4)
    assert (event.assessment.verdict, played.keys, played.alarms[0].event_id) == (
        "new_fault",
        ["no_movement"],
        event.id,
    )
    assert "same" in daqmon("recompute", event.id, "--state-dir", played.state).stdout


@pytest.mark.parametrize("after_s", [0.08, 0.2, 0.28, 0.49])
@pytest.mark.parametrize("recloses", [False, True])
def test_a_command_repeated_at_once_is_no_fault_and_no_operation(play, after_s, recloses):
    scene = Scene(4).open(1).command(1 + after_s, 0.04)
    played = play(scene.close(1.05 + max(after_s, 0.3)).open(3) if recloses else scene)
    assert played.keys == []
    assert {entry["level"] for entry in played.log} == {"info"}
    [status] = json_lines("status", "--state-dir", played.state, code=2)
    assert (status["breaker_state"], status["last_operation"]["verdict"]) == ("no open alarm", "normal")


def test_a_repeat_is_not_excused_after_a_closing_too_faint_for_a_capture(play, tmp_path):
    scene = Scene(3).open(1).close(1.3).command(1.3 + CONTACTS_MAKE_S)
    played = play(scene, *configured(tmp_path, "[trigger]\nvibration_g = 200"))
    assert (played.uncommanded, played.keys) == ([], ["no_movement"])


@pytest.mark.parametrize(
    ("scene", "model"),
    [
        (lambda s: s.shake(1), True),
        (lambda s: s.open(1).shake(3), True),  # the closing between went unheard
        (lambda s: s.open(0.5).close(1.5).shake(3, "cracked_frame"), True),
        (lambda s: s.close(1).shake(1 + CONTACTS_MAKE_S), True),  # closed onto a fault, with a broken trip wire
        (lambda s: s.learn(1).shake(3), False),
        (lambda s: s.close(1).shake(3), False),
    ],
)
def test_an_opening_with_no_command_latches_a_warning(play, scene, model):
    played = play(scene(Scene(4)), model=model)
    assert [(alarm.key, alarm.critical) for alarm in played.alarms] == [("uncommanded", False)]
    assert played.logged("vibration")[-1]["level"] == "warning"
    assert "no command" in json_lines("status", "--state-dir", played.state, code=2)[0]["breaker_state"]


@pytest.mark.parametrize("model", [True, False], ids=["model", "no model"])
def test_healthy_closings_spikes_and_neighbours_log_at_info(play, model):
    played = play(Scene(5).close(0.5).open(1.5).close(2.5).spike(3.5, 80).neighbour(4, gain=0.15), model=model)
    assert played.keys == []
    assert [entry["level"] for entry in played.logged("vibration")] == ["info"] * len(played.uncommanded)
    assert sum(event.kind == "closing" for event in played.uncommanded) == 1 + model


def test_an_opening_that_clips_is_a_fault_only_if_it_is_far_stronger(play):
    scene = Scene(3).open(1, gain=12).open(2)
    scene.rows[0, 48_000:].clip(-25, 25, out=scene.rows[0, 48_000:])
    played = play(scene)
    assert played.answers == ["new_fault", "unassessed"]
    assert re.search(r"clipped.*level \+\d\d dB", played.alarms[0].message)


def test_a_neighbour_does_not_stop_an_opening_from_being_judged(play):
    played = play(Scene(3).neighbour(0.94).open(1).neighbour(1.94).open(2, "core_jam"))
    assert [(event.kind, event.assessment.verdict.is_fault) for event in played.operations] == [
        ("opening", False),
        ("opening", True),
    ]
    assert played.answers[0] == "normal"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"conditions": "core_jam", "severity": 5}, r"starts (59|6[01]) ms late"),
        ({"conditions": "core_jam"}, r"starts 1[123] ms late"),
        ({"conditions": "poor_lubrication", "severity": 2.5}, "longer"),
        ({"gain": 3}, r"level \+(9|1\d) dB"),
    ],
)
def test_from_the_third_opening_a_gross_departure_latches_an_alarm(play, change, words):
    played = play(Scene(5).learn(2).open(2.5, **change).close(3.1).open(4), model=False)
    [alarm] = played.alarms
    assert (alarm.key, alarm.critical, alarm.event_id) == ("departure", True, played.operations[2].id)
    assert re.search(words, alarm.message)
    assert played.answers == ["unassessed"] * 4


@pytest.mark.parametrize("model", [True, False], ids=["model", "no model"])
def test_the_makers_limit_holds_from_the_first_opening(play, tmp_path, model):
    limit = configured(tmp_path, f"[limits]\nlatest_start_ms = {BREAKER.start_ms[1] + 5:.0f}")
    played = play(Scene(3).open(1, "core_jam").open(2), *limit, model=model)
    assert [event.assessment.verdict.is_fault for event in played.operations] == [True, False]
    assert "later than the limit of" in played.alarms[0].message


def test_a_longer_window_is_cut_and_archived(play, tmp_path):
    played = play(Scene(2).open(1), *configured(tmp_path, "[trigger]\nwindow_ms = 400"), model=False)
    [event] = played.operations
    with database.opened(played.state) as db:
        [waveform] = events.capture(db, event).waveforms
    assert (event.context.window_ms, len(waveform.window), event.assessment.usable) == (400, 10_240, True)


def test_a_bare_ack_leaves_a_failure_to_move_open(play):
    state = "--state-dir", play(Scene(3).open(1, "core_jam").command(2)).state
    first, second = daqmon("ack", *state).stdout.splitlines()
    assert (first.startswith("acknowledged event 1"), second.startswith("left open until `daqmon ack 2`")) == (
        True,
        True,
    )
    assert "acknowledged event 2" in daqmon("ack", 2, *state).stdout
    assert "no open breaker alarm" in daqmon("ack", *state).stdout


@pytest.mark.parametrize(("last", "latched"), [("core_jam", 1), ("normal", 0)])
def test_only_the_last_opening_of_maintenance_latches_when_it_ends(play, last, latched):
    state = "--state-dir", play(Scene(1)).state
    daqmon("maintenance", "start", *state)
    with database.opened(state[1]) as db:  # a fast replay dates its captures a moment back
        db.execute("UPDATE maintenance SET start_s = start_s - 5")
    assert play(Scene(5).command(0.5).shake(3).open(4, last).close(4.5)).keys == []
    assert daqmon("maintenance", "stop", *state).stdout.count("at the end of maintenance") == latched
    assert len(json_lines("status", *state, code=2)[0]["alarms"]) == latched


def test_a_sequence_is_shown_as_one_with_its_times(play):
    played = play(Scene(5).open(1).close(1.35).open(1.35 + CONTACTS_MAKE_S).close(4))
    first, last = (event.public() for event in played.operations)
    assert first["sequence_events"] == last["sequence_events"] == [1, 2, 3]
    assert (first["sequence"], played.uncommanded[-1].public()["sequence"], played.keys) == ("OCO", "C", [])
    assert first["dead_time_ms"] == pytest.approx(350, abs=8)
    assert first["close_open_ms"] == pytest.approx(1e3 * CONTACTS_MAKE_S, abs=8)
    assert "OCO of events 1, 2, 3; dead time" in daqmon("show", 1, "--state-dir", played.state).stdout


def test_idle_time_counts_from_the_last_real_movement(play):
    before = play(Scene(2).open(1)).operations[0]
    *_, still, last = play(Scene(6).spike(0.5, 50).command(1).open(5)).operations
    assert before.idle_s is None
    assert [event.idle_s for event in (still, last)] == pytest.approx([e.time_s - before.time_s for e in (still, last)])


def random_scene(rng):
    """A dozen happenings, and the commands among them that moved nothing."""
    scene, stuck_s, at_s, closed = Scene(36, seed=int(rng.integers(1e6)), relay=rng.random() < 0.3), [], 0.5, True

    def trip(when_s):
        nonlocal closed
        if rng.random() < 0.3:
            stuck_s.append(when_s)
            rng.choice([scene.command, scene.click])(when_s)
        else:
            scene.open(when_s)
            closed = False
            if not scene.relay and rng.random() < 0.3:
                scene.command(when_s + rng.uniform(0.1, 0.25), 0.04)

    for _ in range(12):
        if rng.random() < 0.5:
            scene.spike(at_s + rng.uniform(-0.2, 0.2), rng.choice([-1, 1]) * rng.uniform(3, 300))
        if rng.random() < 0.3:
            scene.neighbour(at_s + rng.uniform(-0.2, 0.1), rng.uniform(0.002, 0.01))
        if closed:
            trip(at_s)
        if not closed and rng.random() < 0.8:
            closing_s = at_s + rng.uniform(0.35, 0.5)
            scene.close(closing_s)
            closed = True
            if rng.random() < 0.5:
                trip(closing_s + CONTACTS_MAKE_S + rng.uniform(0, 0.08))
        at_s += 2.9
    return scene, stuck_s


@pytest.mark.parametrize("seed", range(6))
def test_in_random_sequences_every_stuck_command_is_critical_and_nothing_else_alarms(play, seed):
    scene, stuck_s = random_scene(np.random.default_rng(seed))
    played = play(scene, model=seed % 2 == 0)
    at_s = {event.id: event.context.trigger_sample / 25_600 for event in played.operations + played.uncommanded}
    assert [(alarm.key, alarm.message) for alarm in played.alarms if alarm.key != "no_movement"] == []
    assert [at_s[alarm.event_id] for alarm in played.alarms] == pytest.approx(stuck_s, abs=1e-3)
    assert played.logged("alarm") == []


def test_each_poles_own_fault_is_logged_and_latched(play, tmp_path):
    poles = [Mechanism.healthy(7, pole) for pole in range(3)]
    for label, conditions, count in [("normal", ["normal"] * 3, 12), ("core_jam", ["core_jam"] * 3, 4)]:
        (tmp_path / "dataset" / label).mkdir(parents=True)
        for number in range(count):
            scene = Scene(0.15, poles, seed=[number, count]).shake(0, conditions)
            scene.rows = scene.rows[:-1]
            scene.write(tmp_path / "dataset" / label / f"{number}.wav")
    daqmon("train", tmp_path / "dataset", "--out", tmp_path / "three.json")
    scene = Scene(2, poles).open(1, ["core_jam", "normal", "cracked_frame"])
    played = play(scene, "--model", tmp_path / "three.json", model=False)
    assert sorted(alarm.message.split(":")[0] for alarm in played.alarms) == [
        "known_fault core_jam on 1",
        "new_fault on 3",
    ]
    [entry] = played.logged("operation")
    assert any(line.startswith("also ") for line in entry["evidence"])


def test_manual_operations_before_any_command_teach_nothing_wrong(play):
    scene = Scene(9)
    for at_s in (0.5, 2.5):
        scene.shake(at_s).close(at_s + 1)
    played = play(scene.open(5).close(6).open(7).close(8), model=False)
    assert played.keys == ["uncommanded"] * 2
    assert [event.kind for event in played.uncommanded] == ["vibration"] * 4 + ["closing"] * 2


def test_a_closing_is_not_taken_for_a_failed_trips_late_movement(play):
    assert play(Scene(3).command(1).close(2.2)).answers == ["no_movement"]


def test_a_pole_that_stays_open_while_the_others_close_is_critical(play):
    scene = Scene(3, [Mechanism.healthy(7, pole) for pole in range(3)]).open(1)
    for row in (0, 2):
        scene.add(row, 2, CLOSER.vibration(scene.rng))
    [alarm] = play(scene, model=False).alarms
    assert (alarm.key, "no_movement on 2" in alarm.message) == ("no_movement", True)


def test_an_opening_that_could_not_be_judged_hides_no_fault_at_the_end_of_maintenance(play):
    state = "--state-dir", play(Scene(1)).state
    daqmon("maintenance", "start", *state)
    with database.opened(state[1]) as db:
        db.execute("UPDATE maintenance SET start_s = start_s - 5")
    assert play(Scene(3).open(1, "core_jam").open(2.95)).answers[1] == "unassessed"
    assert "alarm for event 1" in daqmon("maintenance", "stop", *state).stdout
