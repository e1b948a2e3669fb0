"""LabVIEW measurement files: a header, then segments that each have a header, a row of names and the numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.axis import axis_timing, stated_timing
from daqmon.files.block import BlockReader, is_blank
from daqmon.files.cells import Dialect
from daqmon.files.clock import dated_s
from daqmon.files.limits import refuse_if_too_many
from daqmon.files.recording import Recording, Samples, Track, without_padding
from daqmon.files.stated import Stated

_MOST_SEGMENTS = 8_000  # of all channels together
_MOST_HEADER_CHARACTERS = 200_000
_END = "***End_of_Header***"
_X, _COMMENT = "x_value", "comment"
_SEGMENT = re.compile(r'\n"?Channels"?([\t,;])', re.I)
_SPECIAL = re.compile(r"(?ms)^\*\*\*Start_Special\*\*\*.*?(^\*\*\*End_Special\*\*\*|\Z)")
_MARK = re.compile(r'[\s"]*LabVIEW Measurement', re.I)
_FILLED = re.compile(r'[^\s,;"].*')
_GAP_STEPS = 0.5

Header = dict[str, list[str]]  # each key's row, with the key in its first cell


@dataclass
class _Run:
    """One channel's segments, for as long as each carries on where the last stopped."""

    first: Track
    parts: list[Samples] = field(default_factory=list)
    count: int = 0

    def is_continued_by(self, track: Track) -> bool:
        rate_hz, first = self.first.rate_hz, self.first
        if not rate_hz or not track.rate_hz or first.start_s is None or track.start_s is None:
            return False
        elapsed_s = track.start_s - first.start_s
        if not elapsed_s and track.zero_time_s and first.zero_time_s:  # each starts its own axis, at its own time
            elapsed_s = track.zero_time_s - first.zero_time_s
        return track.unit == first.unit and abs(elapsed_s * rate_hz - self.count) <= _GAP_STEPS

    def add(self, track: Track) -> None:
        self.parts.append(track.samples)
        self.count += len(track.samples)


def is_lvm(text: str) -> bool:
    return bool(_MARK.match(text))


def read_lvm(text: str) -> Recording:
    """`text` has only line feeds for line ends."""
    if "***Start_Special***" in text:
        text = _SPECIAL.sub(lambda special: "\n" * special[0].count("\n"), text)
    segments = list(islice(_SEGMENT.finditer(text), _MOST_SEGMENTS + 1))
    starts = [segment.start() + 1 for segment in segments]
    if not starts:
        raise DaqmonError("it has no segment header, which starts with a row named Channels")
    separator = segments[0][1]
    header = _header(text[: min(starts[0], _MOST_HEADER_CHARACTERS)], Dialect(separator, "."))
    dialect = Dialect(separator, "," if _cell(header, "decimal_separator", 1) == "," else ".")

    runs: list[_Run] = []
    latest: dict[tuple[int, str], _Run] = {}
    blocks: dict[tuple[int, ...], BlockReader] = {}
    line_number = text.count("\n", 0, starts[0]) + 1
    for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(text)], strict=True), 1):
        for position, track in enumerate(_segment(text[start:end], line_number, dialect, header, blocks)):
            if number * (position + 1) > _MOST_SEGMENTS:
                raise DaqmonError(f"its channels hold more than the limit of {_MOST_SEGMENTS:,} segments; cut it down")
            key = position, track.name
            if key not in latest or not latest[key].is_continued_by(track):
                latest[key] = _Run(replace(track, name=f"{track.name} (segment {number})") if number > 1 else track)
                runs.append(latest[key])
                refuse_if_too_many(0, len(runs))
            latest[key].add(track)
        line_number += text.count("\n", start, end)
    return Recording([replace(run.first, samples=np.concatenate(run.parts)) for run in runs])


def _header(text: str, dialect: Dialect) -> Header:
    rows = (dialect.cells(line) for line in text.split("\n") if not is_blank(line))
    return {row[0].lower(): row for row in rows}


def _cell(header: Header, key: str, place: int) -> str:
    return "".join(header.get(key, [])[place : place + 1])


def _segment(
    text: str, line_number: int, dialect: Dialect, file_header: Header, blocks: dict[tuple[int, ...], BlockReader]
) -> Iterator[Track]:
    header_end = text.find(_END, 0, _MOST_HEADER_CHARACTERS)
    names_line = _FILLED.search(text, header_end + len(_END))
    if header_end < 0 or not names_line:
        raise DaqmonError(f"the segment at line {line_number} stops before its samples")
    header = _header(text[:header_end], dialect)
    names = dialect.cells(text[text.rfind("\n", 0, names_line.start()) + 1 : names_line.end()])
    while names and names[-1].lower() in (_COMMENT, ""):
        names.pop()
    if any(dialect.number(name) is not None for name in names[:1]):
        raise DaqmonError(f"the segment at line {line_number} has no row of channel names")

    # The first column is the times', and is left empty in a file that has none.
    has_times = _cell(file_header, "x_columns", 1).lower() != "no"
    places = tuple(range(0 if has_times else 1, len(names)))
    if len(names) < 2:
        raise DaqmonError(f"the segment at line {line_number} names no channel")
    block = blocks.setdefault(places, BlockReader(dialect, dict.fromkeys(places), _is_note))
    values = block.read(text, names_line.end(), line_number=line_number + text.count("\n", 0, names_line.end()))

    times, timed_place, first = None, 0, None
    for place, column in zip(places, values, strict=True):
        if place == 0 or names[place].lower() == _X:
            times, timed_place = Track(_X, column, "s"), place + 1
            continue
        stated = _stated(header, file_header, place, dialect)
        # The times are those of the channel beside them, and of any other at the same rate and start.
        beside = _stated(header, file_header, timed_place, dialect)
        if times and (stated.rates_hz, stated.start_s) == (beside.rates_hz, beside.start_s):
            timing = axis_timing(times, stated)
        else:
            timing = stated_timing(stated)
        # Channels whose X0 differ are on one axis. Their own clock times add nothing, and may all be the same.
        first = first or timing
        if timing.start_s != first.start_s:
            timing = replace(timing, zero_time_s=first.zero_time_s)
        track = Track(names[place] or str(place), without_padding(column), stated.unit)
        dimension = _cell(header, "x_dimension", place)
        if dimension.lower() not in ("time", ""):
            track = replace(track, flaw=f"is against {dimension[:40]}, not time")
        yield timing.on(track)


def _is_note(line: str) -> bool:
    """The next segment's header may start with one."""
    return line.startswith("Notes")


def _stated(header: Header, file_header: Header, place: int, dialect: Dialect) -> Stated:
    step_s, start_s = (dialect.number(_cell(header, key, place)) for key in ("delta_x", "x0"))
    own_time_s = dated_s(f"{_cell(header, 'date', place)} {_cell(header, 'time', place)}")
    return Stated(
        rates_hz=(float(f"{1 / step_s:.7g}"),) if step_s and step_s > 0 else (),
        start_s=start_s,
        first_time_s=own_time_s or dated_s(f"{_cell(file_header, 'date', 1)} {_cell(file_header, 'time', 1)}"),
        unit=_cell(header, "y_unit_label", place) or None,
    )
