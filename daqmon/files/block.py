"""The block of numbers in a text file.

NumPy's compiled reader takes each stretch of plain rows. Only a stretch that it refuses is read cell by cell.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from daqmon.base.decoding import decode
from daqmon.base.errors import DaqmonError
from daqmon.files.cells import BLANKS, CellReader, Dialect
from daqmon.files.limits import refuse_if_too_many, refuse_long_lines
from daqmon_models.arrays import Floats

_STRETCH_CHARACTERS = 32_000
_MOST_SLOW_CELLS = 3_000_000
_ROW_COST_CELLS = 1  # splitting a row takes about as long as reading a cell
_MOST_FOOTER_ROWS = 100
_NOTHING = ' \t,;|"\x1a'
_SWAP_MARKS = str.maketrans(",.", ".,")


def text_of(data: bytes) -> str:
    """With a line feed for every kind of line end."""
    text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
    refuse_long_lines(text)
    return text


def is_blank(line: str) -> bool:
    return not line.strip(_NOTHING)


class BlockReader:
    """Reads one file's blocks. Text below the numbers is a footer; text among them is an error."""

    def __init__(
        self,
        dialect: Dialect,
        readers: Mapping[int, CellReader | None],
        is_heading: Callable[[str], bool] = lambda line: False,
    ) -> None:
        """`readers` has each column's place, with None for plain numbers. A line that `is_heading` is passed over."""
        self._dialect, self._is_heading = dialect, is_heading
        self._places = list(readers)
        self._readers = [(place, reader or dialect.number) for place, reader in readers.items()]
        self._converters: dict[int | str, Callable[[str], float]] = {
            place: _raising(reader) for place, reader in readers.items() if reader
        }
        self._may_be_quick = dialect.decimal == "." or (dialect.separator != "," and not self._converters)
        self._slow_cells = 0
        self._stray: str | None = None
        self.first_heading_line: int | None = None  # among the numbers
        self.footer: list[list[str]] = []  # the cells of its first rows

    def row(self, cells: list[str]) -> list[float | None]:
        """NaN for an empty cell, and None for text."""
        count = len(cells)
        return [read(cells[at]) if at < count and cells[at] else math.nan for at, read in self._readers]

    def problem(self, line_number: int, cells: list[str]) -> str:
        cell = cells[self._places[self.row(cells).index(None)]]
        return f"line {line_number}: {cell[:40]!r} is not a number"

    def read(self, text: str, start: int = 0, end: int | None = None, line_number: int = 1) -> Floats:
        """A row for each column. `line_number` is that of `start`."""
        end = len(text) if end is None else end
        most_rows = text.count("\n", start, end) + 1
        refuse_if_too_many(most_rows * len(self._places), len(self._places))
        values, filled = np.empty((len(self._places), most_rows)), 0
        for stretch in _stretches(text, start, end):
            rows = self._quickly(stretch, line_number)
            if rows is None:
                rows = self._slowly(stretch, line_number)
            values[:, filled : filled + len(rows)] = rows.T
            filled += len(rows)
            line_number += stretch.count("\n")
        return values[:, :filled]

    def _quickly(self, stretch: str, line_number: int) -> Floats | None:
        if stretch.isspace():
            return np.empty((0, len(self._places)))
        if not self._may_be_quick or self._stray:
            return None
        if self._dialect.decimal == ",":
            stretch = stretch.translate(_SWAP_MARKS)
        separator = None if self._dialect.separator == BLANKS else self._dialect.separator
        lines = stretch.split("\n")
        self._count_slow_cells(len(lines) * len(self._converters), line_number)
        with suppress(ValueError):
            return np.loadtxt(
                lines,
                delimiter=separator,
                usecols=self._places,
                converters=self._converters,
                comments=None,
                quotechar='"',
                ndmin=2,
            )
        return None

    def _count_slow_cells(self, count: int, line_number: int) -> None:
        self._slow_cells += count
        if self._slow_cells > _MOST_SLOW_CELLS:
            raise DaqmonError(
                f"by line {line_number} it is past the limit of {_MOST_SLOW_CELLS:,} cells in rows with"
                " clock times, units, text or empty cells; cut it down, or save plain numbers"
            )

    def _slowly(self, stretch: str, first_line_number: int) -> Floats:
        lines = stretch.split("\n")
        self._count_slow_cells(len(lines) * (len(self._places) + _ROW_COST_CELLS), first_line_number)
        rows = []
        for line_number, line in enumerate(lines, first_line_number):
            if is_blank(line):
                continue
            cells = self._dialect.cells(line)
            row = self.row(cells)
            is_text = None in row
            if (is_text or math.isnan(row[0] or 0)) and self._is_heading(line):
                self.first_heading_line = self.first_heading_line or line_number
            elif is_text:
                self._stray = self._stray or self.problem(line_number, cells)
                if len(self.footer) < _MOST_FOOTER_ROWS:
                    self.footer.append(cells)
            elif not self._stray:
                rows.append(row)
            elif not all(math.isnan(value or 0) for value in row):
                raise DaqmonError(self._stray)
        return np.array(rows, np.float64).reshape(-1, len(self._places))


def _raising(reader: CellReader) -> Callable[[str], float]:
    def convert(cell: str) -> float:
        number = reader(cell.strip())
        if number is None:
            raise ValueError(cell)
        return number

    return convert


def _stretches(text: str, start: int, end: int) -> Iterator[str]:
    while start < end:
        stop = text.find("\n", start + _STRETCH_CHARACTERS, end) + 1 or end
        yield text[start:stop]
        start = stop
