"""NI's formats: TDMS and LVM."""

import logging
import re
from datetime import UTC, datetime
from pathlib import Path

import lvm_read
import numpy as np
from nptdms import ChannelObject, RootObject, TdmsFile, TdmsWriter
from nptdms.log import log_manager

from daqmon.files.recording import SIMULATED_MARK, Recording, Track, refuse_if_too_many, without_padding
from daqmon_models.arrays import RATE_HZ

log_manager.set_level(logging.ERROR)


def _rate_hz(step_s: float | None) -> float | None:
    return float(f"{1 / step_s:.6g}") if step_s and step_s > 0 else None


def read_tdms(path: Path) -> Recording:
    with path.open("rb") as stream, TdmsFile.open(stream) as file:
        found = [c for group in file.groups() for c in group.channels() if c.dtype.kind in "fiub"]
        refuse_if_too_many(sum(map(len, found)), len(found))
        names = [c.name for c in found]
        channels = [
            Track(
                c.name if names.count(c.name) == 1 else f"{c.group_name}/{c.name}",
                np.asarray(c[:], dtype=np.float64),
                c.properties.get("unit_string") or c.properties.get("NI_UnitDescription") or None,
                _rate_hz(c.properties.get("wf_increment")),
                float(c.properties.get("wf_start_offset", 0)),
            )
            for c in found
        ]
        began = found[0].properties.get("wf_start_time") if found else None
        # LabVIEW writes its own epoch, 1904, for no time at all.
        time_s = max(began.astype("datetime64[us]").astype(float) / 1e6, 0) if isinstance(began, np.datetime64) else 0
        return Recording(channels, SIMULATED_MARK in str(file.properties.get("description")), time_s or None)


def write_tdms(path: Path, channels: list[Track], description: str, time_s: float) -> None:
    timing = {
        "wf_increment": 1 / RATE_HZ,
        "wf_start_offset": channels[0].start_s,
        "wf_start_time": datetime.fromtimestamp(time_s, UTC).replace(tzinfo=None),
        "wf_samples": len(channels[0].samples),
    }
    objects = [
        ChannelObject("capture", c.name, c.samples.astype(np.float32), {"unit_string": c.unit, **timing})
        for c in channels
    ]
    with TdmsWriter(str(path)) as writer:
        writer.write_segment([RootObject({"description": description}), *objects])


def is_lvm(text: str) -> bool:
    return text.lstrip().startswith("LabVIEW Measurement")


def read_lvm(text: str) -> Recording:
    """Segments stay apart, since nothing says that one carries on where the last stopped."""
    # lvm_read takes every empty line for the start of a segment. Its `read` is avoided: it loads and writes pickles.
    lines = [line for line in text.splitlines() if line.strip("\t, ")]
    tidy = re.sub(r"(?m)^((Notes[\t,].*\n)?Channels[\t,])", r"\n\1", "\n".join(lines) + "\n")
    file = lvm_read.read_str(tidy)
    first_header_column = 0 if file.get("X_Columns") == "No" else 1
    channels = []
    for number in range(file["Segments"]):
        segment = file[number]
        for column, (name, values) in enumerate(
            zip(segment.get("Channel names", []), np.transpose(segment["data"]), strict=False)
        ):
            if name not in ("X_Value", "Comment"):
                unit, step_s, start_s = (
                    next(iter(segment.get(key, [])[column - first_header_column :]), None)
                    for key in ("Y_Unit_Label", "Delta_X", "X0")
                )
                name = f"{name} (segment {number + 1})" if number else name
                channels.append(
                    Track(name, without_padding(values), unit or None, _rate_hz(step_s), np.nan_to_num(start_s or 0))
                )
    return Recording(channels)
