"""NI's TDMS files."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsChannel, TdmsFile, TdmsGroup
from nptdms.log import log_manager
from nptdms.scaling import get_scaling
from nptdms.timestamp import TdmsTimestamp

from daqmon.files.clock import LABVIEW_EPOCH_S
from daqmon.files.export_note import find_note
from daqmon.files.formats.axis import clock_axis, is_axis, with_own_axis
from daqmon.files.formats.header import Header, describe, read_header
from daqmon.files.formats.tdms_segments import SECONDS_PER_FRACTION, Joins, read_joins, seconds
from daqmon.files.recording import Recording, Track, as_samples, check_shape, with_unique_names

log_manager.set_level(logging.ERROR)

_NUMBERS, _TIMESTAMPS = "fiub", "M"  # kinds of NumPy type

_GroupTracks = list[tuple[TdmsChannel, Track]]  # a group's channels, each with its samples but no timing yet


def read_tdms(path: Path) -> Recording:
    """Read every numeric channel of a TDMS file, with its timing and unit."""
    # Raw timestamps, since NumPy's would wrap an absurd one round to any year.
    with path.open("rb") as stream, TdmsFile.open(stream, raw_timestamps=True) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        check_shape(sum(map(len, channels)), len(channels))
        joins = read_joins(path, channels)
        for channel in channels:  # npTDMS keeps the last segment's start
            channel.properties.update(joins[channel.path].first_properties)
        groups = [(group, _group_tracks(group, file.properties, joins)) for group in file.groups()]
        # A group of nothing but times serves the groups that have none.
        shared = [axis for _, found in groups if len(_axes(found)) == len(found) for axis in _axes(found)]
        tracks = [
            (f"{group.name}/", track)
            for group, found in groups
            for track in _timed(found, _axes(found) or shared, _header(group.properties).over(_header(file.properties)))
        ]
        note, stamp = find_note(str(file.properties.get("description"))), _header(file.properties).stamp
    # An export's sensor may share the coil's name, and is told from it by its unit.
    return Recording([track for _, track in tracks] if note else with_unique_names(tracks), "TDMS", note, stamp)


def _group_tracks(group: TdmsGroup, file_properties: Mapping[str, Any], joins: Mapping[str, Joins]) -> _GroupTracks:
    found = []
    for channel in group.channels():
        if channel.dtype.kind in _NUMBERS + _TIMESTAMPS:
            track, own = _track(channel, [channel.properties, group.properties, file_properties]), joins[channel.path]
            found.append((channel, replace(track, part_starts=own.part_starts, defect=track.defect or own.defect)))
    return found


def _axes(found: _GroupTracks) -> list[Track]:
    return [track for _, track in found if track.samples.size and not track.defect and is_axis(track)]


def _timed(found: _GroupTracks, axes: Sequence[Track], general: Header) -> Iterator[Track]:
    """A group's signals, each with the timing of its properties or of its time axis."""
    for channel, track in found:
        if track in axes or channel.dtype.kind == _TIMESTAMPS:
            continue
        header = _header(channel.properties).over(general)
        # LabVIEW gives a plain array a step of 1 s, and a start of 0.
        if header.rate_hz == 1 and axes:
            header = with_own_axis(replace(header, rates_hz=()), track, axes)
        elif not header.start_s:
            header = with_own_axis(header, track, axes)
        timed, began = describe(track, header), channel.properties.get("wf_start_time")
        if isinstance(began, TdmsTimestamp) and timed.zero_time_s is None:
            timed = replace(timed, zero_time_s=LABVIEW_EPOCH_S + seconds(began))
        yield timed


def _header(properties: Mapping[str, Any]) -> Header:
    """Interpret properties as a header. A waveform's own `wf_` properties override any others."""
    plain = [(name, value) for name, value in properties.items() if isinstance(value, int | float | str)]
    waveform = read_header((name, value) for name, value in plain if name.startswith("wf_"))
    added = read_header((name, value) for name, value in plain if not name.startswith("wf_"))
    return replace(waveform, start_s=waveform.start_s or added.start_s or waveform.start_s).over(added)


def _track(channel: TdmsChannel, scopes: Sequence[Mapping[str, Any]]) -> Track:
    unit = str(channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription") or "") or None
    if channel.dtype.kind == _TIMESTAMPS:
        stamps = channel[:]
        if not len(stamps):
            return Track(channel.name, np.empty(0))
        offsets_s = stamps.seconds - stamps.seconds[0] + stamps.second_fractions * SECONDS_PER_FRACTION
        return clock_axis(channel.name, offsets_s, LABVIEW_EPOCH_S + int(stamps.seconds[0]))
    if scale := next(filter(None, map(_unusable_scale, scopes)), None):
        defect = f"has a {scale} scale, which cannot be applied; save it scaled"
        return Track(channel.name, np.full(len(channel), np.nan, np.float32), unit, defect=defect)
    return Track(channel.name, as_samples(channel[:]), unit)


def _unusable_scale(properties: Mapping[str, Any]) -> str | None:
    """The type of a scale that npTDMS does not know, for which it would give the raw values."""
    kinds = [str(value) for name, value in properties.items() if name.endswith("]_Scale_Type")]
    is_applied = properties.get("NI_Scaling_Status") == "scaled" or properties.get("NI_Number_Of_Scales") == 0
    if kinds and not is_applied and get_scaling(properties, {}, {}) is None:
        return " and ".join(kinds)[:100]
    return None
