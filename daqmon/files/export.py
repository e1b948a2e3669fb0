"""Write captures for other programs."""

import re
from pathlib import Path

import numpy as np

from daqmon.base.durable import replacing
from daqmon.domain.capture import Capture
from daqmon.domain.event import Event
from daqmon.files.formats import comtrade, table, tdms, wav
from daqmon.files.note import Note
from daqmon.files.recording import Track
from daqmon_models.arrays import RATE_HZ

SUFFIXES = {"csv": ".csv", "tdms": ".tdms", "wav": ".wav", "comtrade": ".cfg", "comtrade-float32": ".cfg"}
SAME_TIME_S = 0.001

_WRITERS = {"csv": table.write_table, "tdms": tdms.write_tdms, "wav": wav.write_wav}
_LONGEST_NAME = 40


def export_capture(event: Event, capture: Capture, form: str, folder: Path, line_hz: int = 50) -> list[Path]:
    """Time zero is the command. Only `comtrade` rounds the samples; the other forms read back exactly."""
    context = capture.context
    tracks = [
        Track(channel.name, row.astype(np.float64), channel.unit, RATE_HZ, -context.pre_samples / RATE_HZ)
        for channel, row in zip(context.channels, capture.samples, strict=True)
    ]
    note = Note.of(event)
    path = folder / f"{file_stem(event)}{SUFFIXES[form]}"
    if form not in _WRITERS:
        comtrade.write_pair(path, tracks, note, context.breaker, line_hz, lossless=form != "comtrade")
        return [path, path.with_suffix(".dat")]
    with replacing(path) as draft:
        _WRITERS[form](draft, tracks, note)
    return [path]


def file_stem(event: Event) -> str:
    """With the breaker's name, so that several breakers' files can share a folder."""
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
