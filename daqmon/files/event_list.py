"""The event list, for a spreadsheet."""

import csv
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from daqmon.domain.event import Event
from daqmon_models.measures import MEASURES

FILE_NAME = "events.csv"
_EVENT_COLUMNS = (
    *("id", "time", "kind", "source", "simulated", "maintenance", "verdict", "fault", "channel", "reason", "evidence"),
    *(*(measure.key for measure in MEASURES), "idle_s", "model", "label"),
)


def write_events_csv(events: Iterable[Event], file: TextIO) -> None:
    writer = csv.DictWriter(file, _EVENT_COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for event in events:
        row = event.public()
        row |= {name: round(value, 3) for name, value in (row["measures"] or {}).items() if value is not None}
        row |= {"evidence": "; ".join(row["evidence"]), "idle_s": event.idle_s and round(event.idle_s, 1)}
        writer.writerow({key: inert(value) if isinstance(value, str) else value for key, value in row.items()})


def is_event_list(path: Path) -> bool:
    """An export leaves one among its recordings."""
    with suppress(OSError):
        if path.name == FILE_NAME:
            with path.open("rb") as file:
                return b"verdict" in file.readline(200)
    return False


def inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
