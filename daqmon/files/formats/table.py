"""Tables of numbers, as DAQ software, oscilloscopes and spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile
from pathlib import Path

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.axis import TIME_NAME, is_axis, timed_columns
from daqmon.files.block import BlockReader, is_blank
from daqmon.files.cells import CellReader, Dialect, find_dialect
from daqmon.files.clock import DAY_S, HOUR_S, clock_s, dated_s
from daqmon.files.event_list import inert
from daqmon.files.note import Note, find_note
from daqmon.files.recording import Recording, Track
from daqmon.files.stated import Stated, is_setting, read_settings
from daqmon.files.units import KNOWN_UNITS, split_unit, unit_key
from daqmon_models.arrays import RATE_HZ, Floats

_SAMPLED_LINES = 60
_LEAST_NUMERIC_SHARE = 0.2
_TITLE_ROWS = 5  # so few rows of numbers above a heading are part of the title
_HEADING_ROWS = 3  # names, descriptions and units
_MOST_HEAD_ROWS = 2_000
_MOST_HEAD_CELLS = 100_000
_SETTING_CELLS = 12
_NOTE_CHARACTERS = 2_000
_LINE = re.compile(r"[^\n]+")
_SETTING = re.compile(r"([^:=,;\t]{1,100})[:=,;\t]+(.+)")
_NO_UNIT = re.compile(r"[(\[]?[-–—]+[)\]]?")

Row = list[str]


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

    head_shapes: set[str] = set()
    block = BlockReader(dialect, {c.place: c.reader for c in columns}, lambda line: _shape(line) in head_shapes)
    head, first = _head(text, dialect, columns, block)
    head_lines = (line[0] for line in takewhile(lambda line: line.start() < first.start(), _filled_lines(text)))
    head_shapes.update(filter(None, map(_shape, head_lines)))
    values = block.read(text, first.start(), line_number=_line_number(first))

    note = find_note(text[: min(first.start(), _NOTE_CHARACTERS)])
    headings = _headings(head, [column.place for column in columns])
    tracks = [
        _track(column, *heading, samples, dialect.cells(first[0]))
        for column, heading, samples in zip(columns, headings, values, strict=True)
    ]
    stated = Stated()
    if not note:  # an export has no settings, whatever its sensors are named
        stated = read_settings(_settings([*more_settings, *head], [dialect.cells(first[0])], columns))
    if not any(map(is_axis, tracks)):
        if block.first_heading_line:
            raise DaqmonError(
                f"line {block.first_heading_line} starts another block, and no times show that it follows on"
            )
        stated = replace(stated, not_understood=stated.not_understood or _unread_times(head, rows, columns))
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


def _head(text: str, dialect: Dialect, columns: list[_Column], block: BlockReader) -> tuple[list[Row], re.Match[str]]:
    """The rows above the numbers, and the first line of those."""
    head: list[Row] = []
    numeric: list[re.Match[str]] = []
    for line in _filled_lines(text):
        cells = dialect.cells(line[0])
        row = block.row(cells)
        filled = _picked(cells, [column.place for column in columns])
        has_numbers = any(cell and value is not None for cell, value in zip(filled, row, strict=True))
        if has_numbers and None not in row:
            numeric.append(line)
            if len(numeric) > _TITLE_ROWS:
                break
            continue
        # A spoilt row of data must not pass for the names.
        if has_numbers and (numeric or (head and _is_heading(head[-1], columns, row))):
            raise DaqmonError(block.problem(_line_number(line), cells))
        head += [*(dialect.cells(title[0]) for title in numeric), cells]
        numeric.clear()
        if len(head) > _MOST_HEAD_ROWS or len(head) * len(columns) > _MOST_HEAD_CELLS:
            break
    if not numeric:
        raise DaqmonError(f"no row of numbers was found in its first {len(head):,} lines")
    return head, numeric[0]


def _picked(cells: Row, places: Sequence[int]) -> Row:
    return [cells[place].lstrip("#% ").removeprefix("'") if place < len(cells) else "" for place in places]


def _is_heading(cells: Row, columns: list[_Column], below: list[float | None]) -> bool:
    """Whether it names the columns, as no title row would: all by a time or a unit, or a time that has one below."""
    names = _picked(cells, [column.place for column in columns])
    if not all(names):
        return False
    is_time = [bool(TIME_NAME.fullmatch(split_unit(name)[0])) for name in names]
    has_unit = [bool(split_unit(name)[1]) or unit_key(name) in KNOWN_UNITS for name in names]
    if any(time and value is not None for time, value in zip(is_time, below, strict=True)):
        return True
    return all(time or unit for time, unit in zip(is_time, has_unit, strict=True))


def _is_unit_row(row: Row) -> bool:
    """`s, V`, `Sequence, Volt` and `-, -` are units; `time, g` and `time (s), A (g)` are names."""
    units = [
        unit_key(cell) in KNOWN_UNITS or bool(re.fullmatch(r"[(\[].*[)\]]", cell) or _NO_UNIT.fullmatch(cell))
        for cell in row
    ]
    return (
        any(units)
        and (units[0] or not TIME_NAME.fullmatch(row[0]))
        and not any(split_unit(cell)[1] for cell, unit in zip(row, units, strict=True) if not unit)
    )


def _is_setting_row(cells: Row) -> bool:
    setting = _SETTING.fullmatch("\t".join(cells).strip())
    return bool(setting and is_setting(setting[1]) and not TIME_NAME.fullmatch(setting[1]))


def _headings(head: list[Row], places: list[int]) -> list[tuple[str, str | None]]:
    """Each column's name, which may be empty, and its unit."""
    unit_rows: list[Row] = []
    name_rows: list[Row] = []
    for cells in reversed(head[-_HEADING_ROWS:]):
        row = _picked(cells, places)
        if _is_setting_row(cells) and not _is_unit_row(row):
            break
        if _is_unit_row(row) and not _is_setting_row(cells):
            unit_rows.append(row)
        elif row[-1] and not re.search("[:=]", split_unit(row[-1])[0][-1:]) and (not name_rows or all(row)):
            name_rows.append(row)
        elif name_rows or not any(row):
            break
    # Below the names there may be descriptions, and above them the names of groups.
    has_time = (n for n, row in enumerate(name_rows) if any(TIME_NAME.fullmatch(split_unit(cell)[0]) for cell in row))
    at = next(has_time, 0)
    names = name_rows[at] if name_rows else [""] * len(places)

    headings = []
    for n, (name, own_unit) in enumerate(map(split_unit, names)):
        units = [row[n].strip("()[]") for row in unit_rows if not _NO_UNIT.fullmatch(row[n])]
        described = [split_unit(row[n])[1] for row in name_rows[:at]]
        known = [unit for unit in [*described, name] if unit_key(unit) in KNOWN_UNITS]
        headings.append((name, next(filter(None, [*units, own_unit, *known]), None)))
    return headings


def _settings(head: list[Row], data: list[Row], columns: list[_Column]) -> Iterator[tuple[str, str]]:
    """A setting's value may follow a colon, stand in the next cell, or stand below."""
    places = {column.place for column in columns}
    beside_data = [["" if place in places else cell for place, cell in enumerate(row)] for row in data]
    for cells, below in pairwise([*head, *beside_data]):
        cells = cells[:_SETTING_CELLS]
        texts = [*cells, " ".join(cells).strip()]
        yield from ((setting[1], setting[2]) for text in texts if (setting := _SETTING.fullmatch(text)))
        for place, (name, value) in enumerate(pairwise(cells)):
            unit = "".join(cells[place + 2 : place + 3])
            has_unit = unit.replace("/", "").isalpha() and not is_setting(unit)
            yield name, f"{value} {unit}" if has_unit and value[-1:].isdigit() else value
        # Under a name that has its value beside it stands the next setting.
        if not (below and is_setting(below[0])):
            yield from zip(cells, below, strict=False)


def _unread_times(head: list[Row], rows: list[Row], columns: list[_Column]) -> str | None:
    """A column that is headed as time, and changes, but holds nothing that could be read."""
    places = {column.place for column in columns}
    for cells in head[-_HEADING_ROWS:]:
        for place, heading in enumerate(cells):
            if place not in places and TIME_NAME.match(heading) and TIME_NAME.fullmatch(split_unit(heading)[0]):
                found = {cell for row in rows for cell in _picked(row, [place]) if cell}
                if len(found) > 1:
                    return f"its column {heading} holds times such as {min(found)[:40]!r}, which were not understood"
    return None


def _track(column: _Column, name: str, unit: str | None, samples: Floats, first_cells: Row) -> Track:
    if not column.is_clock:
        return Track(name, samples, column.unit or unit)
    [first] = _picked(first_cells, [column.place])
    first_time_s = dated_s(first)
    period_s = DAY_S if first.count(":") > 1 else HOUR_S
    if not math.isnan(samples.sum()):
        samples = np.unwrap(samples, period=period_s)  # past midnight
    return Track(name, samples, "s", zero_time_s=None if first_time_s is None else first_time_s - samples[0])
