"""Reports: one printable file each, with no script and no link."""

import time
from collections import Counter

from daqmon.archive import alarms, audit, blind, events, model_versions
from daqmon.base.errors import DaqmonError
from daqmon.status.health import blind_intervals
from daqmon.status.source import Source
from daqmon.web.operation import envelope_plot, operation_view, spectrum_plot
from daqmon.web.rendering import render
from daqmon.web.trends import trend_view
from daqmon_models.judging.portrait import usual_curves

_MOST_ROWS = 500  # in each table of a period; the counts cover everything


def operation_report(source: Source, event_id: int) -> str:
    view = operation_view(source, event_id)
    context = view["event"].context
    breaker = context.breaker or source.health().breaker
    return render("operation_report", breaker=breaker, simulated=context.simulated, **view)


def commissioning_report(source: Source, version: int) -> str:
    with source.reading() as db:
        stored = model_versions.get(db, version)
        actions = audit.about_model(db, version)
    model = source.model(version)
    plots = [
        [envelope_plot(envelope), spectrum_plot(spectrum)] for envelope, spectrum in map(usual_curves, model.channels)
    ]
    return render(
        "commissioning_report",
        breaker=source.health().breaker,
        simulated=model.simulated,
        stored=stored,
        model=model,
        plots=plots,
        actions=actions,
    )


def period_report(source: Source, since_s: float | None, until_s: float | None) -> str:
    """Availability counts from the daemon's first start, if that is later than `since_s`."""
    health, start_s, end_s = source.health(), since_s or 0.0, min(until_s or time.time(), time.time())
    if start_s >= end_s:
        raise DaqmonError("the period is empty: --since must come before --until, and before now")
    only = events.Filter(since_s=start_s, until_s=end_s)
    with source.reading() as db:
        watched_from_s = min(max(start_s, blind.first_start_s(db) or end_s), end_s)
        intervals = blind_intervals(db, health, start_s, end_s)
        blind_s = blind.total_s(intervals, watched_from_s, end_s)
        operations = events.latest(db, _MOST_ROWS, only)
        tables = {
            "intervals": intervals,
            "alarms": alarms.between(db, start_s, end_s),
            "actions": [entry for entry in audit.entries(db) if start_s <= entry.time_s < end_s],
        }
        answers = Counter(event.assessment.answer for event in events.every(db, only))
    return render(
        "period_report",
        breaker=health.breaker,
        simulated=health.simulated or any(event.context.simulated for event in operations),
        since_s=since_s,
        until_s=end_s,
        watched_from_s=watched_from_s,
        blind_s=blind_s,
        # Rounded down, so that a monitor which was ever blind never shows 100%.
        availability=int(1e5 * (1 - blind_s / (end_s - watched_from_s))) / 1e3 if end_s > watched_from_s else None,
        answers=answers,
        operations=operations,
        most_rows=_MOST_ROWS,
        **tables,
        **trend_view(source, start_s, end_s),
    )
