"""The outlook and the drift warning, from the archive to what people are shown."""

import time
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from daqmon.archive import events
from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.channel import Channel
from daqmon.workflows.trend import follow_drift, nearest_limit_s
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import Measures
from tests.support.logbook import DAY_S, Logbook
from tests.support.processes import daqmon, json_lines
from tests.support.scene import THREE_POLES, Played, Scene
from tests.support.signals import BREAKER, made, trained

[SAMPLES] = made("normal", 1)


@pytest.fixture
def book(tmp_path):
    parts, sensors = (trained().model_,) * 2, (Channel(name="A"), Channel(name="B"))
    logbook = Logbook(tmp_path)
    with logbook.daemon:
        logbook.use(
            BreakerModel(sensors=sensors, openings=parts, closings=parts, rest_noise_g=(0.02, 0.02), simulated=False)
        )
        yield logbook


def close(book, shares, duration_ms=0):
    """One closing a day, with B's delay at each share of its limit. Gives the warnings."""
    raised, limit_ms = [], trained().limits().delay_ms
    for share in shares:
        poles = {
            name: Diagnosis(verdict="normal", measures=Measures(delay_ms=own * limit_ms, duration_ms=duration_ms))
            for name, own in {"A": 0, "B": share}.items()
        }
        event = book.add_unjudged(SAMPLES, SAMPLES, command="closing")
        book.judge(event, found=Assessment(verdict="normal", channels=poles))
        with book.writing() as db:
            raised += follow_drift(db, book.model, events.get(db, event.id), {})
    return raised


def grades(book):
    return [pole.grade for pole in book.daemon.source.health().condition.poles]


def test_wear_is_named_dated_and_watched_until_it_is_repaired(book):
    [warning] = close(book, np.arange(31) / 40)
    assert "delay has drifted" in warning.message
    assert "in the closings of pole B" in warning.message
    lines = book.daqmon("trend", "--outlook").stdout.splitlines()
    assert lines[1] == "too few operations for a trend in the openings of pole A: 0 operations of 6"
    assert lines[3] == "no trend in the closings of pole A, over 31 operations"
    assert lines[4].startswith("warning: delay has drifted")
    outlook = json_lines("trend", "--outlook", "--state-dir", book.state)[-2]
    first, last = outlook["operations_left"]
    assert first <= 10 <= last
    days = [(datetime.fromisoformat(f"{day}T12:00Z").timestamp() - time.time()) / DAY_S for day in outlook["dates"]]
    assert days == pytest.approx([first, last], abs=1.1)
    assert first <= (nearest_limit_s(book.daemon.source) - time.time()) / DAY_S <= last

    book.daqmon("ack")
    assert close(book, [0.78]) == []
    assert grades(book) == ["unknown", "watch"]
    book.daqmon("repair", "--sensor", "B", "--note", "cleaned the latch")
    assert "no normal closing since" in book.daqmon("status", code=1).stdout
    assert close(book, [0] * 6) == []
    assert "watch" not in grades(book)
    assert nearest_limit_s(book.daemon.source) is None


def test_a_drift_ends_when_it_goes_back_and_is_warned_of_when_it_returns(book):
    rise = np.arange(16) / 20
    assert len(close(book, [*rise, *rise[::-1], *[0] * 5])) == 1
    assert "watch" not in grades(book)
    assert len(close(book, rise)) == 1


def test_a_drift_that_stays_where_it_is_gets_one_warning_whatever_the_signs_of_weather(book):
    assert len(close(book, np.arange(21) / 40)) == 1
    assert close(book, [0.5] * 20, duration_ms=trained().limits().duration_ms / 8) == []
    assert grades(book) == ["unknown", "watch"]


def test_a_new_baseline_ends_neither_the_trend_nor_the_watch(book):
    close(book, np.arange(31) / 40)
    book.new_baseline("new sensor")
    assert "warning: delay has drifted" in book.daqmon("trend").stdout
    book.use(book.model)
    close(book, np.arange(3) / 40)
    assert grades(book)[1] == "watch"
    assert "baseline 2 begins" in book.daqmon("trend").stdout
    outlook = json_lines("trend", "--outlook", "--state-dir", book.state)[-2]
    assert (outlook["operations"], outlook["rate"] / outlook["limit"]) == (34, pytest.approx(1 / 40, rel=0.3))


@pytest.mark.parametrize("replaced_after", [4, 22], ids=["before the warning", "after it"])
def test_wear_is_warned_of_once_though_a_replaced_sensor_is_still_learning(tmp_path, capfd, model_file, replaced_after):
    def wear(numbers, pole, *options):
        scene = Scene(0.6 * len(numbers) + 0.3, [pole], seed=numbers[0])
        for at, number in enumerate(numbers):
            scene.open(0.3 + 0.6 * at, "core_jam", severity=number / 180)
        return Played(scene, tmp_path, capfd, *options)

    state = "--state-dir", tmp_path / "state"
    before = wear(range(replaced_after), BREAKER, "--model", model_file)
    daqmon("model", "approve", 1, "--by", "the engineer", *state)
    daqmon("baseline", "new", "--reason", "new sensor", *state)
    after = wear(range(replaced_after, 25), replace(BREAKER, frequency_hz=THREE_POLES[1].frequency_hz).louder(-4))
    assert (before.keys, after.keys) == (["trend"] * (replaced_after > 4), ["trend"])
    last = after.operations[-1].assessment
    assert (last.verdict, last.measures.distance, last.measures.level_db) == ("unassessed", None, None)
    assert last.measures.delay_ms == pytest.approx(12 * 24 / 180, abs=0.7)
    assert json_lines("trend", "--outlook", *state)[0]["operations"] == 25
