"""Write captures for other programs."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from daqmon.base.durable import replacing, write_text
from daqmon.base.text import utc
from daqmon.domain.capture import Capture
from daqmon.domain.event import Event
from daqmon.files import comtrade_file, labview, wav
from daqmon.files.event_list import inert
from daqmon.files.recording import SIMULATED_MARK, Track
from daqmon_models.arrays import RATE_HZ

SUFFIXES = {"csv": ".csv", "tdms": ".tdms", "wav": ".wav", "comtrade": ".cfg"}


def export_capture(event: Event, capture: Capture, form: str, folder: Path) -> list[Path]:
    """Time zero is the command. Nothing is rounded, so an export reads back as the same capture."""
    context = capture.context
    channels = [
        Track(channel.name, row.astype(np.float64), channel.unit, RATE_HZ, -context.pre_samples / RATE_HZ)
        for channel, row in zip(context.channels, capture.samples, strict=True)
    ]
    description = f"{SIMULATED_MARK if context.simulated else 'daqmon'} event {event.id}"
    path = folder / f"event-{event.id:06}{SUFFIXES[form]}"
    if form == "comtrade":
        comtrade_file.write_comtrade(path, channels, context.breaker, description, context.time_s)
        return [path, path.with_suffix(".dat")]
    if form == "csv":
        write_text(path, _capture_csv(channels, f"# {description} at {utc(context.time_s)}"))
        return [path]
    with replacing(path) as draft:
        if form == "wav":
            wav.write_wav(draft, channels, description)
        else:
            labview.write_tdms(draft, channels, description, context.time_s)
    return [path]


def _capture_csv(channels: Sequence[Track], title: str) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([[title], ["time (s)", *(inert(f"{c.name} ({c.unit})") for c in channels)]])
    times_s = channels[0].start_s + np.arange(len(channels[0].samples)) / RATE_HZ
    columns = np.column_stack([times_s, *(channel.samples for channel in channels)])
    np.savetxt(text, columns, ["%.10f", *["%.9g"] * len(channels)], delimiter=",", newline="\r\n")
    return text.getvalue()
