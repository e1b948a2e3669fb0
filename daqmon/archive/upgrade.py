"""Migrate an older archive, after a backup and in one transaction."""

import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from daqmon.archive import database, migrations
from daqmon.archive.backups import copy_archive
from daqmon.base.errors import DaqmonError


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
