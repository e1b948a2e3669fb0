"""The printable reports of an operation, a commissioning, a period and two visits. Each is one file with no script."""

import math
import time
from dataclasses import replace

import numpy as np

from daqmon.archive import alarms, audit, blind_intervals, events, model_versions
from daqmon.archive.database import Db
from daqmon.archive.events import Period
from daqmon.archive.model_versions import Review
from daqmon.base.errors import DaqmonError
from daqmon.base.text import utc
from daqmon.commissioning.rows import with_captures
from daqmon.domain.breaker_model import BreakerModel
from daqmon.domain.capture import Channel, Kind
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.health import all_blind_intervals
from daqmon.visit.recordings import SensorRecords, Visit
from daqmon.visit.result import Result, VisitResult
from daqmon.web.analysis import envelope_plot, spectrum_plot
from daqmon.web.operation import OPERATIONS, operation_view
from daqmon.web.plot import Plot, Series, Style, x_extent, y_extent
from daqmon.web.rendering import render
from daqmon.web.trends import outlook, trend
from daqmon_models.arrays import RATE_HZ
from daqmon_models.explain.plot_data import usual_curves
from daqmon_models.features.aligner import FRAME_MS
from daqmon_models.features.record import envelope_db
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY, Settings

_ENVELOPE_RANGE_DB = 50.0
_MOST_DRAWN = 10  # envelopes a side
_NOT_STATED = "not stated in the configuration"
_MOST_ROWS = 500  # in each table of a period; the counts cover everything


def comparison_report(result: VisitResult, before: Visit, after: Visit) -> str:
    """One HTML file, with no script and no link."""
    sensors = []
    for earlier, later in zip(before.sensors, after.sensors, strict=True):
        name = later.channel.name
        plots = [plot.of_sensor(name, len(result.sensors)) for plot in _plots(result.sensors[name], earlier, later)]
        setup = {"Before": _setup(earlier), "After": _setup(later)}
        sensors.append({"name": name, "result": result.sensors[name], "plots": plots, "setup": setup})
    return render(
        "comparison_report",
        breaker=after.breaker or after.path.name,
        simulated=result.simulated,
        result=result,
        visits={"Before": _facts(before), "After": _facts(after)},
        sensors=sensors,
    )


def _facts(visit: Visit) -> dict[str, object]:
    return {
        "breaker": visit.breaker,
        # Other files may be dated only by when they were copied.
        "time": visit.breaker and utc(visit.time_s, "seconds"),
        "temperature": None if visit.temperature_c is None else f"{visit.temperature_c:.1f} °C",
        "files": ", ".join(visit.captures),
    }


def _setup(records: SensorRecords) -> dict[str, object]:
    peaks = ", ".join(f"{np.abs(waveform.window).max():.3g}" for waveform in records.moving.values())
    return {
        "position": records.channel.position,
        "mounting": records.channel.mounting,
        "setup": records.channel.identity,
        "peaks": peaks and f"{peaks} g{', clipped' if records.is_clipped else ''}",
    }


def _plots(result: Result, before: SensorRecords, after: SensorRecords) -> list[Plot]:
    sides = ((Style.LINE, "before", before), (Style.OTHER, "after", after))
    waveforms, envelopes = [], []
    for style, label, records in sides:
        moving = list(records.moving.values())[:_MOST_DRAWN]
        for waveform in moving[:1]:
            waveforms.append(Series(style, label, 1e3 * np.arange(len(waveform.window)) / RATE_HZ, waveform.window))
        for waveform in moving:
            curve_db = envelope_db(waveform.window - np.median(waveform.window))
            curve_db = curve_db.clip(min=curve_db.max() - _ENVELOPE_RANGE_DB)
            envelopes.append(Series(style, label, FRAME_MS * np.arange(curve_db.size), curve_db))
    is_timed = all(waveform.timed for waveform in before.moving.values())
    time_label = "ms after the command" if is_timed else "ms, placed by the onset"
    span_ms, top_db = x_extent(envelopes), y_extent(envelopes)[1]
    plots = [
        Plot("First operation of each, g", time_label, waveforms, span_ms, y_extent(waveforms)),
        Plot("Envelopes, dB re 1 g", time_label, envelopes, span_ms, (top_db - _ENVELOPE_RANGE_DB, top_db)),
    ]
    for title, points in result.curves.items():
        x, y = np.transpose(points)
        series = [Series(Style.LINE, "", x, y), Series(Style.POINTS, "", x, y)]
        # At least ±1, so that no trifle fills the plot.
        y_range = y_extent([*series, Series(Style.LINE, "", (), (-1, 1))])
        plots.append(Plot(title[0].upper() + title[1:], "ms in the earlier stroke", series, span_ms, y_range))
    return plots


def operation_report(source: ArchiveReader, event_id: int) -> str:
    view = operation_view(source, event_id)
    context = view["event"].context
    health = source.health()
    breaker = context.breaker or health.breaker
    return render("operation_report", breaker=breaker, condition=health.condition, simulated=context.simulated, **view)


def commissioning_report(source: ArchiveReader, version: int) -> str:
    model, health = source.model(version), source.health()
    with source.reading() as db:
        stored = model_versions.get(db, version)
        actions = audit.about_model(db, version)
        records = _sensor_records(db, stored.review, model.sensors)
    return render(
        "commissioning_report",
        breaker=health.breaker,
        condition=health.condition,
        simulated=model.simulated,
        stored=stored,
        model=model,
        settings=_settings_in_words(model.settings),
        records=records,
        usual=[_usual_plots(model, sensor) for sensor in range(len(model.sensors))],
        actions=actions,
    )


def _settings_in_words(settings: Settings) -> dict[str, str]:
    """The settings that bear on a model's verdicts, each with its unit."""
    coldest_c, hottest_c = settings.temperature_range_c
    words = {
        "method": settings.method + (", the default" if settings.method == DEFAULT_METHOD else ""),
        "false alarms aimed at": f"{settings.false_alarm_percent:g}% of healthy operations",
        "tolerance of the start": f"{settings.delay_tolerance_ms:g} ms",
        "tolerance of the stroke's time": f"{settings.stroke_tolerance_percent:g}%",
        "tolerance of one impact's time": f"{settings.impact_tolerance_ms:g} ms",
        "tolerance of a level": f"{settings.level_tolerance_db:g} dB",
        "tolerance of the resonances": f"{settings.frequency_tolerance_percent:g}%",
        "the mechanism's temperature": f"{coldest_c:g} to {hottest_c:g} °C",
        "judged for": f"{settings.window_ms:g} ms after the command",
    }
    if settings.method == "segment-oro":
        words["segments end by the time to"] = "the onset" if settings.segment_by == "ts" else "the peak"
    return words


def _usual_plots(model: BreakerModel, sensor: int) -> dict[Kind, list[Plot]]:
    plots = {}
    for kind in (Kind.OPENING, Kind.CLOSING):
        if part := model.part(sensor, kind):
            envelope, spectrum = usual_curves(part.reference)
            pair = (envelope_plot(envelope), spectrum_plot(spectrum))
            plots[kind] = [plot.of_sensor(model.sensors[sensor].name, len(model.sensors)) for plot in pair]
    return plots


def period_report(source: ArchiveReader, since_s: float | None, until_s: float | None) -> str:
    """A period's report as HTML. Availability counts from the daemon's first start, if that is later."""
    health, start_s, end_s = source.health(), since_s or 0.0, min(until_s or time.time(), time.time())
    if start_s >= end_s:
        raise DaqmonError("the period is empty: --since must come before --until, and before now")
    period = Period(start_s, end_s)
    selection = replace(OPERATIONS, period=period)
    with source.reading() as db:
        watched_from_s = min(max(start_s, blind_intervals.first_start_s(db) or end_s), end_s)
        intervals = all_blind_intervals(db, health, start_s, end_s)
        blind_s = blind_intervals.total_s(intervals, watched_from_s, end_s)
        operations = events.latest(db, _MOST_ROWS, selection)
        tables = {
            "intervals": intervals,
            "alarms": alarms.between(db, start_s, end_s),
            "actions": [entry for entry in audit.entries(db) if period.includes(entry.time_s)],
            "answers": events.answer_counts(db, selection),
            "imports": events.count(db, replace(selection, imported=True)),
        }
    openings, closings = trend(source, Kind.OPENING, period), trend(source, Kind.CLOSING, period)
    return render(
        "period_report",
        breaker=health.breaker,
        condition=health.condition,
        outlook=outlook(source)[0],
        simulated=health.simulated or any(event.context.simulated for event in operations),
        since_s=since_s,
        until_s=end_s,
        watched_from_s=watched_from_s,
        blind_s=blind_s,
        # Rounded down, so that a monitor which was ever blind never shows 100%.
        availability=int(1e5 * (1 - blind_s / (end_s - watched_from_s))) / 1e3 if end_s > watched_from_s else None,
        operations=operations,
        most_rows=_MOST_ROWS,
        trends=[openings, closings] if closings.plots or closings.warnings else [openings],
        **tables,
    )


def _sensor_records(db: Db, review: Review, sensors: tuple[Channel, ...]) -> list[dict[str, str]]:
    """Facts for each sensor, from the healthy captures that a model was built from, so they are those of that time."""
    latest, peaks_g = list(sensors), [list[float]() for _ in sensors]
    for event, capture in with_captures(db, events.existing(db, review.events.get(HEALTHY, []))):
        if len(capture.waveforms) != len(sensors):
            continue
        for index in review.healthy_poles.get(event.id, range(len(sensors))):
            if not capture.context.imported:
                latest[index] = capture.context.sensors[index]
            peak_g = float(np.abs(capture.waveforms[index].window).max(initial=0))
            peaks_g[index] += [peak_g] if 0 < peak_g < math.inf else []
    return [_sensor_facts(sensor, own_g) for sensor, own_g in zip(latest, peaks_g, strict=True)]


def _sensor_facts(sensor: Channel, peaks_g: list[float]) -> dict[str, str]:
    facts = {"position": sensor.position or _NOT_STATED, "mounting": sensor.mounting or _NOT_STATED}
    if peaks_g:
        facts["peaks"] = f"{min(peaks_g):.3g} to {max(peaks_g):.3g} g, in {len(peaks_g)} healthy operations"
    if peaks_g and sensor.range_g:
        headroom_db = max(20 * math.log10(sensor.range_g / max(peaks_g)), 0.0)
        facts["headroom"] = f"{headroom_db:.1f} dB below the ±{sensor.range_g:g} g range"
    return facts
