"""Get each capture and its verdict into the archive or, until that works again, into a rescue file."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from daqmon.archive import alarms, events, model_versions, verdicts
from daqmon.archive.database import Db
from daqmon.archive.migrations import SCHEMA_VERSION, to_2
from daqmon.base.disk import UnconfirmedWriteError, atomic_write
from daqmon.base.text import utc
from daqmon.domain.alarm import HISTORY, breaker_alarm
from daqmon.domain.assessment import Assessment, alarms_of
from daqmon.domain.capture import Capture, Context, Kind
from daqmon.domain.event import Event
from daqmon.monitor.active_model import ActiveModel
from daqmon.monitor.alarm_board import AlarmBoard
from daqmon.monitor.log import Log
from daqmon.monitor.messages import AlarmChange, Gap
from daqmon.monitor.write_queue import WriteQueue
from daqmon_models.arrays import LONGEST_RECORD_MS

_RESERVE_BYTES = 4_000_000  # room for about twenty rescue files of four channels, on a full disk
_FILE_OVERHEAD_BYTES = 65_536  # a rescue file's texts, and its folder


@dataclass(frozen=True)
class Rescued:
    """A capture from a rescue file, with its verdict if it had one."""

    capture: Capture
    assessment: Assessment | None
    model_digest: str


class Rescue:
    """The folder of rescue files, and the disk space that is reserved for them."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "rescue"
        self._reserve = state_dir / "rescue.reserve"

    def reserve_space(self) -> None:
        """Set disk space aside in a file, which `save` shortens when the disk is full."""
        with suppress(OSError), self._reserve.open("ab") as file:
            missing_bytes = max(_RESERVE_BYTES - file.tell(), 0)
            file.write(os.urandom(missing_bytes))  # zeros would take no room on a disk that compresses

    def save(
        self, capture: Capture, path: Path | None = None, assessment: Assessment | None = None, model_digest: str = ""
    ) -> Path | None:
        """Write a capture to a file, and return its path; None if even the reserved space cannot take it.

        Call it again with that path to add the verdict, whose model may be lost with the archive.
        """

        def write() -> Path:
            self._folder.mkdir(parents=True, exist_ok=True)
            target = path or self._folder / f"{max((int(old.stem) for old in self.paths()), default=0) + 1:09}.npz"
            with suppress(UnconfirmedWriteError), atomic_write(target) as draft:
                np.savez(
                    draft,
                    schema=SCHEMA_VERSION,
                    samples=capture.samples,
                    context=events.context_json(capture.context),
                    verdict=events.assessment_json(assessment, signatures=True) if assessment else "",
                    model=model_digest,
                )
            target.stat()  # a draft that did not get its name would not be restored
            return target

        with suppress(OSError):
            return write()
        with suppress(OSError):
            # Only as much as is needed, since whatever filled the disk will take the rest.
            needed = capture.samples.nbytes + _FILE_OVERHEAD_BYTES
            os.truncate(self._reserve, max(self._reserve.stat().st_size - needed, 0))
            return write()
        return path

    @staticmethod
    def discard(path: Path | None) -> None:
        with suppress(OSError):  # if it stays, the archive recognises it by its digest
            if path:
                path.unlink()

    def paths(self) -> list[Path]:
        """The rescue files, in the order of saving."""
        return sorted(self._folder.glob(f"{'[0-9]' * 9}.npz"))


def read_rescued(path: Path) -> Rescued | None:
    """The contents of a rescue file of any release; None if it is damaged."""
    try:
        with path.open("rb") as stream, np.load(stream) as file:
            samples, context, verdict = file["samples"], json.loads(str(file["context"])), str(file["verdict"])
            if "schema" not in file:  # the first release wrote none
                context = to_2.context(context, len(samples))
            assessment = Assessment.model_validate(json.loads(verdict)) if verdict else None
            return Rescued(Capture(Context.model_validate(context), samples), assessment, str(file["model"]))
    except Exception:  # noqa: BLE001 (zipfile, NumPy and JSON each fail on a damaged file in several ways)
        return None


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
        loaded = model.loaded  # another may be in force by the time that the archive takes this

        def write(db: Db) -> Event:
            return _store(db, capture, assessment, None if capture.kind is Kind.VIBRATION else loaded.version_in(db))

        if saved := self._writes.attempt(write):
            self._rescue.discard(location.rescued)
            return saved
        rescued = self._rescue.save(capture, location.rescued, assessment, loaded.digest)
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
