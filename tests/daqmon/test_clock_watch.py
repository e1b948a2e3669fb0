"""Blind time and the exercise alarm on a host whose clock is wrong when it boots."""

import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from daqmon.archive import alarms, blind_intervals, facts
from daqmon.archive.blind_intervals import DOWN, FIRST_START
from daqmon.monitor import host_watch
from daqmon.monitor.write_queue import WriteQueue
from daqmon.status.health import exercise_warning

HOUR_S, DAY_S = 3_600, 86_400
TODAY_S, IN_1970_S, IN_2099_S = 1_800_000_000, 30, 4_070_908_800
ARMING_S = 10
WRONG_CLOCKS = {"1970": IN_1970_S, "2099": IN_2099_S, "as at the power cut": TODAY_S + 10 * DAY_S + 60}


class Host:
    """A host with a true time and a clock, which stores what the daemon would."""

    def __init__(self, writes):
        self.true_s, self.error_s, self.writes = TODAY_S, 0, writes
        self.write(blind_intervals.begin, DOWN, FIRST_START, TODAY_S)

    def clock_s(self):
        return self.true_s + self.error_s

    def write(self, function, *arguments):
        return self.writes.attempt(lambda db: function(db, *arguments))

    def start(self, clock_s=None):
        self.error_s = 0 if clock_s is None else clock_s - self.true_s
        self.watch = host_watch.ClockWatch(self.writes, Mock(spec=["warning"]))
        self.watch.start()
        self.run(ARMING_S)
        self.write(blind_intervals.end, DOWN, self.clock_s())

    def run(self, seconds):
        self.true_s += seconds
        assert self.watch.check() == 0
        if alarm := self.write(exercise_warning, 365, self.clock_s()):
            self.write(alarms.add, alarm)

    def stop_for(self, seconds):
        self.write(blind_intervals.begin, DOWN, "the daemon was stopped", self.clock_s())
        self.true_s += seconds

    def set_clock(self, clock_s=None):
        self.error_s = 0 if clock_s is None else clock_s - self.true_s
        assert self.watch.check() != 0

    def blind_s(self):
        return blind_intervals.total_s(self.write(blind_intervals.between, 0, self.true_s), 0, self.true_s)

    def is_due_for_exercise(self):
        return bool(self.write(alarms.open_counts)["exercise"])


@pytest.fixture
def new_host(tmp_path, monkeypatch):
    with closing(WriteQueue(tmp_path)) as writes:
        writes.read(lambda db: db.execute("PRAGMA synchronous = OFF"))
        host = Host(writes)
        monkeypatch.setattr(time, "time", host.clock_s)
        monkeypatch.setattr(host_watch, "uptime_s", lambda: host.true_s)
        yield host
        assert writes.trouble is None


@pytest.fixture
def host(new_host):
    """A host that ran for ten days, and has been off for two."""
    new_host.start()
    new_host.run(10 * DAY_S)
    new_host.stop_for(2 * DAY_S)
    return new_host


@pytest.mark.parametrize("boots_at_s", WRONG_CLOCKS.values(), ids=WRONG_CLOCKS)
def test_a_step_puts_each_blind_interval_and_the_last_movement_where_they_were(host, boots_at_s):
    host.start(boots_at_s)
    armed_s = host.true_s
    host.run(HOUR_S)
    host.write(blind_intervals.add, "hang", "hang", host.clock_s() - 60, host.clock_s())
    host.write(facts.put, facts.LAST_MOVED_S, host.clock_s())
    host.run(HOUR_S)
    host.set_clock()
    _, outage, hang = host.write(blind_intervals.between, 0, float("inf"))
    assert (outage.start_s, outage.end_s) == (armed_s - 2 * DAY_S - ARMING_S, armed_s)
    assert (hang.start_s, hang.end_s) == (armed_s + HOUR_S - 60, armed_s + HOUR_S)
    assert host.write(facts.get, facts.LAST_MOVED_S) == armed_s + HOUR_S


@pytest.mark.parametrize("boots_at_s", WRONG_CLOCKS.values(), ids=WRONG_CLOCKS)
@pytest.mark.parametrize("then", ["step", "restart, step", "boot wrong again, step", "boot right"])
def test_blind_time_and_exercise_come_right_however_the_clock_does(host, boots_at_s, then):
    host.start(boots_at_s)
    host.run(HOUR_S)
    blind_s = 2 * DAY_S + 2 * ARMING_S
    if then != "step":
        host.stop_for(600)
        host.start({"restart, step": host.clock_s(), "boot wrong again, step": boots_at_s, "boot right": None}[then])
        blind_s += 600 + ARMING_S
    if then != "boot right":
        host.set_clock()
    host.run(352 * DAY_S)
    assert host.blind_s() == blind_s
    assert not host.is_due_for_exercise()
    host.run(DAY_S)
    assert host.is_due_for_exercise()


@pytest.mark.parametrize("boots_at_s", [IN_1970_S, IN_2099_S])
def test_monitoring_that_began_by_a_wrong_clock_is_dated_by_the_right_one(new_host, boots_at_s):
    new_host.write(blind_intervals.set_times, 1, boots_at_s, None)
    new_host.start(boots_at_s)
    new_host.run(HOUR_S)
    new_host.set_clock()
    assert new_host.write(blind_intervals.first_start_s) == TODAY_S
    assert new_host.blind_s() == ARMING_S


@pytest.mark.parametrize("wrong_s", [IN_1970_S, IN_2099_S])
def test_a_wrong_step_and_its_reverse_change_nothing(host, wrong_s):
    host.write(facts.put, facts.LAST_MOVED_S, TODAY_S + DAY_S)
    host.start()
    host.run(HOUR_S)
    before = host.write(blind_intervals.from_id, 1)
    host.set_clock(wrong_s)
    host.run(HOUR_S)
    host.set_clock()
    assert host.write(blind_intervals.from_id, 1) == before
    assert host.write(facts.get, facts.LAST_MOVED_S) == TODAY_S + DAY_S


def test_a_time_from_just_after_the_step_is_not_moved_again(host):
    host.start(IN_1970_S)
    host.run(HOUR_S)
    host.write(blind_intervals.add, "gap", "gap", host.clock_s() - 1, host.true_s + 0.25)
    host.true_s += 0.5
    host.set_clock()
    assert host.blind_s() == 2 * DAY_S + 2 * ARMING_S + 1.25
