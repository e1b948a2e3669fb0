"""Add files to the archive."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from daqmon.archive import audit, events, labels, model_versions, verdicts
from daqmon.archive.database import Db, transaction
from daqmon.domain.event import Event
from daqmon.domain.label import canonical
from daqmon.files.dataset import read_and_assess
from daqmon.files.read_options import ReadOptions
from daqmon.workflows.recompute import load_model


def import_files(
    db: Db, in_field: bool, paths: Sequence[Path], read: ReadOptions, label: str | None, author: str
) -> Iterator[tuple[Path, tuple[Event, bool] | str]]:
    """For each file, its event and whether that is new; or why it was not taken."""
    label = label and canonical(label, labels.fault_codes(db))
    version = model_versions.active(db)
    model = load_model(db, version) if version else None
    for path, result in zip(paths, read_and_assess(paths, read, model), strict=True):
        if isinstance(result, str):
            yield path, result
            continue
        capture, assessment = result
        if in_field and capture.context.simulated:
            yield path, "it is simulated, and this archive holds field data"
            continue
        with transaction(db):
            known = events.with_samples(db, capture)
            event = events.get(db, known) if known else events.add(db, capture)
            if not known:
                verdicts.add(db, event, assessment, version)
                audit.record(db, author, "import", f"event {event.id} from {capture.context.origin}")
            if label and event.label != label:
                labels.add(db, [event.id], label, author, "")
        yield path, (events.get(db, event.id), not known)
