"""Write captures, and the list of events, for other programs."""

import csv
import re
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TextIO

import numpy as np
import soundfile
from nptdms import ChannelObject, RootObject, TdmsFile, TdmsWriter

from daqmon.base.disk import atomic_write, write_text
from daqmon.domain.capture import Capture, Context
from daqmon.domain.event import Event
from daqmon.files.export_note import ExportNote
from daqmon.files.formats.comtrade import row_layout
from daqmon.files.formats.wav import Comment
from daqmon.files.recording import Track
from daqmon_models.arrays import RATE_HZ
from daqmon_models.measures import MEASURES
from daqmon_models.waveform import Conditions

FILE_NAME = "events.csv"
_COIL_COLUMNS = ("armature_ms", "steady_a", "cutoff_ms")
_EVENT_COLUMNS = (
    *("id", "time", "kind", "source", "simulated", "maintenance", "verdict", "fault", "channel", "reason", "evidence"),
    *(*(measure.key for measure in MEASURES), "idle_s", "model", "label"),
    *("advice", *Conditions.model_fields, "supply_percent", *(f"coil_{name}" for name in _COIL_COLUMNS)),
    *("sequence", "dead_time_ms", "close_open_ms", "recharge_s"),
)
_DECIMALS = 3


def write_events_csv(events: Iterable[Event], file: TextIO) -> None:
    """Write a heading and one row for each event."""
    writer = csv.DictWriter(file, _EVENT_COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for event in events:
        row, assessment = event.public(), event.assessment
        row |= (row["measures"] or {}) | event.context.conditions.model_dump()
        row |= {"advice": assessment.advice, "supply_percent": assessment.supply_percent}
        if assessment.coil:
            row |= {f"coil_{name}": getattr(assessment.coil, name) for name in _COIL_COLUMNS}
        row |= {"evidence": "; ".join(row["evidence"]), "idle_s": event.idle_s and round(event.idle_s, 1)}
        writer.writerow({column: _cell(value) for column, value in row.items()})


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, _DECIMALS)
    return escape_formula(value) if isinstance(value, str) else value


def escape_formula(cell: str) -> str:
    """Escape text so that a spreadsheet will not run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


SUFFIXES = {"csv": ".csv", "tdms": ".tdms", "wav": ".wav", "comtrade": ".cfg", "comtrade-float32": ".cfg"}
SAME_TIME_S = 0.001

_MOST_COUNTS = 2**15 - 1
_FULL_SCALE_COUNTS = 32_000  # short of that limit, so that no viewer shows a peak as clipped
_LONGEST_FIELD = 64
_LONGEST_NAME = 40
# TDMS has room for what is known of the site: a property of the file, and one for each of these fields of a channel.
_BREAKER = "breaker"
_SENSOR_FIELDS = {"sensor_setup": "identity", "sensor_position": "position", "sensor_mounting": "mounting"}


def export_capture(event: Event, capture: Capture, form: str, folder: Path, line_hz: int = 50) -> list[Path]:
    """Write one event, with time zero at its command, and return the files. Only `comtrade` rounds the samples."""
    context = capture.context
    tracks = [
        Track(channel.name, row.astype(np.float64), channel.unit, RATE_HZ, -context.pre_samples / RATE_HZ)
        for channel, row in zip(context.channels, capture.samples, strict=True)
    ]
    note = ExportNote.of(event)
    path = folder / f"{file_stem(event)}{SUFFIXES[form]}"
    if form.startswith("comtrade"):
        _write_comtrade(path, tracks, note, context.breaker, line_hz, lossless=form != "comtrade")
        return [path, path.with_suffix(".dat")]
    with atomic_write(path) as draft:
        if form == "tdms":
            _write_tdms(draft, tracks, note, context)
        else:
            {"csv": _write_csv, "wav": _write_wav}[form](draft, tracks, note)
    return [path]


def file_stem(event: Event) -> str:
    """An export's name. It has the breaker's in it, so that several breakers' files can share a folder."""
    breaker = re.sub(r"\W+", "-", event.context.breaker)[:_LONGEST_NAME]
    return f"event-{event.id:06}-{breaker.strip('-')}".removesuffix("-")


def same_event(one: Capture, other: Capture) -> bool:
    """Whether `other` is `one` again, but for the rounding of an export or a shorter window."""
    (channels, length), (other_channels, other_length) = one.samples.shape, other.samples.shape
    if (
        abs(one.context.time_s - other.context.time_s) > SAME_TIME_S
        or other_channels != channels
        or other_length > length
    ):
        return False
    ours, theirs = (np.nan_to_num(c.samples.astype(np.float64), posinf=0, neginf=0) for c in (one, other))
    step = np.abs(ours).max(axis=1, keepdims=True) / _FULL_SCALE_COUNTS
    return bool((np.abs(ours[:, :other_length] - theirs) <= step).all())


def _write_csv(path: Path, tracks: Sequence[Track], note: ExportNote) -> None:
    times_s = (tracks[0].start_s or 0) + np.arange(len(tracks[0].samples)) / RATE_HZ
    columns = np.column_stack([times_s, *(track.samples for track in tracks)])
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [[f"# {note.line}"], ["time (s)", *(escape_formula(f"{t.name} ({t.unit})") for t in tracks)]]
        )
        np.savetxt(file, columns, ["%.10f", *["%.9g"] * len(tracks)], delimiter=",", newline="\r\n")


def _write_wav(path: Path, tracks: Sequence[Track], note: ExportNote) -> None:
    comment = Comment(description=note.line, channels=[(t.name, t.unit) for t in tracks], start_s=tracks[0].start_s)
    with soundfile.SoundFile(path, "w", RATE_HZ, len(tracks), "FLOAT", format="WAV") as file:
        file.comment = comment.model_dump_json()
        file.write(np.array([track.samples for track in tracks]).T)


def _write_tdms(path: Path, tracks: Sequence[Track], note: ExportNote, context: Context) -> None:
    timing = {
        "wf_increment": 1 / RATE_HZ,
        "wf_start_offset": tracks[0].start_s,
        "wf_start_time": datetime.fromtimestamp(note.time_s or 0, UTC).replace(tzinfo=None),
        "wf_samples": len(tracks[0].samples),
    }
    objects = []
    for place, track in enumerate(tracks):
        group = "probe" if any(earlier.name == track.name for earlier in tracks[:place]) else "capture"
        site = {key: value for key, name in _SENSOR_FIELDS.items() if (value := getattr(context.channels[place], name))}
        properties = {"unit_string": track.unit, **timing, **site}
        objects.append(ChannelObject(group, track.name, track.samples.astype(np.float32), properties))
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
        channels.append(
            channel.model_copy(update={field: str(own[key]) for key, field in _SENSOR_FIELDS.items() if key in own})
        )
    return capture.with_context(breaker=str(file.properties.get(_BREAKER, "")), channels=tuple(channels))


def _write_comtrade(
    path: Path, tracks: Sequence[Track], note: ExportNote, station: str, line_hz: int, lossless: bool
) -> None:
    """Write the .cfg at `path` and its .dat: revision 1999 with 16-bit counts, or if `lossless` 2013 with floats."""
    form, revision = ("FLOAT32", 2013) if lossless else ("BINARY", 1999)
    count, time_s = len(tracks[0].samples), note.time_s or 0
    rows = np.empty(count, row_layout(form, len(tracks), 0))
    rows["number"], rows["ticks"] = np.arange(1, count + 1), np.round(np.arange(count) * 1e6 / RATE_HZ)
    # The format has no place for the note's details, so they go in the channels' free text.
    remarks = textwrap.wrap(" ".join(note.details), _LONGEST_FIELD)

    lines = [f"{_field(station)},{note.title},{revision}", f"{len(tracks)},{len(tracks)}A,0D"]
    for n, track in enumerate(tracks):
        remark = " ".join(remarks[n:] if track is tracks[-1] else remarks[n : n + 1])
        peak = track.peak or 1.0
        if lossless:
            rows["analog"][:, n], scale, limit = track.samples, 1.0, f"{peak:.6g}"
        else:
            scale, limit = float(f"{peak / _FULL_SCALE_COUNTS:.6g}"), str(_MOST_COUNTS)
            rows["analog"][:, n] = np.where(
                np.isfinite(track.samples), np.round(track.samples / scale), -_MOST_COUNTS - 1
            )
        lines.append(f"{n + 1},{_field(track.name)},,{remark},{track.unit},{scale:.6g},0,0,-{limit},{limit},1,1,P")
    stamps = [datetime.fromtimestamp(time_s, UTC) + timedelta(seconds=s) for s in (tracks[0].start_s or 0, 0)]
    lines += [str(line_hz), "1", f"{RATE_HZ},{count}", *(f"{at:%d/%m/%Y,%H:%M:%S.%f}" for at in stamps), form, "1"]
    if lossless:
        lines += ["0,0", "B,3"]  # UTC, from a host clock that is good to some seconds and knows of no leap second
    with atomic_write(path.with_suffix(".dat")) as draft:
        rows.tofile(draft)
    write_text(path, "".join(f"{line}\r\n" for line in lines))


def _field(text: str) -> str:
    return " ".join(text.replace(",", " ").split())[:_LONGEST_FIELD]
