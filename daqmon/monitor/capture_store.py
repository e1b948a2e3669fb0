"""Get each capture and its verdict into the archive, now or once the archive works again."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from daqmon.archive import alarms, events, model_versions, verdicts
from daqmon.archive.database import Db
from daqmon.archive.rescue import Rescue, Rescued, read_rescued
from daqmon.base.text import utc
from daqmon.domain.alarm import HISTORY, breaker_alarm
from daqmon.domain.assessment import Assessment, alarms_of
from daqmon.domain.capture import Capture, Kind
from daqmon.domain.event import Event
from daqmon.monitor.active_model import ActiveModel
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.log import Log
from daqmon.monitor.messages import AlarmChange, Gap
from daqmon.monitor.write_queue import WriteQueue
from daqmon_models.arrays import LONGEST_RECORD_MS

LOST = AlarmChange(
    "captures lost",
    "memory for unsaved captures is full, so waveforms are being lost; verdicts are still logged",
    blinding=True,
)


@dataclass(frozen=True)
class Location:
    """Where a capture's samples are stored. With neither field, they are in memory alone."""

    event: Event | None
    rescued: Path | None


def _store(db: Db, capture: Capture, assessment: Assessment, version: int | None) -> Event:
    """Store a capture, its verdict and its alarms together, so that no crash leaves a fault without its alarm."""
    event = events.recognise(db, events.add(db, capture), capture)
    if verdicts.add(db, event, assessment, version):
        for alarm in alarms_of(assessment, event.time_s, event.id):
            alarms.latch(db, alarm)
    return replace(event, model_version=version)


def _restore(db: Db, rescued: Rescued) -> Event:
    if rescued.assessment is None:
        return events.add(db, rescued.capture)
    return _store(db, rescued.capture, rescued.assessment, model_versions.with_digest(db, rescued.model_digest))


class CaptureStore:
    """Stores captures and verdicts in the archive or, while that fails, in rescue files and in memory."""

    def __init__(self, state_dir: Path, writes: WriteQueue, board: AlarmBoard, log: Log) -> None:
        self.only_in_memory = 0
        self._rescue = Rescue(state_dir)
        self._writes, self._board, self._log = writes, board, log

    def keep(self, capture: Capture) -> Location:
        """Store a capture's samples before any analysis: in the archive, or else in a rescue file."""
        event = self._writes.attempt(lambda db: events.add(db, capture))
        return Location(event, None if event else self._rescue.save(capture))

    def conclude(
        self, capture: Capture, assessment: Assessment, location: Location, model: ActiveModel
    ) -> Event | None:
        """Store a capture's verdict and alarms. Returns the event, or None if they must wait for the archive."""
        find_version = model.version_finder()

        def write(db: Db) -> Event:
            return _store(db, capture, assessment, None if capture.kind is Kind.VIBRATION else find_version(db))

        if saved := self._writes.attempt(write):
            self._rescue.discard(location.rescued)
            return saved
        rescued = self._rescue.save(capture, location.rescued, assessment, model.digest)
        on_disk = bool(location.event or rescued)

        def then(event: Event) -> None:
            if not on_disk:
                self.only_in_memory -= 1
            self._rescue.discard(rescued)
            self._log_saved(event)

        held = self._writes.defer(write, then, is_capture=True)
        if held and not on_disk:
            self.only_in_memory += 1
        elif not on_disk:
            self._board.set(LOST.begins(capture.context.time_s))
        self._board.hold(alarms_of(assessment, capture.context.time_s))
        return None

    def restore_rescued(self) -> bool:
        """Move rescued captures into the archive, and reserve space for more. False if the archive failed."""
        for path in self._rescue.paths():
            rescued = read_rescued(path)
            if rescued is None:
                self._report_damaged(path)
                continue
            event = self._writes.attempt(partial(_restore, rescued=rescued))
            if self._writes.trouble:
                return False
            if event:
                self._rescue.discard(path)
                self._log_saved(event)
        if not self._writes.trouble:
            self._rescue.reserve_space()
        return True

    def _log_saved(self, event: Event) -> None:
        self._log.info("saved", id=event.id, captured=utc(event.time_s))

    def _report_damaged(self, path: Path) -> None:
        """Latch an alarm for a damaged rescue file. It does so once, though the file is met at every start."""
        written_s = path.lstat().st_mtime
        when = utc(written_s, "seconds")
        message = f"a capture of about {when} is lost: rescue/{path.name} is damaged, and is kept as it is"
        if self._board.latch_once(breaker_alarm(HISTORY, message, written_s)):
            self._board.gap(Gap("lost with a damaged rescue file", written_s - LONGEST_RECORD_MS / 1e3, written_s))
