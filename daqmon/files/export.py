"""Write captures, and the list of events, for other programs."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import TextIO

import numpy as np

from daqmon.base.disk import atomic_write
from daqmon.domain.capture import Capture
from daqmon.domain.event import Event
from daqmon.files.export_note import ExportNote
from daqmon.files.formats import comtrade
from daqmon.files.formats.delimited import escape_formula
from daqmon_models.measures import MEASURES
from daqmon_models.waveform import Conditions

SUFFIXES = {"csv": ".csv", "tdms": ".tdms", "wav": ".wav", "comtrade": ".cfg", "comtrade-float32": ".cfg"}
SAME_TIME_S = 0.001
_LONGEST_NAME = 40
_WRITERS = {"csv": "table:write_csv", "tdms": "tdms:write_tdms", "wav": "wav:write_wav"}  # by name, as the readers are

EVENT_LIST = "events.csv"
_COIL_COLUMNS = ("armature_ms", "steady_a", "cutoff_ms")
_EVENT_COLUMNS = (
    *("id", "time", "kind", "source", "simulated", "maintenance", "verdict", "fault", "channel", "reason", "evidence"),
    *(*(measure.key for measure in MEASURES), "idle_s", "model", "label"),
    *("advice", *Conditions.model_fields, "supply_percent", *(f"coil_{name}" for name in _COIL_COLUMNS)),
    *("sequence", "dead_time_ms", "close_open_ms", "recharge_s"),
)
_DECIMALS = 3


def export_capture(event: Event, capture: Capture, form: str, folder: Path, line_hz: int = 50) -> list[Path]:
    """Write one event, with time zero at its command, and return the files. Only `comtrade` rounds the samples."""
    note, path = ExportNote.of(event), folder / f"{file_stem(event)}{SUFFIXES[form]}"
    if form.startswith("comtrade"):
        return comtrade.write_pair(path, capture, note, line_hz, lossless=form != "comtrade")
    with atomic_write(path) as draft:
        resolve_name(f"daqmon.files.formats.{_WRITERS[form]}")(draft, capture, note)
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
    step = np.abs(ours).max(axis=1, keepdims=True) / comtrade.FULL_SCALE_COUNTS
    return bool((np.abs(ours[:, :other_length] - theirs) <= step).all())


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
