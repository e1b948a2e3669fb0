"""The text around a table's numbers: the names and units of its columns, and its settings."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from daqmon.files.formats.delimited import Row, Syntax
from daqmon.files.formats.dialects import DIALECTS, PLAIN, TIME_NAME, Dialect, SettingRole
from daqmon.files.formats.header import Setting, split_key
from daqmon.files.recording import KNOWN_UNITS, SECONDS_PER_UNIT, SIGNAL_UNITS, split_unit, unit_key

HEADING_ROWS = 3  # names, descriptions and units
_SETTING_CHARACTERS = 200
_MOST_CELLS_A_ROW = 128
_MOST_CELLS = 24_000  # that are searched for settings
_NUMBER = r"[-+−]?[\d.]+(?:[,eE][-+]?\d+){0,2}"
_ONE_SETTING = (  # `Unit: g`, `Sample rate 25600 Hz`, `Unit g`, `Saved 2026-03-04 10:11:12`
    re.compile(r"([^:=,;\t]{1,100})[:=,;\t]+(.+)"),
    re.compile(rf"([^-+:=]{{1,100}}?) +({_NUMBER} ?[^\d\s]*)"),
    re.compile(rf"([^:=]*units?) +({'|'.join(map(re.escape, KNOWN_UNITS))})", re.I),
    re.compile(r"([^\d:=]*)(\d+[-/. ]\w+[-/. ]\d+[ T]+\d+:\d\d.*)"),
)
_ASSIGNMENT = re.compile(  # one of several in a line, as in `fs=25600 t0=-10 ms`
    rf"\b([^\W\d]\w{{0,30}}) ?= ?({_NUMBER}(?![\d:/-])(?: ?[^\W\d]+(?:/s)?\b(?! ?=))?)"
)
_PHRASES = [(name, re.compile(text, re.I)) for dialect in DIALECTS for name, text in dialect.phrases.items()]
_AFTER_UNIT_KEY = re.compile(r"(?:(?<=unit)|(?<=units)) ?[:=](?= *\S)", re.I)  # so that `Units: g, V` is a list
_STARTS_AS_NUMBER = re.compile(r"\s*[-+−]?\.?\d")
_NO_UNIT = re.compile(r"[(\[]?[-–—]+[)\]]?")
_ROW_LABEL = re.compile(r"[#%]*|.*:|.*(names?|units?|signals?|channels?|labels?|columns?|kanal|einheit)", re.I)
_COMMENT = re.compile(r"comments?|notes?|remarks?|.*=.*", re.I)


def picked(cells: Row, places: Sequence[int]) -> Row:
    """The cells at `places`, without the marks of a comment."""
    return [cells[place].lstrip("#% ").removeprefix("'") if place < len(cells) else "" for place in places]


def _is_time_heading(cell: str) -> bool:
    name, unit = split_unit(cell)
    return bool(TIME_NAME.fullmatch(name)) or unit_key(unit or name) in SECONDS_PER_UNIT


@lru_cache(maxsize=1_000)
def _role_of(name: str) -> SettingRole | None:
    """What a setting of this name means in any dialect."""
    key = split_key(name)[0]
    own = (role for dialect in DIALECTS for role, pattern in dialect.keys.items() if re.fullmatch(pattern, key))
    return next(own, None) or PLAIN.role(key)


def is_setting_row(cells: Row) -> bool:
    """Whether a row states a rate, a start or a unit. A column may have such a name too, as in `ts, accel (g)`."""
    setting = _ONE_SETTING[0].fullmatch("\t".join(cells).strip())
    if not setting or TIME_NAME.fullmatch(setting[1]):
        return False
    role = _role_of(setting[1])
    if role in (None, SettingRole.DATE, SettingRole.CHANNEL_NAME):
        return False
    if role in (SettingRole.OTHER_RATE, SettingRole.MULTIPLIER, SettingRole.GAIN, SettingRole.COUNT_SCALE):
        return bool(_STARTS_AS_NUMBER.match(setting[2]))
    name, unit = split_unit(cells[-1])
    return not (len(cells) > 1 and name[:1].isalpha() and unit_key(unit) in SIGNAL_UNITS)


def _is_unit_row(row: Row) -> bool:
    """Whether a row gives units, as `s, V`, `Sequence, Volt` and `-, -` do, and `time, g` does not."""
    units = [unit_key(c) in KNOWN_UNITS or bool(re.fullmatch(r"[(\[].*[)\]]", c) or _NO_UNIT.fullmatch(c)) for c in row]
    has_names = any(split_unit(cell)[1] for cell, is_unit in zip(row, units, strict=True) if not is_unit)
    return any(units) and (units[0] or not TIME_NAME.fullmatch(row[0])) and not has_names


def _is_remark(cell: str) -> bool:
    """Whether a cell is such as `Operator: Lee`, or the value of `Time,10:11:12`."""
    return bool(re.search(r"[:=]|^\d+[-/.]\d+[-/.]", cell)) and unit_key(split_unit(cell)[1]) not in SIGNAL_UNITS


def _aligned(cells: Row, data_row: Row, axes: Collection[int]) -> Row:
    """A heading row with each cell over its own column. One that starts with a label stands a cell to the right."""
    width, data_width = (max((n for n, cell in enumerate(row, 1) if cell), default=0) for row in (cells, data_row))
    if any(map(_is_time_heading, picked(cells, list(axes)))):
        return cells
    has_spare = width > data_width or (cells[0] and _ROW_LABEL.fullmatch(cells[0]))
    if has_spare and any(map(_is_time_heading, picked(cells[1:], list(axes)))):
        return cells[1:]
    if width != data_width + 1 or _COMMENT.fullmatch(cells[width - 1]) or is_setting_row(cells[width - 1 :]):
        return cells
    if _ROW_LABEL.fullmatch(cells[0]) and (width > len(data_row) or (cells[0] and data_row[0])):
        return cells[1:]
    if split_unit(cells[0])[1] or _is_unit_row(cells[:1]):
        return cells
    return []  # the spare cell may be the first or the last, so the channels go by number


def heading_rows(head: list[Row], dialect: Dialect) -> list[Row]:
    """Those of the rows above the samples that may give the columns' names and units."""
    if not dialect.has_headings:
        return []
    for number, cells in enumerate(head if dialect.headings_end_at else []):
        if split_key(cells[0].partition("=")[0])[0] == dialect.headings_end_at:
            return head[:number][-HEADING_ROWS:]
    return head[-HEADING_ROWS:]


def column_headings(
    rows: list[Row], places: list[int], data_row: Row, axes: Collection[int]
) -> list[tuple[str, str | None]]:
    """Each column's name, which may be empty, and its unit. `axes` are the places of the columns that rise evenly."""
    unit_rows: list[Row] = []
    name_rows: list[Row] = []
    for cells in reversed(rows):
        row = picked(_aligned(cells, data_row, axes), places)
        if is_setting_row(cells):
            if _role_of(cells[0]) is not SettingRole.UNIT:
                break
        elif _is_unit_row(row) and not (name_rows and re.search(r"\d", row[0])):  # as `CH2 unit,V` is not
            unit_rows.append(row)
        elif row[-1] and not _is_remark(row[-1]) and (not name_rows or all(row)):
            name_rows.append(row)
        elif name_rows or not any(row):
            break
    # Below the names there may be descriptions, and above them the names of groups.
    has_time = (n for n, row in enumerate(name_rows) if any(TIME_NAME.fullmatch(split_unit(cell)[0]) for cell in row))
    at = next(has_time, 0)

    headings = []
    for n, (name, own_unit) in enumerate(map(split_unit, name_rows[at] if name_rows else [""] * len(places))):
        units = [row[n].strip("()[]") for row in unit_rows if not _NO_UNIT.fullmatch(row[n])]
        described = [split_unit(row[n])[1] for row in name_rows[:at]]
        known = [unit for unit in [*described, name] if unit_key(unit) in KNOWN_UNITS]
        headings.append((name, next(filter(None, [*units, own_unit, *known]), None)))
    return headings


def settings_in(rows: list[Row], syntax: Syntax) -> Iterator[Setting]:
    """Each name with its value, which may follow a colon or a blank, stand in the next cell, or stand below."""
    # Above one column of numbers, nothing has shown what separates the cells.
    separators = "[;\t]" if syntax.decimal == "," else "[,;\t]"
    rows = [re.split(separators, row[0]) if len(row) == 1 else row for row in rows]
    width = min(_MOST_CELLS // len(rows), _MOST_CELLS_A_ROW)
    # Most rows are those beside the samples, and are blank. One of each run still parts its neighbours.
    rows = [row for before, row in pairwise([[], *rows]) if any(row) or any(before)]
    rows = [[part for cell in row[:width] for part in _AFTER_UNIT_KEY.split(cell)] for row in rows]
    rows = [[cell.strip(' "')[:_SETTING_CHARACTERS] for cell in row] for row in rows]
    for cells, below in pairwise([*rows, []]):
        line = " ".join(cells).replace("\N{NO-BREAK SPACE}", " ").strip()[: 4 * _SETTING_CHARACTERS]
        yield from ((found[1], found[2]) for found in _ASSIGNMENT.finditer(line))
        yield from ((name, found[1] or "") for name, phrase in _PHRASES if (found := phrase.search(line)))
        for text in dict.fromkeys([*filter(None, cells), line]):
            for found in filter(None, (pattern.fullmatch(text) for pattern in _ONE_SETTING)):
                # A whole line is tried for a number or a date that the separator has split.
                if text in cells or _STARTS_AS_NUMBER.match(found[2]) or _role_of(found[1]) is SettingRole.DATE:
                    yield (found[1] if found[1].strip("#% ") else "date"), found[2]
        for place, name in enumerate(cells):
            if name and not _STARTS_AS_NUMBER.match(name):
                yield from ((name, value) for value in _values(name, cells[place + 1 :]))
        # Under a row of names stands the row of their values.
        if below and not _role_of(below[0]) and not any(map(_STARTS_AS_NUMBER.match, cells)):
            pairs = zip(cells, below, strict=False)
            yield from (pair for pair in pairs if _STARTS_AS_NUMBER.match(pair[1]) or unit_key(pair[1]) in KNOWN_UNITS)


def _values(name: str, cells: Row) -> Row:
    """A setting's values, from the cells on its right. Names and units are listed for each channel."""
    value, after = picked(cells, [0, 1])
    role = _role_of(name) if value else None
    if role in (SettingRole.UNIT, SettingRole.CHANNEL_NAME):
        listed = list(takewhile(lambda cell: cell != name and ": " not in cell, filter(None, cells)))
        if role is SettingRole.CHANNEL_NAME or not any(map(_STARTS_AS_NUMBER.match, listed)):
            return [] if _role_of(value) and role is SettingRole.UNIT else listed
    if role is SettingRole.DATE:
        return [f"{value} {after}", value]
    has_unit = value[-1:].isdigit() and after.replace("/", "").isalpha() and not _role_of(after)
    return [f"{value} {after}" if has_unit else value]
