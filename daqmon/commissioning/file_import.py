"""Add files to the archive."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from daqmon.archive import audit, events, facts, model_versions, verdicts
from daqmon.archive.database import Db, transaction
from daqmon.base.errors import DaqmonError
from daqmon.commissioning.stored_models import load_model
from daqmon.condition.actions import label_events
from daqmon.domain.assessment import Assessment
from daqmon.domain.capture import Capture, is_field_source
from daqmon.domain.event import Event
from daqmon.files.dataset import read_and_assess
from daqmon.files.export import SAME_TIME_S, same_event
from daqmon.files.read_options import ReadOptions
from daqmon.status.status_file import is_running, last_source, read_status

_FILES_A_COMMIT = 25
# SQLite keeps no queue for its lock. A daemon that waits for it tries again every 100 ms at least.
_PAUSE_BETWEEN_COMMITS_S = 0.12

_MOST_AT_ONE_TIME = 3  # that are compared; files that were copied together may all have one time

Imported = tuple[Event, bool] | str  # the event and whether it is new, or why the file was not taken


def import_files(
    db: Db, state_dir: Path, paths: Sequence[Path], read: ReadOptions, label: str | None, author: str
) -> Iterator[tuple[Path, Imported]]:
    """Archive and judge recordings, and yield each file's result. A recording that is already there is not added."""
    in_field = is_field_source(events.latest_source(db)) or is_field_source(last_source(state_dir))
    version = model_versions.active(db)
    model = load_model(db, version) if version else None

    def add(result: tuple[Capture, Assessment] | str) -> Imported:
        if isinstance(result, str):
            return result
        capture, assessment = result
        if in_field and capture.context.simulated:
            return "it is simulated, and this archive holds field data"
        known = events.with_samples(db, capture) or _exported_from(db, capture)
        event = events.get(db, known) if known else events.add(db, capture)
        if not known:
            verdicts.add(db, event, assessment, version)
            audit.record(db, author, "import", f"event {event.id} from {capture.context.origin}")
        if label and event.label != label:
            label_events(db, [event.id], label, author, "")
        return events.get(db, event.id), not known

    daemon_status = read_status(state_dir)
    read = replace(read, needs_date=True)  # the archive keeps an event's time for good
    results = zip(paths, read_and_assess(paths, read, model), strict=True)
    while some := list(islice(results, _FILES_A_COMMIT)):
        with transaction(db):
            if daemon_status and (daemon_status.last_event_id or 0) > events.highest_id(db):  # a backup was restored
                facts.put(db, facts.HIGHEST_EVENT_ID, daemon_status.last_event_id or 0)
            added = [(path, add(result)) for path, result in some]
        yield from added
        if is_running(state_dir):
            time.sleep(_PAUSE_BETWEEN_COMMITS_S)


def _exported_from(db: Db, capture: Capture) -> int | None:
    """The event of which this is an export that rounded its samples."""
    for event in events.around(db, capture.context.time_s, SAME_TIME_S, _MOST_AT_ONE_TIME):
        with suppress(DaqmonError):  # the export of a waveform that has since been damaged is worth having
            if same_event(events.capture(db, event), capture):
                return event.id
    return None
