"""The `export` command."""

from pathlib import Path
from sqlite3 import Connection

import click

from daqmon.cli import options
from daqmon.cli.options import ID, PATH
from daqmon.cli.output import echo, echo_error

_FORMATS = click.Choice(["csv", "tdms", "wav", "comtrade", "comtrade-float32"], case_sensitive=False)


@click.command()
@click.argument("event_ids", metavar="[EVENT]...", type=ID, nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every operation, with their list as events.csv.")
@click.option("--format", "form", type=_FORMATS, default="csv", help="Only comtrade rounds, to 16 bits.")
@click.option(
    "--line-hz", type=click.Choice([50, 60]), default=50, help="The mains frequency that COMTRADE must state."
)
@click.option("--out", "folder", type=PATH, metavar="DIR", default=".")
@options.archive
def export(db: Connection, event_ids: tuple[int, ...], everything: bool, form: str, line_hz: int, folder: Path) -> None:
    """Write waveforms as CSV, TDMS, WAV or COMTRADE.

    For the event list alone, use `daqmon events --csv`.
    """
    if bool(event_ids) == everything:
        raise click.UsageError("give some events, or --all")
    from daqmon.archive import events
    from daqmon.base.durable import atomic_write
    from daqmon.base.errors import DaqmonError
    from daqmon.base.progress import progress
    from daqmon.files.event_list import FILE_NAME, write_events_csv
    from daqmon.files.export import export_capture

    ids = [event.id for event in (events.every(db) if everything else events.several(db, event_ids))]
    folder.mkdir(parents=True, exist_ok=True)
    failed = False
    with progress("exporting") as report:
        for done, event_id in enumerate(ids, 1):
            event = events.get(db, event_id)
            try:
                echo(" ".join(map(str, export_capture(event, events.capture(db, event), form, folder, line_hz))))
            except DaqmonError as error:
                echo_error(f"error: {error}")
                failed = True
            report(done, len(ids))
    if everything:
        # Excel needs the byte order mark to read it as UTF-8.
        with atomic_write(folder / FILE_NAME) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            write_events_csv(events.every(db), file)
        echo(str(folder / FILE_NAME))
    raise SystemExit(int(failed))
