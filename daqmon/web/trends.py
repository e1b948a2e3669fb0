"""The trend: each measure through a period and its baselines, with the limits that were in force."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from itertools import groupby

from daqmon.archive import baselines, defects, events, facts, history_queries, labels
from daqmon.archive.baselines import Baseline
from daqmon.archive.database import Db
from daqmon.archive.defects import Repair
from daqmon.archive.history_queries import NO_ID, Measured, Period
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_AT_FAULT, UNDETERMINED
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.trend import PoleTrend, breaker_trends
from daqmon.web.findings import PAIRED_MEASURES
from daqmon.web.listing import OPERATIONS
from daqmon.web.plot import Mark, Plot, Range, Series, Style, on_one_scale, x_extent, y_extent
from daqmon_models.measures import DISTANCE, Measure, Measures
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY

MOST_POINTS = 1_000  # for each sensor
_MOST_MARKS = 100  # of each sort
_HEADROOM = 0.12  # of the y axis, added for the marks of events that have no figure
_HOUR_S = 3_600


class Against(StrEnum):
    """The horizontal axis of the trend's plots."""

    TIME = "time"
    TEMPERATURE = "temperature"
    IDLE = "idle"


_AXES = {
    Against.TIME: ("time, UTC", ""),
    Against.TEMPERATURE: ("temperature, °C", "°C"),
    Against.IDLE: ("idle time before the operation, h", "h"),
}
_POINT_WORDS = {Style.POINTS: "normal", Style.FAULTS: "fault", Style.EXCLUDED: "labelled a test or a sensor problem"}


@dataclass(frozen=True)
class Outlook:
    """The outlook in sentences, the worst pole and kind first."""

    lines: list[str]
    kind: Kind  # of the operations that have changed most; openings if none has


@dataclass(frozen=True)
class Trend:
    """The plots of one kind of operation over a period, with the baselines and warnings in it."""

    kind: Kind
    plots: list[list[Plot]]  # a row for each measure, with a plot for each sensor
    operations: int
    cut_at: Measured | None  # the first operation drawn, if the period has more than the plots hold
    changes: list[Baseline]  # in the period
    later_change: Baseline | None
    repairs: list[Repair]  # in the period
    unmeasured: list[Event]  # alarms that have no figure
    warnings: list[Alarm]
    troubles: list[str]
    sensor_names: list[str]

    def sensors_of(self, change: Baseline) -> list[str]:
        """The names of the sensors that a baseline began for; empty if it is the whole breaker's."""
        if change.sensors is None:
            return []
        return [name for index, name in enumerate(self.sensor_names) if change.includes(index)]

    @property
    def legend(self) -> dict[str, Style]:
        return {one.label: one.style for row in self.plots for plot in row for one in plot.drawn if one.event_ids}


@dataclass(frozen=True)
class _Limits:
    changes: Measures
    decide: bool  # False for a method with a test of its own, where only the distance does


@dataclass(frozen=True)
class _Sensor:
    index: int
    name: str
    points: list[Measured]
    limits: dict[int | None, _Limits | None]  # by the version that judged
    new_baselines_s: list[float]
    labels: dict[int, str | None]  # in force for this pole, by event


def trend(
    source: ArchiveReader, kind: Kind, period: Period, against: Against = Against.TIME, before_id: int = NO_ID
) -> Trend:
    """The trend of a period's latest operations before the event `before_id`."""
    with source.reading() as db:
        ids = history_queries.id_range(db, period)
        if before_id < ids.stop:
            ids = range(ids.start, before_id)
            period = replace(period, until_s=min(period.until_s, events.get(db, before_id).time_s))
        names = _sensor_names(db, period)
        points = [
            history_queries.measured(db, index, kind, period, ids, MOST_POINTS + 1) for index in range(len(names))
        ]
        firsts = [some[1] for some in points if len(some) > MOST_POINTS]
        cut_at = max(firsts, key=lambda point: point.event_id, default=None)
        if cut_at:
            period, ids = replace(period, since_s=cut_at.time_s), range(cut_at.event_id, ids.stop)
            points = [[point for point in some if point.event_id in ids] for some in points]
        unmeasured = history_queries.unmeasured_alarms(db, kind, period, ids, _MOST_MARKS)
        changes = baselines.every(db)[1:]
        warnings = _warnings(db, kind, period)
        repairs = [repair for repair in defects.repairs(db) if period.includes(repair.time_s)]
        drawn_ids = {point.event_id for some in points for point in some}
        labelled = events.several(db, sorted(drawn_ids & labels.labelled_ids(db)))
    sensors = [_sensor(index, name, points[index], changes, labelled) for index, name in enumerate(names)]
    troubles = _add_limits(source, kind, sensors)
    found = Trend(
        kind=kind,
        plots=[],
        operations=len({point.event_id for some in points for point in some if _x(point, against) is not None}),
        cut_at=cut_at,
        changes=[change for change in changes if period.includes(change.time_s)],
        later_change=next((change for change in changes if change.time_s >= period.until_s), None),
        repairs=repairs,
        unmeasured=unmeasured,
        warnings=warnings,
        troubles=troubles,
        sensor_names=names,
    )
    return replace(found, plots=_plots(found, sensors, against, period))


def outlook(source: ArchiveReader) -> Outlook:
    """The outlook of every pole and kind of operation, as of now."""
    try:
        trends = sorted(breaker_trends(source), key=_urgency)
    except DaqmonError as error:
        return Outlook([f"no outlook can be given: {error}"], Kind.OPENING)
    changed_kinds = (one.history.kind for one in trends if one.has_changed)
    return Outlook([line for one in trends for line in one.lines()], next(changed_kinds, Kind.OPENING))


def _urgency(pole: PoleTrend) -> tuple[bool, float, bool]:
    """Orders poles: those that have changed, then by the operations left, and last those with too few to tell."""
    operations_left = min((one.operations_left for one in pole.outlooks if one.rate is not None), default=math.inf)
    return not pole.has_changed, operations_left, not pole.outlooks


def _sensor_names(db: Db, period: Period) -> list[str]:
    """The sensors' names at the end of the period."""
    latest = events.latest(db, 3, replace(OPERATIONS, period=period))
    return next(([sensor.name for sensor in event.context.sensors] for event in latest if event.context.sensors), [])


def _warnings(db: Db, kind: Kind, period: Period) -> list[Alarm]:
    """The period's trend warnings for this kind of operation. One whose event is lost counts for both kinds."""
    found = []
    for alarm in history_queries.trend_alarms(db, period, _MOST_MARKS):
        if not (alarm.event_id and events.exists(db, alarm.event_id)):
            found.append(alarm.model_copy(update={"event_id": None}))
        elif events.get(db, alarm.event_id).direction is kind:
            found.append(alarm)
    return found


def _sensor(index: int, name: str, points: list[Measured], changes: list[Baseline], labelled: list[Event]) -> _Sensor:
    new_baselines_s = [change.time_s for change in changes if change.includes(index)]
    return _Sensor(index, name, points, {}, new_baselines_s, {event.id: event.label_of(name) for event in labelled})


def _add_limits(source: ArchiveReader, kind: Kind, sensors: list[_Sensor]) -> list[str]:
    """Fill in each sensor's limits. Returns why any model's could not be read."""
    troubles = []
    for version in sorted({point.model_version for one in sensors for point in one.points if point.model_version}):
        try:
            limits = _limits(source, version, source.model_digest(version), kind)
        except DaqmonError as error:
            troubles.append(str(error))
            continue
        with source.reading() as db:
            learned = facts.experience_of_model(db, version)
        for sensor, own in zip(sensors, limits, strict=False):
            if own and (sensor.name, kind) in learned:
                own = replace(own, changes=learned[sensor.name, kind].limits)
            sensor.limits[version] = own
    return troubles


@lru_cache(maxsize=256)  # ten years' models would take seconds to read again
def _limits(source: ArchiveReader, version: int, _digest: str | None, kind: Kind) -> list[_Limits | None]:
    """Each sensor's limits under one model."""
    model = source.model(version)
    parts = [model.part(index, kind) for index in range(len(model.sensors))]
    return [
        _Limits(part.reference.usual_limits, part.settings.method == DEFAULT_METHOD) if part else None for part in parts
    ]


def _x(point: Measured, against: Against) -> float | None:
    if against is Against.TEMPERATURE:
        return point.temperature_c
    if against is Against.IDLE:
        return None if point.idle_s is None else point.idle_s / _HOUR_S
    return point.time_s


def _plots(found: Trend, sensors: list[_Sensor], against: Against, period: Period) -> list[list[Plot]]:
    along = [x for sensor in sensors for point in sensor.points if (x := _x(point, against)) is not None]
    unmeasured_s = [event.time_s for event in found.unmeasured] if against is Against.TIME else []
    if not along and not unmeasured_s:
        return []
    raised = [warning for warning in found.warnings if period.includes(warning.raised_s)]
    if against is Against.TIME:
        along += [change.time_s for change in found.changes] + [warning.raised_s for warning in raised]
        along += [repair.time_s for repair in found.repairs]
    x_range = x_extent([Series(Style.POINTS, "", along + unmeasured_s)])
    rows = []
    for measure, compensated in PAIRED_MEASURES.items():
        row = on_one_scale([_plot(sensor, measure, compensated, against, x_range) for sensor in sensors])
        has_points = any(series.event_ids for plot in row for series in plot.series)
        if not row or not (has_points or (measure is DISTANCE and unmeasured_s)):
            continue
        for sensor in sensors:
            if against is Against.TIME:
                warned = [alarm for alarm in raised if sensor.name in alarm.poles or not alarm.poles]
                row[sensor.index] = _marked(row[sensor.index], sensor, found, warned)
            if len(sensors) > 1:
                row[sensor.index] = row[sensor.index].of_sensor(sensor.name)
        rows.append(row)
    return rows


def _plot(sensor: _Sensor, measure: Measure, compensated: Measure | None, against: Against, x_range: Range) -> Plot:
    """One sensor's plot of one measure. Its points are the compensated figures, where there are any."""
    judged: list[tuple[Measured, float, float]] = []
    raw: list[tuple[Measured, float, float]] = []
    for point in sensor.points:
        x, value = _x(point, against), measure.of(point.measures)
        allowed_for = compensated.of(point.measures) if compensated else None
        if x is not None and value is not None:
            judged.append((point, x, value if allowed_for is None else allowed_for))
            if allowed_for is not None:
                raw.append((point, x, value))

    def series(style: Style, label: str, chosen: list[tuple[Measured, float, float]]) -> Series:
        ids = [point.event_id for point, _, _ in chosen]
        return Series(style, label, [x for _, x, _ in chosen], [y for _, _, y in chosen], event_ids=ids)

    drawn = [*_bands(sensor, measure, against, x_range), series(Style.RAW, "before compensation", raw)]
    for style, label in _POINT_WORDS.items():
        drawn.append(series(style, label, [one for one in judged if _style(sensor, one[0]) is style]))
    x_label, x_unit = _AXES[against]
    return Plot(
        title=measure.title,
        x_label=x_label,
        series=drawn,
        x_range=x_range,
        y_range=y_extent(drawn),
        x_unit=x_unit,
        y_unit=measure.unit,
        dated=against is Against.TIME,
    )


def _style(sensor: _Sensor, point: Measured) -> Style:
    """How an operation is drawn: by what an inspection found, or else by its verdict."""
    label = sensor.labels.get(point.event_id)
    if label in (None, UNDETERMINED):
        return Style.POINTS if point.normal else Style.FAULTS
    if label == HEALTHY:
        return Style.POINTS
    return Style.EXCLUDED if label in NOT_AT_FAULT else Style.FAULTS


def _bands(sensor: _Sensor, measure: Measure, against: Against, x_range: Range) -> list[Series]:
    """The bands that show a measure's limits.

    Against time, each model's spans the operations that it judged, up to the end of their baseline. Against any other
    axis, only the latest model's is drawn.
    """
    runs = [(version, next(run).time_s) for version, run in groupby(sensor.points, lambda point: point.model_version)]
    if against is not Against.TIME:
        runs = runs[-1:]
    edges = [x_range[0], *(start_s for _, start_s in runs[1:]), x_range[1]]
    bands = []
    for (version, first_s), start, next_start in zip(runs, edges, edges[1:], strict=False):
        end = next_start
        if against is Against.TIME:
            end = min([next_start, *(time_s for time_s in sensor.new_baselines_s if time_s > first_s)])
        limits = sensor.limits.get(version)
        limit = measure.of(limits.changes) if limits else None
        if limits and limit is not None:
            label = "allowed" if measure is DISTANCE or limits.decide else "usual range"
            low = -limit if measure.signed else 0.0
            bands.append(Series(Style.BAND, label, [start, end], [low, low], [limit, limit]))
    return bands


def _marked(plot: Plot, sensor: _Sensor, found: Trend, warned: list[Alarm]) -> Plot:
    """The plot with marks for new baselines, repairs, trend warnings, and alarms that are not drawn as faults."""
    shown = {event_id for one in plot.series if one.style is Style.FAULTS for event_id in one.event_ids}
    alarmed = [event for event in found.unmeasured if event.id not in shown and _is_alarm_of(event, sensor)]
    series = [
        *plot.series,
        Series(
            Style.ALARMED,
            "alarm with no figure",
            [one.time_s for one in alarmed],
            event_ids=[one.id for one in alarmed],
        ),
        Series(
            Style.WARNED,
            "trend warning",
            [one.raised_s for one in warned],
            event_ids=[one.event_id or 0 for one in warned],
        ),
    ]
    marks = [Mark(one.time_s, f"baseline {one.id}") for one in found.changes if one.includes(sensor.index)]
    marks += [Mark(one.time_s, "repair", at_top=True) for one in found.repairs if one.includes(sensor.name)]
    low, high = plot.y_range
    return replace(plot, series=series, marks=marks, y_range=(low, high + _HEADROOM * (high - low)))


def _is_alarm_of(event: Event, sensor: _Sensor) -> bool:
    """Whether an event's alarm concerns this pole. One that names no faulty pole concerns them all."""
    if event.label_of(sensor.name) in NOT_AT_FAULT:
        return False
    faulty = [index for index, pole in enumerate(event.assessment.channels.values()) if pole.verdict.is_fault]
    return sensor.index in faulty or not faulty
