"""COMTRADE (IEEE C37.111): any revision in, the 2013 revision out."""

import re
from datetime import UTC, datetime
from pathlib import Path

import comtrade
import numpy as np

from daqmon.base.decoding import decode
from daqmon.base.durable import replacing, write_text
from daqmon.base.errors import DaqmonError
from daqmon.files.recording import SIMULATED_MARK, Recording, Track, rate_of, refuse_if_too_many
from daqmon_models.arrays import RATE_HZ


def partner(path: Path, suffix: str) -> Path | None:
    """The other file of a .cfg and .dat pair."""
    return next((other for other in map(path.with_suffix, (suffix, suffix.upper())) if other.is_file()), None)


def read_comtrade(path: Path) -> Recording:
    with path.open("rb") as file:
        # The configuration is text, and comes first even in a combined file.
        text = decode(re.split(rb"(?i)\s*--- *file type: *(?:INF|HDR|DAT)", file.read(1_000_000))[0])
    text = re.sub(r"(?i)^\s*--- *file type.*\n", "", text)
    header = comtrade.Cfg(ignore_warnings=True)
    refuse_if_too_many(0, int(text.splitlines()[1].split(",")[0]))
    header.read(text)
    samples = header.sample_rates[-1][1]
    refuse_if_too_many(samples * header.channels_count)

    record = comtrade.Comtrade(ignore_warnings=True, use_numpy_arrays=True, use_double_precision=True)
    if path.suffix.lower() == ".cff":
        record.load(str(path))
    elif data := partner(path, ".dat"):
        record.read(text, decode(data.read_bytes()).splitlines() if header.ft.upper() == "ASCII" else data.read_bytes())
    else:
        raise DaqmonError(f"its data file {path.with_suffix('.dat').name} is missing")
    if samples > 1 and record.time[-1] <= 0:
        raise DaqmonError(f"its data stops short of the {samples} samples that its configuration states")
    if len({rate for rate, _ in header.sample_rates}) > 1:
        raise DaqmonError("it has several sample rates; save the part to analyse at one rate")

    rate_hz, start_s = header.sample_rates[0][0] or rate_of(np.asarray(record.time)), -record.trigger_time
    rows = zip([*header.analog_channels, *header.status_channels], [*record.analog, *record.status], strict=True)
    channels = [
        Track(c.name, np.asarray(row, np.float64), getattr(c, "uu", "") or None, rate_hz, start_s) for c, row in rows
    ]
    time_s = record.trigger_timestamp.replace(tzinfo=UTC).timestamp()
    return Recording(channels, SIMULATED_MARK in header.rec_dev_id, time_s if time_s > 0 else None)


def write_comtrade(path: Path, channels: list[Track], station: str, description: str, time_s: float) -> None:
    """`path` is the .cfg; the .dat beside it holds 32-bit floats, so nothing is rounded."""

    def field(text: str) -> str:
        return text.replace(",", " ")[:64]

    def stamp(at_s: float) -> str:
        return datetime.fromtimestamp(at_s, UTC).strftime("%d/%m/%Y,%H:%M:%S.%f")

    count = len(channels[0].samples)
    lines = [
        f"{field(station)},{field(description)},2013",
        f"{len(channels)},{len(channels)}A,0D",
        *(
            f"{n},{field(c.name)},,,{c.unit},1,0,0,{-(c.peak or 1):.6g},{c.peak or 1:.6g},1,1,P"
            for n, c in enumerate(channels, 1)
        ),
        *("0", "1", f"{RATE_HZ},{count}", stamp(time_s + channels[0].start_s), stamp(time_s), "FLOAT32", "1"),
        "0,0",  # the times are UTC
        "B,3",  # from a host clock, good to some seconds, that knows nothing of leap seconds
    ]
    rows = np.empty(count, [("number", "<u4"), ("microseconds", "<u4"), ("values", "<f4", (len(channels),))])
    rows["number"], rows["microseconds"] = np.arange(1, count + 1), np.round(np.arange(count) * 1e6 / RATE_HZ)
    rows["values"] = np.array([channel.samples for channel in channels]).T
    with replacing(path.with_suffix(".dat")) as draft:
        rows.tofile(draft)
    write_text(path, "".join(f"{line}\r\n" for line in lines))
