"""Convert a continuous recording to the blocks that a device streams, for `daqmon run --replay`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Channel
from daqmon.files import convert
from daqmon.files.convert import MOST_SENSORS, coil_channel, command_channel, find_channel, sensor_channels
from daqmon.files.formats import read_recording, reading, wav
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import AMPERES_PER_UNIT, G_PER_UNIT, VOLTS_PER_UNIT, Recording, Track, unit_key
from daqmon_drivers.device import RATE_HZ, Block
from daqmon_drivers.settings import Trigger
from daqmon_models.arrays import Floats
from daqmon_models.signal.resampling import resampled

# The rest of a trigger's settings describe an isolator.
_KEPT_FOR_A_COIL = {"input", "closing_input", "debounce_ms", "vibration_g", "window_ms"}
_LONGEST_SLOW_S = 600  # of a recording below 25.6 kS/s, since upsampling multiplies its size
_PULSE_V = 4.0
_REST_SHARE = 0.25  # of a pulse's height

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Playback:
    """A recording that is ready to be replayed."""

    chunks: Callable[[], Iterable[Block]]
    sensors: tuple[Channel, ...]
    simulated: bool
    trigger: Trigger  # how to read its command rows


def read_playback(path: Path, options: ReadOptions, trigger: Trigger, names: Sequence[str]) -> Playback:
    """Read a recording for replay. `names` are those of the configuration's sensors, if it lists any."""
    if options.onset or options.command_at_ms is not None:
        raise DaqmonError("a replay needs a command channel; use `daqmon import` with --onset or --command-at")
    with reading(path):
        count = wav.streamable_channels(path) if path.suffix.lower() == ".wav" and options == ReadOptions() else 0
    fitted = _fitted(trigger, count, names)
    if 1 <= count - len(fitted.inputs) <= MOST_SENSORS:
        playback = _streamed(path, count, fitted)
    else:
        playback = _whole(read_recording(path, options.decimal_mark), options, trigger, names)
    found = [sensor.name for sensor in playback.sensors]
    if len(found) != len(names) or sorted(found) == sorted(names):
        return playback
    named = (sensor.model_copy(update={"name": name}) for sensor, name in zip(playback.sensors, names, strict=True))
    return replace(playback, sensors=tuple(named))


def _fitted(trigger: Trigger, tracks: int, names: Sequence[str]) -> Trigger:
    """The trigger, without its closing command if the recording has no track to spare for that."""
    if tracks < max(len(names), 1) + len(trigger.inputs) and not trigger.is_shared:
        return trigger.model_copy(update={"closing_input": None})
    return trigger


def _last_lines(tracks: Sequence[_Row], trigger: Trigger) -> list[_Row]:
    """The command tracks, the opening one first. They are a recording's last, in the order of their inputs."""
    last, order = tracks[-len(trigger.inputs) :], sorted(trigger.inputs)
    return [last[order.index(number)] for number in trigger.inputs]


def _streamed(path: Path, tracks: int, trigger: Trigger) -> Playback:
    """The playback of a float WAV that is read a block at a time."""
    sensors, lines = tracks - len(trigger.inputs), _last_lines(range(tracks), trigger)
    return Playback(
        chunks=lambda: (Block(rows[:sensors], rows[lines]) for rows in wav.stream_wav(path)),
        sensors=tuple(Channel(name=str(number + 1)) for number in range(sensors)),
        simulated=False,
        trigger=trigger,
    )


def _whole(recording: Recording, options: ReadOptions, trigger: Trigger, names: Sequence[str]) -> Playback:
    """The playback of a recording that is held in memory."""
    if recording.gap:
        raise DaqmonError(recording.gap)
    if len(recording.channels) < 2:
        raise DaqmonError("a replay needs the command on a channel of its own; use `daqmon diagnose` for one operation")
    titles = {track.name.casefold() for track in recording.channels if not track.name.isdecimal()}
    if names and not options.channels and all(name.casefold() in titles for name in names):
        options = replace(options, channels=tuple(names))
    trigger = _fitted(trigger, len(recording.channels), names)
    lines = _command_tracks(recording, options, trigger)
    if lines[0] is coil_channel(recording) and not trigger.amperes_per_volt:
        trigger = Trigger(**trigger.model_dump(include=_KEPT_FOR_A_COIL), amperes_per_volt=1.0)
    others = [track for track in recording.channels if track not in lines[1:]]
    rest = replace(recording, channels=others) if len(lines) > 1 and not options.channels else recording
    sensors = sensor_channels(rest, options, lines[0], None)
    length, rate = min(len(track.samples) for track in sensors), convert.rate_hz(sensors[0], options)
    if rate < RATE_HZ and length / rate > _LONGEST_SLOW_S:
        raise DaqmonError(
            f"it lasts longer than the limit of {_LONGEST_SLOW_S} s for a rate of {rate:g} S/s; cut it down"
        )
    in_g = (np.multiply(c.samples[:length], convert.g_per_value(c, options), dtype=np.float64) for c in sensors)
    rows = [resampled(row, rate) for row in in_g]
    commands_v = []
    for line in lines:
        volts, lag = _volts(line, trigger), round(RATE_HZ * convert.lag_s(sensors[0], line))
        commands_v.append(convert.resampled_command(volts, convert.rate_hz(line, options), 0, lag, len(rows[0])))
    whole = Block(np.array(rows, dtype=np.float64), np.array(commands_v))
    return Playback(lambda: [whole], tuple(convert.setup(c, options) for c in sensors), recording.simulated, trigger)


def _command_tracks(recording: Recording, options: ReadOptions, trigger: Trigger) -> list[Track]:
    sensors = [find_channel(recording, name) for name in options.channels]
    spare = [track for track in recording.channels if track not in sensors]
    if len(spare) < len(trigger.inputs):
        raise DaqmonError("no channel but the sensors' is left for the command; a replay needs one for each input")
    coil = None if options.command else coil_channel(recording)
    opening = coil or command_channel(recording, options)
    if opening is None:
        lines = _last_lines(spare, trigger)
    elif len(trigger.inputs) == 1:
        lines = [opening]
    else:
        lines = [opening, next(track for track in reversed(spare) if track is not opening)]
    for line in lines:
        if not line.samples.size:
            raise DaqmonError(f"the command channel {line.name} is empty; choose another with --command")
    return lines


def _volts(line: Track, trigger: Trigger) -> Floats:
    """A command line in the volts that the module would have seen."""
    convert.check_usable(line)
    unit, samples = unit_key(line.unit), line.samples.astype(np.float64)
    if unit in AMPERES_PER_UNIT and trigger.amperes_per_volt:
        return samples * (convert.si_per_value(line) / trigger.amperes_per_volt)
    if unit in VOLTS_PER_UNIT:
        return samples * convert.si_per_value(line)
    # A float WAV calls every channel g. Redrawing would lose a probe's scale, and the polarities on a shared line.
    if unit in G_PER_UNIT or trigger.amperes_per_volt or trigger.is_shared:
        return samples
    # A command of any size or sign is redrawn from 0 V at rest to 4 V, so that the default trigger fires half way.
    swing = np.nan_to_num(samples - samples[0])
    extreme = swing[np.abs(swing).argmax()]
    rest = np.median(swing[np.abs(swing) <= _REST_SHARE * abs(extreme)])
    on = swing[swing * np.sign(extreme) >= abs(extreme) / 2]
    return np.asarray(_PULSE_V * (swing - rest) / ((np.median(on) - rest) or 1), np.float64)
