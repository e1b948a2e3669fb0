"""The daemon's open alarms and blind intervals: logged, archived, and held in memory for when the archive fails."""

import time
from collections.abc import Iterable

from daqmon.archive import alarms, blind_intervals
from daqmon.archive.database import Db
from daqmon.condition.actions import end_maintenance, is_due_to_end
from daqmon.domain.alarm import BREAKER_CAUSES, Alarm
from daqmon.monitor.continuity import Continuity, record_loss
from daqmon.monitor.log import Log
from daqmon.monitor.log_lines import log_alarm
from daqmon.monitor.messages import DEVICE, AlarmChange, Gap
from daqmon.monitor.write_queue import WriteQueue
from daqmon.status.health import exercise_warning
from daqmon.status.status_file import DaemonStatus

MODEL = "model"
_CUT_OFF = (
    "operations may be missing (warning, can wait until morning): the host went down before the daemon could record"
    " its stop"
)
_MOST_SHOWN = 10
_MOST_UNSAVED = 20  # which the space that the status file has set aside can hold


class AlarmBoard:
    """Raises, clears and latches the daemon's alarms, and records its blind intervals."""

    def __init__(self, writes: WriteQueue, log: Log, continuity: Continuity) -> None:
        self._unsaved: list[Alarm] = []  # breaker alarms that the archive has not taken
        self._writes, self._log, self._continuity = writes, log, continuity
        self._monitor: dict[str, Alarm] = {}

    @property
    def open(self) -> list[Alarm]:
        return [*self._unsaved, *self._continuity.breaker_alarms, *self._monitor.values()]

    def start(self, before: DaemonStatus | None) -> None:
        """Account for the time since the last run. A device that is still missing stays one alarm across restarts."""
        now_s = time.time()
        since_s = (before and before.watched_until_s) or now_s
        cause = blind_intervals.FIRST_START
        if before is not None:
            cause = "the daemon was stopped" if before.stopped else "the daemon died"

        def write(db: Db) -> None:
            for alarm in alarms.list_open(db, "monitor", -1):
                if alarm.key not in (DEVICE, MODEL):
                    alarms.clear(db, alarm.key, now_s)
            self._begin_downtime(db, cause, since_s)

        self.hold(alarm for alarm in (before.alarms if before else []) if alarm.kind == "breaker" and alarm.id is None)
        self.refresh()
        self._writes.submit(write)
        still_open = self._writes.read(lambda db: alarms.list_open(db, "monitor")) or []
        self._monitor = {alarm.key: alarm for alarm in still_open}

    def hold(self, unsaved: Iterable[Alarm]) -> None:
        """Keep breaker alarms that the archive would not take. The status file carries them across a restart."""
        by_urgency = sorted([*self._unsaved, *unsaved], key=lambda alarm: list(BREAKER_CAUSES).index(alarm.key))
        self._unsaved = by_urgency[:_MOST_UNSAVED]

    def save_held(self) -> None:
        """Archive the held alarms whose captures were lost. Call it once all other captures have been recovered."""

        def write(db: Db) -> list[Alarm]:
            lost = alarms.lacking(db, self._unsaved)
            for alarm in lost:
                alarms.latch(db, alarm.model_copy(update={"message": f"its capture was not saved: {alarm.message}"}))
            return lost

        if self._unsaved and (saved := self._writes.attempt(write)) is not None:
            self._unsaved = []
            for alarm in saved:
                log_alarm(self._log, alarm)

    def stop(self, since_s: float) -> None:
        self._writes.submit(lambda db: self._begin_downtime(db, "the daemon was stopped", since_s))

    @staticmethod
    def _begin_downtime(db: Db, cause: str, since_s: float) -> None:
        keys = blind_intervals.open_keys(db)
        for key in keys - {DEVICE, blind_intervals.DOWN}:
            blind_intervals.end(db, key, since_s)
        if DEVICE not in keys:
            blind_intervals.begin(db, blind_intervals.DOWN, cause, since_s)

    def armed(self, time_s: float) -> None:
        def write(db: Db) -> None:
            blind_intervals.end(db, blind_intervals.DOWN, time_s)
            blind_intervals.end(db, DEVICE, time_s)

        self._writes.submit(write)
        self.set(AlarmChange(DEVICE, None, time_s))

    def gap(self, gap: Gap) -> None:
        self._writes.submit(lambda db: blind_intervals.add(db, gap.cause, gap.cause, gap.start_s, gap.end_s))

    def set(self, change: AlarmChange) -> None:
        """Raise, update or clear a monitor alarm."""
        key = change.key
        if change.problem is None:
            self._clear(key, change.time_s)
        elif key in self._monitor:
            self._monitor[key] = self._monitor[key].model_copy(update={"message": change.problem})
        else:
            self._raise(change, change.problem)

    def latch(self, alarm: Alarm) -> None:
        """Store and log a breaker alarm that no verdict brings."""
        self._writes.submit(lambda db: alarms.latch(db, alarm))
        if self._writes.trouble and all(other.key != alarm.key for other in self._unsaved):
            self.hold([alarm])
        log_alarm(self._log, alarm)

    def latch_once(self, alarm: Alarm) -> bool:
        """Store and log a breaker alarm that may be found again, unless the archive has it. Says whether it is new."""

        def write(db: Db) -> int | None:
            return alarms.add(db, alarm) if alarms.lacking(db, [alarm]) else None

        is_new = self._writes.attempt(write) is not None
        if is_new:
            log_alarm(self._log, alarm)
        return is_new

    def _raise(self, change: AlarmChange, problem: str) -> None:
        key, time_s = change.key, change.time_s
        alarm = Alarm(kind="monitor", key=key, critical=change.critical, message=problem, raised_s=time_s)
        self._monitor[key] = alarm

        def write(db: Db) -> None:
            alarms.add(db, alarm)
            if key == DEVICE:
                blind_intervals.end(db, blind_intervals.DOWN, time_s)
            if change.blinding:
                blind_intervals.begin(db, key, problem, time_s)

        self._writes.submit(write)
        log_alarm(self._log, alarm)

    def _clear(self, key: str, time_s: float) -> None:
        def write(db: Db) -> None:
            alarms.clear(db, key, time_s)
            blind_intervals.end(db, key, time_s)

        if self._monitor.pop(key, None):
            self._writes.submit(write)
            self._log.info("alarm cleared", summary=f"monitor recovered (no warning): {key}", kind="monitor", alarm=key)

    def refresh(self) -> None:
        """Read the open alarms and defects again."""
        self.notice_breaks()
        if not self._writes.trouble:  # or a break that could not be recorded would be forgotten
            self._writes.read(lambda db: self._continuity.follow(db, _MOST_SHOWN))

    def notice_breaks(self) -> None:
        """Record that the archive was replaced, or that the host went down. Call it before a capture is stored."""
        is_broken = self._writes.read(self._continuity.is_broken)
        report = self._writes.attempt(self._continuity.record_break) if is_broken else None
        if isinstance(report, Alarm):
            log_alarm(self._log, report)
        elif report:
            self._log.warning("archive moved", message=report)
        if self._continuity.was_cut_off and self._writes.attempt(record_loss) is not None:
            self._continuity.was_cut_off = False
            self._log.warning("cut off", summary=_CUT_OFF)

    def warn_when_exercise_is_due(self, exercise_days: float) -> None:
        if alarm := self._writes.read(lambda db: exercise_warning(db, exercise_days, time.time())):
            self.latch(alarm)

    def end_maintenance_when_due(self) -> None:
        def write(db: Db) -> Alarm | None:
            return end_maintenance(db) if is_due_to_end(db) else None

        if self._writes.read(is_due_to_end) and (summary := self._writes.attempt(write)):
            log_alarm(self._log, summary)
