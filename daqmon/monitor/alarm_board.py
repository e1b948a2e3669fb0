"""The daemon's open alarms and blind intervals: logged, archived, and held in memory for when the archive fails."""

import time
from collections import deque

from daqmon.archive import alarms, blind, events
from daqmon.archive.database import Db
from daqmon.base.text import utc
from daqmon.domain.alarm import HISTORY, Alarm
from daqmon.monitor.ledger import Ledger
from daqmon.monitor.log import Log
from daqmon.monitor.messages import DEVICE, Condition, Gap
from daqmon.status.pulse import Pulse

MODEL = "model"
_DOWN = "down"
_MOST_SHOWN = 10


class AlarmBoard:
    def __init__(self, ledger: Ledger, log: Log) -> None:
        self.unsaved: deque[Alarm] = deque(maxlen=_MOST_SHOWN)
        self._ledger, self._log = ledger, log
        self._monitor: dict[str, Alarm] = {}
        self._breaker: list[Alarm] = []
        self.last_event_s: float | None = None

    @property
    def open(self) -> list[Alarm]:
        return [*self.unsaved, *self._breaker, *self._monitor.values()]

    def start(self, before: Pulse | None) -> None:
        """Account for the time since the last run. A device that is still missing stays one alarm across restarts."""
        now_s = time.time()
        since_s = (before and before.watched_until_s) or now_s
        cause = "starting up" if before is None else "the daemon was stopped" if before.stopped else "the daemon died"
        lasting = (DEVICE, MODEL)

        def write(db: Db) -> None:
            for alarm in alarms.open_ones(db, "monitor", -1):
                if alarm.key not in lasting:
                    alarms.clear(db, alarm.key, now_s)
            self._go_down(db, cause, since_s)

        self._ledger.submit(write)
        still_open = self._ledger.read(lambda db: alarms.open_ones(db, "monitor")) or []
        self._monitor = {alarm.key: alarm for alarm in still_open}
        self._breaker = [alarm for alarm in before.alarms if alarm.kind == "breaker"] if before else []
        self.last_event_s = before.last_event_s if before else None
        self.refresh()

    def stop(self, since_s: float) -> None:
        self._ledger.submit(lambda db: self._go_down(db, "the daemon was stopped", since_s))

    @staticmethod
    def _go_down(db: Db, cause: str, since_s: float) -> None:
        keys = blind.open_keys(db)
        for key in keys - {DEVICE, _DOWN}:
            blind.end(db, key, since_s)
        if DEVICE not in keys:
            blind.begin(db, _DOWN, cause, since_s)

    def armed(self, time_s: float) -> None:
        def write(db: Db) -> None:
            blind.end(db, _DOWN, time_s)
            blind.end(db, DEVICE, time_s)

        self._ledger.submit(write)
        self.set(Condition(DEVICE, None, time_s))

    def gap(self, gap: Gap) -> None:
        self._ledger.submit(lambda db: blind.add(db, gap.cause, gap.cause, gap.start_s, gap.end_s))

    def set(self, condition: Condition) -> None:
        key, time_s = condition.key, condition.time_s
        if bool(condition.problem) == (key in self._monitor):
            if condition.problem:
                self._monitor[key] = self._monitor[key].model_copy(update={"message": condition.problem})
            return
        if condition.problem is None:
            self._clear(key, time_s)
            return
        alarm = Alarm(kind="monitor", key=key, critical=condition.critical, message=condition.problem, raised_s=time_s)
        self._monitor[key] = alarm

        def write(db: Db) -> None:
            alarms.add(db, alarm)
            if key == DEVICE:
                blind.end(db, _DOWN, time_s)
            if condition.blinding:
                blind.begin(db, key, alarm.message, time_s)

        self._ledger.submit(write)
        (self._log.error if alarm.critical else self._log.warning)(
            "alarm", kind="monitor", alarm=key, message=alarm.message
        )

    def _clear(self, key: str, time_s: float) -> None:
        def write(db: Db) -> None:
            alarms.clear(db, key, time_s)
            blind.end(db, key, time_s)

        del self._monitor[key]
        self._ledger.submit(write)
        self._log.info("alarm cleared", kind="monitor", alarm=key)

    def refresh(self) -> None:
        """Breaker alarms are acknowledged from another process."""
        mark_s = self.last_event_s
        if mark_s and self._ledger.read(lambda db: events.has_time(db, mark_s)) is False:
            self._note_lost_history(mark_s)
        found = self._ledger.read(lambda db: (alarms.open_ones(db, "breaker", _MOST_SHOWN), events.last_time_s(db)))
        if found is not None:
            self._breaker, self.last_event_s = found
            self.unsaved.clear()

    def _note_lost_history(self, until_s: float) -> None:
        """The archive was emptied, replaced or restored. Its open alarms must not vanish with it."""
        message = f"the archive was replaced, and lacks operations up to {utc(until_s, 'seconds')}; check its model too"

        def write(db: Db) -> bool:
            since_s = events.time_before_s(db, until_s) or until_s
            blind.add(db, HISTORY, "lost with a replaced archive", since_s, until_s)
            for alarm in reversed(self._breaker):
                if alarm.id and not alarms.was_raised(db, alarm):
                    carried = {"id": None, "event_id": None, "message": f"from the earlier archive: {alarm.message}"}
                    alarms.add(db, alarm.model_copy(update=carried))
            alarms.add(db, Alarm(kind="breaker", key=HISTORY, critical=False, message=message, raised_s=time.time()))
            return True

        if self._ledger.attempt(write):
            self._log.error("alarm", kind="breaker", alarm=HISTORY, message=message)
