"""Choose a recording's channels, and bring them to g at 25.6 kS/s."""

import math
from fractions import Fraction

import numpy as np
from scipy.signal import resample_poly

from daqmon.base.errors import DaqmonError
from daqmon.domain.channel import Channel
from daqmon.files.read_options import ReadOptions
from daqmon.files.recording import (
    AMPERES_PER_UNIT,
    COIL_NAME,
    COMMAND_NAMES,
    G_PER_UNIT,
    VOLTS_PER_UNIT,
    Recording,
    Track,
    unit_key,
)
from daqmon_models.arrays import RATE_HZ, Floats

_RATES_HZ = (1e3, 1e8)
_WHOLE_BAND_RATE_HZ = 22_000
_MOST_SENSORS = 4


def _listed(channels: list[Track]) -> str:
    return ", ".join(channel.name for channel in channels[:12]) + (", ..." if len(channels) > 12 else "")


def find_channel(recording: Recording, wanted: str) -> Track:
    """By name in any letter case, or else by position from 1."""
    for channel in recording.channels:
        if channel.name.casefold().split() == wanted.casefold().split():
            return channel
    if wanted.isdecimal() and 1 <= int(wanted) <= len(recording.channels):
        return recording.channels[int(wanted) - 1]
    raise DaqmonError(f"it has no channel {wanted!r}; it has {_listed(recording.channels)}")


def command_channel(recording: Recording, options: ReadOptions) -> Track | None:
    if options.command:
        return find_channel(recording, options.command)
    return next((channel for channel in recording.channels if channel.name.casefold() in COMMAND_NAMES), None)


def coil_channel(recording: Recording) -> Track | None:
    coils = (c for c in recording.channels if c.name.casefold() == COIL_NAME and unit_key(c.unit) in AMPERES_PER_UNIT)
    return next((coil for coil in coils if coil.samples.size), None)


def in_amperes(coil: Track) -> Floats:
    return coil.samples * AMPERES_PER_UNIT[unit_key(coil.unit)]


def sensor_channels(
    recording: Recording, options: ReadOptions, command: Track | None, count: int | None
) -> list[Track]:
    """`count` is how many the model expects, if there is one."""
    coil = coil_channel(recording)
    if options.channels:
        chosen = [find_channel(recording, name) for name in options.channels]
        if any(channel is coil for channel in chosen):
            raise DaqmonError("channel coil is the coil current; choose an accelerometer with --channel")
    else:
        others = [c for c in recording.channels if c is not command and c is not coil and c.samples.size]
        chosen = [channel for channel in others if unit_key(channel.unit) in G_PER_UNIT]
        if not chosen and len(others) not in (1, count):
            raise DaqmonError(f"choose the accelerometer with --channel; it has {_listed(recording.channels)}")
        chosen = chosen or others
    if len(chosen) != (count or min(len(chosen), _MOST_SENSORS)):
        expected = f"the model has {count} sensor(s)" if count else f"there can be {_MOST_SENSORS} sensors at most"
        raise DaqmonError(f"{expected}, and the file gives {_listed(chosen)}; choose with --channel or --command")
    if len({(channel.name, rate_hz(channel, options)) for channel in chosen}) < len(chosen):
        raise DaqmonError(f"two of the channels {_listed(chosen)} share a name; choose with --channel, by number")
    if len({rate_hz(channel, options) for channel in chosen}) > 1:
        raise DaqmonError(f"the channels {_listed(chosen)} differ in rate; choose with --channel")
    if not all(channel.samples.size for channel in chosen):
        raise DaqmonError("a chosen channel is empty; choose another with --channel")
    return chosen


def rate_hz(channel: Track, options: ReadOptions) -> float:
    rate = options.rate_hz or channel.rate_hz
    if rate is None:
        raise DaqmonError("it does not state its sample rate; give --rate HZ")
    if not _RATES_HZ[0] <= rate <= _RATES_HZ[1]:
        raise DaqmonError(f"a rate of {rate:g} S/s is outside 1 kS/s to 100 MS/s; if the file is wrong, give --rate HZ")
    return RATE_HZ if abs(rate / RATE_HZ - 1) < 2e-4 else rate  # the slack of a rounded time column


def setup(channel: Track, options: ReadOptions, range_g: float | None = None) -> Channel:
    rate = rate_hz(channel, options)
    return Channel(name=channel.name, range_g=range_g, low_rate_hz=rate if rate < _WHOLE_BAND_RATE_HZ else None)


def in_g(channel: Track, options: ReadOptions) -> Floats:
    unit = unit_key(options.unit or channel.unit)
    if options.scale_g:
        return channel.samples * options.scale_g
    if unit in G_PER_UNIT:
        return channel.samples * G_PER_UNIT[unit]
    if unit not in VOLTS_PER_UNIT:
        stated = f"is in {options.unit or channel.unit!r}, which is no acceleration" if unit else "has no unit"
        raise DaqmonError(
            f"channel {channel.name} {stated}; give --unit g, m/s2, V or mV, or --scale in g for each count"
        )
    if not options.sensitivity_mv_per_g:
        raise DaqmonError(f"channel {channel.name} is in volts; give the sensor's --sensitivity in mV/g")
    return channel.samples * VOLTS_PER_UNIT[unit] * 1e3 / options.sensitivity_mv_per_g


def as_pulse(samples: Floats) -> Floats:
    """A command of any size or sign, redrawn from 0 V at rest to 4 V, so that the default trigger fires half way."""
    swing = np.nan_to_num(samples - samples[0])
    extreme = swing[np.abs(swing).argmax()]
    rest = np.median(swing[np.abs(swing) <= 0.25 * abs(extreme)])
    on = swing[swing * np.sign(extreme) >= 0.5 * abs(extreme)]
    return np.asarray(4 * (swing - rest) / ((np.median(on) - rest) or 1))


def resampled(samples: Floats, rate: float, anchor: int = 0) -> tuple[Floats, int]:
    """At 25.6 kS/s, with a sample exactly where `anchor` was; and that sample's new place."""
    if rate == RATE_HZ:
        return samples, anchor
    ratio = Fraction(RATE_HZ / rate).limit_denominator(20_000)
    lead = -anchor % ratio.denominator

    result = resample_poly(np.pad(samples, (lead, 0), mode="edge"), ratio.numerator, ratio.denominator, padtype="edge")
    skipped = math.ceil(lead * ratio)
    return result[skipped:], int((anchor + lead) * ratio) - skipped


def resampled_command(volts: Floats, rate: float, anchor: int, new_anchor: int, length: int) -> Floats:
    """By straight lines, since a filter would ring at each edge."""
    places = anchor + (np.arange(length) - new_anchor) * rate / RATE_HZ
    return np.asarray(np.interp(places, np.arange(len(volts)), volts))
