"""Drift warnings from the archive's measures."""

from daqmon.archive import verdicts
from daqmon.archive.database import Db
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon_models.judging.trend import drifts


def drift_warnings(db: Db, model: BreakerModel) -> list[str]:
    """From normal operations only: a fault has its own alarm, and would pass for drift."""
    warnings = []
    for kind in (Kind.OPENING, Kind.CLOSING):
        for index, sensor in enumerate(model.sensors):
            if part := model.part(index, kind):
                prefix = "closings: " if kind is Kind.CLOSING else ""
                if len(model.sensors) > 1:
                    prefix += f"sensor {sensor.name}: "
                history = [point.measures for point in verdicts.trend(db, index, kind=kind) if point.normal]
                warnings += [prefix + warning for warning in drifts(history, part)]
    return warnings
