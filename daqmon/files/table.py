"""Tables of numbers, as DAQ software, oscilloscopes and spreadsheets save them."""

import csv
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.files.recording import (
    KNOWN_UNITS,
    RATE_NAME,
    SECONDS_PER_UNIT,
    SIMULATED_MARK,
    STEP_NAME,
    TIME_NAME,
    Recording,
    Track,
    rate_of,
    refuse_if_too_many,
    split_unit,
    unit_key,
    without_padding,
)
from daqmon_models.arrays import Floats

_GROUPED = {".": re.compile(r"[-+]?\d{1,3}([, ']\d{3})+(\.\d*)?"), ",": re.compile(r"[-+]?\d{1,3}([. ']\d{3})+(,\d*)?")}
_TIDY = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})
_SAMPLED_LINES = 60
_TITLE_ROWS = 5
_MOST_HEAD_ROWS = 1_000


@dataclass(frozen=True)
class _Dialect:
    separator: str  # a space stands for any run of blanks
    decimal: str

    def cells(self, line: str) -> list[str]:
        if self.separator == " ":
            line = re.sub(r"(?<=[^ )\]]) (?=[(\[])", "", line.strip().replace("\t", " "))  # a unit stays with its name
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])]

    def number(self, cell: str) -> float | None:
        if _GROUPED[self.decimal].fullmatch(cell) and (self.decimal in cell or " " in cell):
            cell = re.sub(f"[^-+\\d{self.decimal}]", "", cell)
        if "_" in cell or (self.decimal == "," and "." in cell):
            return None
        try:
            return float(cell.replace(self.decimal, "."))
        except ValueError:
            return None


def read_table(text: str, decimal: str | None) -> Recording:
    lines = [(n, line) for n, line in enumerate(text.translate(_TIDY).splitlines(), 1) if line.strip(' \t,;|"\x1a')]
    # Headings and footers are short next to the data, so the later lines show how the data is written.
    later = [line for _, line in lines[len(lines) // 2 :]]
    sampled = later[:: max(len(later) // _SAMPLED_LINES, 1)]
    dialect = _dialect(sampled, [line for _, line in lines[:_SAMPLED_LINES]], decimal)
    columns = _numeric_columns(dialect, sampled)
    if not columns:
        raise DaqmonError("no column of numbers was found")
    refuse_if_too_many(len(lines) * len(columns), len(columns))
    head, values = _split(lines, dialect, columns)
    return Recording(_channels(head, values, dialect, columns), simulated=SIMULATED_MARK in text[:2_000].lower())


def _numeric_columns(dialect: _Dialect, sampled: list[str]) -> list[int]:
    counts: dict[int, int] = {}
    for line in sampled:
        for column, cell in enumerate(dialect.cells(line)):
            if dialect.number(cell) is not None:
                counts[column] = counts.get(column, 0) + 1
    return sorted(column for column, count in counts.items() if 5 * count > len(sampled))


def _dialect(sampled: list[str], top: list[str], decimal: str | None) -> _Dialect:
    def most(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in sampled) > len(sampled)

    separator = next((mark for mark in "\t;|" if most(re.escape(mark))), None)
    if separator is None and most(r"^\s*[-+]?\d+,\d+([eE][-+]?\d+)?\s*$"):
        return _Dialect(";", ",") if (decimal or _lone_comma(sampled, top)) == "," else _Dialect(",", ".")
    if separator is None:
        separator = "," if most(",") and not most(r"^[^\"]*\d +[-+\d]") else " "
        if separator == " " and most(r"\d:\d\d.*,"):  # the blank is inside a date and time
            separator = ","
        if separator == " " and not most(r"\S\s+\S"):  # one column, whose heading may have blanks
            separator = "\t"
    choices = [_Dialect(separator, mark) for mark in decimal or ".,"]
    return max(choices, key=lambda d: sum(d.number(cell) is not None for line in sampled for cell in d.cells(line)))


def _lone_comma(sampled: list[str], top: list[str]) -> str:
    """`1,25` is one number or two. Only a decimal fraction has a minus zero, a leading zero or an exponent."""
    if any(re.search(r"-0,|,0\d|[eE]", line) for line in sampled if re.fullmatch(r"[-+\d,eE\s]+", line)):
        return ","
    headings = [line for line in top if re.search(r"[^-+\d,\s]", line)]
    if not headings:
        raise DaqmonError(f"{sampled[0].strip()!r} may be one number or two; give --decimal comma or --decimal point")
    return "." if "," in headings[-1] else ","


def _split(lines: list[tuple[int, str]], dialect: _Dialect, columns: list[int]) -> tuple[list[list[str]], Floats]:
    """The rows above the numbers, and the numbers. Text below them is a footer; text among them is an error."""
    head: list[list[str]] = []
    values = array("d")
    stray = None
    for line_number, line in lines:
        cells = dialect.cells(line)
        cells += [""] * (columns[-1] + 1 - len(cells))
        row = [dialect.number(cells[column]) if cells[column] or not values else np.nan for column in columns]
        numbers = [number for number in row if number is not None]
        if len(numbers) == len(row):
            if stray:
                raise DaqmonError(stray)
            values.extend(numbers)
            continue
        problem = f"line {line_number}: {cells[columns[row.index(None)]][:40]!r} is not a number"
        if values and (numbers or len(values) > _TITLE_ROWS * len(columns)):
            stray = stray or problem
        elif numbers and head and _is_heading(head[-1], columns):
            raise DaqmonError(problem)  # a spoilt first row, which must not pass for the names
        else:
            del values[:]  # a few numbers above a heading were part of the title
            head.append(cells)
            del head[_MOST_HEAD_ROWS:-2]
    return head, np.frombuffer(values).reshape(-1, len(columns)).T


def _is_heading(cells: list[str], columns: list[int]) -> bool:
    """Whether every column is named by a time or with a unit, as no title row would be."""
    names = [cells[column] for column in columns]
    return all(TIME_NAME.fullmatch(name) or unit_key(split_unit(name)[1] or name) in KNOWN_UNITS for name in names)


def _is_unit_row(row: list[str]) -> bool:
    """`s, V` and `Sequence, Volt` are units; `time, g` and `time (s), A (g)` are names."""
    units = [unit_key(cell) in KNOWN_UNITS or bool(re.fullmatch(r"[(\[].*[)\]]", cell)) for cell in row]
    return (
        any(units)
        and (units[0] or not TIME_NAME.fullmatch(row[0]))
        and not any(split_unit(cell)[0] != cell for cell, unit in zip(row, units, strict=True) if not unit)
    )


def _headings(head: list[list[str]], columns: list[int]) -> list[tuple[str, str | None]]:
    rows = [[cells[column].lstrip("#% ").removeprefix("'") for column in columns] for cells in head[-2:]]
    units = [cell.strip("()[]") for cell in rows.pop()] if rows and _is_unit_row(rows[-1]) else [""] * len(columns)
    named = rows and rows[-1][-1] and not re.search("[:=]", rows[-1][-1])
    headings = map(split_unit, rows[-1] if named else [""] * len(columns))
    return [
        (name, unit or own or (name if unit_key(name) in KNOWN_UNITS else None))
        for (name, own), unit in zip(headings, units, strict=True)
    ]


def _stated_rate(head: list[list[str]], dialect: _Dialect) -> float | None:
    for key, value in _settings(head):
        name, unit = split_unit(key.strip("#% ").removesuffix("_hz"))
        number_text, _, suffix = re.sub(r"(?<=\d)\s*(?=[a-df-zA-DF-Zµμ])", "|", value, count=1).partition("|")
        number = dialect.number(number_text.strip()) or _Dialect(";", ".").number(number_text.strip())
        unit = unit_key(suffix or unit)
        if number and number > 0 and RATE_NAME.fullmatch(name):
            return number * {"k": 1e3, "m": 1e6}.get(unit[:1], 1)
        if number and number > 0 and STEP_NAME.fullmatch(name):
            return float(f"{1 / (number * SECONDS_PER_UNIT.get(unit, 1)):.5g}")
    return None


def _stated_start_s(head: list[list[str]], dialect: _Dialect) -> float:
    """An oscilloscope's pre-trigger time. Any other start says nothing of the command."""
    starts = (dialect.number(value) for key, value in _settings(head) if key.lower() in ("start", "x0", "t0"))
    return next((start_s for start_s in starts if start_s and start_s < 0), 0.0)


def _settings(head: list[list[str]]) -> Iterator[tuple[str, str]]:
    """A setting's value may follow a colon, stand in the next cell, or stand below."""
    for cells, below in zip(head, [*head[1:], []], strict=False):
        if setting := re.fullmatch(r"([^:=,;]+)[:=,;](.+)", " ".join(cells)[:200]):
            yield setting[1], setting[2].strip()
        yield from pairwise(cells)
        yield from zip(cells, below, strict=False)


def _channels(head: list[list[str]], values: Floats, dialect: _Dialect, columns: list[int]) -> list[Track]:
    rate_hz, start_s, timed = _stated_rate(head, dialect), _stated_start_s(head, dialect), False
    found: list[tuple[str, str | None, Floats]] = []
    for position, ((name, unit), column) in enumerate(zip(_headings(head, columns), values, strict=True)):
        column = without_padding(column)
        steps = np.diff(column)
        rising = len(column) > 2 and column[-1] > column[0] and bool((steps >= 0).all())
        named_time = (
            bool(TIME_NAME.fullmatch(name)) and unit_key(unit) not in ("g", "v") and (rising or name.lower() != "x")
        )
        if rising and (steps == 1).all() and unit_key(unit) not in SECONDS_PER_UNIT and len(columns) > 1:
            continue  # it numbers the rows
        if (
            unit_key(unit) in SECONDS_PER_UNIT
            or named_time
            or (rising and position == 0 and not name and len(columns) > 1)
        ):
            if not timed:
                times_s = column * SECONDS_PER_UNIT.get(unit_key(unit), 1)
                rate_hz, start_s, timed = rate_of(times_s), float(times_s[0]), True
            continue
        found.append((name or str(len(found) + 1), unit, column))
    return [Track(name, column, unit, rate_hz, start_s) for name, unit, column in found]
