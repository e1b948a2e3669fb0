"""Load the archive's models, refit those of earlier releases, and judge archived events again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING

from daqmon.archive import defects, events, model_versions, verdicts
from daqmon.archive.database import Db
from daqmon.base.errors import DaqmonError
from daqmon.condition.learning import monitors_before
from daqmon.domain.assessing import assess
from daqmon.domain.assessment import Assessment
from daqmon.domain.breaker_model import LEARNED_KINDS, BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.pole_diagnosis import EarlierParts
from daqmon.domain.provisional import FirstOperation, ProvisionalModel
from daqmon.files.model_file import parse_model
from daqmon_models.settings import HEALTHY, Settings

if TYPE_CHECKING:
    from daqmon.files.dataset import CaptureRow

_MOST_VERSIONS_TRIED = 4  # enough for each of three poles' sensors to have been replaced in turn


def load_model(db: Db, version: int) -> BreakerModel:
    """Load a stored model. One that an earlier release fitted, and that is not yet migrated, is refitted in memory."""
    if version in model_versions.of_older_formats(db) and (model := refitted(db, version)):
        return model
    return parse_model(model_versions.document(db, version), f"model {version}")


def earlier_parts(db: Db, sensors: int, wanted: Iterable[int]) -> EarlierParts:
    """The parts that last judged the wanted sensors. Empty for a breaker's first baseline."""
    found, missing = {}, set(wanted)
    for version in model_versions.latest_in_force(db, _MOST_VERSIONS_TRIED) if missing else ():
        try:
            model = load_model(db, version)
        except DaqmonError:
            continue
        if len(model.sensors) == sensors:
            for sensor, kind in product(missing, LEARNED_KINDS):
                if part := model.part(sensor, kind):
                    found[sensor, kind] = (version, part)
        missing -= {sensor for sensor, _ in found}
        if not missing:
            break
    return found


def is_overhauled(db: Db, pole: str) -> bool:
    """Whether the pole has not been normal since its last repair, so that its timing may have changed by intent."""
    repair = defects.last_repair(db, pole)
    if repair is None:
        return False
    return not any(verdicts.next_normal_id(db, pole, kind, repair.after_event_id) for kind in LEARNED_KINDS)


def refitted(db: Db, version: int) -> BreakerModel | None:
    """An older model fitted by today's method. None if neither it nor the archive has its training records."""
    from daqmon.commissioning.training import train_model  # which a daemon with no older model never loads

    review = model_versions.get(db, version).review
    try:
        old = parse_model(model_versions.document(db, version), f"model {version}")
        if not old.outdated:  # it holds its waveforms, and was refitted as it was read
            return old
        if not review.events.get(HEALTHY):
            return None
        settings = old.settings.model_copy(update={"method": model_versions.method(db, version)})
        model, _ = train_model(_rows_of(db, old, review), settings, inherited=old.examples, approved=True)
    except DaqmonError:
        return None
    # A sensor that had begun a new baseline stays without a part.
    learning = [index for index in range(len(old.sensors)) if not any(old.part(index, one) for one in LEARNED_KINDS)]
    return replace(model, sensors=old.sensors, rest_noise_g=old.rest_noise_g).without_sensors(learning)


def _rows_of(db: Db, old: BreakerModel, review: model_versions.Review) -> list["CaptureRow"]:
    """The rows that an older model was trained on. Its review knows those that were left out only by their names."""
    from daqmon.files.dataset import CaptureRow

    examples = {example.departure.digest: example.departure for example in old.examples}
    rows = []
    for label, event_ids in review.events.items():
        for event in events.several(db, [one for one in event_ids if f"event {one}" not in review.left_out]):
            poles = next((one.sensors for one in event.labels if one.label == label != HEALTHY), None)
            if event.id in review.healthy_poles:
                poles = frozenset(review.healthy_poles[event.id])
            row = CaptureRow.of(label, f"event {event.id}", events.capture(db, event), poles=poles)
            if example := examples.get(row.digest):
                row = replace(row, origin=example.origin, note=example.note)
            rows.append(row)
    return rows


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
    provisional = ProvisionalModel(first, len(event.context.sensors), was.provisional_settings or Settings())
    capture = events.capture(db, event)
    monitors = monitors_before(db, event, model, earlier)
    judge = partial(monitors.judge, event.time_s) if monitors else None
    return assess(
        capture, model, "no model was in force", was.expectation, judge=judge, provisional=provisional, earlier=earlier
    )
