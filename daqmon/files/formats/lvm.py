"""LabVIEW measurement files: a header, then segments that each have a header, a row of names and the numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.clock import timestamp_s
from daqmon.files.formats.axis import with_axis
from daqmon.files.formats.delimited import FILLER, BlockReader, Syntax
from daqmon.files.formats.header import Header
from daqmon.files.recording import Recording, Samples, Track, check_count, check_shape

_MOST_SEGMENTS = 8_000  # of all channels together
_MOST_HEADER_CHARACTERS = 200_000
_END = "***End_of_Header***"
_X, _COMMENT = "x_value", "comment"
_SEGMENT = re.compile(r'\n"?Channels"?([\t,;])', re.I)
_SPECIAL = re.compile(r"(?ms)^\*\*\*Start_Special\*\*\*.*?(^\*\*\*End_Special\*\*\*|\Z)")
MARK = re.compile(r'[\s"]*LabVIEW Measurement', re.I)
_FILLED = re.compile(r'[^\s,;"].*')
_NOTES = re.compile("Notes")  # the next segment's header may start with them
_GAP_STEPS = 0.5
_LEAST_BLOCK_SAMPLES = 100  # fewer cannot be a test of their own

_Rows = dict[str, list[str]]  # each key's row, with the key in its first cell


@dataclass
class _Run:
    """One channel's segments, for as long as each carries on where the last stopped."""

    first: Track
    parts: list[Samples] = field(default_factory=list)
    part_starts: list[int] = field(default_factory=list)
    count: int = 0

    def add(self, track: Track) -> None:
        self.parts.append(track.samples)
        self.part_starts += [self.count + start for start in (0, *track.part_starts)]
        self.count += len(track.samples)

    def joined(self) -> Track:
        return replace(self.first, samples=np.concatenate(self.parts), part_starts=tuple(self.part_starts[1:]))

    def is_continued_by(self, track: Track) -> bool:
        rate_hz, first = self.first.rate_hz, self.first
        if not rate_hz or not track.rate_hz or first.start_s is None or track.start_s is None:
            return False
        if abs(rate_hz / track.rate_hz - 1) * len(track.samples) > 1:  # its last sample would be a step out
            return False
        elapsed_s = track.start_s - first.start_s
        if not elapsed_s and track.zero_time_s and first.zero_time_s:  # each starts its own axis, at its own time
            elapsed_s = track.zero_time_s - first.zero_time_s
        return track.unit == first.unit and abs(elapsed_s * rate_hz - self.count) <= _GAP_STEPS


def read_lvm(text: str) -> Recording:
    """Read a LabVIEW measurement file's text, whose lines must end in line feeds."""
    if "***Start_Special***" in text:
        text = _SPECIAL.sub(lambda special: "\n" * special[0].count("\n"), text)
    segments = list(islice(_SEGMENT.finditer(text), _MOST_SEGMENTS + 1))
    starts = [segment.start() + 1 for segment in segments]
    if not starts:
        raise DaqmonError("it has no segment header, which starts with a row named Channels")
    separator = segments[0][1]
    rows = _rows(text[: min(starts[0], _MOST_HEADER_CHARACTERS)], Syntax(separator, "."))
    syntax = Syntax(separator, "," if _cell(rows, "decimal_separator", 1) == "," else ".")

    runs: list[_Run] = []
    latest: dict[tuple[int, str], _Run] = {}
    blocks: dict[tuple[int, ...], BlockReader] = {}
    line_number = text.count("\n", 0, starts[0]) + 1
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(text)], strict=True), 1):
        for position, track in enumerate(_segment(text[start:end], line_number, syntax, rows, blocks)):
            check_count(number * (position + 1), _MOST_SEGMENTS, "segments")
            key = position, track.name
            if key not in latest or not latest[key].is_continued_by(track):
                name = f"{track.name} (segment {number})" if number > 1 else track.name
                latest[key] = _Run(replace(track, name=name, is_later_part=key in latest))
                runs.append(latest[key])
                check_shape(0, len(runs))
            latest[key].add(track)
        line_number += text.count("\n", start, end)
    return Recording([run.joined() for run in runs], "LVM")


def _rows(text: str, syntax: Syntax) -> _Rows:
    rows = (syntax.cells(line) for line in text.split("\n") if line.strip(FILLER))
    return {row[0].lower(): row for row in rows}


def _cell(rows: _Rows, key: str, place: int) -> str:
    return "".join(rows.get(key, [])[place : place + 1])


def _segment(
    text: str, line_number: int, syntax: Syntax, file_rows: _Rows, blocks: dict[tuple[int, ...], BlockReader]
) -> Iterator[Track]:
    """The tracks of one segment."""
    header_end = text.find(_END, 0, _MOST_HEADER_CHARACTERS)
    names_line = _FILLED.search(text, header_end + len(_END))
    if header_end < 0 or not names_line:
        raise DaqmonError(f"the segment at line {line_number} stops before its samples")
    rows = _rows(text[:header_end], syntax)
    names = syntax.cells(text[text.rfind("\n", 0, names_line.start()) + 1 : names_line.end()])
    while names and names[-1].lower() in (_COMMENT, ""):
        names.pop()
    if any(syntax.number(name) is not None for name in names[:1]):
        raise DaqmonError(f"the segment at line {line_number} has no row of channel names")

    # The first column is the times', and is left empty in a file that has none.
    has_times = _cell(file_rows, "x_columns", 1).lower() != "no"
    places = tuple(range(0 if has_times else 1, len(names)))
    if len(names) < 2:
        raise DaqmonError(f"the segment at line {line_number} names no channel")
    block = blocks.setdefault(places, BlockReader(syntax, dict.fromkeys(places), _NOTES.match))
    values = block.read(text, names_line.end(), line_number + text.count("\n", 0, names_line.end()))

    times, timed_place, first = None, 0, None
    for place, column in zip(places, values, strict=True):
        if place == 0 or names[place].lower() == _X:
            times, timed_place = Track(_X, column, "s"), place + 1
            continue
        header = _header(rows, file_rows, place, syntax)
        # The times are those of the channel beside them, and of any other at the same rate and start.
        beside = _header(rows, file_rows, timed_place, syntax)
        if times and (header.rates_hz, header.start_s) == (beside.rates_hz, beside.start_s):
            header = with_axis(header, times)
        track = header.timed(Track(names[place] or str(place), column, _cell(rows, "y_unit_label", place) or None))
        # Channels whose X0 differ are on one axis. Their own clock times add nothing, and may all be the same.
        first = first or track
        if track.start_s != first.start_s:
            track = replace(track, zero_time_s=first.zero_time_s)
        # Under a single header, LabVIEW adds each later block of this many samples.
        block_samples = syntax.number(_cell(rows, "samples", place)) or 0
        if _LEAST_BLOCK_SAMPLES <= block_samples < len(column):
            track = replace(track, part_starts=tuple(range(int(block_samples), len(column), int(block_samples))))
        dimension = _cell(rows, "x_dimension", place)
        if dimension.lower() not in ("time", ""):
            track = replace(track, defect=f"is against {dimension[:40]}, not time")
        yield track


def _header(rows: _Rows, file_rows: _Rows, place: int, syntax: Syntax) -> Header:
    step_s, start_s = (syntax.number(_cell(rows, key, place)) for key in ("delta_x", "x0"))
    own_time_s = timestamp_s(f"{_cell(rows, 'date', place)} {_cell(rows, 'time', place)}")
    return Header(
        rates_hz=(float(f"{1 / step_s:.7g}"),) if step_s and step_s > 0 else (),
        start_s=start_s,
        first_time_s=own_time_s or timestamp_s(f"{_cell(file_rows, 'date', 1)} {_cell(file_rows, 'time', 1)}"),
    )
