"""The outlook and the drift warning, from the archive to what people are shown."""

import time
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Channel
from daqmon.status.trend import nearest_limit_s
from daqmon_models.diagnosis import Diagnosis
from daqmon_models.measures import Measures
from tests.support.logbook import DAY_S, Logbook
from tests.support.processes import daqmon, json_lines
from tests.support.scene import THREE_POLES, Played, Scene
from tests.support.signals import BREAKER, made, trained

pytestmark = pytest.mark.usefixtures("_shared_models")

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


def close(book, shares, names="AB"):
    """One closing a day, with the second pole's delay at each share of its limit. Half is a lasting change."""
    limit_ms = trained().limits().delay_ms
    for share in shares:
        poles = {
            name: Diagnosis(
                verdict="normal",
                measures=Measures(delay_ms=own * limit_ms, duration_ms=0),
                grade="watch" if own >= 0.5 else "good",
            )
            for name, own in zip(names, (0, share), strict=True)
        }
        event = book.add_unjudged(SAMPLES, SAMPLES, command="closing", names=names)
        book.judge(event, found=Assessment(verdict="normal", channels=poles))


def test_wear_is_named_and_dated_until_it_is_repaired(book):
    close(book, np.arange(31) / 40)
    lines = book.daqmon("trend", "--outlook").stdout.splitlines()
    assert lines[1] == "too few operations for a trend in the openings of pole A: 0 operations of 6"
    assert lines[3] == "no trend in the closings of pole A, over 31 operations"
    assert lines[4].startswith("warning: delay has drifted")
    assert "in the closings of pole B" in lines[4]
    outlook = json_lines("trend", "--outlook", "--state-dir", book.state)[-2]
    first, last = outlook["operations_left"]
    assert first <= 10 <= last
    days = [(datetime.fromisoformat(f"{day}T12:00Z").timestamp() - time.time()) / DAY_S for day in outlook["dates"]]
    assert days == pytest.approx([first, last], abs=1.1)
    assert first <= (nearest_limit_s(book.daemon.source) - time.time()) / DAY_S <= last

    book.daqmon("repair", "--sensor", "B", "--note", "cleaned the latch")
    close(book, [0] * 6)
    assert nearest_limit_s(book.daemon.source) is None
    book.daqmon("report", "--out", book.state / "report.html")
    shown = [
        book.daqmon("status", code=1).stdout,
        book.daqmon("trend").stdout,
        (book.state / "report.html").read_text(),
    ]
    assert not any("reaches it" in text for text in shown)


def test_the_trend_runs_on_through_a_new_baseline(book):
    close(book, np.arange(31) / 40)
    book.new_baseline("new sensor")
    assert "warning: delay has drifted" in book.daqmon("trend").stdout
    book.use(book.model)
    close(book, np.arange(3) / 40)
    assert "baseline 2 begins" in book.daqmon("trend").stdout
    outlook = json_lines("trend", "--outlook", "--state-dir", book.state)[-2]
    assert (outlook["operations"], outlook["rate"] / outlook["limit"]) == (34, pytest.approx(1 / 40, rel=0.3))


@pytest.mark.parametrize(
    ("names", "counts"),
    [("XY", {"X": 10, "Y": 10}), ("BA", {"B": 3, "A": 3}), ("BC", {"B": 3, "C": 3})],
    ids=["renamed", "reordered", "moved up"],
)
def test_a_trend_never_takes_in_another_poles_operations(book, names, counts):
    close(book, [0] * 7)
    close(book, [0] * 3, names)
    outlooks = json_lines("trend", "--outlook", "--state-dir", book.state)
    assert {one["sensor"]: one["operations"] for one in outlooks if one["kind"] == "closing"} == counts


@pytest.mark.parametrize("replaced_after", [4, 26], ids=["before the warning", "after it"])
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
    after = wear(range(replaced_after, 29), replace(BREAKER, frequency_hz=THREE_POLES[1].frequency_hz).louder(-4))
    assert (before.keys, after.keys) == (["trend"] * (replaced_after > 4), ["trend"])
    last = after.operations[-1].assessment
    assert (last.verdict, last.measures.distance, last.measures.level_db) == ("unassessed", None, None)
    assert last.measures.delay_ms == pytest.approx(12 * 28 / 180, abs=0.7)
    assert json_lines("trend", "--outlook", *state)[0]["operations"] == 29
