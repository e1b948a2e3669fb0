"""The daemon's sign of life: one small file that it keeps locked and rewrites in place.

The lock keeps a second daemon out and ends with the process, so death shows at once. Rewriting in
place needs no new disk space, so the file stays current on a full disk.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ValidationError

from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import Alarm
from daqmon.domain.assessment import learning
from daqmon.domain.levels import SensorLevels

FILE_NAME = "daemon.status"
STALE_S = 15.0
_RESERVED_BYTES = 32_768


class ModelState(StrEnum):
    UNKNOWN = "unknown"  # the archive has not been read
    LEARNING = "learning"
    IN_FORCE = "in force"
    UNUSABLE = "unusable"


class ModelStatus(BaseModel):
    state: ModelState = ModelState.UNKNOWN
    version: int | None = None
    method: str | None = None
    learned: int = 0  # sound openings toward a baseline

    def __str__(self) -> str:
        if self.state is ModelState.IN_FORCE:
            return f"version {self.version or 'not yet archived'} ({self.method})"
        return learning(self.learned) if self.state is ModelState.LEARNING else self.state.value


class Pulse(BaseModel):
    breaker: str
    design: str | None = None
    source: str
    simulated: bool
    monotonic_s: float = 0.0  # judges staleness, whatever the wall clock does
    time_s: float = 0.0
    watched_until_s: float | None = None  # every operation before this is archived, or in a blind interval
    last_event_s: float | None = None  # an archive without this event has lost some
    stopped: bool = False
    armed: bool = False
    model_status: ModelStatus = ModelStatus()
    sensors: list[SensorLevels] = []
    alarms: list[Alarm] = []  # the monitor's own, and the latest breaker alarms


class PulseWriter:
    def __init__(self, state_dir: Path) -> None:
        state_dir.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(state_dir / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o644)
        self._bytes_to_blank = max(_RESERVED_BYTES, os.fstat(self._descriptor).st_size)
        for _ in range(20):  # a reader holds the lock for an instant when it looks
            if _lock(self._descriptor, fcntl.LOCK_EX):
                return
            time.sleep(0.025)
        self.close()
        raise DaqmonError(f"another daqmon is already running on {state_dir}; stop it, or give another --state-dir")

    def write(self, pulse: Pulse) -> None:
        stamped = pulse.model_copy(update={"monotonic_s": time.monotonic(), "time_s": time.time()})
        data = stamped.model_dump_json().encode()
        with suppress(OSError):  # readers then see it go stale, which is the alarm
            os.pwrite(self._descriptor, data.ljust(self._bytes_to_blank), 0)
            self._bytes_to_blank = len(data)

    def close(self) -> None:
        os.close(self._descriptor)


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_running(state_dir: Path) -> bool:
    try:
        with (state_dir / FILE_NAME).open("rb") as file:
            return not _lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def daemon_kept_out(state_dir: Path) -> Iterator[bool]:
    """Gives False if one is running already."""
    path = state_dir / FILE_NAME
    if not path.exists():
        yield True
        return
    with path.open("rb") as file:
        yield _lock(file.fileno(), fcntl.LOCK_SH)


def last_source(state_dir: Path) -> str | None:
    """Of the daemon that last ran here, even if it captured nothing."""
    pulse = read_pulse(state_dir)
    return pulse.source if pulse else None


def read_pulse(state_dir: Path) -> Pulse | None:
    for _ in range(3):  # a read can land in the middle of a write
        with suppress(ValidationError, FileNotFoundError):
            return Pulse.model_validate_json((state_dir / FILE_NAME).read_bytes())
    return None
