"""NI's TDMS files, with a check that their segments join. npTDMS joins them all without one."""

import logging
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from nptdms import ChannelObject, RootObject, TdmsChannel, TdmsFile, TdmsGroup, TdmsWriter
from nptdms.log import log_manager
from nptdms.reader import TdmsReader
from nptdms.scaling import get_scaling
from nptdms.timestamp import TdmsTimestamp

from daqmon.domain.capture import Capture
from daqmon.files.clock import LABVIEW_EPOCH_S
from daqmon.files.export_note import ExportNote, find_note
from daqmon.files.formats.axis import clock_axis, is_axis, with_own_axis
from daqmon.files.formats.dialects import PLAIN, SettingRole
from daqmon.files.formats.header import Header, describe, read_header, split_key
from daqmon.files.recording import Recording, Track, as_samples, check_shape, with_unique_names
from daqmon_models.arrays import RATE_HZ

log_manager.set_level(logging.ERROR)

_NUMBERS, _TIMESTAMPS = "fiub", "M"  # kinds of NumPy type
_SECONDS_PER_FRACTION = 2.0**-64
_STARTS = ("wf_start_time", "wf_start_offset")  # their sum is the time of a segment's first sample
_CONSTANT_ROLES = (SettingRole.RATE, SettingRole.STEP, SettingRole.UNIT)
_SLACK_S = 1e-4  # of a segment's start, which may be rounded
# What an export says of its site: a property of the file, and one for each of these fields of a channel.
_BREAKER = "breaker"
_SENSOR_FIELDS = {"sensor_setup": "identity", "sensor_position": "position", "sensor_mounting": "mounting"}

_History = dict[int, Any]  # a property's values, each under a count of the channel's samples
_GroupTracks = list[tuple[TdmsChannel, Track]]  # a group's channels, each with its samples but no timing yet


class _SegmentReader(TdmsReader):  # type: ignore[misc]
    """npTDMS's reader, which here notes each segment. It has no public way to give one segment's properties."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._segment = 0
        # By channel: the numbers of the segments that list it, and how many samples it has after each.
        self._listed_in: dict[str, list[int]] = defaultdict(lambda: [0])
        self.counts: dict[str, list[int]] = defaultdict(lambda: [0])
        self._stated: dict[str, list[tuple[int, str, Any]]] = defaultdict(list)  # by object: segment, name and value
        self.read_metadata()

    def _update_object_metadata(self, segment: Any, *others: Any) -> None:
        super()._update_object_metadata(segment, *others)
        self._segment += 1
        for member in segment.ordered_objects:
            self._listed_in[member.path].append(self._segment)
            self.counts[member.path].append(self._get_or_create_object(member.path).num_values)

    def _update_object_properties(self, properties: Mapping[str, Any] | None, *others: Any) -> None:
        for path, stated in (properties or {}).items():
            self._stated[path] += [(self._segment, name, value) for name, value in stated if _bears_on_joins(name)]
        super()._update_object_properties(properties, *others)

    def histories(self, channel: TdmsChannel, owner: str) -> dict[str, _History]:
        """The properties of the object at the path `owner`, each value under the channel's samples before it."""
        found: dict[str, _History] = defaultdict(dict)
        for segment, name, value in self._stated[owner]:
            last_before = bisect_left(self._listed_in[channel.path], segment) - 1
            found[name][self.counts[channel.path][last_before]] = value
        return found


def read_tdms(path: Path) -> Recording:
    """Read every numeric channel of a TDMS file, with its timing and unit."""
    # Raw timestamps, since NumPy's would wrap an absurd one round to any year.
    with path.open("rb") as stream, TdmsFile.open(stream, raw_timestamps=True) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        check_shape(sum(map(len, channels)), len(channels))
        with path.open("rb") as again:
            segments = _SegmentReader(again)
        groups = [(group, _group_tracks(group, file.properties, segments)) for group in file.groups()]
        file_header = _header(file.properties)
        # A group of nothing but times serves the groups that have none.
        shared = [axis for _, found in groups if len(_axes(found)) == len(found) for axis in _axes(found)]
        tracks = [
            (f"{group.name}/", track)
            for group, found in groups
            for track in _timed(found, _axes(found) or shared, _header(group.properties).over(file_header))
        ]
        note = find_note(str(file.properties.get("description")))
    # An export's sensor may share the coil's name, and is told from it by its unit.
    channels = [track for _, track in tracks] if note else with_unique_names(tracks)
    return Recording(channels, "TDMS", note, file_header.stamp)


def _group_tracks(group: TdmsGroup, file_properties: Mapping[str, Any], segments: _SegmentReader) -> _GroupTracks:
    found = []
    for channel in group.channels():
        if channel.dtype.kind not in _NUMBERS + _TIMESTAMPS:
            continue
        histories = _histories(segments, channel, group)
        # npTDMS keeps the last value of a property that changes.
        channel.properties.update({name: values[0] for name, values in histories.items() if len(values) > 1})
        track = _track(channel, [channel.properties, group.properties, file_properties])
        part_starts = tuple(sorted(set(segments.counts[channel.path]) - {0, len(channel)}))
        defect = track.defect or _change(histories) or _gap(histories)
        found.append((channel, replace(track, part_starts=part_starts, defect=defect)))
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
            timed = replace(timed, zero_time_s=LABVIEW_EPOCH_S + _seconds(began))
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
        offsets_s = stamps.seconds - stamps.seconds[0] + stamps.second_fractions * _SECONDS_PER_FRACTION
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


@lru_cache(maxsize=1_000)
def _bears_on_joins(name: str) -> bool:
    """Whether a property gives a start, or else a step, unit or scale, which must not change."""
    is_scale = name.startswith("NI_Scale[") or name == "NI_UnitDescription"
    return is_scale or name in _STARTS or PLAIN.role(split_key(name)[0]) in _CONSTANT_ROLES


def _histories(segments: _SegmentReader, channel: TdmsChannel, group: TdmsGroup) -> dict[str, _History]:
    """A channel's properties and those that it inherits, each value under the first sample that it describes."""
    inherited = segments.histories(channel, "/") | segments.histories(channel, group.path)
    histories = {name: _by_first_sample(history) for name, history in inherited.items()}
    for name, history in segments.histories(channel, channel.path).items():
        values = histories[name] = _by_first_sample(history)
        # No sample follows this value, so it corrects the one before. A group's may be meant for a later channel.
        if len(channel) and len(channel) in values:
            correction = values.pop(len(channel))
            values[max(values)] = correction
    return histories


def _seconds(time: object) -> float:
    """A timestamp in seconds since 1904, or a number as it is; 0 for anything else."""
    if isinstance(time, TdmsTimestamp):
        return int(time.seconds) + int(time.second_fractions) * _SECONDS_PER_FRACTION
    return float(time) if isinstance(time, int | float) else 0.0


def _by_first_sample(history: _History) -> _History:
    """A property's values, each under the first sample that it describes. `history` has the samples before each."""
    firsts = list(history)
    if firsts[0] > 0:  # LabVIEW may write the properties after their samples
        firsts = [0, *firsts[:-1]]
    return dict(zip(firsts, history.values(), strict=True))


def _change(histories: Mapping[str, _History]) -> str | None:
    """A clause, if the step, the unit or the scale changes between segments."""
    for name, history in histories.items():
        if name in _STARTS:
            continue
        for first, value in history.items():
            are_floats = isinstance(value, float) and isinstance(history[0], float)
            is_same = math.isclose(value, history[0], rel_tol=1e-6) if are_floats else value == history[0]
            if first and not is_same:
                return f"changes its {name[:60]} after sample {first}; save each part in a file of its own"
    return None


def _gap(histories: Mapping[str, _History]) -> str | None:
    """A clause, if a segment states a new start that is not where the samples before it end."""
    starts = [histories[name] for name in _STARTS if name in histories]
    step_s = _seconds(histories.get("wf_increment", {}).get(0))
    if not step_s:
        return None
    latest_s = [0.0] * len(starts)  # how far each has moved since the first segment
    for first in sorted({first for history in starts for first in history}):
        before_s = sum(latest_s)
        for number, history in enumerate(starts):
            if first in history:
                latest_s[number] = _seconds(history[first]) - _seconds(history[0])
        late_s = sum(latest_s) - first * step_s
        # A start that is only repeated is that of the whole channel.
        if sum(latest_s) != before_s and abs(late_s) > max(_SLACK_S, step_s / 2):
            return (
                f"has a segment after sample {first} that starts {1e3 * abs(late_s):.1f} ms"
                f" {'late' if late_s > 0 else 'early'}, so its parts do not join; save each in a file of its own"
            )
    return None


def write_tdms(path: Path, capture: Capture, note: ExportNote) -> None:
    """Write a capture as waveforms, with what is known of its site."""
    context = capture.context
    timing = {
        "wf_increment": 1 / RATE_HZ,
        "wf_start_offset": -context.pre_samples / RATE_HZ,
        "wf_start_time": datetime.fromtimestamp(note.time_s or 0, UTC).replace(tzinfo=None),
        "wf_samples": capture.samples.shape[1],
    }
    objects: list[ChannelObject] = []
    for channel, row in zip(context.channels, capture.samples, strict=True):
        group = "probe" if any(earlier.channel == channel.name for earlier in objects) else "capture"
        site = {key: value for key, field in _SENSOR_FIELDS.items() if (value := getattr(channel, field))}
        objects.append(ChannelObject(group, channel.name, row, {"unit_string": channel.unit, **timing, **site}))
    with TdmsWriter(str(path)) as writer:
        writer.write_segment([RootObject({"description": note.line, _BREAKER: context.breaker}), *objects])


def with_site(capture: Capture, path: Path) -> Capture:
    """A capture that was read from `path`, with the breaker and the sensors' details if the file states them."""
    if path.suffix.lower() != ".tdms":
        return capture
    file = TdmsFile.read_metadata(path)
    stated = {channel.name: channel.properties for group in reversed(file.groups()) for channel in group.channels()}
    channels = []
    for channel in capture.context.channels:
        own = stated.get(channel.name, {})
        site = {field: str(own[key]) for key, field in _SENSOR_FIELDS.items() if key in own}
        channels.append(channel.model_copy(update=site))
    return capture.with_context(breaker=str(file.properties.get(_BREAKER, "")), channels=tuple(channels))
