"""How a table's lines split into cells, and what number a cell holds."""

import csv
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from daqmon.base.errors import DaqmonError
from daqmon.files.limits import refuse_if_too_many
from daqmon.files.units import AMPERES_PER_UNIT, G_PER_UNIT, SECONDS_PER_UNIT, VOLTS_PER_UNIT, unit_key

CellReader = Callable[[str], float | None]  # None for text

BLANKS = " "  # as a separator, any run of them
_GROUPED = {".": re.compile(r"[-+]?\d{1,3}([, ']\d{3})+(\.\d*)?"), ",": re.compile(r"[-+]?\d{1,3}([. ']\d{3})+(,\d*)?")}
_OVER_RANGE = re.compile(r"[-+]?\s*(∞|1[.,]#INF\d*|over([ _-]?(range|flow|load))?|ovl?d?|ovf|o\.?l\.?|\+{4,})", re.I)
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")  # as accountants write it
_QUANTITY = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\W\d]\S*)")
_FAMILIES = (SECONDS_PER_UNIT, G_PER_UNIT, VOLTS_PER_UNIT, AMPERES_PER_UNIT)
_LONGEST_NUMBER = 64
_INSPECTED_CHARACTERS = 500


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str

    def cells(self, line: str) -> list[str]:
        if self.separator == BLANKS:
            line = re.sub(
                r"(?<=[^ )\]]) (?=[(\[]\D)", "", line.strip().replace("\t", " ")
            )  # a unit stays with its name
        if '"' in line or self.separator == BLANKS:
            return [
                cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
            ]
        return list(map(str.strip, line.split(self.separator)))

    def number(self, cell: str) -> float | None:
        """An over-range mark is infinite."""
        number = self._plain(cell)
        if number is not None or len(cell) > _LONGEST_NUMBER:
            return number
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").removeprefix("'")
        if _OVER_RANGE.fullmatch(cell):
            return -math.inf if cell.startswith("-") else math.inf
        if negative := _NEGATIVE.fullmatch(cell):
            cell = "-" + (negative[1] or negative[2])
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

    def unit_in(self, cell: str) -> str | None:
        """The `ms` of `1.5 ms`."""
        found = _QUANTITY.fullmatch(cell[:_LONGEST_NUMBER])
        if found and self.number(found[1]) is not None and any(unit_key(found[2]) in units for units in _FAMILIES):
            return found[2]
        return None

    def quantity_reader(self, unit: str) -> CellReader:
        """For cells that each carry a unit, perhaps with another prefix. It gives them in `unit`."""
        family = next(units for units in _FAMILIES if unit_key(unit) in units)
        size = family[unit_key(unit)]

        def read(cell: str) -> float | None:
            found = _QUANTITY.fullmatch(cell[:_LONGEST_NUMBER])
            if not found:
                bare = self.number(cell)
                return bare if bare in (0, math.inf, -math.inf) else None
            number, own_size = self.number(found[1]), size if found[2] == unit else family.get(unit_key(found[2]))
            return None if number is None or own_size is None else number * (own_size / size)

        return read


def find_dialect(sampled: list[str], top: list[str], decimal: str | None) -> Dialect:
    """`sampled` are lines of data, and `top` the first lines of the file."""

    def most(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line[:_INSPECTED_CHARACTERS])) for line in sampled) > len(sampled)

    separator = next((mark for mark in "\t;|" if most(re.escape(mark))), None)
    if separator is None and most(r"^\s*[-+]?\d+,\d+([eE][-+]?\d+)?\s*$"):
        return Dialect(";", ",") if (decimal or _lone_comma(sampled, top)) == "," else Dialect(",", ".")
    if separator is None:
        separator = "," if most(",") and not most(r"^[^\"]*\d +[-+\d]") else BLANKS
        if separator == BLANKS and most(r"\d:\d\d.*,"):  # the blank is inside a date and time
            separator = ","
        if separator == BLANKS and not most(r"\S\s+[-+−(.\d]"):  # one column, whose heading may have blanks
            separator = "\t"
    rows = [Dialect(separator, ".").cells(line.rstrip(separator)) for line in sampled]
    refuse_if_too_many(0, max(map(len, rows), default=0) - 1)

    def numbers(dialect: Dialect) -> int:
        return sum(dialect.number(cell) is not None or bool(dialect.unit_in(cell)) for row in rows for cell in row)

    return max((Dialect(separator, mark) for mark in decimal or ".,"), key=numbers)


def _lone_comma(sampled: list[str], top: list[str]) -> str:
    """`1,25` is one number or two. Only a decimal fraction has a minus zero, a leading zero or an exponent."""
    if any(re.search(r"-0,|,0\d|[eE]", line) for line in sampled if re.fullmatch(r"[-+\d,eE\s]+", line)):
        return ","
    headings = [line for line in top if re.search(r"[^-+\d,\s]", line)]
    if not headings:
        raise DaqmonError(f"{sampled[0].strip()!r} may be one number or two; give --decimal comma or --decimal point")
    return "." if "," in headings[-1] else ","
