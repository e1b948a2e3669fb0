"""The daemon's connection to the archive. Writes that fail wait in order, in bounded memory, until it works again."""

import json
import sqlite3
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from daqmon.archive import database
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError, NotFoundError
from daqmon.migration import upgrade

Result = TypeVar("Result")

MOST_CAPTURES = 500  # 41 MB with four channels
_MOST_WRITES = 10_000
_LOCK_WAIT_S = 1.0
_MIGRATION_RETRY_S = 300.0
_OPENING_ERRORS = (sqlite3.Error, OSError, DaqmonError)
# Errors of the file, or of a record in it. Any other is daqmon's own.
_ARCHIVE_ERRORS = (sqlite3.DatabaseError, ValidationError, json.JSONDecodeError, NotFoundError)


@dataclass(frozen=True)
class _QueuedWrite:
    write: Callable[[Db], Any]
    then: Callable[[Any], None]
    is_capture: bool


@dataclass(frozen=True)
class _FailedMigration:
    file_id: int | None
    trouble: str
    retry_s: float


class WriteQueue:
    """The daemon's access to the archive. `trouble` says why it cannot be written to, or is None."""

    def __init__(self, state_dir: Path) -> None:
        self.trouble: str | None = None
        self.damage: str | None = None  # lasts until the file is replaced, though its intact parts may go on working
        self.software_fault: str | None = None  # the last error of daqmon's own, which costs only that read or write
        self.file_id: int | None = None
        self.migration_backup: Path | None = None  # set by a migration, for the log
        self._state_dir = state_dir
        self._failed_migration: _FailedMigration | None = None
        self._waiting: list[_QueuedWrite] = []
        self._db: Db | None = None
        try:
            self._connect()
        except database.NewerArchiveError:
            raise
        except _OPENING_ERRORS as error:
            self._fail(error)

    @property
    def waiting_captures(self) -> int:
        return sum(waiting.is_capture for waiting in self._waiting)

    def read(self, query: Callable[[Db], Result]) -> Result | None:
        """The query's result, or None while the archive cannot be read."""
        if self._db is None:
            return None
        try:
            return query(self._db)
        except Exception as error:
            if _is_of_the_archive(error):
                self._fail(error)
            elif isinstance(error, DaqmonError):
                raise
            else:
                self._note_software_fault(error)
        return None

    def attempt(self, write: Callable[[Db], Result]) -> Result | None:
        """Commit a write now and return its result, or else drop it and return None."""
        if self._db is None or self.trouble:
            return None
        try:
            with database.transaction(self._db):
                return write(self._db)
        except Exception as error:  # noqa: BLE001 (one write must not stop the rest)
            if not _is_of_the_archive(error):
                self._note_software_fault(error)
            elif database.is_unwritable(error):
                # The connection stays, so that the model can still be read.
                self.trouble = database.describe_error(error)
            else:
                self._fail(error)
        return None

    def submit(self, write: Callable[[Db], object]) -> None:
        """Commit a write now, or queue it."""
        self.attempt(write)
        if self.trouble:
            self.defer(write, lambda _: None, is_capture=False)

    def defer(self, write: Callable[[Db], Result], then: Callable[[Result], None], is_capture: bool) -> bool:
        """Queue a write until the archive works again, with what to do with its result. Says whether it is queued."""
        if not self.trouble:
            return False  # it was the write itself that failed, and it would fail again
        if len(self._waiting) >= _MOST_WRITES or (is_capture and self.waiting_captures >= MOST_CAPTURES):
            return False
        self._waiting.append(_QueuedWrite(write, then, is_capture))
        return True

    def retry(self, first: Callable[[], None] = lambda: None) -> bool:
        """Try to commit the queued writes, and say whether that worked.

        The file is opened afresh, in case it has been replaced, and `first` may look at it before any write.
        """
        self.close()
        try:
            self._connect()
        except _OPENING_ERRORS as error:
            self._fail(error)
            return False
        self.trouble = None
        first()
        # One transaction, or a small write that fits would pass for recovery.
        done = self.attempt(self._write_waiting)
        if done is not None:
            self._waiting = []
            for waiting, result in done:
                waiting.then(result)
        return self.trouble is None

    def _write_waiting(self, db: Db) -> list[tuple[_QueuedWrite, Any]]:
        """Do the queued writes, and give each with its result. One that meets a software fault is left out."""
        done = []
        for waiting in self._waiting:
            db.execute("SAVEPOINT queued")
            try:
                done.append((waiting, waiting.write(db)))
            except Exception as error:
                if _is_of_the_archive(error):
                    raise
                db.execute("ROLLBACK TO queued")
                self._note_software_fault(error)
            db.execute("RELEASE queued")
        return done

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def check_file(self) -> None:
        """Notice an archive that has been moved away, which SQLite would go on using."""
        if self._db is not None and self._inode() != self.file_id:
            self._fail(DaqmonError("the archive was moved or replaced"))

    def _connect(self) -> None:
        try:
            self._db = database.connect(self._state_dir, "rwc", _LOCK_WAIT_S)
        except database.OlderArchiveError:
            self._migrate()
            self._db = database.connect(self._state_dir, "rw", _LOCK_WAIT_S)
        if self._inode() != self.file_id:
            self.file_id, self.damage = self._inode(), None

    def _migrate(self) -> None:
        """Upgrade an older archive. Each attempt copies the whole file, so a failed one is not soon repeated."""
        failed = self._failed_migration
        if failed and failed.file_id == self._inode() and time.monotonic() < failed.retry_s:
            raise DaqmonError(failed.trouble)
        try:
            self.migration_backup = upgrade(self._state_dir)
        except _OPENING_ERRORS as error:
            trouble = f"migration failed: {database.describe_error(error)}"
            self._failed_migration = _FailedMigration(self._inode(), trouble, time.monotonic() + _MIGRATION_RETRY_S)
            raise DaqmonError(trouble) from error

    def _inode(self) -> int | None:
        with suppress(OSError):
            return (self._state_dir / database.FILE_NAME).stat().st_ino
        return None

    def _fail(self, error: Exception) -> None:
        self.trouble = database.describe_error(error)
        if database.is_damage(error) and self._db is not None:
            self.damage = self.trouble
        self.close()

    def _note_software_fault(self, error: Exception) -> None:
        place = traceback.extract_tb(error.__traceback__)[-1]
        self.software_fault = (
            f"daqmon met an error of its own, {type(error).__name__} at {Path(place.filename).name}:{place.lineno}:"
            f" {error}; report it with the file from `daqmon support`, and restart the daemon"
        )


def _is_of_the_archive(error: Exception) -> bool:
    return isinstance(error, _ARCHIVE_ERRORS) and not isinstance(error, sqlite3.ProgrammingError)
