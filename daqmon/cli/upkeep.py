"""The `backup` and `migrate` commands."""

from contextlib import closing
from pathlib import Path

import click

from daqmon.cli import options
from daqmon.cli.options import PATH
from daqmon.cli.output import echo


@click.command()
@click.argument("file", type=PATH)
@options.state
def backup(state_dir: Path, file: Path) -> None:
    """Copy the archive, models included, while the daemon runs.

    FILE must not exist yet.
    """
    from daqmon.archive import database
    from daqmon.archive.backups import copy_archive
    from daqmon.base.errors import DaqmonError
    from daqmon.base.progress import progress

    if file.exists():
        raise DaqmonError(f"{file} exists already; give the name of a new file")
    with closing(database.connect_unmigrated(state_dir, "read")) as db, progress("copying") as report:
        copy_archive(db, file, report)
    echo(f"wrote {file}; to restore it, stop the daemon and put it in the state directory as {database.FILE_NAME}")


@click.command()
@options.state
def migrate(state_dir: Path) -> None:
    """Bring an earlier release's archive up to date.

    It is backed up first. The daemon does the same when it starts, as does any command that changes the archive.
    """
    from daqmon.workflows import migrating

    saved = migrating.migrate(state_dir)
    echo(f"migrated; the archive as it was is kept as {saved}" if saved else "the archive is up to date")
