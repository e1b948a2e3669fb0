"""Load the archive's models, and judge archived events again."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from daqmon.archive import events, model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.files.model_file import parse_model


def load_model(db: Db, version: int) -> BreakerModel:
    """Load a stored model. One that an earlier release fitted, and that is not yet migrated, is refitted in memory."""
    if version in model_versions.of_older_formats(db):
        from daqmon.workflows.refitting import refitted

        if model := refitted(db, version):
            return model
    return parse_model(model_versions.document(db, version), f"model {version}")


def recomputed(db: Db, event_ids: Sequence[int], version: int | None) -> Iterator[tuple[Event, Assessment]]:
    """Judge each event again: by the model that judged it, unless a version is given."""
    loaded = cache(partial(load_model, db))
    for event in events.several(db, event_ids):
        if event.kind is Kind.VIBRATION:
            raise DaqmonError(f"event {event.id} is vibration with no command, which gets no verdict")
        chosen = version or event.model_version
        model = loaded(chosen) if chosen else None
        yield event, assess(events.capture(db, event), model, "no model was in force", event.assessment.expectation)
