"""The sensors' part of a commissioning record: where each was, how it was mounted, and the peaks that it saw."""

import math

import numpy as np

from daqmon.archive import events
from daqmon.archive.database import Db
from daqmon.archive.model_versions import Review
from daqmon.base.errors import DaqmonError
from daqmon.domain.channel import Channel
from daqmon_models.settings import HEALTHY

_NOT_STATED = "not stated in the configuration"


def sensor_records(db: Db, review: Review, sensors: tuple[Channel, ...]) -> list[dict[str, str]]:
    """Facts for each sensor, from the healthy captures that a model was built from, so they are those of that time."""
    latest, peaks_g = list(sensors), [list[float]() for _ in sensors]
    for event_id in sorted(review.events.get(HEALTHY, [])):
        try:
            capture = events.capture(db, events.get(db, event_id))
        except DaqmonError:
            continue  # a damaged capture does not cost the report
        if len(capture.waveforms) != len(sensors):
            continue
        for index in review.healthy_poles.get(event_id, range(len(sensors))):
            if not capture.context.imported:
                latest[index] = capture.context.sensors[index]
            peak_g = float(np.abs(capture.waveforms[index].window).max(initial=0))
            peaks_g[index] += [peak_g] if 0 < peak_g < math.inf else []
    return [_facts(sensor, own_g) for sensor, own_g in zip(latest, peaks_g, strict=True)]


def _facts(sensor: Channel, peaks_g: list[float]) -> dict[str, str]:
    facts = {"position": sensor.position or _NOT_STATED, "mounting": sensor.mounting or _NOT_STATED}
    if peaks_g:
        facts["peaks"] = f"{min(peaks_g):.3g} to {max(peaks_g):.3g} g, in {len(peaks_g)} healthy operations"
    if peaks_g and sensor.range_g:
        headroom_db = max(20 * math.log10(sensor.range_g / max(peaks_g)), 0.0)
        facts["headroom"] = f"{headroom_db:.1f} dB below the ±{sensor.range_g:g} g range"
    return facts
