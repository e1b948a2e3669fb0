"""Drift warnings from the archive's measures."""

from daqmon.archive import verdicts
from daqmon.archive.database import Db
from daqmon.domain.breaker_model import BreakerModel
from daqmon_models.judging.trend import drifts


def drift_warnings(db: Db, model: BreakerModel) -> list[str]:
    """From normal operations only: a fault has its own alarm, and would pass for drift."""
    return [
        f"sensor {sensor.name}: {warning}" if len(model.sensors) > 1 else warning
        for channel, (sensor, part) in enumerate(zip(model.sensors, model.channels, strict=True))
        for warning in drifts([point.measures for point in verdicts.trend(db, channel) if point.normal], part)
    ]
