"""Faults that pass between poles, baselines and sisters. Every scene is synthetic."""

import itertools
import re
import shutil
from dataclasses import replace

import pytest

from daqmon.archive import database
from daqmon.files.model_file import model_document, read_model
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.trend import drift
from daqmon_drivers.sim.mechanism import Mechanism
from daqmon_models.measures import DELAY
from tests.support.processes import daqmon, json_lines
from tests.support.scene import Played, Scene

pytestmark = pytest.mark.usefixtures("_short_review", "_shared_fits", "_shared_models")

POLES = [Mechanism.healthy(7, pole) for pole in range(3)]
BY = ("--by", "the engineer")


@pytest.fixture
def seeds():
    return itertools.count()


@pytest.fixture
def play(tmp_path, capfd, seeds):
    def played(*operations, poles=POLES[:1]):
        scene = Scene(0.6 * len(operations) + 0.5, poles, seed=next(seeds))
        for number, conditions in enumerate(operations):
            scene.open(0.3 + 0.6 * number, conditions)
        return Played(scene, tmp_path, capfd).operations[-len(operations) :]

    return played


@pytest.fixture
def state(tmp_path):
    return "--state-dir", tmp_path / "state"


def approved(state, *words):
    review = daqmon(*words, *state).stdout
    daqmon("model", "approve", review.split()[1].rstrip(":"), *BY, *state)
    return review


@pytest.fixture
def commission(play, state, seeds, tmp_path_factory):
    """Play eleven normal openings and approve their model, or copy the state in which an earlier test did."""

    def commissioned(poles=POLES[:1]):
        prepared = tmp_path_factory.getbasetemp() / f"commissioned-{len(poles)}"
        if prepared.exists():
            shutil.copytree(prepared, state[1])
            next(seeds)
        else:
            play(*["normal"] * 11, poles=poles)
            approved(state, "baseline", "build")
            shutil.copytree(state[1], prepared)

    return commissioned


def answers(event):
    return [found.answer for found in event.assessment.channels.values()]


def test_one_jam_on_pole_b_names_one_on_c_and_outlives_a_new_sensor_there(commission, play, state):
    commission(POLES)
    [jam] = play(["normal", "core_jam", "normal"], poles=POLES)
    assert "as core_jam on 2;" in daqmon("label", jam.id, "core_jam", *state).stdout
    approved(state, "retrain")
    later, other = play(["normal", "normal", "core_jam"], ["failed_buffer", "normal", "normal"], poles=POLES)
    assert (answers(later), answers(other)) == (["normal", "normal", "core_jam"], ["new_fault", "normal", "normal"])
    assert other.assessment.resembles is None

    assert "judges the other poles" in daqmon("baseline", "new", "--sensor", 2, "--reason", "new", *state).stdout
    # Another mounting rings differently, but the mechanism keeps its timing.
    remounted = [POLES[0], replace(Mechanism.healthy(7, 5), start_ms=POLES[1].start_ms), POLES[2]]
    *learning, meanwhile = play(*["normal"] * 11, ["core_jam", "normal", "normal"], poles=remounted)
    assert not any(event.assessment.findings for event in learning)
    assert answers(meanwhile) == ["core_jam", "unassessed", "normal"]
    assert "but sensor 2 is learning" in json_lines("status", *state, code=2)[0]["model"]
    assert len({row["id"] for row in json_lines("trend", *state) if row["sensor"] == "1"}) == 15
    for words in (["baseline", "build"], ["retrain"]):
        daqmon("repair", "--note", "cleaned the plungers", *state)
        play("normal", poles=remounted)
        approved(state, *words)
        assert answers(*play(["normal", "core_jam", "normal"], poles=remounted)) == ["normal", "core_jam", "normal"]


def test_a_fault_that_was_only_labelled_outlives_its_baseline_until_it_is_labelled_otherwise(commission, play, state):
    commission()
    [jam] = play("core_jam")
    daqmon("label", jam.id, "core_jam", *state)
    daqmon("repair", "--note", "overhaul", *state)
    daqmon("baseline", "new", "--reason", "overhaul", *state)
    play(*["normal"] * 11, poles=POLES[1:2])
    assert "inherited: core_jam" in approved(state, "baseline", "build")
    [again] = play("core_jam", poles=POLES[1:2])
    assert f"like event {jam.id} on bench" in again.assessment.details
    daqmon("label", jam.id, "sensor_problem", *state)
    assert "inherited" not in approved(state, "retrain")


def test_a_sisters_faults_stay_through_retraining_and_a_simulated_one_is_refused(play, state, tmp_path, model_file):
    play(*["normal"] * 11, poles=POLES[2:])
    approved(state, "baseline", "build")
    assert "inherited: core_jam, loose_base" in approved(state, "retrain", "--sister", model_file)
    assert "inherited: core_jam, loose_base" in approved(state, "retrain")
    assert play("loose_base", poles=POLES[2:])[0].assessment.fault == "loose_base"
    assert "slip for 'loose_base'" in daqmon("label", 1, "lose_base", *state, code=1).stderr

    simulated = replace(read_model(model_file), simulated=True)
    (tmp_path / "bench.json").write_text(model_document(simulated))
    assert "never enter a field model" in daqmon("retrain", "--sister", tmp_path / "bench.json", *state, code=1).stderr


def test_a_build_that_is_given_no_configuration_takes_the_daemons_settings(state, tmp_path, capfd):
    (tmp_path / "daqmon.toml").write_text('[model]\nmethod = "vmd-mlc"')
    scene = Scene(7)
    for number in range(11):
        scene.open(0.3 + 0.6 * number)
    Played(scene, tmp_path, capfd, "--config", tmp_path / "daqmon.toml")
    assert "vmd-mlc from" in daqmon("baseline", "build", *state).stdout


def test_a_new_sensor_on_a_jammed_breaker_does_not_make_the_jam_normal(commission, play, state):
    commission()
    [jam] = play("core_jam")
    daqmon("label", jam.id, "core_jam", *state)
    approved(state, "retrain")
    daqmon("repair", "--note", "cleaned the plunger", *state)
    daqmon("baseline", "new", "--sensor", 1, "--reason", "new sensor", *state)
    # Another mounting rings differently, and the jam is back.
    remounted = [replace(POLES[0], frequency_hz=POLES[1].frequency_hz).louder(-4).slowed(7)]
    learning = play(*["normal"] * 10, poles=remounted)
    assert all("unlike the baseline before: starts" in event.assessment.details for event in learning)
    review = daqmon("baseline", "build", *state).stdout
    assert re.search(r"the timing has changed; start \+[67]\.\d ms; .*the difference is like core_jam", review)
    refusal = daqmon("model", "approve", 3, *BY, *state, code=1).stderr
    assert "--accept-change" in refusal
    assert "the breaker is defective" in refusal
    daqmon("model", "approve", 3, *BY, "--accept-change", *state)
    assert "accepted that its timing differs" in daqmon("audit", *state).stdout


def test_a_new_sensor_on_a_healthy_breaker_needs_no_acceptance(commission, play, state):
    commission()
    daqmon("baseline", "new", "--reason", "new sensor", *state)
    remounted = [replace(POLES[0], frequency_hz=POLES[1].frequency_hz).louder(-4)]
    assert not any(event.assessment.findings for event in play(*["normal"] * 10, poles=remounted))
    assert "the timing is unchanged" in approved(state, "baseline", "build")


def grades(state):
    return [pole["condition"] for pole in json_lines("status", *state, code=2)[0]["poles"]]


@pytest.mark.parametrize("position", [0, 3], ids=["first", "later"])
def test_a_departure_makes_only_its_own_pole_defective(play, state, position):
    operations = ["normal"] * 3
    operations.insert(position, ["normal", "core_jam", "normal"])
    play(*operations, poles=POLES)
    assert grades(state) == ["unknown", "defective", "unknown"]


def test_a_learning_poles_jam_counts_though_another_pole_is_faulty_too(commission, play, state):
    commission(POLES)
    daqmon("baseline", "new", "--sensor", 2, "--reason", "new sensor", *state)
    [jam] = play(["core_jam", "core_jam", "normal"], poles=POLES)
    assert grades(state) == ["defective", "defective", "good"]
    reason = json_lines("status", *state, code=2)[0]["condition_reason"]
    assert re.fullmatch(r"pole 1: .*new_fault.* \(also defective: pole 2\)", reason)
    assert "as core_jam on 1, 2;" in daqmon("label", jam.id, "core_jam", *state).stdout
    daqmon("repair", "--sensor", 1, "--note", "cleaned the plunger", *state)
    assert grades(state) == ["watch", "defective", "good"]


def test_an_overhaul_takes_one_repair_and_one_approval_and_raises_no_alarm(play, state):
    play(*["normal"] * 6)
    approved(state, "baseline", "build")
    daqmon("repair", "--note", "overhauled", *state)
    daqmon("baseline", "new", "--reason", "overhaul", *state)
    adjusted = [POLES[0].slowed(6)]
    assert not any(event.assessment.findings for event in play(*["normal"] * 6, poles=adjusted))
    daqmon("baseline", "build", *state)
    daqmon("model", "approve", 2, *BY, "--accept-change", *state)
    play("normal", poles=adjusted)
    assert grades(state) == ["good"]


def test_the_drift_after_a_new_baseline_omits_what_was_timed_against_the_old_one(commission, play, state, tmp_path):
    commission()
    daqmon("baseline", "new", "--reason", "overhaul", *state)
    adjusted = [POLES[0].slowed(6)]
    play(*["normal"] * 10, poles=adjusted)
    daqmon("baseline", "build", *state)
    daqmon("model", "approve", 2, *BY, "--accept-change", *state)
    play("normal", "normal", poles=adjusted)
    assert drift(ArchiveReader(tmp_path / "state"))[DELAY] == {"1": pytest.approx(0, abs=1)}


def test_the_review_suggests_the_approval_that_a_defective_breaker_needs(commission, play, state):
    commission()
    play("core_jam")
    daqmon("baseline", "new", "--reason", "new sensor", *state)
    play(*["normal"] * 10)
    review = daqmon("baseline", "build", *state).stdout
    assert "since the breaker is defective" in review
    assert "approve 2 --by NAME --accept-change" in review


def test_one_stuck_first_trip_does_not_let_a_later_jam_become_the_usual(play, state):
    play(["core_jam", "normal", "normal"], "normal", "normal", poles=POLES)
    jams = play(*[["normal", "core_jam", "normal"]] * 5, poles=POLES)
    assert all("on 2 starts 1" in event.assessment.details for event in jams)
    assert "as core_jam on 1;" in daqmon("label", 1, "core_jam", *state).stdout


def test_a_learning_poles_jam_counts_though_another_pole_does_not_move(play, state):
    play(*["normal"] * 3, ["no_movement", "core_jam", "normal"], poles=POLES)
    assert grades(state) == ["defective", "defective", "unknown"]


def test_jams_that_the_baseline_before_shows_do_not_become_the_usual(commission, play, state):
    commission()
    daqmon("baseline", "new", "--reason", "new sensor", *state)
    played = play("core_jam", "core_jam", "normal", "normal")
    assert [bool(event.assessment.findings) for event in played] == [True, True, False, False]


def test_a_departure_in_maintenance_is_a_defect_in_hindsight_until_it_is_labelled_a_test(play, state, tmp_path):
    play()
    daqmon("maintenance", "start", *state)
    with database.opened(tmp_path / "state") as db, database.transaction(db):
        db.execute("UPDATE maintenance SET start_s = start_s - 60")  # a fast replay's events are dated a little early
    play("normal", "core_jam", "normal", "normal")
    daqmon("maintenance", "stop", *state)
    play("normal")
    assert grades(state) == ["defective"]
    daqmon("label", 2, "test", *state)
    assert grades(state) == ["unknown"]
