"""Refit the archived models of earlier releases from the events that they were trained on."""

from collections import defaultdict
from dataclasses import replace

from daqmon.archive import events, model_versions
from daqmon.archive.database import Db, transaction
from daqmon.base.errors import DaqmonError
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Capture
from daqmon.files.model_file import model_document, parse_model
from daqmon.workflows.training import LEARNED_KINDS, CaptureInfo, train_model
from daqmon_models.settings import HEALTHY


def refit_stored(db: Db, version: int) -> None:
    """Replace an older model by its refit, which keeps its number and approval."""
    model = refitted(db, version)
    document = model_document(model) if model else None
    with transaction(db):
        model_versions.replace_document(db, version, document)


def refitted(db: Db, version: int) -> BreakerModel | None:
    """An older model fitted by today's method. None if it came from a file, or its events can no longer be read."""
    review = model_versions.get(db, version).review
    if not review.events.get(HEALTHY):
        return None
    try:
        old = parse_model(model_versions.document(db, version), f"model {version}")
        method = model_versions.method(db, version)
        earlier = {example.departure.digest: example.departure for example in old.examples}
        captures: dict[str, dict[str, Capture]] = defaultdict(dict)
        about = {}
        for label, event_ids in review.events.items():
            for event in events.several(db, [one for one in event_ids if f"event {one}" not in review.left_out]):
                name, capture = f"event {event.id} as {label}", events.capture(db, event)
                example, poles = earlier.get(capture.digest), review.healthy_poles.get(event.id)
                pinned = next((one.sensors for one in event.labels if one.label == label != HEALTHY), None)
                captures[label][name] = capture
                about[name] = CaptureInfo(
                    origin=example.origin if example else f"event {event.id}",
                    note=example.note if example else "",
                    sensors=pinned if poles is None else frozenset(poles),
                )
        settings = old.settings.model_copy(update={"method": method})
        model = train_model(captures, settings, about=about, inherited=old.examples, approved=True).model
    except DaqmonError:
        return None
    # A sensor that had begun a new baseline stays without a part.
    learning = [index for index in range(len(old.sensors)) if not any(old.part(index, one) for one in LEARNED_KINDS)]
    return replace(model, sensors=old.sensors, rest_noise_g=old.rest_noise_g).without_sensors(learning)
