"""Tables of numbers, as DAQ software and oscilloscopes save them, and as the sheets of an Excel workbook."""

import csv
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.text import DAY_S, HOUR_S
from daqmon.domain.capture import Capture
from daqmon.files import clock
from daqmon.files.export_note import ExportNote, find_note
from daqmon.files.formats import headings, lvm
from daqmon.files.formats.axis import is_axis, signal_columns
from daqmon.files.formats.delimited import (
    FILLER,
    MISSING,
    BlockReader,
    Row,
    Syntax,
    escape_formula,
    find_syntax,
    is_number,
    line_at,
    text_of,
)
from daqmon.files.formats.dialects import TIME_NAME
from daqmon.files.formats.header import Header, describe, read_header
from daqmon.files.formats.headings import picked
from daqmon.files.recording import (
    KNOWN_UNITS,
    MOST_TEXT_BYTES,
    Recording,
    Track,
    check_bytes,
    check_count,
    check_shape,
    split_unit,
    unit_key,
    with_unique_names,
)
from daqmon_models.arrays import RATE_HZ, Floats

_SAMPLED_LINES = 60
_LEAST_NUMERIC_SHARE = 0.2
_TITLE_ROWS = 5  # so few rows of numbers above a heading are part of the title
_MOST_HEAD_ROWS = 2_000
_MOST_HEAD_CELLS = 100_000
_NOTE_CHARACTERS = 2_000
_DASHES = "-–—"  # a missing sample among numbers; elsewhere a rule or a placeholder
_LINE = re.compile(r"[^\n]+")
_PLAIN, _CLOCK = "", ":"  # how a column's cells are written, if not with a unit

# Of a workbook.
_MOST_CELLS = 4_000_000
_LEAST_DATA_ROWS = 100  # a shorter sheet holds notes or settings
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")  # and no thousands mark
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c(?: [^>]{0,80}?)?? r="([A-Z]{1,3})(\d{1,9})"[^>]{0,80}(?<!/)>')


def read_text(path: Path, decimal: str | None) -> Recording:
    """Read a table. Under any of a table's suffixes, the file may be LabVIEW's."""
    text = text_of(path.read_bytes())
    return lvm.read_lvm(text) if lvm.MARK.match(text) else read_table(text, decimal)


def read_table(text: str, decimal: str | None, more_settings: Sequence[Row] = ()) -> Recording:
    """Read a table whose lines end in line feeds. `more_settings` are rows from elsewhere, such as another sheet."""
    sampled = _sampled_lines(text)
    syntax = find_syntax(sampled, [line[0] for line in islice(_filled_lines(text), _SAMPLED_LINES)], decimal)
    rows = [syntax.cells(line) for line in sampled]
    forms = _column_forms(syntax, rows, [syntax.cells(line) for line in _sampled_lines(text, since=0)])
    places, head_shapes = list(forms), set[str]()
    readers = {_PLAIN: None, _CLOCK: clock.clock_s}
    block = BlockReader(
        syntax,
        {place: readers[form] if form in readers else syntax.quantity_reader(form) for place, form in forms.items()},
        is_heading=lambda line: _shape(line) in head_shapes,
    )
    start = _first_data_line(text, syntax, places, block).start()
    head_lines = [line[0] for line in takewhile(lambda line: line.start() < start, _filled_lines(text))]
    head_shapes.update(filter(None, map(_shape, head_lines)))
    values = dict(zip(places, block.read(text, start, line_at(text, start)), strict=True))

    head = [syntax.cells(line) for line in head_lines]
    top = [syntax.cells(line[0]) for line in islice(_filled_lines(text, start), _SAMPLED_LINES)]
    note, header = find_note(text[: min(start, _NOTE_CHARACTERS)]), Header()
    if not note:  # an export has no settings, whatever its sensors are named
        around = [*more_settings, *head, *_beside(top, values), [], *block.footer]
        header = read_header(headings.settings_in(around, syntax))

    axes = [place for place in places if is_axis(Track("", values[place]))]
    titles = headings.column_headings(headings.heading_rows(head, header.dialect), places, max(rows, key=len), axes)
    for place in (place for place in places if forms[place] == _CLOCK):
        values[place], header = _clock_times(values[place], picked(top[0], [place])[0], header)
    part_starts = tuple(block.rows_under_headings)
    columns = [
        Track(name, values[place], "s" if forms[place] == _CLOCK else forms[place] or unit, part_starts=part_starts)
        for place, (name, unit) in zip(places, titles, strict=True)
    ]
    if not any(map(is_axis, columns)):
        if line := block.first_heading_line:
            raise DaqmonError(f"line {line} starts another block, and no times show that it follows on")
        header = replace(header, start_problem=header.start_problem or _unread_times(head, rows, places))
    signals = signal_columns(columns, header)
    tracks = [describe(track, own_header, n, len(signals)) for n, (track, own_header) in enumerate(signals)]
    named = [replace(track, name=track.name or str(n)) for n, track in enumerate(tracks, 1)]
    return Recording(named, f"{header.dialect.name} table", note, header.stamp)


def _filled_lines(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The lines from `start` that are not empty, among no more than a head may have."""
    return (line for line in islice(_LINE.finditer(text, start), 2 * _MOST_HEAD_ROWS) if line[0].strip(FILLER))


def _shape(line: str) -> str:
    """A line without its numbers and punctuation, by which a heading is recognised when it is repeated."""
    return re.sub(r"[\W\deE]+", "", line)


def _sampled_lines(text: str, since: float = 0.5) -> list[str]:
    """Evenly spaced lines from the fraction `since` of the text on. The second half is taken to be data."""
    end = len(text.rstrip(FILLER))
    starts = dict.fromkeys(text.rfind("\n", 0, int(at)) + 1 for at in np.linspace(since * end, end, _SAMPLED_LINES))
    return [line[0] for start in starts for line in islice(_filled_lines(text, start), 1)]


def _column_forms(syntax: Syntax, rows: list[Row], earlier: list[Row]) -> dict[int, str]:
    """For the place of each column of numbers, how they are written: plainly, as a clock, or with which unit."""
    has_numbers = {place for row in earlier for place, cell in enumerate(row) if is_number(syntax.number(cell))}
    last = max(has_numbers, default=0)
    counts: Counter[tuple[int, str]] = Counter()
    for place, cell in ((place, cell) for row in rows for place, cell in enumerate(row) if cell):
        # A channel with no samples keeps its place, so that the next is not taken for it.
        is_channel = place in has_numbers or (place < last and cell[0] not in _DASHES)
        if is_number(syntax.number(cell)) or (is_channel and MISSING.fullmatch(cell)):
            counts[place, _PLAIN] += 1
        elif clock.clock_s(cell) is not None:
            counts[place, _CLOCK] += 1
        elif quantity := syntax.quantity(cell):
            counts[place, quantity[1]] += 1
    forms = {}
    for (place, form), count in counts.most_common():
        if place not in forms and count > _LEAST_NUMERIC_SHARE * len(rows):
            forms[place] = form
    if not forms:
        raise DaqmonError("no column of numbers was found")
    return dict(sorted(forms.items()))


def _first_data_line(text: str, syntax: Syntax, places: list[int], block: BlockReader) -> re.Match[str]:
    """The first line of samples, below any title, settings and headings."""
    above: Row = []
    numeric: list[re.Match[str]] = []
    count = 0
    for count, line in enumerate(_filled_lines(text), 1):
        cells = syntax.cells(line[0])
        row = block.row(cells)
        # Some instruments keep the first column for the names of settings, whose values stand over the samples.
        has_numbers = any(map(is_number, row)) and not (places[0] == 1 and headings.is_setting_row(cells))
        is_missing = not any(map(is_number, row)) and any(
            cell.strip(_DASHES) or numeric for cell in picked(cells, places) if cell
        )
        if None not in row and (has_numbers or is_missing):
            numeric.append(line)
            if len(numeric) > _TITLE_ROWS:
                break
            continue
        # A damaged row of data must not pass for the names.
        if has_numbers and (numeric or _names_columns(picked(above, places), row)):
            raise DaqmonError(block.problem(line_at(text, line.start()), cells))
        above, numeric = cells, []
        if count > _MOST_HEAD_ROWS or count * len(places) > _MOST_HEAD_CELLS:
            break
    if not numeric:
        raise DaqmonError(f"no row of numbers was found in its first {count:,} lines")
    return numeric[0]


def _names_columns(names: Row, below: list[float | None]) -> bool:
    """Whether a row holds column names rather than a title.

    No cell may be empty. Either every cell names a time or has a unit, or one names a time and has a number below it.
    """
    is_time = [bool(TIME_NAME.fullmatch(split_unit(name)[0])) for name in names]
    has_unit = [bool(split_unit(name)[1]) or unit_key(name) in KNOWN_UNITS for name in names]
    time_follows = any(time and value is not None for time, value in zip(is_time, below, strict=True))
    all_are_headings = all(time or unit for time, unit in zip(is_time, has_unit, strict=True))
    return all(names) and (time_follows or all_are_headings)


def _beside(top: list[Row], values: dict[int, Floats]) -> list[Row]:
    """The first rows with their samples blanked, which leaves any settings that stand beside the samples."""
    changing = {place for place, column in values.items() if (column != column[:1]).any()}
    return [
        ["" if at in (values if n else changing) else cell for at, cell in enumerate(row)] for n, row in enumerate(top)
    ]


def _clock_times(times_s: Floats, first_cell: str, header: Header) -> tuple[Floats, Header]:
    """Unwrap clock times past midnight, and give the header the first sample's date and time."""
    has_hours, (day, time_of_day) = first_cell.count(":") > 1, clock.split_stamp(first_cell)
    if not math.isnan(times_s.sum()):
        times_s = np.unwrap(times_s, period=DAY_S if has_hours else HOUR_S)
    if clock.possible_days(day):  # it counts from a day earlier, so that it does not seem to start just after a trigger
        first_time_s = clock.timestamp_s(first_cell, header.dialect.date_order)
        return times_s + DAY_S, replace(header, stamp=first_cell, first_time_s=first_time_s)
    if header.stamp and has_hours and times_s[0] > HOUR_S:
        header = replace(header, stamp=f"{clock.split_stamp(header.stamp)[0]} {time_of_day}")
    return times_s, header


def _unread_times(head: list[Row], rows: list[Row], places: list[int]) -> str | None:
    """A message, if a column is headed as time, and changes, but holds nothing that could be read."""
    for cells in head[-headings.HEADING_ROWS :]:
        for place, heading in enumerate(cells):
            if place not in places and TIME_NAME.fullmatch(split_unit(heading)[0]):
                found = {cell for row in rows for cell in picked(row, [place]) if cell}
                if len(found) > 1:
                    return f"its column {heading} holds times such as {min(found)[:40]!r}, which were not understood"
    return None


def write_csv(path: Path, capture: Capture, note: ExportNote) -> None:
    """Write a capture as a table, under its note."""
    channels = capture.context.channels
    times_s = (np.arange(capture.samples.shape[1]) - capture.context.pre_samples) / RATE_HZ
    names = [escape_formula(f"{channel.name} ({channel.unit})") for channel in channels]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[f"# {note.line}"], ["time (s)", *names]])
        columns = np.column_stack([times_s, *capture.samples])
        np.savetxt(file, columns, ["%.10f", *["%.9g"] * len(channels)], delimiter=",", newline="\r\n")


def read_workbook(path: Path, decimal: str | None) -> Recording:
    """Read the sheets of numbers as one recording. Shorter sheets are searched for settings."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum  # here, since it comes with an extra

    _check_size(path)
    with CalamineWorkbook.from_path(path) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = {name: _rows(book, name, decimal) for name in names}
    least_rows = min(max(map(len, sheets.values()), default=0), _LEAST_DATA_ROWS)
    settings = [row for rows in sheets.values() if len(rows) < least_rows for row in rows]
    tables = {}
    for name, rows in sheets.items():
        if len(rows) >= least_rows:
            csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
            tables[name] = read_table(text_of(text.getvalue().encode()), decimal, settings)
    tracks = [(f"{name}/", track) for name, table in tables.items() for track in table.channels]
    check_shape(0, len(tracks))
    return replace(next(iter(tables.values()), Recording([], "workbook")), channels=with_unique_names(tracks))


def _check_size(path: Path) -> None:
    """Refuse sheets that span too many cells. Each is loaded as a rectangle, which one stray cell can make huge."""
    cells = 0
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), MOST_TEXT_BYTES, expanded=True)
        for name in archive.namelist():
            height, columns = 0, set()
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                columns.add(cell[1])
                height = max(height, int(cell[2]))
            cells += height * max(map(_column_number, columns), default=0)
    check_count(cells, _MOST_CELLS, "cells, counting the empty ones between")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _rows(book: Any, name: str, decimal: str | None) -> list[list[str]]:
    # From the sheet's first row, so that a message's line number is the row's.
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    # Numbers that were pasted as text keep their decimal mark, and the rest must match them.
    if decimal is None:
        texts = (cell for row in rows[len(rows) // 2 :] for cell in row if isinstance(cell, str))
        decimal = "," if any(map(_DECIMAL_COMMA.fullmatch, texts)) else "."
    return [
        [str(cell).replace(".", decimal) if isinstance(cell, float) else " ".join(str(cell).split()) for cell in row]
        for row in rows
    ]
