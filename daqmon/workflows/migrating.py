"""Bring an archive up to date before it is changed."""

from contextlib import closing
from pathlib import Path

from daqmon.archive import database
from daqmon.archive.database import Db
from daqmon.archive.upgrade import upgrade
from daqmon.base.errors import DaqmonError
from daqmon.base.progress import progress
from daqmon.status.pulse import daemon_kept_out


def migrate(state_dir: Path) -> Path | None:
    """The backup that was made first, or None if the archive is up to date."""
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
    try:
        return database.opened(state_dir, mode)
    except database.OlderArchiveError:
        migrate(state_dir)
        return database.opened(state_dir, mode)
