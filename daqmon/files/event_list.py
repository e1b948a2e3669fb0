"""The event list, for a spreadsheet."""

import csv
from collections.abc import Iterable
from typing import TextIO

from daqmon.domain.event import Event
from daqmon_models.measures import MEASURES
from daqmon_models.waveform import Conditions

FILE_NAME = "events.csv"
_COIL_COLUMNS = ("armature_ms", "steady_a", "cutoff_ms")
_EVENT_COLUMNS = (
    *("id", "time", "kind", "source", "simulated", "maintenance", "verdict", "fault", "channel", "reason", "evidence"),
    *(*(measure.key for measure in MEASURES), "idle_s", "model", "label"),
    *("advice", *Conditions.model_fields, "supply_percent", *(f"coil_{name}" for name in _COIL_COLUMNS)),
    *("sequence", "dead_time_ms", "close_open_ms", "recharge_s"),
)
_DECIMALS = 3


def write_events_csv(events: Iterable[Event], file: TextIO) -> None:
    """Write a heading and one row for each event."""
    writer = csv.DictWriter(file, _EVENT_COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for event in events:
        row, assessment = event.public(), event.assessment
        row |= (row["measures"] or {}) | event.context.conditions.model_dump()
        row |= {"advice": assessment.advice, "supply_percent": assessment.supply_percent}
        if assessment.coil:
            row |= {f"coil_{name}": getattr(assessment.coil, name) for name in _COIL_COLUMNS}
        row |= {"evidence": "; ".join(row["evidence"]), "idle_s": event.idle_s and round(event.idle_s, 1)}
        writer.writerow({column: _cell(value) for column, value in row.items()})


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, _DECIMALS)
    return escape_formula(value) if isinstance(value, str) else value


def escape_formula(cell: str) -> str:
    """Escape text so that a spreadsheet will not run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
