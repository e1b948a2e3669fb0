"""The `inspect`, `import` and `export` commands."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import click

from daqmon.base.disk import atomic_write
from daqmon.base.errors import DaqmonError, error_prefix
from daqmon.base.text import utc
from daqmon.cli import options
from daqmon.cli.options import ID, PATH
from daqmon.cli.output import echo, echo_error, echo_json, echo_table
from daqmon.files.read_options import ReadOptions

if TYPE_CHECKING:
    from daqmon.files.recording import Recording


@click.command()
@click.argument("path", metavar="RECORDING", type=PATH)
@options.as_json
@options.reading
def inspect(path: Path, as_json: bool, read: ReadOptions) -> None:
    """List a recording's channels, as the file stores them.

    It also says which dialect the file was taken for, where the command is, and how an import would be dated.
    """
    from daqmon.files.reader import read_recording

    with error_prefix(path):
        recording = read_recording(path, read.decimal_mark)
    found = _command_and_time(path, recording, read)
    if as_json:
        for c in recording.channels:
            stored = {"name": c.name, "unit": c.unit, "rate_hz": c.rate_hz, "samples": len(c.samples), "peak": c.peak}
            echo_json(stored | {"dialect": recording.dialect} | found)
        return
    rows = (
        [number, c.name, c.unit, c.rate_hz and f"{c.rate_hz:g}", len(c.samples), c.peak and f"{c.peak:.6g}"]
        for number, c in enumerate(recording.channels, 1)
    )
    echo_table(["number", "name", "unit", "rate Hz", "samples", "peak"], rows)
    echo()
    echo(f"dialect: {recording.dialect}")
    for channel in recording.channels:
        if channel.scale_problem:
            echo(f"scale: channel {channel.name} may be unscaled: {channel.scale_problem}")
        elif channel.ratio != 1:
            echo(f"scale: each stored value of channel {channel.name} is {channel.ratio:g} {channel.unit or 'units'}")
    if recording.gap:
        echo(f"cut short: {recording.gap}")
    if found["command_source"]:
        echo(f"command: {found['command_ms']:.1f} ms after the first sample, at {found['command_source']}")
        echo(f"time: {found['time']}, by {found['time_source']}" if found["time"] else f"time: {found['problem']}")
    else:
        echo(f"command: not placed: {found['problem']}")


def _command_and_time(path: Path, recording: Recording, read: ReadOptions) -> dict[str, Any]:
    """Where the command is and how an import would be dated, or the problem that prevents finding either."""
    from daqmon.files.captures import command_time_s
    from daqmon.files.time_zero import CommandLocator

    found: dict[str, Any] = dict.fromkeys(("command_ms", "command_source", "time", "time_source", "problem"))
    read = replace(read, scale_g=1.0, needs_date=True)  # the command's position does not depend on the unit
    try:
        locator = CommandLocator(recording, read)
        command_s, source = locator.locate()
        found |= {"command_ms": round(1e3 * command_s, 4), "command_source": source}
        time_s, source = command_time_s(path, recording, locator.sensors[0], command_s, read)
        found |= {"time": utc(time_s), "time_source": source}
    except DaqmonError as error:
        found["problem"] = str(error)
    return found


@click.command("import")
@click.argument("recordings", metavar="RECORDING...", type=PATH, nargs=-1, required=True)
@click.option("--label", help="What they all are: healthy, or a fault's name. Only labelled imports are learned.")
@options.new_fault
@options.author
@options.state
@options.reading_for_analysis
def import_(
    state_dir: Path, recordings: tuple[Path, ...], label: str | None, is_new: bool, author: str, read: ReadOptions
) -> None:
    """Add recordings, or folders of them, to the archive.

    They are judged by the active model and latch no alarm. Exits 1 if a file could not be read.
    """
    from daqmon.commissioning.file_import import import_files
    from daqmon.condition.actions import checked_label
    from daqmon.files.dataset import expand_folders
    from daqmon.migration import opened_for_change

    failed = False
    with opened_for_change(state_dir, "rwc") as db:
        label = label and checked_label(db, label, is_new)
        for path, result in import_files(db, state_dir, expand_folders(recordings), read, label, author):
            if isinstance(result, str):
                echo_error(f"error: {path}: {result}")
                failed = True
            else:
                event, is_new = result
                echo(
                    f"{path}: {'event' if is_new else 'already there as event'} {event.id}: {event.assessment.summary}"
                )
    raise SystemExit(int(failed))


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
    from daqmon.base.batches import progress
    from daqmon.files.event_list import FILE_NAME, write_events_csv
    from daqmon.files.export import export_capture

    ids = [event.id for event in (events.every(db, events.OPERATIONS) if everything else events.several(db, event_ids))]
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
            write_events_csv(events.every(db, events.OPERATIONS), file)
        echo(str(folder / FILE_NAME))
    raise SystemExit(int(failed))
