"""The outlook and the drift warning, from the archive to what people are shown."""

import time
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
from tests.support.processes import json_lines
from tests.support.signals import made, trained

[SAMPLES] = made("normal", 1)


@pytest.fixture
def book(tmp_path):
    parts, sensors = (trained(), trained()), (Channel(name="A"), Channel(name="B"))
    logbook = Logbook(tmp_path)
    with logbook.daemon:
        logbook.use(
            BreakerModel(sensors=sensors, openings=parts, closings=parts, rest_noise_g=(0.02, 0.02), simulated=False)
        )
        yield logbook


def close(book, shares):
    """One closing a day, with B's delay at each share of its limit. Gives the warnings."""
    raised, limit_ms = [], trained().limits().delay_ms
    for share in shares:
        poles = {
            name: Diagnosis(verdict="normal", measures=Measures(delay_ms=own * limit_ms, duration_ms=0))
            for name, own in {"A": 0, "B": share}.items()
        }
        event = book.add_unjudged(SAMPLES, SAMPLES, command="closing")
        book.judge(event, found=Assessment(verdict="normal", channels=poles))
        with book.writing() as db:
            raised += follow_drift(db, book.model, events.get(db, event.id))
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
