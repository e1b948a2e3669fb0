"""Drift warnings from the archive's measures."""

import time

from daqmon.archive import alarms, verdicts
from daqmon.archive.database import Db
from daqmon.domain.alarm import TREND, Alarm, breaker_alarm
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon_models.judging.trend import drifts


def follow_drift(db: Db, model: BreakerModel, event: Event) -> list[Alarm]:
    """Store and give the trend warnings that this operation brings. The caller holds the transaction."""
    last = alarms.last_event(db, TREND)
    if event.maintenance or alarms.open_counts(db)[TREND] or (last and event.id < last + 20):
        return []
    if warnings := drift_warnings(db, model):
        alarm = breaker_alarm(TREND, "; ".join(warnings), time.time(), event.id)
        alarms.add(db, alarm)
        return [alarm]
    return []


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
