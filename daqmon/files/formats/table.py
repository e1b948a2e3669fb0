"""Tables of numbers, as DAQ software, oscilloscopes and spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.axis import is_axis, timed_columns
from daqmon.files.block import BlockReader, is_blank
from daqmon.files.cells import CellReader, Dialect, find_dialect
from daqmon.files.clock import DAY_S, HOUR_S, clock_s, dated_s
from daqmon.files.event_list import inert
from daqmon.files.headings import Row, column_headings, is_heading, picked, settings_in, unread_times
from daqmon.files.note import Note, find_note
from daqmon.files.recording import Recording, Track
from daqmon.files.stated import Stated, read_settings
from daqmon_models.arrays import RATE_HZ, Floats

_SAMPLED_LINES = 60
_LEAST_NUMERIC_SHARE = 0.2
_TITLE_ROWS = 5  # so few rows of numbers above a heading are part of the title
_MOST_HEAD_ROWS = 2_000
_MOST_HEAD_CELLS = 100_000
_NOTE_CHARACTERS = 2_000
_LINE = re.compile(r"[^\n]+")


@dataclass(frozen=True)
class _Column:
    """How its cells are written."""

    place: int
    reader: CellReader | None = None  # None for plain numbers
    unit: str | None = None
    is_clock: bool = False


def read_table(text: str, decimal: str | None, more_settings: Sequence[Row] = ()) -> Recording:
    """`text` has only line feeds for line ends."""
    sampled = _sampled_lines(text)
    dialect = find_dialect(sampled, [line[0] for line in islice(_filled_lines(text), _SAMPLED_LINES)], decimal)
    rows = [dialect.cells(line) for line in sampled]
    columns = _numeric_columns(dialect, rows)
    if not columns:
        raise DaqmonError("no column of numbers was found")

    places = [column.place for column in columns]
    head_shapes: set[str] = set()
    block = BlockReader(dialect, {c.place: c.reader for c in columns}, lambda line: _shape(line) in head_shapes)
    head, first = _head(text, dialect, places, block)
    head_lines = (line[0] for line in takewhile(lambda line: line.start() < first.start(), _filled_lines(text)))
    head_shapes.update(filter(None, map(_shape, head_lines)))
    values = block.read(text, first.start(), line_number=_line_number(first))

    note = find_note(text[: min(first.start(), _NOTE_CHARACTERS)])
    headings = column_headings(head, places)
    tracks = [
        _track(column, *heading, samples, dialect.cells(first[0]))
        for column, heading, samples in zip(columns, headings, values, strict=True)
    ]
    stated = Stated()
    if not note:  # an export has no settings, whatever its sensors are named
        # A setting may also stand beside the samples, in the first row alone or the same in every row.
        changing = {place for place, samples in zip(places, values, strict=True) if (samples != samples[0]).any()}
        beside_data = ["" if place in changing else cell for place, cell in enumerate(dialect.cells(first[0]))]
        stated = read_settings(settings_in([*more_settings, *head, beside_data, [], *block.footer], dialect))
    if not any(map(is_axis, tracks)):
        if block.first_heading_line:
            raise DaqmonError(
                f"line {block.first_heading_line} starts another block, and no times show that it follows on"
            )
        stated = replace(stated, not_understood=stated.not_understood or unread_times(head, rows, places))
    timed = timed_columns(tracks, stated)
    return Recording([replace(track, name=track.name or str(n)) for n, track in enumerate(timed, 1)], note)


def write_table(path: Path, tracks: Sequence[Track], note: Note) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([[f"# {note.line}"], ["time (s)", *(inert(f"{t.name} ({t.unit})") for t in tracks)]])
    times_s = (tracks[0].start_s or 0) + np.arange(len(tracks[0].samples)) / RATE_HZ
    columns = np.column_stack([times_s, *(track.samples for track in tracks)])
    np.savetxt(text, columns, ["%.10f", *["%.9g"] * len(tracks)], delimiter=",", newline="\r\n")
    path.write_text(text.getvalue(), encoding="utf-8", newline="")


def _filled_lines(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """Among no more lines than a head may have."""
    return (line for line in islice(_LINE.finditer(text, start), 2 * _MOST_HEAD_ROWS) if not is_blank(line[0]))


def _line_number(line: re.Match[str]) -> int:
    return line.string.count("\n", 0, line.start()) + 1


def _shape(line: str) -> str:
    """What stays the same in a heading that is repeated for each block."""
    return re.sub(r"[\W\deE]+", "", line)


def _sampled_lines(text: str) -> list[str]:
    """Headings and footers are short next to the data, so the later lines show how the data is written."""
    end = len(text.rstrip(' \t,;|"\x1a\n'))
    starts = dict.fromkeys(text.rfind("\n", 0, int(at)) + 1 for at in np.linspace(end / 2, end, _SAMPLED_LINES))
    return [line[0] for start in starts for line in islice(_filled_lines(text, start), 1)]


def _numeric_columns(dialect: Dialect, rows: list[Row]) -> list[_Column]:
    forms: Counter[_Column] = Counter()
    for row in rows:
        for place, cell in enumerate(row):
            if not cell:
                continue
            if dialect.number(cell) is not None:
                forms[_Column(place)] += 1
            elif clock_s(cell) is not None:
                forms[_Column(place, clock_s, "s", is_clock=True)] += 1
            elif unit := dialect.unit_in(cell):
                forms[_Column(place, unit=unit)] += 1
    columns: dict[int, _Column] = {}
    for column, count in forms.most_common():
        if count > _LEAST_NUMERIC_SHARE * len(rows) and column.place not in columns:
            has_units = column.unit and not column.is_clock
            columns[column.place] = (
                replace(column, reader=dialect.quantity_reader(str(column.unit))) if has_units else column
            )
    return [columns[place] for place in sorted(columns)]


def _head(text: str, dialect: Dialect, places: list[int], block: BlockReader) -> tuple[list[Row], re.Match[str]]:
    """The rows above the numbers, and the first line of those."""
    head: list[Row] = []
    numeric: list[re.Match[str]] = []
    for line in _filled_lines(text):
        cells = dialect.cells(line[0])
        row = block.row(cells)
        filled = picked(cells, places)
        has_numbers = any(cell and value is not None for cell, value in zip(filled, row, strict=True))
        if has_numbers and None not in row:
            numeric.append(line)
            if len(numeric) > _TITLE_ROWS:
                break
            continue
        # A spoilt row of data must not pass for the names.
        if has_numbers and (numeric or (head and is_heading(head[-1], places, row))):
            raise DaqmonError(block.problem(_line_number(line), cells))
        head += [*(dialect.cells(title[0]) for title in numeric), cells]
        numeric.clear()
        if len(head) > _MOST_HEAD_ROWS or len(head) * len(places) > _MOST_HEAD_CELLS:
            break
    if not numeric:
        raise DaqmonError(f"no row of numbers was found in its first {len(head):,} lines")
    return head, numeric[0]


def _track(column: _Column, name: str, unit: str | None, samples: Floats, first_cells: Row) -> Track:
    if not column.is_clock:
        return Track(name, samples, column.unit or unit)
    [first] = picked(first_cells, [column.place])
    first_time_s = dated_s(first)
    period_s = DAY_S if first.count(":") > 1 else HOUR_S
    if not math.isnan(samples.sum()):
        samples = np.unwrap(samples, period=period_s)  # past midnight
    return Track(name, samples, "s", zero_time_s=None if first_time_s is None else first_time_s - samples[0])
