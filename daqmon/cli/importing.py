"""The `import` command."""

from __future__ import annotations

from pathlib import Path

import click

from daqmon.cli import options
from daqmon.cli.options import PATH
from daqmon.cli.output import echo, echo_error
from daqmon.cli.read_options import reading
from daqmon.files.read_options import ReadOptions


@click.command("import")
@click.argument("recordings", metavar="RECORDING...", type=PATH, nargs=-1, required=True)
@click.option("--label", help="What they all are: healthy, or a fault's name. Only labelled imports are learned.")
@click.option("--kind", type=click.Choice(["opening", "closing"], case_sensitive=False), help="Unless a file says.")
@click.option("--conditions", type=PATH, metavar="FILE", help="A table of file, temperature_c and idle_h.")
@options.new_fault
@options.author
@options.state
@reading
def import_(
    state_dir: Path,
    recordings: tuple[Path, ...],
    label: str | None,
    is_new: bool,
    kind: str | None,
    conditions: Path | None,
    author: str,
    read: ReadOptions,
) -> None:
    """Add recordings, or folders of them, to the archive.

    They are judged by the active model and latch no alarm. Exits 1 if a file could not be read.
    """
    from daqmon.domain.capture import Kind
    from daqmon.files.conditions import read_conditions
    from daqmon.files.dataset import expand_folders
    from daqmon.workflows.importing import import_files
    from daqmon.workflows.labelling import checked_label
    from daqmon.workflows.migrating import opened_for_change

    table = read_conditions(conditions) if conditions else None
    failed = False
    with opened_for_change(state_dir, "rwc") as db:
        label = label and checked_label(db, label, is_new)
        for path, result in import_files(
            db, state_dir, expand_folders(recordings), read, label, author, table, Kind(kind) if kind else None
        ):
            if isinstance(result, str):
                echo_error(f"error: {path}: {result}")
                failed = True
            else:
                event, is_new = result
                echo(
                    f"{path}: {'event' if is_new else 'already there as event'} {event.id}: {event.assessment.summary}"
                )
    raise SystemExit(int(failed))
