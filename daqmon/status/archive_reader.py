"""Read the archive from several threads without blocking the daemon's writes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from daqmon.archive import database, model_versions
from daqmon.archive.database import Db
from daqmon.domain.breaker_model import BreakerModel
from daqmon.files.model_file import parse_model
from daqmon.status import health

_MODELS_KEPT = 4
_WAIT_IN_TROUBLE_S = 0.1


class ArchiveReader:
    """Reads one state directory's archive, one thread at a time, and caches the models that it has parsed."""

    def __init__(self, state_dir: Path, mode: database.Mode = "ro") -> None:
        self._state_dir, self._mode = state_dir, mode
        # SQLite shares one file lock among a process's readers, so overlapping reads would never let a writer in.
        self._lock = threading.Lock()
        self._wait_s = health.LOCK_WAIT_S
        self._parsed = lru_cache(_MODELS_KEPT)(self._parse)

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """A connection to the archive, opened afresh since the file may have been restored from a backup."""
        with self._lock, database.opened(self._state_dir, self._mode, self._wait_s) as db:
            yield db

    def health(self) -> health.Health:
        with self._lock:
            found = health.check(self._state_dir, self._mode, self._wait_s)
            # While the archive stays locked, readers that each waited in turn would keep a page from answering.
            self._wait_s = _WAIT_IN_TROUBLE_S if found.archive_trouble else health.LOCK_WAIT_S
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
