"""The `inspect` command."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daqmon.cli import options
from daqmon.cli.options import PATH
from daqmon.cli.output import echo, echo_json, echo_table
from daqmon.cli.read_options import reading
from daqmon.files.read_options import ReadOptions

if TYPE_CHECKING:
    from daqmon.files.recording import Recording


@click.command()
@click.argument("path", metavar="RECORDING", type=PATH)
@options.as_json
@reading
def inspect(path: Path, as_json: bool, read: ReadOptions) -> None:
    """List a recording's channels, as the file stores them.

    It also says which dialect the file was taken for, where the command is, and how an import would be dated.
    """
    from daqmon.base.errors import error_prefix
    from daqmon.files.reader import read_recording

    with error_prefix(path):
        recording = read_recording(path, read.decimal)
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
    from daqmon.base.errors import DaqmonError
    from daqmon.base.text import utc
    from daqmon.files.captures import command_time_s
    from daqmon.files.channels import coil_channel, command_channel, sensor_channels
    from daqmon.files.time_zero.locate import CommandLocator

    found: dict[str, Any] = dict.fromkeys(("command_ms", "command_source", "time", "time_source", "problem"))
    read = replace(read, scale_g=1.0, needs_date=True)  # the command's position does not depend on the unit
    try:
        command = command_channel(recording, read)
        sensors = sensor_channels(recording, read, command, None)
        command_s, source = CommandLocator(recording, sensors, command, coil_channel(recording), read).locate()
        found |= {"command_ms": round(1e3 * command_s, 4), "command_source": source}
        time_s, source = command_time_s(path, recording, sensors[0], command_s, read)
        found |= {"time": utc(time_s), "time_source": source}
    except DaqmonError as error:
        found["problem"] = str(error)
    return found
