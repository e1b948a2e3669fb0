"""Choose a recording's accelerometers, command and coil current, and convert them to g at 25.6 kS/s."""

import math

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.domain.capture import Channel
from daqmon.files import clock
from daqmon.files.edges import is_pulse
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import (
    AMPERES_PER_UNIT,
    COIL_NAME,
    G_PER_UNIT,
    VOLTS_PER_UNIT,
    Recording,
    Samples,
    Track,
    unit_key,
)
from daqmon_models.arrays import RATE_HZ, Floats
from daqmon_models.signal.resampling import WHOLE_BAND_RATE_HZ, resampled, resampling_ratio

_LEAST_RATE_HZ, _MOST_RATE_HZ = 1e3, 1e8
_RATE_SLACK = 2e-4  # of a rounded time column
_AVERAGED_RATE_HZ = 500_000  # faster samples are first averaged down to about this, which costs 0.01 dB in the band
_BLANK_START_S = 0.001

MOST_SENSORS = 4
_COMMAND_NAMES = ("command", "cmd", "trigger")
_MOST_LISTED = 12


def has_usable_rate(channel: Track, options: ReadOptions) -> bool:
    return _LEAST_RATE_HZ <= (options.rate_hz or channel.rate_hz or 0) <= _MOST_RATE_HZ


def rate_hz(channel: Track, options: ReadOptions) -> float:
    """A channel's sample rate, from the options or else the file. Raises if it is missing or out of range."""
    rate = options.rate_hz or channel.rate_hz
    if rate is None:
        raise DaqmonError(f"{channel.rate_problem}; give --rate HZ")
    if not has_usable_rate(channel, options):
        raise DaqmonError(f"a rate of {rate:g} S/s is outside 1 kS/s to 100 MS/s; if the file is wrong, give --rate HZ")
    return RATE_HZ if abs(rate / RATE_HZ - 1) < _RATE_SLACK else rate


def lag_s(sensor: Track, other: Track) -> float:
    """How much later than `sensor` the `other` track starts."""
    between_axes_s = 0.0
    if sensor.zero_time_s is not None and other.zero_time_s is not None:
        is_one_clock = clock.is_unset(sensor.zero_time_s) == clock.is_unset(other.zero_time_s)
        between_axes_s = other.zero_time_s - sensor.zero_time_s if is_one_clock else 0.0
    if sensor.start_s is None or other.start_s is None:
        return between_axes_s
    return between_axes_s + other.start_s - sensor.start_s


def setup(channel: Track, options: ReadOptions, range_g: float | None = None) -> Channel:
    """The `Channel` that describes a sensor's track in a capture."""
    rate = rate_hz(channel, options)
    return Channel(name=channel.name, range_g=range_g, low_rate_hz=rate if rate < WHOLE_BAND_RATE_HZ else None)


def check_usable(channel: Track) -> None:
    """Raise if the reader found that the channel cannot be used."""
    if channel.defect:
        raise DaqmonError(f"channel {channel.name} {channel.defect}")


def g_per_value(channel: Track, options: ReadOptions) -> float:
    """The factor from a channel's stored values to g. Raises if its unit or scale is not known."""
    check_usable(channel)
    if unit_key(channel.unit).startswith("db"):  # no scale can give back the signs
        raise DaqmonError(f"channel {channel.name} holds levels in dB, not a waveform; save it on a linear scale")
    unit = unit_key(options.unit or channel.unit)
    if options.scale_g:
        return options.scale_g
    if channel.scale_problem:
        raise DaqmonError(
            f"channel {channel.name} may be unscaled: {channel.scale_problem}; give --scale in g for each count"
        )
    if unit in G_PER_UNIT:
        return G_PER_UNIT[unit] * channel.ratio
    if unit not in VOLTS_PER_UNIT:
        stated = f"is in {options.unit or channel.unit!r}, which is no acceleration" if unit else "has no unit"
        raise DaqmonError(
            f"channel {channel.name} {stated}; give --unit g, m/s2, V or mV, or --scale in g for each count"
        )
    if not options.sensitivity_mv_per_g:
        raise DaqmonError(f"channel {channel.name} is in volts; give the sensor's --sensitivity in mV/g")
    return VOLTS_PER_UNIT[unit] * channel.ratio * 1e3 / options.sensitivity_mv_per_g


def si_per_value(channel: Track) -> float:
    """The factor from a channel's values to volts for a command, or to amperes for a coil."""
    return (VOLTS_PER_UNIT | AMPERES_PER_UNIT).get(unit_key(channel.unit), 1.0) * channel.ratio


def excerpt_g(channel: Track, options: ReadOptions, at: int, before_s: float, after_s: float) -> tuple[Floats, int]:
    """The samples around index `at`, in g at 25.6 kS/s, and that sample's index among them.

    The excerpt is shorter than asked for where the channel ends.
    """
    rate = rate_hz(channel, options)
    first = max(at - math.ceil(before_s * rate), 0)
    part, anchor = channel.samples[first : max(at + math.ceil(after_s * rate), 1)], at - first
    if not part.size:
        return np.empty(0), 0
    if first == 0:  # some oscilloscopes leave their first few values blank
        blank = int(np.argmin(np.isnan(part[: math.ceil(_BLANK_START_S * rate)])))
        part, anchor = part[blank:], anchor - blank
    # An odd number, so that the average stands exactly where its middle sample did.
    factor = 2 * int(rate / _AVERAGED_RATE_HZ / 2) + 1
    if factor > 1 and len(part) > 2 * factor:
        skipped = (anchor - factor // 2) % factor
        part = part[skipped : skipped + (len(part) - skipped) // factor * factor]
        part = part.reshape(-1, factor).mean(axis=1, dtype=np.float64)
        anchor, rate = (anchor - skipped) // factor, rate / factor
    samples_g = np.multiply(part, g_per_value(channel, options), dtype=np.float64)
    samples_g[np.isinf(samples_g)] = np.nan
    if anchor < 0:  # an onset so early that the command came before the recording began
        samples_g, anchor = np.pad(samples_g, (min(-anchor, math.ceil(after_s * rate)), 0), mode="edge"), 0
    return resampled(samples_g, rate, anchor), int(anchor * resampling_ratio(rate))


def resampled_command(volts: Samples, rate: float, anchor: int, new_anchor: int, length: int) -> Floats:
    """A command at 25.6 kS/s, interpolated linearly, since a filter would ring at each edge."""
    places = np.clip(anchor + (np.arange(length) - new_anchor) * rate / RATE_HZ, 0, len(volts) - 1)
    before = places.astype(np.int64)
    low, high = volts[before].astype(np.float64), volts[np.minimum(before + 1, len(volts) - 1)]
    return np.asarray(np.where(places == before, low, low + (places - before) * (high - low)))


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
    candidates = pulsed or [c for c in named if unit_key(c.unit) not in G_PER_UNIT]
    return candidates[0] if candidates else None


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
