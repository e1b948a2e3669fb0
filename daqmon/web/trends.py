"""Trend plots, with the healthy band."""

import math
from typing import Any

import numpy as np

from daqmon.archive import alarms, model_versions, verdicts
from daqmon.archive.verdicts import TrendEntry
from daqmon.domain.alarm import TREND
from daqmon.status.source import Source
from daqmon.web.plot import Plot, Series, plot
from daqmon_models.measures import MEASURES, Measures


def trend_view(source: Source, since_s: float = -math.inf, until_s: float = math.inf) -> dict[str, Any]:
    with source.reading() as db:
        version = model_versions.measuring(db)
        warnings = [alarm.message for alarm in alarms.open_ones(db, "breaker") if alarm.key == TREND]
    plots: dict[str, list[Plot]] = {}
    if version:
        model = source.model(version)
        for channel, (sensor, part) in enumerate(zip(model.sensors, model.channels, strict=True)):
            with source.reading() as db:
                points = verdicts.trend(db, channel, since_s, until_s)
            if points:
                plots[sensor.name] = _plots(points, part.limits())
    return {"trends": plots, "warnings": warnings, "trend_operations": verdicts.TREND_OPERATIONS}


def _plots(points: list[TrendEntry], limits: Measures) -> list[Plot]:
    times_s, normal = np.array([p.time_s for p in points]), np.array([p.normal for p in points])
    margin_s = max(0.02 * float(np.ptp(times_s)), 1.0)
    span_s = (times_s.min() - margin_s, times_s.max() + margin_s)
    plots = []
    for measure in MEASURES:
        if any(measure.of(point.measures) is None for point in points):
            continue
        values, limit = np.array([measure.of(p.measures) for p in points]), measure.of(limits) or 0.0
        series = [
            Series("band", "healthy", span_s, [-limit if measure.signed else 0] * 2, [limit] * 2),
            Series("points", "normal", times_s[normal], values[normal]),
            Series("faults", "fault", times_s[~normal], values[~normal]),
        ]
        plots.append(plot(measure.title, "UTC", series, span_s, dated=True))
    idle_s = np.array([p.idle_s or 0 for p in points])
    unit, size_s = next(((u, s) for u, s in (("days", 86_400), ("hours", 3_600)) if idle_s.max() > 2 * s), ("s", 1))
    idle = [Series("points", "", times_s, idle_s / size_s)]
    idle_range = (0, 1.1 * idle_s.max() / size_s or 1)
    return [*plots, plot(f"Idle time before the operation, {unit}", "UTC", idle, span_s, idle_range, dated=True)]
