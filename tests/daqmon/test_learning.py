"""The daemon's grades and what it learns in service, against the class and against `recompute`. All is synthetic."""

from dataclasses import replace
from datetime import UTC, datetime
from unittest import mock

import numpy as np
import pytest

from daqmon.archive import database, events
from daqmon.commissioning.stored_models import load_model
from daqmon.condition.learning import monitors_before
from daqmon.condition.record import breaker_condition
from daqmon.domain.capture import Kind
from daqmon.files.model_file import model_document, read_model
from daqmon.monitor.acquisition import Stream
from daqmon_models import BreakerClassifier, BreakerMonitor
from daqmon_models.sensor_model import SensorModel
from tests.support.processes import daqmon, json_lines
from tests.support.scene import CUT_AFTER_S, Played, Scene
from tests.support.signals import BREAKER

pytestmark = pytest.mark.usefixtures("_short_review", "_shared_fits", "_shared_models")

FIRST_S, GAP_S = datetime(2030, 4, 1, tzinfo=UTC).timestamp(), 14 * 86_400


@pytest.fixture
def serve(tmp_path, capfd, model_file):
    """Run the daemon on some openings, each so many ms late. They come every two weeks, through the seasons."""
    served = []

    def run(delays_ms, *options):
        numbers = range(len(served), len(served) + len(delays_ms))
        scene = Scene(0.6 * len(numbers) + 0.3, seed=numbers[0])
        for at, (number, delay_ms) in enumerate(zip(numbers, delays_ms, strict=True)):
            today = BREAKER.in_weather(-0.6 * np.sin(2 * np.pi * number / 26)).slowed(delay_ms)
            scene.add(0, 0.3 + 0.6 * at, today.vibration(scene.rng)).command(0.3 + 0.6 * at, CUT_AFTER_S)
        served.extend(numbers)
        with mock.patch.object(Stream, "_capture_time_s", side_effect=[FIRST_S + GAP_S * n for n in numbers]):
            return Played(scene, tmp_path, capfd, "--model", model_file, *options)

    return run


def test_a_life_has_the_same_grades_in_the_daemon_across_restarts_as_in_the_class(serve, tmp_path, model_file):
    state, monitor, grades = ("--state-dir", tmp_path / "state"), BreakerMonitor(BreakerClassifier.load(model_file)), []
    runs = [[0] * 14, [0, 3.4], [0] * 12, [1.3] * 8, [2.8] * 4, "repair", [0] * 4, [5], "label", [0, 0]]
    for run in runs:
        if run == "repair":
            daqmon("repair", "--note", "cleaned the plunger", *state)
            monitor.repair()
            continue
        if run == "label":
            assert "not learned" not in daqmon("label", len(grades), "healthy", *state).stdout
            assert monitor.label_healthy() is None
            continue
        played = serve(run)
        with database.opened(played.state) as db:
            for event in played.operations[len(grades) :]:
                samples_g, time = (
                    events.capture(db, event).waveforms[0].window,
                    datetime.fromtimestamp(event.time_s, UTC),
                )
                found = monitor.observe(samples_g, time=time, conditions=event.context.conditions)
                assert (found.verdict, found.grade) == (event.assessment.verdict, event.assessment.grade), event.id
                grades.append(monitor.grade)
            assert breaker_condition(db).grade == monitor.grade
    assert [grades[number - 1] for number in (14, 16, 28, 36, 40, 44, 45, 47)] == [
        *("good", "watch", "good", "watch", "defective", "good", "defective", "good")
    ]
    assert list(dict.fromkeys(played.keys)) == ["marginal", "trend", "fault"]
    assert played.keys.count("trend") == 1

    again = daqmon("recompute", *range(47, 0, -3), *state).stdout
    assert all(played.operations[number - 1].assessment.summary in again for number in range(47, 0, -3))
    [learned] = json_lines("status", *state, code=2)[0]["learned"]
    assert learned["operations"] == monitor.experience().operations > 20
    assert (
        f"learned from {learned['operations']} operations in {learned['months']} of"
        in daqmon("status", *state, code=2).stdout
    )
    daqmon("model", "save", 1, "--out", tmp_path / "cb1.json", *state)
    assert (
        BreakerMonitor(BreakerClassifier.load(tmp_path / "cb1.json")).experience().operations == learned["operations"]
    )


def test_learning_can_be_turned_off_and_a_label_then_says_so(serve, tmp_path):
    (tmp_path / "off.toml").write_text("[model]\nlearn_in_service = false\n")
    played = serve([0] * 6 + [5.3, 12], "--config", tmp_path / "off.toml")
    state = "--state-dir", played.state
    assert json_lines("status", *state, code=2)[0]["learned"][0]["operations"] == 0
    assert "learning in service is off" in daqmon("status", *state, code=2).stdout
    assert "learning in service is off" in daqmon("label", 7, "healthy", *state).stdout
    assert "begin a new baseline" in daqmon("label", 8, "healthy", *state).stdout


def test_the_daemon_measures_each_operation_once_even_after_a_fault(serve):
    with mock.patch.object(SensorModel, "compare", autospec=True, side_effect=SensorModel.compare) as measure:
        played = serve([0] * 5 + [12, 0])
    assert (played.keys, measure.call_count) == (["fault"], 7)

    # The page may ask for two events at once.
    with database.opened(played.state) as db:
        model = load_model(db, 1)
        later, earlier = (monitors_before(db, played.operations[index], model, {}) for index in (5, 1))
    assert [one.of(0, Kind.OPENING).experience().operations for one in (later, earlier)] == [2, 0]


def test_nothing_is_learned_after_a_failure_to_move(serve, tmp_path, capfd, model_file):
    Played(Scene(1.0).click(0.3), tmp_path, capfd, "--model", model_file)
    played = serve([0] * 5)
    assert played.keys == ["no_movement"]
    assert json_lines("status", "--state-dir", played.state, code=2)[0]["learned"][0]["operations"] == 0


def test_a_trip_with_no_command_is_not_learned_and_its_label_says_so(tmp_path, capfd, model_file):
    scene = Scene(3.0).open(0.3).close(1.0)
    scene.add(0, 2.0, BREAKER.slowed(0, 1.25).vibration(scene.rng))
    played = Played(scene, tmp_path, capfd, "--model", model_file)
    said = daqmon("label", 3, "healthy", "--state-dir", played.state).stdout
    assert "not a plain operation" in said


def test_what_simulated_operations_taught_is_saved_as_simulated(tmp_path, model_file):
    state, field_model = ("--state-dir", tmp_path / "state"), tmp_path / "field.json"
    field_model.write_text(model_document(replace(read_model(model_file), simulated=False)), encoding="utf-8")
    config = tmp_path / "simulated.toml"
    config.write_text("simulator = {seed = 7, interval_s = 0.5, step = [{count = 5}]}\n")
    daqmon("run", "--simulate", "--fast", "--operations", 5, "--config", config, "--model", field_model, *state)
    daqmon("model", "save", 1, "--out", tmp_path / "cb1.json", *state)
    assert read_model(tmp_path / "cb1.json").simulated


def test_a_sister_with_no_experience_takes_nothing_from_an_earlier_one(serve, tmp_path, model_file):
    state = "--state-dir", serve([0] * 6).state
    daqmon("model", "save", 1, "--out", tmp_path / "cb1.json", *state)
    daqmon("baseline", "build", *state)
    daqmon("model", "approve", 2, "--by", "engineer", *state)
    for version, sister in ((3, tmp_path / "cb1.json"), (4, model_file)):
        daqmon("retrain", "--sister", sister, *state)
        daqmon("model", "approve", version, "--by", "engineer", *state)
        with database.opened(tmp_path / "state") as db:
            assert len(load_model(db, version).part(0).reference.borrowed) == 3
