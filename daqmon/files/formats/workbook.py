"""Excel workbooks. Each sheet of numbers is read as a table."""

import csv
import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from daqmon.files.formats.delimited import text_of
from daqmon.files.formats.table import read_table
from daqmon.files.recording import MOST_TEXT_BYTES, Recording, check_bytes, check_count, check_shape, with_unique_names

_MOST_CELLS = 4_000_000
_LEAST_DATA_ROWS = 100  # a shorter sheet holds notes or settings
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?")  # and no thousands mark
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c(?: [^>]{0,80}?)?? r="([A-Z]{1,3})(\d{1,9})"[^>]{0,80}(?<!/)>')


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
