"""Load the archive's models, and judge archived events again."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from daqmon.archive import events, model_versions
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.provisional import FirstOperation, ProvisionalModel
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
        yield event, _judged_again(db, event, loaded(chosen) if chosen else None, loaded)


def _judged_again(
    db: Db, event: Event, model: BreakerModel | None, loaded: Callable[[int], BreakerModel]
) -> Assessment:
    """An event's assessment by this model, and by all else that it was compared with at the time."""
    was = event.assessment
    first = [FirstOperation(one, events.capture(db, one)) for one in events.several(db, was.first_operations)]
    earlier = {}
    for sensor, version in enumerate(was.earlier_models):
        if version and (part := loaded(version).part(sensor, event.direction)):
            earlier[sensor, event.direction] = (version, part)
    provisional = ProvisionalModel(first, len(event.context.sensors))
    capture = events.capture(db, event)
    return assess(capture, model, "no model was in force", was.expectation, provisional=provisional, earlier=earlier)
