"""Delimited text: how lines split into cells, what number a cell holds, and the block of numbers.

NumPy's compiled reader takes each stretch of plain rows. Only a stretch that it refuses is read cell by cell.
"""

import csv
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daqmon.base.errors import DaqmonError
from daqmon.base.text import decode
from daqmon.files.recording import AMPERES_PER_UNIT, G_PER_UNIT, SECONDS_PER_UNIT, VOLTS_PER_UNIT, check_shape, unit_key
from daqmon_models.arrays import Floats

Row = list[str]
CellReader = Callable[[str], float | None]  # None for text

BLANKS = " "  # as a separator, any run of them
FILLER = ' \t,;|"\x1a\n'  # all that an empty row may hold
MISSING = re.compile(r"#?n[./]?a\.?|nan|null|-{1,4}|[–—]|#(value!|div/0!|num!|ref!)", re.I)
_OVER_RANGE = re.compile(r"[-+]?\s*(∞|1[.,]#INF\d*|over([ _-]?(range|flow|load))?|ovl?d?|ovf|o\.?l\.?|\+{4,})", re.I)
_GROUPED = {".": re.compile(r"[-+]?\d{1,3}([, ']\d{3})+(\.\d*)?"), ",": re.compile(r"[-+]?\d{1,3}([. ']\d{3})+(,\d*)?")}
_QUANTITY = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\W\d]\S*)")
_UNIT_FAMILIES = (SECONDS_PER_UNIT, G_PER_UNIT, VOLTS_PER_UNIT, AMPERES_PER_UNIT)
_SWAP_MARKS = str.maketrans(",.", ".,")
_LONGEST_NUMBER = 64
_LONGEST_LINE = 65_000
_INSPECTED_CHARACTERS = 500
_STRETCH_CHARACTERS = 32_000
_MOST_SLOW_CELLS = 3_000_000
_MOST_FOOTER_ROWS = 100
_load = partial(np.loadtxt, comments=None, quotechar='"', ndmin=2)


def text_of(data: bytes) -> str:
    """Decode a file, with a line feed for every kind of line end."""
    text, start = decode(data).replace("\r\n", "\n").replace("\r", "\n"), 0
    while start + _LONGEST_LINE < len(text):
        end = text.rfind("\n", start, start + _LONGEST_LINE + 1)
        if end < 0:
            raise DaqmonError(f"line {line_at(text, start)} is longer than the limit of {_LONGEST_LINE:,} characters")
        start = end + 1
    return text


def escape_formula(cell: str) -> str:
    """Escape text so that a spreadsheet will not run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


@dataclass(frozen=True)
class Syntax:
    """A table's separator and decimal mark."""

    separator: str
    decimal: str

    def cells(self, line: str) -> Row:
        if self.separator == BLANKS:  # a unit in brackets stays with its name
            line = re.sub(r"(?<=[^ )\]]) (?=[(\[]\D)", "", line.strip().replace("\t", " "))
        elif '"' not in line:
            return list(map(str.strip, line.split(self.separator)))
        return list(map(str.strip, next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])))

    def number(self, cell: str) -> float | None:
        """The number in a cell: infinite for an over-range mark, NaN for a mark such as `N/A`, None for text."""
        number = self._plain(cell)
        if number is not None or len(cell) > _LONGEST_NUMBER:
            return number
        if MISSING.fullmatch(cell):
            return math.nan
        cell = " ".join(cell.split()).replace("−", "-").removeprefix("'")
        if _OVER_RANGE.fullmatch(cell):
            return -math.inf if cell.startswith("-") else math.inf
        if _GROUPED[self.decimal].fullmatch(cell) and (self.decimal in cell or " " in cell):
            cell = re.sub(f"[^-+\\d{self.decimal}]", "", cell)
        return self._plain(cell)

    def _plain(self, cell: str) -> float | None:
        if "_" in cell or (self.decimal == "," and "." in cell):
            return None
        try:
            return float(cell.replace(self.decimal, "."))
        except ValueError:
            return None

    def quantity(self, cell: str) -> tuple[float, str] | None:
        """The number and the unit in a cell such as `1.5 ms`."""
        found = _QUANTITY.fullmatch(cell[:_LONGEST_NUMBER])
        number = self.number(found[1]) if found else None
        return (number, found[2]) if found and number is not None and _unit_family(found[2]) else None

    def quantity_reader(self, unit: str) -> CellReader:
        """A reader of cells that each carry a unit, perhaps with another prefix. It gives their values in `unit`."""
        family = _unit_family(unit)

        def read(cell: str) -> float | None:
            number, own_unit = self.quantity(cell) or (self.number(cell), None)
            if number is None or own_unit is None:
                return None if number and math.isfinite(number) else number
            size = family.get(unit_key(own_unit))
            return size and number * (size / family[unit_key(unit)])

        return read


def _unit_family(unit: str) -> Mapping[str, float]:
    return next((family for family in _UNIT_FAMILIES if unit_key(unit) in family), {})


def find_syntax(sampled: list[str], top: list[str], decimal: str | None) -> Syntax:
    """The syntax that makes numbers of most cells in the `sampled` lines of data. `top` is the file's first lines."""
    heads = [line[:_INSPECTED_CHARACTERS] for line in sampled]

    def most(pattern: str) -> bool:
        found = list(filter(re.compile(pattern).search, heads))
        return 2 * len(found) > len(heads)

    separator = next((mark for mark in "\t;|" if most(re.escape(mark))), None)
    if separator is None and most(r"^\s*[-+]?\d+,\d+([eE][-+]?\d+)?\s*$"):
        return Syntax(";", ",") if (decimal or _decimal_of_lone_comma(sampled, top)) == "," else Syntax(",", ".")
    if separator is None and ((most(",") and not most(r"^[^\"]*\d +[-+\d]")) or most(r"\d:\d\d.*,")):
        separator = ","
    if separator is None:
        separator = BLANKS if most(r"\S\s+([-+−(.\d]|[Nn]/?[Aa])") else "\t"  # one column's heading may have blanks
    rows = [Syntax(separator, ".").cells(line.rstrip(separator)) for line in sampled]
    check_shape(0, max(map(len, rows), default=0) - 1)
    if not decimal and not any("," in cell for row in rows for cell in row):
        return Syntax(separator, ".")

    def numbers(syntax: Syntax) -> int:
        return sum(syntax.number(cell) is not None or bool(syntax.quantity(cell)) for row in rows for cell in row)

    return max((Syntax(separator, mark) for mark in decimal or ".,"), key=numbers)


def _decimal_of_lone_comma(sampled: list[str], top: list[str]) -> str:
    """The decimal mark of rows like `1,25`. Only a decimal fraction has a minus zero, a leading zero or an exponent."""
    if any(re.search(r"-0,|,0\d|[eE]", line) for line in sampled if re.fullmatch(r"[-+\d,eE\s]+", line)):
        return ","
    headings = [line for line in top if re.search(r"[^-+\d,\s]", line)]
    if not headings:
        raise DaqmonError(f"{sampled[0].strip()!r} may be one number or two; give --decimal comma or --decimal point")
    return "." if "," in headings[-1] else ","


class BlockReader:
    """Reads one file's blocks of numbers. A few rows of text below them are a footer; other text is an error."""

    def __init__(
        self,
        syntax: Syntax,
        readers: Mapping[int, CellReader | None],
        is_heading: Callable[[str], object] = str.isspace,
    ) -> None:
        """Set up the columns.

        `readers` has each column's index, with None for plain numbers. Lines that match `is_heading` are skipped.
        """
        self._syntax, self._is_heading, self._places = syntax, is_heading, list(readers)
        self._readers = [(place, reader or syntax.number) for place, reader in readers.items()]
        self._converters: dict[Any, Any] = {at: partial(_converted, read) for at, read in readers.items() if read}
        self._slow_cells = 0
        self._footer_error = ""  # the error to raise if the footer turns out to be damaged data
        self.first_heading_line: int | None = None  # among the numbers
        self.rows_under_headings: list[int] = []  # the index of the row that follows each such line
        self.footer: list[Row] = []

    def row(self, cells: Row) -> list[float | None]:
        """The value in each column: NaN for an empty cell, and None for text."""
        count = len(cells)
        return [read(cells[at]) if at < count and cells[at] else math.nan for at, read in self._readers]

    def problem(self, line_number: int, cells: Row) -> str:
        """The error message for a row's first cell that is not a number."""
        cell = cells[self._places[self.row(cells).index(None)]]
        return f"line {line_number}: {cell[:40]!r} is not a number; save the samples as plain numbers"

    def read(self, text: str, start: int = 0, line_number: int = 1) -> list[Floats]:
        """Read each column from offset `start`, in line `line_number`, without the cells that pad a shorter one."""
        most_rows, width = text.count("\n", start) + 1, len(self._places)
        check_shape(most_rows * width, width)
        values, count, lengths = np.empty((width, most_rows)), 0, np.zeros(width, int)
        while start < len(text):
            stop = text.find("\n", start + _STRETCH_CHARACTERS) + 1 or len(text)
            stretch = text[start:stop]
            rows, filled = self._by_numpy(stretch, line_number) or self._by_cell(stretch, line_number, count)
            values[:, count : count + len(rows)] = rows.T
            lengths = np.where(filled, np.add(count, filled), lengths)
            count, line_number, start = count + len(rows), line_number + text.count("\n", start, stop), stop
        return [column[:length] for column, length in zip(values, lengths, strict=True)]

    def _by_numpy(self, stretch: str, line_number: int) -> tuple[Floats, list[int]] | None:
        """The rows, and how many of them each column fills; None if they are not all plain."""
        if stretch.isspace():
            return np.empty((0, len(self._places))), [0]
        if self.footer or (self._syntax.decimal == "," and (self._syntax.separator == "," or self._converters)):
            return None
        lines = (stretch.translate(_SWAP_MARKS) if self._syntax.decimal == "," else stretch).split("\n")
        self._count_slow_cells(len(lines) * len(self._converters), line_number)
        mark = None if self._syntax.separator == BLANKS else self._syntax.separator
        with suppress(ValueError):
            rows = _load(lines, delimiter=mark, usecols=self._places, converters=self._converters)
            return rows, [len(rows)]
        return None

    def _by_cell(self, stretch: str, first_line_number: int, first_row: int) -> tuple[Floats, list[int]]:
        lines = stretch.split("\n")
        self._count_slow_cells(len(lines) * (len(self._places) + 1), first_line_number)  # a split costs as a cell does
        rows: list[list[float | None]] = []
        kept = []
        for line_number, line in enumerate(lines, first_line_number):
            if not line.strip(FILLER):
                continue
            cells = self._syntax.cells(line)
            row = self.row(cells)
            if (None in row or math.isnan(row[0] or 0)) and self._is_heading(line):
                self.first_heading_line = self.first_heading_line or line_number
                self.rows_under_headings.append(first_row + len(rows))
            elif None in row:
                self._add_to_footer(line_number, cells)
            elif not self.footer:
                rows.append(row)
                kept.append(cells)
            elif any(map(is_number, row)):
                raise DaqmonError(self._footer_error)
        lengths = [_filled_length(kept, place) for place in self._places]
        return np.array(rows, np.float64).reshape(-1, len(self._places)), lengths

    def _add_to_footer(self, line_number: int, cells: Row) -> None:
        """Take a row with text as part of the footer. Raises if the footer is too long, or is damaged data."""
        self._footer_error = self._footer_error or self.problem(line_number, cells)
        self.footer.append(cells)
        if len(self.footer) > _MOST_FOOTER_ROWS or self._footer_ends_like_data():
            raise DaqmonError(self._footer_error)

    def _footer_ends_like_data(self) -> bool:
        """Whether the footer's last two rows both start with a number."""
        last_two = self.footer[-2:]
        return len(last_two) == 2 and all(is_number(self.row(cells)[0]) for cells in last_two)

    def _count_slow_cells(self, count: int, line_number: int) -> None:
        self._slow_cells += count
        if self._slow_cells > _MOST_SLOW_CELLS:
            raise DaqmonError(
                f"by line {line_number} it is past the limit of {_MOST_SLOW_CELLS:,} cells in rows with"
                " clock times, units, text or empty cells; cut it down, or save plain numbers"
            )


def _filled_length(rows: list[Row], place: int) -> int:
    """How many rows there are, up to the last that has a cell at `place`."""
    length = len(rows)
    while length and not any(rows[length - 1][place : place + 1]):
        length -= 1
    return length


def is_number(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _converted(reader: CellReader, cell: str) -> float:
    """A cell's number as NumPy wants it, raising at text."""
    if (number := reader(cell.strip())) is None:
        raise ValueError(cell)
    return number
