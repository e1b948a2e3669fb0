"""One capture's path: commit the waveform, judge it, commit the verdict, log it."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from daqmon.archive import alarms, events, model_versions, verdicts
from daqmon.archive.database import Db
from daqmon.archive.rescue import Rescue, Rescued
from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.domain.alarm import FAULT, TREND, Alarm
from daqmon.domain.assessment import Assessment, not_assessed
from daqmon.domain.capture import Capture
from daqmon.domain.channel import Role
from daqmon.domain.event import Event
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.judge import Judge
from daqmon.monitor.ledger import Ledger
from daqmon.monitor.log import Log
from daqmon.monitor.messages import Condition
from daqmon.workflows.trend import drift_warnings

LOST = "captures lost"
_LOG_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)  # by severity
_MOST_MESSAGE_CHARACTERS = 300
_MOST_RETRIES = 2
_TREND_REMINDER_EVENTS = 20


def _fault_alarm(assessment: Assessment, time_s: float, event_id: int | None = None) -> Alarm:
    message = assessment.summary[:_MOST_MESSAGE_CHARACTERS]
    return Alarm(kind="breaker", key=FAULT, critical=True, message=message, raised_s=time_s, event_id=event_id)


def _store(db: Db, capture: Capture, assessment: Assessment, version: int | None) -> Event:
    """The alarm is in one transaction with its verdict, so that no crash can leave a fault without one."""
    event = events.add(db, capture)
    if verdicts.add(db, event, assessment, version) and assessment.verdict.is_fault and not event.maintenance:
        alarms.add(db, _fault_alarm(assessment, event.time_s, event.id))
    return replace(event, model_version=version)


def _restore(db: Db, rescued: Rescued) -> Event:
    if rescued.assessment is None:
        return events.add(db, rescued.capture)
    return _store(db, rescued.capture, rescued.assessment, model_versions.with_digest(db, rescued.model_digest))


class Pipeline:
    def __init__(self, state_dir: Path, ledger: Ledger, judge: Judge, board: AlarmBoard, log: Log) -> None:
        self.operations = 0
        self.only_in_memory = 0
        self._rescue = Rescue(state_dir)
        self._ledger, self._judge, self._board, self._log = ledger, judge, board, log

    def record(self, capture: Capture) -> None:
        event = self._ledger.attempt(lambda db: events.add(db, capture))
        rescued = None if event else self._rescue.save(capture)
        if capture.context.commanded:
            self._judge.refresh()
            self._conclude(capture, self._judge.assess(capture), event, rescued)
            self.operations += 1
            return
        if event is None:
            self._hold(capture, lambda db: events.add(db, capture), rescued, on_disk=rescued is not None)
        self._log.warning(
            "vibration",
            time=utc(capture.context.time_s),
            id=event and event.id,
            peak_g=max(float(abs(row).max()) for row in capture.rows(Role.VIBRATION)),
            reason="no command: a closing, a manual trip or a broken trigger wire",
            saved=None if event else False,
        )

    def recover(self) -> None:
        """Archive rescued captures, and judge whatever an earlier run left without a verdict."""
        for rescued in self._rescue.saved():
            event = self._ledger.attempt(partial(_restore, rescued=rescued))
            if event is None:
                return
            self._rescue.discard(rescued.path)
            self._log.info("saved", id=event.id, captured=utc(event.time_s))
        for event_id in self._ledger.read(verdicts.unjudged) or []:
            # Counted first, so that a capture which kills the process cannot do so for ever.
            retries = self._ledger.attempt(partial(verdicts.count_retry, event_id=event_id))
            event = self._ledger.read(partial(events.get, event_id=event_id))
            if retries is None or event is None:
                return
            self._judge_again(event, retries)

    def _judge_again(self, event: Event, retries: int) -> None:
        try:
            stored = self._ledger.read(lambda db: events.capture(db, event))
        except DaqmonError as error:
            damaged = not_assessed(str(error))
            self._ledger.attempt(lambda db: verdicts.add(db, event, damaged, None))
            return
        if stored is not None:
            self._judge.refresh()
            gave_up = not_assessed("its analysis stopped the daemon several times")
            self._conclude(
                stored, gave_up if retries > _MOST_RETRIES else self._judge.assess(stored), event, None, late=True
            )

    def _conclude(
        self, capture: Capture, assessment: Assessment, event: Event | None, rescued: Path | None, late: bool = False
    ) -> None:
        time_s, find_version = capture.context.time_s, self._judge.version_finder()

        def write(db: Db) -> Event:
            return _store(db, capture, assessment, find_version(db))

        saved = self._ledger.attempt(write)
        if saved is None:
            rescued = self._rescue.save(capture, rescued, assessment, self._judge.digest)
            self._hold(capture, write, rescued, on_disk=bool(event or rescued))
            if assessment.verdict.is_fault:
                self._board.unsaved.append(_fault_alarm(assessment, time_s))
        event = saved or event
        self._log.log(
            _LOG_LEVELS[assessment.severity],
            "operation",
            time=utc(time_s),
            id=event and event.id,
            **assessment.public(),
            trigger_sample=capture.context.trigger_sample,
            model=saved and saved.model_version,
            maintenance=(event and event.maintenance) or None,
            recovered=late or None,
            saved=None if saved else False,
        )
        if saved and not saved.maintenance and assessment.measures:
            self._warn_of_drift(saved)

    def _hold(self, capture: Capture, write: Callable[[Db], Event], rescued: Path | None, on_disk: bool) -> None:
        def saved(event: Event) -> None:
            self.only_in_memory -= not on_disk
            self._rescue.discard(rescued)
            self._log.info("saved", id=event.id, captured=utc(event.time_s))

        if self._ledger.defer(write, saved, is_capture=True):
            self.only_in_memory += not on_disk
        elif not on_disk:
            problem = "memory for unsaved captures is full, so waveforms are being lost; verdicts are still logged"
            self._board.set(Condition(LOST, problem, capture.context.time_s, blinding=True))

    def _warn_of_drift(self, event: Event) -> None:
        def due(db: Db) -> list[str]:
            last = alarms.last_event(db, TREND)
            if alarms.open_counts(db)[TREND] or (last and event.id < last + _TREND_REMINDER_EVENTS):
                return []
            return drift_warnings(db, self._judge.model) if self._judge.model else []

        if warnings := self._ledger.read(due):
            message = "; ".join(warnings)[:_MOST_MESSAGE_CHARACTERS]
            alarm = Alarm(
                kind="breaker",
                key=TREND,
                critical=False,
                message=message,
                raised_s=time.time(),
                event_id=event.id,
            )
            self._ledger.submit(lambda db: alarms.add(db, alarm))
            self._log.warning("trend", id=event.id, message=message)
