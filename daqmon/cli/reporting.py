"""The `report` command."""

from pathlib import Path

import click

from daqmon.cli import options
from daqmon.cli.options import ID, PATH
from daqmon.cli.output import echo


@click.command()
@click.option("--out", type=PATH, metavar="FILE", required=True)
@click.option("--event", "event_id", type=ID, metavar="EVENT", help="Report this operation.")
@click.option("--model", "version", type=ID, metavar="VERSION", help="Or the commissioning of this model.")
@options.period
@options.state
def report(
    state_dir: Path, out: Path, event_id: int | None, version: int | None, since_s: float | None, until_s: float | None
) -> None:
    """Write a printable, self-contained HTML report.

    It covers an operation, a commissioning, or else a period, which is all time by default.
    """
    if sum(map(bool, [event_id, version, since_s or until_s])) > 1:
        raise click.UsageError("give --event, --model or a period, not several")
    from daqmon.base.durable import write_text
    from daqmon.status.archive_reader import ArchiveReader
    from daqmon.web import reports

    source = ArchiveReader(state_dir, "read")
    if event_id:
        write_text(out, reports.operation_report(source, event_id))
    elif version:
        write_text(out, reports.commissioning_report(source, version))
    else:
        write_text(out, reports.period_report(source, since_s, until_s))
    echo(f"wrote {out}")
