"""Read the archive from several threads, without blocking the daemon's writes or waiting for ever on a hung disk."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from daqmon.archive import database, model_versions
from daqmon.archive.database import Db
from daqmon.base.disk import DiskTimeoutError, TimedLock, call_within
from daqmon.domain.breaker_model import BreakerModel
from daqmon.files.model_file import parse_model
from daqmon.status import health
from daqmon.status.health import Health

READ_ERRORS = (*database.ERRORS, ValueError)  # the last is from a damaged entry in the journal
DISK_TIMEOUT_S = 15.0  # longer than any wait for SQLite's lock

_MODELS_KEPT = 4
_WAIT_IN_TROUBLE_S = 0.1
_SHORTEST_POLL_INTERVAL_S = 0.5
_INTERVAL_OVER_CPU_TIME = 20
_Result = TypeVar("_Result")


class ArchiveReader:
    """Reads one state directory's archive, one thread at a time, and caches the models that it has parsed."""

    def __init__(self, state_dir: Path, mode: database.Mode = "ro") -> None:
        self._state_dir, self._mode = state_dir, mode
        # SQLite shares one file lock among a process's readers, so overlapping reads would never let a writer in.
        self._lock = TimedLock(DISK_TIMEOUT_S)
        self._wait_s = health.LOCK_WAIT_S
        self._parsed = lru_cache(_MODELS_KEPT)(self._parse)
        self._last_health = Health(False, None)
        self.poll_interval_s = _SHORTEST_POLL_INTERVAL_S  # the time to wait between polls of the health

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """A connection to the archive, opened afresh since the file may have been restored from a backup."""
        with self._lock, database.opened(self._state_dir, self._mode, self._wait_s) as db:
            yield db

    def query(self, read: Callable[[Db], _Result]) -> _Result:
        """Run `read` on the archive, with a time limit. It must change nothing, since it may end long after that."""

        def work() -> _Result:
            with self.reading() as db:
                return read(db)

        return call_within(DISK_TIMEOUT_S, work)

    def health(self, timeout_s: float | None = None) -> Health:
        """The present health. While the disk hangs, it is the last known one, with `archive_trouble` set."""
        try:
            return call_within(timeout_s or DISK_TIMEOUT_S, self._read_health)
        except DiskTimeoutError as error:
            return replace(self._last_health, archive_trouble=f"the archive cannot be read: {error}")
        except OSError as error:
            return Health(False, None, archive_trouble=f"the state directory cannot be read: {error}")

    def _read_health(self) -> Health:
        with self._lock:
            self._last_health = found = health.check(self._state_dir, self._mode, self._wait_s)
            # While the archive stays locked, readers that each waited in turn would keep a page from answering.
            self._wait_s = _WAIT_IN_TROUBLE_S if found.archive_trouble else health.LOCK_WAIT_S
        # Each read copies an archive of an older schema, and must not keep a core busy.
        cpu_s = time.thread_time()  # the thread was started for this read
        self.poll_interval_s = max(_SHORTEST_POLL_INTERVAL_S, _INTERVAL_OVER_CPU_TIME * cpu_s)
        return found

    def model(self, version: int) -> BreakerModel:
        return self._parsed(version, self.model_digest(version))

    def model_digest(self, version: int) -> str | None:
        """A model's digest, as a key for caches, since a restored archive may reuse a version's number."""
        with self.reading() as db:
            return model_versions.stored_digest(db, version)

    def _parse(self, version: int, _digest: str | None) -> BreakerModel:
        with self.reading() as db:
            document = model_versions.document(db, version)
        return parse_model(document, f"model {version}")
