"""The rows above a table's numbers: the names and units of its columns, and its settings."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from daqmon.files.axis import TIME_NAME
from daqmon.files.cells import Dialect
from daqmon.files.stated import is_setting, is_time_unit_setting
from daqmon.files.units import KNOWN_UNITS, SIGNAL_UNITS, split_unit, unit_key

_SETTING_CHARACTERS = 200
_SETTING_CELLS = 12
_HEADING_ROWS = 3  # names, descriptions and units
_SETTING = re.compile(r"([^:=,;\t]{1,100})[:=,;\t]+(.+)")
_WORDS_AND_NUMBER = re.compile(r"([^-+:=]{1,100}?) +([-+−]?[\d.]+(?:[,eE][-+]?\d+){0,2} ?[^\d\s]*)")
_ASSIGNMENT = re.compile(  # one of several in a line, as in `fs=25600 t0=-10 ms`
    r"\b([^\W\d]\w{0,30}) ?= ?([-+−]?[\d.]+(?:[,eE][-+]?\d+){0,2}(?![\d:/-])(?: ?[^\W\d]+(?:/s)?\b(?! ?=))?)"
)
_NO_UNIT = re.compile(r"[(\[]?[-–—]+[)\]]?")

Row = list[str]


def picked(cells: Row, places: Sequence[int]) -> Row:
    return [cells[place].lstrip("#% ").removeprefix("'") if place < len(cells) else "" for place in places]


def is_heading(cells: Row, places: list[int], below: list[float | None]) -> bool:
    """Whether it names the columns, as no title row would: all by a time or a unit, or a time that has one below."""
    names = picked(cells, places)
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
    if not setting or not is_setting(setting[1]) or TIME_NAME.fullmatch(setting[1]):
        return False
    # A column may have a setting's name, as in `ts, accel (g)`.
    name, unit = split_unit(cells[-1])
    return not (len(cells) > 1 and name[:1].isalpha() and unit_key(unit) in SIGNAL_UNITS)


def _is_remark(cell: str) -> bool:
    """Such as `Operator: Lee`, or the value of `Time,10:11:12`."""
    return bool(re.search(r"[:=]|^\d+[-/.]\d+[-/.]", cell)) and unit_key(split_unit(cell)[1]) not in SIGNAL_UNITS


def column_headings(head: list[Row], places: list[int]) -> list[tuple[str, str | None]]:
    """Each column's name, which may be empty, and its unit."""
    unit_rows: list[Row] = []
    name_rows: list[Row] = []
    for cells in reversed(head[-_HEADING_ROWS:]):
        row = picked(cells, places)
        if _is_setting_row(cells) and (not _is_unit_row(row) or is_time_unit_setting(cells[0])):
            break
        if _is_unit_row(row) and not _is_setting_row(cells):
            unit_rows.append(row)
        elif row[-1] and not _is_remark(row[-1]) and (not name_rows or all(row)):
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


def settings_in(head: list[Row], dialect: Dialect) -> Iterator[tuple[str, str]]:
    """A setting's value may follow a colon or a blank, stand in the next cell, or stand below."""
    # Above one column of numbers, nothing has shown what separates the cells.
    separators = "[;]" if dialect.decimal == "," else "[,;]"
    rows = [re.split(separators, row[0]) if len(row) == 1 else row for row in head]
    rows = [[cell.strip()[:_SETTING_CHARACTERS] for cell in row[:_SETTING_CELLS]] for row in rows]
    for cells, below in pairwise([*rows, []]):
        line = " ".join(cells).strip()
        yield from ((found[1], found[2]) for found in _ASSIGNMENT.finditer(line))
        for pattern in (_SETTING, _WORDS_AND_NUMBER):
            yield from ((found[1], found[2]) for text in [*cells, line] if (found := pattern.fullmatch(text)))
        for place, (name, value) in enumerate(pairwise(cells)):
            unit = "".join(cells[place + 2 : place + 3])
            has_unit = unit.replace("/", "").isalpha() and not is_setting(unit)
            yield name, f"{value} {unit}" if has_unit and value[-1:].isdigit() else value
        # Under a name that has its value beside it stands the next setting.
        if not (below and is_setting(below[0])):
            yield from zip(cells, below, strict=False)


def unread_times(head: list[Row], rows: list[Row], places: list[int]) -> str | None:
    """A column that is headed as time, and changes, but holds nothing that could be read."""
    for cells in head[-_HEADING_ROWS:]:
        for place, heading in enumerate(cells):
            if place not in places and TIME_NAME.match(heading) and TIME_NAME.fullmatch(split_unit(heading)[0]):
                found = {cell for row in rows for cell in picked(row, [place]) if cell}
                if len(found) > 1:
                    return f"its column {heading} holds times such as {min(found)[:40]!r}, which were not understood"
    return None
