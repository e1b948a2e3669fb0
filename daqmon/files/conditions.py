"""The table that gives each recording's temperature and idle time."""

import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from daqmon.base.errors import DaqmonError, error_prefix
from daqmon.base.text import decode
from daqmon.files.formats import reading
from daqmon.files.formats.delimited import MISSING, Syntax
from daqmon.files.recording import check_bytes
from daqmon_models.settings import POSSIBLE_C
from daqmon_models.waveform import UNKNOWN_CONDITIONS, Conditions

_MOST_BYTES = 16_000_000
_MOST_TITLE_ROWS = 20
_SEPARATORS = "\t;,|"
_LONGEST_CELL = 100
_FILE = "file"
_RANGES = {"temperature_c": POSSIBLE_C, "idle_h": (0.0, 1e6)}
_UNIT = {"temperature_c": re.compile(r"\s*°?\s*C$", re.I), "idle_h": re.compile(r"\s*h$", re.I)}
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class ConditionsTable:
    """The temperature and idle time of recordings, by their resolved paths."""

    path: Path
    by_file: dict[Path, Conditions] = field(default_factory=dict)

    def __fspath__(self) -> str:
        """The table stands for its file, so that no command writes over that."""
        return str(self.path)

    def of(self, recording: Path) -> Conditions:
        """A recording's conditions, which are unknown if the table does not list it."""
        return self.by_file.get(Path(os.path.realpath(recording)), UNKNOWN_CONDITIONS)

    def lists(self, recording: Path) -> bool:
        return Path(os.path.realpath(recording)) in self.by_file


def read_conditions(path: Path) -> ConditionsTable:
    """Read a table of conditions. Errors start with the table's name."""
    with error_prefix(path), reading(path):
        check_bytes(path.stat().st_size, _MOST_BYTES)
        return _table(decode(path.read_bytes()).splitlines(), path)


def find_heading(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The heading row's index, separator and column names; None if the table has none."""
    for place, line in enumerate(lines[:_MOST_TITLE_ROWS]):
        for separator in _SEPARATORS:
            cells = Syntax(separator, ".").cells(line)
            # `Temperature (°C)` is `temperature_c`.
            columns = ["_".join(re.findall("[a-z0-9]+", cell.lower())) for cell in cells]
            if _FILE in columns and not _RANGES.keys().isdisjoint(columns):
                return place, separator, columns
    return None


def _rows(lines: list[str]) -> Iterator[tuple[int, str, dict[str, str]]]:
    """The rows, each with its line number and the decimal mark that its separator implies."""
    heading = find_heading(lines)
    if heading is None:
        raise DaqmonError("it needs a heading row with the columns file, temperature_c and idle_h")
    place, separator, columns = heading
    for name in columns:
        if name not in _RANGES and name.startswith(("temp", "idle")):
            raise DaqmonError(f"column {name} is not known; the columns are file, temperature_c and idle_h")
        if name in (_FILE, *_RANGES) and columns.count(name) > 1:
            raise DaqmonError(f"it has two columns named {name}")
    reader = csv.reader(lines[place + 1 :], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        number = place + 1 + reader.line_num
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise DaqmonError(f"line {number} has more cells than the heading; quote any cell that holds {separator!r}")
        row = dict.fromkeys((_FILE, *_RANGES), "") | dict(zip(columns, map(str.strip, cells), strict=False))
        if row[_FILE].lower() != _FILE:  # two tables, pasted together, repeat the heading
            yield number, "," if separator == ";" else ".", row


def _table(lines: list[str], path: Path) -> ConditionsTable:
    table = ConditionsTable(path)
    for number, decimal, row in _rows(lines):
        with error_prefix(f"line {number}"):
            conditions = Conditions(**{name: _value(name, row[name], decimal) for name in _RANGES})
        if not row[_FILE]:
            if conditions != UNKNOWN_CONDITIONS:
                raise DaqmonError(f"line {number} names no file")
            continue
        recording = Path(os.path.realpath(path.parent / row[_FILE].replace("\\", "/")))
        if table.by_file.setdefault(recording, conditions) != conditions:
            raise DaqmonError(f"line {number} gives {row[_FILE]} other conditions than an earlier line")
    if table.by_file and not any(map(os.path.exists, table.by_file)):
        raise DaqmonError(
            f"none of its files exists, such as {next(iter(table.by_file))}; paths are taken from the table's folder"
        )
    return table


def _value(column: str, cell: str, decimal: str) -> float | None:
    text = _UNIT[column].sub("", cell[:_LONGEST_CELL])
    if text.lower() in ("", "none") or MISSING.fullmatch(text):
        return None
    ambiguous = _THOUSANDS_OR_FRACTION.fullmatch(text)
    if ambiguous and ambiguous[1] != decimal and column == "idle_h":
        raise DaqmonError(f"{column} {cell!r} may be thousands or a fraction; write it with no thousands mark")
    readings = (Syntax(";", mark).number(text) for mark in ".,")
    value = next((number for number in readings if number is not None), None)
    if value is None:
        raise DaqmonError(f"{column} {cell[:40]!r} is not a number; leave the cell empty if it is not known")
    least, most = _RANGES[column]
    if not least <= value <= most:
        raise DaqmonError(f"{column} {cell} is outside {least:g} to {most:,.0f}")
    return value
