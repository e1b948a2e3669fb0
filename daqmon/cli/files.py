"""The commands that work on recordings: `inspect`, `train`, `diagnose`, `features`, `evaluate`, `import`, `export`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import click

from daqmon.base.batches import parallel_map, progress
from daqmon.base.disk import atomic_write
from daqmon.base.errors import DaqmonError, error_prefix
from daqmon.base.options import any_case
from daqmon.base.text import counted, utc
from daqmon.cli import options
from daqmon.cli.options import ID, PATH
from daqmon.cli.output import (
    echo,
    echo_confusion,
    echo_error,
    echo_json,
    echo_table,
    echo_training_remarks,
    simulated_mark,
)
from daqmon.files.read_options import ReadOptions

if TYPE_CHECKING:
    from daqmon.commissioning.evaluation import Rate
    from daqmon.domain.capture import Capture
    from daqmon.files.dataset import CaptureRow
    from daqmon.files.recording import Recording
    from daqmon_models.settings import Settings


def _settings(
    config_file: Path | None, method: str | None, range_c: tuple[float, float] | None, read: ReadOptions
) -> Settings:
    from daqmon.config import Config, load_config, overridden

    configured = (load_config(config_file) if config_file else Config()).model
    return overridden(configured, method=method, temperature_range_c=range_c, window_ms=read.window_ms)


def _rows(dataset: Path, read: ReadOptions, settings: Settings) -> list[CaptureRow]:
    from daqmon.files.dataset import read_dataset, with_later_samples

    read = replace(read, window_ms=settings.window_ms)
    rows, unreadable = read_dataset(dataset, read)
    for name, why in unreadable.items():
        echo_error(f"skipped {name}: {why}")
    _note_unlisted([dataset / row.name for row in rows], read)
    return with_later_samples(rows, dataset, read)


def _files(recordings: Sequence[Path], read: ReadOptions) -> list[Path]:
    from daqmon.files.dataset import expand_folders

    paths = expand_folders(recordings)
    _note_unlisted(paths, read)
    return paths


def _note_unlisted(paths: Sequence[Path], read: ReadOptions) -> None:
    """Say which recordings the table of conditions lacks, since a mistyped name would otherwise pass unseen."""
    table = read.conditions
    if table and (unlisted := [path for path in paths if not table.lists(path)]):
        echo_error(f"note: {table.path} gives no conditions for {counted(len(unlisted), 'file')}, first {unlisted[0]}")


_range_option = click.option(
    "--temperature-range",
    "range_c",
    type=float,
    nargs=2,
    metavar="LOW HIGH",
    help="The °C that the mechanism meets; -25 to 40 by default.",
)


@click.command()
@click.argument("dataset", type=PATH)
@options.out_file("The model file to write.")
@click.option(
    "--sister", "sisters", type=PATH, metavar="MODEL", multiple=True, help="Take the faults of this model too."
)
@_range_option
@options.method
@options.config_file
@options.reading_for_analysis
def train(
    dataset: Path,
    out: Path,
    sisters: tuple[Path, ...],
    range_c: tuple[float, float] | None,
    method: str | None,
    config_file: Path | None,
    read: ReadOptions,
) -> None:
    """Train a model file from folders of recordings.

    DATASET has one folder for each label. normal/ holds the healthy ones, and is enough by itself.
    """
    from daqmon.commissioning.training import read_sister, train_model
    from daqmon.files.model_file import model_document

    settings = _settings(config_file, method, range_c, read)
    sister_models = [read_sister(path) for path in sisters]
    with atomic_write(out) as draft:
        rows = _rows(dataset, read, settings)
        model, remarks = train_model(rows, settings, parallel_map, sisters=sister_models)
        draft.write_text(model_document(model), encoding="utf-8")
    echo_training_remarks(remarks.left_out_by_name, remarks.notes)
    echo(f"wrote {out}: {model.summary}")


@click.command()
@click.argument("recordings", metavar="RECORDING...", type=PATH, nargs=-1, required=True)
@click.option("--model", "model_file", type=PATH, metavar="FILE", required=True)
@options.as_json
@options.reading_for_analysis
def diagnose(recordings: tuple[Path, ...], model_file: Path, as_json: bool, read: ReadOptions) -> None:
    """Judge recordings by a model file.

    Exits 0 whatever the verdicts, and 1 if a file could not be read.
    """
    from daqmon.domain.assessment import not_assessed
    from daqmon.files.dataset import read_and_assess
    from daqmon.files.model_file import read_model

    model, paths = read_model(model_file), _files(recordings, read)
    results = read_and_assess(paths, replace(read, kind=read.kind or model.main_kind), model)
    failed = False
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, str):
            echo_error(f"error: {path}: {result}")
            failed = True
        assessment = not_assessed(result) if isinstance(result, str) else result[1]
        if as_json:
            echo_json({"file": str(path), **assessment.public()})
        elif not isinstance(result, str):
            echo(f"{path}:{simulated_mark(result[0].context.simulated)} {assessment.summary}")
    raise SystemExit(int(failed))


@click.command()
@click.argument("recordings", metavar="DATASET|RECORDING...", type=PATH, nargs=-1, required=True)
@click.option(
    "--model", "model_file", type=PATH, metavar="FILE", help="Measure by this model, not by DATASET's normal/."
)
@options.out_file("The CSV file to write; standard output by default.", required=False)
@options.method
@options.config_file
@options.reading_for_analysis
def features(
    recordings: tuple[Path, ...],
    model_file: Path | None,
    out: Path | None,
    method: str | None,
    config_file: Path | None,
    read: ReadOptions,
) -> None:
    """Write the feature table as CSV, with a row for each recording.

    Features are measured against healthy records: those of a DATASET as `train` reads it, or those of --model.
    """
    from daqmon.commissioning.feature_table import write_feature_table
    from daqmon.commissioning.training import train_model
    from daqmon.files.captures import read_capture
    from daqmon.files.dataset import CaptureRow
    from daqmon.files.model_file import read_model
    from daqmon_models.settings import HEALTHY

    if model_file:
        model, paths = read_model(model_file), _files(recordings, read)
        read = replace(read, kind=read.kind or model.main_kind)

        def read_one(path: Path) -> Capture:
            with error_prefix(path):
                return read_capture(path, read, model)

        captures = zip(paths, parallel_map(read_one, paths, "reading"), strict=True)
        rows = [CaptureRow.of("", str(path), capture) for path, capture in captures]
    elif len(recordings) > 1 or not recordings[0].is_dir():
        raise click.UsageError("give one DATASET folder, or --model with the recordings")
    else:
        settings = _settings(config_file, method, None, read)
        rows = _rows(recordings[0], read, settings)
        model, _ = train_model([row for row in rows if row.label == HEALTHY], settings, parallel_map)
    if out is None:
        write_feature_table(rows, model, sys.stdout)
        return
    with atomic_write(out) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        write_feature_table(rows, model, file)
    echo(f"wrote {out}")


@click.command()
@click.argument("dataset", type=PATH)
@click.option("--method", "methods", metavar="NAME", multiple=True, help="Repeat it, or give 'all', to compare.")
@click.option("--trials", type=click.IntRange(1, 1_000), default=5, help="Random splits.")
@click.option(
    "--train", "training_records", type=click.IntRange(5, 1_000), default=20, help="Records a label, at most."
)
@click.option("--by-group", is_flag=True, help="Hold out each subfolder of the labels in turn, not random records.")
@_range_option
@options.config_file
@options.as_json
@options.reading_for_analysis
def evaluate(
    dataset: Path,
    methods: tuple[str, ...],
    trials: int,
    training_records: int,
    by_group: bool,
    range_c: tuple[float, float] | None,
    config_file: Path | None,
    as_json: bool,
    read: ReadOptions,
) -> None:
    """Measure false alarms and misses on held-out records.

    Each trial is run again with each fault in turn kept from training, as the unseen one.
    """
    from daqmon.commissioning.evaluation import confusion, rates, run_trials, splits
    from daqmon_models.settings import METHODS

    names = METHODS if "all" in map(str.lower, methods) else dict.fromkeys(methods)
    compared = [_settings(config_file, name, range_c, read) for name in names or [""]]
    rows = _rows(dataset, read, compared[0])
    planned = list(splits(rows, trials, training_records, by_group))
    figures: dict[str, dict[str, Rate | None]] = {}
    for settings in compared:
        outcomes, skipped = run_trials(planned, settings)
        if skipped:
            echo_error(f"{settings.method}: {len(skipped)} of {len(planned)} trials could not be trained: {skipped[0]}")
        if len(skipped) == len(planned):
            raise SystemExit(1)
        figures[settings.method] = found = rates(outcomes)
        if as_json:
            plain = {name: rate and asdict(rate) for name, rate in found.items()}
            echo_json({"method": settings.method, **plain, "confusion": confusion(outcomes)})
        else:
            echo(settings.method)
            echo_confusion(confusion(outcomes))
            echo()
    if not as_json:
        lines = ([name.replace("_", " "), *(one[name] for one in figures.values())] for name in found)
        echo_table(["percent (95% interval)", *figures], lines)


@click.command()
@click.argument("path", metavar="RECORDING", type=PATH)
@options.as_json
@options.reading
def inspect(path: Path, as_json: bool, read: ReadOptions) -> None:
    """List a recording's channels, as the file stores them.

    It also says which dialect the file was taken for, where the command is, and how an import would be dated.
    """
    from daqmon.files.formats import read_recording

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
    from daqmon.migration import opened_for_change

    failed = False
    with opened_for_change(state_dir, "rwc") as db:
        label = label and checked_label(db, label, is_new)
        for path, result in import_files(db, state_dir, _files(recordings, read), read, label, author):
            if isinstance(result, str):
                echo_error(f"error: {path}: {result}")
                failed = True
            else:
                event, is_new = result
                as_what = "event" if is_new else "already there as event"
                echo(f"{path}: {as_what} {event.id}: {event.assessment.summary}")
    raise SystemExit(int(failed))


_FORMATS = any_case("csv", "tdms", "wav", "comtrade", "comtrade-float32")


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
    from daqmon.files.export import EVENT_LIST, export_capture, write_events_csv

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
        with atomic_write(folder / EVENT_LIST) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            write_events_csv(events.every(db, events.OPERATIONS), file)
        echo(str(folder / EVENT_LIST))
    raise SystemExit(int(failed))
