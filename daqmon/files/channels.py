"""Choose a recording's accelerometers, command and coil current."""

from daqmon.base.errors import DaqmonError
from daqmon.files.convert import rate_hz
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import Recording, Track
from daqmon.files.time_zero.detect import is_pulse
from daqmon.files.units import AMPERES_PER_UNIT, COIL_NAME, G_PER_UNIT, unit_key
from daqmon_models.arrays import RATE_HZ

MOST_SENSORS = 4
_COMMAND_NAMES = ("command", "cmd", "trigger")
_MOST_LISTED = 12


def _listed(channels: list[Track]) -> str:
    names = [channel.name for channel in channels[:_MOST_LISTED]]
    return ", ".join(names if len(channels) <= _MOST_LISTED else [*names, "..."])


def find_channel(recording: Recording, wanted: str) -> Track:
    """The channel with this name in any letter case, or else at this position from 1."""
    for channel in recording.channels:
        if channel.name.casefold().split() == wanted.casefold().split():
            return channel
    if wanted.isdecimal() and 1 <= int(wanted) <= len(recording.channels):
        return recording.channels[int(wanted) - 1]
    raise DaqmonError(f"it has no channel {wanted!r}; it has {_listed(recording.channels)}")


def command_channel(recording: Recording, options: ReadOptions) -> Track | None:
    """The channel named as a command, unless it is in g, is chosen as a sensor, or is the only one."""
    if options.command:
        return find_channel(recording, options.command)
    chosen = [find_channel(recording, name) for name in options.channels]
    named = [c for name in _COMMAND_NAMES for c in recording.channels if c.name.casefold() == name and c not in chosen]
    if not named or len(recording.channels) == 1:
        return None
    pulsed = [c for c in named if not recording.note and is_pulse(c.samples, options.rate_hz or c.rate_hz or RATE_HZ)]
    return next(iter([*pulsed, *(c for c in named if unit_key(c.unit) not in G_PER_UNIT)]), None)


def coil_channel(recording: Recording) -> Track | None:
    """The channel named `coil`, if it is in amperes and has samples."""
    coils = (c for c in recording.channels if c.name.casefold() == COIL_NAME and unit_key(c.unit) in AMPERES_PER_UNIT)
    return next((coil for coil in coils if coil.samples.size), None)


def sensor_channels(
    recording: Recording, options: ReadOptions, command: Track | None, count: int | None
) -> list[Track]:
    """The accelerometers' channels. `count` is how many the model expects, if there is one."""
    coil = coil_channel(recording)
    if options.channels:
        chosen = [find_channel(recording, name) for name in options.channels]
        if coil in chosen:
            raise DaqmonError("channel coil is the coil current; choose an accelerometer with --channel")
    else:
        others = [c for c in recording.channels if c not in (command, coil) and c.samples.size]
        chosen = [channel for channel in others if unit_key(channel.unit) in G_PER_UNIT]
        if not chosen and len(others) not in (1, count):
            raise DaqmonError(f"choose the accelerometer with --channel; it has {_listed(recording.channels)}")
        chosen = chosen or others
        if any(channel.is_later_part for channel in chosen):  # or two tests would pass for two poles
            raise DaqmonError(
                f"it holds several tests, or parts that do not join; choose with --channel from {_listed(chosen)}"
            )
    if len(chosen) != (count or min(len(chosen), MOST_SENSORS)):
        expected = f"the model has {count} sensor(s)" if count else f"there can be {MOST_SENSORS} sensors at most"
        raise DaqmonError(f"{expected}, and the file gives {_listed(chosen)}; choose with --channel or --command")
    if len({(channel.name, rate_hz(channel, options)) for channel in chosen}) < len(chosen):
        raise DaqmonError(f"two of the channels {_listed(chosen)} share a name; choose with --channel, by number")
    if len({rate_hz(channel, options) for channel in chosen}) > 1:
        raise DaqmonError(f"the channels {_listed(chosen)} differ in rate; choose with --channel")
    if not all(channel.samples.size for channel in chosen):
        raise DaqmonError("a chosen channel is empty; choose another with --channel")
    return chosen
