"""What a command caused, and which alarm that raises. Every scene is synthetic."""

import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.generators import hydraulic
from daqmon.archive import database, events
from tests.support.processes import daqmon, json_lines
from tests.support.scene import CLOSER, COMMAND_V, CONTACTS_MAKE_S, THREE_POLES, Played, Scene
from tests.support.signals import BREAKER

pytestmark = pytest.mark.usefixtures("_shared_models")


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


def test_a_chattering_command_is_logged_and_archived_as_a_breaker_alarm(play):
    scene = Scene(3)
    for at_s in np.arange(1, 1.1, 0.01):
        scene.command(at_s, 0.0005)
    played = play(scene)
    assert played.keys == [line["alarm"] for line in played.logged("alarm")] == ["chattering command"]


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
        (lambda s: s.open(1).shake(3), True),  # the closing between went undetected
        (lambda s: s.open(0.5).close(1.5).shake(3), True),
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
    assert re.search(r"clipped.*level \+\d\d\.\d dB", played.alarms[0].message)


def test_a_neighbour_does_not_stop_an_opening_from_being_judged(play):
    played = play(Scene(3).neighbour(0.94).open(1).neighbour(1.94).open(2, "core_jam"))
    assert [(event.kind, event.assessment.verdict.is_fault) for event in played.operations] == [
        ("opening", False),
        ("opening", True),
    ]
    assert played.answers[0] == "normal"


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


def test_a_model_never_judges_a_shorter_window_than_its_own(play, tmp_path):
    (tmp_path / "set/normal").mkdir(parents=True)
    for number in range(12):
        scene = Scene(0.25, seed=number).shake(0)
        scene.rows = scene.rows[:-1]
        scene.write(tmp_path / f"set/normal/{number}.wav")
    daqmon("train", tmp_path / "set", "--window-ms", 200, "--out", tmp_path / "long.json")
    played = play(Scene(2).open(1), "--model", tmp_path / "long.json", model=False)
    assert (played.operations[0].context.window_ms, played.answers) == (200, ["normal"])
    daqmon("model", "approve", 1, "--by", "the engineer", "--state-dir", played.state)
    played = play(Scene(2, seed=1).open(1), model=False)
    assert (played.answers[-1], played.keys) == ("unassessed", [])
    assert "set trigger.window_ms = 200" in played.logged("alarm")[0]["message"]


def test_a_bare_ack_leaves_a_failure_to_move_open(play):
    state = "--state-dir", play(Scene(3).open(1, "core_jam").command(2)).state
    first, second, *_ = daqmon("ack", *state).stdout.splitlines()
    assert (first.startswith("acknowledged event 1"), second.startswith("left open until `daqmon ack 2`")) == (
        True,
        True,
    )
    assert "acknowledged event 2" in daqmon("ack", 2, *state).stdout
    assert "no open breaker alarm" in daqmon("ack", *state).stdout


def test_a_sequence_is_shown_as_one_with_its_times(play):
    played = play(Scene(5).open(1).close(1.35).open(1.35 + CONTACTS_MAKE_S).close(4))
    first, last = (event.public() for event in played.operations)
    assert first["sequence_events"] == last["sequence_events"] == [1, 2, 3]
    assert (first["sequence"], played.uncommanded[-1].public()["sequence"], played.keys) == ("OCO", "C", [])
    assert first["dead_time_ms"] == pytest.approx(350, abs=8)
    assert first["close_open_ms"] == pytest.approx(1e3 * CONTACTS_MAKE_S, abs=8)
    assert "OCO of events 1, 2, 3; dead time" in daqmon("show", 1, "--state-dir", played.state).stdout


def test_idle_time_counts_from_the_last_real_movement_by_the_recordings_clock(play):
    first, still, last = play(Scene(6).open(0.5).spike(1.2, 50).command(2).open(5)).operations
    assert (first.idle_s, still.idle_s, last.idle_s) == (None, pytest.approx(1.5), pytest.approx(4.5))
    assert play(Scene(2, seed=1).open(1)).operations[-1].idle_s >= 1


@pytest.mark.parametrize("model", [True, False], ids=["model", "no model"])
@pytest.mark.parametrize("impacts", [2, 3])
@pytest.mark.parametrize("closing", [False, True], ids=["manual trip", "unwired closing"])
def test_a_stroke_that_stalls_with_no_command_is_an_alarm(play, closing, impacts, model):
    scene = Scene(4).learn(2)
    played = play(scene.open(2.6).stall(3.4, impacts, CLOSER) if closing else scene.stall(3, impacts), model=model)
    assert played.keys == ["stalled"]


def hydraulic_stroke(scene, at_s, stalls_at_ms=np.inf, **changes):
    """Add a stroke that is mostly the noise of flowing oil, and whose end stop is by far the loudest part."""
    breaker = replace(hydraulic.build(25), **changes)
    vibration_g = hydraulic.operate(breaker, hydraulic.Conditions(), scene.rng)[0]
    stalled_ms = np.maximum(1e3 * hydraulic.TIME_S - stalls_at_ms, 0)
    return scene.add(0, at_s, (vibration_g * np.exp(-stalled_ms / 3))[hydraulic.TIME_S >= 0])


def test_a_hydraulic_drive_that_stalls_before_its_end_stop_is_no_knock(play):
    scene = Scene(6)
    for at_s in (0.5, 1.5, 2.5):
        hydraulic_stroke(scene, at_s).command(at_s, 0.05)
        hydraulic_stroke(scene, at_s + 0.6, valve_opening=0.6)  # a closing is slower
    played = play(hydraulic_stroke(hydraulic_stroke(scene, 4, stalls_at_ms=40), 5), model=False)
    assert [event.kind for event in played.uncommanded] == ["closing"] * 3 + ["vibration", "opening"]
    assert played.keys == ["stalled", "uncommanded"]


@pytest.mark.parametrize(("stretch", "end_stop"), [(1.25, 1), (1.3, 14), (1.85, 2)], ids=["slow", "loud end", "long"])
def test_a_closing_with_the_openings_resonances_is_no_opening_and_has_none_behind_it(play, stretch, end_stop):
    closer = replace(BREAKER.slowed(0, stretch), amplitude_g=BREAKER.amplitude_g * np.c_[[1, 1, 1, 1, 1, end_stop]])
    scene = Scene(4)
    for at_s in (0.5, 1.5, 2.5):
        scene.open(at_s).close(at_s + 0.6, closer)
    played = play(scene, model=False)
    assert ([event.assessment.usable for event in played.uncommanded], played.keys) == ([True] * 3, [])


def test_a_pole_that_stalls_is_not_hidden_by_the_others_crosstalk(play):
    scene = Scene(3, THREE_POLES, crosstalk=0.3).open(0.5).open(1.5).shake(2.5, ["normal", "no_movement", "normal"])
    stalling = replace(THREE_POLES[1], amplitude_g=THREE_POLES[1].amplitude_g * (np.arange(6) < 3)[:, None])
    [alarm] = play(scene.add(1, 2.5, stalling.vibration(scene.rng)).command(2.5), model=False).alarms
    assert "no_movement on 2" in alarm.message


@pytest.mark.parametrize("model", [True, False], ids=["model", "no model"])
def test_a_healthy_close_open_is_quiet_however_its_impacts_fall_among_the_closings(play, model):
    scene = Scene(10).learn(2)
    for number, after_ms in enumerate(range(0, 24, 4)):
        at_s = 2.6 + 1.2 * number
        scene.open(at_s).close(at_s + 0.34).open(at_s + 0.34 + CONTACTS_MAKE_S + after_ms / 1e3).close(at_s + 0.8)
    played = play(scene, model=model)
    assert (sum(event.kind == "close_open" for event in played.operations), played.keys) == (6, [])


@pytest.mark.parametrize(
    ("scene", "keys"),
    [
        (lambda s: s.open(1, "core_jam", severity=2.5).cut(1.1), ["fault"]),
        (lambda s: s.click(1).cut(1.09), ["no_movement"]),
        (lambda s: s.command(1).cut(1.05), ["no_movement"]),
        *((lambda s, ms=ms: s.open(1).cut(1 + ms / 1e3), []) for ms in (5, 25, 60, 120)),
    ],
)
def test_an_opening_that_a_gap_cuts_is_judged_on_what_was_captured(play, scene, keys):
    played = play(scene(Scene(2)))
    assert (played.keys, "gap: the samples stop" in played.operations[0].assessment.details) == (keys, True)


@pytest.mark.parametrize("crosstalk", [0.1, 0.3, 0.5])
def test_a_pole_that_only_picks_up_the_others_has_not_moved(play, crosstalk):
    scene = (
        Scene(2, THREE_POLES, crosstalk=crosstalk).open(0.3).open(0.9).open(1.5, ["normal", "no_movement", "normal"])
    )
    [alarm] = play(scene, model=False).alarms
    assert (alarm.key, "no_movement on 2" in alarm.message) == ("no_movement", True)


def test_a_weak_pole_is_not_taken_for_one_that_stayed_still(play):
    scene = Scene(2, THREE_POLES, crosstalk=0.1).open(0.3).open(0.9)
    scene.open(1.5, ["normal", "weak_spring", "normal"], severity=2)
    assert play(scene, model=False).keys == ["departure"]


def test_a_trip_that_fails_inside_a_held_closing_command_is_an_alarm(play, tmp_path):
    scene = Scene(3).open(0.5).close(1.5).command(1.5 + CONTACTS_MAKE_S)
    scene.add(-1, 1.5, np.full(12_800, -COMMAND_V))
    played = play(scene, *configured(tmp_path, "[trigger]\nclosing_input = 3"))
    assert played.keys == ["hidden trip"]


@pytest.mark.parametrize(("moves", "keys"), [(False, ["no_movement"]), (True, [])])
def test_a_command_that_is_on_as_the_stream_starts_must_be_answered(play, moves, keys):
    played = play(Scene(2).open(0) if moves else Scene(2).command(0, 1))
    assert (played.keys, "already on" in played.operations[0].assessment.details) == (keys, True)


@pytest.mark.parametrize(("held_s", "keys"), [(0.3, ["unconfirmed"]), (0.045, [])])
def test_with_no_history_a_loud_neighbour_is_unconfirmed(play, held_s, keys):
    played = play(Scene(2).neighbour(1, gain=0.2).command(1, held_s), model=False)
    assert played.keys == keys
    assert keys or "unconfirmed" in played.operations[0].assessment.details


def test_with_no_history_a_loud_double_click_under_a_held_command_is_an_alarm(play):
    assert play(Scene(2).click(1, gain=10).click(1.012, gain=10), model=False).keys == ["unconfirmed"]


def test_a_relay_that_holds_every_command_is_one_alarm_and_then_the_usual(play):
    played = play(Scene(5, relay=True).learn(4), model=False)
    assert [(alarm.key, alarm.event_id) for alarm in played.alarms] == [("unconfirmed", 1)]
    assert played.operations[-1].assessment.findings == ()
    # The second was in doubt too, and the first one's label does not speak for it.
    daqmon("label", 1, "healthy", "--state-dir", played.state)
    assert "defective" in daqmon("status", "--state-dir", played.state, code=2).stdout
    daqmon("label", 3, "healthy", "--state-dir", played.state)
    assert "defective" not in daqmon("status", "--state-dir", played.state, code=2).stdout


def test_the_first_operation_has_its_figures_and_a_clipped_one_says_what_to_do(play):
    scene = Scene(3).open(0.5).close(1.2).open(2, gain=12)
    played = play(scene, model=False)
    first, clipped = played.logged("operation")
    peak_g = np.abs(scene.rows[0, :25_600]).max()
    assert first["measures"]["peak_g"] == pytest.approx(peak_g)
    assert len(first["impacts_ms"]) >= 3
    assert all(np.abs(BREAKER.start_ms[1:] - at_ms).min() < 1.5 for at_ms in first["impacts_ms"])
    assert [entry["measures"]["start_ms"] for entry in (first, clipped)] == pytest.approx(
        [BREAKER.start_ms[1]] * 2, abs=1.5
    )
    assert "To stop the clipping" in clipped["advice"]
    assert [event.assessment.reason for event in (played.operations[0], *played.uncommanded)] == [
        "learning 1 of 10"
    ] * 2


def test_each_poles_own_fault_is_logged_and_latched(play, tmp_path):
    for label, conditions, count in [("normal", ["normal"] * 3, 12), ("core_jam", ["core_jam"] * 3, 4)]:
        (tmp_path / "dataset" / label).mkdir(parents=True)
        for number in range(count):
            scene = Scene(0.15, THREE_POLES, seed=[number, count]).shake(0, conditions)
            scene.rows = scene.rows[:-1]
            scene.write(tmp_path / "dataset" / label / f"{number}.wav")
    daqmon("train", tmp_path / "dataset", "--out", tmp_path / "three.json")
    scene = Scene(2, THREE_POLES).open(1, ["core_jam", "normal", "cracked_frame"])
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
    scene = Scene(3, THREE_POLES).open(1)
    for row in (0, 2):
        scene.add(row, 2, CLOSER.vibration(scene.rng))
    [alarm] = play(scene, model=False).alarms
    assert (alarm.key, "no_movement on 2" in alarm.message) == ("no_movement", True)
