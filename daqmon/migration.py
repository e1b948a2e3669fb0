"""Back the archive up, and bring one of an earlier release up to date: first its schema, and then its models.

The daemon, `daqmon migrate` and every command that changes the archive all do so through this module.
"""

import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from daqmon.archive import database, facts, migrations, model_versions
from daqmon.archive.database import Db
from daqmon.base.batches import progress
from daqmon.base.disk import atomic_write
from daqmon.base.errors import DaqmonError
from daqmon.files.model_file import model_document
from daqmon.status.status_file import daemon_kept_out

_PAGES_A_STEP = 4_096
_MOST_RESTARTS = 3


class _RestartingError(Exception):
    """Raised when the daemon's writes keep restarting a copy that is made in steps."""


def copy_archive(db: Db, target: Path, report: Callable[[int, int], None], check: bool = True) -> None:
    """Copy the archive to `target` in short steps, so that the daemon can write between them.

    Each such write restarts the copy. If that keeps happening it is made in one step, while the daemon
    holds its captures.
    """
    steps = 0

    def stepped(_status: int, remaining: int, total: int) -> None:
        nonlocal steps
        steps += 1
        if steps > _MOST_RESTARTS * (total // _PAGES_A_STEP + 1):
            raise _RestartingError
        report(total - remaining, total)

    try:
        _write_copy(target, check, lambda copy: db.backup(copy, pages=_PAGES_A_STEP, progress=stepped))
    except _RestartingError:
        _write_copy(target, check, db.backup)


def _write_copy(target: Path, check: bool, fill: Callable[[Db], None]) -> None:
    """Fill a new draft, check it and put it in place. With no journal, an aborted draft cannot be used again."""
    with atomic_write(target) as draft, closing(sqlite3.connect(draft)) as copy:
        # The draft is thrown away if anything fails, and a journal beside it would be left behind.
        copy.execute("PRAGMA journal_mode = OFF")
        fill(copy)
        if check and (found := database.damage(copy)):
            raise DaqmonError(f"the archive is damaged, so no backup was written: {found}")
        if check and database.schema_version(copy) == migrations.SCHEMA_VERSION:
            with copy:  # so that a daemon which is started on it knows that time has passed
                facts.put(copy, facts.BACKED_UP_S, time.time())


def upgrade(state_dir: Path, report: Callable[[int, int], None] = lambda _done, _total: None) -> Path | None:
    """Migrate, and return the backup's path; None if it is up to date. The caller ensures that no daemon runs."""
    path = state_dir / database.FILE_NAME
    with closing(database.connect_unmigrated(state_dir, "rw")) as db:
        version = database.schema_version(db)
        if version == migrations.SCHEMA_VERSION:
            return None
        needed_mb = path.stat().st_size / 1e6
        if shutil.disk_usage(state_dir).free / 1e6 < needed_mb:
            raise DaqmonError(f"migrating {path} needs {needed_mb:.0f} MB of free disk, for a backup first")
        backup = _backup_path(state_dir, version)
        for draft in state_dir.glob(f".*.{backup.name}*"):  # from an attempt that was killed
            draft.unlink()
        # Unchecked, since damage to an old page that the steps never read must not keep the monitor from its archive.
        copy_archive(db, backup, report, check=False)
        try:
            with database.transaction(db):
                migrations.apply(db, database.schema_version(db))
        except Exception:
            backup.unlink()  # the archive itself is as it was
            raise
    return backup


def _backup_path(state_dir: Path, version: int) -> Path:
    """An unused name for the backup. An existing one may be of another archive, and is never written over."""
    path, number = state_dir / f"archive-schema-{version}.sqlite", 1
    while path.exists():
        number += 1
        path = state_dir / f"archive-schema-{version}-{number}.sqlite"
    return path


def refit(db: Db, version: int) -> None:
    """Replace an older model by its refit, which keeps its number and approval."""
    from daqmon.commissioning.stored_models import refitted  # slow to load, and seldom needed

    model = refitted(db, version)
    with database.transaction(db):
        model_versions.replace_document(db, version, model_document(model) if model else None)


def migrate(state_dir: Path) -> Path | None:
    """Migrate the schema, and refit the models. Returns the backup's path, or None if the schema was up to date."""
    backup = None
    try:
        database.connect(state_dir).close()
    except database.OlderArchiveError:
        with daemon_kept_out(state_dir) as alone, progress("backing up") as report:
            if not alone:  # an earlier release would go on writing rows of its own schema
                advice = "restart it, and it migrates the archive"
                raise DaqmonError(f"a daemon is still running on {state_dir}; {advice}") from None
            backup = upgrade(state_dir, report)
    with database.opened(state_dir) as db, progress("refitting the models") as report:
        versions = model_versions.of_older_formats(db)
        for done, version in enumerate(versions):
            report(done, len(versions))
            refit(db, version)
    return backup


def opened_for_change(state_dir: Path, mode: database.Mode = "rw") -> closing[Db]:
    """Open the archive for writing, migrating it first if it is from an earlier release."""
    try:
        return database.opened(state_dir, mode)
    except database.OlderArchiveError:
        migrate(state_dir)
        return database.opened(state_dir, mode)
