"""Bring an archive up to date before it is changed."""

from contextlib import closing
from pathlib import Path

from daqmon.archive import database, model_versions
from daqmon.archive.database import Db
from daqmon.archive.upgrade import upgrade
from daqmon.base.batches import progress
from daqmon.base.errors import DaqmonError
from daqmon.status.status_file import daemon_kept_out


def migrate(state_dir: Path) -> Path | None:
    """Migrate the schema, and refit the models. Returns the backup's path, or None if the schema was up to date."""
    backup = _migrate_schema(state_dir)
    with database.opened(state_dir, "rw") as db, progress("refitting the models") as report:
        versions = model_versions.of_older_formats(db)
        for done, version in enumerate(versions):
            from daqmon.commissioning.stored_models import refit_stored  # slow to load, and seldom needed

            report(done, len(versions))
            refit_stored(db, version)
    return backup


def _migrate_schema(state_dir: Path) -> Path | None:
    try:
        database.connect(state_dir).close()
    except database.OlderArchiveError:
        with daemon_kept_out(state_dir) as alone, progress("backing up") as report:
            if not alone:
                # An earlier release would go on writing rows of its own schema.
                raise DaqmonError(
                    f"a daemon is still running on {state_dir}; restart it, and it migrates the archive"
                ) from None
            return upgrade(state_dir, report)
    return None


def opened_for_change(state_dir: Path, mode: database.Mode = "rw") -> closing[Db]:
    """Open the archive for writing, migrating it first if it is from an earlier release."""
    try:
        return database.opened(state_dir, mode)
    except database.OlderArchiveError:
        migrate(state_dir)
        return database.opened(state_dir, mode)
