"""The daemon's status file, which it keeps locked and rewrites in place.

The lock keeps a second daemon out and ends with the process, so death shows at once. Rewriting in
place needs no new disk space, so the file stays current on a full disk. While it cannot be written at all, a
copy in shared memory stands in for it, so that an alarm is still seen, and outlasts a restart of the daemon.
"""

import errno
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ValidationError

from daqmon.archive import defects
from daqmon.archive.defects import Defect
from daqmon.base.errors import DaqmonError
from daqmon.base.system import try_lock
from daqmon.domain.alarm import EXERCISE_DAYS, Alarm
from daqmon.domain.assessment import learning
from daqmon.domain.levels import LiveLevels, SensorLevels
from daqmon_models.settings import ADVISED_HEALTHY_RECORDS

FILE_NAME = "daemon.status"
UNWRITABLE = "state directory"  # the key of the monitor alarm for a status file that cannot be written
_SHARED_MEMORY = Path("/dev/shm")
STALE_S = 15.0
_RESERVED_BYTES = 32_768
_DISK_FAULTS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)  # on which the daemon still judges and logs
_LOCK_ATTEMPTS, _LOCK_RETRY_S = 20, 0.025


class ModelState(StrEnum):
    """Whether the daemon has a model to judge by."""

    UNKNOWN = "unknown"  # the archive has not been read
    LEARNING = "learning"
    IN_FORCE = "in force"
    UNUSABLE = "unusable"


class ModelStatus(BaseModel):
    """The daemon's model, or its progress toward one."""

    state: ModelState = ModelState.UNKNOWN
    version: int | None = None
    method: str | None = None
    outdated: bool = False  # of an earlier format, so that retraining would improve it
    ignores_thermometer: bool = False  # one is configured, and its training records had no temperature
    learning_sensors: tuple[str, ...] = ()  # that have begun a new baseline, while the others are judged
    has_trouble: bool = False  # it is damaged or does not suit some sensor, and the `model` alarm says what to do
    judges_closings: bool = False
    learned: int = 0  # usable openings toward a baseline
    waiting: int | None = None  # a version that has been built, and not approved

    def __str__(self) -> str:
        if self.state is ModelState.LEARNING:
            return self._learning
        if self.state is not ModelState.IN_FORCE:
            return self.state.value
        words = f"version {self.version or 'not yet archived'} ({self.method})"
        if self.has_trouble:
            return f"{words}, but it does not judge sensor {', '.join(self.learning_sensors)}"
        if self.learning_sensors:
            return f"{words}, but sensor {', '.join(self.learning_sensors)} is {self._learning}"
        if self.outdated:
            words += "; it is from an earlier release, and `daqmon retrain` would improve it"
        if self.ignores_thermometer:
            words += (
                "; it was trained without the thermometer and cannot use it, so once"
                f" {ADVISED_HEALTHY_RECORDS} openings have a temperature,"
                " give the first of them to `daqmon baseline build --from`"
            )
        return words

    @property
    def _learning(self) -> str:
        if self.waiting:
            return f"learning; model {self.waiting} waits for approval; see `daqmon model show {self.waiting}`"
        is_ready = self.learned >= ADVISED_HEALTHY_RECORDS
        return learning(self.learned) + ("; ready for `daqmon baseline build`" if is_ready else "")


class DaemonStatus(BaseModel):
    """The daemon's latest report, which is the content of the status file."""

    breaker: str
    design: str | None = None
    source: str
    simulated: bool
    monotonic_s: float = 0.0  # judges staleness, whatever the wall clock does
    time_s: float = 0.0
    watched_until_s: float | None = None  # every operation before this is archived, or in a blind interval
    last_event_s: float | None = None  # an archive without this event has lost some
    last_event_id: int | None = None  # and must not give out this id again
    knows_archive: bool = True  # False if the archive could not be read in all its run
    file_id: int | None = None  # of this file, which tells it from a copy
    boot_id: str | None = None  # of the host's run, which the copy in shared memory does not outlast
    was_cut_off: bool = False  # an earlier run ended with the host's, and the archive does not say so yet
    logged_audit_id: int | None = None  # the last entry of the audit trail that the log has told of
    stopped: bool = False
    armed: bool = False
    model_status: ModelStatus = ModelStatus()
    model_table: dict[str, object] = {}  # the model settings that its configuration states, for commands given none
    exercise_days: float = EXERCISE_DAYS  # its `limits.exercise_days`; 0 means no warning
    sensors: list[SensorLevels] = []
    live: LiveLevels = LiveLevels()  # current only while it is armed
    cable_faults: dict[int, str] = {}  # by input, since the bias step that showed each one does not come again
    alarms: list[Alarm] = []  # the monitor's own, and the latest breaker alarms
    open_defects: list[Defect] = []  # each pole's latest open ones, for an archive that is restored without them

    @property
    def known_defects(self) -> list[Defect]:
        """The open defects that the daemon knows of, with those of the alarms that it could not archive."""
        return [
            *self.open_defects,
            *(one for alarm in self.alarms if alarm.id is None for one in defects.of_alarm(alarm)),
        ]


class StatusFileWriter:
    """Holds the lock on the status file, and rewrites the file."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE_NAME
        self._descriptor: int | None = None
        self._lock: BinaryIO | None = None
        self._is_writable, self._bytes_to_blank = False, 0
        try:
            self.open_again()
        except OSError as error:
            if error.errno not in _DISK_FAULTS:
                raise
            with suppress(FileNotFoundError):  # a file that cannot be written still keeps a second daemon out
                self._hold(os.open(self._path, os.O_RDONLY))

    @property
    def file_id(self) -> int | None:
        return None if self._descriptor is None else os.fstat(self._descriptor).st_ino

    def is_in_place(self) -> bool:
        """Whether the file is open for writing, and neither it nor its folder has been moved or deleted."""
        return self._is_writable and self._holds_the_path()

    def open_again(self) -> None:
        """Open and lock the file at its path. Raises `OSError` if it cannot be written."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)
        self._hold(descriptor)
        self._is_writable = True
        self._bytes_to_blank = max(_RESERVED_BYTES, os.fstat(descriptor).st_size)

    def write(self, daemon_status: DaemonStatus) -> None:
        stamps = {"monotonic_s": time.monotonic(), "time_s": time.time(), "file_id": self.file_id}
        data = daemon_status.model_copy(update=stamps).model_dump_json().encode()
        with suppress(OSError):  # readers then see it go stale, which is the alarm
            if self._write_in_place(data):
                _stand_in(self._path.parent).unlink(missing_ok=True)
            else:
                _write_stand_in(self._path.parent, data)

    def _write_in_place(self, data: bytes) -> bool:
        if self._descriptor is None:
            return False
        try:
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, data.ljust(self._bytes_to_blank))
        except OSError:
            return False
        self._bytes_to_blank = len(data)
        return True

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        if self._lock is not None:
            self._lock.close()
        self._descriptor, self._lock = None, None

    def _holds_the_path(self) -> bool:
        try:
            return self._descriptor is not None and os.path.samestat(self._path.stat(), os.fstat(self._descriptor))
        except OSError:
            return False

    def _hold(self, descriptor: int) -> None:
        """Exchange the file that is held for this one, and take its lock."""
        self.close()
        try:
            self._lock = _wait_for_lock(self._path)
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor = descriptor


def _stand_in(state_dir: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(state_dir.resolve())).hexdigest()
    return _SHARED_MEMORY / f"daqmon-{digest[:16]}.status"


def _write_stand_in(state_dir: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=_SHARED_MEMORY) as private:
        draft = Path(private, FILE_NAME)
        draft.write_bytes(data)
        draft.replace(_stand_in(state_dir))


def _wait_for_lock(path: Path) -> BinaryIO:
    for _ in range(_LOCK_ATTEMPTS):  # a reader holds the lock for an instant when it looks
        if lock := try_lock(path):
            return lock
        time.sleep(_LOCK_RETRY_S)
    raise DaqmonError(f"another daqmon is already running on {path.parent}; stop it, or give another --state-dir")


def is_running(state_dir: Path) -> bool:
    """Whether a daemon holds the status file's lock."""
    with daemon_kept_out(state_dir) as alone:
        return not alone


@contextmanager
def daemon_kept_out(state_dir: Path) -> Iterator[bool]:
    """Keep a daemon from starting during the block. Yields False if one is running already."""
    try:
        lock = try_lock(state_dir / FILE_NAME, shared=True)
        alone = lock is not None
    except FileNotFoundError:  # no daemon has run here
        lock, alone = None, True
    with lock or nullcontext():
        yield alone


def last_source(state_dir: Path) -> str | None:
    """The source of samples of the daemon that last ran here, even if it captured nothing."""
    daemon_status = read_status(state_dir)
    return daemon_status.source if daemon_status else None


def read_status(state_dir: Path) -> DaemonStatus | None:
    """Read the status file; None if it is missing or damaged."""
    with suppress(OSError, ValidationError):
        # Anyone may write to shared memory, so only a file of the state directory's owner counts.
        if _stand_in(state_dir).lstat().st_uid == state_dir.stat().st_uid:
            return DaemonStatus.model_validate_json(_stand_in(state_dir).read_bytes())
    for _ in range(3):  # a read can land in the middle of a write
        with suppress(ValidationError, FileNotFoundError):
            return DaemonStatus.model_validate_json((state_dir / FILE_NAME).read_bytes())
    return None
