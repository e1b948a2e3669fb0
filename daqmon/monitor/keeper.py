"""Get each capture and its verdict into the archive, now or once the archive works again."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from daqmon.archive import alarms, blind, events, maintenance, model_versions, verdicts
from daqmon.archive.database import Db
from daqmon.archive.rescue import Damaged, Rescue, Rescued
from daqmon.base.text import utc
from daqmon.domain.alarm import HISTORY, breaker_alarm
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.domain.latching import alarms_of
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.judge import Judge
from daqmon.monitor.ledger import Ledger
from daqmon.monitor.log import Log
from daqmon.monitor.messages import Cause
from daqmon_models.arrays import LONGEST_RECORD_MS

LOST = Cause(
    "captures lost", "memory for unsaved captures is full, so waveforms are being lost; verdicts are still logged"
)


@dataclass(frozen=True)
class Kept:
    """Where a capture's samples are. With neither, they are in memory alone."""

    event: Event | None
    rescued: Path | None


def _store(db: Db, capture: Capture, assessment: Assessment, version: int | None) -> Event:
    """The alarms are in one transaction with their verdict, so that no crash can leave a fault without one."""
    event = events.add(db, capture)
    # Maintenance that ended before the verdict came has had its last look at the operations, and excuses no more.
    excused = event.maintenance and maintenance.is_on(db)
    if verdicts.add(db, event, assessment, version) and not excused:
        for alarm in alarms_of(assessment, event.time_s, event.id):
            alarms.latch(db, alarm)
    return replace(event, model_version=version)


def _restore(db: Db, rescued: Rescued) -> Event:
    if rescued.assessment is None:
        return events.add(db, rescued.capture)
    return _store(db, rescued.capture, rescued.assessment, model_versions.with_digest(db, rescued.model_digest))


class Keeper:
    def __init__(self, state_dir: Path, ledger: Ledger, board: AlarmBoard, log: Log) -> None:
        self.only_in_memory = 0
        self._rescue = Rescue(state_dir)
        self._ledger, self._board, self._log = ledger, board, log

    def keep(self, capture: Capture) -> Kept:
        event = self._ledger.attempt(lambda db: events.add(db, capture))
        return Kept(event, None if event else self._rescue.save(capture))

    def conclude(self, capture: Capture, assessment: Assessment, kept: Kept, judge: Judge) -> Event | None:
        """None if the verdict has to wait for the archive."""
        find_version = judge.version_finder()

        def write(db: Db) -> Event:
            return _store(db, capture, assessment, None if capture.kind is Kind.VIBRATION else find_version(db))

        if saved := self._ledger.attempt(write):
            self._rescue.discard(kept.rescued)
            return saved
        rescued = self._rescue.save(capture, kept.rescued, assessment, judge.digest)
        on_disk = bool(kept.event or rescued)

        def then(event: Event) -> None:
            if not on_disk:
                self.only_in_memory -= 1
            self._rescue.discard(rescued)
            self._say_saved(event)

        held = self._ledger.defer(write, then, is_capture=True)
        if held and not on_disk:
            self.only_in_memory += 1
        elif not on_disk:
            self._board.set(LOST.begins(capture.context.time_s))
        self._board.unsaved.extend(alarms_of(assessment, capture.context.time_s))
        return None

    def restore_rescued(self) -> bool:
        """False if the archive failed on the way."""
        for rescued in self._rescue.saved():
            if isinstance(rescued, Damaged):
                self._report_damaged(rescued)
                continue
            event = self._ledger.attempt(partial(_restore, rescued=rescued))
            if event is None:
                return False
            self._rescue.discard(rescued.path)
            self._say_saved(event)
        return True

    def _say_saved(self, event: Event) -> None:
        self._log.info("saved", id=event.id, captured=utc(event.time_s))

    def _report_damaged(self, damaged: Damaged) -> None:
        """Once, though the file is met again at every start."""
        when = utc(damaged.written_s, "seconds")
        message = f"a capture of about {when} is lost: rescue/{damaged.path.name} is damaged, and is kept as it is"
        alarm = breaker_alarm(HISTORY, message, damaged.written_s)

        def write(db: Db) -> bool:
            if alarms.was_raised(db, alarm):
                return False
            alarms.add(db, alarm)
            since_s = alarm.raised_s - LONGEST_RECORD_MS / 1e3
            blind.add(db, HISTORY, "lost with a damaged rescue file", since_s, alarm.raised_s)
            return True

        if self._ledger.attempt(write):
            self._log.error("alarm", kind="breaker", alarm=HISTORY, message=message)
