"""The daemon's open alarms and blind intervals: logged, archived, and held in memory for when the archive fails."""

import time
from collections import deque

from daqmon.archive import alarms, blind
from daqmon.archive.database import Db
from daqmon.domain.alarm import HISTORY, Alarm, breaker_alarm
from daqmon.monitor.continuity import Continuity
from daqmon.monitor.ledger import Ledger
from daqmon.monitor.log import Log
from daqmon.monitor.messages import DEVICE, Condition, Gap
from daqmon.status.pulse import Pulse
from daqmon.workflows.maintaining import end_maintenance, is_due_to_end

MODEL = "model"
_MOST_SHOWN = 10


class AlarmBoard:
    def __init__(self, ledger: Ledger, log: Log, continuity: Continuity) -> None:
        self.unsaved: deque[Alarm] = deque(maxlen=_MOST_SHOWN)
        self._ledger, self._log, self._continuity = ledger, log, continuity
        self._monitor: dict[str, Alarm] = {}

    @property
    def open(self) -> list[Alarm]:
        return [*self.unsaved, *self._continuity.breaker_alarms, *self._monitor.values()]

    def start(self, before: Pulse | None) -> None:
        """Account for the time since the last run. A device that is still missing stays one alarm across restarts."""
        now_s = time.time()
        since_s = (before and before.watched_until_s) or now_s
        cause = "starting up"
        if before is not None:
            cause = "the daemon was stopped" if before.stopped else "the daemon died"

        def write(db: Db) -> None:
            for alarm in alarms.open_ones(db, "monitor", -1):
                if alarm.key not in (DEVICE, MODEL):
                    alarms.clear(db, alarm.key, now_s)
            self._go_down(db, cause, since_s)

        self.refresh()
        self._ledger.submit(write)
        still_open = self._ledger.read(lambda db: alarms.open_ones(db, "monitor")) or []
        self._monitor = {alarm.key: alarm for alarm in still_open}

    def stop(self, since_s: float) -> None:
        self._ledger.submit(lambda db: self._go_down(db, "the daemon was stopped", since_s))

    @staticmethod
    def _go_down(db: Db, cause: str, since_s: float) -> None:
        keys = blind.open_keys(db)
        for key in keys - {DEVICE, blind.DOWN}:
            blind.end(db, key, since_s)
        if DEVICE not in keys:
            blind.begin(db, blind.DOWN, cause, since_s)

    def armed(self, time_s: float) -> None:
        def write(db: Db) -> None:
            blind.end(db, blind.DOWN, time_s)
            blind.end(db, DEVICE, time_s)

        self._ledger.submit(write)
        self.set(Condition(DEVICE, None, time_s))

    def gap(self, gap: Gap) -> None:
        self._ledger.submit(lambda db: blind.add(db, gap.cause, gap.cause, gap.start_s, gap.end_s))

    def set(self, condition: Condition) -> None:
        key, time_s = condition.key, condition.time_s
        if condition.latched and condition.problem:
            self._latch(breaker_alarm(key, condition.problem, time_s))
        elif condition.problem is None:
            self._clear(key, time_s)
        elif key in self._monitor:
            self._monitor[key] = self._monitor[key].model_copy(update={"message": condition.problem})
        else:
            self._raise(condition, condition.problem)

    def _latch(self, alarm: Alarm) -> None:
        self._ledger.submit(lambda db: alarms.latch(db, alarm))
        if self._ledger.trouble and all(other.key != alarm.key for other in self.unsaved):
            self.unsaved.append(alarm)
        self._say(alarm)

    def _raise(self, condition: Condition, problem: str) -> None:
        key, time_s = condition.key, condition.time_s
        alarm = Alarm(kind="monitor", key=key, critical=condition.critical, message=problem, raised_s=time_s)
        self._monitor[key] = alarm

        def write(db: Db) -> None:
            alarms.add(db, alarm)
            if key == DEVICE:
                blind.end(db, blind.DOWN, time_s)
            if condition.blinding:
                blind.begin(db, key, problem, time_s)

        self._ledger.submit(write)
        self._say(alarm)

    def _say(self, alarm: Alarm) -> None:
        say = self._log.error if alarm.critical else self._log.warning
        say("alarm", kind=alarm.kind, alarm=alarm.key, id=alarm.event_id, message=alarm.message)

    def _clear(self, key: str, time_s: float) -> None:
        def write(db: Db) -> None:
            alarms.clear(db, key, time_s)
            blind.end(db, key, time_s)

        if self._monitor.pop(key, None):
            self._ledger.submit(write)
            self._log.info("alarm cleared", kind="monitor", alarm=key)

    def refresh(self) -> None:
        """Other processes acknowledge alarms, and may replace the archive. So this goes before a capture."""
        if self._ledger.read(self._continuity.is_broken) and (remark := self._ledger.attempt(self._continuity.mend)):
            if remark.latched:
                self._log.error("alarm", kind="breaker", alarm=HISTORY, message=remark.message)
            else:
                self._log.warning("archive moved", message=remark.message)
        self._ledger.read(lambda db: self._continuity.follow(db, _MOST_SHOWN))
        if not (self._ledger.trouble or self._ledger.waiting_captures):
            self.unsaved.clear()

    def end_maintenance_when_due(self) -> None:
        def write(db: Db) -> list[Alarm]:
            return end_maintenance(db) if is_due_to_end(db) else []

        if self._ledger.read(is_due_to_end):
            for alarm in self._ledger.attempt(write) or []:
                self._say(alarm)
