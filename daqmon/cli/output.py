"""Print lines, tables and JSON. Results go to standard output, and everything else to standard error."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import click

from daqmon.base.text import printable


def echo(line: str = "") -> None:
    """Print a line on standard output, with control characters escaped."""
    click.echo(printable(line))


def echo_error(line: str) -> None:
    """Print a line on standard error, with control characters escaped."""
    click.echo(printable(line), err=True)


def simulated_mark(simulated: bool) -> str:
    """The suffix that marks a name as simulated, or an empty string."""
    return " [simulated]" if simulated else ""


def echo_json(fields: Mapping[str, object]) -> None:
    click.echo(json.dumps(fields))


def echo_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns, with `-` for None."""
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in chain([headings], rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def echo_confusion(table: Mapping[str, Mapping[str, int]]) -> None:
    """Print a confusion matrix, from the count of each answer for each true label."""
    answers = list(dict.fromkeys(answer for counts in table.values() for answer in counts))
    rows = ([label, *(counts.get(answer, 0) for answer in answers)] for label, counts in table.items())
    echo_table(["true label \\ answer", *answers], rows)


def echo_training_remarks(left_out: Mapping[str, str], notes: Iterable[str]) -> None:
    for name, why in left_out.items():
        echo(f"left out {name}: {why}")
    for note in notes:
        echo(f"note: {note}")
