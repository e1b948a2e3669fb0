"""The trend: each measure through a period and its baselines, with the limits that were in force."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from daqmon.archive import baselines, defects, events, history_queries, model_versions
from daqmon.archive.baselines import Baseline
from daqmon.archive.database import NO_ID, Db
from daqmon.archive.defects import Repair
from daqmon.archive.events import Period
from daqmon.archive.history_queries import Measured
from daqmon.base.errors import DaqmonError
from daqmon.domain.alarm import Alarm
from daqmon.domain.capture import Kind
from daqmon.domain.event import Event
from daqmon.domain.label import NOT_AT_FAULT, SET_ASIDE, UNDETERMINED
from daqmon.status.archive_reader import ArchiveReader
from daqmon.status.trend import PoleTrend, breaker_trends, limits_and_scatter
from daqmon.web.operation import OPERATIONS
from daqmon.web.plot import Mark, Plot, Range, Series, Style, on_one_scale, x_extent, y_extent
from daqmon_models.measures import DISTANCE, MAIN_MEASURES, Measure, Measures
from daqmon_models.settings import DEFAULT_METHOD, HEALTHY

MOST_POINTS = 1_000  # for each sensor
_MOST_MARKS = 100  # of each sort
_HEADROOM = 0.12  # of the y axis, added for the marks of events that have no figure
_POINT_WORDS = {Style.POINTS: "normal", Style.FAULTS: "fault", Style.EXCLUDED: "labelled a test or a sensor problem"}


@dataclass(frozen=True)
class Axis:
    """A horizontal axis of the trend's plots."""

    name: str
    label: str
    unit: str
    of: Callable[[Measured], float | None]


TIME = Axis("time", "time, UTC", "", lambda point: point.time_s)
AXES = {
    "time": TIME,
    "temperature": Axis("temperature", "temperature, °C", "°C", lambda point: point.temperature_c),
    "idle": Axis("idle time", "idle time before the operation, h", "h", lambda one: one.idle_s and one.idle_s / 3_600),
}


@dataclass(frozen=True)
class _Sensor:
    """One sensor's points, and the limits of each model that judged any."""

    index: int
    name: str
    points: list[Measured]
    limits: dict[int | None, Measures] = field(default_factory=dict)


@dataclass(frozen=True)
class Trend:
    """One kind of operation over a period, with the baselines, repairs and alarms in it."""

    kind: Kind
    period: Period
    axis: Axis
    sensors: list[_Sensor]
    cut_at: Measured | None  # the first operation drawn, if the period has more than the plots hold
    baselines: list[Baseline]  # all but the first, of any period
    repairs: list[Repair]
    unmeasured: list[Event]  # alarms that have no figure
    warnings: list[Alarm]
    methods: dict[int | None, str] = field(default_factory=dict)  # by version
    troubles: set[str] = field(default_factory=set)  # why a model could not be read

    @property
    def changes(self) -> list[Baseline]:
        return [change for change in self.baselines if self.period.includes(change.time_s)]

    @property
    def later_change(self) -> Baseline | None:
        return next((change for change in self.baselines if change.time_s >= self.period.until_s), None)

    @property
    def operations(self) -> int:
        return len({point.event_id for one in self.sensors for point in one.points if self.axis.of(point) is not None})

    @property
    def legend(self) -> dict[str, Style]:
        return {one.label: one.style for row in self.plots for plot in row for one in plot.drawn if one.events}

    @cached_property
    def plots(self) -> list[list[Plot]]:
        """A row for each measure, with a plot for each sensor."""
        along = [x for sensor in self.sensors for point in sensor.points if (x := self.axis.of(point)) is not None]
        has_unmeasured = self.axis is TIME and self.unmeasured
        if self.axis is TIME:
            along += [one.time_s for one in self.unmeasured] + [one.raised_s for one in self._raised]
            along += [one.time_s for one in self.changes] + [one.time_s for one in self.repairs]
        x_range = x_extent([Series(Style.POINTS, "", along)])
        rows = []
        for measure in MAIN_MEASURES:
            row = on_one_scale([self._plot(sensor, measure, x_range) for sensor in self.sensors])
            has_points = any(series.events for plot in row for series in plot.series)
            if row and (has_points or (measure is DISTANCE and has_unmeasured)):
                rows.append(list(map(self._marked, row, self.sensors)) if self.axis is TIME else row)
        return rows

    @property
    def _raised(self) -> list[Alarm]:
        return [warning for warning in self.warnings if self.period.includes(warning.raised_s)]

    def _plot(self, sensor: _Sensor, measure: Measure, x_range: Range) -> Plot:
        """One sensor's plot of one measure. Its points are the compensated figures, where there are any."""

        def series(
            style: Style, label: str, points: list[Measured], read: Callable[[Measures], float | None]
        ) -> Series:
            x = np.array([self.axis.of(point) for point in points], np.float64)
            y = np.array([read(point.measures) for point in points], np.float64)
            return Series(style, label, x, y, events=[point.event_id for point in points])

        shown = [one for one in sensor.points if self.axis.of(one) is not None and measure.of(one.measures) is not None]
        drawn = self._bands(sensor, measure, x_range)
        if not measure.is_compensated:
            with_both = [point for point in shown if measure.compensated(point.measures) is not None]
            drawn.append(series(Style.RAW, "before compensation", with_both, measure.of))
        for style, label in _POINT_WORDS.items():
            drawn.append(series(style, label, [point for point in shown if _style(point) is style], measure.judged))
        plot = Plot(measure.title, self.axis.label, drawn, x_range, y_extent(drawn), self.axis.unit, measure.unit)
        return replace(plot, dated=self.axis is TIME).of_sensor(sensor.name, len(self.sensors))

    def _bands(self, sensor: _Sensor, measure: Measure, x_range: Range) -> list[Series]:
        """The bands that show a measure's limits.

        Against time, each model's spans the operations that it judged, up to the end of their baseline. Against any
        other axis, only the latest model's is drawn.
        """
        runs = [next(run) for _, run in groupby(sensor.points, lambda point: point.model_version)]
        new_baselines_s = [change.time_s for change in self.baselines if change.includes(sensor.index)]
        if self.axis is not TIME:
            runs, new_baselines_s = runs[-1:], []
        edges = [x_range[0], *(first.time_s for first in runs[1:]), x_range[1]]
        bands = []
        for first, start, next_start in zip(runs, edges, edges[1:], strict=False):
            limit = measure.of(sensor.limits.get(first.model_version, Measures()))
            if limit is None:
                continue
            end = min([next_start, *(time_s for time_s in new_baselines_s if time_s > first.time_s)])
            # A paper's classifier has a test of its own, which only the distance shows.
            decides = measure is DISTANCE or self.methods[first.model_version] == DEFAULT_METHOD
            low = -limit if measure.signed else 0.0
            label = "allowed" if decides else "usual range"
            bands.append(Series(Style.BAND, label, [start, end], [low, low], [limit, limit]))
        return bands

    def _marked(self, plot: Plot, sensor: _Sensor) -> Plot:
        """The plot with marks for new baselines, repairs, trend warnings, and alarms that are not drawn as faults."""
        shown = {event_id for one in plot.series if one.style is Style.FAULTS for event_id in one.events}
        alarmed = [event for event in self.unmeasured if event.id not in shown and _is_alarm_of(event, sensor)]
        alarmed_s, alarmed_ids = [event.time_s for event in alarmed], [event.id for event in alarmed]
        warned = [alarm for alarm in self._raised if sensor.name in alarm.poles or not alarm.poles]
        warned_s, warned_ids = [alarm.raised_s for alarm in warned], [alarm.event_id or 0 for alarm in warned]
        series = [
            *plot.series,
            Series(Style.ALARMED, "alarm with no figure", alarmed_s, events=alarmed_ids),
            Series(Style.WARNED, "trend warning", warned_s, events=warned_ids),
        ]
        marks = [Mark(one.time_s, f"baseline {one.id}") for one in self.changes if one.includes(sensor.index)]
        marks += [Mark(one.time_s, "repair", at_top=True) for one in self.repairs if one.includes(sensor.name)]
        low, high = plot.y_range
        return replace(plot, series=series, marks=marks, y_range=(low, high + _HEADROOM * (high - low)))


def _style(point: Measured) -> Style:
    """How an operation is drawn: by what an inspection found, or else by its verdict."""
    if point.label in SET_ASIDE:
        return Style.EXCLUDED
    is_normal = point.normal if point.label in (None, UNDETERMINED) else point.label == HEALTHY
    return Style.POINTS if is_normal else Style.FAULTS


def _is_alarm_of(event: Event, sensor: _Sensor) -> bool:
    """Whether an event's alarm concerns this pole. One that names no faulty pole concerns them all."""
    if event.label_of(sensor.name) in NOT_AT_FAULT:
        return False
    faulty = [index for index, pole in enumerate(event.assessment.channels.values()) if pole.verdict.is_fault]
    return sensor.index in faulty or not faulty


def trend(source: ArchiveReader, kind: Kind, period: Period, axis: Axis = TIME, before_id: int = NO_ID) -> Trend:
    """The trend of a period's latest operations before the event `before_id`."""
    with source.reading() as db:
        ids = history_queries.id_range(db, period)
        if before_id < ids.stop:
            ids = range(ids.start, before_id)
            period = replace(period, until_s=min(period.until_s, events.get(db, before_id).time_s))
        latest = events.latest(db, 3, replace(OPERATIONS, period=period))  # some may be damaged
        names = next((event.poles for event in latest if event.context.sensors), ())
        points = [
            history_queries.measured(db, names, index, kind, MOST_POINTS + 1, period, ids)
            for index in range(len(names))
        ]
        firsts = [some[1] for some in points if len(some) > MOST_POINTS]
        cut_at = max(firsts, key=lambda point: point.event_id, default=None)
        if cut_at:
            period, ids = replace(period, since_s=cut_at.time_s), range(cut_at.event_id, ids.stop)
            points = [[point for point in some if point.event_id in ids] for some in points]
        found = Trend(
            kind=kind,
            period=period,
            axis=axis,
            sensors=[_Sensor(index, name, points[index]) for index, name in enumerate(names)],
            cut_at=cut_at,
            baselines=baselines.every(db)[1:],
            repairs=[repair for repair in defects.repairs(db) if period.includes(repair.time_s)],
            unmeasured=history_queries.unmeasured_alarms(db, kind, period, ids, _MOST_MARKS),
            warnings=_warnings(db, kind, period),
        )
    for version in {point.model_version for some in points for point in some if point.model_version}:
        try:
            with source.reading() as db:
                found.methods[version] = model_versions.method(db, version)
            for sensor in found.sensors:
                if known := limits_and_scatter(source, version, sensor.index, sensor.name, kind):
                    sensor.limits[version] = known[0]
        except DaqmonError as error:
            found.troubles.add(str(error))
    return found


def _warnings(db: Db, kind: Kind, period: Period) -> list[Alarm]:
    """The period's trend warnings for this kind of operation. One whose event is lost counts for both kinds."""
    found = []
    for alarm in history_queries.trend_alarms(db, period, _MOST_MARKS):
        event = events.find(db, alarm.event_id)
        if event is None:
            found.append(alarm.model_copy(update={"event_id": None}))
        elif event.direction is kind:
            found.append(alarm)
    return found


def outlook(source: ArchiveReader) -> tuple[list[str], Kind]:
    """The outlook in sentences, the worst pole first; and the kind of operation that has changed most, or openings."""
    try:
        trends = sorted(breaker_trends(source), key=_urgency)
    except DaqmonError as error:
        return [f"no outlook can be given: {error}"], Kind.OPENING
    kind = next((one.kind for one in trends if one.has_changed), Kind.OPENING)
    return [line for one in trends for line in one.lines()], kind


def _urgency(pole: PoleTrend) -> tuple[bool, float, bool]:
    """Orders poles: those that have changed, then by the operations left, and last those with too few to tell."""
    operations_left = min((one.operations_left for one in pole.outlooks if one.rate is not None), default=math.inf)
    return not pole.has_changed, operations_left, not pole.outlooks
