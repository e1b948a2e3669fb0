"""Watch the host: its disk, the reader of the log, and steps of its clock.

A clock goes wrong while the host is off, so the error lies in a downtime: its start is right, and its end and every
later time are wrong by one amount. Events and alarms keep the times that the log and other systems were given.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from daqmon.archive import alarms, blind_intervals, facts
from daqmon.archive.blind_intervals import DOWN, FIRST_START, Interval
from daqmon.archive.database import Db
from daqmon.archive.model_versions import DAEMON_AUTHOR
from daqmon.base.system import uptime_s
from daqmon.domain.alarm import EXERCISE
from daqmon.monitor.log import Log
from daqmon.monitor.messages import DEVICE, AlarmChange
from daqmon.monitor.write_queue import WriteQueue

_LEAST_STEP_S = 2.0
_SETTLING_S = 5.0  # an operation can be captured this long before the daemon is armed
_DOWNTIME_KEYS = (DOWN, DEVICE)  # the intervals that stay open while the daemon is down


class ClockWatch:
    """Logs each step of the clock, and moves the times that were stored by the wrong one."""

    def __init__(self, writes: WriteQueue, log: Log) -> None:
        self._writes, self._log = writes, log
        self._checked_s, self._checked_uptime_s = time.time(), uptime_s()
        self._downtime_id: int | None = None  # of the blind interval in which this run began

    def start(self) -> None:
        """Correct earlier runs by the present clock. Call it once this run's downtime has been recorded."""
        now_s = time.time()

        def write(db: Db) -> None:
            for interval in blind_intervals.with_keys(db, _DOWNTIME_KEYS):
                if interval.end_s is None:
                    self._downtime_id = interval.id
            self._correct_earlier_runs(db, now_s)

        self._writes.submit(write)

    def check(self) -> float:
        """Return the step since the last check, or 0. Call it when no message with an older time is waiting."""
        now_s, now_uptime_s = time.time(), uptime_s()
        elapsed_s = now_uptime_s - self._checked_uptime_s
        step_s = now_s - self._checked_s - elapsed_s
        self._checked_s, self._checked_uptime_s = now_s, now_uptime_s
        if abs(step_s) <= _LEAST_STEP_S:
            return 0.0

        def corrected(time_s: float) -> float:
            is_after_step = now_s - elapsed_s <= time_s <= now_s
            return time_s if is_after_step else time_s + step_s

        def write(db: Db) -> None:
            if this_run := blind_intervals.from_id(db, self._downtime_id):
                _move(db, this_run, corrected, now_s - step_s)
                self._correct_earlier_runs(db, now_s)

        self._writes.submit(write)
        self._log.warning("clock stepped", by_s=round(step_s))
        return step_s

    def _correct_earlier_runs(self, db: Db, now_s: float) -> None:
        """Move earlier runs by the least that puts them in order, and before this one.

        How the blind time was shared between their downtimes cannot be known, but its total is then right.
        """
        for downtime in blind_intervals.with_keys(db, _DOWNTIME_KEYS):
            if self._downtime_id is not None and downtime.id < self._downtime_id and _is_impossible(downtime, now_s):
                _correct_runs_between(db, downtime.id, self._downtime_id, now_s)


def _is_impossible(downtime: Interval, now_s: float) -> bool:
    """Whether a downtime that is over ends before it begins, or began in the past and ends in the future."""
    if downtime.end_s is None:
        return False
    return downtime.end_s < downtime.start_s - _LEAST_STEP_S or downtime.start_s <= now_s < downtime.end_s


def _correct_runs_between(db: Db, first_id: int, present_id: int, now_s: float) -> None:
    """Move the runs between an impossible downtime and the present one, if there is room for them."""
    intervals = [one for one in blind_intervals.from_id(db, first_id) if one.id <= present_id]
    first, present = intervals[0], intervals[-1]
    if first.end_s is None or present.id != present_id:
        return
    resumed_s = present.end_s
    least_s = first.start_s - first.end_s
    most_s = (now_s if resumed_s is None else resumed_s) - present.start_s
    if least_s > most_s:
        return  # the present clock is behind, and says nothing of theirs
    step_s = min(max(0.0, least_s), most_s)
    _move(db, intervals, lambda time_s: time_s + step_s, present.start_s)
    blind_intervals.set_times(db, present.id, present.start_s + step_s, resumed_s)


def _move(db: Db, intervals: list[Interval], corrected: Callable[[float], float], until_s: float) -> None:
    """Correct the times from the end of the first interval on. `until_s` is the wrong clock's last reading."""
    first = intervals[0]
    for interval in intervals:
        is_by_earlier_clock = interval is first and interval.cause != FIRST_START
        start_s = interval.start_s if is_by_earlier_clock else corrected(interval.start_s)
        end_s = None if interval.end_s is None else corrected(interval.end_s)
        blind_intervals.set_times(db, interval.id, start_s, end_s)
    moved_s = facts.get(db, facts.LAST_MOVED_S)
    if moved_s is not None and first.end_s is not None and first.end_s - _SETTLING_S <= moved_s <= until_s:
        facts.put(db, facts.LAST_MOVED_S, corrected(moved_s))
    if corrected(until_s) < until_s:
        _withdraw_early_exercise_alarm(db, corrected(until_s))


def _withdraw_early_exercise_alarm(db: Db, now_s: float) -> None:
    """Close an exercise alarm that was raised by a clock that ran ahead."""
    alarm = alarms.latest(db, EXERCISE)
    if alarm and alarm.id and alarm.closed_s is None and alarm.raised_s > now_s:
        alarms.acknowledge(db, [], DAEMON_AUTHOR, "the host's clock was ahead", [alarm.id])


_LOG = AlarmChange(
    "log", "log lines are being dropped: the reader is blocked or the log file cannot be written", critical=False
)


class HostWatch:
    """Raises the `disk` and `log` alarms."""

    def __init__(self, state_dir: Path, least_free_mb: float, log: Log) -> None:
        self._state_dir, self._least_free_mb, self._log = state_dir, least_free_mb, log
        self._lines_dropped = 0

    def check(self) -> Iterator[AlarmChange]:
        with suppress(OSError):
            free_mb = shutil.disk_usage(self._state_dir).free / 1e6
            low = f"only {free_mb:.0f} MB of disk is free" if free_mb < self._least_free_mb else None
            yield AlarmChange("disk", low, time.time(), critical=False)
        if self._log.dropped > self._lines_dropped:
            yield _LOG.begins(time.time())

    def at_heartbeat(self) -> Iterator[AlarmChange]:
        """End the log's alarm, if no line was dropped since the last heartbeat."""
        if self._log.dropped == self._lines_dropped:
            yield _LOG.ends(time.time())
        self._lines_dropped = self._log.dropped
