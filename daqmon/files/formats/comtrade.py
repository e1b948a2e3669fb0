"""COMTRADE (IEEE C37.111), as a pair of files, a combined file or a zipped pair.

The `comtrade` package parses the configuration. NumPy reads the samples, which that package does one at a time.
"""

import math
import re
import textwrap
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daqmon.base.disk import atomic_write, write_text
from daqmon.base.errors import DaqmonError
from daqmon.base.text import DAY_S
from daqmon.domain.capture import Capture
from daqmon.files.clock import clock_s, possible_days, since_1970_s
from daqmon.files.export_note import ExportNote, find_note
from daqmon.files.formats.axis import even_rate_hz
from daqmon.files.formats.delimited import BlockReader, Syntax, text_of
from daqmon.files.recording import MOST_TEXT_BYTES, Recording, Samples, Track, as_samples, check_bytes, check_shape
from daqmon_models.arrays import RATE_HZ

FULL_SCALE_COUNTS = 32_000  # of an export: short of the limit, so that no viewer shows a peak as clipped

_MOST_COUNTS = 2**15 - 1
_LONGEST_FIELD = 64
_MOST_CONFIGURATION_BYTES = 1_000_000
_BINARY_TYPES = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_MISSING = {"BINARY": -(2**15), "BINARY32": -(2**31), "ASCII": 99_999}
_MISSING_IN_1991_ASCII = 999_999
_STATUS_BITS = 16
_FIRST_NUMBER_FIELD, _ANALOG_FIELDS = 5, 13
_SAME_RATE = 0.005  # a recorder that tracks the mains frequency changes its rate by less
_SOON_S = 0.002  # a change of rate so soon after the trigger belongs to it
_GAP_STEPS = 1.5
_FIRST_STEPS = 100
_RISING_SHARE = 0.9  # of the steps, in a column that counts
_SECTION = re.compile(rb"--- ?file type: ?(\w+)[^\n]{0,100}\n", re.I)
_STAMP = re.compile(r"(\d+)[/.-](\d+)[/.-](\d+) *, *(\S+)")
_TIME_CODE = re.compile(r"([-+]?)(\d\d?)(?:[h:](\d\d))?t?", re.I)

_Rows = tuple[NDArray[Any], NDArray[Any], list[NDArray[Any]], list[NDArray[Any]]]  # numbers, ticks, analog, status


@dataclass(frozen=True)
class _Configuration:
    header: Any  # the package's
    note: ExportNote | None
    trigger_s: float  # after the first sample
    trigger_time_s: float | None
    tick_s: float  # of the samples' own stamps
    is_rounded: bool  # whether both stamps are whole seconds, and so do not place the trigger


def partner(path: Path, suffix: str) -> Path | None:
    """The other file of a .cfg and .dat pair."""
    return next((other for other in map(path.with_suffix, (suffix, suffix.upper())) if other.is_file()), None)


def pair_of(path: Path) -> list[Path]:
    """Both files of the .cfg and .dat pair that `path` belongs to; just `path` if it is a file of another kind."""
    if path.suffix.lower() not in (".cfg", ".dat"):
        return [path]
    return [path, *filter(None, (partner(path, ".cfg"), partner(path, ".dat")))]


def read_pair(path: Path) -> Recording:
    """Read a .cfg file and the .dat beside it."""
    configuration, data = _configuration(path.read_bytes()), partner(path, ".dat")
    if data is None:
        raise DaqmonError(f"its data file {path.with_suffix('.dat').name} is missing")
    check_bytes(data.stat().st_size)
    return _recording(configuration, data.read_bytes())


def zipped_records(archive: zipfile.ZipFile) -> list[str]:
    """The names of the .cfg and .cff files in a zip."""
    names = (name for name in archive.namelist() if not PurePosixPath(name).name.startswith("."))
    return [name for name in names if name.lower().endswith((".cfg", ".cff"))]


def read_zip(path: Path) -> Recording:
    """Read a zip that holds exactly one record."""
    with zipfile.ZipFile(path) as archive:
        records = zipped_records(archive)
        if len(records) != 1:
            raise DaqmonError(f"it holds {len(records)} COMTRADE records instead of one; unpack it")
        check_bytes(sum(member.file_size for member in archive.infolist()), expanded=True)
        if records[0].lower().endswith(".cff"):
            return read_cff(zipfile.Path(archive, records[0]))
        wanted = PurePosixPath(records[0]).with_suffix(".dat")
        data = next((name for name in archive.namelist() if name.lower() == str(wanted).lower()), None)
        if data is None:
            raise DaqmonError(f"its data file {wanted.name} is missing")
        return _recording(_configuration(archive.read(records[0])), archive.read(data))


def read_cff(path: Path | zipfile.Path) -> Recording:
    """Read a combined file."""
    content = path.read_bytes()
    sections = list(_SECTION.finditer(content, 0, _MOST_CONFIGURATION_BYTES))
    names = [section[1].upper() for section in sections]
    if names[:1] != [b"CFG"] or b"DAT" not in names:
        raise DaqmonError("it is not a combined COMTRADE file: it lacks a CFG or a DAT section")
    configuration = _configuration(content[sections[0].end() : sections[1].start()])
    return _recording(configuration, memoryview(content)[sections[names.index(b"DAT")].end() :])


def _configuration(content: bytes) -> _Configuration:
    import comtrade  # here, since it loads pandas where that is installed, and an export needs neither

    check_bytes(len(content), _MOST_CONFIGURATION_BYTES)
    lines = [line.strip() for line in text_of(content).split("\n") if line.strip(" \t\x1a")]
    counts = re.match(r"\d+ *, *(\d+) *A *, *(\d+) *D", "".join(lines[1:2]), re.I)
    if not counts:
        raise DaqmonError("it is not a COMTRADE configuration: its second line does not count the channels")
    analog_end = 2 + int(counts[1])
    channels_end = analog_end + int(counts[2])
    check_shape(0, channels_end - 2)
    dated = [n for n, line in enumerate(lines) if n > channels_end and _STAMP.fullmatch(line)]
    if len(dated) != 2:
        raise DaqmonError("its configuration lacks the times of the first sample and of the trigger")

    # The package takes no blank line or number, and misreads some stamps, so it is given none of those.
    sampling = lines[channels_end : dated[0]]
    if "," in "".join(sampling[1:2]):
        sampling.insert(0, "")  # the line frequency was blank
    after = lines[dated[1] + 1 :]
    tidy = [*lines[:2], *map(_with_zeros, lines[2:analog_end]), *lines[analog_end:channels_end], *sampling]
    header = comtrade.Cfg(ignore_warnings=True)
    header.read("\n".join([*tidy, "", "", *after[:2]]))

    note = find_note(" ".join([header.rec_dev_id, *(c.ccbm for c in header.analog_channels if c.ccbm)]))
    zone = UTC if note else _zone("".join(after[2:3]))
    (first_day, first_s), (day, trigger_s) = (_stamp(lines[n], header.rev_year == "1991") for n in dated)
    trigger_time_s = None if day is None else since_1970_s(day, trigger_s, zone)
    if day and first_day:
        trigger_s += (day - first_day).days * DAY_S
    has_nanoseconds = bool(re.search(r"\.\d{7}", lines[dated[0]]))
    tick_s = header.timemult * (1e-9 if has_nanoseconds else 1e-6)
    is_rounded = not note and first_s % 1 == 0 and trigger_s % 1 == 0
    return _Configuration(header, note, round(trigger_s - first_s, 9), trigger_time_s, tick_s, is_rounded)


def _with_zeros(analog_line: str) -> str:
    """An analog channel's line, with 0 in each blank numeric field."""
    fields = analog_line.split(",")[:_ANALOG_FIELDS]
    return ",".join(fields[: _FIRST_NUMBER_FIELD + 1] + [f.strip() or "0" for f in fields[_FIRST_NUMBER_FIELD + 1 :]])


def _zone(line: str) -> timezone | None:
    """The stamps' zone. Before the 2013 revision nothing says, and they are local time."""
    code = _TIME_CODE.fullmatch(line.split(",")[0].strip())
    if not code:
        return None
    offset = timedelta(hours=int(code[2]), minutes=int(code[3] or 0))
    return timezone(-offset if code[1] == "-" else offset)


def _stamp(line: str, month_first: bool) -> tuple[date | None, float]:
    """A stamp's day, which a recorder with no calendar leaves at zero, and its seconds since midnight."""
    day_text, _, time_of_day = line.partition(",")
    days, since_midnight_s = possible_days(day_text, "mdy" if month_first else "dmy"), clock_s(time_of_day.strip())
    if since_midnight_s is None:
        raise DaqmonError(f"its stamp {line[:40]!r} has no time of day")
    first, second, year = re.findall(r"\d+", day_text)
    if not (int(first) and int(second)) or (len(year) > 2 and int(year) <= date.min.year):
        return None, since_midnight_s
    if not days:
        order = "month" if month_first else "day"
        raise DaqmonError(f"its time is absurd: {line[:40]!r} is no date with the {order} first")
    return days.pop(), since_midnight_s


def _recording(configuration: _Configuration, data: bytes | memoryview) -> Recording:
    header = configuration.header
    form, count = header.ft.upper(), header.sample_rates[-1][1]
    check_shape(count * header.channels_count)
    if form != "ASCII" and form not in _BINARY_TYPES:
        raise DaqmonError(f"its data type {header.ft[:40]!r} is none of ASCII, {', '.join(_BINARY_TYPES)}")
    numbers, ticks, analog, status = (_ascii_rows if form == "ASCII" else _binary_rows)(header, data, count)
    if len(numbers) < count:
        raise DaqmonError(f"its data stops short of the {count} samples that its configuration states")

    if header.sample_rates[0][0]:
        part, rate_hz, start_s = _part_at_one_rate(header.sample_rates, configuration.trigger_s)
    else:
        part, rate_hz, start_s = slice(0, count), None, -configuration.trigger_s
    # A recorder may add later segments. They are left out, which matters only if the window reaches them.
    end = part.start + min(_length_before_gap(numbers[part], 0), _length_before_gap(ticks[part], 1))
    gap = f"its data has a gap after sample {end}: rows are missing" if end < part.stop else None
    part, rate_hz = slice(part.start, end), rate_hz or even_rate_hz(ticks[:end] * configuration.tick_s)
    if gap and start_s + (end - part.start) / (rate_hz or math.inf) <= 0:
        raise DaqmonError(gap)
    missing = _MISSING_IN_1991_ASCII if (form, header.rev_year) == ("ASCII", "1991") else _MISSING.get(form, math.nan)
    time_s, start_problem = configuration.trigger_time_s, None
    if configuration.is_rounded:  # its times then count from the first sample
        start_s, time_s = start_s + configuration.trigger_s, time_s and time_s - configuration.trigger_s
        start_problem = "its two stamps are whole seconds, so they may be rounded and do not place the trigger"
    tracks = [
        Track(c.name, _scaled(row[part], c, missing), c.uu or None, rate_hz, start_s + c.skew / 1e6, time_s, _ratio(c))
        for c, row in zip(header.analog_channels, analog, strict=True)
    ]
    tracks += [
        Track(c.name, row[part].astype(np.float32), None, rate_hz, start_s, time_s)
        for c, row in zip(header.status_channels, status, strict=True)
    ]
    tracks = [replace(track, start_problem=start_problem) for track in tracks]
    return Recording(tracks, f"COMTRADE {header.rev_year}", configuration.note, gap=gap)


def _ascii_rows(header: Any, data: bytes | memoryview, count: int) -> _Rows:
    check_bytes(len(data), MOST_TEXT_BYTES)
    block = BlockReader(Syntax(",", "."), dict.fromkeys(range(2 + header.analog_count + header.status_count)))
    columns = block.read(text_of(bytes(data)))
    count = min(count, max(map(len, columns)))
    numbers, ticks, *rows = (np.pad(c[:count], (0, max(count - len(c), 0)), constant_values=np.nan) for c in columns)
    return numbers, ticks, rows[: header.analog_count], rows[header.analog_count :]


def _row_layout(form: str, analog_count: int, status_count: int) -> np.dtype[np.void]:
    """The NumPy type of one row of a binary data file."""
    words = math.ceil(status_count / _STATUS_BITS)
    analog = ("analog", _BINARY_TYPES[form], (analog_count,))
    return np.dtype([("number", "<u4"), ("ticks", "<u4"), analog, ("status", "<u2", (words,))])


def _binary_rows(header: Any, data: bytes | memoryview, count: int) -> _Rows:
    layout = _row_layout(header.ft.upper(), header.analog_count, header.status_count)
    rows = np.frombuffer(data, layout, min(count, len(data) // layout.itemsize))
    status = [rows["status"][:, n // _STATUS_BITS] >> n % _STATUS_BITS & 1 for n in range(header.status_count)]
    return rows["number"], rows["ticks"], list(rows["analog"].T), status


def _part_at_one_rate(rates: Sequence[tuple[float, int]], trigger_s: float) -> tuple[slice, float | None, float]:
    """The samples around the trigger that share its rate; that rate; and the time of the first of them."""
    rates_hz, ends = np.array([rate for rate, _ in rates]), np.array([0, *(end for _, end in rates)])
    if (rates_hz <= 0).any() or (np.diff(ends) < 0).any():
        raise DaqmonError("its table of sample rates is damaged")
    ends_s = np.concatenate([[0], np.cumsum(np.diff(ends) / rates_hz)])
    own = int(np.clip(np.searchsorted(ends_s, trigger_s + _SOON_S) - 1, 0, len(rates) - 1))
    others = np.flatnonzero(np.abs(rates_hz / rates_hz[own] - 1) > _SAME_RATE)
    first, end = max(others[others < own], default=-1) + 1, min(others[others > own], default=len(rates))
    # Counted back from the trigger's own stretch, so that small changes of rate before it cannot add up.
    start_s = ends_s[own] - (ends[own] - ends[first]) / rates_hz[own] - trigger_s
    return slice(int(ends[first]), int(ends[end])), float(rates_hz[own]), round(float(start_s), 9)


def _length_before_gap(column: NDArray[Any], rounding: int) -> int:
    """How many sample numbers or ticks come before a jump. Some recorders leave either at zero, or let it wrap."""
    if len(column) <= 2 or np.mean(column[1:] > column[:-1]) < _RISING_SHARE:
        return len(column)
    steps = np.diff(column.astype(np.float64))
    longest = _GAP_STEPS * float(np.median(steps[:_FIRST_STEPS])) + rounding
    falls_short_of_zero = (steps < 0) & (column[1:] > longest)  # so it is no wrap
    jumps = (steps > longest) | falls_short_of_zero
    return int(jumps.argmax()) + 1 if jumps.any() else len(column)


def _scaled(counts: NDArray[Any], channel: Any, missing: float) -> Samples:
    """Convert counts to values.

    The 1991 revision marks a missing one as -1 too, but recorders write that as a count.
    """
    values = as_samples(counts).copy()
    values[counts == missing] = np.nan
    values *= channel.a
    values += channel.b
    return values


def _ratio(channel: Any) -> float:
    is_secondary = channel.pors.upper() == "S" and channel.primary > 0 and channel.secondary > 0
    return float(channel.primary / channel.secondary) if is_secondary else 1.0


def write_pair(path: Path, capture: Capture, note: ExportNote, line_hz: int, lossless: bool) -> list[Path]:
    """Write the .cfg at `path` and its .dat: revision 1999 with 16-bit counts, or if `lossless` 2013 with floats."""
    form, revision = ("FLOAT32", 2013) if lossless else ("BINARY", 1999)
    context, (width, count) = capture.context, capture.samples.shape
    rows = np.empty(count, _row_layout(form, width, 0))
    rows["number"], rows["ticks"] = np.arange(1, count + 1), np.round(np.arange(count) * 1e6 / RATE_HZ)
    # The format has no place for the note's details, so they go in the channels' free text.
    remarks = textwrap.wrap(" ".join(note.details), _LONGEST_FIELD)

    lines = [f"{_field(context.breaker)},{note.title},{revision}", f"{width},{width}A,0D"]
    for n, (channel, samples) in enumerate(zip(context.channels, capture.samples.astype(np.float64), strict=True)):
        remark = " ".join(remarks[n:] if n == width - 1 else remarks[n : n + 1])
        peak = Track(channel.name, samples).peak or 1.0
        if lossless:
            rows["analog"][:, n], scale, limit = samples, 1.0, f"{peak:.6g}"
        else:
            scale, limit = float(f"{peak / FULL_SCALE_COUNTS:.6g}"), str(_MOST_COUNTS)
            rows["analog"][:, n] = np.where(np.isfinite(samples), np.round(samples / scale), _MISSING[form])
        lines.append(f"{n + 1},{_field(channel.name)},,{remark},{channel.unit},{scale:.6g},0,0,-{limit},{limit},1,1,P")
    trigger = datetime.fromtimestamp(note.time_s or 0, UTC)
    first = trigger - timedelta(seconds=context.pre_samples / RATE_HZ)
    stamps = [f"{at:%d/%m/%Y,%H:%M:%S.%f}" for at in (first, trigger)]
    lines += [str(line_hz), "1", f"{RATE_HZ},{count}", *stamps, form, "1"]
    if lossless:
        lines += ["0,0", "B,3"]  # UTC, from a host clock that is good to some seconds and knows of no leap second
    with atomic_write(path.with_suffix(".dat")) as draft:
        rows.tofile(draft)
    write_text(path, "".join(f"{line}\r\n" for line in lines))
    return [path, path.with_suffix(".dat")]


def _field(text: str) -> str:
    return " ".join(text.replace(",", " ").split())[:_LONGEST_FIELD]
