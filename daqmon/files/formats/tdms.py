"""NI's TDMS files."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import ChannelObject, RootObject, TdmsChannel, TdmsFile, TdmsGroup, TdmsWriter
from nptdms.log import log_manager
from nptdms.scaling import get_scaling
from nptdms.timestamp import TdmsTimestamp

from daqmon.files.axis import is_axis, own_axis_timing, stated_timing
from daqmon.files.clock import DAY_S, LABVIEW_EPOCH_S
from daqmon.files.limits import refuse_if_too_many
from daqmon.files.note import Note, find_note
from daqmon.files.recording import Recording, Track, as_samples, with_unique_names
from daqmon.files.stated import Stated, read_settings
from daqmon_models.arrays import RATE_HZ

log_manager.set_level(logging.ERROR)

_SECONDS_PER_FRACTION = 2.0**-64
_NUMBERS, _TIMESTAMPS = "fiub", "M"  # kinds of NumPy type

_Found = list[tuple[TdmsChannel, Track]]  # a group's channels, each with its samples but no timing yet


def read_tdms(path: Path) -> Recording:
    # Raw timestamps, since NumPy's would wrap an absurd one round to any year.
    with path.open("rb") as stream, TdmsFile.open(stream, raw_timestamps=True) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        refuse_if_too_many(sum(map(len, channels)), len(channels))
        groups = [(group, _found(group, file.properties)) for group in file.groups()]
        # A group of nothing but times serves the groups that have none.
        shared = [axis for _, found in groups if len(_axes(found)) == len(found) for axis in _axes(found)]
        tracks = [
            (f"{group.name}/", track)
            for group, found in groups
            for track in _timed(found, _axes(found) or shared, _stated(group.properties).over(_stated(file.properties)))
        ]
        note = find_note(str(file.properties.get("description")))
    # An export's sensor may share the coil's name, and is told from it by its unit.
    return Recording([track for _, track in tracks] if note else with_unique_names(tracks), note)


def write_tdms(path: Path, tracks: Sequence[Track], note: Note) -> None:
    timing = {
        "wf_increment": 1 / RATE_HZ,
        "wf_start_offset": tracks[0].start_s,
        "wf_start_time": datetime.fromtimestamp(note.time_s or 0, UTC).replace(tzinfo=None),
        "wf_samples": len(tracks[0].samples),
    }
    objects = []
    for place, track in enumerate(tracks):
        group = "probe" if any(earlier.name == track.name for earlier in tracks[:place]) else "capture"
        properties = {"unit_string": track.unit, **timing}
        objects.append(ChannelObject(group, track.name, track.samples.astype(np.float32), properties))
    with TdmsWriter(str(path)) as writer:
        writer.write_segment([RootObject({"description": note.line}), *objects])


def _found(group: TdmsGroup, file_properties: Mapping[str, Any]) -> _Found:
    return [
        (channel, _track(channel, [channel.properties, group.properties, file_properties]))
        for channel in group.channels()
        if channel.dtype.kind in _NUMBERS + _TIMESTAMPS
    ]


def _axes(found: _Found) -> list[Track]:
    return [track for _, track in found if track.samples.size and not track.flaw and is_axis(track)]


def _timed(found: _Found, axes: Sequence[Track], general: Stated) -> Iterator[Track]:
    for channel, track in found:
        if track in axes or channel.dtype.kind == _TIMESTAMPS:
            continue
        stated = _stated(channel.properties).over(general)
        timing = stated_timing(stated)
        # LabVIEW gives a plain array a step of 1 s, and a start of 0.
        if timing.rate_hz == 1 or not timing.start_s:
            timing = own_axis_timing(
                track, axes, replace(stated, rates_hz=()) if timing.rate_hz == 1 and axes else stated
            )
        began = channel.properties.get("wf_start_time")
        if isinstance(began, TdmsTimestamp) and timing.zero_time_s is None:
            timing = replace(timing, zero_time_s=_since_1970_s(began))
        yield timing.on(replace(track, unit=track.unit or stated.unit))


def _stated(properties: Mapping[str, Any]) -> Stated:
    """A waveform's own properties outrank any that the program which wrote it added."""
    plain = [(name, value) for name, value in properties.items() if isinstance(value, int | float | str)]
    waveform = read_settings((name, value) for name, value in plain if name.startswith("wf_"))
    added = read_settings((name, value) for name, value in plain if not name.startswith("wf_"))
    return replace(waveform, start_s=waveform.start_s or added.start_s or waveform.start_s).over(added)


def _track(channel: TdmsChannel, scopes: Sequence[Mapping[str, Any]]) -> Track:
    unit = str(channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription") or "") or None
    if channel.dtype.kind == _TIMESTAMPS:
        stamps = channel[:]
        if not len(stamps):
            return Track(channel.name, np.empty(0))
        whole_s = int(stamps.seconds[0])
        # From the day before, so that the axis is not taken to start just after a time zero.
        times_s = stamps.seconds - whole_s + stamps.second_fractions * _SECONDS_PER_FRACTION + DAY_S
        return Track(channel.name, times_s, "s", zero_time_s=LABVIEW_EPOCH_S + whole_s - DAY_S)
    if scale := next(filter(None, map(_unusable_scale, scopes)), None):
        flaw = f"has a {scale} scale, which cannot be applied; save it scaled"
        return Track(channel.name, np.full(len(channel), np.nan, np.float32), unit, flaw=flaw)
    return Track(channel.name, as_samples(channel[:]), unit)


def _unusable_scale(properties: Mapping[str, Any]) -> str | None:
    """npTDMS gives the raw values, with only a warning, where it does not know a scale."""
    kinds = [str(value) for name, value in properties.items() if name.endswith("]_Scale_Type")]
    is_applied = properties.get("NI_Scaling_Status") == "scaled" or properties.get("NI_Number_Of_Scales") == 0
    if kinds and not is_applied and get_scaling(properties, {}, {}) is None:
        return " and ".join(kinds)[:100]
    return None


def _since_1970_s(stamp: TdmsTimestamp) -> float:
    return float(LABVIEW_EPOCH_S + int(stamp.seconds) + int(stamp.second_fractions) * _SECONDS_PER_FRACTION)
