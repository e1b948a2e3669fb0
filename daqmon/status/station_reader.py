"""Read a station's state with a time limit, for the outputs that poll it unattended."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from daqmon.archive import database
from daqmon.archive.database import Db
from daqmon.base.disk import DiskTimeoutError, TimedLock, call_within
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import Health

READ_ERRORS = (*database.ERRORS, ValueError)  # the last is from a damaged entry in the journal
DISK_TIMEOUT_S = 15.0  # longer than any wait for SQLite's lock

_SHORTEST_POLL_INTERVAL_S = 0.5
_INTERVAL_OVER_CPU_TIME = 20
_Result = TypeVar("_Result")


class StationReader(ArchiveReader):
    """An `ArchiveReader` that reports a hung or unreadable disk as a failure of the monitor."""

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir)
        self._disk = TimedLock(DISK_TIMEOUT_S)
        self._last_health = Health(False, None)
        self._health_cpu_s = 0.0

    @property
    def poll_interval_s(self) -> float:
        """The time to wait between polls. It grows with a read's cost, since each read copies an older archive."""
        return max(_SHORTEST_POLL_INTERVAL_S, _INTERVAL_OVER_CPU_TIME * self._health_cpu_s)

    @contextmanager
    def reading(self) -> Iterator[Db]:
        with self._disk, super().reading() as db:
            yield db

    def query(self, read: Callable[[Db], _Result], timeout_s: float | None = None) -> _Result:
        """Run `read` on the archive. It must change nothing, since it may end long after its time limit."""

        def work() -> _Result:
            with self.reading() as db:
                return read(db)

        return call_within(timeout_s or DISK_TIMEOUT_S, work)

    def health(self, timeout_s: float | None = None) -> Health:
        """The present health. While the disk hangs, it is the last known one, with `archive_trouble` set."""
        try:
            return call_within(timeout_s or DISK_TIMEOUT_S, self._read_health)
        except DiskTimeoutError as error:
            return replace(self._last_health, archive_trouble=f"the archive cannot be read: {error}")
        except OSError as error:
            return Health(False, None, archive_trouble=f"the state directory cannot be read: {error}")

    def _read_health(self) -> Health:
        with self._disk:
            self._last_health = health = super().health()
        self._health_cpu_s = time.thread_time()  # the thread was started for this read
        return health
