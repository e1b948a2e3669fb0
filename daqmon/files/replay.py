"""A continuous recording as the rows that a device streams."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.domain.channel import Channel
from daqmon.files import convert
from daqmon.files.formats import wav
from daqmon.files.read_options import ReadOptions
from daqmon.files.reader import read_recording, reading
from daqmon.files.units import G_PER_UNIT, VOLTS_PER_UNIT, unit_key
from daqmon_drivers.device import Block
from daqmon_models.arrays import Floats


@dataclass(frozen=True)
class Playback:
    chunks: Callable[[], Iterable[Block]]
    sensors: tuple[Channel, ...]
    simulated: bool


def _block(rows: Floats) -> Block:
    """In a WAV file with no names, the last channel is the command."""
    return Block(rows[:-1], rows[-1:])


def read_playback(path: Path, options: ReadOptions) -> Playback:
    if options.onset or options.command_at_ms is not None:
        raise DaqmonError("a replay needs a command channel; use `daqmon import` with --onset or --command-at")
    with reading(path):
        count = wav.streamable_channels(path) if path.suffix.lower() == ".wav" and options == ReadOptions() else 0
    if 2 <= count <= 5:
        return Playback(
            lambda: map(_block, wav.stream_wav(path)), tuple(Channel(name=str(n)) for n in range(1, count)), False
        )

    recording = read_recording(path, options.decimal)
    if len(recording.channels) < 2:
        raise DaqmonError("a replay needs the command on a channel of its own; use `daqmon diagnose` for one operation")
    command = convert.command_channel(recording, options) or recording.channels[-1]
    sensors = convert.sensor_channels(recording, options, command, None)
    if not command.samples.size:
        raise DaqmonError(f"the command channel {command.name} is empty; choose another with --command")
    length = min(len(channel.samples) for channel in sensors)
    rows = [convert.resampled(convert.in_g(c, options)[:length], convert.rate_hz(c, options))[0] for c in sensors]
    unit = unit_key(command.unit)
    # A float WAV calls every channel g, though its command is in volts.
    in_volts = unit in VOLTS_PER_UNIT or unit in G_PER_UNIT
    volts = command.samples * VOLTS_PER_UNIT.get(unit, 1) if in_volts else convert.as_pulse(command.samples)
    command_v = convert.resampled_command(volts, convert.rate_hz(command, options), 0, 0, len(rows[0]))
    whole = Block(np.array(rows), command_v[None])
    return Playback(lambda: [whole], tuple(convert.setup(c, options) for c in sensors), recording.simulated)
