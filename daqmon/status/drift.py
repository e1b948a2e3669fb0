"""How far the breaker has moved from its baseline, for comparing it with its sisters."""

from statistics import fmean

from daqmon.archive import baselines, history_queries
from daqmon.archive.database import Db
from daqmon.archive.history_queries import ALL_TIME, NO_ID
from daqmon.domain.capture import Kind
from daqmon.status.health import Health
from daqmon_models.measures import MEASURES, Measure

RECENT_OPENINGS = 10
_MOST_SEARCHED = 200


def drift(db: Db, health: Health) -> dict[Measure, dict[str, float]]:
    """Each sensor's mean over its latest normal openings. A fault has its own alarm, and would pass for drift."""
    found: dict[Measure, dict[str, float]] = {measure: {} for measure in MEASURES}
    for channel, sensor in enumerate(health.last.context.sensors if health.last else ()):
        baseline_id = baselines.of_sensor(db, channel)
        openings = history_queries.measured(db, channel, Kind.OPENING, ALL_TIME, range(NO_ID), _MOST_SEARCHED)
        # An opening with no distance was made while learning, and timed against the baseline before.
        judged = [one for one in openings if one.baseline_id == baseline_id and one.measures.distance is not None]
        recent = [one.measures for one in judged if one.normal][-RECENT_OPENINGS:]
        for measure in MEASURES:
            values = [value for value in map(measure.of, recent) if value is not None]
            if values:
                found[measure][sensor.name] = fmean(values)
    return found
