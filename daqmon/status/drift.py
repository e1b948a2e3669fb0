"""How far the breaker has moved from its baseline, for comparing it with its sisters."""

from statistics import fmean

from daqmon.archive import verdicts
from daqmon.archive.database import Db
from daqmon.status.health import Health
from daqmon_models.measures import MEASURES, Measure

RECENT_OPENINGS = 10


def drift(db: Db, health: Health) -> dict[Measure, dict[str, float]]:
    """Each sensor's mean over its latest normal openings. A fault has its own alarm, and would pass for drift."""
    found: dict[Measure, dict[str, float]] = {measure: {} for measure in MEASURES}
    for channel, sensor in enumerate(health.last.context.sensors if health.last else ()):
        recent = [entry.measures for entry in verdicts.trend(db, channel) if entry.normal][-RECENT_OPENINGS:]
        for measure in MEASURES:
            values = [value for value in map(measure.of, recent) if value is not None]
            if values:
                found[measure][sensor.name] = fmean(values)
    return found
